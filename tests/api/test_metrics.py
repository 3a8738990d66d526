"""seqeval_cli.metrics against seqeval itself: values, types, warnings and exceptions."""

import inspect
import random
import subprocess
import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import seqeval.metrics.sequence_labeling as theirs
import seqeval.metrics.v1
import seqeval.scheme

from seqeval_cli import chunk_eval, metrics, scheme
from seqeval_cli.chunks import counts, numbering
from seqeval_cli.metrics import (
    accuracy_score,
    classification_report,
    f1_score,
    get_entities,
    performance_measure,
    sequence_labeling,
    v1,
)

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "IOE1": "IE", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}


@pytest.fixture(params=["compiled", "without a compiler"])
def either_build(request, monkeypatch):
    if request.param != "compiled":
        monkeypatch.setattr(numbering, "compiled", lambda: None)
        monkeypatch.setattr(counts, "counter", lambda: None)


def exactly(value):
    if isinstance(value, tuple):
        return list(map(exactly, value))
    if isinstance(value, dict):
        return [(key, exactly(item)) for key, item in value.items()]
    return type(value), getattr(value, "dtype", None), repr(value.tolist() if hasattr(value, "tolist") else value)


def outcome(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            found = exactly(function(*arguments, **keywords))
        except (ValueError, TypeError, ZeroDivisionError) as error:
            return ValueError if isinstance(error, ValueError) else type(error)
    # What a new NumPy says of seqeval's own code is no part of its interface.
    heard = [one for one in heard if one.category is not FutureWarning or "seqeval" not in Path(one.filename).parts]
    return found, {(one.category, str(one.message)) for one in heard}


def random_sides(rng, prefixes, suffix=False):
    types = rng.choice([["PER"], ["PER", "LOC"], ["A", "b", "WORK-OF-ART", "A_VERY_LONG_TYPE", "場所"], [""]])
    names = ["-".join(filter(None, [one, kind][:: -1 if suffix else 1])) for one in prefixes for kind in types]
    names += ["O"] * rng.choice([0, 1, len(names), 30 * len(names)])
    gold = [rng.choices(names, k=rng.randrange(9)) for _ in range(rng.randrange(1, 5))]
    return gold, [[tag if rng.random() < 0.7 else rng.choice(names) for tag in row] for row in gold]


def test_the_arguments_are_seqevals():
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(one.name, one.kind, one.default) for one in found if one.kind != one.VAR_KEYWORD]

    for ours, peer, names in (
        (metrics, theirs, metrics.__all__),
        (sequence_labeling, theirs, ["precision_recall_fscore_support"]),
        (v1, seqeval.metrics.v1, ["precision_recall_fscore_support", "classification_report", "unique_labels"]),
        (scheme, seqeval.scheme, ["Entities", "Entity", "Token", "Tokens", "auto_detect"]),
    ):
        for name in names:
            assert parameters(getattr(ours, name)) == parameters(getattr(peer, name)), name


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for name, mode in product(PREFIXES, [None, "strict"])
        if (name, mode) not in [("BILOU", None), ("IOE1", "strict")]
    ],
)
def test_scores_and_reports_are_seqevals(name, mode, either_build):
    rng = random.Random(name)
    for _ in range(60):
        function = rng.choice(["f1_score", "precision_score", "recall_score", "classification_report"])
        keywords = {"suffix": rng.random() < 0.3, "mode": mode, "zero_division": rng.choice(["warn", "warn", 0, 1])}
        gold, pred = random_sides(rng, PREFIXES[name], keywords["suffix"])
        keywords["sample_weight"] = rng.choice([None, list(range(len(gold)))])
        if function == "classification_report":
            keywords |= {"digits": rng.choice([0, 2, 4, 17]), "output_dict": rng.random() < 0.5}
        else:
            keywords["average"] = rng.choice([None, "micro", "macro", "weighted"])
        named = (name == "BILOU" and function != "classification_report") or rng.random() < 0.8
        ours, peer = (getattr(module, name) if named else None for module in (scheme, seqeval.scheme))
        expected = outcome(getattr(theirs, function), gold, pred, scheme=peer, **keywords)
        assert outcome(getattr(metrics, function), gold, pred, scheme=ours, **keywords) == expected, (gold, pred)


def test_the_functions_of_its_inner_modules_are_seqevals():
    rng, peer = random.Random(0), seqeval.metrics.v1
    for average, beta, _ in product([None, "micro", "macro", "weighted"], [-1, 0, 0.5, 1, np.inf], range(4)):
        sides, named = random_sides(rng, "BI"), {"scheme": seqeval.scheme.IOB2}
        keywords = {"average": average, "beta": beta, "zero_division": rng.choice(["warn", 1])}
        keywords["warn_for"] = rng.choice([("f-score",), ("recall",), ("precision", "f-score")])
        for name, ours, their, own in (
            ("precision_recall_fscore_support", sequence_labeling, theirs, keywords),
            ("precision_recall_fscore_support", v1, peer, keywords | named),
            ("classification_report", v1, peer, {"digits": 3}),
            ("unique_labels", v1, peer, named),
        ):
            assert outcome(getattr(ours, name), *sides, **own) == outcome(getattr(their, name), *sides, **own)
    assert outcome(v1.check_consistent_length, [["O"]], [[]]) is ValueError


