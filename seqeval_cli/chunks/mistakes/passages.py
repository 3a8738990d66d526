"""The text around a chunk, with every side's chunks in it. A short sequence is one passage, which its chunks share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.sequences import Indices, Spans, offsets_of, owners, runs

SIDES = ("gold", "pred", "baseline", "clear")  # the last is what no prediction covers of gold

# Positions count from the start of the sequence. `text` is null where none is known; tokens are joined by spaces.
_MARK = pa.struct(
    {"side": pa.int8(), "start": pa.int32(), "end": pa.int32(), "type": pa.string()}
    | {"link": pa.string(), "gaps": pa.list_(pa.int64())}
)
PASSAGES = pa.schema(
    {"start": pa.int64(), "end": pa.int64(), "length": pa.int64(), "text": pa.string(), "marks": pa.list_(_MARK)}
)
NO_BREAK = "\N{NO-BREAK SPACE}"  # stands for a space inside a token

_CONTEXT, _WIDEST = 14, 60  # tokens on either side of a chunk, and in all
_CHARS_PER_TOKEN = 7
_LONGEST_TOKEN = 200
_MARKS_BEFORE, _MARKS_WITHIN = 16, 120  # of one side, by where they start


def passages_around(
    starts: Indices,
    ends: Indices,
    offsets: Indices,
    sides: Mapping[str, Spans],
    tokens: "pa.Array | None",
    frame: Frame | None,
) -> tuple[pa.Table, Indices]:
    """A table of the distinct passages, and each chunk's row in it."""
    scale = 1 if frame is None else _CHARS_PER_TOKEN
    context, widest = scale * _CONTEXT, scale * _WIDEST
    sequences = owners(offsets, starts)
    origins, limits = offsets[sequences], offsets[sequences + 1]
    whole = limits - origins <= widest
    lows = np.where(whole, origins, np.maximum(origins, starts - context))
    highs = np.where(whole, limits, np.minimum(limits, np.minimum(ends + context, lows + widest)))
    _, distinct, passage_of = np.unique(lows * (widest + 1) + highs - lows, return_index=True, return_inverse=True)
    sequences, origins, limits, lows, highs = (one[distinct] for one in (sequences, origins, limits, lows, highs))
    if frame is None:
        text = _joined(tokens, lows, highs)
    else:
        text = frame.strings(Spans.of((), start=lows, end=highs, type=np.zeros_like(lows), sequence=sequences))
    marks = _marks(sides, lows, highs, origins)
    return pa.table([lows - origins, highs - origins, limits - origins, text, marks], schema=PASSAGES), passage_of


def _joined(tokens: "pa.Array | None", lows: Indices, highs: Indices) -> pa.Array:
    if tokens is None:
        return pa.nulls(len(lows))
    cuts = offsets_of(highs - lows)
    words = tokens.flatten().take(runs(lows, cuts)).cast(pa.string()).fill_null("")
    if (pc.max(pc.binary_length(words)).as_py() or 0) > _LONGEST_TOKEN:
        cut = pc.utf8_replace_slice(words, _LONGEST_TOKEN, 2**31 - 1, "…")
        words = pc.if_else(pc.greater(pc.utf8_length(words), _LONGEST_TOKEN), cut, words)
    if len(words) and b" " in words.buffers()[2].to_pybytes():  # far quicker than replacing none
        words = pc.replace_substring(words, " ", NO_BREAK)
    return pc.binary_join(pa.ListArray.from_arrays(pa.array(cuts, pa.int32()), words), " ")


def strings_in(sides: Sequence[Spans], name: str) -> pa.Array:
    """Put a column of strings of all sides end to end. It is null for a side that lacks it."""
    return pa.concat_arrays([_column(side, name, pa.string()) for side in sides])


def _column(chunks: Spans, name: str, kind: pa.DataType) -> pa.Array:
    return pc.cast(chunks.columns[name], kind) if name in chunks.columns else pa.nulls(len(chunks), kind)


def _marks(sides: Mapping[str, Spans], lows: Indices, highs: Indices, origins: Indices) -> pa.Array:
    found, owners_of = [], []
    for role, chunks in sides.items():
        if "placeless" in chunks.columns:
            chunks = chunks.take(pc.is_null(chunks.columns["placeless"]).to_numpy(zero_copy_only=False))
        passages, at = _touching(chunks, lows, highs)
        marks, shift = chunks.take(at), origins[passages]
        columns = [
            pa.array(np.full(len(at), SIDES.index(role), np.int8)),
            *(pa.array(edges - shift, pa.int32()) for edges in (marks.starts, marks.ends)),
            pa.array(marks.names, pa.string()).take(marks.types),
            *(_column(marks, name, _MARK.field(name).type) for name in ("link", "gaps")),
        ]
        found.append(pa.StructArray.from_arrays(columns, fields=list(_MARK)))
        owners_of.append(passages)
    passages = np.hstack(owners_of)
    edges = pa.array(offsets_of(np.bincount(passages, minlength=len(lows))), pa.int32())
    return pa.ListArray.from_arrays(edges, pa.concat_arrays(found).take(np.argsort(passages, kind="stable")))


def _touching(chunks: Spans, lows: Indices, highs: Indices) -> tuple[Indices, Indices]:
    """Pairs of a passage and a chunk that reaches into it. Deep nesting is cut short, but keeps its outermost chunk."""
    outermost = np.maximum.accumulate(chunks.ends).searchsorted(lows, side="right")
    within = chunks.starts.searchsorted(lows)
    firsts = np.maximum(outermost, within - _MARKS_BEFORE)
    counts = np.minimum(chunks.starts.searchsorted(highs), within + _MARKS_WITHIN) - firsts
    cuts = offsets_of(counts)
    passages, at = np.repeat(np.arange(len(lows)), counts), runs(firsts, cuts)
    at[cuts[:-1][counts > 0]] = outermost[counts > 0]
    reaches = chunks.ends[at] > lows[passages]
    return passages[reaches], at[reaches]
