"""The CRF kernels on one core, beside pytorch-crf and Paddle.

Ours are timed through `score` and `decode`, checks and allocation included, on batches of the size that commands use.
The peers get their input sorted and padded for free, at the best of several batch sizes.
"""

import resource
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.crf_peers import paddle_decode, pytorch_backward, pytorch_forward
from benchmarks.harness import Row, best_time
from benchmarks.taggers import TAG_COUNTS, Tagged, run_all, sentence_lengths, shown, tag_names, tagged
from seqeval_cli.chunks.schemes import tag_table
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.model import build_model, constrain
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device

CPU = Device("cpu")


def viterbi(data: Tagged, **options: Any) -> Any:
    return decode(data.model, data.emissions, CPU, **options)


def forward(data: Tagged, **options: Any) -> Any:
    return score(data.model, data.emissions, data.gold, CPU, **options)


backward = partial(forward, grad_emissions=True, grad_transitions=True)


def seconds(work: Callable[[], object], patience: float = 0.5) -> float:
    """The best of as many runs as fit in `patience` seconds."""
    first = best_time(work, 1, time.thread_time)
    repeats = int(patience / max(first, 1e-4))
    return min(first, best_time(work, repeats, time.thread_time)) if repeats else first


def in_turns(ours: Callable[[], object], others: Iterable[Callable[[], object]]) -> tuple[float, float]:
    """Our best time and the best of the others', taken in turns so that a busy spell falls on both."""
    mine, theirs = np.min([(seconds(ours), seconds(other)) for other in others], axis=0)
    return mine, theirs


def user_time() -> float:
    """Without the system's, since on a virtual machine the cost of fresh pages varies tenfold between runs."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime


def one_batch(tag_count: int, dtype: str = "float32") -> Tagged:
    return tagged(tag_count, sentence_lengths(CPU.batch_bytes // tag_count // np.dtype(dtype).itemsize), dtype)


def far_apart(data: Tagged) -> Tagged:
    """With transitions as spread out as a CRFsuite model's, so that Viterbi can pass over next to no tag."""
    matrix = 10 * data.matrix
    return Tagged(matrix, build_model(matrix, data.model.tag_count), data.emissions, data.gold)


def against_peers() -> Iterator[Row]:
    square, large = np.random.default_rng(0).random((1536, 1536), np.float32), np.ones(1 << 26, np.float32)
    races = (
        ("Viterbi", viterbi, 1, "Paddle", paddle_decode, 10),
        ("Forward", forward, 1, "pytorch-crf", pytorch_forward, 30),
        ("Forward and backward", backward, 3, "pytorch-crf", pytorch_backward, 20),
    )
    rates, best_flops, best_bytes = {}, 0.0, 0.0
    for (name, ours, _, _, peer, _), tag_count in product(races, TAG_COUNTS):
        data = far_apart(one_batch(tag_count)) if ours is viterbi else one_batch(tag_count)
        sizes = {9: (256, 1024, 4096), 37: (64, 256, 1024), 133: (8, 32, 128)}[tag_count]
        times = in_turns(partial(ours, data), (peer(data, size) for size in sizes))
        rates[name, tag_count] = [data.tokens / taken for taken in times]
        # Beside every race, so that no one busy spell sets them.
        best_flops = max(best_flops, 2 * len(square) ** 3 / seconds(lambda: square @ square))
        best_bytes = max(best_bytes, large.nbytes / seconds(large.max))

    yield Row(
        "Yardsticks: NumPy's matrix product, and a scan of memory",
        f"{best_flops / 1e9:.0f} GFLOP/s",
        f"{best_bytes / 1e9:.1f} GB/s",
        best_flops / best_bytes,
        unit=" FLOP/B",
    )
    for (name, _, products, peer_name, _, target), tag_count in product(races, TAG_COUNTS):
        rate, theirs = rates[name, tag_count]
        arithmetic, memory = rate * products * 2 * tag_count**2 / best_flops, rate * 4 * tag_count / best_bytes
        shares = f"{arithmetic:.0%} of the product, {memory:.0%} of the scan"
        case = f"{name}, K = {tag_count}"
        yield Row(case, shown(rate), f"{peer_name} {shown(theirs)}", rate / theirs, target, note=shares)


