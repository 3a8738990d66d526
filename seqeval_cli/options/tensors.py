"""The options of einsum, multi-dot and compare."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqeval_cli.errors import InputError, option
from seqeval_cli.options.common import INPUT, OUTPUT, CommonOptions, Target
from seqeval_cli.options.fields import Panel, choice, integer, main_output, number, source, switch, target, text

if TYPE_CHECKING:
    from seqeval_cli.files.sources import Source

ARGUMENTS, MODEL, TOLERANCE, SHAPES = Panel.ARGUMENTS, Panel.MODEL, Panel.TOLERANCE, Panel.SHAPES


class ProductOptions(CommonOptions):
    """The options of every command that multiplies tensors."""

    operands: Sequence[Source] = source(
        ARGUMENTS,
        "SOURCE...",
        "PATH[:NAME] of each operand: an array or a table's column.",
        repeats=True,
        required=True,
    )
    dtype: str | None = text(
        MODEL, "TYPE", "Compute in this type. Default: NumPy's, but at least int64 or float32.", "dtype", usual=True
    )
    output: Target | None = main_output("Write an array or a table. FOLDER/ gets a file for each shard.")
    column: str = text(
        OUTPUT, "NAME", "Give the result this name in a table.", default="result", keyword=False, usual=True
    )
    explain: bool = switch(OUTPUT, "Print the plan, and compute nothing.", usual=True)
    mask: Source | None = None


class EinsumOptions(ProductOptions):
    """Sum products of tensors by an equation, in a cheap order. Sequences are kept."""

    command = "einsum"
    examples = (
        "'th,hk->tk' hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
        "'ij,jk,kl->il' chain.npz:x0 chain.npz:x1 chain.npz:x2 --explain",
    )

    equation: str = text(ARGUMENTS, "EQUATION", "The equation, in quotes, such as 'ij,jk->ik'.", required=True)
    case: str | None = choice(
        MODEL,
        "CASE",
        "Take i and I for one letter, as Paddle does, or for two, as NumPy does",
        ("fold", "keep"),
        usual=True,
    )


class MultiDotOptions(ProductOptions):
    """Multiply a chain of matrices in the cheapest order, with two orders of gradient."""

    command = "multi-dot"
    examples = (
        "chain.npz:x0 chain.npz:x1 chain.npz:x2 -o product.npy --grad gradients.npz",
        "hidden.parquet:hidden head.npy --column emissions -o emissions.parquet",
    )

    grad: Target | None = target("FILE.npz", "Write the gradients of the sum of upstream × result.", usual=True)
    grad_grad: Target | None = target("FILE.npz", "Write the second-order gradients, along --tangents.")
    upstream: Source | None = source(INPUT, "SOURCE", "Take the gradient by the result from here. Default: ones.")
    tangents: Source | None = source(
        INPUT,
        "FILE.npz",
        "Take a direction for each operand from x0, x1 and so on. A missing one is zero.",
        annotation="Mapping[str, Values] | None",
    )

    def check(self) -> None:
        super().check()
        if (self.tangents is None) != (self.grad_grad is None):
            message = f"{option('tangents')} and {option('grad_grad', True)} need each other."
            raise InputError(message, "The first is read, and the second written.")
        if self.upstream and not (self.grad or self.grad_grad):
            hint = f"Ask for them with {option('grad', 'FILE.npz')}."
            raise InputError(f"{option('upstream')} changes only the gradients.", hint)
        if any(one and one.is_folder for one in (self.grad, self.grad_grad)):
            raise InputError("Gradients are summed over all shards.", "Name one .npz file.")


class CompareOptions(CommonOptions):
    """Whether X equals the reference Y, exactly or within a tolerance, and if not, where they differ."""

    command = "compare"
    examples = ("emissions.npy test.parquet:emissions", "chain-half.npz chain.npz --rtol 1e-3")

    x: Source = source(
        ARGUMENTS, "X", "PATH[:NAME] of a tensor; without NAME, a whole archive or table.", required=True
    )
    y: Source = source(ARGUMENTS, "Y", "The reference.", required=True)
    atol: float = number(TOLERANCE, "A", "Allow |x - y| up to A + R × |y|.", 0, finite=True, default=0.0, usual=True)
    rtol: float = number(
        TOLERANCE,
        "R",
        "Allow a difference of this share of |y|, on top of --atol.",
        0,
        finite=True,
        default=0.0,
        usual=True,
    )
    ulps: int | None = integer(TOLERANCE, "N", "Allow floats N steps apart.", 0, usual=True)
    equal_nan: bool = switch(TOLERANCE, "Take NaN as equal to NaN.", usual=True)
    allow: int = integer(TOLERANCE, "N", "Exit 0 with up to N mismatches.", 0, default=0, usual=True)
    axis: int = integer(
        SHAPES, "N", "Line up Y's first axis with this axis of X. -1 lines up their last axes.", -1, default=-1
    )
    broadcast: str = choice(
        SHAPES, "SIDE", "Choose whose axes may stretch to fit the other's", ("y", "both", "none"), default="y"
    )
    squeeze: bool = switch(SHAPES, "Drop the axes of size 1 first.")
    output: Target | None = main_output("Save the result as .json or .md.", "result")
    lod: Source | None = None
    scheduler: str | None = None
    resume: bool = False

    def check(self) -> None:
        super().check()
        if self.output and self.output.is_folder:
            raise InputError("compare has one result.", "Name a .json or .md file.")
