"""crf_fit against PyTorch's L-BFGS on pytorch-crf, on one core each; and crf-fit on data that it may not keep."""

import math
import time
from collections.abc import Iterator

import scipy.optimize  # noqa: F401 - neither side's imports are timed
from threadpoolctl import threadpool_limits

from benchmarks.corpora import flat_arrays
from benchmarks.crf_peers import pytorch_fit
from benchmarks.harness import Row
from benchmarks.processes import measure, ours
from benchmarks.taggers import sentence_lengths, tagged
from seqeval_cli import crf_fit

TARGET = 20
NEAR = 1e-6  # the peer may stop this far above our objective, as a share of it. That takes float64, as ours does.
PATIENCE = 1.25 * TARGET  # times our own time; after that the peer is stopped, and the ratio is a lower bound
BATCH_SIZES = {9: 512, 37: 128}  # the peer's best


def against_pytorch(tag_count: int) -> Iterator[Row]:
    data = tagged(tag_count, sentence_lengths(200_000))
    with threadpool_limits(1):
        start = time.process_time()
        found = crf_fit(data.emissions.values, data.gold, lod=data.emissions.offsets, threads=1)
        seconds = time.process_time() - start
    assert found.converged

    goal = found.objective * (1 + NEAR)
    taken, objectives = pytorch_fit(data, BATCH_SIZES[tag_count], goal, PATIENCE * seconds)
    assert math.isclose(objectives[0], found.nll_before, rel_tol=1e-6)
    assert min(objectives) > found.objective * (1 - NEAR)
    short = "" if min(objectives) <= goal else f", stopped {min(objectives) / found.objective - 1:.1e} short"
    peer = f"PyTorch, {taken:.3g} s for {len(objectives)} passes{short}"
    case = f"crf_fit, 200,000 tokens, K = {tag_count}"
    yield Row(case, f"{seconds:.3g} s", peer, taken / seconds, TARGET, note=f"{found.iterations} iterations")
    if early := [number for number, value in enumerate(objectives, 1) if value <= found.objective * (1 + 1e-4)]:
        taken *= early[0] / len(objectives)
        yield Row("The same, if only the peer stops 0.01% short", f"{seconds:.3g} s", f"{taken:.3g} s", taken / seconds)


def streamed() -> Row:
    emissions, gold, lod = flat_arrays(9, 2)
    command = ours("crf-fit", emissions, gold, "--lod", lod)
    kept, tight = measure(command), measure([*command, "--max-memory", "100MB"])
    assert math.isclose(tight.json["objective"], kept.json["objective"], rel_tol=1e-9)
    shown = [f"{run}, {run.megabytes:.0f} MB" for run in (tight, kept)]
    case = "crf-fit, 2M tokens, K = 9, read again in every pass"
    return Row(case, shown[0], f"kept in memory, {shown[1]}", tight.seconds / kept.seconds)


def rows() -> Iterator[Row]:
    for tag_count in BATCH_SIZES:
        yield from against_pytorch(tag_count)
    yield streamed()