@pytest.mark.parametrize("name", sorted(set(PREFIXES) - {"IOE1"}))
def test_entities_are_seqevals(name):
    def found(module, rows, *spelling):
        entities = module.Entities(rows, getattr(module, name), *spelling)
        first = module.Tokens(rows[0], getattr(module, name), *spelling, sent_id=7)
        detected = outcome(lambda: module.auto_detect(rows, *spelling).__name__)
        types = [getattr(module, name)(tag, *spelling).tag for tag in rows[0]]
        chosen = {entity.to_tuple() for entity in entities.filter("PER")}
        return repr([entities.entities, first.entities]), entities.unique_tags, chosen, detected, types

    rng = random.Random(name)
    for suffix, delimiter, _ in product([False, True], "-_.", range(8)):
        rows = [[tag.replace("-", delimiter) for tag in row] for row in random_sides(rng, PREFIXES[name], suffix)[0]]
        assert found(scheme, rows, suffix, delimiter) == found(seqeval.scheme, rows, suffix, delimiter)


def test_the_functions_without_a_scheme_are_seqevals(either_build):
    rng = random.Random(0)
    for suffix, flat, _ in product([False, True], [False, True], range(30)):
        gold, pred = (side[0] if flat else side for side in random_sides(rng, "BIES", suffix))
        assert outcome(get_entities, gold, suffix) == outcome(theirs.get_entities, gold, suffix)
        assert outcome(accuracy_score, gold, pred) == outcome(theirs.accuracy_score, gold, pred)
        assert outcome(performance_measure, gold, pred) == outcome(theirs.performance_measure, gold, pred)


@pytest.mark.parametrize(
    ("gold", "pred", "keywords"),
    [
        (["B-X"], ["B-X"], {}),
        ([("B-X",)], [("B-X",)], {}),
        (np.array([["B-X"]]), [["B-X"]], {}),
        ([], [], {}),
        ([[]], [[]], {"average": "macro"}),
        ([["O"]], [[]], {}),
        ([["O"]], [["O"], ["O"]], {}),
        ([["O"]], [["O"]], {"average": "samples"}),
        ((["B-X"], ["O"]), np.array([[np.str_("B-X")], ["B-Y"], []], object)[:2], {}),
        ([["S-X"]], [["O"]], {"mode": "strict", "scheme": seqeval.scheme.IOB2}),
        ([["B-X", "I-X"]], [["I-X", "I-X"]], {"mode": "strict", "scheme": seqeval.scheme.IOB2}),
    ],
)
def test_odd_input_fares_as_in_seqeval(gold, pred, keywords, either_build):
    assert outcome(f1_score, gold, pred, **keywords) == outcome(theirs.f1_score, gold, pred, **keywords)


@pytest.mark.parametrize("name", PREFIXES)
def test_a_schemes_tags_answer_as_seqevals(name):
    tags = ["O", *(f"{prefix}-{kind}" for prefix in PREFIXES[name] for kind in "XY")]
    for before, tag, question in product(tags, tags, ["is_start", "is_inside", "is_end"]):
        ours, peer = (getattr(module, name) for module in (scheme, seqeval.scheme))
        assert getattr(ours(tag), question)(ours(before)) == getattr(peer(tag), question)(peer(before))
    with pytest.raises(ValueError, match=name):
        getattr(scheme, name)("S-X" if name == "BILOU" else "U-X").is_valid()


def test_what_seqeval_misreads_is_read_rightly():
    assert get_entities(["U-X", "U-X", "B-X", "L-X"]) == [("X", 0, 0), ("X", 1, 1), ("X", 2, 3)]
    assert metrics.recall_score([["E-X", "I-X"]], [["O", "I-X"]], mode="strict", scheme=scheme.IOE1) == 0.5
    rng = random.Random(0)
    for name, strict, _ in product(["BILOU", "IOE1"], [False, True], range(5)):
        gold, pred = ([*side, [f"{PREFIXES[name][-1]}-X"] * 2 + ["I-X"]] for side in random_sides(rng, PREFIXES[name]))
        found = f1_score(gold, pred, mode="strict" if strict else None, scheme=getattr(scheme, name))
        with warnings.catch_warnings(action="ignore"):
            assert found == pytest.approx(chunk_eval(gold, pred, scheme=name, strict=strict).f1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: f1_score([["O"], ["O", "B-X"]], [["O"], ["O", "PER"]]), "y_pred, sequence 1, token 1: .*'PER'.*plain"),
        (lambda: classification_report([["NN"]], [["NN"]], mode="strict"), "'NN' has no prefix"),
        (lambda: get_entities(["O", "MISC"]), "'MISC' has no prefix"),
        (lambda: f1_score([["PER-B"]], [["O"]]), "suffix=True"),
        (lambda: f1_score([[1, 0]], [[1, 0]]), "y_true, sequence 0: holds 1.*tags="),
        (lambda: f1_score([["O", ["O"]]], [["O", "O"]]), "Tags are strings"),
        (lambda: get_entities([f"B-{number}" for number in range(10_001)]), "more than 10,000"),
        (lambda: accuracy_score([["O"], ["O", "O"]], [["O", "O"], ["O"]]), "sequence 0 has 1 tags"),
        (lambda: performance_measure(["O", "O"], ["O"]), "inconsistent"),
    ],
)
def test_what_seqeval_would_mangle_is_refused(call, words, either_build):
    with pytest.raises(ValueError, match=words):
        call()
    assert f1_score([["B-X"]], [["B-X"]]) == 1


