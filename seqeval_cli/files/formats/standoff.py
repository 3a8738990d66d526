"""brat and PubTator, in which a line of text is a span of characters."""

import codecs
import functools
import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.columns import Place, to_numpy
from seqeval_cli.files.formats.spans import MAX_OFFSET, MAX_SPANS, WHOLE_OFFSETS
from seqeval_cli.files.formats.spans.values import decode_spans
from seqeval_cli.files.formats.table import Table, skipping
from seqeval_cli.files.formats.text import MAX_RECORD, open_text, refuse_binary
from seqeval_cli.files.pieces import TAGS, Holding, Kind, Piece, Wanted, refuse_one_for_both
from seqeval_cli.files.storage import File, remote
from seqeval_cli.files.uris import is_remote, split_query
from seqeval_cli.sequences import Column, Spans

_SHORT_TEXT = 1 << 15  # characters
_PARTS = {"start": pa.int64(), "end": pa.int64(), "type": pa.string(), "text": pa.string()}
_BRAT_SPAN = re.compile(r"T\S*\s+([^\t]+?) +([0-9]+ [0-9]+(?: ?; ?[0-9]+ [0-9]+)*)(?:\t(.*)| +(.*))?")
_BRAT_PLAIN = re.compile(r"(T[0-9]+)\t(\S+) ([0-9]{1,9}) ([0-9]{1,9})\t(.+)")  # most lines, which need no checks
# Relations, events, attributes, links, notes and equivalences. Some writers put a space where brat has a tab.
_BRAT_OTHER = re.compile(r"[REAMN]\S*\t|[REAMN][0-9]+ |#|\*\s")
_BRAT_LINK = re.compile(r"N\S*\s+\S+ +(\S+) +([^\t ]+)")  # N1 Reference T1 Wikipedia:534366
_SCORE = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_PUBTATOR_TEXT = re.compile(r"([^\t|]+)\|([ta])\|(.*)")


def _offset(written: str, line: int) -> int:
    if not (written.isascii() and written.isdecimal() and len(written) < 11 and int(written) <= MAX_OFFSET):
        raise InputError(f"this span has the offset {written[:20]!r}.", WHOLE_OFFSETS, line=line)
    return int(written)


@dataclass
class _Document:
    key: str
    text: str | None = None
    spans: list[tuple[int, int, str, str | None, str | None]] = field(default_factory=list)
    gaps: list[list[int] | None] = field(default_factory=list)  # as the column of `Spans`
    links: dict[int, str] = field(default_factory=dict)  # by the span's index, for those that have a field for one
    scores: dict[int, float] = field(default_factory=dict)

    def add(self, start: str, end: str, kind: str, text: str | None, other: str | None, line: int) -> None:
        first, stop = _offset(start, line), _offset(end, line)
        if not kind.strip():
            raise InputError("this span has no type.", line=line)
        if len(self.spans) == MAX_SPANS:
            raise InputError(f"this document has over {MAX_SPANS:,} spans, which is the limit.", line=line)
        self.spans.append((first, stop, kind, text or None, other or None))
        self.gaps.append(None)

    def add_pieces(self, offsets: list[str], kind: str, text: str | None, other: str | None, line: int) -> None:
        """Add one span, given the start and end of each of its pieces. Pieces that overlap are one."""
        written = [_offset(offset, line) for offset in offsets]
        edges: list[int] = []
        for first, stop in sorted(zip(written[::2], written[1::2], strict=True)):
            if stop <= first:
                raise InputError(f"this span's piece from {first} to {stop} does not end after its start.", line=line)
            if edges and first < edges[-1]:
                edges[-1] = max(edges[-1], stop)
            else:
                edges += [first, stop]
        text = text if edges == written else None  # its own text has the pieces as they were written
        self.add(str(edges[0]), str(edges[-1]), kind, text, other, line)
        self.gaps[-1] = [edge - edges[0] for edge in edges[1:-1]] or None


