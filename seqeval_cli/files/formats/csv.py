"""CSV files: the header is found, rows are parsed in blocks, and a column gets a type once all its cells are seen.

Every cell is first read as text, so that the token NA and the id 007 stay what they are.
"""

import ast
import contextlib
import csv
import functools
import itertools
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import Place
from seqeval_cli.files.formats.json.parsing import MAX_DEPTH, as_column, decoded, deepest, parse_cells, widened
from seqeval_cli.files.formats.schema import large_paths
from seqeval_cli.files.formats.spans.values import look_like_spans, rough_type, value_at
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import MAX_LINE, MAX_RECORD, open_text, refuse_binary
from seqeval_cli.files.pieces import USUAL_KINDS, ReadOptions
from seqeval_cli.files.storage import File

_SEPARATORS = ",;\t|"
_QUOTING_HINT = 'A cell that holds a quote or a separator goes in quotes, and its own are doubled: "a ""b""".'
_LISTS_HINT = (
    "Write lists as JSON or Python does, whole and of one kind: NumPy's arrays need .tolist(). Or use Parquet."
)

# Leading zeros and very long integers mark an id, which must stay as it is written.
_CELL_TYPES = (
    (pa.int64(), r"-?(0|[1-9][0-9]{0,17})"),
    (pa.float64(), r"(?i)[-+]?(((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)"),
    (pa.bool_(), r"(?i)true|false"),
)
_LIST = r"""^\[\s*([-0-9'"\[\]]|None|null|nan|NaN|inf|[Tt]rue|[Ff]alse|array\(|np\.)"""
_DAMAGED_SPANS = re.compile(r"""\{\s*['"][^:]*:\s*\[|\[\s*(\{|[\[(][^\])]*['"])""")  # how they start
_NUMPY_SCALAR = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|np\.\w+(?=\()""")  # np.float32(0.9)
# A string, a word, or the gap that NumPy leaves where a comma would be.
_LITERAL = re.compile(
    r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|\b(?:None|True|False|nan|inf)\b|(?<=[\w'"\]])\s+(?=[-\w'"\[])"""
)
_MARKED = r"^'('*[-=+@\t\r])"  # text that a spreadsheet would run, behind the ' that stops it
_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}