def test_neither_scikit_learn_nor_arrow_is_imported():
    code = (
        "import sys; from seqeval_cli.metrics import f1_score; f1_score([['O']], [['O']]);"
        "assert not {'sklearn', 'pyarrow'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr.startswith("<string>:1: UndefinedMetricWarning")


def test_the_edges_of_chunks_are_seqevals():
    for arguments in product("BIESOLU.", "BIESOLU.", "XY", "XY"):
        assert metrics.sequence_labeling.start_of_chunk(*arguments) is theirs.start_of_chunk(*arguments)
        assert metrics.sequence_labeling.end_of_chunk(*arguments) is theirs.end_of_chunk(*arguments)


def test_the_flags_and_the_tokens_are_seqevals():
    for name in ("Prefix", "Tag"):
        ours, peers = (getattr(module, name).__members__.items() for module in (scheme, seqeval.scheme))
        assert {key: one.value for key, one in ours} == {key: one.value for key, one in peers}
    found = (module.Tokens(["B-X-Y", "O-X", "I"], module.IOB2) for module in (scheme, seqeval.scheme))
    ours, peers = ([(str(one), one.prefix.name, one.tag) for one in own.extended_tokens] for own in found)
    assert ours == peers and len(ours) == 4


def drawn(tags):
    draw = random.Random(0)
    lengths = [draw.randrange(7) for _ in range(150)]
    return [[draw.choices(tags, k=length) for length in lengths] for _ in range(2)]


def subclasses(module):
    prefix, tag = module.Prefix, module.Tag

    class Renamed(module.IOB2):
        """It has no rules of its own."""

    class Lenient(module.IOB2):
        start_patterns = module.IOB2.start_patterns | {(prefix.O, prefix.I, tag.ANY)}

    class OneType(module.IOB2):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.tag = "ANY"

    class Runs(module.Token):
        allowed_prefix = prefix.B | prefix.I | prefix.O
        start_patterns = frozenset({(prefix.ANY, prefix.B | prefix.I, tag.ANY)})
        inside_patterns = frozenset({(prefix.B | prefix.I, prefix.B | prefix.I, tag.SAME)})
        end_patterns = frozenset({(prefix.I, prefix.ANY, tag.ANY)})

    return Renamed, Lenient, OneType, Runs


@pytest.mark.parametrize("which", range(4))
def test_a_subclass_of_a_scheme_is_a_scheme(which):
    gold, pred = drawn(["O", "B-X", "I-X", "B-Y", "I-Y"])
    ours, peers = subclasses(scheme)[which], subclasses(seqeval.scheme)[which]
    expected = theirs.classification_report(gold, pred, digits=6, mode="strict", scheme=peers)
    for own in (ours, peers):
        assert metrics.classification_report(gold, pred, digits=6, mode="strict", scheme=own) == expected
    assert str(scheme.Entities(gold, ours).entities) == str(seqeval.scheme.Entities(gold, peers).entities)


def test_chunk_eval_takes_only_a_subclass_that_keeps_its_rules():
    renamed, lenient, *_ = subclasses(scheme)
    assert chunk_eval([["B-X", "O"]], [["I-X", "O"]], scheme=renamed, strict=True).pred == 0
    with pytest.raises(ValueError, match="rules of its own"):
        chunk_eval([["B-X"]], [["B-X"]], scheme=lenient)


@pytest.mark.filterwarnings("ignore:.*seems not to be NE tag")
@pytest.mark.parametrize("suffix", [False, True])
@pytest.mark.parametrize("mode", [None, "strict"])
def test_an_o_with_a_type_and_a_full_stop_are_outside(mode, suffix, either_build):
    tags = ["O", "O-X", "B-X", "I-X", "I-Y", *["."] * (mode is None)]
    gold, pred = drawn([tag[::-1] if suffix else tag for tag in tags])
    keywords = {"digits": 6, "mode": mode, "suffix": suffix}
    assert metrics.classification_report(gold, pred, **keywords) == theirs.classification_report(gold, pred, **keywords)
    assert metrics.get_entities(gold, suffix) == theirs.get_entities(gold, suffix)
