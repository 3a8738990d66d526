"""A product whose first axis is the tokens', computed for a batch of them at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from seqeval_cli.devices import Device
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import DType, evaluate, working_type
from seqeval_cli.tensors.einsum import run_steps
from seqeval_cli.tensors.einsum_plan import Contraction
from seqeval_cli.tensors.operands import Shape


@dataclass(frozen=True, eq=False)
class PerToken:
    steps: tuple[Contraction, ...]  # those that depend on the tokens
    constants: dict[int, Array]  # what they use besides, by number
    shape: Shape  # of the result for one token
    dtype: str

    def __call__(self, operands: Mapping[int, Array], device: Device) -> Array:
        """`operands` are [tokens, ...], `converted`, by number."""
        tokens = len(next(iter(operands.values())))
        arrays = self.constants | {
            number: array.reshape(tokens, *(size for size in array.shape[1:] if size != 1))
            for number, array in operands.items()
        }
        if any(array.size == 0 for array in arrays.values()):
            return np.zeros((tokens, *self.shape), self.dtype)
        (result,) = _evaluated(self.steps, arrays, np.dtype(self.dtype), device)
        return result.reshape(tokens, *self.shape)


def per_token(
    steps: Sequence[Contraction], constants: Mapping[int, Array], shape: Shape, dtype: DType, device: Device
) -> PerToken:
    """Take now, and once, the steps that use only `constants`: the other operands, `converted`, by number."""
    arrays = {number: array.squeeze() for number, array in constants.items()}
    known, early, late = set(arrays), [], []
    for step in steps:
        if known.issuperset(step.operands) and all(array.size for array in arrays.values()):
            known.add(step.number)
            early.append(step)
        else:
            late.append(step)
    if early:
        used = {number for step in early for number in step.operands}
        inputs = {number: arrays.pop(number) for number in sorted(used & arrays.keys())}
        numbers = [step.number for step in early if step.number not in used]
        arrays.update(zip(numbers, _evaluated(early, inputs, working_type(dtype), device), strict=True))
    return PerToken(tuple(late), arrays, shape, dtype.name)


def _evaluated(steps: Sequence[Contraction], arrays: Mapping[int, Array], dtype: DType, device: Device) -> list[Array]:
    def work(values: Sequence[Array]) -> list[Array]:
        return list(run_steps(steps, dict(zip(arrays, values, strict=True))).values())

    return evaluate(work, list(arrays.values()), dtype, device, sum(step.flops for step in steps))
