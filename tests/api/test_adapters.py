"""Real tensors, frames and data sets give what plain lists give."""

import importlib

import numpy as np
import pytest

from seqeval_cli import chunk_eval, compare, crf_decode, crf_score, einsum
from seqeval_cli.metrics import f1_score

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_way"), pytest.mark.filterwarnings("error")]

TAGS = ["O", "B-PER", "I-PER", "B-LOC"]
GOLD, PRED = [[1, 2, 0], [3], [0, 3]], [[1, 2, 3], [3], [0, 0]]
TEXT = ["Ann Lee left", "Rome", "in Oslo"]
SPANS = [[{"start": 0, "end": 7, "label": "PER"}], [{"start": 0, "end": 4, "label": "LOC"}], []]


def named(rows):
    return [[TAGS[tag] for tag in row] for row in rows]


def counts(result):
    return result.gold, result.pred, result.correct


@pytest.fixture
def tool(unavailable):
    def imported(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError:
            return unavailable(f"{name} is not installed")

    return imported


def padded(torch, rows):
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-100)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_logits_of_pytorch(tool, dtype):
    torch = tool("torch")
    labels = padded(torch, GOLD)
    logits = torch.eye(4, dtype=getattr(torch, dtype), requires_grad=True)[padded(torch, PRED).clamp(min=0)]
    assert counts(chunk_eval(labels, logits, tags=TAGS)) == counts(chunk_eval((logits, labels), tags=TAGS)) == (3, 3, 2)
    assert counts(chunk_eval(labels.clamp(min=0), logits.argmax(2), mask=labels >= 0, tags=TAGS)) == (3, 3, 2)
    for rows in (list(map(torch.tensor, GOLD)), [list(torch.tensor(row)) for row in GOLD]):
        assert counts(chunk_eval(rows, PRED, tags=TAGS)) == (3, 3, 2)
    assert compare(logits, logits.float()) and einsum("btk->", logits, dtype=torch.float64).value == 9


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_module_of_pytorch_crf(tool, batch_first):
    torch, module = tool("torch"), tool("torchcrf")
    torch.manual_seed(0)
    crf, labels = module.CRF(4, batch_first=batch_first), padded(torch, GOLD)
    batch = torch.randn(3, 3, 4, requires_grad=True), labels.clamp(min=0), labels >= 0
    emissions, gold, mask = (one if batch_first else one.transpose(0, 1) for one in batch)
    model = {"transitions": crf.transitions, "start": crf.start_transitions, "end": crf.end_transitions, "mask": mask}
    model |= {} if batch_first else {"steps_first": True}
    assert crf_decode(emissions, **model).pred == crf.decode(emissions, mask)
    (loss := -crf(emissions, gold, mask)).backward()
    assert crf_score(emissions, gold, **model).nll == pytest.approx(loss.item(), rel=1e-5)
    gradient = crf_score(emissions, gold, grad_emissions=True, **model).grad_emissions
    np.testing.assert_allclose(gradient if batch_first else gradient.swapaxes(0, 1), batch[0].grad, atol=1e-5)


def test_columns_of_pandas(tool, tmp_path):
    pandas = tool("pandas")
    columns = {"gold": named(GOLD), "pred": named(PRED), "ids": PRED, "domain": ["a", None, "a"], "text": TEXT}
    columns |= {"spans": SPANS, "tokens": [text.split() for text in TEXT]}
    made = pandas.DataFrame(columns, index=[7, 3, 5])
    made.to_parquet(path := tmp_path / "frame.parquet")
    for frame in (made, pandas.read_parquet(path), pandas.read_parquet(path, dtype_backend="pyarrow")):
        result = chunk_eval(frame.gold, frame.ids, tags=TAGS, by=frame.domain.astype("category"))
        assert counts(result) == (3, 3, 2) and counts(result.groups["a"]) == (2, 2, 1)
        assert counts(chunk_eval(frame.gold, frame.spans, tokens=frame.tokens, text=frame.text)) == (3, 2, 2)
        assert compare(frame[["ids", "text"]], made[["text", "ids"]])
    assert f1_score(made.gold, made.pred) == pytest.approx(2 / 3)
    by_token = made.explode(["gold", "pred"])
    assert counts(chunk_eval(by_token.gold, by_token.pred, lengths=made.gold.map(len))) == (3, 3, 2)
    with pytest.raises(ValueError, match="gold"):
        chunk_eval(made.gold.reindex([7, 3, 99]), made.pred)


@pytest.mark.parametrize("format", [None, "numpy", "torch", "arrow", "pandas"])
def test_columns_of_datasets(tool, format):
    datasets = tool("datasets")
    tool("torch" if format == "torch" else "pandas")
    columns = {"ner_tags": GOLD, "text": TEXT, "spans": SPANS, "tokens": [text.split() for text in TEXT]}
    label = datasets.ClassLabel(names=TAGS)
    data = datasets.Dataset.from_dict(columns).cast_column("ner_tags", datasets.Sequence(label))
    data = data.select([2, 1, 0]).with_format(format)
    names = {"tags": label} if format in ("arrow", "pandas") else {}  # those columns do not bring theirs
    assert counts(chunk_eval(data["ner_tags"], named(PRED)[::-1], **names)) == (3, 3, 2)
    texts = {"tokens": data["tokens"], "text": data["text"]}
    assert counts(chunk_eval(data["ner_tags"], data["spans"], **texts, **names)) == (3, 2, 2)
