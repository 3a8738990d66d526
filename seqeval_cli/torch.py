"""A CRF layer for PyTorch that takes the place of pytorch-crf's, with the loss and its gradients from our kernels."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NoReturn, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from seqeval_cli.chunks.schemes import scheme_name
from seqeval_cli.crf.model import build_model, constrain
from seqeval_cli.crf.padded import PaddedBatch
from seqeval_cli.errors import in_python
from seqeval_cli.sequences import IGNORED_ID, Array

if TYPE_CHECKING:
    from torch.autograd.function import FunctionCtx

__all__ = ["CRF"]

_Names = Sequence[str] | Mapping[int, str] | Mapping[str, str]
_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")


class CRF(nn.Module):
    """A linear-chain conditional random field, with the constructor, parameters and methods of `torchcrf.CRF`.

    With `tags`, the names by id, and a `scheme` such as "IOB2", every path that the scheme forbids is impossible.
    A mask may have holes or start with 0, and a tag of -100 removes its position too.
    """

    def __init__(
        self, num_tags: int, batch_first: bool = False, *, tags: _Names | None = None, scheme: str | None = None
    ) -> None:
        if num_tags <= 0:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        # As text and not as a buffer, which would change the state_dict or be lost on the meta device.
        self._constraint = _constraint(num_tags, tags, scheme)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter anew, uniformly from -0.1 to 0.1."""
        for weights in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(weights, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum") -> Tensor:
        """Return the log-likelihood of the tags. Its negative is the loss.

        The emissions are [steps, sequences, num_tags], or with `batch_first` [sequences, steps, num_tags]. The tags and
        the mask have their first two axes. `reduction` is "sum", "mean", "token_mean", or "none" for each sequence's.
        """
        self._check_shapes(emissions, tags=tags, mask=mask)
        if reduction not in ("none", "sum", "mean", "token_mean"):
            raise ValueError(f"invalid reduction: {reduction}")
        if tags.is_floating_point():
            raise ValueError(f"tags must be integers, got {tags.dtype}")
        summed = reduction != "none"
        if tags.shape[1 if self.batch_first else 0] == 1 and not self._constraint:
            found = self._of_one_step(emissions, tags.long(), mask, summed)
        else:
            inputs = emissions, self.start_transitions, self.end_transitions, self.transitions
            wanted = torch.is_grad_enabled() and any(one.requires_grad for one in inputs)
            found = _Likelihood.apply(*inputs, tags, mask, self.batch_first, self._constraint, summed, wanted)
        if reduction == "mean":
            return found / tags.shape[0 if self.batch_first else 1]
        if reduction == "token_mean":
            kept = tags.long() != IGNORED_ID
            return found / (kept if mask is None else kept & mask.bool()).sum().clamp(min=1)  # or no tags give NaN
        return found

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the best tags of each sequence: one for each position that the mask keeps."""
        self._check_shapes(emissions, mask=mask)
        inputs = emissions, self.start_transitions, self.end_transitions, self.transitions
        if torch.compiler.is_compiling():  # lists of a length that depends on the mask fit in no graph
            return torch.compiler.disable(_paths)(*inputs, mask, self.batch_first, self._constraint)  # type: ignore[no-any-return]
        return _paths(*inputs, mask, self.batch_first, self._constraint)

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return each tag's probability at each position, shaped as the emissions, with zeros where the mask is 0."""
        self._check_shapes(emissions, mask=mask)
        inputs = emissions, self.start_transitions, self.end_transitions, self.transitions
        with torch.no_grad():
            found = _marginals(*inputs, mask, self.batch_first, self._constraint)
        return found if torch.compiler.is_compiling() else _Underivable.apply(found, *inputs)

    def _of_one_step(self, emissions: Tensor, tags: Tensor, mask: Tensor | None, summed: bool) -> Tensor:
        """Take the softmax that a CRF of one step is, since setting up the kernels would take longer."""
        tags = (tags if mask is None else tags.where(mask.bool(), IGNORED_ID)).flatten()
        scores = emissions.to(_computing_type(emissions, self.transitions)).flatten(0, 1)
        scores = scores.masked_fill((tags == IGNORED_ID)[:, None], 0)  # padding may hold NaN
        # No transition counts, but DistributedDataParallel waits for the gradient of every parameter.
        scores = scores + (self.start_transitions + self.end_transitions + self.transitions[:0].sum())
        return -nn.functional.cross_entropy(scores, tags, reduction="sum" if summed else "none")

    def _check_shapes(self, emissions: Tensor, **others: Tensor | None) -> None:
        if emissions.dim() != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.dim()}")
        if emissions.shape[2] != self.num_tags:
            raise ValueError(f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}")
        for name, other in others.items():
            if other is not None and other.shape != emissions.shape[:2]:
                shapes = f"got {tuple(emissions.shape[:2])} and {tuple(other.shape)}"
                raise ValueError(f"the first two dimensions of emissions and {name} must match, {shapes}")


