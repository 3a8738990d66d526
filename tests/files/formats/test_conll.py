import gzip

import pyarrow as pa
import pytest
from files.corpus import (
    FIGURES,
    GOLD,
    GOLD_IDS,
    PRED,
    PRED_IDS,
    TAGS,
    TOKENS,
    conll,
    delimited,
    figures,
    write,
)

TABBED = conll(separator="\t")
INDICES = [list(range(1, len(row) + 1)) for row in TOKENS]
FORMS = {
    "spaces": conll(),
    "tabs": TABBED,
    "aligned columns": conll(separator="    "),
    "trailing white space": TABBED.replace("\n", " \t\n"),
    "Windows": "\ufeff" + conll().replace("\n", "\r\n"),
    "no last line end": conll().rstrip(),
    "more blank lines": "\n\n" + conll().replace("\n\n", "\n \n\n") + "\n\n",
    "documents": "-DOCSTART- -X- O O\n" + conll().replace("\n\n", "\n-DOCSTART-\n", 1).replace("\n\n", "\n-X- O O\n"),
    "joined files": "\n".join("\ufeff-DOCSTART- O O\n" + sentence for sentence in conll().split("\n\n")),
    "comments": "# sent_id = 1\n" + conll().replace("\n\n", "\n\n# three fields\n"),
    "comments with tabs": "#\tsource\t[2010]\n" + TABBED,
    "header": "Token Gold Pred\n" + conll(),
    "header with pred first": "word prediction label\n" + conll(TOKENS, PRED, GOLD),
    "header among other names": "id token gold pred pos\n" + conll(INDICES, TOKENS, GOLD, PRED, TOKENS),
    "tokens with spaces": TABBED.replace("York", "New York"),
    "an empty token": TABBED.replace("NA", ""),
    "a no-break space": conll().replace("NA", "\u00a0"),
    "quotes as tokens": conll().replace("NA", '"').replace("saw", '"'),
    "every field quoted": '"word"\t"gold"\t"pred"\n'
    + conll(*([[f'"{cell}"' for cell in row] for row in rows] for rows in (TOKENS, GOLD, PRED)), separator="\t"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(cli, form):
    write("a.txt", FORMS[form])
    run = cli("chunk-eval a.txt --json")
    assert (figures(run), run.stderr) == (FIGURES, "")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.conll.gz", gzip.compress(conll().encode()), ""),
        ("a.conll.ZST", pa.compress(conll().encode(), "zstd", asbytes=True), ""),
        ("a.conll", conll().encode("latin-1"), "--encoding latin-1"),
        ("a.conll", conll().encode("utf-16"), "--encoding utf-16"),
    ],
    ids=["gzip", "zstd", "latin-1", "utf-16"],
)
def test_compressed_or_encoded_text(cli, name, content, options):
    write(name, content)
    assert figures(cli(f"chunk-eval {name} {options} --json")) == FIGURES


def test_an_encoding_is_never_guessed(cli):
    write("a.conll", ("a O O\n" + conll()).encode("latin-1"))
    error = cli("chunk-eval a.conll").error
    assert "a.conll" in error and r"Jos\xe9" in error and "--encoding" in error


def test_columns_are_named_by_number_from_either_end(cli):
    write("a.conll", conll(TOKENS, PRED, GOLD, TOKENS))
    assert figures(cli("chunk-eval a.conll:-2 a.conll:2 --json")) == FIGURES
    assert "from 1 to 4" in cli("chunk-eval a.conll:5 a.conll:2").error


def test_two_files_give_their_last_columns(cli):
    write("gold", conll(TOKENS, GOLD))
    write("pred", conll(INDICES, TOKENS, PRED))
    run = cli("chunk-eval gold pred --json")
    assert (figures(run), run.stderr) == (FIGURES, "")
    assert "two sources" in cli("chunk-eval gold").error


def test_other_token_text_is_a_warning(cli):
    write("gold", conll(TOKENS, GOLD))
    write("pred", conll(TOKENS, PRED).replace("NA", "N/A"))
    assert "sequence 1, token 1" in cli("chunk-eval gold pred").stderr


def test_a_hashtag_is_a_token_whatever_its_plain_tag(cli):
    write("a.conll", "# text = a b\n" + "a O O\n" * 9 + "#paris PLACE PLACE\n")
    run = cli("chunk-eval a.conll --scheme plain --json")
    assert (run.json["tokens"], run.json["correct"]) == (10, 1)


def test_ids_are_read_where_names_are_given(cli):
    write("a.conll", "[CLS] -100 0\n" + conll(TOKENS, GOLD_IDS, PRED_IDS))
    assert figures(cli(f"chunk-eval a.conll {TAGS} --json")) == FIGURES
    assert "If they are ids" in cli("chunk-eval a.conll --scheme plain").stderr


@pytest.mark.parametrize("key", ["sentence", "1"])
def test_group_by_takes_the_place_of_blank_lines(cli, key):
    write("a.tsv", delimited("\t"))
    run = cli(f"chunk-eval a.tsv --group-by {key} --json")
    assert (figures(run), run.stderr) == (FIGURES, "")


def test_a_table_with_tabs_is_not_silently_one_sequence(cli):
    write("a.tsv", delimited("\t"))
    assert "--group-by sentence. If it is meant, give --accept sequences." in cli("chunk-eval a.tsv").error
    assert cli("chunk-eval a.tsv --accept sequences --json").json["sequences"] == 1
    write("gold", conll(TOKENS, GOLD))
    assert figures(cli("chunk-eval gold a.tsv --json")) == FIGURES  # cut as gold is
    assert "no column for --group-by sentense" in cli("chunk-eval a.tsv --group-by sentense").error


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (conll().replace("saw O O", "saw O"), "line 3: 'saw O' has 2 fields"),
        (conll().replace("York", "New York"), "line 10: 'New York I-LOC B-LOC' has 4 fields"),
        (TABBED.replace("saw\tO", "saw\t"), "line 3: column 2 is empty"),
        ("Results\n\nid token gold pred\n" + conll(INDICES, TOKENS, GOLD, PRED), "line 3: this header is not"),
        ("token y_pred y_true\n" + conll(), "not gold and predicted tags"),
        (conll(separator=","), ".csv"),
        ('{"gold":["O"],"pred":["O"]}\n', ".jsonl"),
    ],
)
def test_a_refusal_gives_the_line_or_the_remedy(cli, content, words):
    write("a.txt", content)
    error = cli("chunk-eval a.txt").error
    assert "a.txt" in error and words in error


def test_sequences_and_line_numbers_run_on_across_blocks(cli):
    text = (conll() + "\n") * 3000
    write("a.conll", text)
    assert figures(cli("chunk-eval a.conll --max-memory 4MB --json")) == {k: 3000 * n for k, n in FIGURES.items()}
    write("a.conll", text + "a O PER\n")
    assert "line 36001" in cli("chunk-eval a.conll --max-memory 4MB").error
