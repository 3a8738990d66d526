"""What a CoNLL file's first lines say of it: its width, its header, and which column holds what."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from seqeval_cli.errors import Trouble, warn
from seqeval_cli.files.formats.conll.lines import Lines, split_lines
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, Kind, ReadOptions, Wanted, find_name
from seqeval_cli.files.storage import File

BOUNDARIES = ("-DOCSTART-", "-X-", "\ufeff-DOCSTART-")  # the last where files with a BOM were joined
MAX_FIELDS = 10_000
_SAMPLE = 200  # token lines
_PREFIXED = re.compile(r"(?i)O|[BIESMLU](-.+)?")
_SUFFIXED = re.compile(r"(?i)O|(.+-)?[BIESMLU]")
_NUMBER = re.compile(r"-?[0-9]+")
_LIKE_GOLD = re.compile(r"(?i)gold|true|truth|actual|target|expect|^ref")
_LIKE_PRED = re.compile(r"(?i)pred|guess|infer|^hyp|^sys")
_KEY = re.compile(r"(?i)sent|seq|doc|id$")
_METADATA = re.compile(r"# ?[^\t=]+ = ")  # as in CoNLL-U


@dataclass(frozen=True)
class Layout:
    label: str
    cells: list[tuple[str, ...]]  # of the sampled token lines, by column
    header: list[str] | None
    header_line: int  # from 1; 0 without one
    tabbed: bool
    unbroken: bool  # nothing lies between the sampled token lines
    prefixed: bool
    chunk_tag: re.Pattern[str]
    patterns: list[re.Pattern[str] | None]  # what each column's values look like, if they are tags or ids

    @property
    def width(self) -> int:
        return len(self.cells)

    @cached_property
    def _regular(self) -> set[int]:
        """The columns in which a tag is known by its form."""
        return {
            column
            for column, pattern in enumerate(self.patterns)
            if pattern and (self.prefixed or pattern is _NUMBER) and all(map(pattern.fullmatch, self.cells[column]))
        }

    @cached_property
    def indexed(self) -> bool:
        """Whether column 1 counts the tokens."""
        if self.width < 3 or self.patterns[1] is self.chunk_tag:
            return False
        if not all(re.fullmatch(r"[0-9]{1,18}([-.][0-9]+)?", cell) for cell in self.cells[0]):
            return False
        numbers = [int(cell) for cell in self.cells[0] if cell.isdecimal()]
        return all(after in (0, 1, before + 1) for before, after in pairwise(numbers))

    def is_token(self, text: str, fields: list[str], tag_columns: Collection[int]) -> bool:
        """Whether a line that starts with `#`, and has the right number of fields, is a token and no comment."""
        if self.tabbed and _METADATA.match(text) and "\t" not in text.rstrip():
            return False
        for column in tag_columns:
            pattern, field = self.patterns[column], fields[column]
            if (pattern and pattern.fullmatch(field)) or field in self.cells[column]:
                continue
            if column in self._regular:
                return False
            # Any word can be a tag without a prefix, so only the line's form tells.
            if _METADATA.match(text) or self.indexed or self.tabbed != ("\t" in text.rstrip()):
                return False
        return True

    def choose(self, wanted: Sequence[Wanted]) -> dict[Wanted, int]:
        """Each role's column, from 0."""
        found = {one: self._named(one) for one in wanted}
        chosen = {one: column for one, column in found.items() if column is not None}
        unnamed = [one for one in wanted if one not in chosen and one.name is None]
        tags = [one for one in unnamed if one.kind in TAGS]
        both = len({one.kind for one in wanted if one.name is None} & {Kind.GOLD, Kind.PRED}) == 2
        for one in tags:
            chosen[one] = self.width - 1 - (both and one.kind is Kind.GOLD)
        if both and tags:
            self._check_pair({one.kind: chosen[one] for one in wanted if one.name is None and one in chosen})
        for one in tags:
            self._warn_of_neighbours(one, chosen[one], set(chosen.values()))
        for one in unnamed:
            text = int(self.indexed)
            if one.kind is Kind.TEXT and all(chosen[other] != text for other in chosen if other.kind is not Kind.TEXT):
                chosen[one] = text
            elif one.required and one not in tags:
                raise Trouble(
                    f"is read as CoNLL, for its extension, and has no column for {one.role}.",
                    "Give a table or an array.",
                    file=self.label,
                )
        return chosen

    def keys(self, group_by: Sequence[str]) -> dict[str, int]:
        """The columns of --group-by, which then take the place of blank lines. Empty unless it has them all."""
        found = {key: self._named(Wanted(key, Kind.FIELD, key, required=False)) for key in group_by}
        keys = {key: column for key, column in found.items() if column is not None}
        return keys if len(keys) == len(found) else {}

    def without_keys(self, group_by: Sequence[str]) -> Trouble:
        usual = "Give a name from its header, or a number. Where blank lines end the sequences, leave it out."
        hint = separator_hint(self.cells[0][0] if self.width == 1 else "") or usual
        return Trouble(f"has no column for --group-by {' '.join(group_by)}.", hint, file=self.label)

    def warn_of_key(self) -> None:
        """A table saved with tabs has a column where CoNLL has blank lines."""
        for column, cells in enumerate(self.cells if self.unbroken else ()):
            name = self.header[column] if self.header else str(column + 1)
            runs = [cell for cell, _ in groupby(filter(None, cells))]
            numbered = not column and self.width > 2 and all(re.search("[0-9]", cell) for cell in runs)
            if (_KEY.search(name) or numbered) and 1 < len(runs) == len(set(runs)) < len(cells):
                warn(f"{self.label} has no blank lines. If a column tells its sequences apart, give --group-by {name}.")
                return

    def _named(self, one: Wanted) -> int | None:
        if one.name is not None and re.fullmatch(r"[-+]?[0-9]{1,9}", one.name):
            if 1 <= abs(number := int(one.name)) <= self.width:
                return number - 1 if number > 0 else self.width + number
        elif self.header:
            ambiguous_only = one.name is not None and one.required
            name = find_name(self.label, self.header, one.name, one.kind, required=ambiguous_only)
            return None if name is None else self.header.index(name)
        if one.name is None or not one.required:
            return None
        hint = f"Give a number from 1 to {self.width}, or from -1 backwards."
        raise Trouble(f"has no column {one.name!r}.", hint + " It has no header." * (not self.header), file=self.label)

    def _check_pair(self, columns: dict[Kind, int]) -> None:
        gold, pred = columns[Kind.GOLD], columns[Kind.PRED]
        words = gold >= 0 and self.patterns[pred] is self.chunk_tag and self.patterns[gold] is None
        if self.header and gold >= 0:
            kinds = [USUAL_KINDS.get(self.header[column].lower()) for column in (gold, pred)]
            words |= kinds[0] in (Kind.TEXT, Kind.PRED) or kinds[1] in (Kind.TEXT, Kind.GOLD)
            words |= bool(_LIKE_PRED.search(self.header[gold]) or _LIKE_GOLD.search(self.header[pred]))
        elif words and gold > 0:
            words = not any(map(self.chunk_tag.fullmatch, self.cells[gold]))  # else the odd tag is the better report
        if gold < 0 or words:
            raise Trouble(
                "its last two columns are not gold and predicted tags." if self.width > 1 else "has only one column.",
                separator_hint(self.cells[0][0] if self.width == 1 else "")
                or f"Give GOLD and PRED as two sources, each a file or a column such as {self.label}:{self.width}.",
                file=self.label,
            )

    def _warn_of_neighbours(self, one: Wanted, column: int, read: set[int]) -> None:
        for other in (column - 1, column + 1):
            if 0 <= other < self.width and other not in read and self.patterns[other] is self.chunk_tag:
                if other == 0 and not any("-" in cell for cell in self.cells[0]):  # a few one-letter words
                    continue
                warn(
                    f"{self.label}: column {column + 1} is read as {one.role}, but column {other + 1} also holds "
                    f"chunk tags. Name the one that you mean, as in {self.label}:{other + 1}."
                )


