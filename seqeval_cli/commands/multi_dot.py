"""multi-dot, from sources to its result and gradients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from seqeval_cli.commands.product import Factor, MultiDotResult, Output, ProductRequest, computed, run_product
from seqeval_cli.errors import Trouble
from seqeval_cli.files.extensions import listed
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.files.tensors import read_tensors
from seqeval_cli.resources import Resources
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.arithmetic import result_type
from seqeval_cli.tensors.chain import ChainPlan, plan_chain
from seqeval_cli.tensors.multi_dot import differentiate
from seqeval_cli.tensors.operands import Operand, Shape
from seqeval_cli.tensors.products import Chain


@dataclass(frozen=True)
class Gradients:
    upstream: Source | None = None
    tangents: Source | None = None  # with these, the second order too


def run_multi_dot(
    request: ProductRequest, resources: Resources, output: Output = None, gradients: Gradients | None = None
) -> MultiDotResult:
    if gradients is None or request.explain:
        product, dtype, value = run_product(request, _planned, resources, output)
        assert isinstance(product, Chain)
        return MultiDotResult.of(product.plan, dtype, value)

    factors, options = request.factors, request.reading.options
    chain = _planned([factor.operand for factor in factors])
    plan, count = chain.plan, len(factors)
    upstream = [_fitting(Factor("--upstream", gradients.upstream, options), plan.shape)] if gradients.upstream else []
    tangents = _tangents(gradients.tangents, factors, options) if gradients.tangents else None
    everything = [*factors, *upstream, *(tangents or {}).values()]

    def work(arrays: Sequence[Array]) -> list[Array]:
        moved = None if tangents is None else dict(zip(tangents, arrays[count + len(upstream) :], strict=True))
        return differentiate(plan, arrays[:count], arrays[count] if upstream else None, moved)

    orders = 1 if tangents is None else 2
    own, wide = (result_type([one.operand for one in some], request.dtype) for some in (factors, everything))
    value, *found = computed(work, everything, wide, plan.peak(orders), _flops(plan, orders), resources)
    # An upstream of a wider type widens the gradients, but must not change the product.
    _, dtype, product_value = run_product(
        request, lambda _: chain, resources, output, known=value if own == wide else None, whole=True
    )
    names = [f"x{number}" for number in range(count)]
    return replace(
        MultiDotResult.of(plan, dtype, product_value),
        grad=dict(zip(names, found[:count], strict=True)),
        grad_grad=None if tangents is None else dict(zip([*names, "upstream"], found[count:], strict=True)),
    )


def _planned(operands: Sequence[Operand]) -> Chain:
    return Chain(plan_chain(operands), len(operands[0].shape) == 2)


def _flops(plan: ChainPlan, orders: int) -> int:
    return int(2 * 3**orders * plan.multiplications)


def _fitting(factor: Factor, shape: Shape) -> Factor:
    """Size-1 axes may differ, since Paddle keeps a single number as [1]."""
    found = factor.operand.shape
    if [size for size in found if size != 1] != [size for size in shape if size != 1]:
        raise Trouble(f"The shape of {factor.name} is {list(found)}, where {list(shape)} is needed.")
    return factor


def _tangents(source: Source, factors: Sequence[Factor], options: ReadOptions) -> dict[int, Factor]:
    found, numbers = read_tensors(source, options), {f"x{number}": number for number in range(len(factors))}
    hint = f"--tangents takes an archive of arrays named x0 to x{len(factors) - 1}; missing ones are zero."
    if not isinstance(found, Mapping):
        raise Trouble("is one array.", hint, file=str(source))
    if unknown := [name for name in found if name not in numbers]:
        raise Trouble(f"holds {listed(unknown)}, which no operand is called.", hint, file=str(source))
    return {
        numbers[name]: _fitting(
            Factor(f"tangent {name}", Source(source.label, values=tangent), options),
            factors[numbers[name]].operand.shape,
        )
        for name, tangent in found.items()
    }
