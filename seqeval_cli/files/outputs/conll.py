"""Writing CoNLL: either new lines, or a copy of the input in which only the tags change."""

import codecs
from collections.abc import Generator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import file_format
from seqeval_cli.files.formats.conll import conllu
from seqeval_cli.files.formats.conll.layout import Layout, read_layout
from seqeval_cli.files.formats.conll.lines import Lines, split_lines
from seqeval_cli.files.formats.text import open_text
from seqeval_cli.files.outputs.rows import Edits, FileWriter, Rows
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.outputs.tables import to_arrow
from seqeval_cli.files.storage import File
from seqeval_cli.sequences import Array, Indices, first_of, offsets_of, runs

_BLOCK = 1 << 19  # characters
# By the codecs that take off a byte order mark: those that keep its order.
_MARKED = {
    "utf-8": ["utf-8"],
    "utf-8-sig": ["utf-8"],
    "utf-16": ["utf-16-le", "utf-16-be"],
    "utf-32": ["utf-32-le", "utf-32-be"],
}


class ConllWriter(FileWriter):
    """Writes the token, gold if it is there, and the tag. Tabs part them, since tokens may hold spaces."""

    _retagger: "Retagger | None" = None
    _begun = False

    def write(self, rows: Rows) -> None:
        if rows.edits is None:
            self._write_lines(rows, rows.primary or "pred")
            return
        self._retagger = self._retagger or Retagger(self.staged)
        self._retagger.write(rows.edits)

    def close(self) -> None:
        if self._retagger:
            self._retagger.close()

    def __exit__(self, *_: object) -> None:
        if self._retagger:
            self._retagger.release()

    def _write_lines(self, rows: Rows, primary: str) -> None:
        label, pred = self.staged.target.label, rows.columns[primary]
        if not pred.lengths.all():
            warn(f"{label}: CoNLL cannot hold empty sequences, so they are left out.")
        if not pred.tokens:
            return
        if rows.tokens is None:
            text = pa.repeat("_", pred.tokens)
        else:
            text = pc.replace_substring_regex(rows.tokens.flatten().fill_null("_"), r"[\t\r\n]", " ")
            if pc.any(pc.match_substring_regex(text, "^(-DOCSTART-|-X-)")).as_py():
                message = "a token starts with -DOCSTART- or -X-, which CoNLL reads as the end of a sequence."
                raise InputError(message, "Write a table instead.", file=label)
        names = [name for name in dict.fromkeys(("gold", primary)) if name in rows.columns]
        tags = [to_arrow(rows.columns[name]).flatten() for name in names]
        fields = pc.binary_join_element_wise(text, *(tag.cast(pa.string()) for tag in tags), "\t")
        last = np.zeros(pred.tokens, np.int8)
        last[pred.offsets[1:][pred.lengths > 0] - 1] = 1
        lines = pc.binary_join_element_wise(fields, pa.array(["\n", "\n\n"]).take(last), "")
        whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
        if not self._begun and text[0].as_py().startswith("\ufeff"):  # a reader takes one off, as the file's own
            self.staged.write_text(codecs.BOM_UTF8)
        self._begun = True
        self.staged.write_text(memoryview(whole[0].as_buffer()))


class Retagger:
    """Takes the edits of one file or more, in order, and writes the files end to end."""

    def __init__(self, staged: Staged) -> None:
        self._staged = staged
        self._copy: _Copy | None = None
        self._tail = b""  # the end of what has been written

    def write(self, edits: Edits) -> None:
        if self._copy is None:
            mark, codec = _mark_and_codec(edits.file, edits.options.encoding)
            self._encoder = None if codec == "utf-8" else codecs.getincrementalencoder(codec)()
            self._copy = _Copy(edits, first=True)
            self._put(mark)
        elif edits.file != self._copy.file:
            self._flush(None)
            shape, self._copy = self._copy.shape, _Copy(edits, first=False)
            if self._copy.shape != shape:
                hint = "Write an output per shard instead, with FOLDER/."
                raise InputError("its columns differ from those of the shard before.", hint, file=edits.file.label)
            newline = b"\r\n" if b"\r\n" in self._tail else b"\n"
            ending = self._tail.replace(b"\r\n", b"\n")
            needed = 1 if self._copy.column is None else 2  # a blank line ends a sequence
            self._put(newline * max(0, needed - (len(ending) - len(ending.rstrip(b"\n")))))
        self._copy.add(edits.changes)
        self._flush(edits.through)

    def close(self) -> None:
        self._flush(None)

    def release(self) -> None:
        if self._copy is not None:
            self._copy.blocks.close()

    def _flush(self, through: int | None) -> None:
        while self._copy is not None and (block := self._copy.next_block(through)) is not None:
            self._put(block)

    def _put(self, text: bytes) -> None:
        self._tail = (self._tail + text[-4096:])[-4096:]
        try:
            self._staged.write_text(text if self._encoder is None else self._encoder.encode(text.decode()))
        except UnicodeEncodeError as error:
            message = f"keeps the input's encoding, which has no {error.object[error.start]!r}."
            raise InputError(message, "Write a table instead.", file=self._staged.target.label) from error


