"""Every parameter of the six functions of 0.1.0 is still there, and every attribute of their results."""

import inspect
from collections.abc import Mapping

import numpy as np
import pytest

import seqeval_cli
from seqeval_cli import chunk_eval, compare, crf_decode, crf_score, einsum, multi_dot

# The parameters that may be given by position, in order; then those that are keywords only.
PARAMETERS = {
    "chunk_eval": (
        "gold pred=None",
        (
            "tags=None pred_tags=None baseline_tags=None num_chunk_types=None scheme=None strict=False suffix=False"
            " match='exact' types=None exclude=() by=None baseline=None bootstrap=None seed=0 errors=False lod=None"
            " lengths=None mask=None no_padding=False ignore_id=-100 device=None threads=None max_memory=None"
        ),
    ),
    "compare": (
        "x y",
        (
            "atol=0.0 rtol=0.0 ulps=None equal_nan=False allow=0 axis=-1 broadcast='y' squeeze=False lengths=None"
            " mask=None device=None threads=None max_memory=None"
        ),
    ),
    "crf_decode": (
        "emissions gold=None",
        (
            "transitions start=None end=None layout='from-to' tags=None constrain=False scheme=None suffix=False"
            " dtype=None top_k=None confidence=False chunks=False marginals=False per_sequence=False worst=None"
            " lod=None lengths=None mask=None no_padding=False ignore_id=-100 device=None threads=None max_memory=None"
        ),
    ),
    "crf_score": (
        "emissions gold",
        (
            "transitions start=None end=None layout='from-to' tags=None constrain=False scheme=None suffix=False"
            " dtype=None weights=None marginals=False grad_emissions=False grad_transitions=False per_sequence=False"
            " worst=None rank_by='nll' lod=None lengths=None mask=None no_padding=False ignore_id=-100 device=None"
            " threads=None max_memory=None"
        ),
    ),
    "einsum": ("equation *operands", "case=None dtype=None explain=False device=None threads=None max_memory=None"),
    "multi_dot": (
        "*operands",
        (
            "grad=False upstream=None tangents=None grad_grad=False dtype=None explain=False device=None threads=None"
            " max_memory=None"
        ),
    ),
}

GOLD, PRED = [["B-X", "O"], ["O", "B-X"]] * 20, [["B-X", "O"], ["B-X", "O"]] * 20
SCORES, MODEL = [[[0.0, 1.0], [1.0, 0.0]]] * 40, {"transitions": None, "tags": ["O", "B-X"]}
EYE = np.eye(2)
CALLS = {
    "chunk_eval": lambda: chunk_eval(
        GOLD, PRED, strict=True, scheme="IOB2", by=["a", "b"] * 20, baseline=GOLD, bootstrap=100, errors=True
    ),
    "crf_score": lambda: crf_score(
        SCORES, GOLD, **MODEL, marginals=True, grad_emissions=True, grad_transitions=True, per_sequence=True, worst=1
    ),
    "crf_decode": lambda: crf_decode(
        SCORES, GOLD, **MODEL, top_k=2, confidence=True, chunks=True, marginals=True, per_sequence=True, worst=1
    ),
    "einsum": lambda: einsum("ij,jk->ik", EYE, EYE),
    "multi_dot": lambda: multi_dot(EYE, EYE, grad=True, tangents={"x0": EYE}, grad_grad=True),
    "compare": lambda: compare(EYE, EYE + 1),
    "compare shapes": lambda: compare(EYE, np.ones(3)),
    "compare names": lambda: compare({"a": EYE}, {"a": EYE + 1}),
}
# By the path of the object that has them. A path goes through attributes, [items] and the first of a list.
ATTRIBUTES = {
    "chunk_eval": {
        "": (
            "sequences tokens accuracy gold pred correct precision recall f1 macro weighted types dropped signature"
            " groups interval baseline errors confusion mistakes"
        ),
        "macro": "precision recall f1",
        "weighted": "precision recall f1",
        "types[X]": "gold pred correct precision recall f1",
        "dropped": "gold pred",
        "groups[a]": "sequences tokens accuracy gold pred correct precision recall f1 macro weighted types dropped",
        "groups[a].macro": "precision recall f1",
        "groups[a].weighted": "precision recall f1",
        "groups[a].types[X]": "gold pred correct precision recall f1",
        "groups[a].dropped": "gold pred",
        "interval": "low high",
        "baseline": "f1 delta low high p_value types",
        "baseline.types[X]": "f1 delta",
    },
    "crf_score": {
        "": (
            "sequences tokens log_likelihood nll nll_per_token kernel impossible worst rows grad_transitions columns"
            " length log_partition marginals grad_emissions"
        ),
    },
    "crf_decode": {
        "": (
            "sequences tokens score kernel worst rows columns pred gold sequence rank probability entropy confidence"
            " marginals chunks"
        ),
    },
    "einsum": {"": "shape dtype value flops naive_flops steps", "steps[0]": "operands equation shape flops"},
    "multi_dot": {"": "shape dtype value order multiplications naive_multiplications grad grad_grad"},
    "compare": {"": "equal size mismatches max_abs_diff max_rel_diff worst broadcast"},
    "compare shapes": {"": "equal broadcast reason"},
    "compare names": {
        "": "equal size mismatches max_abs_diff max_rel_diff worst broadcast tensors",
        "tensors[a]": "equal size mismatches max_abs_diff max_rel_diff worst broadcast",
    },
}
ITEMS = {
    "chunk_eval": {
        "": (
            "sequences tokens accuracy gold pred correct precision recall f1 macro weighted types dropped signature"
            " groups interval baseline errors confusion"
        ),
        "errors": "type boundary both missed spurious",
        "mistakes[0]": "sequence start end kind type text opposite_start opposite_end opposite_type opposite_text",
    },
    "crf_score": {
        "": "sequences tokens log_likelihood nll nll_per_token kernel impossible worst rows",
        "worst[0]": "sequence nll",
        "rows[0]": "length log_likelihood nll log_partition",
        "columns": "length log_likelihood nll log_partition",
    },
    "crf_decode": {
        "": "sequences tokens score kernel worst rows",
        "worst[0]": "sequence probability",
        "rows[0]": "sequence rank gold pred score probability entropy confidence",
        "columns": "sequence rank gold pred score probability entropy confidence",
        "chunks[0]": "sequence start end type text probability",
    },
    "einsum": {"": "shape dtype value flops naive_flops steps"},
    "multi_dot": {
        "": "shape dtype value order multiplications naive_multiplications",
        "grad": "x0 x1",
        "grad_grad": "x0 x1 upstream",
    },
    "compare": {"": "equal size mismatches max_abs_diff max_rel_diff worst broadcast"},
    "compare shapes": {"": "equal size mismatches max_abs_diff max_rel_diff worst broadcast reason"},
    "compare names": {"": "equal size mismatches max_abs_diff max_rel_diff worst broadcast tensors"},
}


