"""The options of chunk-eval: their defaults and checks, the inputs that they ask for, and their signature."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from seqeval_cli import __version__
from seqeval_cli.chunks.bootstrap import DEFAULT_DRAWS, check_draws
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.request import Names, TagRequest, Target
from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs


@dataclass(frozen=True, kw_only=True)
class ChunkEvalOptions(TagRequest[list[ChunkEvalResult]]):
    gold: Source
    pred: Sequence[Source] = ()  # none: gold's file holds both sides
    strict: bool = False
    match: str = "exact"
    types: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    rename: Sequence[str] = ()  # each OLD=NEW
    threshold: float | None = None
    offsets: str | None = None
    pred_offsets: str | None = None
    snap: bool = False
    align: str | None = None
    join: bool = False
    allow_missing: bool = False
    tokens: Source | None = None  # a Python caller's
    text: Source | None = None
    by: str | tuple[str | None, ...] | None = None  # a column, or a Python caller's value for each sequence
    pred_tags: str | Names = None
    baseline_tags: str | Names = None
    num_chunk_types: int | None = None
    baseline: Source | None = None
    bootstrap: int | None = None
    seed: int = 0
    by_length: bool = False
    train: Source | None = None
    train_tokens: Source | None = None  # a Python caller's, for `train`
    train_text: Source | None = None
    top_errors: int | None = None
    calibration: bool = False
    output: Target | None = None  # the job writes it only if it is a folder, for each shard's own result
    summary: bool = False
    errors: Target | None = None
    changes: Target | None = None
    report: Target | None = None

    def check(self) -> None:
        if not self.pred and (self.gold.name is not None or self.gold.shards[0].file.extension == ".npy"):
            raise InputError("holds one side only.", "Give GOLD and PRED as two sources.", file=str(self.gold))
        if len(self.pred) > 1 and any(one and one.is_folder for one in (self.output, self.errors, self.changes)):
            raise InputError("A folder of outputs is for one PRED.", "Run each on its own, or name a file.")
        if self.num_chunk_types is not None and self.tags is not None:
            raise InputError("--tags and --num-chunk-types both say what the ids mean.", "Give one of them.")
        if self.num_chunk_types is not None and self.suffix:
            raise InputError("--suffix is for named tags, and --num-chunk-types for ids.", "Give one of them.")
        if self.draws is not None:
            check_draws(self.draws, self.seed)
        if self.align is not None and self.align.lower() != "text":
            raise InputError(f"There is no --align {self.align!r}.", "It takes text.")
        if self.align and self.rules.match == "token":
            raise InputError("--match token needs the same tokens on both sides, and --align text is for other ones.")
        if self.changes and not self.baseline:
            raise InputError("--changes needs --baseline.", "Give the earlier predictions to compare with.")
        if self.top_errors is not None and self.top_errors < 1:
            raise InputError(f"--top-errors is {self.top_errors}.", "It takes a whole number from 1.")
        if self.threshold is not None and self.threshold != self.threshold:
            raise InputError("--threshold is not a number.")
        _ = self.units

    @property
    def predictions(self) -> Sequence[Source]:
        return self.pred or [self.gold]

    @cached_property
    def rules(self) -> Rules:
        return Rules.of(self.scheme, self.strict, self.suffix, self.match, self.types, self.exclude, self.rename)

    @property
    def units(self) -> dict[str, str | None]:
        """What each role's spans count, where an option says so."""
        if self.offsets is None and self.pred_offsets is None:
            return {}
        from seqeval_cli.chunks.text import unit_name

        gold = None if self.offsets is None else unit_name(self.offsets, "--offsets")
        pred = gold if self.pred_offsets is None else unit_name(self.pred_offsets, "--pred-offsets")
        return {"gold": gold, "pred": pred, "baseline": pred}

    @property
    def draws(self) -> int | None:
        return DEFAULT_DRAWS if self.bootstrap is None and self.baseline else self.bootstrap

    @property
    def finds_mistakes(self) -> bool:
        return bool(self.errors or self.report)

    @property
    def needs_strings(self) -> bool:
        return bool(self.finds_mistakes or self.changes or self.top_errors or self.train or self.rules.by_strings)

    @property
    def only_counts(self) -> bool:
        """Whether nothing needs the chunks themselves."""
        more = self.by or self.baseline or self.align or self.by_length or self.calibration or self.needs_strings
        return not more and self.threshold is None

    @cached_property
    def _side_names(self) -> dict[str, Names]:
        return {"pred": self.names_in(self.pred_tags), "baseline": self.names_in(self.baseline_tags)}

    def inputs(self, pred: Source) -> Inputs:
        count, own, reading = self.num_chunk_types, self._side_names, self.reading
        names = self.tag_names if count is None else paddle_names(self.rules.scheme, count)
        columns = [Input("gold", Kind.GOLD, self.gold, names), Input("pred", Kind.PRED, pred, own["pred"] or names)]
        if self.baseline:
            columns.append(Input("baseline", Kind.PRED, self.baseline, own["baseline"] or names))
        options = replace(reading.options, prefixed=self.rules.scheme not in ("plain", "token"))
        return Inputs(
            tuple(columns),
            replace(reading, options=options),
            by=self.by if isinstance(self.by, str) else None,
            tokens=self.needs_strings,
            named=True,
            spans=True,
            text=bool(self.align),
            own_tokens=bool(self.align),
            join=self.join,
            allow_missing=self.allow_missing,
            tokens_source=self.tokens,
            text_source=self.text,
        )

    @property
    def signature(self) -> str:
        """Every setting that affects the score."""
        return _joined({**self._stored_parts, **self.reading_settings, **self.span_settings, "version": __version__})

    @property
    def span_settings(self) -> dict[str, str]:
        """Those that are not at their defaults, of the options that place, pair and choose chunks."""
        units = self.units
        settings = {
            "rename": ",".join(map("=".join, self.rules.rename)),
            "offsets": units.get("gold"),
            "pred-offsets": units.get("pred") if units.get("pred") != units.get("gold") else None,
            "snap": "yes" * self.snap,
            "align": self.align and "text",
            "join": "yes" * self.join,
            "allow-missing": "yes" * self.allow_missing,
            "threshold": None if self.threshold is None else str(float(self.threshold)),
        }
        return {key: value for key, value in settings.items() if value}

    @property
    def stored_signature(self) -> str:
        # Records of format 1 hashed the signature of 0.1.0. Any other version here would outdate them all.
        return _joined({**self._stored_parts, "version": "0.1.0"})

    @cached_property
    def _stored_parts(self) -> dict[str, Any]:
        """The settings that are always given, then those not at their defaults. --resume hashes them: change none."""
        rules = self.rules
        names = {"tags": self.tag_names} | {f"{side}-tags": own for side, own in self._side_names.items()}
        return {
            "scheme": rules.scheme or "any",
            "mode": "strict" if rules.strict else "lenient",
            "match": rules.match,
            "types": ",".join(rules.types or ()),
            "exclude": ",".join(rules.exclude),
            "suffix": "yes" * rules.suffix,
            "num-chunk-types": self.num_chunk_types,
            **{key: f"{zlib.crc32(json.dumps(own).encode()):08x}" for key, own in names.items() if own},
            "ignore-id": "" if self.ignore_ids == (TagRequest.ignore_id,) else ",".join(map(str, self.ignore_ids)),
            "no-padding": "yes" * self.no_padding,
            "group-by": ",".join(self.group_by),
            "bootstrap": self.draws,
            "seed": self.draws and str(self.seed),
        }


def _joined(parts: Mapping[str, Any]) -> str:
    return "|".join(f"{key}:{value}" for key, value in parts.items() if value)
