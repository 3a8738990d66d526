"""What a CoNLL file's first lines say of it: its width, its header, and which column holds what."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.formats import CONLLU
from seqeval_cli.files.formats.cells import PROBABILITY
from seqeval_cli.files.formats.conll.lines import Lines, split_lines, tag_key
from seqeval_cli.files.formats.conll.sample import NUMBER, Sample, TagForms, column_at, is_header_again, read_sample
from seqeval_cli.files.formats.spans import part_of
from seqeval_cli.files.pieces import TAGS, USUAL_KINDS, ConllColumns, Kind, ReadOptions, Wanted, find_name, listed
from seqeval_cli.files.storage import File

DECIMAL = r"(?i:[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf))"
_DECIMAL = re.compile(DECIMAL)
_LIKE_GOLD = r"(?i)gold|true|truth|actual|target|expect|^ref"
_LIKE_PRED = r"(?i)pred|guess|infer|^hyp|^sys"
_KEY = r"(?i)sent|seq|doc|id$"
METADATA = re.compile(r"# ?[^\t=]+ = ")  # as in CoNLL-U


@dataclass(frozen=True)
class Layout:
    """What the sample says of the whole file."""

    label: str
    cells: list[tuple[str, ...]]  # of the sampled token lines, by column
    header: list[str] | None
    header_line: int  # from 1; 0 where the names are those of a comment or of another shard
    tabbed: bool
    slots: int  # the fields that the sampled lines have tabs for, of which the last may be empty in all of them
    unbroken: bool  # no sequence ends between the sampled token lines
    conllu: bool
    forms: TagForms
    patterns: list[re.Pattern[str] | None]  # what each column's values look like, if they are tags or ids
    settled: ConllColumns  # for all the shards of the source
    ranked: bool  # a sequence may come several times, each with another path
    wapiti: bool  # tabs part fields, and so do spaces

    @property
    def width(self) -> int:
        return len(self.cells)

    def split(self, block: bytes) -> Lines:
        """Find the fields in a block of this file's lines."""
        return split_lines(block.replace(b"\t", b" ") if self.wapiti else block)

    def conllu_column(self, name: str, usual: int) -> int | None:
        """Find one of CoNLL-U's own columns, which `# global.columns` may have moved or left out."""
        if self.header and not self.header_line:
            return self.header.index(name) if name in self.header else None
        return min(usual, self.width - 1)

    def holds_tags(self, column: int) -> bool:
        """Tell whether a column holds tags with prefixes."""
        return self.patterns[column] is self.forms.chunk_tag

    @cached_property
    def last(self) -> int:
        """The last column that may hold tags: confidences can follow it."""
        if self.settled.echoes:
            return self.width - 2
        last = self.width - 1
        while self.forms.prefixed and last > 0 and self._holds_confidences(last):
            last -= 1
        # CRF++ -v2 follows its prediction with a column for the probability of each tag.
        stuck = [column for column in range(last + 1) if all(map(PROBABILITY.search, self.cells[column]))]
        tags = [{PROBABILITY.sub("", cell) for cell in self.cells[column]} for column in stuck]
        by_tag = len(stuck) > 2 and stuck == list(range(stuck[0], last + 1)) and all(len(own) == 1 for own in tags[1:])
        return stuck[0] if by_tag and len(set.union(*tags[1:])) == len(stuck) - 1 else last

    @property
    def may_echo(self) -> bool:
        """Whether the last column repeats the one before it with a score, as far as the sample shows.

        Unless gold stands before those two, they are gold and a prediction without a mistake.
        """
        if self.width < 4 or (self.holds_tags(self.width - 2) and not self.holds_tags(self.width - 3)):
            return False
        pairs = zip(*self.cells[-2:], strict=True)
        return all(cell.startswith(f"{tag}/") and _DECIMAL.fullmatch(cell, len(tag) + 1) for tag, cell in pairs)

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

    @property
    def words(self) -> int:
        """The column of the tokens, where no usual name shows it."""
        form = self.conllu_column("FORM", 1) if self.conllu and self.header else None
        return int(self.indexed) if form is None else form

    def is_token(self, text: str, fields: list[str], tag_columns: Collection[int]) -> bool:
        """Tell whether a line that starts with `#`, and has the right number of fields, is a token and no comment."""
        if self.conllu and self.indexed:
            return False
        alike = self.tabbed == ("\t" in text)
        if alike and any(self.forms.is_sure(fields[column]) for column in tag_columns):
            return True
        if METADATA.match(text) and "\t" not in text.rstrip():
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
        found = {one: self._named(one) for one in wanted} | self._as_in_other_shards(wanted)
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
            self._warn_of_no_tags(one, chosen[one], set(chosen.values()))
        for one in unnamed:
            taken = {column for other, column in chosen.items() if other.kind is not Kind.TOKENS}
            if one.kind is Kind.TOKENS and self.words not in taken:
                chosen[one] = self.words
            elif one.required and one not in tags:
                raise InputError(
                    f"is read as CoNLL, for its extension, and has no column for {one.role}.",
                    "Give a table or an array.",
                    file=self.label,
                )
        return chosen

    def by_place(self, one: Wanted) -> bool:
        """Tell whether a role's tags are chosen for standing last, and not by any name."""
        return one.kind in TAGS and one.name is None and self._named(one) is None

    def _as_in_other_shards(self, wanted: Sequence[Wanted]) -> dict[Wanted, int]:
        """Find the columns that the header of the source's first shard gave to the roles without a NAME."""
        names, found = dict(self.settled.chosen), {}
        for one in wanted:
            if one.name is None and (name := names.get(one.role)):
                header = self.header or []
                if (own := find_name(self.label, header, name, None, required=False)) is None:
                    hint = f"Its columns are {listed(header)}." if header else f"It has {self.width}, and no header."
                    hint += " If the shards differ on purpose, give a column's number as PATH:NAME."
                    raise InputError(
                        f"has no {one.role} column {name!r}, which other shards have.", hint, file=self.label
                    )
                found[one] = header.index(own)
        return found

    def misc_key(self, one: Wanted) -> str | None:
        """In CoNLL-U, a NAME that is no column is a key of the MISC column."""
        if not self.conllu or one.kind not in TAGS or one.name is None or NUMBER.fullmatch(one.name.lstrip("+")):
            return None
        is_column = one.name.lower() in (name.lower() for name in self.header or ())
        return None if is_column or self.conllu_column("MISC", 9) is None else one.name

    def keys(self, group_by: Sequence[str]) -> dict[str, int]:
        """Find the columns of `group_by`, which take the place of blank lines. Give none unless it has them all."""
        found = {key: self._named(Wanted(key, Kind.FIELD, key, required=False)) for key in group_by}
        keys = {key: column for key, column in found.items() if column is not None}
        return keys if len(keys) == len(found) else {}

    def without_keys(self, group_by: Sequence[str]) -> InputError:
        usual = "Give a name from its header, or a number. Where blank lines end the sequences, leave it out."
        hint = separator_hint(self.cells[0][0] if self.width == 1 else "") or usual
        return InputError(f"has no column for {option('group_by', list(group_by))}.", hint, file=self.label)

    def likely_key(self) -> str | None:
        """Name a column that looks like a key, as in a table that was saved with tabs, and has no blank lines."""
        for column, cells in enumerate(self.cells if self.unbroken else ()):
            name = self.header[column] if self.header else str(column + 1)
            runs = [cell for cell, _ in groupby(filter(None, cells))]
            numbered = not column and self.width > 2 and all(re.search("[0-9]", cell) for cell in runs)
            if (re.search(_KEY, name) or numbered) and 1 < len(runs) == len(set(runs)) < len(cells):
                return name
        return None

    @property
    def may_be_lines(self) -> bool:
        """Whether each line may be a sequence of tags, rather than a token."""
        return not self.header and (all(self.patterns) or (self.unbroken and not self.forms.prefixed))

    @property
    def lines_hint(self) -> str:
        return f"If each line is a sequence of tags, give {self.label}:lines."

    def _named(self, one: Wanted) -> int | None:
        if self.misc_key(one):
            return self.conllu_column("MISC", 9)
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
        if one.kind in (Kind.FIELD, Kind.TEXT):
            hint += f" Nor does a comment `# {one.name} = ...` stand before any sequence."
        elif not self.conllu and any(f"|{one.name}=" in f"|{cell}" for cell in self.cells[-1]):
            hint = "If it is CoNLL-U, end its name in .conllu."
        raise InputError(f"has no column {one.name!r}.", hint, file=self.label)

    def _check_keyed(self, one: Wanted, column: int) -> None:
        """Refuse CoNLL-U's MISC column, which would be scored as so many tags without prefixes."""
        if column < 0 or self.patterns[column]:
            return
        key = tag_key(self.cells[column])
        if not key and not (self.conllu and one.name is None and column == self.conllu_column("MISC", 9)):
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
            words |= bool(re.search(_LIKE_PRED, self.header[gold]) or re.search(_LIKE_GOLD, self.header[pred]))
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

    def has_tags_in(self, column: int) -> bool:
        """Tell whether a column that is not read holds tags with prefixes, and not a few words of one letter."""
        return self.holds_tags(column) and (column > 0 or any("-" in cell for cell in self.cells[0]))

    def may_rival(self, column: int) -> bool:
        """Tell whether an unread column may have chunks. Where tags have no prefixes, any but the words may."""
        if not 0 <= column <= self.last:
            return False
        return self.has_tags_in(column) or not (self.forms.prefixed or self.patterns[column] or column <= self.words)

    def _warn_of_no_tags(self, one: Wanted, column: int, read: set[int]) -> None:
        """Point to the right column before the tags of the wrong one are refused."""
        if self.forms.prefixed and column >= 0 and self.patterns[column] is None:
            for other in range(self.last, -1, -1):
                if other not in read and self.has_tags_in(other):
                    warn(
                        f"{self.label}: column {column + 1} is read as {one.role}, but column {other + 1} holds "
                        f"chunk tags. Name the one that you mean, as in {self.label}:{other + 1}."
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
    conllu, ranked = file.extension in CONLLU.extensions, sample.is_ranked()
    if wapiti := sample.is_wapiti(forms):
        sample = sample.split_at_spaces()
    names = sample.global_columns() if conllu else None
    header = None if names else sample.header(forms, () if conllu else options.names, file.label)
    lines = [line for line in sample.tokens if not (header and is_header_again(line.fields, header.fields))]
    if not (lines := lines or [line for line in sample.hashed if line.ends_in_tag(forms)]):
        return None
    names = header.fields if header else names
    width = len(names) if names else sample.width(lines)
    if not names and len(options.conll.header) == width:  # a file was split, and its header is in the first part
        names = list(options.conll.header)
        lines = [line for line in lines if not is_header_again(line.fields, names)]
    rows = [fields for line in lines if (fields := line.as_wide_as(width))] or [[""] * width]
    cells = list(zip(*rows, strict=True))
    return Layout(
        label=file.label,
        cells=cells,
        header=names,
        header_line=header.number if header else 0,
        tabbed=2 * sum("\t" in line.text.rstrip() for line in sample.tokens or lines) > len(sample.tokens or lines),
        slots=width if names else min(line.text.count("\t") + 1 for line in lines),
        unbroken=sample.unbroken,
        conllu=conllu,
        forms=forms,
        patterns=list(map(forms.pattern_of, cells)),
        settled=options.conll,
        ranked=ranked,
        wapiti=wapiti,
    )
