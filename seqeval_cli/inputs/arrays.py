"""What an array's shape says, flat or padded, and what marks its padding."""

from dataclasses import replace

import numpy as np

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats import ARCHIVES
from seqeval_cli.files.formats.arrays import open_arrays
from seqeval_cli.files.pieces import Kind, Wanted
from seqeval_cli.inputs import Inputs, Reading
from seqeval_cli.inputs.streams import PER_TOKEN, Form, Stream
from seqeval_cli.inputs.tags import Names, ignored_positions

MARKS = "label_ids of "  # with a role: the stream that marks the padding of that role's archive


def with_form(stream: Stream) -> Stream:
    source, column = stream.source, stream.wanted[0]
    array = stream.array(stream.shards[0])
    shape, floating = tuple(array.shape), array.dtype.kind in "fV"  # bfloat16 is of kind V
    if column.kind is Kind.EMISSIONS or (column.kind is Kind.PRED and floating):
        forms, expected = {2: Form.FLAT, 3: Form.PADDED}, "floats are scores: [tokens, K] or [sequences, steps, K]"
    elif column.kind is Kind.NUMBERS and column.role != "mask":
        forms, expected = {len(shape): Form.FLAT}, ""
    else:
        forms, expected = {1: Form.FLAT, 2: Form.PADDED}, f"{column.role} is [tokens] or [sequences, steps]"
        shape = shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    if len(shape) not in forms:
        raise InputError(f"has shape {list(array.shape)} and type {array.dtype}, but {expected}.", file=str(source))
    return replace(stream, form=forms[len(shape)])


def with_padding(streams: list[Stream], inputs: Inputs) -> tuple[list[Stream], bool]:
    """With any streams that mark padding; and whether it is a table that marks it."""
    reading = inputs.reading
    bounded = reading.lod or reading.lengths or reading.no_padding
    streams = _with_single_steps(streams, reading)
    streams += _marks(streams, reading)
    if reading.steps_first:
        if not any(stream.form is Form.PADDED for stream in streams):
            warn("--steps-first changes nothing, since no input is a padded array.")
        streams = [replace(stream, steps_first=stream.form is Form.PADDED) for stream in streams]
    return streams, not bounded and _padding_is_marked(streams, inputs)


def _with_single_steps(streams: list[Stream], reading: Reading) -> list[Stream]:
    """Ids of shape [N, 1] are flat, unless they stand beside something padded to one step or the steps come first."""

    def shape(stream: Stream) -> tuple[int, ...]:
        return tuple(stream.array(stream.shards[0]).shape)

    single = {shape(stream)[:2] for stream in streams if stream.form is Form.PADDED and shape(stream)[1] == 1}
    if reading.steps_first and not reading.lod:
        flats = (one for one in streams if one.form is Form.FLAT)
        ids = (one for one in flats if one.array(one.shards[0]).dtype.kind not in "fV")
        single |= {shape(stream) for stream in ids if shape(stream)[1:] == (1,)}
    return [
        replace(stream, form=Form.PADDED) if single and stream.form is Form.FLAT and shape(stream) in single else stream
        for stream in streams
    ]


def _marks(streams: list[Stream], reading: Reading) -> list[Stream]:
    """An archive's own label_ids mark the padding of its logits, wherever gold comes from."""
    gold = next((stream for stream in streams if "gold" in stream.roles), None)
    if gold is None or reading.no_padding or (reading.mask and gold.form is Form.FLAT):
        return []
    by_id, found = replace(reading, ignore_tags=()), []
    for stream in streams:
        file = stream.shards[0].file
        if stream is gold or stream.role == "mask" or stream.form is not Form.PADDED or file.extension not in ARCHIVES:
            continue
        if gold.shards[0].file == file and _has_ignored(gold, "gold", None, by_id):
            continue  # gold is those ids, or does as well
        labels = open_arrays(file).get("label_ids")
        if labels is not None and labels.shape == stream.array(stream.shards[0]).shape[:2]:
            wanted = (Wanted(MARKS + stream.role, Kind.NUMBERS),)
            found.append(replace(stream, source=replace(stream.source, name="label_ids"), wanted=wanted))
    return [stream for stream in found if _has_ignored(stream, stream.role, None, by_id)]


def _padding_is_marked(streams: list[Stream], inputs: Inputs) -> bool:
    """Whether a table marks the padding of arrays. Refuses padded arrays whose padding nothing marks."""
    padded = next((stream for stream in streams if stream.form is Form.PADDED), None)
    if padded is None:
        return False
    by_role = {wanted.role: stream for stream in streams for wanted in stream.wanted}
    if "mask" in by_role:
        cut_by_table = by_role["mask"].form is Form.FLAT and any(stream.form is Form.TABLE for stream in streams)
        return by_role["mask"].form is Form.TABLE or cut_by_table
    given = next((column.tags for column in inputs.columns if column.role == "gold"), None)
    if (gold := by_role.get("gold")) and _has_ignored(gold, "gold", given, inputs.reading):
        return gold.form is Form.TABLE
    if any(role.startswith(MARKS) for role in by_role):
        return False
    if len(padded.shards) == 1 and padded.count(padded.shards[0]) <= 1:
        return False
    ignored = inputs.reading.ignore_ids[0]
    hint = f"Give --lengths or --mask, put {ignored} in gold, or pass --no-padding if every row is full."
    raise InputError(
        f"has shape {list(padded.array(padded.shards[0]).shape)}, and nothing says which positions are padding.",
        hint + f" If the prediction has the {ignored}, the two are swapped: gold comes first." * ("pred" in by_role),
        file=str(padded.source),
    )


def _has_ignored(stream: Stream, role: str, given: Names, reading: Reading) -> bool:
    if stream.holdings:
        return False
    if stream.form is Form.FLAT:
        arrays = (np.asarray(stream.array(shard)[:]) for shard in stream.shards)
        pieces = (stream.piece_of("", 0, array, np.array([0, len(array)])) for array in arrays)
    else:
        alone = replace(stream, wanted=tuple(one for one in stream.wanted if one.kind in PER_TOKEN), carry=False)
        pieces = (piece for piece in alone.pieces_from(0) if role in piece.tokens)
    return any(ignored_positions(one.tokens[role], role in one.spelled, given, reading).any() for one in pieces)
