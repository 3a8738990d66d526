"""The first lines of a CoNLL file: what its tags look like, whether it has a header, and which tagger wrote it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats.cells import PROBABILITY
from seqeval_cli.files.formats.conll.lines import bare, split_lines
from seqeval_cli.files.formats.text import line_blocks
from seqeval_cli.files.pieces import USUAL_KINDS, Kind, ReadOptions
from seqeval_cli.files.storage import File

BOUNDARIES = ("-DOCSTART-", "-X-", "\ufeff-DOCSTART-")  # the last where files with a BOM were joined
MAX_FIELDS = 10_000
NUMBER = re.compile(r"-?[0-9]+")
PATH_HEAD = r"# ([0-9]{1,9}) -?[0-9]+(?:\.[0-9]+|(?:\.[0-9]+)?e[-+]?[0-9]+)\s*"  # a path's rank and its score
_SIZE = 200  # token lines
_HEADING = (  # the name of a column of tags, which no tag set has
    r"(?i)([ux]?pos|tags?|ner|chunk|labels?|gold|true|truth|actual|target|pred|predicted|guess|output|system|[-_](?=\w))+"
)


def column_at(number: str, width: int) -> int | None:
    """Turn a column's number, from 1 or from -1 backwards, into its index."""
    at = int(number) if re.fullmatch(r"[-+]?[0-9]{1,9}", number) else 0
    return (at - 1 if at > 0 else width + at) if 1 <= abs(at) <= width else None


class TagForms(NamedTuple):
    """What a tag looks like, under the options given."""

    chunk_tag: re.Pattern[str]  # also a declared tag, layers of tags, and a tag with its probability
    prefixed: bool  # false where any word may be a tag
    special: tuple[str, ...]
    suffix: bool

    @staticmethod
    def of(options: ReadOptions) -> "TagForms":
        typed = r"(.+[-_])?[BIESMLU]|.+-[BIESMLU]\|.+" if options.suffix else r"[BIESMLU]([-_].+)?"
        tags = "|".join([rf"(?i:O(\|.+)?|{typed})", *map(re.escape, options.special)])
        chunk_tag = re.compile(f"(?:{tags})(?:{PROBABILITY.pattern})?")
        return TagForms(chunk_tag, options.prefixed, options.special, options.suffix)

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


class Line(NamedTuple):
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
        first = self.tokens[0].fields if self.tokens else []
        rest = [line.fields for line in self.tokens if not is_header_again(line.fields, first)]
        if first and (_has_usual_names(first, rest, forms) or _heads(first, rest, forms, names)):
            return self.tokens[0]
        for line in self.tokens[1:5]:
            kinds = [kind for field in line.fields if (kind := USUAL_KINDS.get(field.lower()))]
            if len(set(kinds)) == len(kinds) > 1 and _has_usual_names(line.fields, [], forms):
                hint = "Remove what stands above it, or start those lines with #."
                raise InputError("this header is not the first line.", hint, file=label, line=line.number)
        return None

    def global_columns(self) -> list[str] | None:
        """Give the names that CoNLL-U Plus declares in a comment."""
        declared = (re.match(r"# ?global\.columns ?=(.*)", line.text) for line in self.hashed[:1])
        return next((found[1].split() for found in declared if found), None)

    def is_ranked(self) -> bool:
        """Tell whether sequences are headed `# 0 0.93`, and those with a higher number repeat the one before."""
        heads = {line.number + 1: found for line in self.hashed if (found := re.fullmatch(PATH_HEAD, line.text))}
        if not self.tokens or self.tokens[0].number not in heads:
            return False
        paths = [(int(heads[line.number][1]), line.fields[0]) for line in self.tokens if line.number in heads]
        return all(rank == 0 or word == before for (_, before), (rank, word) in pairwise(paths))

    def is_wapiti(self, forms: TagForms) -> bool:
        """Tell whether each line is a line of input, which has spaces and ends in gold's tag, then a tab and more."""
        if not self.tokens or not all(len(line.fields) > 1 and " " in line.fields[0] for line in self.tokens):
            return False
        inputs = [re.findall("[^ ]+", line.fields[0]) for line in self.tokens]
        if len(set(map(len, inputs))) > 1 or len(inputs[0]) < 2:
            return False
        lasts, predicted = [parts[-1] for parts in inputs], {line.fields[1] for line in self.tokens}
        if forms.prefixed and forms.pattern_of(lasts) is forms.chunk_tag:
            return True
        return 2 * sum(last in predicted for last in lasts) > len(lasts)  # ids, or tags without prefixes

    def split_at_spaces(self) -> "Sample":
        def split(line: Line) -> Line:
            text = line.text.replace("\t", " ")
            return Line(line.number, text, list(map(bare, re.findall("[^ ]+", text.rstrip()))))

        return Sample(list(map(split, self.tokens)), list(map(split, self.hashed)), self.unbroken)


def is_header_again(fields: Sequence[str], header: Sequence[str]) -> bool:
    """Tell whether a line repeats the header, perhaps after the byte order mark of a file that was joined on."""
    names = (bare(field.removeprefix("\ufeff")) for field in fields)
    return len(fields) == len(header) and all(map(str.__eq__, names, header))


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
        return not (patterns[at] or re.fullmatch(_HEADING, fields[at]))  # without prefixes, any word may be one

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
