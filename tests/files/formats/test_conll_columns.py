"""Which columns of CoNLL are read: rivals, shards, the output of taggers, CoNLL-U's ranges, and comments."""

import csv
from pathlib import Path

import pytest
from files.corpus import FIGURES, GOLD, PRED, TOKENS, conll, figures, read_pieces, write

from seqeval_cli.files.pieces import Kind, ReadOptions, Wanted


def counts(run):
    assert run.stderr == ""
    return run.json["gold"], run.json["pred"], run.json["correct"]


def tags(path, name=None, size=1):
    pieces = read_pieces(path, [Wanted("gold", Kind.GOLD, name)], ReadOptions(batch_bytes=size))
    return [own.names[code] for piece in pieces for own in piece.tokens.values() for code in own.values]


OUTER, BOTH = "Köln B-LOC O\nist O O\n\n", "Uni B-ORG O\nBonn I-ORG B-LOC\n\n"


@pytest.mark.parametrize("source", ["a", "shards"])
def test_two_layers_of_tags_are_a_doubt_however_they_are_cut(cli, source):
    write("a", OUTER * 300 + BOTH)
    write("shards/0", OUTER * 300)
    write("shards/1", BOTH)
    for line in (f"{source} {source}:2", f"{source}:2 {source}"):
        assert f"{source}:2 or {source}:3. If it is meant, give --accept column." in cli(f"chunk-eval {line}").error
        assert sorted(counts(cli(f"chunk-eval {line} --accept column --json"))) == [0, 1, 301]


@pytest.mark.parametrize(("outer", "status"), [(3, 0), (4, 2)])
def test_beside_predictions_a_rival_has_over_four_times_the_chunks(cli, outer, status):
    write("a", OUTER * outer + BOTH)
    assert cli("chunk-eval a:2 a").status == status


def test_gold_beside_the_predictions_is_no_rival_but_the_reverse_is(cli):
    write("gold", conll(TOKENS, GOLD))
    write("both", conll())
    assert counts(cli("chunk-eval gold both --json")) == (4, 5, 3)
    assert "both:2" in cli("chunk-eval both gold").error


def test_chunks_of_other_types_are_no_rival(cli):
    write("a", "Ann NNP B-NP B-PER\nran VBD B-VP O\n\n" * 2500)
    assert counts(cli("chunk-eval a a --json")) == (2500,) * 3


def test_tags_without_prefixes_have_rivals_too(cli):
    write("two", "a DET DET\nthe DET DET\ncat NOUN VERB\n")
    write("sets", "a DT DET\ncat NN NOUN\n$ SYM SYM\n")
    assert "two:2" in cli("chunk-eval two two --scheme token").error
    assert counts(cli("chunk-eval sets sets --scheme token --json")) == (3, 3, 3)


def test_shards_are_read_by_the_header_of_the_first(cli):
    write("a/0", "word prediction label\n" + conll(TOKENS, PRED, GOLD))
    write("a/1", conll(TOKENS, PRED, GOLD))
    write("a/2", "word label prediction\n" + conll())
    assert counts(cli("chunk-eval a --json")) == (12, 15, 9)


@pytest.mark.parametrize("first", ["token gold pred\n", ""])
@pytest.mark.parametrize("second", ["token gold\n", ""])
def test_a_shard_without_predictions_is_not_scored_with_its_gold(cli, first, second):
    write("gold", conll(TOKENS * 2, GOLD * 2))
    write("a/0", first + conll())
    write("a/1", second + conll(TOKENS, GOLD))
    assert "a/1" in cli("chunk-eval gold a").error


@pytest.mark.parametrize("header", ["token gold pred", "\ufefftoken gold pred", '"Token" "Truth" "Guess"'])
def test_a_header_that_comes_again_is_skipped(cli, header):
    write("a", f"{header}\n{conll()}\n" * 2)
    assert counts(cli("chunk-eval a --json")) == (8, 10, 6)
    assert cli("chunk-eval a --scheme token --accept scheme --json").json["tokens"] == 18


RANKED = "# 0 0.81\na B-X B-X\n# B-X B-X\n\n# 1 1.2e-05\na B-X O\n# B-X O\n\n# 2 0.00\na B-X O\n# B-X O\n\n"


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_only_the_best_of_several_paths_counts(cli, size):
    write("a", RANKED * 2 + "b O O\n")
    assert counts(cli("chunk-eval a --json")) == (4, 4, 4)
    assert tags("a", "3", size) == ["B-X"] * 4 + ["O"]


def test_numbered_sentences_are_no_paths(cli):
    write("a", "# 0 0.81\na B-X B-X\n\n# 1 0.93\nb B-X O\n")
    assert counts(cli("chunk-eval a --json")) == (2, 1, 1)


