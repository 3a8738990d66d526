"""convert: its request, and the job that reads each batch's chunks and writes them again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.chunks.doubts.offsets import SuspiciousOffsets
from seqeval_cli.chunks.doubts.types import judge_names, warn_of_names
from seqeval_cli.chunks.rules import Rules, types_in
from seqeval_cli.chunks.schemes import judge_prefixes
from seqeval_cli.chunks.tags import Encoder, entangled, flattened
from seqeval_cli.chunks.text import alike
from seqeval_cli.chunks.text.frame import Frame
from seqeval_cli.commands.convert.rows import Destination, require_fitting_tokens, span_rows, tag_rows, untouched_rows
from seqeval_cli.commands.corpus import ROLE, CorpusRequest
from seqeval_cli.devices import Device
from seqeval_cli.errors import InputError, option, warn, worded
from seqeval_cli.files.formats import CONLL, CONLLU, PARQUET, TABLES
from seqeval_cli.files.outputs import ARRAY_OR_TABLE
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import Source as Source
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.options.chunks import ConvertOptions
from seqeval_cli.records import HIDDEN, NULLABLE, Record, Sum
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import fold
from seqeval_cli.run.job import Job
from seqeval_cli.sequences import Indices, Spans, first_of


@dataclass(frozen=True)
class ConvertResult(Record):
    sequences: int
    tokens: int | None = field(metadata=NULLABLE)
    chunks: int
    changed: int | None = None  # tags, from tags to tags
    dropped: int | None = None  # chunks, by --strict or --flatten
    merged: int | None = None  # chunks that the scheme cannot keep apart from the one before
    absent: int | None = None  # strings without a place, which are left out
    replies: Mapping[str, int] | None = None
    skipped: int | None = None  # rows
    # For a Python caller, the output's columns.
    gold: list[list[str]] | None = field(default=None, metadata=HIDDEN, repr=False)
    text: list[str | None] | None = field(default=None, metadata=HIDDEN, repr=False)
    spans: list[list[dict[str, Any]]] | None = field(default=None, metadata=HIDDEN, repr=False)


class ConvertRequest(ConvertOptions, CorpusRequest[ConvertResult]):
    @cached_property
    def rules(self) -> Rules:
        return Rules.of(
            self.scheme, self.strict, self.suffix, types=self.types, exclude=self.exclude, rename=self.rename
        )

    @property
    def target_scheme(self) -> str | None:
        """None for spans."""
        return None if self.to == "spans" else self.to

    def compute(self, resources: Resources) -> ConvertResult:
        output = self.output.open((*ARRAY_OR_TABLE, CONLL, CONLLU) if self.target_scheme else TABLES)
        destination = Destination.of(output, self.source)
        rebuilt = not (self.target_scheme and destination.retags)
        inputs = replace(self.inputs(self.source), tokens=rebuilt, carry=rebuilt, text=not self.target_scheme)
        batches = Batches.of(inputs, resources)
        if self.strict and batches.plan.holds_spans:
            warn(f"{option('strict', True)} judges only tags, and {self.source} holds spans.")
        keys = _SpanKeys()
        if batches.plan.holds_spans and not self.target_scheme:
            keys = fold(_FindSpanKeys(), batches, replace(resources, resume=False))
            keys = keys.for_parquet() if isinstance(output, Folder) or output.format == PARQUET else keys
        job = ConvertJob(self.detached(), destination.for_column(batches.plan), keys)
        total = fold(job, batches, resources, {"output": output}, self._judge)
        if total.blurred:
            fate = "fall into single tokens" if self.target_scheme == "token" else "run into the chunk before them"
            warn(f"{self.target_scheme} cannot keep all chunks as they are: {total.blurred:,} of them {fate}.")
        return replace(job.result(total), skipped=batches.skipped)

    def _judge(self, total: "ConvertTotal") -> None:
        """Refuse, or warn of, what only the whole input shows."""
        rules, file = self.rules, str(self.source)
        self.judge_strings(total.strings, self.source)
        total.suspicions.judge({ROLE: file})
        if unparsed := total.strings.get("unparsed"):
            gate = worded(files=f" To fail on that, give {option('max', 'replies.unparsed=0')}.")
            warn(f"{unparsed:,} of the replies of {file} are unparsed, and are written without chunks.{gate}")
        judge_prefixes(rules.scheme, total.seen, file)
        judge_names(rules, total.seen, file)
        rules.judge_drops(total.chunks + total.flattened, total.ill_formed, "source", file)
        warn_of_names(rules, total.seen)


@dataclass(frozen=True, eq=False)
class _SpanKeys:
    """The other keys that any span has, and their types. An output's schema is fixed by its first batch."""

    blank: Spans | None = None  # one row of nulls

    @classmethod
    def of(cls, spans: Spans) -> "_SpanKeys":
        nulls = {key: pa.nulls(1, values.type) for key, values in spans.carried.items()}
        return cls(Spans.of(("",), nulls, type=np.zeros(1, np.int32)) if nulls else None)

    def __add__(self, later: "_SpanKeys") -> "_SpanKeys":
        if self.blank is None or later.blank is None:
            return later if self.blank is None else self
        return _SpanKeys.of(Spans.concat([self.blank, later.blank]))

    def for_parquet(self) -> "_SpanKeys":
        """Parquet cannot hold an object without keys, so a key that has one is written as JSON text."""
        empty = [key for key, values in self.columns_of(Spans.none()).items() if "struct<>" in str(values.type)]
        return self + _SpanKeys.of(Spans.of((), dict.fromkeys(empty, pa.nulls(0, pa.json_()))))

    def columns_of(self, spans: Spans) -> "dict[str, pa.Array]":
        """Give every key's values for these spans."""
        if self.blank is None:
            return {}
        own = Spans.of(spans.names, spans.carried, type=spans.types)
        return Spans.concat([self.blank, own]).take(slice(1, None)).carried


