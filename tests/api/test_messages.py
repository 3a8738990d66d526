"""In Python, messages name keywords and results print as tables."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import seqeval_cli
from seqeval_cli import chunk_eval, compare, crf_decode, crf_fit, crf_score, einsum, multi_dot
from seqeval_cli.api.messages import in_keywords

GOLD, PRED = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]]
EMISSIONS, IDS = [[[0.0, 1.0], [2.0, 0.0]]], [[1, 0]]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--strict needs --scheme.", "strict=True needs scheme=."),
        ("such as --scheme IOB2.", "such as scheme='IOB2'."),
        ("Use --offsets tokens-inclusive (--snap)", "Use offsets='tokens-inclusive' (snap=True)"),
        ("--match takes exact, or --match text.", "match= takes exact, or match='text'."),
        ("--bootstrap 10 is too few; --ignore-id -1.", "bootstrap=10 is too few; ignore_id=-1."),
        ("as in --types PER,LOC.", "as in types='PER,LOC'."),
        ("Give --rename PERSON=PER.", "Give rename={'PERSON': 'PER'}."),
        ("the model's --tags and the tags' --pred-tags", "the model's tags= and the tags' pred_tags="),
        ("--exclude 'a --strict' and \"it's --strict\"", "exclude='a --strict' and \"it's --strict\""),
        ("Add a column of tokens, or --snap FILE.npz.", "Give tokens=, or snap=True."),
        ("my--strict.txt, --strict.txt, --strict/x", "my--strict.txt, --strict.txt, --strict/x"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert in_keywords(flags, ["strict", "snap"]) == keywords


def test_no_flag_is_left_in_any_message():
    root, left = Path(seqeval_cli.__file__).parent, []
    for path in root.rglob("*.py"):
        if path.relative_to(root).parts[0] not in ("api", "cli", "reports"):
            calls = (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call))
            worded = (
                one
                for call in calls
                if getattr(call.func, "id", "") in ("InputError", "warn")
                for one in ast.walk(call)
            )
            texts = (one.value for one in worded if isinstance(one, ast.Constant) and isinstance(one.value, str))
            left += [text for text in texts if re.search("--[a-z]", in_keywords(text, ()))]
    assert left == []


@pytest.mark.parametrize("name", seqeval_cli.__all__)
def test_every_function_names_keywords(name):
    arguments = {
        "chunk_eval": (GOLD, PRED),
        "einsum": ("i", [1]),
        "crf_decode": (EMISSIONS,),
        "validate": (GOLD,),
        "convert": (GOLD,),
    }.get(name, (EMISSIONS, IDS))
    needed = {"crf_decode": {"transitions": None}, "crf_score": {"transitions": None}, "convert": {"to": "IOB2"}}
    with pytest.raises(ValueError, match=r"^threads= takes"):
        getattr(seqeval_cli, name)(*arguments, **needed.get(name, {}), threads=0)


def test_the_users_own_words_stay():
    with pytest.raises(ValueError, match=r"The tag '--strict' has no prefix.*scheme='plain'"):
        chunk_eval([["--strict"]], [["O"]])
    with pytest.warns(UserWarning, match=r"^exclude='--strict' matches nothing.*--suffix") as heard:
        chunk_eval([["B---suffix"]], [["B---suffix"]], exclude="--strict")
    assert [one.filename for one in heard] == [__file__]


def test_advice_about_files_is_left_out():
    with pytest.raises(ValueError, match=r"no counterpart.*in the same order\.$"):
        chunk_eval(GOLD * 2, PRED)


def test_a_result_prints_as_the_commands_table(cli, either_way, monkeypatch):
    Path("a.conll").write_text("".join(f"word {gold} {pred}\n" for gold, pred in zip(*GOLD, *PRED, strict=True)))
    table = cli("chunk-eval a.conll").stdout
    monkeypatch.setenv("FORCE_COLOR", "1")
    result = chunk_eval(GOLD, PRED)
    assert f"{result}\n" == f"{pickle.loads(pickle.dumps(result))}\n" == table
    assert result._repr_mimebundle_() == {"text/plain": str(result)}
    assert str(result.types["PER"]) == repr(result.types["PER"])


@pytest.mark.parametrize(
    ("call", "row"),
    [
        (lambda: crf_score(EMISSIONS, IDS, transitions=None, worst=1), r"log-likelihood +-0\.44"),
        (lambda: crf_decode(EMISSIONS, transitions=None), r"score +3"),
        (lambda: crf_fit(EMISSIONS, IDS), r"iterations +\d"),
        (lambda: einsum("i->", [2, 3], explain=True), "Steps"),
        (lambda: multi_dot([[1]], [[2]]), r"order +\(0 1\)"),
        (lambda: compare([1, 2], [1, 3], allow=1), r"mismatches +1"),
    ],
)
def test_every_result_prints_as_a_table(call, row):
    assert re.search(row, table := str(call())) and "--" not in table
