"""A batch's converted chunks as the rows of an output, with all else as the input had it."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.schemes import composed, layers_of
from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.commands.corpus import ROLE, reads_lines
from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import CONLLU, NPY, PARQUET, Format, file_format
from seqeval_cli.files.formats.cells import PROBABILITY
from seqeval_cli.files.formats.columns import is_text, nesting
from seqeval_cli.files.outputs.rows import Edits, Rows, Writer
from seqeval_cli.files.outputs.tables import usual_table
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import USUAL_KINDS, Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.files.storage import File
from seqeval_cli.inputs.batch import Batch, Selection
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Stream
from seqeval_cli.sequences import IGNORED_ID, MISSING, Array, Sequences, Spans, error_at, first_of, offsets_of


@dataclass(frozen=True)
class Destination:
    """What the job must know of the output."""

    format: Format | None  # None: a folder, in which each shard keeps its own if it can
    retags: bool  # all is from CoNLL to CoNLL
    column: str | None = None  # of the table, that holds the tags read

    @classmethod
    def of(cls, output: Writer | Folder, source: Source) -> "Destination":
        if isinstance(output, Folder):
            return cls(None, reads_lines(source))
        if output.staged is None or output.format is None:
            return cls(PARQUET, False)
        if output.format == CONLLU and not (reads_lines(source) and source.format == CONLLU):
            message = "this output would not be in the format that its extension means."
            raise InputError(message, "Use .conll, or a table such as .jsonl.", file=output.staged.target.label)
        return cls(output.format, output.format.positional and reads_lines(source))

    def for_column(self, plan: Plan) -> "Destination":
        return self if plan.holds_spans else replace(self, column=_stream(plan).wanted[0].column)

    def format_for(self, own: Format) -> Format:
        """Return the format in which the rows of a shard in the format `own` are written."""
        return self.format or (own if own.positional or own == NPY else PARQUET)


def _stream(plan: Plan) -> Stream:
    return next(stream for stream in plan.streams if ROLE in stream.roles)


def _with_ids(batch: Batch, carried: "pa.Table | None") -> "pa.Table | None":
    """A format that carries no columns along may still have a key for each sequence, or an --id."""
    name = batch.plan.fields.get("id", "id")
    ids = next((piece.fields[role] for role in ("id", "key") for piece in batch.holding(role)), None)
    if ids is None or _has(carried, name):
        return carried
    return pa.table({name: ids}) if carried is None else carried.add_column(0, name, ids)


def _has(carried: "pa.Table | None", name: str) -> bool:
    return carried is not None and name.lower() in map(str.lower, carried.column_names)


def _name_after_spans(batch: Batch) -> str:
    """`gold`, unless that would replace the table's own, or pass predictions off as gold."""
    read = _stream(batch.plan).source.name or "gold"
    return read if _has(batch.carried, "gold") or USUAL_KINDS.get(read.lower()) is Kind.PRED else "gold"


def require_fitting_tokens(batch: Batch) -> None:
    """Where tokens are written apart from their own column, one row that does not fit would lose them all."""
    if batch.tokens is None and (pieces := batch.holding("tokens")):
        raise batch.misfit(pieces[0])


def span_rows(
    batch: Batch, frame: Frame, chunks: Spans, carried_keys: dict[str, pa.Array], destination: Destination
) -> Rows:
    starts, ends = frame.in_chars(chunks)
    types = pa.array(chunks.names, pa.string()).take(chunks.types)
    keys = {"start": starts, "end": ends, "type": types, "text": frame.strings(chunks)}
    keys |= {key: values for key, values in carried_keys.items() if key not in keys}
    spans = pa.StructArray.from_arrays(list(keys.values()), list(keys))
    offsets = offsets_of(np.bincount(chunks.sequences, minlength=len(batch)))
    columns = {
        "text": (pa.nulls(len(batch)) if frame.text.documents is None else frame.text.documents).cast(pa.string())
    }
    if batch.tokens is not None:
        columns["tokens"] = batch.tokens
    columns["spans"] = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), spans)
    carried = batch.carried
    if carried is not None and destination.column in carried.column_names:  # or it would be read in place of the spans
        carried = carried.drop_columns(destination.column)
    return _keeping_namesakes(batch, Rows(columns, carried=_with_ids(batch, carried)))