class _StandoffTable(Table):
    """A row for each document: its `id`, its `text` and its `spans`."""

    other_key: str  # for the one more field that the format gives each span

    @abstractmethod
    def _documents(self) -> Iterator[_Document]: ...

    @property
    def schema(self) -> pa.Schema:
        return _schema(self.other_key)

    def batches(
        self, columns: Sequence[str], *, tags: Collection[str] = (), text: Collection[str] = (), skip: int = 0
    ) -> Iterator[pa.RecordBatch]:
        return skipping((batch.select(list(columns)) for batch in self._whole_batches()), skip)

    def holding(self, wanted: Sequence[Wanted]) -> dict[str, Holding]:
        label, chunks = self.file.label, [one for one in wanted if one.kind in TAGS]
        if not self.options.spans:
            raise InputError("holds spans, which this command does not read.", "Make tags with convert.", file=label)
        for one in wanted:
            named = one.kind in TAGS and (one.name or "spans").lower() not in ("spans", "pubtator")
            if named or (one.kind is Kind.FIELD and one.required and one.role != "id"):
                raise InputError(f"has no column {one.name!r}.", "It holds only spans and their text.", file=label)
        refuse_one_for_both(label, {replace(one, name=None): "" for one in chunks})
        return {one.role: Holding.SPANS for one in chunks}

    def pieces(
        self, wanted: Sequence[Wanted], carry: bool = False, skip: int = 0, more: Iterable[Table] = ()
    ) -> Iterator[Piece]:
        roles, first = self.holding(wanted), 0
        for batch in self._whole_batches():
            spans = replace(decode_spans(batch["spans"], Place(None, first), carry=carry), unit="chars")
            spans = replace(spans, spans=spans.spans.with_columns(**self._other_parts(batch, carry)))
            fields = {"key": batch["id"]} | {one.role: batch["id"] for one in wanted if one.role == "id"}
            fields |= {one.role: batch["text"] for one in wanted if one.kind is Kind.TEXT}
            carried = batch.select(["id", "text"]) if carry else None
            by_role = dict.fromkeys(roles, spans)
            yield Piece(self.file.label, first, len(batch), {}, fields=fields, carried=carried, spans=by_role)
            first += len(batch)

    def _other_parts(self, batch: pa.RecordBatch, carry: bool) -> dict[str, Column]:
        """Give those of the columns `gaps`, `score` and `link` that some of these spans have."""
        parts = {name: batch[name].flatten() for name in ("gaps", "score", "link")}
        found = {name: values for name, values in parts.items() if values.null_count < len(values)}
        keys = {"score": "score", "link": "kb_id"} if carry else {}
        others = Spans.of(
            (),
            {key: found[name] for name, key in keys.items() if name in found and key != self.other_key},
            gaps=found.get("gaps"),
            score=to_numpy(found["score"]) if "score" in found else None,
            link=found.get("link") if self.options.style.links else None,
        )
        return dict(others.columns)

    def _whole_batches(self) -> Iterator[pa.RecordBatch]:
        held: list[_Document] = []
        size = 0
        for document in self._documents():
            held.append(document)
            size += 64 + len(document.text or "") + 64 * len(document.spans)
            if size >= self.options.batch_bytes:
                yield _batch(held, self.schema)
                held, size = [], 0
        if held:
            yield _batch(held, self.schema)

    def _lines(self, file: File) -> Iterator[tuple[int, str]]:
        with open_text(file, self.options.encoding) as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD), ""), 1):
                if number == 1:
                    refuse_binary(file, line)
                if len(line) == MAX_RECORD:
                    raise InputError(f"has over {MAX_RECORD:,} characters.", line=number)
                yield number, line.removesuffix("\n").removeprefix("\ufeff")


@functools.cache
def _schema(other_key: str) -> pa.Schema:
    span = pa.struct(_PARTS | {other_key: pa.string()})
    return pa.schema({"id": pa.string(), "text": pa.large_string(), "spans": pa.list_(span)})


def _batch(documents: list[_Document], schema: pa.Schema) -> pa.RecordBatch:
    columns = [each.key for each in documents], [each.text for each in documents], [each.spans for each in documents]
    batch = pa.record_batch(list(map(pa.array, columns, schema.types)), schema=schema)
    links = [list(map(each.links.get, range(len(each.spans)))) for each in documents]
    scores = [list(map(each.scores.get, range(len(each.spans)))) for each in documents]
    batch = batch.append_column("link", pa.array(links, pa.list_(pa.string())))
    batch = batch.append_column("score", pa.array(scores, pa.list_(pa.float64())))
    return batch.append_column("gaps", pa.array([each.gaps for each in documents], pa.list_(pa.list_(pa.int64()))))


