"""validate: what a corpus holds, which schemes it fits, and where its tags are ill formed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.counts import LENGTHS
from seqeval_cli.chunks.discontinuous import count_entangled
from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import judge_prefixes, layers_of, tag_table
from seqeval_cli.chunks.tags import PREFIXED, Encoder, entangled, lenient_chunks
from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.commands.corpus import ROLE, CorpusRequest, lines_of, reads_lines
from seqeval_cli.devices import Device
from seqeval_cli.errors import option, warn
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.tables import to_python
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.options.chunks import ValidateOptions
from seqeval_cli.records import HIDDEN, NULLABLE, Record, Sum, plus
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Array, Column, Spans

LISTED = 100  # problems in the JSON
_MOST_STRINGS = 2_000  # kept in a total, so that memory stays flat


@dataclass(frozen=True)
class Census:
    """Counts by type, of the chunks' lengths and strings. Only tables show them."""

    lengths: dict[str, dict[str, int]] = field(default_factory=dict)
    strings: dict[str, dict[str, int]] = field(default_factory=dict)
    pruned: bool = False  # rare strings were dropped
    inexact: bool = False  # and more were counted afterwards, so a string's count may be too low

    @classmethod
    def of(cls, frame: Frame, chunks: Spans) -> "Census":
        strings = frame.short_strings(chunks)
        measurable = not strings.null_count or (frame.unit == "tokens" and chunks.located)
        unaligned = any(side.unaligned.count for side in frame.suspicions.sides.values())  # which is warned of
        if not measurable or unaligned or not len(chunks):
            return cls()
        bins = np.minimum(frame.lengths(chunks), len(LENGTHS)) - 1
        lengths, _ = _commonest(chunks.names, chunks.types, bins, pa.array(LENGTHS))
        if strings.null_count:
            return cls(lengths)
        coded = strings.dictionary_encode()
        return cls(lengths, *_commonest(chunks.names, chunks.types, coded.indices.to_numpy(), coded.dictionary))

    def __add__(self, later: "Census") -> "Census":
        if not (self.lengths and later.lengths):
            return self if self.lengths else later
        lengths, strings = plus(self.lengths, later.lengths), plus(self.strings, later.strings)
        if crowded := sum(map(len, strings.values())) > 2 * _MOST_STRINGS:
            strings = {name: dict(Counter(own).most_common(_share(len(strings)))) for name, own in strings.items()}
        inexact = self.pruned or later.pruned
        return Census(lengths, strings, inexact or crowded, inexact)


