"""Which sequence each row belongs to, where order does not tell: by id, name or number, or by gold's lengths."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.errors import InputError, listening, warn
from seqeval_cli.files.formats.spans import MAX_SPANS
from seqeval_cli.files.pieces import Piece
from seqeval_cli.inputs import Inputs
from seqeval_cli.inputs.held import Held, Whole, has_span_rows
from seqeval_cli.inputs.streams import Form, Stream, whole_numbers
from seqeval_cli.inputs.tags import ignored_positions
from seqeval_cli.sequences import Indices, first_of, offsets_of


def paired(streams: list[Stream], inputs: Inputs) -> list[Stream]:
    """The same streams, all in the order of gold's sequences. The one that gives that order comes first."""
    sides = sorted((one for one in streams if _is_side(one, inputs)), key=lambda one: "gold" not in one.roles)
    bounds = [one for one in streams if one.role in ("lod", "lengths")]
    reference = next((one for one in sides + bounds if not has_span_rows(one) and one.form is not Form.FLAT), None)
    by_key = [one for one in sides if one is not reference and _needs_pairing(one, reference, inputs)]
    if inputs.allow_missing and not inputs.join and not by_key:
        raise InputError("--allow-missing is for rows that are paired by id or name.", "Give --id COLUMN and --join.")
    if not by_key and not inputs.join:
        return streams
    if reference is None and (flat := next((one for one in sides if one.form is Form.FLAT), None)):
        raise InputError(
            "is a flat array, whose sequences are unknown.", "Give --lod or --lengths.", file=str(flat.source)
        )
    wholes = [Whole(one) for one in by_key]
    keys = _keys_seen(wholes) if reference is None else _keys_of(reference, inputs, wholes)
    held = {id(whole.stream): _in_order(whole, keys, reference, inputs) for whole in wholes}
    first = reference or replace(held[id(by_key[0])], keys=keys if inputs.reading.id or inputs.carry else None)
    return [first, *(held.get(id(one), one) for one in streams if one is not (reference or by_key[0]))]


def _is_side(stream: Stream, inputs: Inputs) -> bool:
    return any(column.role in stream.roles for column in inputs.columns)


def _is_numbered(whole: Whole) -> bool:
    """Whether it has a row for each span, whose key is the number of the sequence."""
    return has_span_rows(whole.stream) and "id" not in whole.piece.fields


def _has_own_keys(stream: Stream) -> bool:
    """brat and PubTator name their documents."""
    return stream.shards[0].file.extension in (".ann", ".pubtator") or (stream.source.name or "").lower() == "pubtator"


def _needs_pairing(stream: Stream, reference: Stream | None, inputs: Inputs) -> bool:
    if inputs.join or has_span_rows(stream) or reference is None:
        return True
    lone_documents = all(
        one.shards[0].file.extension == ".ann" and not one.source.folder for one in (stream, reference)
    )
    return _has_own_keys(stream) and _has_own_keys(reference) and not lone_documents


def _require_table(stream: Stream) -> None:
    if stream.form is not Form.TABLE:
        raise InputError("is an array, which has no ids to pair rows by.", file=str(stream.source))


def _keys_in(piece: Piece, stream: Stream) -> Any:
    """As text, so that 7 and "7" are one id."""
    if (keys := piece.fields.get("key", piece.fields.get("id"))) is None:
        hint = "Pairing rows by id needs --id COLUMN, and that column in gold and in every prediction."
        raise InputError("has no ids.", hint, file=str(stream.source))
    if keys.null_count:
        index = first_of(keys.is_null().to_numpy(zero_copy_only=False))
        raise _error(piece, stream, index, "its id is null.", "A row can be paired only by an id of its own.")
    return keys.cast(pa.large_string())


def _error(piece: Piece, stream: Stream, index: int, message: str, hint: str) -> InputError:
    """About one row, which is a sequence or a span."""
    label, row = piece.place(index)
    if has_span_rows(stream):
        return InputError(message, hint, file=f"{label}, row {row + 1}")
    return InputError(message, hint, file=label, sequence=row)


def _numbers(count: int) -> Any:
    return pa.array(np.arange(count)).cast(pa.large_string())


def _keys_of(reference: Stream, inputs: Inputs, wholes: list[Whole]) -> Any:
    with listening(lambda _: None):  # it is read again, and warns then
        if not inputs.join and all(map(_is_numbered, wholes)):
            return _numbers(sum(map(reference.count, reference.shards)))
        _require_table(reference)
        found = [_keys_in(piece, reference) for piece in replace(reference, carry=False).pieces_from(0)]
    keys = pa.concat_arrays([pa.array([], pa.large_string()), *found])
    _require_once(keys, lambda sequence: (str(reference.source), sequence))
    return keys


