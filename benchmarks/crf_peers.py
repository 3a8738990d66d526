"""pytorch-crf and Paddle on a tagger's output. Each function pads beforehand, and returns the work to be timed."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.taggers import Tagged, padded_batches


def _pytorch(data: Tagged, batch_size: int, device: str) -> tuple[Any, list[tuple[Any, ...]]]:
    import torch
    from torchcrf import CRF

    crf, matrix = CRF(data.model.tag_count), torch.from_numpy(data.matrix)
    crf.start_transitions.data, crf.end_transitions.data, crf.transitions.data = matrix[0], matrix[1], matrix[2:]
    batches = []
    for emissions, gold, lengths in padded_batches(data, batch_size):
        time_major = emissions.swapaxes(0, 1), gold.T, np.arange(lengths[0])[:, None] < lengths
        batches.append(tuple(torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in time_major))
    return crf.to(device), batches


def pytorch_forward(data: Tagged, batch_size: int, device: str = "cpu") -> Callable[[], float]:
    """The work returns the log-likelihood."""
    import torch

    crf, batches = _pytorch(data, batch_size, device)
    return torch.inference_mode()(lambda: float(sum(crf(*batch).double() for batch in batches)))


def pytorch_backward(data: Tagged, batch_size: int, device: str = "cpu") -> Callable[[], Any]:
    """The work finds the gradients by emissions and transitions, and returns the latter."""
    crf, batches = _pytorch(data, batch_size, device)

    def work() -> Any:
        crf.zero_grad()
        for emissions, gold, mask in batches:
            (-crf(emissions.detach().requires_grad_(), gold, mask)).backward()
        return crf.transitions.grad.cpu().numpy()

    return work


def pytorch_fit(data: Tagged, batch_size: int, goal: float, patience: float) -> tuple[float, list[float]]:
    """L-BFGS on nll + Σ w² / 2, from 0, in float64 on one thread, until it reaches `goal` or its time is up.

    Returns the processor seconds, and the objective of each pass.
    """
    import torch

    torch.set_num_threads(1)
    crf, batches = _pytorch(data, batch_size, "cpu")
    batches = [(emissions.double(), *rest) for emissions, *rest in batches]
    for weights in crf.parameters():
        weights.data = torch.zeros_like(weights, dtype=torch.float64)
    optimiser = torch.optim.LBFGS(crf.parameters(), max_iter=10_000, line_search_fn="strong_wolfe")
    objectives, start = [], time.process_time()

    def one_pass() -> float:
        crf.zero_grad()
        (penalty := sum(weights.square().sum() for weights in crf.parameters()) / 2).backward()
        total = penalty.item()
        for batch in batches:
            (nll := -crf(*batch)).backward()
            total += nll.item()
        objectives.append(total)
        if total <= goal or time.process_time() - start > patience:
            raise StopIteration
        return total

    with contextlib.suppress(StopIteration):
        optimiser.step(one_pass)
    return time.process_time() - start, objectives


def pytorch_batched_decode(data: Tagged, batch_size: int, device: str) -> Callable[[], Any]:
    """pytorch-crf's Viterbi, but traced back for a whole batch at once: its own waits for the GPU at every token."""
    import torch

    crf, batches = _pytorch(data, batch_size, device)

    def paths_of(emissions: Any, mask: Any) -> Any:
        best, pointers = crf.start_transitions + emissions[0], []
        for emitted, live in zip(emissions[1:], mask[1:], strict=True):
            highest, before = (best[:, :, None] + crf.transitions).max(dim=1)
            best = torch.where(live[:, None], highest + emitted, best)
            pointers.append((before, live))
        tags = [(best + crf.end_transitions).argmax(dim=1)]
        for before, live in reversed(pointers):
            tags.append(torch.where(live, before.gather(1, tags[-1][:, None])[:, 0], tags[-1]))
        return torch.stack(tags[::-1])

    @torch.inference_mode()
    def work() -> Any:
        paths = [paths_of(emissions, mask) for emissions, _, mask in batches]
        paths[-1][0, 0].item()
        return paths

    return work


def paddle_decode(data: Tagged, batch_size: int) -> Callable[[], Any]:
    import paddle

    matrix = paddle.to_tensor(data.matrix)
    batches = [(paddle.to_tensor(rows), paddle.to_tensor(sizes)) for rows, _, sizes in padded_batches(data, batch_size)]
    return lambda: [paddle._C_ops.crf_decoding(emissions, matrix, None, lengths) for emissions, lengths in batches]
