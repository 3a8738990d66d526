"""What the options of chunk-eval come to: its rules, the inputs that it reads, and its signature."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Self

from seqeval_cli import __version__
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.chunks.schemes import paddle_names
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.request import TagRequest, span_style
from seqeval_cli.errors import InputError, option
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Input, Inputs
from seqeval_cli.options.chunks import ChunkEvalOptions

# The order of a signature's keys. Those of any other option that affects a score follow, in the order of the help.
_FIRST_KEYS = (
    *("scheme", "mode", "match", "types", "exclude", "suffix", "num_chunk_types", "tags", "pred_tags", "baseline_tags"),
    *("ignore_id", "no_padding", "group_by", "bootstrap", "seed", "outside", "ignore_tag", "steps_first", "mask"),
    *("rename", "offsets", "pred_offsets", "snap", "align", "join", "allow_missing", "threshold"),
)
_DIAGNOSING = ("baseline", "top_errors", "by_length", "train", "calibration")  # they match exactly, whatever --match


class ChunkEvalSettings(ChunkEvalOptions, TagRequest[list[ChunkEvalResult]]):
    """The part of the request that its job needs too."""

    def check(self) -> None:
        super().check()
        if not self.pred and (self.gold.name is not None or (self.gold.format and self.gold.format.is_one_array)):
            raise InputError("holds one side only.", "Give GOLD and PRED as two sources.", file=str(self.gold))
        for pred in self.predictions if self.intent_columns else ():
            self._refuse_one_intent_for_both(pred)
        _ = self.rules

    def _refuse_one_intent_for_both(self, pred: Source) -> None:
        if [shard.file.path for shard in pred.shards] != [shard.file.path for shard in self.gold.shards]:
            return
        for ours, theirs in zip(*self.intent_columns.values(), strict=True):
            if ours.strip().lower() == theirs.strip().lower():
                message = f"its column {ours!r} would be the intent of both gold and the prediction."
                raise InputError(message, f"Name the prediction's with {option('pred_intent')}.", file=self.gold.label)

    def _detached_fields(self) -> dict[str, object]:
        return super()._detached_fields() | {"given_intents": self.given_intents}

    @property
    def intent_columns(self) -> dict[str, Sequence[str]]:
        """The columns of intents in each side's source, by role."""
        if not self.intent or self.given_intents:
            return {}
        return {"gold": self.intent, "pred": self.pred_intent or self.intent}

    @property
    def labels(self) -> Sequence[str]:
        return [str(source) for source in self.predictions]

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
        pred = self.pred_offsets or self.offsets
        return {"gold": self.offsets, "pred": pred, "baseline": pred}

    @property
    def seeks_strings(self) -> bool:
        """Whether strings are compared, located or parsed, so that a predicted one may be nowhere in its text."""
        return bool(self.rules.by_strings or self.locate or self.parse or self.pred_parse)

    @property
    def finds_mistakes(self) -> bool:
        return bool(self.errors or self.report)

    def against(self, baseline: Source) -> Self:
        """Return the request with only one of its baselines, since a pass over the inputs reads one."""
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        return type(self)(**given | self.names | {"baseline": [baseline]})  # type: ignore[arg-type]

    def named_sides(self, pred: Source) -> dict[str, str]:
        """Name each role's source for a message, with the role too where several share gold's."""
        names = {"gold": str(self.gold), "pred": str(pred), "baseline": str(self.baseline and self.baseline[0])}
        shared = names["gold"] in (names["pred"], names["baseline"])
        return {role: f"{name} ({role})" for role, name in names.items()} if shared else names

    @property
    def cuts_matter(self) -> bool:
        """Whether the ends of sequences could change a figure, which they cannot where each token counts alone."""
        by_token = self.rules.scheme == "token" or (self.match == "token" and not self.strict)
        return not by_token or bool(self.draws or self.whole or self.coverage)

    def inputs(self, pred: Source) -> Inputs:
        count, own, reading = self.num_chunk_types, self.names, self.reading
        names = self.tag_names if count is None else paddle_names(self.rules.scheme, count)
        columns = [
            Input("gold", Kind.GOLD, self.gold, names),
            Input("pred", Kind.PRED, pred, own["pred_tags"] or names),
        ]
        if self.baseline:
            columns.append(Input("baseline", Kind.PRED, self.baseline[0], own["baseline_tags"] or names))
        options = replace(
            reading.options,
            prefixed=self.rules.scheme not in ("plain", "token"),
            style=span_style(self.key, self.type_first)._replace(links=self.compares_links),
            strings=self.rules.by_strings or bool(self.locate),
            diagnosed=self.finds_mistakes or any(map(self.__getattribute__, _DIAGNOSING)),
            without_offsets=tuple(role for role, unit in self.units.items() if unit == "none"),
            forms=(("gold", self.parse), *((role, self.pred_parse or self.parse) for role in ("pred", "baseline"))),
            text_column=self.text_column,
        )
        return Inputs(
            tuple(columns),
            replace(reading, options=options),
            by=self.by if isinstance(self.by, str) else None,
            intents=self.intent_columns,
            named=True,
            spans=True,
            windows=self.windows,
            cuts_matter=self.cuts_matter,
            text=self.windows or bool(self.align),
            own_tokens=bool(self.align),
            join=self.join,
            allow_missing=self.allow_missing,
            tokens_source=self.tokens,
            text_source=self.text_source,
        )

    @property
    def signature(self) -> str:
        """The scheme, the mode, the match, and every other option that affects the score and is not at its default."""
        stated, given = self.declared, self.affecting("score")
        parts = {name: value for name, value in given.items() if value != stated[name].default} | {
            "scheme": self.scheme or "any",
            "strict": None,
            "mode": "strict" if self.strict else "lenient",
            "match": self.match,
            **{name: own and f"{zlib.crc32(json.dumps(own).encode()):08x}" for name, own in self.names.items()},
            "text": self.text_column,
            "bootstrap": self.draws,
            "seed": self.seed if self.draws else None,
            "rename": tuple(map("=".join, self.rules.rename)),
            "pred_offsets": None if self.pred_offsets == self.offsets else self.pred_offsets,
        }
        parts = dict.fromkeys(_FIRST_KEYS) | parts | {"version": __version__}
        return "|".join(f"{key.replace('_', '-')}:{text}" for key, value in parts.items() if (text := _spelled(value)))


def _spelled(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