def spelled(parameter):
    return str(parameter.replace(annotation=parameter.empty))


def parameters_of(function):
    found = inspect.signature(getattr(seqeval_cli, function)).parameters.values()
    assert not any(one.kind is one.POSITIONAL_ONLY for one in found)
    keywords = [one for one in found if one.kind is one.KEYWORD_ONLY]
    return [spelled(one) for one in found if one not in keywords], [spelled(one) for one in keywords]


def follow(value, path):
    for step in filter(None, path.replace("[", ".[").split(".")):
        value = getattr(value, step) if step[0] != "[" else value[0] if step == "[0]" else value[step[1:-1]]
    return value


@pytest.mark.parametrize("function", PARAMETERS)
def test_no_parameter_is_withdrawn_or_changes_its_default(function):
    positional, keywords = parameters_of(function)
    assert function in seqeval_cli.__all__
    assert positional == PARAMETERS[function][0].split()
    assert [keyword for keyword in PARAMETERS[function][1].split() if keyword not in keywords] == []


@pytest.mark.parametrize("call", CALLS)
def test_no_attribute_or_item_of_a_result_is_withdrawn(call):
    result = CALLS[call]()
    for path, names in ATTRIBUTES[call].items():
        assert [name for name in names.split() if getattr(follow(result, path), name, None) is None] == [], path
    for path, keys in ITEMS[call].items():
        assert [key for key in keys.split() if key not in follow(result, path)] == [], path
    assert isinstance(result, Mapping) and list(result.to_dict()) == list(result)


def test_a_comparison_is_true_where_the_command_exits_0():
    assert compare(EYE, EYE) and compare(EYE, EYE + 1, allow=4) and not compare(EYE, EYE + 1)


def test_bad_input_is_a_value_error():
    with pytest.raises(ValueError, match="sequence 0"):
        chunk_eval([["O", "O"]], [["O"]])


def test_the_environment_sets_the_default_device(monkeypatch):
    monkeypatch.setenv("SEQEVAL_DEVICE", "abacus")
    with pytest.raises(ValueError, match="abacus"):
        chunk_eval(GOLD, PRED)
    assert chunk_eval(GOLD, PRED, device="numpy").f1 == 0.5
