"""validate: what a corpus holds, which schemes it fits, and where its tags are ill formed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.chunks.corpus_statistics import Census
from seqeval_cli.chunks.counts import added
from seqeval_cli.chunks.from_tags import Chunks, lenient_chunks
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import layers_of, tag_table
from seqeval_cli.chunks.text import Doubts, Frame, Placed, Tagged
from seqeval_cli.chunks.to_tags import PREFIXED, Encoder, entangled
from seqeval_cli.commands.corpus import ROLE, CorpusRequest, added_if_known, lines_of, reads_lines
from seqeval_cli.devices import Device
from seqeval_cli.errors import warn
from seqeval_cli.files.formats import TABLES
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.options.chunks import ValidateOptions
from seqeval_cli.records import HIDDEN, NULLABLE, Record
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job

LISTED = 100  # problems in the JSON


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
    census: Census = field(default_factory=Census, metadata=HIDDEN, repr=False)
    all_problems: list[dict[str, Any]] | None = field(default=None, metadata=HIDDEN, repr=False)  # for Python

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
                warn(f"{source} holds spans, which no --scheme judges.")
            job = ValidateJob(self.detached(), spans, label, lines, lines and shards)
            total = fold(job, batches, resources, outputs, partial(_judge, source=source))
            Rules.of(self.scheme).warn_of_prefixes(total.types)
            results.append(job.result(total))
        return results


def _judge(total: "ValidateTotal", source: Source) -> None:
    total.doubts.judge({ROLE: str(source)})


@dataclass(frozen=True)
class ValidateTotal:
    sequences: int = 0
    tokens: int | None = None
    types: dict[str, int] = field(default_factory=dict)
    schemes: tuple[str, ...] = PREFIXED
    overlapping: int = 0
    ill_formed: int = 0
    problems: list[dict[str, Any]] = field(default_factory=list)
    census: Census = field(default_factory=Census)
    doubts: Doubts = field(default_factory=Doubts)

    def __add__(self, later: "ValidateTotal") -> "ValidateTotal":
        return ValidateTotal(
            self.sequences + later.sequences,
            added_if_known(self.tokens, later.tokens),
            added(self.types, later.types),
            tuple(scheme for scheme in self.schemes if scheme in later.schemes),
            self.overlapping + later.overlapping,
            self.ill_formed + later.ill_formed,
            (self.problems + later.problems)[:LISTED],
            self.census + later.census,
            self.doubts + later.doubts,
        )


@dataclass(frozen=True)
class ValidateJob(Job[ValidateTotal]):
    command = "validate"

    request: ValidateRequest  # detached
    spans: bool
    source: str | None  # named in the rows of -o, where several sources share them
    lines: bool  # those rows have a line
    files: bool  # and the shard that it is in

    def settings(self) -> dict[str, Any]:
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
            frame = self.request.frame(batch, batch.spans[ROLE])
            chunks = frame.sides[ROLE]
            ill_formed = chunks[np.zeros(0, np.int64)]
            if chunks.starts is not None:
                total = replace(total, overlapping=int(entangled(*chunks.edges).sum()))
        else:
            frame, ill_formed, schemes = self._judged(batch)
            chunks, total = frame.sides[ROLE], replace(total, schemes=schemes)
        counts = np.bincount(chunks.types).tolist()
        types = {name: count for name, count in zip(frame.types, counts, strict=False) if count}
        census = Census.of(frame, chunks) if self.request.takes_census else Census()
        total = replace(total, types=types, census=census, doubts=frame.doubts)
        if not self.request.scheme:
            return total, {}
        columns = self._problem_columns(batch, frame, ill_formed)
        problems = pa.table(columns)[:LISTED].to_pylist()
        problems = [
            {key: value for key, value in row.items() if value is not None or key == "text"} for row in problems
        ]
        if self.source is not None:
            columns = {"source": pa.repeat(self.source, len(ill_formed))} | columns
        return replace(total, ill_formed=len(ill_formed), problems=problems), {"output": Rows(columns)}

    def _judged(self, batch: Batch) -> tuple[Frame, Placed, tuple[str, ...]]:
        """The frame of the chunks, those that are ill formed, and the schemes in which none is."""
        request, scheme = self.request, self.request.source_scheme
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
            found.append((chunks, table.types))
            wrong.append((chunks[ill_formed], table.types))
        return request.frame(batch, _tagged(found)), request.frame(batch, _tagged(wrong)).sides[ROLE], schemes

    def _problem_columns(self, batch: Batch, frame: Frame, chunks: Placed) -> dict[str, Any]:
        starts, ends = (np.zeros(0, np.int64) if edge is None else edge for edge in (chunks.starts, chunks.ends))
        origins = frame.offsets[chunks.sequences]
        columns: dict[str, Any] = {
            "sequence": batch.first + chunks.sequences,
            "start": starts - origins,
            "end": ends - origins,
            "type": pa.array(frame.types, pa.string()).take(chunks.types),
            "text": frame.strings(chunks),
        }
        if self.lines:
            lines = None if self.spans else lines_of(batch, starts)
            columns["line"] = pa.nulls(len(chunks), pa.int64()) if lines is None else lines.astype(np.int64)
        if self.files:
            columns["file"] = pa.repeat(batch.pieces[0].label, len(chunks))
        return batch.with_id(columns, self.request.id, chunks.sequences)

    def renumbered(self, total: ValidateTotal, shift: int) -> ValidateTotal:
        problems = [problem | {"sequence": problem["sequence"] + shift} for problem in total.problems]
        return replace(total, problems=problems, doubts=total.doubts.renumbered(shift))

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
            total.census,
        )


def _tagged(layers: Sequence[tuple[Chunks, tuple[str, ...]]]) -> Tagged:
    """From each layer's chunks, and the names of their types."""
    firsts = accumulate((len(names) for _, names in layers), initial=0)
    columns = [(own.starts, own.ends, own.types + np.int64(at)) for (own, _), at in zip(layers, firsts, strict=False)]
    starts, ends, types = map(np.concatenate, zip(*columns, strict=True))
    return Tagged(starts, ends, types, tuple(name for _, names in layers for name in names))