class BratTable(_StandoffTable):
    rows, other_key = 1, "id"
    following: Sequence[File] = ()  # are read as its further rows, since a batch costs far more than a small document

    def _documents(self) -> Iterator[_Document]:
        for file in (self.file, *self.following):
            try:
                yield self._document(file)
            except InputError as error:
                error.file = error.file or file.label
                raise

    def _document(self, file: File) -> _Document:
        document = _Document(document_name(file), self._text(file))
        links: dict[str | None, list[str]] = {}  # by the id of their span
        lacking = 0  # the characters of the last span's text that may follow, after a line break in it
        for number, line in self._lines(file):
            if (plain := _BRAT_PLAIN.fullmatch(line)) and len(document.spans) < MAX_SPANS:
                start, end = int(plain[3]), int(plain[4])
                document.spans.append((start, end, plain[2], plain[5], plain[1]))
                document.gaps.append(None)
                lacking = end - start - len(plain[5])
                continue
            is_span = re.match(r"T\S*[0-9]\S*\s|T\S*\t", line)
            is_record = _BRAT_SPAN.fullmatch(line) if is_span else "\t" in line and _BRAT_OTHER.match(line)
            if not is_record and len(line.rstrip()) < lacking:
                start, end, kind, text, own_id = document.spans[-1]
                document.spans[-1] = start, end, kind, text and f"{text}\n{line}", own_id
                lacking -= len(line) + 1
                continue
            lacking = self._add_span(document, line, number) if is_span else 0
            if not (is_span or _BRAT_OTHER.match(line) or not line.strip()):
                hint = "Each line starts with an id such as T1, R1 or A1, and a tab. Is this file what its name says?"
                raise InputError(f"{line[:80]!r} is no record of brat.", hint, line=number)
            if link := _BRAT_LINK.match(line):
                links.setdefault(link[1], []).append(link[2])
        document.links = {at: "|".join(links[span[4]]) for at, span in enumerate(document.spans) if span[4] in links}
        return document

    @staticmethod
    def _add_span(document: _Document, line: str, number: int) -> int:
        """Add the span of a T line, and return by how many characters its text there is too short."""
        if not (found := _BRAT_SPAN.fullmatch(line)):
            hint = "brat writes an id, a tab, the type, the start and the end apart by spaces, a tab and the text."
            raise InputError(f"{line[:80]!r} is not a span.", hint, line=number)
        offsets, text = re.findall("[0-9]+", found[2]), found[3] or found[4]
        if len(offsets) > 2:
            document.add_pieces(offsets, found[1], text, line.split(maxsplit=1)[0], number)
        else:
            document.add(offsets[0], offsets[1], found[1], text, line.split(maxsplit=1)[0], number)
        length = sum(int(end) - int(start) + 1 for start, end in zip(offsets[::2], offsets[1::2], strict=True)) - 1
        return 0 if found.lastindex == 2 else length - len(text or "")

    def _text(self, annotations: File) -> str | None:
        if (file := text_beside(annotations)) is None:
            return None
        with open_text(file, self.options.encoding, newline="") as stream:  # offsets count the text as it is stored
            marked: bool = stream.buffer.peek(3).startswith(codecs.BOM_UTF8)  # type: ignore[attr-defined]
            text = stream.read(_SHORT_TEXT)  # asking for much makes Python set that much aside
            text += stream.read(MAX_RECORD - _SHORT_TEXT) if len(text) == _SHORT_TEXT else ""
        if len(text) == MAX_RECORD:
            raise InputError(f"has over {MAX_RECORD:,} characters.", file=file.label)
        return "\ufeff" * marked + text


def document_name(annotations: File) -> str:
    name = os.path.basename(annotations.label)
    return name[: name.lower().rindex(".ann")]


def text_beside(annotations: File) -> File | None:
    """Find the .txt file beside a brat file, if it has one."""
    bare, query = split_query(annotations.path)
    label = re.sub(r"(?i)\.ann(\.gz|\.zst)?$", ".txt", annotations.label)
    path = re.sub(r"(?i)(\.ann(\.gz|\.zst)?)?$", ".txt", bare, count=1) + query
    if is_remote(path):
        system, inner = remote(path)
        return File(path, label) if system.get_file_info(inner).is_file else None
    # The path of a single file has its links resolved, and they may lead into a cache of nameless blobs.
    return next((File(each, label) for each in (path, label) if os.path.isfile(each)), None)


class PubTatorTable(_StandoffTable):
    other_key = "kb_id"

    def _documents(self) -> Iterator[_Document]:
        document, parts = None, dict[str, str]()
        for number, line in self._lines(self.file):
            if not line.strip():
                continue
            text, fields = _PUBTATOR_TEXT.fullmatch(line), line.split("\t")
            if not text and len(fields) < 4:
                hint = "PubTator has ID|t|title, ID|a|abstract, and then id, start, end, text and type apart by tabs."
                raise InputError(f"{line[:80]!r} is neither a text nor a span.", hint, line=number)
            key = (text[1] if text else fields[0]).strip()
            if document is not None and key != document.key and parts and not text:
                raise InputError(f"this line is of document {key:.40}, but stands under {document.key}.", line=number)
            if document is None or key != document.key or (text and text[2] in parts):
                yield from [document] if document else ()
                document, parts = _Document(key), {}
            if text:
                parts[text[2]] = text[3]
                document.text = f"{parts.get('t', '')} {parts.get('a', '')}"
            elif any(re.fullmatch(r"[-+]?[0-9.]+", offset.strip()) for offset in fields[1:2]) or not fields[1]:
                kind, link, score = [*fields, "", "", ""][4:7]
                if len(fields) > 5:
                    document.links[len(document.spans)] = link.strip()
                if _SCORE.fullmatch(score.strip()):
                    document.scores[len(document.spans)] = float(score)
                document.add(fields[1].strip(), fields[2].strip(), kind, fields[3], link.strip(), number)
        yield from [document] if document else ()
