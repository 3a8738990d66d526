"""What a CoNLL file's first lines say of it: its width, its header, and which column holds what."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats.cells import PROBABILITY
from seqeval_cli.files.formats.conll.lines import bare, split_lines, tag_key
from seqeval_cli.files.formats.spans import part_of
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, Kind, ReadOptions, Wanted, find_name
from seqeval_cli.files.storage import File

BOUNDARIES = ("-DOCSTART-", "-X-", "\ufeff-DOCSTART-")  # the last where files with a BOM were joined
MAX_FIELDS = 10_000
NUMBER = re.compile(r"-?[0-9]+")
_SIZE = 200  # token lines
_HEADING = re.compile(  # the name of a column of tags, which no tag set has
    r"(?i)([ux]?pos|tags?|ner|chunk|labels?|gold|true|truth|actual|target|pred|predicted|guess|output|system|[-_](?=\w))+"
)


def column_at(number: str, width: int) -> int | None:
    """Turn a column's number, from 1 or from -1 backwards, into its index."""
    at = int(number) if re.fullmatch(r"[-+]?[0-9]{1,9}", number) else 0
    return (at - 1 if at > 0 else width + at) if 1 <= abs(at) <= width else None


@dataclass(frozen=True)
class TagForms:
    """What a tag looks like, under the options given."""

    chunk_tag: re.Pattern[str]  # also a declared tag, layers of tags, and a tag with its probability
    prefixed: bool  # false where any word may be a tag
    special: tuple[str, ...]

    @staticmethod
    def of(options: ReadOptions) -> "TagForms":
        typed = r"(.+[-_])?[BIESMLU]|.+-[BIESMLU]\|.+" if options.suffix else r"[BIESMLU]([-_].+)?"
        tags = "|".join([rf"(?i:O(\|.+)?|{typed})", *map(re.escape, options.special)])
        return TagForms(re.compile(f"(?:{tags})(?:{PROBABILITY.pattern})?"), options.prefixed, options.special)

    def is_sure(self, field: str) -> bool:
        """Tell whether it is O, a prefix with a type, or a declared tag. A bare I may be a word."""
        if field in self.special:
            return True
        return bool(self.chunk_tag.fullmatch(field)) and (len(field) > 1 or field in "Oo")

    def pattern_of(self, cells: Sequence[str]) -> re.Pattern[str] | None:
        """Find the pattern that most of a column's values have, if they are tags or ids."""
        counts = Counter(cells)
        for pattern in (self.chunk_tag, NUMBER):
            if sum(count for cell, count in counts.items() if pattern.fullmatch(cell)) > 0.6 * len(cells):
                return pattern
        return None


@dataclass(frozen=True)
class Line:
    number: int  # from 1
    text: str
    fields: list[str]

    def as_wide_as(self, width: int) -> list[str] | None:
        """Give its fields if it has so many. A tabbed line that would be short keeps its empty last fields."""
        if len(self.fields) < width <= self.text.count("\t") + 1:
            return list(map(bare, self.text.split("\t")[:width]))
        return self.fields if len(self.fields) == width else None

    def ends_in_tag(self, forms: TagForms) -> bool:
        return len(self.fields) > 1 and bool(forms.chunk_tag.fullmatch(self.fields[-1]))


@dataclass
class Sample:
    """A file's first lines."""

    tokens: list[Line] = field(default_factory=list)  # or the header, but surely no comment
    hashed: list[Line] = field(default_factory=list)
    unbroken: bool = False  # no sequence ends between its tokens

    @staticmethod
    def width(lines: Sequence[Line]) -> int:
        """Find the width that most lines can have, and of those the one that most have as they stand."""
        counts = Counter(len(line.fields) for line in lines)
        likely = [width for width, _ in counts.most_common(5)]
        return max(likely, key=lambda width: sum(line.as_wide_as(width) is not None for line in lines))

    def header(self, forms: TagForms, names: Sequence[str], label: str) -> Line | None:
        """Find the header, if there is one. `names` are the NAMEs of the columns that are read."""
        rows = [line.fields for line in self.tokens]
        if rows and (_has_usual_names(rows[0], rows[1:], forms) or _heads(rows[0], rows[1:], forms, names)):
            return self.tokens[0]
        for line in self.tokens[1:5]:
            kinds = [kind for field in line.fields if (kind := USUAL_KINDS.get(field.lower()))]
            if len(set(kinds)) == len(kinds) > 1 and _has_usual_names(line.fields, [], forms):
                hint = "Remove what stands above it, or start those lines with #."
                raise InputError("this header is not the first line.", hint, file=label, line=line.number)
        return None


