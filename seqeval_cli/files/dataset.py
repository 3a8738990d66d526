"""Open a source once: settle its format, the column of each role and one schema. Then read any shard by those."""

from __future__ import annotations

import functools
import importlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import InputError, option
from seqeval_cli.files import formats
from seqeval_cli.files.formats import BY_NAME, CONLL, LINES, PARQUET, TABLES, Format, file_format
from seqeval_cli.files.pieces import (
    ANSWER,
    SPAN_NAMES,
    TAGS,
    USUAL_NAMES,
    Holding,
    Kind,
    Origin,
    Piece,
    ReadOptions,
    Wanted,
    place_among,
)
from seqeval_cli.files.sources import Shard, Source
from seqeval_cli.files.storage import Excerpt, File
from seqeval_cli.sequences import NOWHERE, Spans, first_of

if TYPE_CHECKING:
    import pyarrow as pa

    from seqeval_cli.files.formats.standoff import BratTable
    from seqeval_cli.files.formats.table import Table

_MOST_TOGETHER = 64  # shards
_MOST_DOCUMENTS = 512  # of brat, which are read together
_SAMPLE_BYTES = 1 << 16  # are read at a time in search of the first span


@dataclass(frozen=True)
class Dataset:
    """A source of tables whose columns have been chosen. It holds no open file, so it can travel to a worker."""

    source: Source
    wanted: tuple[Wanted, ...]  # each role, with its column and how that holds chunks, once those are settled
    options: ReadOptions = field(default_factory=ReadOptions)
    schema: Mapping[str, pa.DataType] = field(default_factory=dict)  # where there are several shards to agree
    carry: bool = False  # pieces come with the columns that no role consumes
    carry_partitions: bool = True  # and with those that key=value folders give
    unlocated: frozenset[str] = frozenset()  # the roles that have strings without offsets
    unbroken: bool = False  # it is CoNLL, and its first lines show no end of a sequence
    last_column: int | None = None  # it is CoNLL without a header, and this one is read unless another is named
    first_columns: tuple[str, ...] = ()  # those of the first shard, if opening it has read them

    @property
    def shards(self) -> tuple[Shard, ...]:
        return self.source.shards

    @property
    def format(self) -> Format:
        """The format of the first shard. A folder may mix formats that have the same columns."""
        return self.format_of(self.shards[0])

    @property
    def holdings(self) -> dict[str, Holding]:
        """How each role that is not tags holds its spans."""
        return {one.role: one.holding for one in self.wanted if one.holding and one.holding is not Holding.TAGS}

    @property
    def _paths(self) -> tuple[str, ...]:
        names = (*(one.name for one in self.wanted), *self.options.group_by, self.options.text_column)
        return tuple(name for name in names if name and "." in name)

    def format_of(self, shard: Shard) -> Format:
        return file_format(shard.file, self.options.text_format)

    def options_of(self, shard: Shard) -> ReadOptions:
        """No sequence crosses into another key=value folder, so those keys need no grouping."""
        if not (shard.partitions and self.options.group_by):
            return self.options
        keys = {key.lower() for key, _ in shard.partitions}
        return replace(self.options, group_by=tuple(key for key in self.options.group_by if key.lower() not in keys))

    def files_of(self, shard: Shard) -> list[File]:
        """List every file that is read for this shard."""
        files = [shard.file, *shard.more]
        if not self.format_of(shard).one_document:
            return files
        from seqeval_cli.files.formats.standoff import text_beside

        return [*files, *filter(None, map(text_beside, files))]

    def with_shards(self, shards: Sequence[Shard]) -> Self:
        return replace(self, source=replace(self.source, shards=tuple(shards)))

    def opened(self) -> Self:
        """Settle the format and the roles' columns."""
        names = tuple(one.name for one in self.wanted if one.name and one.kind in TAGS)
        text_format = named_format((shard.file for shard in self.shards if shard.size), names, self.options.encoding)
        wanted = tuple(replace(one, parse=dict(self.options.forms).get(one.role)) for one in self.wanted)
        dataset = replace(self, wanted=wanted, options=replace(self.options, names=names, text_format=text_format))
        if len(self.shards) == 1 and self.format.any_columns and not self.options.spans:
            return dataset  # its one header will say the same whenever it is read
        dataset = dataset._with_own_columns()._with_schema(self.wanted)
        return dataset._with_forms_of_spans()._with_whole_sequences()

    def asking(self, more: Sequence[Wanted], *, carry: bool = False) -> Self:
        """Settle the columns of further roles, and the types of those to be carried along."""
        dataset = replace(self, wanted=(*self.wanted, *more), carry=carry)._with_comments(more)
        return dataset._with_schema(more) if len(self.shards) > 1 and (more or carry) else dataset

    def missing_keys(self) -> InputError | None:
        """Return the error to raise if --group-by was meant for this source, which goes by its blank lines instead."""
        first = self.shards[0]
        return self._table(first).missing_keys() if self.format.positional and self.options_of(first).group_by else None

    def count(self, shard: Shard) -> int:
        """Count the sequences of a shard."""
        with _placing([(shard.file.label, 0)], 0):
            return self._table(shard).count_sequences([self._table(shard, file) for file in shard.more])

    def pieces(self, shard: Shard, first: int = 0, skip: int = 0) -> Iterator[Piece]:
        """Read a shard whose sequences are numbered from `first`, less the first `skip` of them."""
        with _placing([(shard.file.label, 0)], first):
            table, more = self._table(shard), (self._table(shard, file) for file in shard.more)
            self._require_same_columns(table)
            self._doubt_rivals(table, shard)
            for piece in table.pieces(_stored(self.wanted, shard), self.carry, skip, more):
                if piece.first + piece.count > skip:
                    yield self._completed(piece.between(max(0, skip - piece.first), piece.count), shard)

    def pieces_together(self, index: int, first: int = 0) -> tuple[Iterator[Piece], int]:
        """Read from shard `index` as many small shards as can be joined, or else that one; and say how many."""
        if len(self.shards) > 1 and self.format_of(self.shards[index]).one_document:
            return self._documents_together(index, first)
        nested = self._paths or any(one.column == "data.text" for one in self.wanted)
        run = [] if self.options.group_by or nested else self._small_run(index)
        if len(run) < 2:
            return self.pieces(self.shards[index], first), 1
        from seqeval_cli.files.formats.parquet import JoinedTable

        origins = [(run[0].file.label, 0)]

        def read() -> Iterator[Piece]:
            with _placing(origins, first):
                table = _with_json_parsed(JoinedTable(run, self.options, origins))
                table.known_types = self.schema
                self._doubt_rivals(table, run[0])
                for piece in table.pieces(_stored(self.wanted, run[0]), self.carry):
                    yield self._completed(replace(piece, origins=tuple(origins)), run[0])

        pieces = read()
        return itertools.chain(list(itertools.islice(pieces, 1)), pieces), len(origins)  # known by the first piece

    def _documents_together(self, index: int, first: int) -> tuple[Iterator[Piece], int]:
        shards = self.shards[index : index + _MOST_DOCUMENTS]
        format, partitions = self.format_of(shards[0]), shards[0].partitions
        run = list(
            itertools.takewhile(lambda one: (self.format_of(one), one.partitions) == (format, partitions), shards)
        )
        origins = tuple((shard.file.label, at) for at, shard in enumerate(run))

        def read() -> Iterator[Piece]:
            with _placing(origins, first):
                table = cast("BratTable", self._table(run[0]))
                table.following = [shard.file for shard in run[1:]]
                for piece in table.pieces(_stored(self.wanted, run[0]), self.carry):
                    yield self._completed(replace(piece, origins=origins), *run[piece.first :][: piece.count])

        return read(), len(run)

    def _table(self, shard: Shard, file: File | None = None) -> Table:
        options = self.options_of(shard)
        if paths := self._paths:
            options = replace(options, paths=paths)
        table = open_table(file or shard.file, options)
        table.known_types = self.schema
        return table

    def _require_same_columns(self, table: Table) -> None:
        """Refuse CoNLL that may lack the predictions of the other shards, and would have gold read in their place."""
        own, usual = table.last_column, self.last_column
        by_place = any(one.kind is Kind.PRED and one.name is None for one in self.wanted)
        if by_place and own is not None and usual is not None and own != usual:
            message = f"its last tags are in column {own + 1}, but those of other shards in column {usual + 1}."
            raise InputError(message, f"If the predictions are last in every shard, give {self.source.label}:-1.")

    def _doubt_rivals(self, table: Table, shard: Shard) -> None:
        """Where predictions come by default from a column such as `spans`, see that no other column may be meant."""
        unnamed = (one.column for one in self.wanted if one.kind is Kind.PRED and one.name is None)
        predicted = next((column for column in unnamed if column and column.strip().lower() in SPAN_NAMES), None)
        if predicted is None or not table.format.any_columns or "column" in accepted_doubts():
            return
        from seqeval_cli.files.formats.roles.rivals import doubt_rivals

        @functools.cache
        def in_all_rows() -> None:
            (whole := self._table(shard)).look_further()
            doubt_rivals(whole, self.wanted, predicted, self.source.label)

        doubt_rivals(table, self.wanted, predicted, self.source.label)
        table.on_new_column = in_all_rows

    def _doubt_empty(self, roles: Collection[str]) -> None:
        """Look at the columns of these roles, in which no shard has a span."""
        for one in self.wanted:
            if one.role in roles and one.column and one.required and not one.parse and self.options.spans:
                from seqeval_cli.files.formats.roles.rivals import doubt_empty

                with _placing([(self.source.label, 0)], 0):
                    doubt_empty(lambda: map(self._table, self.shards), one, self.wanted, self.source.label)

    def _small_run(self, index: int) -> list[Shard]:
        room, run = self.options.batch_bytes // 4, list[Shard]()
        largest = room // 4
        for shard in self.shards[index : index + _MOST_TOGETHER]:
            small = 0 < shard.size <= min(largest, room) and self.format_of(shard) == PARQUET
            if not small or (run and shard.partitions != run[0].partitions):
                break
            run.append(shard)
            room -= shard.size
        return run

    def _completed(self, piece: Piece, shard: Shard, *more: Shard) -> Piece:
        """Add what the shard's own file cannot say. Where each shard is one document, the piece has `more`."""
        piece = self._in_one_form(piece)
        if self.format_of(shard).one_document:
            keys = dict.fromkeys(piece.fields.keys() & {"key", "id"}, document_keys([shard, *more]))
            piece = replace(piece, fields=piece.fields | keys)
        return self._with_partitions(piece, shard) if shard.partitions else piece

    def _in_one_form(self, piece: Piece) -> Piece:
        """Drop the offsets that are not to be read, and refuse spans with and without them where they cannot mix."""
        for role, lists in piece.spans.items():
            spans, dropped = lists.spans, role in self.options.without_offsets
            if spans.located and (dropped or (role in self.unlocated and spans.bare.all())):
                if len(spans) and (spans.strings is None or spans.strings.null_count):
                    span = 0 if spans.strings is None else first_of(np.asarray(spans.strings.is_null()))
                    message = "has a span without a text, and the unit none drops its offsets."
                    raise InputError(message, sequence=piece.first + first_of(lists.offsets > span) - 1)
                strings = spans.without("start", "end", "gaps")
                piece = replace(piece, spans=piece.spans | {role: replace(lists, spans=strings)})
            elif lists.replies is not None and (role != "gold" or self.options.style.predicted):
                if not spans.located and role not in self.unlocated:  # a model that leaves out offsets is only wrong
                    nowhere = np.full(len(spans), NOWHERE)
                    lists = replace(lists, spans=spans.with_columns(start=nowhere, end=nowhere))
                    piece = replace(piece, spans=piece.spans | {role: lists})
            elif not (self.options.strings or dropped) and (odd := spans.bare != (role in self.unlocated)).any():
                raise _other_form(piece, role, first_of(odd))
        return piece

    def _with_partitions(self, piece: Piece, shard: Shard) -> Piece:
        import pyarrow as pa

        cells = {key: pa.scalar(value, pa.string() if value is None else None) for key, value in shard.partitions}
        fields = {
            one.role: pa.repeat(cells[key], piece.count) for one in self.wanted if (key := _partition_key(one, shard))
        }
        carried = piece.carried
        for key, cell in cells.items() if self.carry_partitions else ():
            if carried is not None and key not in carried.schema.names:
                carried = carried.append_column(key, pa.repeat(cell, piece.count))
        return replace(piece, fields=piece.fields | fields, carried=carried)

    def _with_own_columns(self) -> Self:
        """Ask the first filled shard of a format such as CoNLL or brat, which finds its columns in its own way."""
        for shard in self.shards:
            if self.format_of(shard).any_columns:
                continue
            with _placing([(shard.file.label, 0)], 0):
                if (holdings := (table := self._table(shard)).holding(self.wanted)) is not None:
                    wanted = tuple(replace(one, holding=holdings.get(one.role)) for one in self.wanted)
                    wanted = wanted if table.format == LINES else tuple(replace(one, parse=None) for one in wanted)
                    conll = table.settled(self._conll_files(), wanted, self.source.label)
                    last = None if table.last_column is None else table.last_column - conll.echoes
                    options = replace(self.options, conll=conll)
                    dataset = replace(self, wanted=wanted, options=options, unbroken=table.unbroken, last_column=last)
                    return dataset._with_comments(wanted)
        return self

    def _conll_files(self) -> list[File]:
        return [shard.file for shard in self.shards if self.format_of(shard).positional]

    def _with_comments(self, asked: Sequence[Wanted]) -> Self:
        """Find which of these roles CoNLL gives in its comments. A shard without such a comment then has nulls."""
        if not any(one.name and one.kind not in TAGS for one in asked) or not (files := self._conll_files()):
            return self
        from seqeval_cli.files.formats.conll import comment_keys

        conll = self.options.conll
        keys = (*conll.comments, *comment_keys(files, _stored(asked, self.shards[0]), self.options))
        return replace(self, options=replace(self.options, conll=conll._replace(comments=keys)))

    def _with_schema(self, asked: Sequence[Wanted]) -> Self:
        if not (shards := [shard for shard in self.shards if self.format_of(shard).any_columns]):
            return self
        from seqeval_cli.files.formats.roles import settle

        stored = _stored([one for one in self.wanted if one.role in {each.role for each in asked}], shards[0])
        first = self._table(shards[0])
        tables = ((self._table(shard) if at else first, shard.size) for at, shard in enumerate(shards))
        settled, types = settle(tables, stored, self.carry)
        wanted = tuple(settled.get(one, one) for one in self.wanted)
        schema = {**self.schema, **types} if len(self.shards) > 1 else {}
        return replace(self, wanted=wanted, schema=schema, first_columns=tuple(first.columns))

    def _with_forms_of_spans(self) -> Self:
        """Find the roles whose spans lack offsets. Where they cannot mix, each role's first span tells."""
        roles = {role for role, holding in self.holdings.items() if holding is Holding.SPANS}
        roles -= {one.role for one in self.wanted if one.parse not in (None, "json")}  # marks have places
        found, unlocated = set[str](), set(self.options.without_offsets) & self.holdings.keys()
        to_end = self.options.strings and self.options.diagnosed
        for role, spans in self._spans_of(lambda: roles - (found & unlocated if to_end else found), to_end):
            if spans.bare.any() if to_end else role not in found and spans.bare[0]:
                unlocated.add(role)
            found.add(role)
        if empty := roles - found:  # if every item was passed over, its keys may be the cause
            strictly = replace(self, options=replace(self.options, style=self.options.style._replace(whole=True)))
            list(strictly._spans_of(lambda: empty, True))
        self._doubt_empty(empty | {one.role for one in self.wanted if one.kind in TAGS and one.holding is None})
        self._doubt_classes()
        return replace(self, unlocated=frozenset(unlocated))

    def _doubt_classes(self) -> None:
        """Stop if gold would be parsed by default from strings without a mark, such as a class in `label`."""
        for one in self.wanted:
            may_be_class = one.name is None and (one.column or "").strip().lower() in USUAL_NAMES[Kind.GOLD][1:]
            if may_be_class and one.parse not in (None, "json") and not any(self._spans_of({one.role}.copy, False)):
                label = self.source.label
                finding = f"column {one.column!r} would be parsed as gold, but has no mark, and may hold classes."
                doubt("replies", finding, f"Name the column with the marked-up text, as in {label}:NAME.", file=label)

    def _spans_of(self, sought: Callable[[], Collection[str]], to_end: bool) -> Iterator[tuple[str, Spans]]:
        """Read the spans of some roles, a batch at a time, for as long as any are still sought."""
        size, first = self.options.batch_bytes if to_end else min(self.options.batch_bytes, _SAMPLE_BYTES), 0
        sample = replace(self, options=replace(self.options, batch_bytes=size))
        for shard in self.shards if self.format.unit is None else ():
            if not (wanted := [one for one in self.wanted if one.role in sought()]):
                break
            if self.format_of(shard).any_columns and any(one.role == "gold" for one in wanted):
                wanted.append(Wanted(ANSWER, Kind.FIELD, "answer", required=False))  # a rejected row may be malformed
            with _placing([(shard.file.label, 0)], first):
                for piece in sample._table(shard).pieces(wanted):
                    yield from ((role, lists.spans) for role, lists in piece.spans.items() if len(lists.spans))
                    first += piece.count
                    if not sought():
                        break

    def _with_whole_sequences(self) -> Self:
        """Under --group-by, give each shard the rows of later ones into which its last sequence runs.

        This reads the keys of all shards, which also numbers them, and finds a key that returns in a later shard.
        """
        if not self.options.group_by or len(self.shards) == 1:
            return self
        from seqeval_cli.files.formats.grouping import extents_of

        shards: list[Shard] = []
        first = owner = 0
        for _, partition in itertools.groupby(self.shards, lambda shard: shard.partitions):
            members = list(partition)
            keys = (self._table(shard).key_batches(_stored(self.wanted, shard)) for shard in members)
            labels = [shard.file.label for shard in members]
            extents = extents_of(keys, self.options_of(members[0]).group_by, labels, first)
            if extents is None:  # the shards know their sequences, so the keys are meant for another input
                return replace(self, options=replace(self.options, group_by=()))
            for shard, extent in zip(members, extents, strict=True):
                if extent.borrowed:
                    shards[owner], shard = self._handed_back(shards[owner], shard, extent.borrowed, extent.rows)
                owner = len(shards) if extent.sequences else owner
                shards.append(replace(shard, first=first))
                first += extent.sequences
        return self.with_shards(shards)

    def _handed_back(self, owner: Shard, shard: Shard, borrowed: int, rows: int) -> tuple[Shard, Shard]:
        """Move the first rows of a shard to the one in which their sequence begins."""
        path, label = shard.file.path, shard.file.label
        if not (self.format_of(shard).any_columns and self.format_of(owner).any_columns):
            message = f"its first rows go on with the last sequence of {owner.file.label}."
            raise InputError(message, "Cut text files between sequences, or use CSV or Parquet.", file=label)
        head, rest = Excerpt(path, label, 0, borrowed), Excerpt(path, label, borrowed, rows)
        return replace(owner, more=(*owner.more, head)), replace(shard, file=rest)


