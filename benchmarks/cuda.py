"""The CRF on a GPU, beside PyTorch on the same card, the bus and the CPU: `python -m benchmarks.cuda`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest.mock import patch

import cupy
import numpy as np

from benchmarks.crf_peers import pytorch_backward, pytorch_batched_decode, pytorch_forward
from benchmarks.harness import Row, best_time, print_table
from benchmarks.taggers import TAG_COUNTS, Tagged, run_all, sentence_lengths, shown, tagged
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.kernels.channel import Channel
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device

CPU, GPU = Device("cpu"), Device("cuda")
BATCHES, THREADS = 12, 3  # as many under way as in the commands


def viterbi(data: Tagged, device: Device) -> Any:
    return decode(data.model, data.emissions, device)


def forward(data: Tagged, device: Device, **options: bool) -> Any:
    return score(data.model, data.emissions, data.gold, device, **options)


backward = partial(forward, grad_emissions=True, grad_transitions=True)
RACES = (
    ("Viterbi", viterbi, pytorch_batched_decode),
    ("Forward", forward, pytorch_forward),
    ("Forward and backward", backward, pytorch_backward),
)


def one_batch(tag_count: int) -> Tagged:
    return tagged(tag_count, sentence_lengths(GPU.batch_bytes // tag_count // 4))


def kernel_seconds(work: Callable[[], object]) -> float:
    """Between CUDA events around each launch, once the stream is idle."""
    start, totals = Channel.start, []

    def timed(channel: Channel, *arguments: Any) -> None:
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        start(channel, *arguments)
        after.record()
        after.synchronize()
        totals[-1] += cupy.cuda.get_elapsed_time(before, after) / 1000

    with patch.object(Channel, "start", timed):
        for _ in range(8):
            totals.append(0.0)
            work()
    return min(totals)


def kernels() -> Iterator[Row]:
    """The data is on the card for both sides. The peer's work ends by reading a result, which waits for it."""
    for tag_count in TAG_COUNTS:
        data = one_batch(tag_count)
        sizes = [len(data.emissions) // parts + 1 for parts in (1, 2, 4)]
        for name, ours, peer in RACES:
            taken = kernel_seconds(partial(ours, data, GPU))
            theirs = min(best_time(peer(data, size, "cuda")) for size in sizes)
            peer_rate = f"PyTorch {shown(data.tokens / theirs)}"
            yield Row(f"{name}, K = {tag_count}: kernel", shown(data.tokens / taken), peer_rate, theirs / taken, 20)


def copy_seconds(batches: list[Tagged]) -> float:
    """The quicker of CuPy's two ways to send an array that is in ordinary memory."""
    there = cupy.empty_like(batches[0].emissions.values)

    def copy_all(send: Callable[[Any], object]) -> None:
        for data in batches:
            send(data.emissions.values)
        cupy.cuda.Device().synchronize()

    return min(best_time(partial(copy_all, send), 5) for send in (there.set, cupy.asarray))


def host_to_host() -> Iterator[Row]:
    """Every batch has memory of its own, so that none comes from the processor's cache."""
    for tag_count in TAG_COUNTS:
        data = one_batch(tag_count)
        batches = [data.copy() for _ in range(BATCHES)]
        copying, tokens = copy_seconds(batches), data.tokens * BATCHES
        peer = f"copying the emissions, {BATCHES * data.emissions.values.nbytes / copying / 1e9:.1f} GB/s"
        with ThreadPoolExecutor(THREADS) as pool:
            for name, ours, _ in RACES:
                work = partial(run_all, partial(ours, device=GPU), batches)
                alone, taken = (best_time(partial(work, each), 4) for each in (map, pool.map))
                case, note = f"{name}, K = {tag_count}: host to host", f"{alone / copying:.2g}× on one thread"
                yield Row(case, shown(tokens / taken), peer, taken / copying, 2, at_most=True, note=note)


def against_the_cpu() -> Iterator[Row]:
    """One warm call on each, at a full batch and at the smallest size from which the GPU stays ahead."""
    for tag_count in TAG_COUNTS:
        sizes = [tagged(tag_count, sentence_lengths(1 << power)) for power in range(8, 16)] + [one_batch(tag_count)]
        for name, ours, _ in RACES:
            gpu, cpu = (np.array([best_time(partial(ours, data, on), 5) for data in sizes]) for on in (GPU, CPU))
            ahead = [data.tokens for number, data in enumerate(sizes) if (gpu < cpu)[number:].all()]
            note = f"ahead from {ahead[0]:,} tokens" if ahead else "never ahead"
            rate, peer = shown(sizes[-1].tokens / gpu[-1]), f"one core {shown(sizes[-1].tokens / cpu[-1])}"
            yield Row(f"{name}, K = {tag_count}: one call", rate, peer, cpu[-1] / gpu[-1], note=note)


def rows() -> Iterator[Row]:
    yield from kernels()
    yield from host_to_host()
    yield from against_the_cpu()


if __name__ == "__main__":
    print(cupy.cuda.runtime.getDeviceProperties(GPU.index)["name"].decode(), "with CuPy", cupy.__version__, "\n")
    print_table(rows())