class _FindSpanKeys(Job[_SpanKeys]):
    command = "convert"

    def settings(self) -> dict[str, object]:
        return {}

    def nothing(self) -> _SpanKeys:
        return _SpanKeys()

    def result(self, total: _SpanKeys) -> dict[str, object]:
        return {}

    def run(self, batch: Batch, device: Device) -> tuple[_SpanKeys, dict[str, Rows]]:
        return _SpanKeys.of(batch.spans[ROLE].spans), {}


@dataclass(frozen=True)
class ConvertTotal(Sum):
    sequences: int = 0
    tokens: int | None = None
    chunks: int = 0
    changed: int | None = None
    ill_formed: int = 0  # chunks that --strict drops,
    flattened: int = 0  # and that --flatten does
    blurred: int = 0
    seen: frozenset[str] = frozenset()  # every type, kept or not
    suspicions: SuspiciousOffsets = field(default_factory=SuspiciousOffsets)
    strings: dict[str, int] = field(default_factory=dict)  # the sums of `with_places`


@dataclass(frozen=True)
class ConvertJob(Job[ConvertTotal]):
    command = "convert"

    request: ConvertRequest  # detached
    destination: Destination
    keys: _SpanKeys

    def settings(self) -> dict[str, object]:
        keys = self.keys.columns_of(Spans.none())
        return self.request.settings() | {"span keys": [f"{key}: {values.type}" for key, values in keys.items()]}

    def working_bytes(self, batch: Batch) -> int:
        return 300 * batch.token_count + 20 * batch.nbytes * bool(batch.spans)

    def nothing(self) -> ConvertTotal:
        return ConvertTotal()

    def run(self, batch: Batch, device: Device) -> tuple[ConvertTotal, dict[str, Rows]]:
        request, scheme = self.request, self.request.target_scheme
        frame, seen, ill_formed = self._read(batch)
        chunks, strings = request.with_places(batch, frame, frame.sides[ROLE].of_types(request.rules.keeps))
        chunks = _unbroken(frame, chunks)
        starts, ends = _whole_tokens(frame, chunks) if scheme else (chunks.starts, chunks.ends)
        before = len(chunks)
        if request.flatten:
            kept = flattened(starts, ends)
            chunks, starts, ends = chunks.take(kept), starts[kept], ends[kept]
        tokens = batch.token_count if batch.has_tokens else None
        total = ConvertTotal(
            len(batch), tokens, len(chunks), None, ill_formed, before - len(chunks), 0, seen, frame.suspicions, strings
        )
        if scheme is None:
            return total, {"output": span_rows(batch, frame, chunks, self.keys.columns_of(chunks), self.destination)}
        if (overlapping := entangled(starts, ends)).any():
            raise _overlap(frame, chunks, first_of(overlapping))
        encoder = Encoder.of(chunks.with_columns(start=starts, end=ends), batch.offsets)
        rows, changed = tag_rows(batch, encoder.tags(scheme, request.suffix), self.destination)
        return replace(total, changed=changed, blurred=encoder.blurred(scheme)), {"output": rows}

    def _read(self, batch: Batch) -> tuple[Frame, frozenset[str], int]:
        """The chunks, renamed; their types as they are written; and how many chunks --strict drops."""
        request, rules, spans = self.request, self.request.rules, batch.spans.get(ROLE)
        to_spans = request.target_scheme is None
        if spans is not None and not request.locate and (not spans.spans.located or spans.spans.bare.any()):
            hint = f"Find them in the text, with {option('locate', 'all')} or once."
            raise InputError("holds strings without offsets, so there is no place to write them at.", hint, role=ROLE)
        in_tokens = spans is None or (spans.unit or request.offsets or "").startswith("tokens")
        if batch.tokens is None and (in_tokens if to_spans else spans is not None):
            require_fitting_tokens(batch)
            what = "tokens to characters" if to_spans else "spans to tags"
            hint = worded(files="Add a column of tokens", python="Give tokens=")
            hint += ", with a list of strings for each sequence."
            raise InputError(f"has no tokens, which are needed to go from {what}.", hint, role=ROLE)
        if spans is not None:
            return request.frame(batch, rules.read_spans(spans), in_characters=to_spans), types_in(spans.spans), 0
        side = rules.read(batch.columns[ROLE], ROLE)
        return request.frame(batch, side.chunks, in_characters=to_spans), side.seen, len(side.dropped)

    def rows_of_empty(self, plan: Plan) -> Rows | None:
        return untouched_rows(plan) if self.destination.retags and self.request.target_scheme else None

    def renumbered(self, total: ConvertTotal, shift: int) -> ConvertTotal:
        return total.renumbered(shift)

    def result(self, total: ConvertTotal) -> ConvertResult:
        request = self.request
        dropped = total.ill_formed + total.flattened if request.strict or request.flatten else None
        merged = total.blurred if request.target_scheme in ("IO", "plain") else None
        return ConvertResult(
            total.sequences,
            total.tokens,
            total.chunks,
            total.changed,
            dropped,
            merged,
            *request.string_keys(total.strings),
        )