def named_format(files: Iterable[File], names: Sequence[str], encoding: str) -> Format:
    """Return the format of a source's plain text: that of PATH:NAME, unless the text has a column of that name."""
    name = names[0].lower() if names else ""
    if name not in BY_NAME:
        return CONLL
    from seqeval_cli.files.formats.conll.sample import has_heading

    first = next((file for file in files if file_format(file) == CONLL), None)
    return CONLL if first and has_heading(first, encoding, name) else BY_NAME[name]


def open_table(file: File, options: ReadOptions) -> Table:
    """Read the header of a file of rows."""
    if (own := file_format(file, options.text_format)).holds_arrays:
        names = ", ".join(name for one in TABLES for name in one.extensions)
        raise InputError("is not a table.", f"Give one of {names}, or CoNLL.", file=file.label)
    if own == CONLL and file.extension in (".xml", ".bioc"):
        with file.open_arrow() as stream:
            if b"<collection" in stream.read(1 << 12):
                raise InputError(*formats.BIOC, file=file.label)
    module, name = own.reader.split(":")
    reader: type[Table] = getattr(importlib.import_module(f"{formats.__name__}.{module}"), name)
    table = reader(file, options)
    if own.typed and (paths := options.paths_beside(table.columns)):
        from seqeval_cli.files.formats.nested import TableWithPaths

        table = TableWithPaths(table, paths)
    return _with_json_parsed(table) if own.typed else table