def _constraint(num_tags: int, tags: _Names | None, scheme: str | None) -> str:
    """Check a scheme and its tags, and write them as JSON, since an operator cannot take a list of strings."""
    if tags is None and scheme is None:
        return ""
    if tags is None or scheme is None:
        raise ValueError("tags and scheme go together: give the tags' names by id, and a scheme such as 'IOB2'")
    if isinstance(tags, Mapping):  # an id2label, whose keys are strings where it comes from JSON
        by_id = {str(key): name for key, name in tags.items()}
        if by_id.keys() != set(ids := list(map(str, range(len(tags))))):
            raise ValueError(f"the keys of tags must be the ids from 0 to {len(tags) - 1}, as in an id2label")
        tags = [by_id[key] for key in ids]
    names = tuple(tags)
    with in_python():
        constrain(build_model(None, num_tags), names, scheme)
    return json.dumps([scheme_name(scheme), *names])


class _Likelihood(torch.autograd.Function):
    """The log-likelihood of each sequence, or their sum.

    A sum's gradients are found with it, in one pass, and only scaled later. Otherwise each sequence has an upstream
    gradient of its own, which the kernels need beforehand, so they run again.
    """

    @staticmethod
    def forward(
        context: "FunctionCtx",
        emissions: Tensor,
        start: Tensor,
        end: Tensor,
        transitions: Tensor,
        tags: Tensor,
        mask: Tensor | None,
        batch_first: bool,
        constraint: str,
        summed: bool,
        wanted: bool,
    ) -> Tensor:
        inputs = emissions, start, end, transitions, tags, mask
        found, *gradients = _likelihoods(*inputs, None, batch_first, constraint, summed, summed and wanted)
        context.save_for_backward(*inputs, *gradients)
        context.settings = batch_first, constraint
        return found

    @staticmethod
    def backward(context: "FunctionCtx", upstream: Tensor) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        if summed := saved[6:]:
            factor = -upstream  # the kernels give the gradients of the loss
            by_emissions, by_matrix = summed[0] * factor, summed[1] * factor
        else:
            batch_first, constraint = context.settings
            inputs: tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor | None] = saved
            _, by_emissions, by_matrix = _likelihoods(*inputs, -upstream, batch_first, constraint, False, True)
        if torch.is_grad_enabled():  # or a second derivative would silently be 0
            by_emissions, by_matrix = (_Underivable.apply(one, *saved[:4]) for one in (by_emissions, by_matrix))
        return by_emissions, by_matrix[0], by_matrix[1], by_matrix[2:], *(None,) * 6


class _Underivable(torch.autograd.Function):
    """Passes on a first derivative, and refuses to be differentiated by the inputs that it was taken of."""

    @staticmethod
    def forward(_: "FunctionCtx", derivative: Tensor, *inputs: Tensor) -> Tensor:
        return derivative.clone()

    @staticmethod
    def backward(*_: object) -> NoReturn:
        raise RuntimeError("seqeval_cli.torch.CRF has no second derivative, and so none of its gradients or marginals")


