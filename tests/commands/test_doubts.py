"""Types, schemes, offsets, emissions and gates that have two readings stop the run. Ordinary input does not."""

import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pytest
from span_oracles import write_lines

import seqeval_cli
from seqeval_cli import metrics


def conll(path, *lines):
    """Each line is a sequence of one token, with these tags."""
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(f"w {line}\n\n" for line in lines))


def counts(run):
    return [run.json[key] for key in ("gold", "pred", "correct")]


def doubted(cli, line, name):
    """Give the message of a run that stops, and check that accepting the doubt silences it."""
    said, accepted = cli(line).error, cli(f"{line} --accept {name}")
    assert said.endswith(f"If it is meant, give --accept {name}.")
    assert (accepted.status, accepted.stderr) == (0, "")
    return said


@pytest.mark.parametrize("options", ["", "--device numpy", "--match overlap", "--match token", "--match text"])
def test_ten_chunks_under_another_name_are_a_doubt(cli, options):
    conll("nine.conll", *["B-PER B-PERSON"] * 9, "B-PER O", "O B-PERSON")
    conll("ten.conll", *["B-PER B-PERSON"] * 10)
    assert counts(cli(f"chunk-eval nine.conll {options} --json")) == [10, 10, 0]
    assert "--rename PERSON=PER" in doubted(cli, f"chunk-eval ten.conll {options}", "types")
    assert counts(cli(f"chunk-eval ten.conll {options} --rename PERSON=PER --json")) == [10, 10, 10]


def test_another_name_is_no_doubt_where_it_changes_nothing(cli):
    conll("a.conll", *["B-PER B-PERSON"] * 10, "B-LOC B-loc")
    assert counts(cli("chunk-eval a.conll --match untyped --json")) == [11, 11, 11]
    assert counts(cli("chunk-eval a.conll --exclude PERSON --exclude loc --json")) == [11, 0, 0]


def test_two_names_are_judged_on_all_shards_and_again_on_resuming(cli):
    for shard in range(5):
        conll(f"in/{shard}.conll", *["B-PER B-PERSON"] * 2)
    for options in ("", "-o out/", "-o out/ --resume"):
        assert "10 chunks" in cli(f"chunk-eval in {options}").error
    conll("in/5.conll", "B-PERSON O")  # so gold has both
    assert counts(cli("chunk-eval in -o out/ --resume --json")) == [11, 10, 0]


def test_two_names_are_found_among_nested_spans_strings_and_in_a_baseline(cli):
    write_lines("gold.jsonl", [{"text": "Ann", "spans": [(0, 3, "A"), (0, 3, "PER")]}] * 10)
    write_lines("nested.jsonl", [{"spans": [(0, 3, "A"), (0, 3, "PERSON")]}] * 10)
    write_lines("strings.jsonl", [{"pred": {"A": ["Ann"], "PERSON": ["Ann"]}}] * 10)
    assert "PERSON=PER" in cli("chunk-eval gold.jsonl nested.jsonl").error
    assert "PERSON=PER" in cli("chunk-eval gold.jsonl strings.jsonl --match text").error
    assert "nested.jsonl: 10 chunks" in cli("chunk-eval gold.jsonl gold.jsonl:spans --baseline nested.jsonl").error


@pytest.mark.parametrize("command", ["chunk-eval a.conll", "convert a.conll:2 --to IOB2 -o b.conll"])
@pytest.mark.parametrize("option", ["--types per,LOC", "--exclude per", "--rename per=X", "--types DATE"])
def test_a_name_that_just_misses_is_a_doubt(cli, command, option):
    conll("a.conll", "B-PER B-PER", "B-LOC B-LOC")
    assert "matches nothing" in cli(f"{command} {option}").error and not Path("b.conll").exists()
    doubted(cli, f"{command} {option}", "types")


def test_a_predicted_type_in_another_case_is_a_doubt(cli):
    conll("a.conll", "B-PER B-PER", "O B-Per")
    assert "--rename Per=PER" in doubted(cli, "chunk-eval a.conll", "types")
    assert counts(cli("chunk-eval a.conll --rename Per=PER,per=PER --json")) == [1, 2, 1]


