"""Under --windows, the chunks of tags count characters, as the tokenizer's offsets give them."""

from typing import TYPE_CHECKING

import numpy as np

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.sequences import Array, Column, Indices, Sequences, SpanLists, Spans, first_of, owners

if TYPE_CHECKING:
    from seqeval_cli.chunks.text.frame import Frame


def characters_of(batch: Batch, role: str, chunks: Spans) -> tuple[Indices, Indices, Indices]:
    """Give each chunk's sequence, and its start and end in that one's text.

    Tags that come without offsets, such as a word's tags in CoNLL, have those of the windows beside them.
    """
    offsets = batch.columns[role].offsets
    sequences = owners(offsets, chunks.starts)
    extents = batch.extents.get(role) or next(iter(batch.extents.values()))
    _require_placed(extents, np.diff(offsets), sequences, role)
    shift = extents.offsets[sequences] - offsets[sequences]
    return sequences, extents.values[chunks.starts + shift, 0], extents.values[chunks.ends - 1 + shift, 1]


def _require_placed(extents: Sequences, lengths: Indices, sequences: Indices, role: str) -> None:
    if (lacking := (extents.lengths != lengths)[sequences]).any():
        message = "has tags without offsets, and no windows give these tokens a place in the text."
        raise InputError(message, "Give it as spans.", role=role, sequence=int(sequences[first_of(lacking)]))


def listed_in_characters(batch: Batch, chunks: Spans) -> dict[str, Column]:
    """Give the columns of a listing of the emissions' chunks that depend on the unit."""
    sequences, starts, ends = characters_of(batch, "emissions", chunks)
    if batch.text is None:
        return {"start": starts, "end": ends}
    import pyarrow as pa
    import pyarrow.compute as pc

    from seqeval_cli.chunks.text import Characters

    text = Characters(batch.text)
    base, limit = text.offsets[sequences], text.offsets[sequences + 1]
    strings = text.slices(np.minimum(starts + base, limit), np.minimum(ends + base, limit)).cast(pa.string())
    return {"start": starts, "end": ends, "text": pc.if_else(ends + base <= limit, strings, None)}


def between_tokens(batch: Batch, frame: "Frame") -> Spans:
    """List what lies between the prediction's tokens and is no part of a chunk, on the frame's axis.

    Tags say nothing of it. A span of gold may hold more there than white space, which only a text can show.
    """
    extents = batch.extents["pred"]
    sequences = np.repeat(np.arange(len(batch)), extents.lengths)
    lows, highs = np.minimum(extents.values.T + frame.offsets[sequences], frame.offsets[sequences + 1])
    gaps = Spans.of(("",), start=highs[:-1], end=lows[1:], type=0 * sequences[1:], sequence=sequences[1:])
    unshown = ~frame.text.known[gaps.sequences] | ("gold" in batch.columns)
    return gaps.take((sequences[:-1] == sequences[1:]) & (gaps.starts < gaps.ends) & unshown)


def tags_of_spans(batch: Batch, scheme: str | None, suffix: bool) -> Sequences:
    """Write gold's spans as tags on the emissions' tokens, for a CRF to score."""
    from seqeval_cli.chunks.tags import Encoder, entangled
    from seqeval_cli.chunks.text import Text
    from seqeval_cli.chunks.text.frame import touched
    from seqeval_cli.chunks.text.placing import frame_of

    if scheme is None or not batch.spans["gold"].spans.located:
        hint = f"Give spans with offsets, and the model's scheme, as in {option('scheme', 'IOB2')}."
        raise InputError("holds spans, which must become tags.", hint, role="gold")
    frame = frame_of({"gold": batch.spans["gold"]}, text := Text(len(batch), batch.text, None, None))
    chunks, extents = frame.sides["gold"], batch.extents["emissions"]
    starts, ends = (edge + (chunks.sequences << 32) for edge in frame.in_chars(chunks))
    sequences = np.repeat(np.arange(len(batch)), extents.lengths)
    lows, highs = extents.values.T + (sequences << 32)
    first, stop = touched((lows, highs), starts, ends)

    def described(wrong: Array) -> tuple[str, int]:
        at = first_of(wrong)
        return f"The span from {starts[at] & 0xFFFFFFFF} to {ends[at] & 0xFFFFFFFF}", int(chunks.sequences[at])

    if (wrong := (first == stop) | entangled(first, stop)).any():
        span, sequence = described(wrong)
        hint = "Was the text truncated? Spans that overlap must first be flattened, which convert can do."
        raise InputError(f"{span} has no tokens of its own, which tags need.", hint, role="gold", sequence=sequence)
    early = starts - lows[first]
    if len(chunks) and text.known.all():  # some tokenizers count the space before a word
        at = frame.among_characters(chunks)[0]
        early = at - text.characters.trimmed(np.maximum(at - early, 0), at + 1)[0]
    if (wrong := (early > 0) | (highs[stop - 1] != ends)).any():
        span, sequence = described(wrong)
        cure = "Spans count characters, with the end exclusive. As a tag, it would take the whole token."
        doubt("offsets", f"{span} cuts a token.", cure, role="gold", sequence=sequence)
    return Encoder.of(chunks.with_columns(start=first, end=stop), extents.offsets).tags(scheme, suffix)


def as_character_spans(batch: Batch, role: str, chunks: Spans) -> SpanLists:
    """Turn the chunks of a role's tags into spans, as if they had been read so."""
    sequences, starts, ends = characters_of(batch, role, chunks)
    spans = Spans({**chunks.columns, "start": starts, "end": ends}, chunks.names)
    if batch.tokens is not None and not batch.plan.inputs.own_tokens:
        spans = spans.with_columns(word=batch.phrases(chunks.starts, chunks.ends))
    return SpanLists(spans, sequences.searchsorted(np.arange(len(batch) + 1)), "chars")