def decoding_options() -> Iterator[Row]:
    for tag_count in TAG_COUNTS[:2]:
        data, names = one_batch(tag_count), tag_names(tag_count)
        legal = Tagged(data.matrix, constrain(data.model, names, "IOB2"), data.emissions, data.gold)
        sure = partial(viterbi, data, confidence=True, chunks=tag_table(names, "IOB2"))
        cases = (
            ("Constrained decoding", partial(viterbi, legal), viterbi, 1.2),
            ("Constrained scoring", partial(forward, legal), forward, 1.5),
            ("Confidence and chunks", sure, viterbi, 5),
            *((f"Top {paths}", partial(viterbi, data, top_k=paths), viterbi, 2 * paths) for paths in (2, 5, 20)),
        )
        for name, work, plain, target in cases:
            taken, usual = in_turns(work, [partial(plain, data)] * 2)
            ours, peer = shown(data.tokens / taken), f"our plain run {shown(data.tokens / usual)}"
            yield Row(f"{name}, K = {tag_count}: time", ours, peer, taken / usual, target, at_most=True)


def with_few_tags_contending() -> Iterator[Row]:
    """Viterbi's best case: a sure tagger with many tags, and transitions that are close to each other."""
    data = one_batch(TAG_COUNTS[-1])
    times = in_turns(partial(viterbi, data), (paddle_decode(data, size) for size in (8, 32)))
    rate, theirs = (data.tokens / taken for taken in times)
    yield Row(f"Viterbi, K = {TAG_COUNTS[-1]}, weak transitions", shown(rate), f"Paddle {shown(theirs)}", rate / theirs)


def cliffs() -> Iterator[Row]:
    """pytorch-crf takes a Python step per token of a long sequence, so it is given a shorter one."""
    million = 10**6
    skewed = np.minimum(np.random.default_rng(0).zipf(1.7, 5000), 10_000)
    cases = (
        ("One sequence of a million tokens", tagged(9, np.array([million])), tagged(9, np.array([10_000])), (1,)),
        ("A million sequences of one token", tagged(9, np.ones(million, np.int64)), None, (4096, 65536)),
        ("Lengths from 1 to 10,000", tagged(9, skewed), None, (16, 64)),
        ("K = 1,000", one_batch(1000), None, (1, 4)),
        ("float64, K = 37", one_batch(37, "float64"), None, (64, 256)),
    )
    for case, data, shorter, sizes in cases:
        races = (
            ("Viterbi", viterbi, "Paddle", paddle_decode, data),
            ("forward", forward, "pytorch-crf", pytorch_forward, shorter or data),
        )
        for name, ours, peer_name, peer, given in races:
            times = in_turns(partial(ours, data), (peer(given, size) for size in sizes))
            rate, theirs = data.tokens / times[0], given.tokens / times[1]
            target = 5 if ours is viterbi and len(data.emissions) == 1 else 1
            yield Row(f"{case}: {name}", shown(rate), f"{peer_name} {shown(theirs)}", rate / theirs, target)

    short, long = (tagged(9, np.array([tokens])) for tokens in (million, 4 * million))
    for name, ours in (("Viterbi", viterbi), ("forward and backward", backward)):
        rate, usual = (data.tokens / best_time(partial(ours, data), 5, user_time) for data in (long, short))
        case = f"One sequence of 4 million tokens, {name}: user time per token"
        yield Row(case, shown(rate), f"ours on 1 million {shown(usual)}", usual / rate, 1.25, at_most=True)


def two_threads() -> Iterator[Row]:
    """By the clock, with the batches shared out as in the commands. This needs two idle cores."""
    for name, ours, tag_count in (("Viterbi", viterbi, 9), ("Forward", forward, 37)):
        batches = [one_batch(tag_count)] * 100
        with ThreadPoolExecutor(2) as pool:
            ways = [partial(run_all, ours, batches, each) for each in (map, pool.map)]
            one, two = np.min([[best_time(work, 1) for work in ways] for _ in range(8)], axis=0)
        tokens = sum(data.tokens for data in batches)
        case = f"{name}, K = {tag_count}: two threads"
        yield Row(case, shown(tokens / two), f"ours on one {shown(tokens / one)}", one / two, 1.7)


def rows() -> Iterator[Row]:
    import paddle
    import torch

    torch.set_num_threads(1)
    paddle.base.core.set_num_threads(1)
    with threadpool_limits(1):
        yield from against_peers()
        yield from with_few_tags_contending()
        yield from decoding_options()
        yield from cliffs()
        yield from two_threads()