def separator_hint(line: str) -> str:
    if line.lstrip().startswith(("{", "[")) and '"' in line:
        return "If this is JSON, end the file's name in .jsonl."
    if re.search(r".[,;|].", line) and "\t" not in line:
        return "Fields split at tabs or spaces. If this is CSV, end the file's name in .csv and give --group-by."
    return ""


def _pattern_of(cells: Sequence[str], chunk_tag: re.Pattern[str]) -> re.Pattern[str] | None:
    counts = Counter(cells)
    for pattern in (chunk_tag, _NUMBER):
        if sum(count for cell, count in counts.items() if pattern.fullmatch(cell)) > 0.6 * len(cells):
            return pattern
    return None


def _is_header(fields: list[str], rest: list[list[str]], chunk_tag: re.Pattern[str]) -> bool:
    kinds = [USUAL_KINDS.get(field.lower()) for field in fields]
    if all(kinds):
        return True
    if not any(kinds) or any(chunk_tag.fullmatch(field) or _NUMBER.fullmatch(field) for field in fields):
        return False
    # Among other names, such as `id` or `pos`: it must be more than a token that happens to be "word" or "label".
    tagged = any(_pattern_of(cells, chunk_tag) for cells in list(zip(*rest, strict=False))[1:])
    return len(set(kinds) - {None}) > 1 or (tagged and all(re.fullmatch(r"[\w #.]*", field) for field in fields))


