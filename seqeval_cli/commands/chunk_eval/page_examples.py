"""Gather one batch's examples for --report, with what other options know of each chunk."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.mistakes import Mistakes
from seqeval_cli.chunks.mistakes.examples import MOST_REPLIES, Examples, Reply, gather_examples, ids_as_text
from seqeval_cli.chunks.rules import Side
from seqeval_cli.chunks.text.frame import WHOLE_STRING, strings_on_axis
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.sequences import Indices, Spans

_LONGEST_REPLY = 4000  # characters


def examples_of(scored: ScoredBatch, sides: Mapping[str, Side], mistakes: Mistakes) -> Examples:
    batch, frame, located = scored.batch, scored.frame, scored.located
    shown = {role: _shown(scored, side) for role, side in sides.items()}
    if scored.options.coverage:
        leaked = scored.cover.leaked(sides["gold"].in_text())
        shown["gold"] = shown["gold"].with_columns(cause=pc.if_else(leaked, "leaked", pa.scalar(None, pa.string())))
        shown["clear"] = scored.cover.clear_stretches()
    if scored.options.seeks_strings:
        shown["pred"] = shown["pred"].with_columns(**_causes(scored, sides["pred"], mistakes.of_pred))
    examples = gather_examples(
        mistakes,
        shown,
        sides["gold"].offsets,
        batch.numbers,
        unit=frame.unit if located else "strings",
        tokens=batch.tokens if located else strings_on_axis(frame, sides),
        frame=frame,
        changed=scored.changed if scored.diagnosed is scored.exact else {},
        ids=batch.fields.get("id"),
        groups=scored.groups,
    )
    return replace(examples, replies=_unparsed(scored))


def _shown(scored: ScoredBatch, side: Side) -> Spans:
    """Give a side's chunks as they were judged, with their links as written and the strings that have no place."""
    chunks = side.chunks.without("link")
    if scored.options.compares_links:
        from seqeval_cli.chunks.links import links_as_written

        chunks = chunks.with_columns(link=links_as_written(side.in_text()))
    if scored.located and scored.frame.text_ends is not None:
        rows = np.flatnonzero(scored.frame.placeless(side.in_text()))
        strings = pc.utf8_slice_codeunits(scored.frame.short_strings(side.in_text(rows)), 0, WHOLE_STRING + 1)
        chunks = chunks.with_columns(placeless=_at_rows(strings, rows, len(chunks)))
    return chunks


def _causes(scored: ScoredBatch, pred: Side, spurious: Indices) -> dict[str, pa.Array]:
    from seqeval_cli.chunks.mistakes.near_matches import causes

    found = (_at_rows(own, spurious, len(pred.chunks)) for own in causes(scored.frame, pred.in_text(spurious)))
    return dict(zip(("cause", "nearest"), found, strict=True))


def _at_rows(values: pa.Array, rows: Indices, length: int) -> pa.Array:
    """Make a column that is null but at these rows."""
    places = np.full(length, -1)
    places[rows] = np.arange(len(rows))
    return values.take(pa.array(places, mask=places < 0))


def _unparsed(scored: ScoredBatch) -> list[Reply]:
    """Give the batch's first unparsed replies. Of a long one the end is kept too, as it shows if it was cut off."""
    sequences, replies, reasons = scored.unparsed()
    ids, found = scored.batch.fields.get("id"), []
    for at, text, reason in zip(
        sequences.tolist(), replies[:MOST_REPLIES].to_pylist(), reasons.to_pylist(), strict=False
    ):
        length, half = len(text or ""), _LONGEST_REPLY // 2
        parts = [] if not text else [text] if length <= _LONGEST_REPLY else [text[:half], text[-half:]]
        own_id = None if ids is None else ids_as_text(ids[at : at + 1])[0].as_py()
        found.append(Reply(int(scored.batch.numbers[at]), own_id, reason, parts, length))
    return found