def _operator(
    name: str, outline: Callable[..., object]
) -> Callable[[Callable[_Arguments, _Returned]], Callable[_Arguments, _Returned]]:
    """Make a function one step of a compiled graph. `outline` makes empty tensors like those that it returns."""

    def decorate(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
        opaque = torch.library.custom_op(f"seqeval_cli::{name}", function, mutates_args=())
        opaque.register_fake(outline)

        @functools.wraps(function)
        def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
            # PyTorch's dispatch takes longer than a small batch does, so only a compiled graph goes through it.
            return (opaque if torch.compiler.is_compiling() else function)(*arguments, **keywords)

        return call

    return decorate


def _computing_type(emissions: Tensor, transitions: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (emissions.dtype, transitions.dtype) else torch.float32


def _outline_of_likelihoods(
    emissions: Tensor, start: Tensor, end: Tensor, steps: Tensor, *rest: object
) -> list[Tensor]:
    batch_first, _, summed, gradients = rest[3:]
    shapes: list[Sequence[int]] = [() if summed else (emissions.shape[0 if batch_first else 1],)]
    shapes += [emissions.shape, (len(steps) + 2, len(steps))] if gradients else []
    return [emissions.new_empty(shape, dtype=_computing_type(emissions, steps)) for shape in shapes]


@_operator("crf_likelihoods", _outline_of_likelihoods)
def _likelihoods(
    emissions: Tensor,
    start: Tensor,
    end: Tensor,
    transitions: Tensor,
    tags: Tensor,
    mask: Tensor | None,
    weights: Tensor | None,
    batch_first: bool,
    constraint: str,
    summed: bool,
    gradients: bool,
) -> list[Tensor]:
    """Return the log-likelihoods or their sum, and if asked the gradients of Σ weight × nll."""
    ids = tags.numpy(force=True)
    batch = _batch(emissions, start, end, transitions, mask, batch_first, constraint, ids != IGNORED_ID)
    factors = None if weights is None else np.ascontiguousarray(weights.numpy(force=True), np.float64)
    found, *rest = batch.likelihoods(ids, gradients=gradients, weights=factors)
    return _tensors([np.asarray(found.sum()) if summed else found, *rest], emissions, transitions)


@_operator("crf_marginals", lambda own, _, __, steps, *___: own.new_empty(own.shape, dtype=_computing_type(own, steps)))
def _marginals(
    emissions: Tensor,
    start: Tensor,
    end: Tensor,
    transitions: Tensor,
    mask: Tensor | None,
    batch_first: bool,
    constraint: str,
) -> Tensor:
    batch = _batch(emissions, start, end, transitions, mask, batch_first, constraint)
    return _tensors([batch.marginals()], emissions, transitions)[0]


def _paths(
    emissions: Tensor,
    start: Tensor,
    end: Tensor,
    transitions: Tensor,
    mask: Tensor | None,
    batch_first: bool,
    constraint: str,
) -> list[list[int]]:
    tags, offsets = (
        one.tolist() for one in _batch(emissions, start, end, transitions, mask, batch_first, constraint).paths()
    )
    return [tags[first:stop] for first, stop in pairwise(offsets)]


def _batch(
    emissions: Tensor,
    start: Tensor,
    end: Tensor,
    transitions: Tensor,
    mask: Tensor | None,
    batch_first: bool,
    constraint: str,
    kept: Array | None = None,
) -> PaddedBatch:
    """Put a call's tensors on the host. Of the positions that the mask keeps, only those in `kept` count."""
    kept = np.ones(emissions.shape[:2], bool) if kept is None else kept
    if mask is not None:
        kept &= mask.bool().numpy(force=True)
    dtype = _computing_type(emissions, transitions)
    values, *weights = (one.to(dtype).numpy(force=True) for one in (emissions, start, end, transitions))
    matrix = np.concatenate([weights[0][None], weights[1][None], weights[2]], dtype=np.float64)
    scheme, *names = json.loads(constraint) if constraint else [""]
    return PaddedBatch(values, kept, matrix, steps_first=not batch_first, scheme=scheme, names=tuple(names))


def _tensors(arrays: Sequence[Array], emissions: Tensor, transitions: Tensor) -> list[Tensor]:
    """Return results where the emissions are, in the type that they were computed in."""
    dtype = _computing_type(emissions, transitions)
    return [torch.from_numpy(array).to(emissions.device, dtype) for array in arrays]