def _keys_seen(wholes: list[Whole]) -> Any:
    """Where every side has a row for each span."""
    filled = [whole for whole in wholes if whole.piece.count]
    if (numbered := list(filter(_is_numbered, filled))) and len(numbered) < len(filled):
        hint = "Give every table the column of --id, or leave out --id."
        raise InputError("numbers its sequences, and another input has ids.", hint, file=str(numbered[0].stream.source))
    keys = pa.concat_arrays([_keys_in(whole.piece, whole.stream) for whole in wholes]).unique()
    if all(pa.types.is_integer(whole.piece.fields["key"].type) for whole in filled):
        return keys.take(pc.sort_indices(keys.cast(pa.int64())))
    return keys


def _require_once(keys: Any, place: Callable[[int], tuple[str, int]]) -> None:
    codes = keys.dictionary_encode().indices.to_numpy()
    if (again := codes != np.arange(len(codes))).any():
        index = first_of(again)
        label, row = place(index)
        message = f"the id {keys[index].as_py()!r} repeats that of sequence {codes[index]}."
        raise InputError(message, "Rows can be paired only by ids that occur once.", file=label, sequence=row)


def _in_order(whole: Whole, keys: Any, reference: Stream | None, inputs: Inputs) -> Held:
    stream, against = whole.stream, reference and reference.source
    _require_table(stream)
    own = _keys_in(whole.piece, stream)
    if not has_span_rows(stream):
        _require_once(own, whole.piece.place)
    numbered = reference is not None and _is_numbered(whole)  # a number is no id, even where ids are numbers
    found = pc.index_in(own, value_set=_numbers(len(keys)) if numbered else keys)
    if found.null_count:
        index = first_of(found.is_null().to_numpy(zero_copy_only=False))
        key = f"sequence {own[index].as_py()}" if numbered else f"the id {own[index].as_py()!r}"
        hint = f"Its {len(keys):,} sequences are numbered from 0." if numbered else "Are they of the same corpus?"
        raise _error(whole.piece, stream, index, f"is for {key}, which {against} does not have.", hint)
    sequences = found.to_numpy()
    counts = np.bincount(sequences, minlength=len(keys))
    if counts.max(initial=0) > MAX_SPANS:
        message = f"has {counts.max():,} spans in one sequence, and the limit is {MAX_SPANS:,}."
        raise InputError(message, file=str(stream.source), sequence=int(counts.argmax()))
    if not (has_span_rows(stream) or inputs.allow_missing or counts.all()):
        more = f", nor for {others:,} more" if (others := int((counts == 0).sum()) - 1) else ""
        message = f"has nothing for the id {keys[first_of(counts == 0)].as_py()!r} of {against}{more}."
        raise InputError(
            message, "To count those as predicting nothing, give --allow-missing.", file=str(stream.source)
        )
    return Held.of(whole, offsets=offsets_of(counts), rows=np.argsort(sequences, kind="stable"))


def with_sequences_of(gold: Stream, pred: Stream, bounds: Stream | None, inputs: Inputs) -> Stream:
    """A CoNLL prediction without blank lines, cut as gold is if it has as many tokens. Any other stays as it is."""
    with listening(lambda _: None):
        first = next(pred.pieces_from(0), None)
        if first is None or first.count > 1 or pred.count(pred.shards[0]) > 1:
            return pred
        tokens = next(iter(first.tokens.values())).tokens
        fitting = (lengths for lengths in _gold_lengths(gold, bounds, inputs) if lengths.sum() == tokens)
        if (lengths := next(fitting, None)) is None or len(lengths) < 2:
            return pred
    warn(f"{pred.source} has no blank lines, so it is cut into the {len(lengths):,} sequences of {gold.source}.")
    return Held.of(Whole(pred), offsets=offsets_of(lengths))


def _gold_lengths(gold: Stream, bounds: Stream | None, inputs: Inputs) -> list[Indices]:
    """As they are stored, and less the ignored positions."""
    if bounds:
        return [np.concatenate([whole_numbers(piece, "lengths") for piece in bounds.pieces_from(0)])]
    if gold.form is Form.FLAT or gold.holdings:
        return []
    given = next(column.tags for column in inputs.columns if column.role == "gold")
    stored, kept = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for piece in replace(gold, carry=False).pieces_from(0):
        column = piece.tokens["gold"]
        ignored = ignored_positions(column, "gold" in piece.spelled, given, inputs.reading)
        stored.append(column.lengths)
        kept.append(column.lengths - np.diff(np.flatnonzero(ignored).searchsorted(column.offsets)))
    return [np.concatenate(stored), np.concatenate(kept)]
