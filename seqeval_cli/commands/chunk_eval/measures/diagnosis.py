"""Which chunks are wrong, how, and which mistakes are the commonest."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from seqeval_cli.chunks.mistakes import KINDS, NO_CHUNK, MistakeCounts, Mistakes, confusion_label
from seqeval_cli.chunks.mistakes.examples import Examples
from seqeval_cli.chunks.rules import Side
from seqeval_cli.commands.chunk_eval.listings import PLACE, chosen_entries, described, listing
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import TopError
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.errors import InputError, option, worded
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.sequences import Spans

if TYPE_CHECKING:
    import pyarrow as pa

_DENSE_TYPES = 200  # beyond this, the confusion matrix leaves out its zeros
_LONGEST_REPLY = 10_000  # characters of an unparsed one that --errors shows
_SEPARATOR = "\0"  # of a mistake's text, type and kind, as one key


@dataclass(frozen=True)
class Diagnosis(Measure):
    """The kinds of mistake and the confused types. --errors lists the mistakes, and --report shows examples."""

    needs_strings = True

    counts: MistakeCounts = field(default_factory=MistakeCounts)
    examples: Examples = field(default_factory=Examples)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        options, sides = scored.options, scored.diagnosed
        if options.rules.typed:
            mistakes = scored.mistakes
        else:
            sides = {role: side.untyped() for role, side in sides.items()}
            mistakes = Mistakes.of(sides["gold"], sides["pred"])
        if options.errors:
            scored.rows["errors"] = _listed(scored, sides, mistakes)
        if not options.report:
            return cls(mistakes.counts())
        from seqeval_cli.commands.chunk_eval.page_examples import examples_of

        return cls(mistakes.counts(), examples_of(scored, sides, mistakes))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        labels = [*map(confusion_label, result.types), NO_CHUNK]
        zeros = dict.fromkeys(labels if len(result.types) <= _DENSE_TYPES else (), 0)  # a gate may demand one
        confusion = {gold: zeros | dict(sorted(self.counts.confusion.get(gold, {}).items())) for gold in labels}
        confusion[NO_CHUNK].pop(NO_CHUNK, None)  # nothing counts the places where neither side has a chunk
        errors = {kind: self.counts.kinds.get(kind, 0) for kind in KINDS if kind != "link" or options.compares_links}
        return {"errors": errors, "confusion": confusion, "examples": self.examples}


def _listed(scored: ScoredBatch, sides: Mapping[str, Side], mistakes: Mistakes) -> Rows:
    gold, spurious = sides["gold"].in_text(mistakes.of_gold), sides["pred"].in_text(mistakes.of_pred)
    sizes = np.hstack([scored.frame.sizes(gold), scored.frame.sizes(spurious)])[mistakes.order]
    faced = mistakes.opposite >= 0
    sizes[faced] += scored.frame.sizes(sides["pred"].in_text(mistakes.opposite[faced]))
    sequences = np.hstack([gold.sequences, spurious.sequences])[mistakes.order]
    causes = _causes(scored, spurious, mistakes) if scored.options.seeks_strings else {}

    def table_of(block: slice) -> "pa.Table":
        table = _mistake_table(scored, sides, _between(mistakes, block))
        for name, column in causes.items():
            table = table.append_column(name, column[block])
        if not scored.options.seeks_strings:
            return table
        first = sequences[block.start - 1] + 1 if block.start else 0
        stop = sequences[block.stop - 1] + 1 if block.stop < len(sequences) else len(scored.batch)
        return _with_unparsed(scored, table, first, stop)

    return listing(scored, sizes, table_of)


def _between(mistakes: Mistakes, block: slice) -> Mistakes:
    (of_gold, of_pred), order = chosen_entries([mistakes.of_gold, mistakes.of_pred], mistakes.order[block])
    kinds, chunks, opposite = mistakes.kinds[block], mistakes.chunks.take(block), mistakes.opposite[block]
    return replace(
        mistakes, kinds=kinds, chunks=chunks, opposite=opposite, of_gold=of_gold, of_pred=of_pred, order=order
    )


def _mistake_table(scored: ScoredBatch, sides: Mapping[str, Side], mistakes: Mistakes) -> "pa.Table":
    import pyarrow as pa

    parts = (sides["gold"], mistakes.of_gold), (sides["pred"], mistakes.of_pred)
    table = pa.concat_tables(described(scored, *part) for part in parts).take(mistakes.order)
    faced = mistakes.opposite >= 0
    opposite = described(scored, sides["pred"], mistakes.opposite[faced], context=False)
    opposite = opposite.take(pa.array(np.cumsum(faced) - 1, mask=~faced))
    for name in PLACE:
        table = table.add_column(table.num_columns - 1, f"opposite_{name}", opposite[name])
    for name, column in _measured_columns(scored, sides, mistakes).items():
        table = table.add_column(table.num_columns - 1, name, column)
    return table.add_column(3, "kind", pa.array(KINDS).take(mistakes.kinds))


def _causes(scored: ScoredBatch, spurious: Spans, mistakes: Mistakes) -> "dict[str, pa.Array]":
    """Give the columns that say why a spurious string has no place in the text."""
    import pyarrow as pa

    from seqeval_cli.chunks.mistakes.near_matches import causes

    of_gold = pa.nulls(len(mistakes.of_gold), pa.string())
    columns = (pa.concat_arrays([of_gold, own]).take(mistakes.order) for own in causes(scored.frame, spurious))
    return dict(zip(("cause", "nearest"), columns, strict=True))


def _with_unparsed(scored: ScoredBatch, table: "pa.Table", first: int, stop: int) -> "pa.Table":
    """Lead the rows of each sequence from `first` to `stop` with its unparsed reply."""
    import pyarrow as pa
    import pyarrow.compute as pc

    unparsed = scored.unparsed()
    sequences, replies, failures = (own[slice(*unparsed[0].searchsorted([first, stop]))] for own in unparsed)
    if not len(sequences):
        return table
    shown = pc.utf8_slice_codeunits(replies, 0, _LONGEST_REPLY)
    rows = {"sequence": sequences, "kind": pa.repeat("unparsed", len(sequences)), "context": shown, "cause": failures}
    leading = pa.table([rows.get(name, pa.nulls(len(sequences))) for name in table.column_names], table.column_names)
    table = pa.concat_tables([leading.cast(table.schema), table])
    return table.take(np.argsort(table["sequence"].to_numpy(), kind="stable"))


def _measured_columns(scored: ScoredBatch, sides: Mapping[str, Side], mistakes: Mistakes) -> "dict[str, pa.Array]":
    """Give the columns that --links and --coverage add to each mistake."""
    import pyarrow as pa

    columns = {}
    if scored.options.compares_links:
        from seqeval_cli.chunks.links import links_as_written

        gold, pred = (links_as_written(sides[role].in_text()) for role in ("gold", "pred"))
        columns["link"] = pa.concat_arrays([gold.take(mistakes.of_gold), pred.take(mistakes.of_pred)]).take(
            mistakes.order
        )
        columns["opposite_link"] = pred.take(pa.array(mistakes.opposite, mask=mistakes.opposite < 0))
    if scored.options.coverage:
        of_gold = pa.array(mistakes.order, mask=mistakes.order >= len(mistakes.of_gold))
        leaks = scored.cover.leaks(sides["gold"].in_text(mistakes.of_gold))
        columns |= {"leaked": leaks["leaked"].take(of_gold).fill_null(False), "clear": leaks["clear"].take(of_gold)}
    return columns


@dataclass(frozen=True)
class TopErrors(Measure):
    """How often each string is wrong, by its type and the kind of mistake."""

    needs_strings = True

    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        import pyarrow as pa
        import pyarrow.compute as pc

        sides, mistakes = scored.diagnosed, scored.mistakes
        wrong = sides["gold"].in_text(mistakes.of_gold), sides["pred"].in_text(mistakes.of_pred)
        strings = pa.concat_arrays([scored.frame.short_strings(own) for own in wrong]).take(mistakes.order)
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
        from seqeval_cli.chunks.text.frame import without_hash

        most = options.top_errors or 0
        least = min(heapq.nlargest(most, self.counts.values()), default=0)
        rows = ((-count, key.rsplit(_SEPARATOR, 2)) for key, count in self.counts.items() if count >= least)
        top = heapq.nsmallest(most, rows)
        return {"top_errors": [TopError(without_hash(text), name, kind, -count) for count, (text, name, kind) in top]}