def _has_usual_names(fields: list[str], rest: list[list[str]], forms: TagForms) -> bool:
    kinds = [USUAL_KINDS.get(field.lower()) for field in fields]
    if all(kinds):
        return True
    if not any(kinds) or any(forms.chunk_tag.fullmatch(field) or NUMBER.fullmatch(field) for field in fields):
        return False
    # Among other names, such as `id` or `pos`: it must be more than a token that happens to be "word" or "label".
    tagged = any(map(forms.pattern_of, list(zip(*rest, strict=False))[1:]))
    return len(set(kinds) - {None}) > 1 or (tagged and all(re.fullmatch(r"[\w #.]*", field) for field in fields))


def _heads(fields: list[str], rest: list[list[str]], forms: TagForms, names: Sequence[str]) -> bool:
    """Tell whether a line holds a NAME, or starts with a usual name for the text and has no tag where one is read."""
    own = {field.lower() for field in fields}
    if any(name.strip().lower() in own and not NUMBER.fullmatch(name) for name in names):
        return True
    if USUAL_KINDS.get(fields[0].lower()) is not Kind.TOKENS:
        return False
    columns = [[row[at] for row in rest if at < len(row)] for at in range(len(fields))]
    patterns = list(map(forms.pattern_of, columns))
    read = [at for name in names if (at := column_at(name, len(fields))) is not None]
    read = read or [at for at in range(1, len(fields)) if patterns[at]] or [len(fields) - 1]

    def is_tag(at: int) -> bool:
        if fields[at] in columns[at] or forms.chunk_tag.fullmatch(fields[at]) or NUMBER.fullmatch(fields[at]):
            return True
        return not (patterns[at] or _HEADING.fullmatch(fields[at]))  # without prefixes, any word may be one

    return not any(map(is_tag, read))


def read_sample(file: File, encoding: str) -> Sample:
    sample, before, ended = Sample(), 0, False
    for block in line_blocks(file, encoding, 1 << 13):
        lines = split_lines(block)
        for index, count in enumerate(lines.counts.tolist()):
            if count > MAX_FIELDS:
                hint = f"If each line is a sequence of tags, give {file.label}:lines."
                raise InputError(f"has over {MAX_FIELDS:,} fields.", hint, file=file.label, line=before + index + 1)
            fields = lines.fields(index) if count else []
            if not fields or fields[0].startswith(BOUNDARIES):
                ended = True
            elif not fields[0].startswith("#"):
                sample.unbroken, ended = not sample.tokens or (sample.unbroken and not ended), False
                sample.tokens.append(Line(before + index + 1, lines.text(index), fields))
                if len(sample.tokens) == _SIZE:
                    return sample
            elif len(sample.hashed) < _SIZE:
                sample.hashed.append(Line(before + index + 1, lines.text(index), fields))
        before += len(lines)
    return sample


def has_heading(file: File, encoding: str, name: str) -> bool:
    """Tell whether the first line that is no comment holds this name."""
    for block in line_blocks(file, encoding, 1 << 13):
        for line in block.decode().split("\n"):
            if line.strip() and not line.startswith(("#", *BOUNDARIES)):
                fields = line.lower().split("\t" if "\t" in line.rstrip() else None)
                return "|t|" not in fields[0] and name in map(bare, fields)  # a PubTator title may have any word
    return False


_DECIMAL = re.compile(r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf)")
_LIKE_GOLD = re.compile(r"(?i)gold|true|truth|actual|target|expect|^ref")
_LIKE_PRED = re.compile(r"(?i)pred|guess|infer|^hyp|^sys")
_KEY = re.compile(r"(?i)sent|seq|doc|id$")
_METADATA = re.compile(r"# ?[^\t=]+ = ")  # as in CoNLL-U