def _named(frame: Frame, chunks: Spans, at: int) -> str:
    (row,) = pa.table(frame.described(chunks.take(slice(at, at + 1)))).to_pylist()
    _, start, end, name, text = row.values()
    return f"from {start} to {end} ({name[:60]!r}{f', {text[:60]!r}' if text else ''})"


def _unbroken(frame: Frame, chunks: Spans) -> Spans:
    """Take each span in pieces as its extent, which only white space between the pieces allows."""
    if not chunks.in_pieces:
        return chunks
    extents = chunks.without("gaps")
    same = alike(frame.strings(chunks).fill_null(""), frame.strings(extents).fill_null(""))
    whole = pc.is_null(chunks.columns["gaps"]).to_numpy(zero_copy_only=False)
    if (broken := ~whole & ~(same & frame.text.known[chunks.sequences])).any():
        at = first_of(broken)
        message = f"The span {_named(frame, chunks, at)} is in pieces, which no output can hold."
        hint = f"Give it one piece, or leave out its type with {option('exclude')}."
        raise InputError(message, hint, role=ROLE, sequence=int(chunks.sequences[at]))
    return extents


def _whole_tokens(frame: Frame, chunks: Spans) -> tuple[Indices, Indices]:
    first, stop = frame.in_tokens(chunks)
    if frame.unit == "chars":
        extents, (starts, ends) = frame.text.extents(ROLE), frame.among_characters(chunks)
        low, high = np.append(extents[0], -1)[first], np.append(-1, extents[1])[stop]
        cut, bare = (low < starts) | (high > ends), (first == stop) | (low > starts) | (high < ends)
        for wrong, fault, hint in (
            (bare, "covers text that is in no token", "Do the tokens reach the end of the text?"),
            (cut, "cuts a token, which tags cannot do", f"{option('snap', True)} widens spans to whole tokens."),
        ):
            if wrong.any():
                at = first_of(wrong)
                message = f"The span {_named(frame, chunks, at)} {fault}."
                raise InputError(message, hint, role=ROLE, sequence=int(chunks.sequences[at]))
    return first, stop


def _overlap(frame: Frame, chunks: Spans, at: int) -> InputError:
    return InputError(
        f"The chunks {_named(frame, chunks, at)} and {_named(frame, chunks, at + 1)} overlap, which tags cannot do.",
        f"{option('flatten', True)} keeps the longest of those that overlap.",
        role=ROLE,
        sequence=int(chunks.sequences[at]),
    )