def _mark_and_codec(file: File, encoding: str) -> tuple[bytes, str]:
    """Return the byte order mark that reading takes off, as UTF-8, and the codec that writes the same bytes again."""
    with open_text(file, "latin-1", newline="") as stream:
        start = stream.read(4).encode("latin-1")
    for codec in _MARKED.get(encoding, ()):
        if start.startswith("\ufeff".encode(codec)):
            return codecs.BOM_UTF8, codec
    return b"", _MARKED.get(encoding, [encoding])[0]


def _blocks(file: File, encoding: str, has_ranges: bool) -> Generator[bytes, None, None]:
    """Yield whole lines as UTF-8, with their own line ends."""
    with open_text(file, encoding, newline="") as stream:
        blocks = ((block + stream.readline()).encode() for block in iter(lambda: stream.read(_BLOCK), ""))
        yield from conllu.with_whole_ranges(blocks) if has_ranges else blocks


class _Copy:
    """One file on its way through, a block at a time."""

    def __init__(self, edits: Edits, *, first: bool) -> None:
        self.file, wanted, options = edits.file, edits.wanted, edits.options
        layout = read_layout(self.file, options) if file_format(self.file, options.text_format).positional else None
        self.column = layout.choose([wanted])[wanted] if layout else None  # None: a sequence on each line
        self._layout = layout
        self._key = layout.misc_key(wanted) if layout else None
        self.shape = (layout.width, layout.header, self.column) if layout else None
        self._skipped = layout.header_line if layout and not first else 0  # a header is written once
        self.blocks = _blocks(self.file, options.encoding, bool(layout and layout.conllu))
        self._waiting: tuple[bytes, Array] | None = None  # a block, and where its lines begin
        self._before = 0  # lines
        self._changes = edits.changes[:0]

    def add(self, changes: pa.Table) -> None:
        self._changes = pa.concat_tables([self._changes, changes]).combine_chunks()

    def next_block(self, through: int | None) -> bytes | None:
        """Return the next block with its changes made, or None at the end or if some may be yet to come."""
        if self._waiting is None:
            if not (block := next(self.blocks, b"")):
                if len(self._changes):
                    raise self._changed(self._before)
                return None
            self._waiting = block, _line_starts(block)
        block, heads = self._waiting
        last = self._before + len(heads) - 1
        if through is not None and last > through:
            return None
        count = int(self._changes["line"].to_numpy().searchsorted(last, side="right"))
        changes, self._changes = self._changes[:count], self._changes[count:]
        if count:
            block = _spliced(block, *self._replacements(block, heads, changes))
        if 0 < (line := self._skipped - self._before) < len(heads):  # no token comes before it, so it has not moved
            block = block[: heads[line - 1]] + block[heads[line] :]
        self._waiting, self._before = None, last
        return block

    def _replacements(self, block: bytes, heads: Indices, changes: pa.Table) -> tuple[Indices, Indices, pa.Array]:
        """Return the ranges of bytes to replace, and what goes there."""
        lines = self._split(block)
        if self._layout and self._layout.conllu and self.column is not None:
            changes = self._on_ranges(lines, changes, self._layout, self.column)
        numbers, old, new = changes["line"].to_numpy(), changes["old"].chunk(0), changes["new"].chunk(0)
        rows = numbers - self._before - 1
        columns = changes["token"].to_numpy() if self.column is None else self.column
        if (short := lines.counts[rows] <= columns).any() and self._key is None:
            raise self._changed(int(numbers[first_of(short)]))
        fields = lines.firsts[rows] + columns
        cells, starts = lines.strings(fields), lines.starts[fields] - lines.heads[rows] + heads[rows]
        self._require_one_field(lines, rows, new, numbers)
        # Only the tag changes: not the quotes around it, the confidence after it, or the other keys of MISC.
        if not cells.equals(old):
            key = "" if self._key is None else "".join(f"\\x{{{ord(letter):x}}}" for letter in self._key)
            lead = rf"^(?P<lead>(?:.*?\|)??{key}=)" if key else r'^(?P<lead>[\s\pZ]*"?)'
            starts = starts + pc.binary_length(pc.extract_regex(cells, lead).flatten()[0]).fill_null(0).to_numpy()
            sizes = offsets_of(pc.binary_length(old).to_numpy())
            found = np.frombuffer(block, np.uint8).take(runs(starts, sizes), mode="clip")
            if len(wrong := np.flatnonzero(found != np.frombuffer(_bytes_of(old), np.uint8))):
                raise self._changed(int(numbers[sizes.searchsorted(wrong[0], side="right") - 1]))
        return starts, starts + pc.binary_length(old).to_numpy(), new

    def _on_ranges(self, lines: Lines, changes: pa.Table, layout: Layout, column: int) -> pa.Table:
        """Move the changes of words whose tag stands on their range line to that line."""
        if not (ranges := list(conllu.tagged_ranges(lines, layout, column, self._key))):
            return changes
        first = self._before + 1
        by_line = {change["line"] - first: change for change in changes.to_pylist()}
        for line, tag, words in ranges:
            old = conllu.spread(tag, len(words), layout.forms)
            new = [by_line.pop(word)["new"] if word in by_line else own for word, own in zip(words, old, strict=True)]
            if (whole := conllu.gathered(new, layout.forms)) is None:
                message = f"the words of this range would have the tags {' '.join(new)}, but it has room for one."
                raise InputError(message, "Write a table instead.", file=self.file.label, line=first + line)
            by_line[line] = {"line": first + line, "token": 0, "old": tag, "new": whole}
        return pa.Table.from_pylist([by_line[line] for line in sorted(by_line)], changes.schema)

    def _split(self, block: bytes) -> Lines:
        """Split a block into fields as the reader does, but with every byte in its place."""
        block = block.replace(b"\r\n", b" \n").replace(b"\r", b"\n") if b"\r" in block else block
        block = block.translate(bytes.maketrans(b"\t\v\f", b"   ")) if self.column is None else block
        block = block if block.endswith(b"\n") else block + b"\n"
        return self._layout.split(block) if self._layout else split_lines(block)

    def _require_one_field(self, lines: Lines, rows: Indices, new: pa.Array, numbers: Indices) -> None:
        for tag in new.unique().to_pylist():
            if " " in tag or (self._key and "|" in tag):
                for at in np.flatnonzero(pc.equal(new, tag).to_numpy(zero_copy_only=False)).tolist():
                    if "|" in tag or "\t" not in lines.text(rows[at]).rstrip():
                        message = f"the tag {tag!r} would be read as two."
                        raise InputError(
                            message, f"Use {option('rename')}.", file=self.file.label, line=int(numbers[at])
                        )

    def _changed(self, line: int) -> InputError:
        return InputError(
            "is no longer as it was read.", "Is something writing to it?", file=self.file.label, line=line
        )


def _line_starts(block: bytes) -> Indices:
    """Return where each line starts, and where the block ends. A line ends in LF, CRLF or CR."""
    data = np.frombuffer(block, np.uint8)
    ends = data == ord("\n")
    if b"\r" in block:
        ends[:-1] |= (data[:-1] == ord("\r")) & ~ends[1:]
    ends[-1] = True
    return np.append(0, np.flatnonzero(ends) + 1)


def _bytes_of(strings: pa.Array) -> bytes:
    """Join the strings end to end."""
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(strings)], strings), "")[0].as_buffer())


def _spliced(block: bytes, starts: Indices, ends: Indices, new: pa.Array) -> bytes:
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, ends
    stretches = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
    order = np.arange(len(stretches))
    order[1::2] = len(stretches) + np.arange(len(new))
    return _bytes_of(pa.concat_arrays([stretches, new]).take(order)) + block[ends[-1] :]