@dataclass(frozen=True)
class Layout:
    """What the sample says of the whole file."""

    label: str
    cells: list[tuple[str, ...]]  # of the sampled token lines, by column
    header: list[str] | None
    header_line: int  # from 1; 0 without one
    tabbed: bool
    slots: int  # the fields that the sampled lines have tabs for, of which the last may be empty in all of them
    unbroken: bool  # no sequence ends between the sampled token lines
    conllu: bool
    forms: TagForms
    patterns: list[re.Pattern[str] | None]  # what each column's values look like, if they are tags or ids

    @property
    def width(self) -> int:
        return len(self.cells)

    def holds_tags(self, column: int) -> bool:
        """Tell whether a column holds tags with prefixes."""
        return self.patterns[column] is self.forms.chunk_tag

    @cached_property
    def last(self) -> int:
        """The last column that may hold tags: confidences can follow it."""
        last = self.width - 1
        while self.forms.prefixed and last > 0 and self._holds_confidences(last):
            last -= 1
        # CRF++ -v2 follows its prediction with a column for the probability of each tag.
        stuck = [column for column in range(last + 1) if all(map(PROBABILITY.search, self.cells[column]))]
        tags = [{PROBABILITY.sub("", cell) for cell in self.cells[column]} for column in stuck]
        by_tag = len(stuck) > 2 and stuck == list(range(stuck[0], last + 1)) and all(len(own) == 1 for own in tags[1:])
        return stuck[0] if by_tag and len(set.union(*tags[1:])) == len(stuck) - 1 else last

    def _holds_confidences(self, column: int) -> bool:
        filled = list(filter(None, self.cells[column]))
        if not all(map(_DECIMAL.fullmatch, filled)) or not any("." in cell for cell in filled):
            return False
        if column > 1 and self.holds_tags(column - 1) and self.holds_tags(column - 2) and {*filled} <= {"0.0", "1.0"}:
            return True
        # pandas writes the ids of a column that has a gap as 3.0, and those are tags.
        return not all(re.fullmatch(r"-?[0-9]+\.0", cell) for cell in filled) or set(filled) == {"1.0"}

    @cached_property
    def _regular(self) -> set[int]:
        """The columns in which a tag is known by its form."""
        known = {at: own for at, own in enumerate(self.patterns) if own and (self.forms.prefixed or own is NUMBER)}
        return {column for column, pattern in known.items() if all(map(pattern.fullmatch, self.cells[column]))}

    @cached_property
    def indexed(self) -> bool:
        """Whether column 1 counts the tokens."""
        if self.width < 3 or self.holds_tags(1):
            return False
        if not all(re.fullmatch(r"[0-9]{1,18}([-.][0-9]+)?", cell) for cell in self.cells[0]):
            return False
        numbers = [int(cell) for cell in self.cells[0] if cell.isdecimal()]
        return self.conllu or all(after in (0, 1, before + 1) for before, after in pairwise(numbers))

    def is_token(self, text: str, fields: list[str], tag_columns: Collection[int]) -> bool:
        """Tell whether a line that starts with `#`, and has the right number of fields, is a token and no comment."""
        if self.conllu and self.indexed:
            return False
        alike = self.tabbed == ("\t" in text)
        if alike and any(self.forms.is_sure(fields[column]) for column in tag_columns):
            return True
        if _METADATA.match(text) and "\t" not in text.rstrip():
            return False
        for column in tag_columns if alike else {*tag_columns, *filter(self.holds_tags, range(self.width))}:
            pattern, field = self.patterns[column], fields[column]
            if field in self.cells[column] or self.forms.is_sure(field):
                continue
            if pattern and pattern.fullmatch(field) and not self._has_only_types(column):
                continue
            # Any word can be a tag without a prefix, so only the line's form tells.
            if column in self._regular or self.indexed or not alike:
                return False
        return True

    def _has_only_types(self, column: int) -> bool:
        """Tell whether all of a column's chunks have types, so that a bare I or B is a word."""
        return all(map(self.forms.is_sure, self.cells[column])) and max(map(len, self.cells[column])) > 1

    def choose(self, wanted: Sequence[Wanted]) -> dict[Wanted, int]:
        """Choose each role's column, counted from 0."""
        found = {one: self._named(one) for one in wanted}
        chosen = {one: column for one, column in found.items() if column is not None}
        unnamed = [one for one in wanted if one not in chosen and one.name is None]
        tags = [one for one in unnamed if one.kind in TAGS]
        both = len({one.kind for one in wanted if one.name is None} & {Kind.GOLD, Kind.PRED}) == 2
        for one in tags:
            chosen[one] = self.last - (both and one.kind is Kind.GOLD)
        for one, column in chosen.items():
            if one.kind in TAGS and not self.misc_key(one):
                self._check_keyed(one, column)
        if both and tags:
            self._check_pair({one.kind: chosen[one] for one in wanted if one.name is None and one in chosen})
        for one in tags:
            self._warn_of_neighbours(one, chosen[one], set(chosen.values()))
        for one in unnamed:
            taken = {column for other, column in chosen.items() if other.kind is not Kind.TOKENS}
            if one.kind is Kind.TOKENS and int(self.indexed) not in taken:
                chosen[one] = int(self.indexed)
            elif one.required and one not in tags:
                raise InputError(
                    f"is read as CoNLL, for its extension, and has no column for {one.role}.",
                    "Give a table or an array.",
                    file=self.label,
                )
        return chosen

    def misc_key(self, one: Wanted) -> str | None:
        """In CoNLL-U, a NAME that is no column is a key of the MISC column."""
        if not self.conllu or one.kind not in TAGS or one.name is None or NUMBER.fullmatch(one.name.lstrip("+")):
            return None
        return None if one.name.lower() in (name.lower() for name in self.header or ()) else one.name

    def keys(self, group_by: Sequence[str]) -> dict[str, int]:
        """Find the columns of `group_by`, which take the place of blank lines. Give none unless it has them all."""
        found = {key: self._named(Wanted(key, Kind.FIELD, key, required=False)) for key in group_by}
        keys = {key: column for key, column in found.items() if column is not None}
        return keys if len(keys) == len(found) else {}

    def without_keys(self, group_by: Sequence[str]) -> InputError:
        usual = "Give a name from its header, or a number. Where blank lines end the sequences, leave it out."
        hint = separator_hint(self.cells[0][0] if self.width == 1 else "") or usual
        return InputError(f"has no column for {option('group_by', list(group_by))}.", hint, file=self.label)

    def warn_of_key(self) -> None:
        """Warn of a table that was saved with tabs, and so has a key column where CoNLL has blank lines."""
        for column, cells in enumerate(self.cells if self.unbroken else ()):
            name = self.header[column] if self.header else str(column + 1)
            runs = [cell for cell, _ in groupby(filter(None, cells))]
            numbered = not column and self.width > 2 and all(re.search("[0-9]", cell) for cell in runs)
            if (_KEY.search(name) or numbered) and 1 < len(runs) == len(set(runs)) < len(cells):
                hint = f"If a column tells its sequences apart, give {option('group_by', name)}."
                warn(f"{self.label} has no blank lines. {hint}")
                return

    @property
    def may_be_lines(self) -> bool:
        """Whether each line may be a sequence of tags, rather than a token."""
        return not self.header and (all(self.patterns) or (self.unbroken and not self.forms.prefixed))

    @property
    def lines_hint(self) -> str:
        return f"If each line is a sequence of tags, give {self.label}:lines."

    def _named(self, one: Wanted) -> int | None:
        if self.misc_key(one):
            return min(9, self.width - 1)
        if one.name is not None and NUMBER.fullmatch(one.name.lstrip("+")):
            if (column := column_at(one.name, self.width)) is not None:
                return column
        elif self.header:
            ambiguous_only = one.name is not None and one.required
            name = find_name(self.label, self.header, one.name, one.kind, required=ambiguous_only)
            return None if name is None else self.header.index(name)
        if one.name is None or not one.required:
            return None
        hint = f"Give a number from 1 to {self.width}, or from -1 backwards." + " It has no header." * (not self.header)
        if not self.conllu and any(f"|{one.name}=" in f"|{cell}" for cell in self.cells[-1]):
            hint = "If it is CoNLL-U, end its name in .conllu."
        raise InputError(f"has no column {one.name!r}.", hint, file=self.label)

    def _check_keyed(self, one: Wanted, column: int) -> None:
        """Refuse CoNLL-U's MISC column, which would be scored as so many tags without prefixes."""
        if column < 0 or self.patterns[column]:
            return
        key = tag_key(self.cells[column])
        if not key and not (self.conllu and one.name is None and column == 9):
            return
        path = self.label if self.conllu else "NAME.conllu"
        hint = f"To read the tags under a key, {'give' if self.conllu else 'rename it and give'} {path}:{key or 'KEY'}."
        message = f"column {column + 1} is CoNLL-U's MISC, which holds keys and values."
        if one.name is None or self.forms.prefixed:
            raise InputError(message, f"{hint} For another column, give its number.", file=self.label)
        warn(f"{self.label}: {message} Each cell is read whole. {hint}")

    def _check_pair(self, columns: dict[Kind, int]) -> None:
        gold, pred = columns[Kind.GOLD], columns[Kind.PRED]
        words = gold >= 0 and self.holds_tags(pred) and self.patterns[gold] is None
        if self.header and gold >= 0:
            kinds = [USUAL_KINDS.get(self.header[column].lower()) for column in (gold, pred)]
            words |= kinds[0] in (Kind.TOKENS, Kind.PRED) or kinds[1] in (Kind.TOKENS, Kind.GOLD)
            words |= bool(_LIKE_PRED.search(self.header[gold]) or _LIKE_GOLD.search(self.header[pred]))
        elif words and gold > 0:
            words = not any(map(self.forms.chunk_tag.fullmatch, self.cells[gold]))  # else the odd tag says more
        if gold < 0 or words:
            column = f"{self.label}:{self.last + 1}"
            raise InputError(
                "its last two columns are not gold and predicted tags." if self.width > 1 else "has only one column.",
                separator_hint(self.cells[0][0] if self.width == 1 else "")
                or f"Give GOLD and PRED as two sources, each a file or a column such as {column}.",
                file=self.label,
            )

    def _warn_of_neighbours(self, one: Wanted, column: int, read: set[int]) -> None:
        tagless = self.forms.prefixed and column >= 0 and self.patterns[column] is None
        for other in range(self.last, -1, -1) if tagless else (column - 1, column + 1):
            if 0 <= other <= self.last and other not in read and self.holds_tags(other):
                if other == 0 and not any("-" in cell for cell in self.cells[0]):  # a few one-letter words
                    continue
                holds = "holds" if tagless else "also holds"
                lines = f" {self.lines_hint}" if self.may_be_lines and self.unbroken else ""
                warn(
                    f"{self.label}: column {column + 1} is read as {one.role}, but column {other + 1} {holds} "
                    f"chunk tags. Name the one that you mean, as in {self.label}:{other + 1}.{lines}"
                )


