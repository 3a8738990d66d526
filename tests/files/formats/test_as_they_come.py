"""Files as taggers and libraries write them give the clean file's result, or a message that names the cause."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest
from files.corpus import (
    COLUMNS,
    FIGURES,
    GOLD,
    GOLD_IDS,
    LOGITS,
    PRED,
    TAGS,
    TOKENS,
    conll,
    figures,
    flat,
    json_lines,
    opened,
    padded,
    per_token,
    read_pieces,
    write,
    write_arrow,
    write_parquet,
)

from seqeval_cli.errors import InputError, listening
from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted


def each(rows, change):
    return [[change(cell) for cell in row] for row in rows]


def counts(run):
    return run.json["gold"], run.json["pred"], run.json["correct"]


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_one_tag_makes_a_hash_line_a_token(cli, separator):
    write("a", "Ann B-PER B-PER\n#Oslo B-LOC <unk>\nis O O\n".replace(" ", separator))
    assert "line 2" in cli("chunk-eval a").error
    assert counts(cli("chunk-eval a --outside '<unk>' --json")) == (2, 1, 1)


def test_a_declared_tag_makes_a_hash_line_a_token(cli):
    write("gold", "Ann\tB-PER\n\n#Oslo\tB-LOC\n")
    write("pred", "Ann\tB-PER\n\n#Oslo\t_\n")
    assert counts(cli("chunk-eval gold pred --outside _ --json")) == (2, 1, 1)


def test_a_comment_stays_one_though_a_word_looks_like_a_prefix(cli):
    write("a", "# text = I see\n# so here I am\nAnn x x B-PER B-PER\n")
    run = cli("chunk-eval a:4 a:4 --json")
    assert (run.json["tokens"], run.stderr) == (1, "")


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_line_dropped_inside_a_sequence_is_named(cli, size):
    write("a", "#doc\t1\nAnn\tB-PER\n#Oslo\t_\nis\tO\n\n#doc\t2\nBo\tO\n")
    with pytest.raises(InputError, match=r"a, line 3: .*--accept comment"):
        read_pieces("a", [Wanted("gold", Kind.GOLD)], ReadOptions(batch_bytes=size))
    run = cli("chunk-eval a a --accept comment --json")
    assert (run.json["tokens"], run.stderr) == (3, "")


@pytest.mark.parametrize("filled", ["Köln", "José Núñez saw Paris NA 007 York"], ids=["few", "most"])
def test_only_the_columns_read_must_be_filled(cli, filled):
    notes = each(TOKENS, lambda token: "note" * (token in filled))
    write("a", conll(TOKENS, GOLD, PRED, notes, notes, separator="\t"))
    assert figures(cli("chunk-eval a:2 a:3 --json")) == FIGURES
    assert "column 5 is empty" in cli("chunk-eval a:2 a:5").error


def test_a_hash_token_must_be_whole(cli):
    write("a", "Ann\tB-PER\tB-PER\n#Oslo\tB-LOC\t\n")
    assert "line 2" in cli("chunk-eval a").error


@pytest.mark.parametrize(
    ("header", "sources"),
    [("FORM\tNE-A\tNE-B\tMISC", "a:NE-A a:ne-b"), ("TOKEN\tNE-A\tNE-B\tMISC", "a:2 a:-2")],
)
def test_a_header_of_its_own_names(cli, header, sources):
    write("a", f"{header}\n# doc = 1\n\n" + conll(TOKENS, GOLD, PRED, each(GOLD, lambda _: "_"), separator="\t"))
    assert figures(cli(f"chunk-eval {sources} --json")) == FIGURES


@pytest.mark.parametrize(("first", "options"), [("Word O", ""), ("Word <PAD>", "--outside '<PAD>'"), ("Word NN", "")])
def test_a_token_that_is_a_usual_name_is_no_header(cli, first, options):
    write("a", first + ("\nran VBD\n" if "NN" in first else "\nAnn B-PER\nran O\n"))
    run = cli(f"chunk-eval a a {options} --json" + " --scheme token" * ("NN" in first))
    assert run.json["tokens"] == (2 if "NN" in first else 3)


def test_a_sequence_on_each_line(cli):
    write("gold", "".join(" ".join(row) + "\n" for row in [*GOLD, []]))
    write("pred", "".join("\t ".join(row) + " \r\n" for row in [*PRED, []]))
    assert figures(cli("chunk-eval gold:lines pred:lines --json")) == FIGURES | {"sequences": 4}
    dataset = opened("gold", [Wanted("gold", Kind.GOLD, "lines")], ReadOptions())
    assert dataset.count(dataset.shards[0]) == 4
    assert "gold:lines" in cli("chunk-eval gold pred:lines").error
    write("pred", "O O O O\nO ? O\nO O\n\n")
    assert "line 2" in cli("chunk-eval gold:lines pred:lines").error


def test_lines_of_one_length_are_a_doubt(cli):
    write("a", "O B-X I-X\nB-X O O\n")
    assert "a:lines" in cli("chunk-eval a a").error


def test_a_column_called_lines_wins(cli):
    write("a", "form lines pred\n" + conll())
    assert figures(cli("chunk-eval a:lines a:pred --json")) == FIGURES


def conllu(rows):
    def sentence(tokens, tags):
        misc = ["SpaceAfter=No" + f"|NE={tag}|ONE=x" * (tag != "O") for tag in tags]
        lines = [(at + 1, token, *"_" * 7, own) for at, (token, own) in enumerate(zip(tokens, misc, strict=True))]
        lines = [("1-2", "both", *"_" * 8), lines[0], ("1.1", "gap", *"_" * 7, "NE=B-X"), *lines[1:]]
        return "# text = x\n" + "".join("\t".join(map(str, line)) + "\n" for line in lines)

    return "\n".join(map(sentence, TOKENS, rows))


def test_conllu_has_its_tags_under_a_key(cli):
    write("gold.conllu", conllu(GOLD))
    write("pred.conllu", conllu(PRED))
    assert figures(cli("chunk-eval gold.conllu:NE pred.conllu:NE --json")) == FIGURES
    assert cli("chunk-eval gold.conllu:4 pred.conllu:4 --scheme token --json").json["tokens"] == FIGURES["tokens"]
    assert "'NE'" in cli("chunk-eval gold.conllu:name pred.conllu:NE").error
    assert "every tag is O" in cli("chunk-eval gold.conllu:NE pred.conllu:name").stderr


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
@pytest.mark.parametrize("scheme", ["", "--scheme plain"])
def test_misc_is_never_scored_whole_by_default(cli, name, scheme):
    write(name, conllu(GOLD))
    error = cli(f"chunk-eval {name} {name} {scheme}").error
    assert ".conllu:NE" in error and "plain" not in error


def test_one_shard_with_the_key_is_enough(cli):
    os.mkdir("gold")
    write("gold/0.conllu", "1\tran" + "\t_" * 8 + "\n")
    write("gold/1.conllu", conllu(GOLD))
    assert counts(cli("chunk-eval gold:NE gold:NE --json")) == (4, 4, 4)


def test_confidences_are_passed_over(cli):
    write("a", conll(TOKENS, GOLD, PRED, each(GOLD, lambda tag: 1 if tag == "O" else 0.98), each(GOLD, lambda _: -0.5)))
    run = cli("chunk-eval a --json")
    assert (figures(run), run.stderr) == (FIGURES, "")
    write("a", "a 0.5 0.5\nb 1.5 2.5\n")
    assert counts(cli("chunk-eval a --scheme token --json")) == (2, 2, 1)


@pytest.mark.parametrize("name", ["a.conll", "a.jsonl", "a.parquet", "all.conll"])
def test_probabilities_stuck_to_tags_are_dropped(cli, name):
    endings = iter(["/0.98", ":1.000", "/1", "/3.2e-05", ":.5"] * 2)
    columns = COLUMNS | {"pred": each(PRED, lambda tag: tag + next(endings))}
    write("a.conll", "# 0.47\n" + conll(*columns.values()))
    write("all.conll", conll(*columns.values(), *(each(PRED, lambda _, t=t: f"{t}/0.1") for t in ("B-X", "I-X", "O"))))
    write("a.jsonl", json_lines(**columns))
    write_parquet("a.parquet", **columns)
    run = cli(f"chunk-eval {name} --json")
    assert figures(run) == FIGURES and "probabilities" in run.stderr


def test_probabilities_are_dropped_from_an_array_too(cli):
    write("gold", conll(TOKENS, GOLD))
    np.save("pred.npy", [f"{tag}/0.{number}" for number, tag in enumerate(flat(PRED))])
    assert figures(cli("chunk-eval gold pred.npy --json")) == FIGURES


def test_more_probabilities_than_there_may_be_tags(cli):
    write("a", "".join(f"x B-X B-X/0.{number:05}\n" for number in range(10_500)) + "y O B-X/0.5\n")
    assert counts(cli("chunk-eval a --json")) == (10_500, 10_501, 10_500)


def test_a_type_may_end_in_a_number(cli):
    write("a", "a B-v:0.5 B-v:0.5\nb O O\n")
    assert list(cli("chunk-eval a --json").json["types"]) == ["v:0.5"]


def test_probabilities_cannot_stop_halfway(cli):
    write("a", "a B-X/0.5\n" * 3 + "b B-X\n")
    with pytest.raises(InputError, match="line 4"), listening(lambda _: None):
        read_pieces("a", [Wanted("pred", Kind.PRED)], ReadOptions(batch_bytes=1))


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.npz"])
def test_a_label_for_each_sentence_is_passed_over(cli, name):
    columns = {"label": [1, 0, 1], "labels": padded(GOLD_IDS, -100), "predictions": padded(LOGITS, [0.0] * 5)}

    def run(command, *keys):
        kept = {key: columns[key] for key in keys}
        write_parquet("a.parquet", **kept)
        write("a.jsonl", json_lines(**kept))
        np.savez("a.npz", **kept)
        return cli(f"{command} {name} {TAGS} --json")

    assert figures(run("chunk-eval", *columns)) == FIGURES
    assert run("crf-decode --transitions none", *columns).json["tokens"] == FIGURES["tokens"]
    assert run("crf-decode --transitions none --no-padding", "label", "predictions").json["tokens"] == 18


def test_a_saved_data_set_holds_only_the_shards_that_it_lists(cli):
    os.mkdir("saved")
    for name in ("data-0.arrow", "cache-0a.arrow"):
        write_arrow(f"saved/{name}", pa.table(COLUMNS), pa.ipc.new_stream)
    for source in ("saved", "saved/cache-*"):
        run = cli(f"chunk-eval {source} --json")
        assert (figures(run), run.stderr) == (FIGURES, "")
    write("saved/state.json", json.dumps({"_data_files": [{"filename": "data-0.arrow"}]}))
    assert all(figures(cli(f"chunk-eval {source} --json")) == FIGURES for source in ("saved", "saved/*.arrow"))
    os.remove("saved/data-0.arrow")
    assert "data-0.arrow" in cli("chunk-eval saved").error


def test_the_mark_that_stops_a_formula_comes_off(cli):
    write("a.csv", "'=id,gold\n" + "".join(f"{cell},[]\n" for cell in ("'=1", "''-2", "'tis", "'\tx", "'-5")))
    (piece,) = read_pieces("a.csv", [Wanted("id", Kind.FIELD, "=id")], ReadOptions())
    assert piece.fields["id"].to_pylist() == ["=1", "'-2", "'tis", "\tx", "-5"]


def test_a_key_of_nan_continues_a_sequence_in_shards_too(cli):
    columns = per_token(gold=GOLD, pred=PRED)
    keys = np.array(columns["sentence"], float)
    columns["sentence"] = np.where(np.diff(keys, prepend=-1), keys, np.nan)
    os.mkdir("shards")
    for number, rows in enumerate([slice(5), slice(5, None)]):
        write_parquet(f"shards/{number}.parquet", **{name: column[rows] for name, column in columns.items()})
    assert figures(cli("chunk-eval shards --group-by sentence --json")) == FIGURES


def test_a_result_is_no_baseline(cli):
    write("a", conll())
    cli("chunk-eval a -o result.json")
    assert "predictions are needed" in cli("chunk-eval a --baseline result.json").error


def test_a_hash_token_that_lacks_its_prediction_is_named(cli):
    write("a.conll", "x O O\n#Oslo B-LOC\n# a longer remark\ny B-X B-X\n")
    assert "line 2" in cli("chunk-eval a.conll").error
    assert cli("chunk-eval a.conll --accept comment --json").json["tokens"] == 2


def test_confidences_may_all_be_0_or_1(cli):
    write("a.conll", "x B-X B-X 1.0\ny B-X O 0.0\n")
    assert cli("chunk-eval a.conll --json").json["recall"] == 0.5


@pytest.mark.parametrize("header", ["Token Truth Guess", "word true_pos predicted_pos"])
def test_a_header_above_tags_without_prefixes_is_no_token(cli, header):
    write("a.conll", f"{header}\nx VB VB\ny NN VB\n")
    assert cli("chunk-eval a.conll --scheme token --json").json["accuracy"] == 0.5


def test_a_probability_that_stays_is_not_offered_as_an_outside_tag(cli):
    write("a.conll", "x B-X B-X\ny O O/0.5\n")
    error = cli("chunk-eval a.conll").error
    assert "probability" in error and "--outside" not in error


def test_a_last_column_may_first_be_filled_far_down(cli):
    start = "a\tB-X\tB-X\t\n\n" * 300
    write("a.tsv", start + "b\tB-X\tO\tNoSpace\n#c\tO\tO\tNoSpace\n")
    found = cli("chunk-eval a.tsv:2 a.tsv:3 --json").json
    assert (found["tokens"], found["gold"], found["correct"]) == (302, 301, 300)
    write("a.tsv", start + "a stray\tO\tO\tB-X\t\n")
    assert "line 601" in cli("chunk-eval a.tsv:2 a.tsv:3").error


@pytest.mark.parametrize("tags", [("BPER", "IPER"), ("B\N{EN DASH}PER", "O"), ("(PER*", "*)")])
def test_plain_is_not_offered_for_tags_that_mark_boundaries_in_another_way(cli, tags):
    write("a.conll", "".join(f"x {tag} {tag}\n" for tag in tags))
    assert "plain" not in cli("chunk-eval a.conll").error


@pytest.mark.parametrize("line", ["chunk-eval a.conll a.conll", "validate a.conll", "convert a.conll --to IOB2 -o b"])
def test_prefixed_tags_under_plain_are_a_warning(cli, line):
    write("a.conll", "x B-PER\ny I-PER\n")
    assert "leave out --scheme" in cli(f"{line} --scheme plain").stderr
