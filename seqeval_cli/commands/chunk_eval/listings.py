"""The measures that say which chunks are wrong, or changed since the baseline."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from seqeval_cli.chunks.examples import Examples, gather_examples
from seqeval_cli.chunks.matching import merged
from seqeval_cli.chunks.mistakes import CHANGES, KINDS, NO_CHUNK, MistakeCounts, Mistakes, confusion_label
from seqeval_cli.chunks.rules import Side
from seqeval_cli.commands.chunk_eval.evaluation import Evaluation, Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import Changes, ChunkEvalResult, TopError
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.sequences import Indices

if TYPE_CHECKING:
    import pyarrow as pa

_SEPARATOR = "\0"  # of a mistake's text, type and kind, as one key
_DENSE_TYPES = 200  # beyond this, the confusion matrix leaves out its zeros
_PLACE = ("start", "end", "type", "text")


@dataclass(frozen=True)
class ChangeCounts(Measure):
    """How many chunks changed in each way since the baseline. --changes lists them."""

    counts: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.baseline is not None

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        if evaluation.options.changes:
            evaluation.rows["changes"] = _listing(evaluation, _change_table(evaluation))
        return cls({change: len(which) for change, which in evaluation.changed.items()})

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        return {"baseline": replace(result.baseline, changes=Changes(**self.counts))} if result.baseline else {}


@dataclass(frozen=True)
class Diagnosis(Measure):
    """The kinds of mistake and the confused types. --errors lists the mistakes, and --report shows examples."""

    needs_strings = True

    counts: MistakeCounts = field(default_factory=MistakeCounts)
    examples: Examples = field(default_factory=Examples)

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return options.finds_mistakes

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        options, sides = evaluation.options, evaluation.diagnosed
        if options.rules.typed:
            mistakes = evaluation.mistakes
        else:
            sides = {role: side.untyped() for role, side in sides.items()}
            mistakes = Mistakes.of(sides["gold"], sides["pred"])
        if options.errors:
            evaluation.rows["errors"] = _listing(evaluation, _mistake_table(evaluation, sides, mistakes))
        return cls(mistakes.counts(), _examples(evaluation, sides, mistakes) if options.report else Examples())

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        labels = [*map(confusion_label, result.types), NO_CHUNK]
        zeros = dict.fromkeys(labels if len(result.types) <= _DENSE_TYPES else (), 0)  # a gate may demand one
        confusion = {gold: zeros | dict(sorted(self.counts.confusion.get(gold, {}).items())) for gold in labels}
        confusion[NO_CHUNK].pop(NO_CHUNK, None)  # nothing counts the places where neither side has a chunk
        errors = {kind: self.counts.kinds.get(kind, 0) for kind in KINDS}
        return {"errors": errors, "confusion": confusion, "examples": self.examples}


@dataclass(frozen=True)
class TopErrors(Measure):
    """How often each string is wrong, by its type and the kind of mistake."""

    needs_strings = True

    counts: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def wanted(options: ChunkEvalSettings) -> bool:
        return bool(options.top_errors)

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        import pyarrow as pa
        import pyarrow.compute as pc

        sides, mistakes = evaluation.diagnosed, evaluation.mistakes
        wrong = sides["gold"].in_text(mistakes.of_gold), sides["pred"].in_text(mistakes.of_pred)
        strings = pa.concat_arrays([evaluation.frame.short_strings(own) for own in wrong]).take(mistakes.order)
        if strings.null_count:
            message = f"{option('top_errors')} needs each chunk's string, and one is unknown."
            raise InputError(
                message,
                worded(files="Add a column of text or of tokens.", python="Give text= or tokens=."),
                role="gold",
            )
        types = pa.array(mistakes.chunks.names, pa.string()).take(mistakes.chunks.types)
        found = pc.binary_join_element_wise(strings, types, pa.array(KINDS).take(mistakes.kinds), _SEPARATOR)
        keys, counts = (one.to_numpy(zero_copy_only=False).tolist() for one in found.value_counts().flatten())
        return cls(dict(zip(keys, counts, strict=True)))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        from seqeval_cli.chunks.frame import without_hash

        most = options.top_errors or 0
        least = min(heapq.nlargest(most, self.counts.values()), default=0)
        rows = ((-count, key.rsplit(_SEPARATOR, 2)) for key, count in self.counts.items() if count >= least)
        top = heapq.nsmallest(most, rows)
        return {"top_errors": [TopError(without_hash(text), name, kind, -count) for count, (text, name, kind) in top]}


def _examples(evaluation: Evaluation, sides: Mapping[str, Side], mistakes: Mistakes) -> Examples:
    from seqeval_cli.chunks.frame import strings_on_axis

    batch, frame, located = evaluation.batch, evaluation.frame, evaluation.located
    return gather_examples(
        mistakes,
        sides["gold"].offsets,
        batch.first,
        unit=frame.unit if located else "strings",
        tokens=batch.tokens if located else strings_on_axis(frame, sides),
        frame=frame,
        baseline=sides["baseline"].chunks if "baseline" in sides else None,
        changed=evaluation.changed if evaluation.diagnosed is evaluation.exact else {},
        ids=batch.fields.get("id"),
        groups=evaluation.groups,
    )


def _described(evaluation: Evaluation, side: Side, which: Indices, *, context: bool = True) -> "pa.Table":
    """Make a table with a row for each of these chunks, with the type by which it was judged."""
    import pyarrow as pa

    frame, chunks, judged = evaluation.frame, side.in_text(which), side.chunks
    columns = frame.described(replace(chunks.with_columns(type=judged.types[which]), names=judged.names))
    return pa.table(columns | ({"context": frame.context(chunks)} if context else {}))


def _mistake_table(evaluation: Evaluation, sides: Mapping[str, Side], mistakes: Mistakes) -> "pa.Table":
    import pyarrow as pa

    parts = (sides["gold"], mistakes.of_gold), (sides["pred"], mistakes.of_pred)
    table = pa.concat_tables(_described(evaluation, *part) for part in parts).take(mistakes.order)
    faced = mistakes.opposite >= 0
    opposite = _described(evaluation, sides["pred"], mistakes.opposite[faced], context=False)
    opposite = opposite.take(pa.array(np.cumsum(faced) - 1, mask=~faced))
    for name in _PLACE:
        table = table.add_column(table.num_columns - 1, f"opposite_{name}", opposite[name])
    return table.add_column(3, "kind", pa.array(KINDS).take(mistakes.kinds))


def _change_table(evaluation: Evaluation) -> "pa.Table":
    import pyarrow as pa

    parts = [(evaluation.exact[CHANGES[change]], which) for change, which in evaluation.changed.items()]
    _, order = merged([side.chunks.take(which) for side, which in parts])
    table = pa.concat_tables(_described(evaluation, *part) for part in parts).take(order)
    kinds = np.repeat(np.arange(len(parts)), [len(which) for _, which in parts])[order]
    return table.add_column(table.num_columns - 1, "change", pa.array(list(evaluation.changed)).take(kinds))


def _listing(evaluation: Evaluation, table: "pa.Table") -> Rows:
    """Number the sequences in the whole input, and lead the rows with their ids and their source."""
    import pyarrow as pa

    batch, sequences = evaluation.batch, table["sequence"].to_numpy()
    columns = {name: table[name].combine_chunks() for name in table.column_names} | {
        "sequence": batch.first + sequences
    }
    if evaluation.source is not None:
        columns = {"source": pa.repeat(evaluation.source, len(sequences))} | columns
    return Rows(batch.with_id(columns, evaluation.options.id, sequences))