def _keeping_namesakes(batch: Batch, rows: Rows) -> Rows:
    """Rename each unread column of the input that a column of the output would replace."""
    if rows.carried is None:
        return rows
    names, written = list(rows.carried.column_names), set(map(str.lower, rows.columns))
    for at, name in enumerate(names):
        if name.lower() in written and not _is_read(batch, rows.carried.schema.field(at)):
            while names[at].lower() in written or names.count(names[at]) > 1:
                names[at] = f"original_{names[at]}"
            warn(f"The input's own column {name!r} is {names[at]!r} in the output, which has another of that name.")
    if names == rows.carried.column_names:
        return rows
    return replace(rows, carried=rows.carried.rename_columns(names))


def _is_read(batch: Batch, column: pa.Field) -> bool:
    """Tell whether a column holds the chunks, the text or the tokens, which the output writes anew."""
    stream, name, (depth, element) = _stream(batch.plan), column.name.lower(), nesting(column.type)
    strings = is_text(element) or pa.types.is_null(element)
    if column.name == stream.wanted[0].column:
        return True
    if name == "text":
        return bool(strings and not depth and name in stream.options.text_names)
    return bool(name == "tokens" and strings and depth <= 1)


def _require_holdable(batch: Batch, tags: Sequences, written: Format) -> None:
    """Refuse a tag or a token that would be read back as another."""
    suffix, rename = batch.plan.inputs.reading.options.suffix, option("rename")
    for number, name in enumerate(tags.names or ()):
        if written.positional and (name != name.strip() or not name.isprintable()):
            problem = f"CoNLL cannot hold the tag {name!r}.", f"Use {rename}, or write a table."
        elif len(layers_of((name,), None, suffix)) > 1 or (written == CONLLU and "|" in name):
            problem = (
                f"The tag {name!r} would be read back as two, parted at the bar.",
                f"Use {rename}, or write spans.",
            )
        elif "." in name and (ending := PROBABILITY.search(name)) and "." in ending[0]:
            problem = (
                f"The tag {name!r} would be read back as a tag and a probability.",
                f"Use {rename}, or write spans.",
            )
        else:
            continue
        if (used := tags.values == number).any():
            raise error_at(tags.offsets, first_of(used), ROLE, *problem)
    if written.positional and batch.tokens is not None:
        tokens = batch.tokens.flatten()
        if (at := pc.index(pc.match_substring_regex(tokens, r"[\t\r\n]"), True).as_py()) >= 0:
            message = f"CoNLL cannot hold the token {tokens[at].as_py()[:60]!r}, with its tab or line break."
            raise error_at(tags.offsets, at, ROLE, message, "Write a table instead.")


def tag_rows(batch: Batch, tags: Sequences, destination: Destination) -> tuple[Rows, int | None]:
    """Make the rows of these tags, and count how many differ from those read, if tags were."""
    selection = batch.selections.get(ROLE)
    label = (selection.piece if selection else batch.pieces[0]).label
    own = file_format(File(label, label))
    written = destination.format_for(own)
    _require_holdable(batch, tags, written)
    if selection is None:
        name, tags = _name_after_spans(batch), _as_ids(batch, tags) if written == NPY else tags
        rows = Rows({name: tags}, name, _with_ids(batch, batch.carried), tokens=batch.tokens)
        return _keeping_namesakes(batch, rows), None
    # Against the file's own spelling, so that `o` or `B_PER` counts as changed.
    old = selection.sequences() if ROLE in selection.piece.spelled else batch.columns[ROLE]
    numbers = {name: number for number, name in enumerate(tags.names or ())} | {"O": 0}
    differs = np.array([numbers.get(name, -1) for name in old.names or ()], np.int32).take(old.values) != tags.values
    if written.positional and selection.piece.lines is not None and (destination.retags or destination.format is None):
        rows = Rows({}, edits=_edits(batch, selection, old, tags, differs))
    elif written == NPY:
        rows = _array_rows(batch, selection, _as_ids(batch, tags))
    elif written.positional:
        require_fitting_tokens(batch)
        rows = _table_rows(batch, selection, tags, "gold", keeps_columns=False)
    elif own.any_columns:
        rows = _table_rows(batch, selection, tags, destination.column or "gold", keeps_columns=True)
    else:
        rows = _table_rows(batch, selection, tags, "gold", keeps_columns=batch.plan.in_memory)
    return _keeping_namesakes(batch, rows), int(differs.sum())


