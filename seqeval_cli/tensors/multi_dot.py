"""A chain's product and its gradients, on NumPy or CuPy arrays of one dtype."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from seqeval_cli.devices import matmul, namespace
from seqeval_cli.sequences import Array
from seqeval_cli.tensors.chain import ChainPlan


def multiply(plan: ChainPlan, operands: Sequence[Array]) -> Array:
    parts = {(index, index + 1): _matrix(plan, index, operand) for index, operand in enumerate(operands)}
    for product in plan.products:
        parts[product.span] = matmul(parts.pop(product.left), parts.pop(product.right))
    return parts[0, len(operands)].reshape(plan.shape)


@dataclass(frozen=True, eq=False)
class Dual:
    """A matrix, and its derivative as the operands move along their tangents. None stands for zeros."""

    value: Array
    tangent: Array | None = None

    def __matmul__(self, other: "Dual") -> "Dual":
        tangent = None if self.tangent is None else matmul(self.tangent, other.value)
        if other.tangent is not None:
            moved = matmul(self.value, other.tangent)
            tangent = moved if tangent is None else tangent + moved
        return Dual(matmul(self.value, other.value), tangent)

    def transposed(self) -> "Dual":
        return Dual(self.value.T, None if self.tangent is None else self.tangent.T)

    def dense_tangent(self) -> Array:
        return namespace(self.value).zeros_like(self.value) if self.tangent is None else self.tangent


def differentiate(
    plan: ChainPlan, operands: Sequence[Array], upstream: Array | None, tangents: Mapping[int, Array] | None
) -> list[Array]:
    """The product, then each operand's gradient; with `tangents`, then the second order by each and by `upstream`.

    One pass up the plan's tree keeps the partial products, and one pass down turns each into two gradients.
    Σᵢ ⟨gradᵢ, tangentᵢ⟩ is the derivative of Σ upstream × product along the tangents. So its gradients are the
    derivatives of the first-order gradients, and by `upstream` that of the product, which the same passes carry.
    """
    moved = {index: _matrix(plan, index, tangent) for index, tangent in (tangents or {}).items()}
    parts = {
        (index, index + 1): Dual(_matrix(plan, index, operand), moved.get(index))
        for index, operand in enumerate(operands)
    }
    for product in plan.products:
        parts[product.span] = parts[product.left] @ parts[product.right]

    result = parts[0, len(operands)]
    seed = namespace(result.value).ones_like(result.value) if upstream is None else upstream
    gradients = {(0, len(operands)): Dual(seed.reshape(result.value.shape))}
    for product in reversed(plan.products):
        gradient = gradients.pop(product.span)
        gradients[product.left] = gradient @ parts.pop(product.right).transposed()
        gradients[product.right] = parts.pop(product.left).transposed() @ gradient

    by_operand = [(gradients[index, index + 1], operand.shape) for index, operand in enumerate(operands)]
    results = [result.value.reshape(plan.shape), *(gradient.value.reshape(shape) for gradient, shape in by_operand)]
    if tangents is not None:
        results += [gradient.dense_tangent().reshape(shape) for gradient, shape in by_operand]
        results.append(result.dense_tangent().reshape(plan.shape))
    return results


def _matrix(plan: ChainPlan, index: int, operand: Array) -> Array:
    return operand.reshape(plan.sizes[index : index + 2])
