"""In Python, messages name keywords and results print as tables."""

import ast
import pickle
import re
from pathlib import Path

import pytest

import seqeval_cli
from seqeval_cli import chunk_eval, compare, crf_decode, crf_fit, crf_score, einsum, multi_dot
from seqeval_cli.errors import in_python, option
from seqeval_cli.options import COMMANDS

GOLD, PRED = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-PER", "O", "O"]]
EMISSIONS, IDS = [[[0.0, 1.0], [2.0, 0.0]]], [[1, 0]]


@pytest.mark.parametrize(
    ("name", "value", "flag", "keyword"),
    [
        ("pred_tags", None, "--pred-tags", "pred_tags="),
        ("strict", True, "--strict", "strict=True"),
        ("scheme", "IOB2", "--scheme IOB2", "scheme='IOB2'"),
        ("ignore_id", -1, "--ignore-id -1", "ignore_id=-1"),
        ("types", ["PER", "LOC"], "--types PER,LOC", "types=['PER', 'LOC']"),
        ("rename", {"PERSON": "PER"}, "--rename PERSON=PER", "rename={'PERSON': 'PER'}"),
        ("outside", "<PAD>", "--outside '<PAD>'", "outside='<PAD>'"),
    ],
)
def test_an_option_is_spelled_for_the_caller(name, value, flag, keyword):
    with in_python():
        assert option(name, value) == keyword
    assert option(name, value) == flag


def nodes_below_the_front_ends():
    """Each file's nodes, but for docstrings, the help of options, and advice that is only for the command line."""
    root = Path(seqeval_cli.__file__).parent
    for path in set(root.rglob("*.py")) - set(root.glob("cli/*.py")):
        nodes = set(ast.walk(ast.parse(path.read_bytes())))
        for node in list(nodes):
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            is_field = isinstance(node, ast.AnnAssign) and path.parent.name == "options"
            is_field |= isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "examples"
            if is_docstring or is_field or (isinstance(node, ast.keyword) and node.arg == "files"):
                nodes -= set(ast.walk(node))
        yield from ((path.relative_to(root), node) for node in nodes)


def test_no_message_spells_a_flag_and_each_names_an_option_that_exists():
    names = {name for command in COMMANDS.values() for name in command.load("options").declared}
    flags = re.compile(rf"(?<![\w-])--({'|'.join(name.replace('_', '-') for name in names)})\b")
    literal, named = [], set()
    for path, node in nodes_below_the_front_ends():
        if isinstance(node, ast.Constant) and flags.search(str(node.value)):
            literal.append(f"{path}:{node.lineno}")
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "option":
            named |= {one.value for one in node.args[:1] if isinstance(one, ast.Constant)}
    assert literal == []
    assert len(named) > 20 and named <= names


@pytest.mark.parametrize("name", seqeval_cli.__all__)
def test_every_function_names_keywords(name):
    arguments = {
        "check": (__file__,),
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
