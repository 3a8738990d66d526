"""einsum and multi-dot. A product runs a batch of tokens at a time where it can, and otherwise whole."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from seqeval_cli.commands.products.factors import SHOWN, Factor, computed
from seqeval_cli.commands.request import Request, Result
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import ARCHIVES, Format
from seqeval_cli.files.formats import TABLES as TABLES
from seqeval_cli.files.outputs import ARRAY_OR_TABLE
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions, listed
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import read_tensors
from seqeval_cli.options.common import Target
from seqeval_cli.options.tensors import EinsumOptions, MultiDotOptions, ProductOptions
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.chain import ChainPlan, differentiate, plan_chain
from seqeval_cli.tensors.einsum import EinsumPlan, plan_einsum
from seqeval_cli.tensors.equation import read_equation
from seqeval_cli.tensors.operands import DType, Operand, Shape, require_few_operands, result_type
from seqeval_cli.tensors.products import Chain, Einsum, Product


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

    def opened(self, target: Target | None, formats: tuple[Format, ...] | None = None) -> Writer | Folder | None:
        if target and self.explain:
            warn(f"{option('explain', True)} computes nothing, so {target.label} is not written.")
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
        format = output.format if isinstance(output, Writer) else None
        to_table, to_archive = bool(format and format.any_columns), bool(format and format.is_archive)
        may_stream = not (planned or self.explain or to_archive)
        guessed = self._guessed(resources) if may_stream else None
        operands = guessed or [factor.operand for factor in self.factors]
        product, dtype = planned or self.plan(operands), result_type(operands, self.dtype)
        if self.explain:
            return product, dtype, None
        if dtype.char in "FDGg" and (to_table or isinstance(output, Folder)):
            raise InputError(f"A table cannot hold {dtype}.", "Write a .npy file.")
        if (self.lod or self.lengths) and 0 not in product.leading:
            cuts = f"{option('lod')} and {option('lengths')}"
            warn(f"The first operand's first axis does not lead the result, so {cuts} have nothing to cut.")
        if may_stream and self._streams(product):
            from seqeval_cli.commands.products.rows import streamed

            return streamed(self.factors, self.reading, self.column, operands, product, dtype, resources, output)
        if isinstance(output, Folder) or resources.scheduler or resources.resume:
            hint = f"Write one file, without {option('scheduler')} and {option('resume')}."
            raise InputError(
                "Shards are multiplied one by one only where a column of sequences leads the result.", hint
            )
        flops = sum(step.flops for step in product.steps)
        value = computed(product, self.factors, dtype, product.peak, flops, resources)[0] if known is None else known
        if output is not None and (to_table or format is None):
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
        guesses = {number: guess._replace(shape=(tokens, *guess.shape[1:])) for number, guess in guesses.items()}
        operands = [guesses.get(number) or factor.operand for number, factor in enumerate(factors)]
        try:
            product = self.plan(operands)
        except InputError:  # the true shapes may fit, and otherwise make the true message
            return None
        return operands if product.leading == list(guesses) and self._streams(product) else None


@dataclass(frozen=True)
class Step(Record):
    operands: Sequence[int]  # numbered from 0; each step's result takes the next number
    equation: str  # without size-1 axes
    shape: tuple[int, ...]
    flops: int


@dataclass(frozen=True, eq=False)
class EinsumResult(ProductResult):
    flops: int
    naive_flops: int
    steps: Sequence[Step]

    @classmethod
    def of(cls, plan: EinsumPlan, dtype: DType, value: Array | None) -> "EinsumResult":
        steps = [
            Step(step.operands, f"{','.join(step.inputs)}->{step.output}", plan.equation.shape(step.output), step.flops)
            for step in plan.steps
        ]
        return cls(plan.shape, dtype.name, value, plan.flops, plan.naive_flops, steps)


class EinsumRequest(EinsumOptions, ProductRequest[EinsumResult]):
    def plan(self, operands: Sequence[Operand]) -> Einsum:
        return Einsum(plan_einsum(read_equation(self.equation, operands, self.case), [one.shape for one in operands]))

    def compute(self, resources: Resources) -> EinsumResult:
        product, dtype, value = self.multiply(resources, self.opened(self.output))
        assert isinstance(product, Einsum)
        return EinsumResult.of(product.plan, dtype, value)


@dataclass(frozen=True, eq=False)
class MultiDotResult(ProductResult):
    order: str
    multiplications: int
    naive_multiplications: int
    plan: ChainPlan = field(metadata=HIDDEN, repr=False)
    grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)
    grad_grad: dict[str, Array] | None = field(default=None, metadata=HIDDEN, repr=False)

    @classmethod
    def of(cls, plan: ChainPlan, dtype: DType, value: Array | None) -> "MultiDotResult":
        counts = plan.multiplications, plan.naive_multiplications
        return cls(plan.shape, dtype.name, value, plan.orders()[-1], *counts, plan)


class MultiDotRequest(MultiDotOptions, ProductRequest[MultiDotResult]):
    def plan(self, operands: Sequence[Operand]) -> Chain:
        return Chain(plan_chain(operands), len(operands[0].shape) == 2)

    def compute(self, resources: Resources) -> MultiDotResult:
        output = self.opened(self.output)
        writers = [self.opened(target, ARCHIVES) for target in (self.grad, self.grad_grad)]
        if not any(writers):
            product, dtype, value = self.multiply(resources, output)
            assert isinstance(product, Chain)
            return MultiDotResult.of(product.plan, dtype, value)
        result = self._with_gradients(resources, output)
        for writer, arrays in zip(writers, (result.grad, result.grad_grad), strict=True):
            if isinstance(writer, Writer) and arrays:
                writer.write(Rows(arrays))
        return result

    def _with_gradients(self, resources: Resources, output: Writer | Folder | None) -> MultiDotResult:
        factors, options = self.factors, self.read_options
        chain = self.plan([factor.operand for factor in factors])
        plan, count = chain.plan, len(factors)
        upstream = [_fitting(Factor(option("upstream"), self.upstream, options), plan.shape)] if self.upstream else []
        tangents = _tangents(self.tangents, factors, options) if self.tangents else None
        everything = [*factors, *upstream, *(tangents or {}).values()]

        def work(arrays: Sequence[Array]) -> list[Array]:
            moved = None if tangents is None else dict(zip(tangents, arrays[count + len(upstream) :], strict=True))
            return differentiate(plan, arrays[:count], arrays[count] if upstream else None, moved)

        orders = 1 if tangents is None else 2
        own, wide = (result_type([one.operand for one in some], self.dtype) for some in (factors, everything))
        value, *found = computed(work, everything, wide, plan.peak(orders), _flops(plan, orders), resources)
        # An upstream of a wider type widens the gradients, but must not change the product.
        _, dtype, product_value = self.multiply(resources, output, known=value if own == wide else None, planned=chain)
        names = [f"x{number}" for number in range(count)]
        return replace(
            MultiDotResult.of(plan, dtype, product_value),
            grad=dict(zip(names, found[:count], strict=True)),
            grad_grad=None if tangents is None else dict(zip([*names, "upstream"], found[count:], strict=True)),
        )


def _flops(plan: ChainPlan, orders: int) -> int:
    return int(2 * 3**orders * plan.multiplications)


def _fitting(factor: Factor, shape: Shape) -> Factor:
    """Size-1 axes may differ, since Paddle keeps a single number as [1]."""
    found = factor.operand.shape
    if [size for size in found if size != 1] != [size for size in shape if size != 1]:
        raise InputError(f"The shape of {factor.name} is {list(found)}, where {list(shape)} is needed.")
    return factor


def _tangents(source: Source, factors: Sequence[Factor], options: ReadOptions) -> dict[int, Factor]:
    found, numbers = read_tensors(source, options), {f"x{number}": number for number in range(len(factors))}
    hint = f"{option('tangents')} takes an archive of arrays named x0 to x{len(factors) - 1}; missing ones are zero."
    if not isinstance(found, Mapping):
        raise InputError("is one array.", hint, file=str(source))
    if unknown := [name for name in found if name not in numbers]:
        raise InputError(f"holds {listed(unknown)}, which no operand is called.", hint, file=str(source))
    return {
        numbers[name]: _fitting(
            Factor(f"tangent {name}", Source(source.label, values=tangent), options),
            factors[numbers[name]].operand.shape,
        )
        for name, tangent in found.items()
    }