def _first_lines(file: File, encoding: str) -> tuple[list[tuple[int, str, list[str]]], list[list[str]]]:
    """The number, text and fields of the first lines that are surely tokens, and the fields of the first `#` lines."""
    sure: list[tuple[int, str, list[str]]] = []
    hashed: list[list[str]] = []
    before = 0
    for block in line_blocks(file, encoding, 1 << 13):
        lines: Lines = split_lines(block)
        for line in lines.counts.nonzero()[0].tolist():
            if lines.counts[line] > MAX_FIELDS:
                raise Trouble(f"has over {MAX_FIELDS:,} fields.", file=file.label, line=before + line + 1)
            fields = lines.fields(line)
            if fields[0].startswith("#"):
                hashed += [fields] * (len(hashed) < _SAMPLE)
            elif not fields[0].startswith(BOUNDARIES):
                sure.append((before + line + 1, lines.text(line), fields))
                if len(sure) == _SAMPLE:
                    return sure, hashed
        before += len(lines)
    return sure, hashed


def read_layout(file: File, options: ReadOptions) -> Layout | None:
    """None if the file has no tokens."""
    chunk_tag = _SUFFIXED if options.suffix else _PREFIXED
    sure, hashed = _first_lines(file, options.encoding)
    rows = [fields for _, _, fields in sure]
    header, header_line = None, 0
    if rows and _is_header(rows[0], rows[1:], chunk_tag):
        header, header_line = rows.pop(0), sure[0][0]
    for number, _, fields in sure[1:5] if header is None else ():
        kinds = [kind for field in fields if (kind := USUAL_KINDS.get(field.lower()))]
        if len(set(kinds)) == len(kinds) > 1 and _is_header(fields, [], chunk_tag):
            hint = "Remove what stands above it, or start those lines with #."
            raise Trouble("this header is not the first line.", hint, file=file.label, line=number)
    rows = rows or [fields for fields in hashed if len(fields) > 1 and chunk_tag.fullmatch(fields[-1])]
    if not rows:
        return None
    width = len(header) if header else Counter(map(len, rows)).most_common(1)[0][0]
    rows = [fields for fields in rows if len(fields) == width] or [[""] * width]
    cells = list(zip(*rows, strict=True))
    tabbed = 2 * sum("\t" in text.rstrip() for _, text, _ in sure) > len(sure)
    unbroken = bool(sure) and sure[-1][0] - sure[0][0] < len(sure)
    patterns = [_pattern_of(column, chunk_tag) for column in cells]
    return Layout(file.label, cells, header, header_line, tabbed, unbroken, options.prefixed, chunk_tag, patterns)
