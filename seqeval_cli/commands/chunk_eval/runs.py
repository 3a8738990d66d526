"""Make one result of several runs of a model, perhaps against several runs of its baseline.

Each run is scored on its own, beside one run of the baseline. The figures are averaged, and the runs' counts for each
sequence are laid side by side for the bootstrap.
"""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from seqeval_cli.chunks.bootstrap import Frequencies, interval
from seqeval_cli.chunks.counts import Change, in_order
from seqeval_cli.commands.chunk_eval.measures import Measures
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.uncertainty import Interval, tested_against
from seqeval_cli.errors import InputError
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.records import Record
from seqeval_cli.sequences import Array

if TYPE_CHECKING:
    import pyarrow as pa

    from seqeval_cli.chunks.groups import Group

Figure = TypeVar("Figure")
_TOP_ERRORS = "diagnosis.TopErrors"


class Run(NamedTuple):
    """One run of the model, scored beside one run of the baseline if there is any."""

    result: ChunkEvalResult
    measures: Measures
    in_order: list[Array]  # for each batch, the columns of `Frequencies` with a row for each sequence
    keys: "pa.Array | None"  # of the sequences, where gold does not give their order


def keys_of(plan: Plan) -> "pa.Array | None":
    """Return the sequences' keys if gold has a row for each span, since then each prediction may bring its own."""
    return getattr(next(stream for stream in plan.streams if "gold" in stream.roles), "order", None)


def over_runs(runs: Sequence[Run], count: int, options: ChunkEvalSettings) -> ChunkEvalResult:
    """Average the model's runs, which are the first `count`, and test them against the baseline's, which lead too."""
    result = mean([replace(run.result, baseline=None, top_errors=None) for run in runs[:count]])
    if options.top_errors:  # a mistake may be among the commonest of only some runs
        summed = reduce(add, (run.measures[_TOP_ERRORS] for run in runs[:count]))
        listed = result.with_keys(summed.keys(result, options)).top_errors or []
        result = replace(result, top_errors=[replace(one, count=_share(one.count, count)) for one in listed])
    if not options.draws:
        return result
    before = [run.result for run in runs[: len(options.baseline or ())]]
    table = _side_by_side(runs, count, len(before))
    result = replace(result, interval=Interval(*interval(table, options.draws, options.seed, count)))
    if not before:
        return result
    own = [one.baseline for one in before if one.baseline]
    types = mean([{name: change.f1 for name, change in one.types.items()} for one in own])
    ratios = mean([{"precision": one.precision.value, "recall": one.recall.value, "f1": one.f1} for one in own])
    baseline = replace(
        tested_against(result, ratios, types, table, options.draws, options.seed, count),
        changes=mean([run.result.baseline.changes for run in runs if run.result.baseline]),
        runs=len(own) if own[1:] else None,
        std=deviation([one.f1 for one in own]),
    )
    return replace(result, baseline=baseline, groups=result.groups and _compared_groups(result.groups, before))


def deviation(values: Sequence[float]) -> float | None:
    """Return the sample deviation, which one value does not have."""
    return statistics.stdev(values) if values[1:] else None


def mean(values: Sequence[Figure]) -> Figure:
    """Average results, or like parts of them, number by number. A key that some lack counts as 0 there.

    A figure that is null in some is the mean of the others. Whatever is no figure is the first one's.
    """
    return _mean(values, 0) if values[1:] else values[0]


def _mean(values: Sequence[Any], zeros: int) -> Any:
    if not (known := [one for one in values if one is not None]):
        return None
    first = known[0]
    if isinstance(first, int | float) and not isinstance(first, bool):
        # It adds exactly, so that a gate which every run just meets passes.
        return first if not zeros and len(set(known)) == 1 else statistics.mean([*known, *[0] * zeros])
    if isinstance(first, Record) and dataclasses.is_dataclass(first):
        names = [one.name for one in dataclasses.fields(first)]
        return replace(first, **{name: _mean([getattr(one, name) for one in known], zeros) for name in names})
    if isinstance(first, Mapping):
        keys = list(dict.fromkeys(key for one in known for key in one))
        keys = keys if len(keys) == len(first) else in_order(keys)
        columns = ((key, [one[key] for one in known if key in one]) for key in keys)
        return {key: _mean(column, zeros + len(known) - len(column)) for key, column in columns}
    if isinstance(first, list):
        return [_mean(column, zeros) for column in zip(*known, strict=True)]
    return first


def _share(total: float, count: int) -> float:
    return total / count if total % count else total // count


def _compared_groups(groups: "Mapping[str, Group]", before: Sequence[ChunkEvalResult]) -> "dict[str, Group]":
    f1 = mean([{name: one.baseline.f1 for name, one in (own.groups or {}).items() if one.baseline} for own in before])
    changes = {name: Change(f1.get(name, 0.0), group.f1 - f1.get(name, 0.0)) for name, group in groups.items()}
    return {name: replace(group, baseline=changes[name]) for name, group in groups.items()}


def _side_by_side(runs: Sequence[Run], count: int, baselines: int) -> Frequencies:
    """Make the table of F1's fractions in each run of the model, then in each of the baseline, and then of gold."""
    tables = _on_same_sequences(runs)
    columns = [table[:2] for table in tables[:count]] + [table[2:4] for table in tables[:baselines]]
    return Frequencies.of(np.vstack([*columns, tables[0][4:]]))


def _on_same_sequences(runs: Sequence[Run]) -> list[Array]:
    tables, keys = [np.hstack(run.in_order) for run in runs], [run.keys for run in runs if run.keys is not None]
    if len(keys) == len(runs):
        import pyarrow as pa

        places = pa.concat_arrays([own.cast(pa.large_string()) for own in keys]).dictionary_encode()
        edges = np.cumsum([len(own) for own in keys])[:-1]
        for at, own in enumerate(np.split(places.indices.to_numpy(), edges)):
            if len(own) == tables[at].shape[1]:
                placed = np.zeros((len(tables[at]), len(places.dictionary)), tables[at].dtype)
                placed[:, own], tables[at] = tables[at], placed
    if len(sizes := {table.shape[1] for table in tables}) > 1:
        message = f"The runs are not of the same sequences: one has {min(sizes):,}, and another {max(sizes):,}."
        raise InputError(message, "Give runs that predict the same test set, in the same form.")
    return tables