class CsvTable(Table):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._types: dict[str, pa.DataType] = {}
        self._listing: dict[str, bool | None] = {}  # whether a column's first cells are lists; None if it has none
        with open_text(file, options.encoding, newline="") as stream:
            start = stream.read(MAX_LINE)
        refuse_binary(file, start)
        # A cell's own line ends are kept, since offsets count them; but not where rows end in a bare return.
        self._newline = "" if "\n" in start else None
        start = re.sub("\r\n?", "\n", start)
        self._header_line, self._separator, self._names = _find_header(start.split("\n", 20)[:20], options.group_by)
        self._stored = len(self._names)
        paths = [path for path in options.paths_beside(self._names) if path.partition(".")[0] in self._names]
        self.paths = [
            path for path in paths if any(self._at(block, path).is_valid().true_count for block in self._read())
        ]
        self._names += self.paths
        self._sample = next(self._blocks(), None)
        self.rows = 0 if self._sample is None else None

    @property
    def columns(self) -> list[str]:
        return self._names

    @property
    def schema(self) -> pa.Schema:
        self._survey(self._names)
        return pa.schema([(name, self._types[name]) for name in self._names])

    def type_of(self, column: str, as_tags: bool = False) -> pa.DataType:
        if column not in self._listing:
            columns = (self._cells(block, column) for block in self._sampled_blocks())
            filled = (cells for cells in columns if cells.null_count < len(cells))
            self._listing[column] = next(map(_look_like_lists, filled), None)
        if (lists := self._listing[column]) is None:
            return pa.null()
        if as_tags and not lists:
            return pa.string()
        self._survey([column])
        if lists and self._types[column] == pa.string():
            raise self._unreadable_list(column)
        return self._types[column]

    def holds_spans(self, column: str) -> bool:
        for block in self._sampled_blocks():
            cells = self._cells(block, column).drop_null()
            if len(cells := cells.filter(pc.not_equal(cells, "[]"))):
                first = cells[:9].to_pylist()
                return 2 * sum(map(_looks_like_spans, first)) > len(first)
        return False

    def rough_type(self, column: str) -> pa.DataType:
        def values() -> Iterator[object]:
            for block in self._sampled_blocks():
                for cell in self._cells(block, column).drop_null():
                    yield _value(cell.as_py())

        return rough_type(values())

    def span_batches(
        self, columns: Sequence[str], spans: Collection[str], *, tags: Collection[str], text: Collection[str], skip: int
    ) -> Iterator[pa.RecordBatch]:
        first = skip
        for batch in self._typed(columns, {*tags, *text}, spans, skip):
            for name in spans:
                place = Place(name, first)
                rows = [_span_cell(cell, row, place) for row, cell in enumerate(batch[name].to_pylist())]
                batch = batch.set_column(columns.index(name), name, self.laid_out(rows, name, first))
            yield batch
            first += len(batch)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        return self._typed(columns, {*tags, *text}, (), skip)

    def _typed(
        self, columns: Sequence[str], text: Collection[str], raw: Collection[str], skip: int
    ) -> Iterator[pa.RecordBatch]:
        raw = [*raw, *self.replies]
        spelled = {column: self.type_of(column, True) for column in text if column not in raw} | dict.fromkeys(
            raw, pa.string()
        )
        self._survey([column for column in columns if column not in spelled])
        types = self._types | spelled

        def column(block: pa.RecordBatch, name: str) -> pa.Array | None:
            # Offsets count the spaces that a sequence's text starts with.
            whole = (
                (name.lower() in self.options.text_names or name in self.replies)
                and types[name] == pa.string()
                and not self.options.group_by
            )
            whole |= name in self.unread and types[name] == pa.string()
            return _converted(block[self._names.index(name)] if whole else self._cells(block, name), types[name])

        batches = (
            pa.record_batch([column(block, name) for name in columns], list(columns)) for block in self._blocks()
        )
        return skipping(batches, skip)

    def _cells(self, block: pa.RecordBatch, column: str) -> pa.Array:
        """Get a column's cells without the spaces around them. A cell of only spaces keeps them: it may be a token."""
        cells = block[self._names.index(column)]
        trimmed = pc.ascii_trim_whitespace(cells)
        filled = pc.binary_length(trimmed).cast(pa.bool_())
        return pc.if_else(filled, trimmed, cells) if filled.false_count else trimmed

    def _unreadable_list(self, column: str) -> InputError:
        kind, before = pa.null(), 0

        def is_spoilt(rows: int) -> bool:
            return widened(kind, _type_of_cells(cells[:rows])) in (None, pa.string())

        for cells in (self._cells(block, column) for block in self._blocks()):
            if is_spoilt(len(cells)):
                break
            kind, before = widened(kind, _type_of_cells(cells)), before + len(cells)
        row = bisect_left(range(len(cells)), True, key=is_spoilt)
        message = f"column {column!r} holds lists, but row {before + row} has {cells[row - 1].as_py()!r:.60}."
        return InputError(message, _LISTS_HINT, file=self.file.label)

    def _survey(self, columns: Sequence[str]) -> None:
        """Find these columns' types. One odd cell anywhere makes a column text, so the rest are read to the end."""
        unsettled = {column: pa.null() for column in columns if column not in self._types}
        for block in self._blocks() if unsettled else ():
            for column, kind in unsettled.items():
                found = kind if kind == pa.string() else widened(kind, _type_of_cells(self._cells(block, column)))
                unsettled[column] = pa.string() if found is None else found
            if all(kind == pa.string() for kind in unsettled.values()):
                break
        for column, kind in unsettled.items():  # as an id or a group, 1.10 is not 1.1
            self._types[column] = pa.string() if kind in (pa.float64(), pa.bool_()) and self.is_key(column) else kind
        if self.carrying:
            self._keep_spellings([column for column in unsettled if column.lower() not in self.numbers])

    def _keep_spellings(self, columns: Sequence[str]) -> None:
        """Make text of each carried column that would be written otherwise as numbers or booleans, as 1.10 would."""
        typed = [column for column in columns if self._types[column] in dict(_CELL_TYPES)]
        for block in self._blocks() if typed else ():
            for column in (column for column in typed if self._types[column] != pa.string()):
                cells = self._cells(block, column)
                values = cells.cast(self._types[column])
                self.large.update(large_paths(values, column))
                in_json = values.type != pa.float64() or not pc.is_finite(values).false_count
                if not (in_json and values.cast(pa.string()).equals(cells)):
                    self._types[column] = pa.string()

    def _sampled_blocks(self) -> Iterator[pa.RecordBatch]:
        """Give every block, but read the file again only for those after the first."""
        if self._sample is not None:
            yield self._sample
            yield from itertools.islice(self._blocks(), 1, None)

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        for block in self._read():
            for path in self.paths:
                block = block.append_column(path, self._at(block, path))
            yield block

    def _at(self, block: pa.RecordBatch, path: str) -> pa.Array:
        """Make the cells that a column would have whose name has dots, from the objects in another column's."""
        parent, *keys = path.split(".")
        found = (value_at(_value(cell), keys) for cell in self._cells(block, parent).to_pylist())
        return pa.array(
            [one if isinstance(one, str | None) else json.dumps(one, default=str) for one in found], "string"
        )

    def _read(self) -> Iterator[pa.RecordBatch]:
        with open_text(self.file, self.options.encoding, self._newline) as stream:
            for _ in range(self._header_line):
                stream.readline(MAX_LINE)
            line = self._header_line + 1
            while self._names and (text := stream.read(min(self.options.batch_bytes, MAX_RECORD // 4))):
                text = self._to_end_of_row(text + stream.readline(MAX_RECORD), stream, line)
                if len(block := self._parse(text, line)):
                    yield block
                line += text.count("\n")

    def _to_end_of_row(self, text: str, stream: IO[str], line: int) -> str:
        """Add to `text` as many more lines as its last cell runs over."""
        opening = rf'(?<![^{self._separator}\n])"'  # a quote elsewhere is text, as in 5"
        is_open = text.count('"') % 2 and re.search(opening, re.sub(opening + r'(?:[^"]++|"")*+"', "_", text))
        parts, size, quotes = [text], len(text), int(bool(is_open))
        while parts[-1] and quotes % 2 and size < MAX_RECORD:
            leap = stream.read(1 << 16) if len(parts) > 1000 else ""  # a quote that never closes is soon over
            parts.append(leap + stream.readline(MAX_RECORD))
            size, quotes = size + len(parts[-1]), quotes + parts[-1].count('"')
        if size >= MAX_RECORD:
            message = f"a row from here on has over {MAX_RECORD:,} characters."
            raise InputError(message, _QUOTING_HINT, file=self.file.label, line=line)
        return "".join(parts)

    def _parse(self, text: str, line: int) -> pa.RecordBatch:
        def refused(row: str, message: str) -> InputError:
            lines, row = text.replace("\r\n", "\n"), row.removesuffix("\r")
            before = ("\n" + lines + "\n").find(f"\n{row}\n")
            at = line + lines.count("\n", 0, before if before >= 0 else max(0, lines.find(row)))
            return InputError(message, _QUOTING_HINT, file=self.file.label, line=at)

        ragged = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            ragged.append(row)
            return "error" if row.text.strip(_SEPARATORS + " ") else "skip"

        names = list(map(str, range(self._stored)))
        # pyarrow lets the end of the text close a quote. A last row of our own shows whether one was open.
        encoded = f"{text}\n{self._separator.join(names)}\n".encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(encoded),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(encoded) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid as error:
            if not ragged:
                raise
            row = ragged[-1]
            message = f"{row.text[:80]!r} has {row.actual_columns} cells, but the header has {row.expected_columns}."
            raise refused(row.text.partition("\n")[0], message) from error
        if (last := table[-1][-1].as_py()) != names[-1]:
            raise refused('"' + last.partition("\n")[0], "a quote opens a cell and is never closed.")
        columns = [column.combine_chunks()[:-1] for column in table.columns]
        if self.options.group_by and '"' in text:
            for index, cells in enumerate(columns):
                if len(found := cells.filter(pc.match_substring_regex(cells, self._swallowed_rows(index)))):
                    start = '"' + found[0].as_py().splitlines()[0][:40]
                    raise refused(start, "a lone quote opens a cell that runs over the next rows.")
        filled = functools.reduce(pc.or_, (cells.is_valid() for cells in columns))  # a spreadsheet's blank rows
        return pa.record_batch(columns, names).filter(filled)

    def _swallowed_rows(self, column: int) -> str:
        """Make a pattern for a cell that runs from one token's lone quote, over the end of its row, to another's."""
        cell = f"[^{self._separator}\n]*"
        next_cell = re.escape(self._separator) + cell
        return f"^{cell}{next_cell * (self._stored - 1 - column)}\n(?s:.*\n)?{cell}{next_cell * column}$"


def _find_header(lines: list[str], keys: Sequence[str]) -> tuple[int, str, list[str]]:
    """Find the header's line from 1, its separator and its names. A title may stand above one with a usual name."""
    known = {*USUAL_KINDS, *(key.lower() for key in keys)}
    rows = []
    for number, line in enumerate(lines, 1):
        separator = max(_SEPARATORS, key="".join(line.split('"')[::2]).count)
        names = [
            re.sub(_MARKED, r"\1", name.strip())
            for name in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
        ]
        if any(names):
            rows.append((number, separator, names))

    def score(names: list[str]) -> int:
        return len(known.intersection(name.lower() for name in names))

    sure = (row for row in rows if score(row[2]) > 1)
    below_titles = [row for row in rows if any(row[2][1:])][:1]  # a title fills only the first cell
    likely = (row for row in below_titles if score(row[2]) or not score(rows[0][2]))
    return next(sure, None) or next(likely, rows[0] if rows else (0, ",", []))


# From cells of text to numbers and lists.


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())


def _look_like_lists(cells: pa.Array) -> bool:
    """Tell whether most cells look like lists, so that a damaged one is reported as such."""
    return bool(2 * pc.match_substring_regex(cells, _LIST).true_count > len(cells) - cells.null_count)


def _type_of_cells(cells: pa.Array) -> pa.DataType:
    if not len(cells := cells.drop_null()):
        return pa.null()
    if _all_match(cells, r"(?s)\[.*\]"):
        return pa.string() if (lists := _lists(cells)) is None else lists.type
    return next((kind for kind, pattern in _CELL_TYPES if _all_match(cells, pattern)), pa.string())


def _converted(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Convert cells to this type. Give None if it is a type of lists, and they are not."""
    if pa.types.is_list(kind):
        return _lists(cells, kind)
    if kind == pa.string() and pc.starts_with(cells, "'").true_count:
        return pc.replace_substring_regex(cells, _MARKED, r"\1", max_replacements=1)
    return pa.nulls(len(cells)) if pa.types.is_null(kind) else cells.cast(kind)


def _as_json(literal: re.Match[str]) -> str:
    text = literal[0]
    if text.isspace():
        return ","
    if "\\" in text and not (text[0] == '"' and re.search(r"\\[u/]", text)):
        return json.dumps(ast.literal_eval(text))
    return _WORDS.get(text) or (text if text[0] == '"' else json.dumps(text[1:-1]))


def _lists(cells: pa.Array, kind: pa.DataType | None = None) -> pa.Array | None:
    """Parse cells that hold lists as JSON, Python or NumPy prints them. Give None for other cells."""
    written = cells.fill_null("null").to_pylist()
    text = "\0".join(written)
    if deepest(text.encode()) > MAX_DEPTH:
        return None
    if '"' not in text and "\\" not in text:
        text = text.replace("'", '"')
    if (lists := parse_cells(text.encode().split(b"\0"), kind)) is not None and len(lists) == len(cells):
        return lists
    try:
        return as_column([decoded(_LITERAL.sub(_as_json, cell).encode()) for cell in written], kind)
    except (ValueError, SyntaxError, RecursionError):
        return None


def _looks_like_spans(cell: str) -> bool:
    try:
        return cell.startswith(("[", "{")) and bool(look_like_spans([_span_cell(cell, 0, Place())]))
    except InputError:  # reading it as spans will say what is wrong
        return bool(_DAMAGED_SPANS.match(cell))


def _value(cell: str | None) -> object:
    """Decode a cell that holds a list or an object, and give None for any other."""
    with contextlib.suppress(InputError):
        return _span_cell(cell, 0, Place()) if cell and cell.startswith(("[", "{")) else None
    return None


def _span_cell(cell: str | None, row: int, place: Place) -> object:
    """Decode a cell that is written as JSON, or as Python prints it."""
    if cell is None:
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    try:
        return ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", cell) if "np." in cell else cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise place.error(row, f"holds {cell!r:.60}, not a list of spans.", _LISTS_HINT) from None
