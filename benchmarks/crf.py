"""crf-score and crf-decode as whole processes, against scripts on pytorch-crf and Paddle at their best batch size."""

import math
from collections.abc import Iterator

import numpy as np

from benchmarks.corpora import emissions_parquet, flat_arrays, scratch, transitions_npy
from benchmarks.harness import Row
from benchmarks.processes import Measured, measure, memory_row, ours, script, side_by_side
from benchmarks.taggers import tag_names

# Batches of similar lengths, so that little is padding.
BATCHES = """
import sys, numpy as np
def batches(offsets, size):
    lengths = np.diff(offsets)
    order = np.argsort(-lengths, kind="stable")
    for chosen in np.split(order, range(size, len(order), size)):
        steps = np.arange(lengths[chosen[0]])
        yield offsets[chosen, None] + np.minimum(steps, lengths[chosen, None] - 1), steps < lengths[chosen, None]
size, matrix = int(sys.argv[1]), np.load(sys.argv[2])
"""
PYTORCH = """
import torch, torchcrf
crf, weights = torchcrf.CRF(matrix.shape[1]), torch.from_numpy(matrix)
crf.start_transitions.data, crf.end_transitions.data, crf.transitions.data = weights[0], weights[1], weights[2:]
if sys.argv[3].endswith(".npy"):
    emissions, tags, offsets = map(np.load, sys.argv[3:])
else:
    import pyarrow.parquet as pq
    vectors, gold = (column.combine_chunks() for column in pq.ParquetFile(sys.argv[3]).read().columns)
    emissions, tags, offsets = (one.to_numpy() for one in (vectors.flatten().flatten(), gold.flatten(), gold.offsets))
tags, emissions, total = tags.astype(np.int64), emissions.reshape(-1, matrix.shape[1]), 0.0
with torch.inference_mode():
    for positions, mask in batches(offsets, size):
        total += float(crf(*map(torch.from_numpy, (emissions[positions.T], tags[positions.T], mask.T))))
print(total)
"""
PADDLE = """
import paddle
emissions, weights = np.load(sys.argv[3]), paddle.to_tensor(matrix)
pred = np.empty(len(emissions), np.int64)
for positions, mask in batches(np.load(sys.argv[4]), size):
    rows, lengths = paddle.to_tensor(emissions[positions]), paddle.to_tensor(mask.sum(1))
    paths = paddle._C_ops.crf_decoding(rows, weights, None, lengths)
    pred[positions[mask]] = paths.numpy()[mask]
np.save(sys.argv[5], pred)
"""
READ = """
import sys, pyarrow.parquet as pq
print(sum(map(len, pq.ParquetFile(sys.argv[1], buffer_size=1 << 20, pre_buffer=False).iter_batches(2000))))
"""
SIZES = (128, 512, 2048)


def _against_best(command: list[str], peer: str, *arguments: object) -> tuple[Measured, Measured]:
    turns = [side_by_side(command, script(BATCHES + peer, size, *arguments), repeats=3, patience=2.5) for size in SIZES]
    found, best = (min(runs, key=lambda run: run.seconds) for runs in zip(*turns, strict=True))
    return found, best


def rows() -> Iterator[Row]:
    matrix, table, arrays = transitions_npy(37), emissions_parquet(37, 2), flat_arrays(37, 2)
    for form, files, arguments in ((".npy", arrays, (*arrays[:2], "--lod", arrays[2])), ("Parquet", [table], [table])):
        command = ours("crf-score", *arguments, "--transitions", matrix)
        found, peer = _against_best(command, PYTORCH, matrix, *files)
        assert math.isclose(found.json["log_likelihood"], float(peer.stdout), rel_tol=1e-4)
        ratio = peer.seconds / found.seconds
        yield Row(f"crf-score, 2M tokens of {form}, K = 37", str(found), f"pytorch-crf, {peer}", ratio, 20)
    found, peer = side_by_side(command, script(READ, table))
    yield Row("The same Parquet file", str(found), f"only reading it, {peer}", found.seconds / peer.seconds)
    tenfold = measure(ours("crf-score", emissions_parquet(37, 20), "--transitions", matrix))
    yield memory_row("Memory, 20M against 2M tokens", tenfold, found)

    matrix, outputs = transitions_npy(9), (scratch() / "ours.npy", scratch() / "paddle.npy")

    def decoding(millions: int) -> list[str]:
        emissions, _, lod = flat_arrays(9, millions)
        return ours("crf-decode", emissions, "--lod", lod, "--transitions", matrix, "-o", outputs[0])

    found, peer = _against_best(decoding(8), PADDLE, matrix, *flat_arrays(9, 8)[::2], outputs[1])
    assert np.mean(np.load(outputs[0]) != np.load(outputs[1])) < 1e-5  # near-ties round differently
    yield Row("crf-decode, 8M tokens of .npy, K = 9", str(found), f"Paddle, {peer}", peer.seconds / found.seconds, 5)
    yield memory_row("Memory, 80M against 8M tokens", measure(decoding(80)), found)

    for tag_count in (9, 37):
        emissions, _, lod = flat_arrays(tag_count, 2)
        model = ("--transitions", transitions_npy(tag_count), "--tags", ",".join(tag_names(tag_count)))
        plain = ours("crf-decode", emissions, "--lod", lod, *model, "-o", scratch() / "pred.parquet")
        sure, usual = side_by_side([*plain, "--confidence", "--chunks", str(scratch() / "chunks.parquet")], plain)
        case = f"With `--confidence --chunks`, 2M tokens, K = {tag_count}"
        yield Row(case, str(sure), f"without, {usual}", sure.seconds / usual.seconds, 5, at_most=True)