def _table_rows(batch: Batch, selection: Selection, tags: Sequences, name: str, *, keeps_columns: bool) -> Rows:
    """Keep the positions that do not count, unless the output loses the --mask or --lengths that tells them."""
    bounded = any(one.role in ("mask", "lengths") for stream in batch.plan.streams for one in stream.wanted)
    if selection.kept is None or (bounded and not keeps_columns):
        return Rows({name: tags}, name, _with_ids(batch, batch.carried), tokens=batch.tokens, in_place=True)
    piece, tags = selection.piece, _with_ignored(batch.plan, selection, tags)
    carried = None if piece.carried is None else usual_table(piece.carried, piece.carried.schema.names)
    text = None if batch.tokens is None else piece.fields.get("tokens")
    if text is not None and not np.array_equal(text.value_lengths().to_numpy(False), tags.lengths):
        # Words beside the tags of subwords: each goes to the position that was kept for it.
        places = np.full(tags.tokens, -1)
        places[selection.kept] = np.arange(len(selection.kept))
        assert batch.tokens is not None
        words = batch.tokens.flatten().take(pa.array(places, mask=places < 0))
        text = pa.ListArray.from_arrays(pa.array(tags.offsets, pa.int32()), words)
    return Rows({name: tags}, name, _with_ids(batch, carried), tokens=text, in_place=True)


def _with_ignored(plan: Plan, selection: Selection, tags: Sequences) -> Sequences:
    """With the removed positions back, as they were. Among names, an ignored id is spelt out, as readers expect."""
    stored, spelled = selection.stored, ROLE in selection.piece.spelled
    removed = np.ones(stored.tokens, bool)
    removed[selection.kept] = False
    found, codes = np.unique(stored.values.reshape(-1)[removed], return_inverse=True)
    known, ignored = stored.names or plan.tags[ROLE] or (), plan.inputs.reading.ignore_ids

    def name(number: int) -> str:
        if number == MISSING:
            return "O"  # a null under a mask
        return known[number] if spelled or (0 <= number < len(known) and number not in ignored) else str(number)

    values = np.empty(stored.tokens, np.int32)
    values[selection.kept], values[removed] = tags.values, codes + len(tags.names or ())
    return Sequences(values, stored.offsets, (*(tags.names or ()), *map(name, found.tolist())))


def _edits(batch: Batch, selection: Selection, old: Sequences, new: Sequences, differs: Array) -> Edits:
    stream, lines, which = _stream(batch.plan), selection.piece.lines, np.flatnonzero(differs)
    assert lines is not None
    stored = which if selection.kept is None else selection.kept[which]
    changes = {
        "line": lines.values[stored].astype(np.int64),
        "token": stored - lines.offsets[lines.offsets.searchsorted(stored, side="right") - 1],
        "old": pa.array(old.names, pa.string()).take(old.values[which]),
        "new": pa.array(new.names, pa.string()).take(new.values[which]),
    }
    shard = next(shard for shard in stream.shards if shard.file.label == selection.piece.label)
    options = stream.options_of(shard)
    return Edits(shard.file, stream.wanted[0], options, int(lines.values.max(initial=0)), pa.table(changes))


def untouched_rows(plan: Plan) -> Rows:
    """A shard of CoNLL without tokens may still have comments."""
    stream = _stream(plan)
    changes = pa.table({"line": np.zeros(0, np.int64)})
    return Rows({}, edits=Edits(stream.shards[0].file, stream.wanted[0], stream.options, 0, changes))


def _as_ids(batch: Batch, tags: Sequences) -> Sequences:
    numbers = {composed(name): number for number, name in enumerate(batch.plan.tags[ROLE] or ())}
    names = tags.names or ()
    ids = np.array([numbers.get(name, -1) for name in names], np.int64).take(tags.values)
    if (unknown := ids < 0).any():
        message = f"a .npy holds ids, and {option('tags')} has none for {names[tags.values[first_of(unknown)]]!r}."
        hint = f"List every tag in {option('tags')}, or write a table."
        raise error_at(tags.offsets, first_of(unknown), ROLE, message, hint)
    return Sequences(ids, tags.offsets)


def _array_rows(batch: Batch, selection: Selection, ids: Sequences) -> Rows:
    """Shape the ids as the input was shaped."""
    stored = selection.stored
    values = np.full(stored.tokens, IGNORED_ID) if ROLE in selection.piece.spelled else stored.values.reshape(-1)
    values = values.astype(np.int64)
    values[slice(None) if selection.kept is None else selection.kept] = ids.values
    return Rows({"gold": Sequences(values, stored.offsets)}, "gold", positions=replace(batch.positions, kept=None))
