"""A CoNLL file's first lines, what a tag looks like among them, and whether the first is a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.conll.lines import bare, split_lines
from seqeval_cli.files.formats.probabilities import STUCK
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import USUAL_KINDS, Kind, ReadOptions
from seqeval_cli.files.storage import File

BOUNDARIES = ("-DOCSTART-", "-X-", "\ufeff-DOCSTART-")  # the last where files with a BOM were joined
MAX_FIELDS = 10_000
NUMBER = re.compile(r"-?[0-9]+")
_SIZE = 200  # token lines
_HEADING = re.compile(  # the name of a column of tags, which no tag set has
    r"(?i)([ux]?pos|tags?|ner|chunk|labels?|gold|true|truth|actual|target|pred|predicted|guess|output|system|[-_](?=\w))+"
)


def column_at(number: str, width: int) -> int | None:
    """From a number from 1, or from -1 backwards."""
    at = int(number) if re.fullmatch(r"[-+]?[0-9]{1,9}", number) else 0
    return (at - 1 if at > 0 else width + at) if 1 <= abs(at) <= width else None


@dataclass(frozen=True)
class TagForms:
    chunk_tag: re.Pattern[str]  # also a declared tag, layers of tags, and a tag with its probability
    prefixed: bool  # false where any word may be a tag
    special: tuple[str, ...]

    @staticmethod
    def of(options: ReadOptions) -> "TagForms":
        typed = r"(.+[-_])?[BIESMLU]|.+-[BIESMLU]\|.+" if options.suffix else r"[BIESMLU]([-_].+)?"
        tags = "|".join([rf"(?i:O(\|.+)?|{typed})", *map(re.escape, options.special)])
        return TagForms(re.compile(f"(?:{tags})(?:{STUCK.pattern})?"), options.prefixed, options.special)

    def is_sure(self, field: str) -> bool:
        """O, a prefix with a type, or a declared tag. A bare I may be a word."""
        if field in self.special:
            return True
        return bool(self.chunk_tag.fullmatch(field)) and (len(field) > 1 or field in "Oo")

    def pattern_of(self, cells: Sequence[str]) -> re.Pattern[str] | None:
        """What most of a column's values look like, if they are tags or ids."""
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
        """A tabbed line that would be short keeps its empty last fields."""
        if len(self.fields) < width <= self.text.count("\t") + 1:
            return list(map(bare, self.text.split("\t")[:width]))
        return self.fields if len(self.fields) == width else None

    def ends_in_tag(self, forms: TagForms) -> bool:
        return len(self.fields) > 1 and bool(forms.chunk_tag.fullmatch(self.fields[-1]))


@dataclass
class Sample:
    tokens: list[Line] = field(default_factory=list)  # or the header, but surely no comment
    hashed: list[Line] = field(default_factory=list)
    unbroken: bool = False  # no sequence ends between its tokens

    @staticmethod
    def width(lines: Sequence[Line]) -> int:
        """The one that most lines can have, and of those the one that most have as they stand."""
        counts = Counter(len(line.fields) for line in lines)
        likely = [width for width, _ in counts.most_common(5)]
        return max(likely, key=lambda width: sum(line.as_wide_as(width) is not None for line in lines))

    def header(self, forms: TagForms, names: Sequence[str], label: str) -> Line | None:
        """`names` are the NAMEs of the columns that are read."""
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
    """Whether it holds a NAME, or starts with a usual name for the text and has no tag where one is read."""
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
    """Whether the first line that is no comment holds this name."""
    for block in line_blocks(file, encoding, 1 << 13):
        for line in block.decode().split("\n"):
            if line.strip() and not line.startswith(("#", *BOUNDARIES)):
                return name in map(bare, line.lower().split("\t" if "\t" in line.rstrip() else None))
    return False