def test_renamings_are_split_at_commas_and_types_add_up(cli):
    conll("a.conll", "B-A B-a1", "B-B B-b1", "B-C B-c,d")
    assert counts(cli("chunk-eval a.conll --rename 'a1=A, b1=B' --types A --types B --json")) == [2, 2, 2]
    assert counts(cli("chunk-eval a.conll --rename c,d=C --json")) == [3, 3, 1]
    assert "'x' alone" in cli("chunk-eval a.conll --rename a1=A,b1=B,x").error


def test_types_compare_in_nfc_but_not_in_seqeval_s_functions(cli):
    whole, apart = (unicodedata.normalize(form, "Lösung") for form in ("NFC", "NFD"))
    conll("a.conll", f"B-{whole} B-{apart}")
    write_lines("a.jsonl", [{"gold": [(0, 1, apart)], "pred": [(0, 1, whole)]}])
    for line in ("a.conll", "a.jsonl", f"a.conll --types {apart}", f"a.jsonl --rename {apart}={whole}"):
        run = cli(f"chunk-eval {line} --json")
        assert (counts(run), list(run.json["types"]), run.stderr) == ([1, 1, 1], [whole], "")
    assert cli("validate a.jsonl --json").json["types"] == {whole: 1}
    assert metrics.f1_score([[f"B-{whole}"]], [[f"B-{apart}"]]) == 0


def test_a_span_of_type_o_is_no_chunk(cli):
    write_lines("a.jsonl", [{"text": "a b c", "spans": [(0, 1, "O"), (2, 3, "X"), (4, 5, "Y")]}] * 2)
    assert counts(cli("chunk-eval a.jsonl a.jsonl:spans --json")) == [4, 4, 4]
    assert counts(cli("chunk-eval a.jsonl a.jsonl:spans --rename X=O --json")) == [2, 2, 2]
    assert cli("validate a.jsonl --json").json["types"] == {"X": 2, "Y": 2}
    assert cli("convert a.jsonl --to spans --rename X=O -o b.jsonl --json").json["chunks"] == 2
    conll("a.conll", "B-X", "B-Y")
    cli("convert a.conll --to IOB2 --rename X=O -o b.conll")
    assert Path("b.conll").read_text() == "w O\n\nw B-Y\n\n"


@pytest.mark.parametrize(
    "command", ["chunk-eval a.conll", "validate a.conll:2", "convert a.conll:2 --to IO -o b.conll"]
)
@pytest.mark.parametrize("tags, words", [("B-PER B-PER", "leave out --scheme"), ("1 1", "--tags")])
def test_prefixes_or_bare_numbers_under_plain_are_a_doubt(cli, command, tags, words):
    conll("a.conll", tags)
    assert words in doubted(cli, f"{command} --scheme plain", "scheme")


def test_prefixes_in_the_training_data_are_a_doubt_too(cli):
    conll("a.conll", "PER PER")
    conll("train.conll", "B-PER")
    assert "train.conll" in doubted(cli, "chunk-eval a.conll --scheme plain --train train.conll", "scheme")


def test_numbers_are_types_if_any_shard_has_another_tag_or_an_option_names_them(cli):
    conll("in/0.conll", "1 1")
    assert counts(cli("chunk-eval in --scheme plain --tags O,X --json")) == [1, 1, 1]
    conll("in/1.conll", "O 2")
    run = cli("chunk-eval in --scheme plain --json")
    assert (counts(run), run.stderr) == ([1, 2, 1], "")


@pytest.mark.parametrize("sound, ill_formed, stops", [(1, 10, True), (2, 18, False), (0, 9, False)])
def test_strict_may_drop_nine_tenths_of_a_side(cli, sound, ill_formed, stops):
    conll("a.conll", *["B-A B-A"] * sound, *["B-A I-A"] * ill_formed)
    for line in ("chunk-eval a.conll", "convert a.conll:3 --to IOB2 -o b.conll"):
        line += " --strict --scheme IOB2"
        assert "drops 10 of 11" in doubted(cli, line, "scheme") if stops else cli(line).status == 0


