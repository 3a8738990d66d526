"""The PyTorch layer beside pytorch-crf's, in one process and on one thread: a training step, decoding, and a tagger."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import torch
import torchcrf
from torch import Tensor, nn

from benchmarks.harness import Row, best_time
from benchmarks.taggers import TAG_COUNTS, padded_batches, sentence_lengths, tagged
from seqeval_cli.torch import CRF

_TARGETS = dict(zip(TAG_COUNTS, (35, 50, 80), strict=True))
_EPOCHS = 5


def batch_of(tag_count: int, sequences: int, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Make emissions, tags and a mask for sequences of any length up to `steps`, which the first has."""
    lengths = np.append(steps, np.random.default_rng(0).integers(1, steps + 1, sequences - 1))
    ((emissions, gold, lengths),) = padded_batches(tagged(tag_count, lengths), sequences)
    mask = np.arange(steps) < lengths[:, None]
    return torch.from_numpy(emissions).requires_grad_(), torch.from_numpy(gold), torch.from_numpy(mask)


def step(layer: nn.Module, emissions: Tensor, tags: Tensor, mask: Tensor) -> None:
    emissions.grad = None
    layer.zero_grad()
    (-layer(emissions, tags, mask)).backward()


@torch.no_grad()
def decode(layer: CRF, emissions: Tensor, _: Tensor, mask: Tensor) -> None:
    layer.decode(emissions, mask)


def races() -> Iterator[Row]:
    for (name, work), (sequences, steps), tag_count in product(
        (("Loss and backward", step), ("decode", decode)), ((32, 128), (1, 20), (1, 2), (1, 1)), TAG_COUNTS
    ):
        layers = CRF(tag_count, True), torchcrf.CRF(tag_count, True)
        calls = [partial(work, layer, *batch_of(tag_count, sequences, steps)) for layer in layers]
        repeats = (20, 2) if sequences > 1 else (100, 100)
        turns = [[best_time(*pair, time.thread_time) for pair in zip(calls, repeats, strict=True)] for _ in range(3)]
        ours, theirs = np.min(turns, axis=0)
        case = f"{name}, K = {tag_count}, {sequences} × {steps}"
        target = None if work is decode else _TARGETS[tag_count] if sequences > 1 else 1
        yield Row(case, f"{ours * 1e3:.3g} ms", f"pytorch-crf {theirs * 1e3:.3g} ms", theirs / ours, target)


def trained(kind: type[nn.Module]) -> tuple[list[float], float]:
    """Train a small tagger on noisy features. Return each epoch's loss per token, and the least time of an epoch."""
    tag_count, data = TAG_COUNTS[0], tagged(TAG_COUNTS[0], sentence_lengths(40_000))
    batches = [[torch.from_numpy(array) for array in batch] for batch in padded_batches(data, 32)]
    torch.manual_seed(0)
    encoder, layer = nn.Sequential(nn.Linear(tag_count, 64), nn.Tanh(), nn.Linear(64, tag_count)), kind(tag_count, True)
    optimiser = torch.optim.Adam([*encoder.parameters(), *layer.parameters()], lr=0.003)
    losses = []

    def epoch() -> None:
        losses.append(0.0)
        for number in torch.randperm(len(batches)):
            features, gold, lengths = batches[number]
            optimiser.zero_grad()
            loss = -layer(encoder(features), gold, torch.arange(gold.shape[1]) < lengths[:, None])
            loss.backward()
            optimiser.step()
            losses[-1] += loss.item() / data.tokens

    return losses, best_time(epoch, _EPOCHS, time.thread_time)


def training() -> Iterator[Row]:
    (losses, ours), (others, theirs) = trained(CRF), trained(torchcrf.CRF)
    yield Row("An epoch of a small tagger", f"{ours:.3g} s", f"pytorch-crf {theirs:.3g} s", theirs / ours)
    curves = [", ".join(f"{loss:.5f}" for loss in curve) for curve in (losses, others)]
    apart = float(np.abs(np.divide(losses, others) - 1).max())
    yield Row("Its loss in each epoch: largest difference", *curves, 100 * apart, 0.1, at_most=True, unit="%")


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    yield from races()
    yield from training()