def _with_json_parsed(table: Table) -> Table:
    from seqeval_cli.files.formats.columns import has_json

    if not any(map(has_json, table.schema.types)):
        return table
    from seqeval_cli.files.formats.nested import JsonTypeTable

    return JsonTypeTable(table)


def _partition_key(one: Wanted, shard: Shard) -> str | None:
    """Find the key of the shard's key=value folders that gives this role, if one does."""
    name = one.name.lower() if one.name and one.kind is Kind.FIELD else None
    return next((key for key, _ in reversed(shard.partitions) if key.lower() == name), None)


def _stored(wanted: Sequence[Wanted], shard: Shard) -> list[Wanted]:
    return [one for one in wanted if not _partition_key(one, shard)]


def _other_form(piece: Piece, role: str, span: int) -> InputError:
    lists = piece.spans[role]
    message = f"has spans {'without' if lists.spans.bare[span] else 'with'} offsets, unlike the other spans."
    hint = f"They can mix only where strings are compared, or found in the text with {option('locate', 'once')}."
    return InputError(message, hint, sequence=piece.first + first_of(lists.offsets > span) - 1)


def document_keys(shards: Iterable[Shard]) -> pa.Array:
    """Name each shard's one document by its path, since two folders may each have one of a name."""
    import pyarrow as pa

    from seqeval_cli.files.formats.standoff import document_name

    return pa.array([one.relative[: one.relative.rfind("/") + 1] + document_name(one.file) for one in shards], "string")


@contextmanager
def _placing(origins: Sequence[Origin], first: int) -> Iterator[None]:
    """Readers count sequences from the start of what they read. Here alone, that becomes a place in the input."""
    try:
        yield
    except InputError as error:
        label, row = origins[0]
        if error.sequence is not None:
            label, row = place_among(origins, error.sequence)
            error.row, error.sequence = row, first + error.sequence
        if error.file is None:
            error.file = label
        raise
