"""The tables of einsum and multi-dot."""

from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.commands.products import ProductResult
from seqeval_cli.commands.products.factors import SHOWN
from seqeval_cli.errors import worded
from seqeval_cli.reports.sections import Report, Section, number

if TYPE_CHECKING:
    from seqeval_cli.commands.products import EinsumRequest, EinsumResult, MultiDotRequest, MultiDotResult

_COLUMNS, _ROWS = 8, 20  # of a value that is printed


def einsum_report(request: "EinsumRequest", result: "EinsumResult") -> Report:
    return Report([result], lambda: _einsum_sections(result, request.explain))


def multi_dot_report(request: "MultiDotRequest", result: "MultiDotResult") -> Report:
    return Report([result], lambda: _multi_dot_sections(result, request.explain))


def _einsum_sections(result: "EinsumResult", explain: bool) -> list[Section]:
    first = len(result.steps) + 1 if len(result.steps[0].operands) > 1 else 1
    rows = [
        [f"{own} = {' × '.join(map(str, step.operands))}", step.equation, str(list(step.shape)), number(step.flops)]
        for own, step in enumerate(result.steps, first)
    ]
    steps = Section("Steps", ["step", "equation", "shape", "flops"], rows, align="lll")
    costs = {"flops": number(result.flops), "in one loop": _saving(result.naive_flops, result.flops)}
    return [*[steps] * explain, *_result_sections(result, costs)]


def _multi_dot_sections(result: "MultiDotResult", explain: bool) -> list[Section]:
    plan = result.plan
    rows = [
        [order, str([plan.sizes[product.start], plan.sizes[product.stop]]), number(plan.cost(product))]
        for order, product in zip(plan.orders(), plan.products, strict=True)
    ]
    steps = Section("Steps", ["product", "shape", "multiplications"], rows, align="ll")
    costs = {
        "order": result.order,
        "multiplications": number(result.multiplications),
        "left to right": _saving(result.naive_multiplications, result.multiplications),
    }
    return [*[steps] * explain, *_result_sections(result, costs)]


def _saving(naive: int, planned: int) -> str:
    if not 0 < planned < naive:
        return number(naive)
    times = number(naive // planned) if naive > 100 * planned else f"{naive / planned:.3g}"
    return f"{number(naive)} ({times} times as many)"


def _result_sections(result: ProductResult, costs: dict[str, str]) -> list[Section]:
    figures = {"shape": str(list(result.shape)), "dtype": result.dtype, **costs}
    value = result.value
    if value is None or not 0 < value.size <= SHOWN:
        return [Section(rows=list(figures.items()), align="ll")]
    if not value.ndim:
        return [Section(rows=[("value", _element(value.item())), *figures.items()], align="ll")]
    matrix = value.reshape(-1, value.shape[-1]) if value.ndim > 1 else value[:, None]
    places = np.ndindex(value.shape[:-1] or value.shape)
    rows = [
        [", ".join(map(str, place)), *map(_element, row)]
        for place, row in zip(places, matrix[:_ROWS, :_COLUMNS].tolist(), strict=False)
    ]
    headers = ["index", *(map(str, range(len(rows[0]) - 1)) if value.ndim > 1 else ["value"])]
    cut = len(matrix) > _ROWS or matrix.shape[1] > _COLUMNS
    where = worded(files="--json and -o give", python="its `value` has")
    note = f"This is a corner of the result; {where} all of it." * cut
    return [Section("", headers, rows, note=note), Section(rows=list(figures.items()), align="ll")]


def _element(value: float | complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"