@pytest.mark.parametrize("separator", [" ", "\t"])
@pytest.mark.parametrize("score", ["", "0.9999", "12.5"])
def test_wapiti_s_output_gives_its_gold_and_its_prediction(cli, separator, score):
    def line(token, gold, pred):
        return separator.join([token, "NN", gold]) + f"\t{pred}" + f"\t{pred}/{score}" * bool(score) + "\n"

    head = f"# 0 {score}\n" * bool(score)
    write("a", "\n".join(head + "".join(map(line, *row)) for row in zip(TOKENS, GOLD, PRED, strict=True)))
    run = cli("chunk-eval a --json")
    assert (figures(run), run.stderr) == (FIGURES, "")


def test_wapiti_s_output_is_converted_in_place(cli):
    write("a", "Tea NN B-NP\tI-NP\nis VB O\tO\n")
    cli("convert a:3 --to IOBES -o b")
    assert Path("b").read_text() == "Tea NN S-NP\tI-NP\nis VB O\tO\n"


@pytest.mark.parametrize("before", ["a", "a NN"])
def test_predictions_without_a_mistake_are_not_passed_over(cli, before):
    write("a", f"{before} B-X B-X/0.9\n{before} O O/0.8\n")
    found = cli("chunk-eval a --json").json
    assert (found["gold"], found["pred"], found["correct"]) == (1, 1, 1)


def test_predictions_that_are_right_at_first_are_not_passed_over(cli):
    write("a/0", "a B-NP B-X B-X/0.9\n\n" * 300)
    write("a/1", "a B-NP B-X B-X/0.9\n\n" * 300 + "b B-NP B-X O/0.9\n")
    found = cli("chunk-eval a --json").json
    assert (found["gold"], found["pred"], found["correct"]) == (601, 600, 600)


def conllu(*lines):
    return "".join("\t".join([*line.split()[:2], *"_" * 7, line.split()[2]]) + "\n" for line in lines)


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("S-X", "B-X I-X E-X"), ("B-X", "B-X I-X I-X"), ("I-X", "I-X I-X I-X"), ("L-X", "I-X I-X L-X"), ("O", "O O O")],
)
@pytest.mark.parametrize(("key", "name"), [("ner=", "ner"), ("", "10")])
def test_a_range_s_tag_passes_to_its_words(cli, tag, expected, key, name):
    write("a.conllu", conllu(f"1-3 dámelo {key}{tag}", "1 da _", "1.1 gap _", "2 me _", "3 lo _", f"4 ya {key}O"))
    assert tags("a.conllu", name) == [*expected.split(), "O"]


def test_words_keep_their_own_tags(cli):
    write("a.conllu", conllu("1-2 del ner=B-X", "1 de _", "2 el ner=B-Y"))
    assert tags("a.conllu", "ner") == ["O", "B-Y"]


def test_a_range_s_tag_is_converted_where_it_stands(cli):
    lines = ["1-2 del ner={}-X", "1 de _", "2 el _", "3 Prado ner={}-Y"]
    write("a.conllu", conllu(*lines).format("S", "S"))
    assert cli("convert a.conllu:ner --to IOB2 -o b.conllu").status == 0
    assert Path("b.conllu").read_text() == conllu(*lines).format("B", "B")


def test_conllu_plus_names_its_columns_in_a_comment(cli):
    write("a.conllup", "# global.columns = FORM MISC MY:NE\n1.5\tne=B-X\tB-NUM\nkg\t_\tI-NUM\n")
    assert tags("a.conllup", "my:ne") == tags("a.conllup") == ["B-NUM", "I-NUM"]
    assert tags("a.conllup", "ne") == ["B-X", "O"]
    write("b.conllup", "# global.columns = ID FORM NE\n1-2\tdel\t_\n1\tde\tO\n2\tel\tB-X\n")
    assert tags("b.conllup", "NE") == ["O", "B-X"]


COMMENTED = "# sent_id = 1.10\n# genre = news\n\nAnn B-X B-X\n\n#Genre=a = b\n# sent_id = 1.1\nBo B-X O\nran O O\n\n"


def test_a_comment_is_a_column(cli):
    write("a/0", "# sent_id = first\nCy O B-X\n")
    write("a/1", COMMENTED)
    groups = cli("chunk-eval a --by genre --json").json["groups"]
    assert (groups["news"]["correct"], groups["a = b"]["gold"], len(groups)) == (1, 1, 3)
    cli("chunk-eval a --id sent_id --errors e.csv")
    assert [row[0] for row in csv.reader(Path("e.csv").read_text().splitlines())] == ["sent_id", "first", "1.1"]
    assert "# topic = ..." in cli("chunk-eval a --by topic").error


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_comment_belongs_to_the_next_sequence_alone(cli, size):
    write("a", COMMENTED + "Cy O O\n")
    pieces = read_pieces("a", [Wanted("text", Kind.TEXT, "sent_id")], ReadOptions(batch_bytes=size))
    assert [value for piece in pieces for value in piece.fields["text"].to_pylist()] == ["1.10", "1.1", None]