def test_tags_of_which_none_counts_are_a_doubt_but_empty_lists_are_not(cli):
    write_lines("a.jsonl", [{"gold": [], "pred": []}, {"gold": [-100], "pred": [0]}])
    for command in ("chunk-eval a.jsonl", "validate a.jsonl"):
        assert "no token counts" in doubted(cli, f"{command} --tags O,B-A", "empty")
    write_lines("none.jsonl", [{"text": "No names here", "gold": [], "pred": []}])
    assert counts(cli("chunk-eval none.jsonl --json")) == [0, 0, 0]


def test_an_untrained_model_s_batch_does_not_end_its_training():
    gold = [["B-PER", "O", "O", "O"]] * 20
    with warnings.catch_warnings(action="ignore"):
        assert seqeval_cli.chunk_eval(gold, [["I-PER"] * 4] * 20, strict=True, scheme="IOB2").pred == 0
        assert seqeval_cli.chunk_eval(gold, [["B-LOC"] * 4] * 20).pred == 80
        spans, text = [[(0, 4, "PER")]] * 3 + [[(5, 9, "PER")]] * 2, ["Anna Berg"] * 5
        assert seqeval_cli.chunk_eval(spans, [[(0, 3, "PER")]] * 3 + spans[3:], text=text).correct == 2
        assert seqeval_cli.chunk_eval(gold, gold, types=["LOC"]).gold == 0
        assert seqeval_cli.chunk_eval(np.full((2, 3), -100), np.zeros((2, 3), int), tags=["O"]).tokens == 0


def test_python_has_the_other_doubts_but_seqeval_s_functions_have_none():
    gold, pred = [["B-PER", "O"]] * 10, [["B-PERSON", "O"]] * 10
    for _ in range(2):  # the second call knows the tags, and takes the short cut
        with pytest.raises(ValueError, match=r"rename=\{'PERSON': 'PER'\}.*accept='types'"):
            seqeval_cli.chunk_eval(gold, pred)
    assert seqeval_cli.chunk_eval(gold, pred, accept="types").f1 == metrics.f1_score(gold, pred) == 0


def in_utf16(text, word):
    start = len(text[: text.index(word)].encode("utf-16-le")) // 2
    return start, start + len(word)


@pytest.mark.parametrize("command", ["validate a.jsonl", "convert a.jsonl --to spans -o b.jsonl"])
@pytest.mark.parametrize(
    "text, word, own",
    [("😀😀 Anna went home", "Anna", False), ("😀😀 Иван пошёл", "Иван", False), ("😀在北京的人", "北京", True)],
)
def test_spans_that_fit_only_as_utf16_are_a_doubt_however_few(cli, command, text, word, own):
    def write(start, end):
        span = {"start": start, "end": end, "type": "X"} | ({"text": word} if own else {})
        write_lines(
            "a.jsonl",
            [{"text": "Bo", "spans": [{"start": 0, "end": 2, "type": "X"}]}] * 9 + [{"text": text, "spans": [span]}],
        )

    write(*in_utf16(text, word))
    assert "--offsets utf16" in doubted(cli, command, "offsets")
    write(text.index(word), text.index(word) + len(word))
    assert (cli(command).status, cli(command).stderr) == (0, "")


@pytest.mark.parametrize(
    "own, others, status, warns",
    [("Bo", 3, 2, True), ("Bo", 4, 0, True), ("ANN, lee", 0, 0, True), ("Ann\\nLee", 0, 0, False)],
)
def test_a_fifth_of_all_spans_may_have_other_letters_than_their_text(cli, own, others, status, warns):
    span = {"start": 0, "end": 7, "type": "X"}
    write_lines("a.jsonl", [{"text": "Ann\nLee", "spans": [one]} for one in [span | {"text": own}] + [span] * others])
    run = cli("validate a.jsonl")
    assert (run.status, "differs" in run.stderr) == (status, warns)


@pytest.mark.parametrize("command", ["crf-decode in --transitions none", "crf-score in --transitions none"])
def test_probabilities_are_told_by_the_first_tokens_however_shards_cut_them(cli, command):
    Path("in").mkdir()
    for shard in range(3):
        write_lines(f"in/{shard}.jsonl", [{"emissions": [[0.25, 0.75]] * 2, "gold": [0, 1]}])
    assert "logarithms" in doubted(cli, command, "probabilities")
    write_lines("in/0.jsonl", [{"emissions": [[0.25, 0.75]] * 9, "gold": [0] * 9}])
    write_lines("in/2.jsonl", [{"emissions": [[-3.0, 2.0]], "gold": [0]}])
    assert cli(command).status == 0