def separator_hint(line: str) -> str:
    if line.lstrip().startswith(("{", "[")) and '"' in line:
        return "If this is JSON, end the file's name in .jsonl."
    if re.search(r".[,;|].", line) and "\t" not in line:
        return f"Fields split at tabs or spaces. If this is CSV, end its name in .csv and give {option('group_by')}."
    return ""


def _refuse_spans(sample: Sample, forms: TagForms, label: str, wanted: bool) -> None:
    """Refuse files of spans that go by a name for CoNLL. Unless spans are `wanted`, a table's types may be tags."""
    if re.match(r"[^\s|]+\|t\|", sample.tokens[0].text):
        raise InputError("starts like PubTator, not CoNLL.", f"Give {label}:pubtator.", file=label)
    if re.match(r"T[0-9]+\t\S+ [0-9]+ [0-9;]+[^\t]*\t", sample.tokens[0].text):
        raise InputError("starts like brat's annotations, not CoNLL.", "End its name in .ann.", file=label)
    parts = list(map(part_of, sample.tokens[0].fields))
    if wanted and forms.prefixed and {"start", "end", "type"} <= set(parts) and sample.unbroken:
        at = parts.index("type")
        types = [line.fields[at] for line in sample.tokens[1:] if at < len(line.fields)]
        columns = zip(*(line.fields for line in sample.tokens[1:]), strict=False)
        if types and not forms.pattern_of(types) and forms.chunk_tag not in map(forms.pattern_of, columns):
            raise InputError("seems to have a row for each span, and is no CoNLL.", "End its name in .csv.", file=label)


def read_layout(file: File, options: ReadOptions) -> Layout | None:
    """Read the layout from the file's first lines. Give None if it has no tokens."""
    forms, sample = TagForms.of(options), read_sample(file, options.encoding)
    if sample.tokens:
        _refuse_spans(sample, forms, file.label, options.spans)
    conllu = file.extension == ".conllu"
    header = sample.header(forms, () if conllu else options.names, file.label)
    lines = sample.tokens[bool(header) :] or [line for line in sample.hashed if line.ends_in_tag(forms)]
    if not lines:
        return None
    width = len(header.fields) if header else sample.width(lines)
    rows = [fields for line in lines if (fields := line.as_wide_as(width))] or [[""] * width]
    cells = list(zip(*rows, strict=True))
    tabbed = 2 * sum("\t" in line.text.rstrip() for line in sample.tokens or lines) > len(sample.tokens or lines)
    patterns = list(map(forms.pattern_of, cells))
    names, number = (header.fields, header.number) if header else (None, 0)
    slots = width if header else min(line.text.count("\t") + 1 for line in lines)
    return Layout(file.label, cells, names, number, tabbed, slots, sample.unbroken, conllu, forms, patterns)
