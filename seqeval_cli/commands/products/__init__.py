"""What einsum and multi-dot share. A product runs a batch of tokens at a time where it can, and otherwise whole."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from seqeval_cli.commands.products.factors import SHOWN, Factor, computed
from seqeval_cli.commands.request import Request, Result
from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import ARCHIVES, TABLES
from seqeval_cli.files.outputs import ARRAY_OR_TABLE
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import Source as Source
from seqeval_cli.options.common import Target
from seqeval_cli.options.tensors import ProductOptions
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.operands import DType, Operand, require_few_operands, result_type
from seqeval_cli.tensors.products import Product


@dataclass(frozen=True, eq=False)
class ProductResult(Record):
    shape: tuple[int, ...]
    dtype: str
    value: Array | None  # None where only the plan was asked for
    result: list[Array] | None = field(default=None, kw_only=True, metadata=HIDDEN, repr=False)  # by sequence

    def __iter__(self) -> Iterator[str]:
        large = self.value is not None and self.value.size > SHOWN
        return (key for key in super().__iter__() if key != "value" or not large)


class ProductRequest(ProductOptions, Request[Result]):
    @abstractmethod
    def plan(self, operands: Sequence[Operand]) -> Product: ...

    def opened(self, target: Target | None, formats: tuple[str, ...] | None = None) -> Writer | Folder | None:
        if target and self.explain:
            warn(f"--explain computes nothing, so {target.label} is not written.")
        if target is None or self.explain:
            return None
        return target.open(formats or ARRAY_OR_TABLE + (() if target.is_folder else ARCHIVES))

    def multiply(
        self,
        resources: Resources,
        output: Writer | Folder | None,
        *,
        planned: Product | None = None,
        known: Array | None = None,
    ) -> tuple[Product, DType, Array | None]:
        """The plan that ran, the result's type, and the result unless it was streamed and is large.

        If it is `planned` already it is not streamed, and if it is `known` it is only written.
        """
        extension = output.staged.target.extension if isinstance(output, Writer) and output.staged else None
        may_stream = not (planned or self.explain or extension in ARCHIVES)
        guessed = self._guessed(resources) if may_stream else None
        operands = guessed or [factor.operand for factor in self.factors]
        product, dtype = planned or self.plan(operands), result_type(operands, self.dtype)
        if self.explain:
            return product, dtype, None
        if dtype.char in "FDGg" and (extension in TABLES or isinstance(output, Folder)):
            raise InputError(f"A table cannot hold {dtype}.", "Write a .npy file.")
        if (self.lod or self.lengths) and 0 not in product.leading:
            warn("The first operand's first axis does not lead the result, so --lod and --lengths have nothing to cut.")
        if may_stream and self._streams(product):
            from seqeval_cli.commands.products.rows import streamed

            return streamed(self.factors, self.reading, self.column, operands, product, dtype, resources, output)
        if isinstance(output, Folder) or resources.scheduler or resources.resume:
            hint = "Write one file, without --scheduler and --resume."
            raise InputError(
                "Shards are multiplied one by one only where a column of sequences leads the result.", hint
            )
        flops = sum(step.flops for step in product.steps)
        value = computed(product, self.factors, dtype, product.peak, flops, resources)[0] if known is None else known
        if output is not None and (extension in TABLES or output.staged is None):
            from seqeval_cli.commands.products.rows import write_table

            write_table(
                self.factors, self.reading, self.column, self._owner(product), product, value, resources, output
            )
        elif output is not None:
            output.write(Rows({self.column: value}, self.column))
        return product, dtype, value

    @cached_property
    def factors(self) -> list[Factor]:
        require_few_operands(len(self.operands))
        return [Factor(f"operand {number}", one, self.read_options) for number, one in enumerate(self.operands)]

    def _owner(self, product: Product) -> int | None:
        """The operand whose sequences the result has, if it has any."""
        cut = bool(self.lod or self.lengths)
        owners = (number for number in product.leading if self.factors[number].has_sequences or (cut and not number))
        return next(owners, None)

    def _streams(self, product: Product) -> bool:
        factors = [self.factors[number] for number in product.leading]
        in_step = all(one.has_sequences or (not one.source.is_table and one.source.values is None) for one in factors)
        return self._owner(product) is not None and product.by_rows and in_step and product.plan.shape[0] > 1

    def _guessed(self, resources: Resources) -> list[Operand] | None:
        """Operands for a plan that streams, without a pass over long columns only to count their tokens."""
        factors = self.factors
        if not any(factor.is_long for factor in factors):
            return None
        guesses = {number: factor.guessed(resources) for number, factor in enumerate(factors) if factor.has_sequences}
        tokens = max(guess.shape[0] for guess in guesses.values())
        guesses = {number: replace(guess, shape=(tokens, *guess.shape[1:])) for number, guess in guesses.items()}
        operands = [guesses.get(number) or factor.operand for number, factor in enumerate(factors)]
        try:
            product = self.plan(operands)
        except InputError:  # the true shapes may fit, and otherwise make the true message
            return None
        return operands if product.leading == list(guesses) and self._streams(product) else None