def test_allennlp_s_mask_binds_the_path_and_not_the_loss(cli):
    mask = np.ones((4, 4), np.float32)
    mask[2, 1] = mask[0, 0] = 0  # no path starts with tag 1, or has tag 0 twice running
    np.savez("crf.npz", **{"crf.transitions": np.zeros((2, 2)), "crf._constraint_mask": mask})
    np.savez("free.npz", transitions=np.zeros((2, 2)))
    write_lines("a.jsonl", [{"emissions": [[0.0, 5.0], [3.0, 0.0]], "gold": [1, 0]}])
    run = cli("crf-decode a.jsonl --transitions crf.npz --per-sequence --json")
    assert (run.json["rows"][0]["pred"], run.stderr) == ([0, 1], "")
    masked, free = (cli(f"crf-score a.jsonl --transitions {name}.npz --json") for name in ("crf", "free"))
    assert (masked.json["nll"], masked.stderr) == (free.json["nll"], "")


@pytest.mark.parametrize("key", ["baseline.delta", "baseline.low", "baseline.types.*.delta", "baseline.recall.high"])
def test_a_gate_that_allows_a_fall_of_a_quarter_is_a_doubt(cli, key):
    conll("a.conll", *["B-A B-A"] * 50)
    line = f"chunk-eval a.conll --baseline a.conll --min '{key}"
    assert f"{key}=-0.0025" in doubted(cli, f"{line}=-0.25'", "gate")
    assert cli(f"{line}=-0.24'").status == 0


@pytest.mark.parametrize(
    "gate, judged",
    [
        ("groups.*.f1", ["groups.false.f1", "groups.right.f1"]),
        ("groups.*.macro.recall", ["groups.right.macro.recall"]),
        ("groups.*.types.A.f1", ["groups.right.types.A.f1"]),
        ("types.*.recall", ["types.A.recall"]),
        ("types.*.precision", ["types.A.precision", "types.B.precision"]),
        ("types.C.f1", ["types.C.f1"]),
    ],
)
def test_a_star_passes_over_what_has_no_chunks_to_score(cli, gate, judged):
    rows = ("right", "B-A", "B-A"), ("none", "O", "O"), ("false", "O", "B-B")
    write_lines("a.jsonl", [{"d": group, "gold": [gold], "pred": [pred]} for group, gold, pred in rows])
    run = cli(f"chunk-eval a.jsonl --by d --types A,B,C --min '{gate}=0.9' --json")
    assert [verdict["key"] for verdict in run.json["gates"]] == judged


def test_a_right_string_is_in_its_gold_chunk_s_slice(cli):
    write_lines("a.jsonl", [{"gold": {"LOC": ["New York"]}, "pred": {"LOC": ["NewYork"]}}])
    lengths = cli("chunk-eval a.jsonl --match text --by-length --json").json["slices"]["length"]
    assert [[lengths[size][key] for key in ("gold", "pred", "correct")] for size in "12"] == [[0, 0, 0], [1, 1, 1]]


def test_a_right_chunk_is_blamed_for_no_mistake(cli):
    write_lines("a.jsonl", [{"gold": [(0, 1, "DATE"), (0, 1, "DAY")], "pred": [(0, 1, "DAY")]}])
    found = cli("chunk-eval a.jsonl --errors e.csv --json").json
    assert (found["errors"]["missed"], found["errors"]["type"], found["confusion"]["DATE"]["O"]) == (1, 0, 1)


def test_a_string_is_absent_from_an_empty_text_in_csv_as_in_json(cli):
    write_lines("gold.jsonl", [{"text": "", "spans": []}, {"text": "Ann", "spans": [(0, 3, "P")]}])
    Path("gold.csv").write_text('text,spans\n,[]\nAnn,"[[0,3,""P""]]"\n')
    write_lines("pred.jsonl", [{"pred": {"P": ["Bo"]}}, {"pred": {"P": ["Ann"]}}])
    for gold in ("gold.jsonl", "gold.csv"):
        assert cli(f"chunk-eval {gold} pred.jsonl --match text --json").json["absent"] == 1