def _share(types: int) -> int:
    """Each type has its own, so that a rare one keeps some strings too."""
    return max(_MOST_STRINGS // types, 3)


def _commonest(
    names: Sequence[str], types: Array, codes: Array, values: pa.Array
) -> tuple[dict[str, dict[str, int]], bool]:
    """By type, the counts of its commonest `values[codes]`; and whether any were left out."""
    keys, counts = np.unique(types * len(values) + codes, return_counts=True)
    types, codes = np.divmod(keys, len(values))
    ranks = np.arange(len(types)) - types.searchsorted(types)
    top = np.lexsort((-counts, types))[ranks < _share(len(np.unique(types)))]
    found: dict[str, dict[str, int]] = {}
    for number, value, count in zip(
        types[top].tolist(), values.take(codes[top]).tolist(), counts[top].tolist(), strict=True
    ):
        found.setdefault(names[number], {})[value] = count
    return found, len(top) < len(keys)


@dataclass(frozen=True)
class ValidateResult(Record):
    sequences: int
    tokens: int | None = field(metadata=NULLABLE)
    chunks: int
    types: dict[str, int]
    schemes: list[str] | None = None
    overlapping: int | None = None
    ill_formed: int | None = None
    problems: list[dict[str, Any]] | None = None
    absent: int | None = None  # strings without a place, which are left out
    replies: Mapping[str, int] | None = None
    census: Census = field(default_factory=Census, metadata=HIDDEN, repr=False)
    all_problems: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # for Python
    skipped: int | None = None  # rows

    @property
    def valid(self) -> bool:
        """What the exit status says."""
        return self.schemes != [] if self.ill_formed is None else not self.ill_formed


class ValidateRequest(ValidateOptions, CorpusRequest[list[ValidateResult]]):
    """It gives a result for each source."""

    def accepts(self, found: list[ValidateResult]) -> bool:
        return all(result.valid for result in found)

    @property
    def takes_census(self) -> bool:
        """What a folder stores may be drawn by a run that resumes it."""
        return self.printed_format != "json" or bool(self.output and self.output.is_folder)

    def compute(self, resources: Resources) -> list[ValidateResult]:
        outputs = {"output": self.output.open(TABLES)} if self.output else {}
        # All sources share one table of problems, and so its columns.
        lines = any(reads_lines(source) for source in self.source)
        shards = any(len(source.shards) > 1 for source in self.source)
        results = []
        for source in self.source:
            batches = Batches.of(replace(self.inputs(source), tokens=self.takes_census or bool(self.scheme)), resources)
            spans, label = bool(batches.plan.holds_spans), str(source) if len(self.source) > 1 else None
            if spans and self.scheme:
                warn(f"{source} holds spans, which no {option('scheme')} judges.")
            job = ValidateJob(self.detached(), spans, label, lines, lines and shards)
            total = fold(job, batches, resources, outputs, partial(self._judge, source=source))
            results.append(replace(job.result(total), skipped=batches.skipped))
        return results

    def _judge(self, total: "ValidateTotal", source: Source) -> None:
        self.judge_strings(total.strings, source)
        total.suspicions.judge({ROLE: str(source)})
        judge_prefixes(self.scheme, total.types, str(source))


@dataclass(frozen=True)
class ValidateTotal(Sum):
    sequences: int = 0
    tokens: int | None = None
    types: dict[str, int] = field(default_factory=dict)
    schemes: tuple[str, ...] = PREFIXED
    overlapping: int = 0
    ill_formed: int = 0
    problems: list[dict[str, Any]] = field(default_factory=list)
    census: Census = field(default_factory=Census)
    suspicions: SuspiciousOffsets = field(default_factory=SuspiciousOffsets)
    strings: dict[str, int] = field(default_factory=dict)  # the sums of `with_places`

    def __add__(self, later: "ValidateTotal") -> "ValidateTotal":
        total, schemes = super().__add__(later), tuple(scheme for scheme in self.schemes if scheme in later.schemes)
        return replace(total, schemes=schemes, problems=total.problems[:LISTED])


@dataclass(frozen=True)
class ValidateJob(Job[ValidateTotal]):
    command = "validate"

    request: ValidateRequest  # detached
    spans: bool
    source: str | None  # named in the rows of -o, where several sources share them
    lines: bool  # those rows have a line
    files: bool  # and the shard that it is in

    def settings(self) -> dict[str, object]:
        return self.request.settings()

    @property
    def numbers_rows(self) -> bool:
        return self.request.output is not None

    def working_bytes(self, batch: Batch) -> int:
        return 200 * batch.token_count + 20 * batch.nbytes * self.spans

    def nothing(self) -> ValidateTotal:
        return ValidateTotal()

    def run(self, batch: Batch, device: Device) -> tuple[ValidateTotal, dict[str, Rows]]:
        total = ValidateTotal(len(batch), batch.token_count if batch.has_tokens else None)
        if self.spans:
            frame = self.request.frame(batch, Rules().read_spans(batch.spans[ROLE]))
            chunks, strings = self.request.with_places(batch, frame, frame.sides[ROLE])
            total, ill_formed = replace(total, strings=strings), chunks.take(slice(0))
            if chunks.in_pieces:
                total = replace(total, overlapping=count_entangled(chunks))
            elif chunks.located:
                total = replace(total, overlapping=int(entangled(chunks.starts, chunks.ends).sum()))
        else:
            frame, ill_formed, schemes = self._judged(batch)
            chunks, total = frame.sides[ROLE], replace(total, schemes=schemes)
        counts = np.bincount(chunks.types).tolist()
        types = {name: count for name, count in zip(chunks.names, counts, strict=False) if count}
        census = Census.of(frame, chunks) if self.request.takes_census else Census()
        total = replace(total, types=types, census=census, suspicions=frame.suspicions)
        if not self.request.scheme:
            return total, {}
        columns = self._problem_columns(batch, frame, ill_formed)
        listed = pa.table(columns)[:LISTED]
        problems = [dict(zip(columns, row, strict=True)) for row in zip(*map(to_python, listed.columns), strict=True)]
        problems = [
            {key: value for key, value in row.items() if value is not None or key == "text"} for row in problems
        ]
        if self.source is not None:
            columns = {"source": pa.repeat(self.source, len(ill_formed))} | columns
        return replace(total, ill_formed=len(ill_formed), problems=problems), {"output": Rows(columns)}

    def _judged(self, batch: Batch) -> tuple[Frame, Spans, tuple[str, ...]]:
        """The frame of the chunks, those that are ill formed, and the schemes in which none is."""
        request, scheme = self.request, self.request.scheme
        schemes: tuple[str, ...] = PREFIXED if request.prefixed else ()
        found, wrong = [], []
        column = batch.columns[ROLE]
        for names in layers_of(column.names or (), scheme, request.suffix):
            tags = replace(column, names=names)
            # Read as of any scheme, since a prefix outside the one named is a problem to list, and no error.
            table = tag_table(names, None if request.prefixed else scheme, request.suffix)
            chunks, ill_formed = lenient_chunks(tags, table, ROLE), np.zeros(0, np.int64)
            if request.prefixed:
                encoder = Encoder.of(chunks, tags.offsets)
                schemes = tuple(one for one in encoder.fitting(tags, request.suffix) if one in schemes)
                if scheme and scheme not in schemes:
                    ill_formed = encoder.ill_formed(tags, scheme, request.suffix)
            found.append(chunks)
            wrong.append(chunks.take(ill_formed))
        return request.frame(batch, Spans.concat(found)), request.frame(batch, Spans.concat(wrong)).sides[ROLE], schemes

    def _problem_columns(self, batch: Batch, frame: Frame, chunks: Spans) -> dict[str, Column]:
        columns = frame.described(chunks) | {"sequence": batch.numbers[chunks.sequences]}
        if self.lines:
            lines = None if self.spans else lines_of(batch, chunks.starts)
            columns["line"] = pa.nulls(len(chunks), pa.int64()) if lines is None else lines.astype(np.int64)
        if self.files:
            columns["file"] = pa.array([batch.pieces[0].place(at)[0] for at in chunks.sequences.tolist()], pa.string())
        return batch.with_id(columns, self.request.id, chunks.sequences)

    def renumbered(self, total: ValidateTotal, shift: int) -> ValidateTotal:
        problems = [problem | {"sequence": problem["sequence"] + shift} for problem in total.problems]
        return replace(total.renumbered(shift), problems=problems)

    def result(self, total: ValidateTotal) -> ValidateResult:
        judged = bool(self.request.scheme)
        return ValidateResult(
            total.sequences,
            total.tokens,
            sum(total.types.values()),
            dict(sorted(total.types.items())),
            None if self.spans else list(total.schemes),
            total.overlapping if self.spans else None,
            total.ill_formed if judged else None,
            total.problems if judged else None,
            *self.request.string_keys(total.strings),
            total.census,
        )
