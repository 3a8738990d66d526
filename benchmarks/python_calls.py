"""One call from a training loop, against seqeval and pytorch-crf."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Row, best_time
from benchmarks.processes import script, side_by_side
from benchmarks.taggers import sentence_lengths, tag_names, tagged

TAGS = 9
FIRST_CALL = "from {} import {} as score; print(score([['B-X', 'O', 'B-Y']], [['B-X', 'O', 'O']]){})"


def rows() -> Iterator[Row]:
    yield from chunk_rows()
    yield from crf_rows()
    yield from large_crf_rows()
    peer, *runs = side_by_side(
        script(FIRST_CALL.format("seqeval.metrics", "f1_score", "")),
        script(FIRST_CALL.format("seqeval_cli.metrics", "f1_score", "")),
        script(FIRST_CALL.format("seqeval_cli", "chunk_eval", ".f1")),
    )
    for name, run in zip(("metrics.f1_score", "chunk_eval"), runs, strict=True):
        assert math.isclose(float(run.stdout), float(peer.stdout))
        yield Row(f"{name}, import and first call", str(run), f"seqeval, {peer}", peer.seconds / run.seconds, 3)


def chunk_rows() -> Iterator[Row]:
    from seqeval.metrics import f1_score as seqeval_f1

    from seqeval_cli import chunk_eval
    from seqeval_cli.metrics import f1_score

    functions = {"metrics.f1_score": f1_score, "chunk_eval": lambda gold, pred: chunk_eval(gold, pred).f1}
    for sentences, count, target in ((1, 200, 1), (32, 20, 8), (3000, 1, 30)):
        batches = _tag_lists(sentences, count)
        for function in functions.values():
            assert all(math.isclose(function(*batch), seqeval_f1(*batch)) for batch in batches)
        peer, *times = _per_call([seqeval_f1, *functions.values()], batches)
        for name, seconds in zip(functions, times, strict=True):
            case = f"{name}, {sentences:,} sentence{'s' * (sentences > 1)}"
            yield Row(case, _shown(seconds), f"seqeval's f1_score, {_shown(peer)}", peer / seconds, target)


def crf_rows() -> Iterator[Row]:
    import torch
    from torchcrf import CRF

    from seqeval_cli import crf_decode, crf_score

    torch.set_num_threads(1)
    torch.manual_seed(0)
    crf = CRF(TAGS, batch_first=True)
    model = {"transitions": crf.transitions, "start": crf.start_transitions, "end": crf.end_transitions}
    pairs = {
        "crf_decode": (
            lambda emissions, _, mask: crf.decode(emissions, mask),
            lambda emissions, _, mask: crf_decode(emissions, mask=mask, **model).pred,
        ),
        "crf_score": (
            lambda emissions, gold, mask: float(crf(emissions, gold, mask)),
            lambda emissions, gold, mask: crf_score(emissions, gold, mask=mask, **model).log_likelihood,
        ),
    }
    for sentences, steps, shortest, target in ((1, 20, 20, 3), (32, 40, 40, 20), (32, 40, 20, 20)):
        shape = (sentences, steps)
        lengths = torch.randint(shortest, steps + 1, (sentences, 1)).index_fill(0, torch.tensor(0), steps)
        batches = [
            (torch.randn(*shape, TAGS), torch.randint(TAGS, shape), torch.arange(steps) < lengths) for _ in range(10)
        ]
        for name, (theirs, ours) in pairs.items():
            with torch.inference_mode():
                expected, found = theirs(*batches[0]), ours(*batches[0])
                assert found == expected or math.isclose(found, expected, rel_tol=1e-4)
                peer, seconds = _per_call([theirs, ours], batches)
            case = f"{name}, {sentences} × {steps}{', a quarter of it padding' * (shortest < steps)}"
            yield Row(case, _shown(seconds), f"pytorch-crf, {_shown(peer)}", peer / seconds, target)


def large_crf_rows() -> Iterator[Row]:
    """What the gradients and the confidence add to a call on two million tokens, its results included."""
    from seqeval_cli import crf_decode, crf_score

    data = tagged(TAGS, sentence_lengths(2_000_000))
    given = {"lod": data.emissions.offsets, "transitions": data.matrix, "threads": 1}
    score, decode = partial(crf_score, gold=data.gold, **given), partial(crf_decode, **given)
    for name, plain, more in (
        ("crf_score with both gradients", score, partial(score, grad_emissions=True, grad_transitions=True)),
        ("crf_decode with confidence", decode, partial(decode, confidence=True)),
    ):
        usual, seconds = _per_call([plain, more], [(data.emissions.values,)])
        yield Row(
            f"{name}, 2M tokens", _shown(seconds), f"without, {_shown(usual)}", seconds / usual, 2.5, at_most=True
        )


def _tag_lists(sentences: int, count: int) -> list[tuple[Any, ...]]:
    """Gold and predicted tags. The batches differ, as a loop's do, and each has a chunk."""
    data, rng = tagged(TAGS, sentence_lengths(20 * sentences * count)), np.random.default_rng(1)
    data.gold[data.emissions.offsets[:-1:sentences]] = 1
    pred = np.where(rng.random(data.tokens) < 0.05, rng.integers(0, TAGS, data.tokens), data.gold)
    names = np.array(tag_names(TAGS), object)
    sides = [[row.tolist() for row in np.split(names[ids], data.emissions.offsets[1:-1])] for ids in (data.gold, pred)]
    return [tuple(side[at : at + sentences] for side in sides) for at in range(0, sentences * count, sentences)]


def _per_call(functions: Sequence[Callable[..., Any]], batches: Sequence[tuple[Any, ...]]) -> list[float]:
    """Each function's seconds of processor time. They take turns, so that all meet the same noise."""

    def run(function: Callable[..., Any]) -> None:
        for batch in batches:
            function(*batch)

    turns = [[best_time(partial(run, one), 2, time.process_time) for one in functions] for _ in range(4)]
    return [min(times) / len(batches) for times in zip(*turns, strict=True)]


def _shown(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms"
