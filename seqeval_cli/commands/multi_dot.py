"""multi-dot: its request, its result and its gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from seqeval_cli.commands.products import ProductRequest, ProductResult
from seqeval_cli.commands.products.factors import Factor, computed
from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import ARCHIVES
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions, listed
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import read_tensors
from seqeval_cli.options.tensors import MultiDotOptions
from seqeval_cli.records import HIDDEN
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.chain import ChainPlan, differentiate, plan_chain
from seqeval_cli.tensors.operands import DType, Operand, Shape, result_type
from seqeval_cli.tensors.products import Chain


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
        upstream = [_fitting(Factor("--upstream", self.upstream, options), plan.shape)] if self.upstream else []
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
    hint = f"--tangents takes an archive of arrays named x0 to x{len(factors) - 1}; missing ones are zero."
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
