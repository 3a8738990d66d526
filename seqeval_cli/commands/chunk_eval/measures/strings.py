"""What a model that writes strings gets wrong: replies that fail, made-up strings, and swapped pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.commands.replies import ReplyFailures, count_replies, judge_replies, warn_of_case
from seqeval_cli.doubts import doubt
from seqeval_cli.errors import option
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array

_ONLY_JUDGED = ("gold", "baseline")  # each leads the names of its own sums
# Gold may show a type only in a later batch, so the commonest other strings are counted too, but not all of them.
_MOST_OTHERS = 1000
_LONGEST_OTHER = 200  # bytes in such a string


class Replies(Tally):
    """How many predicted replies are unparsed, or rewrite their text."""

    per_group = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        spans, text = scored.batch.spans, scored.frame.text
        others = {
            f"{role} {name}": own for role in _ONLY_JUDGED for name, own in count_replies(spans.get(role), text).items()
        }
        return count_replies(spans.get("pred"), text) | others

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return {"replies": ReplyFailures.of(sums)}

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        form = option("pred_parse", options.pred_parse) if options.pred_parse else option("parse", options.parse)
        judge_replies(self.sums, str(pred), form)
        for role in _ONLY_JUDGED:
            sums = {name.removeprefix(f"{role} "): own for name, own in self.sums.items() if name.startswith(role)}
            judge_replies(
                sums, options.named_sides(pred)[role], option("parse", options.parse) if role == "gold" else form
            )


class Absent(Tally):
    """How many predicted strings are nowhere in their text, where that is known."""

    needs_strings = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        sides = scored.matchable if scored.options.rules.by_strings else scored.kept
        frame, pred = scored.frame, sides["pred"].in_text()
        absent = pred.take(frame.absent(pred))
        cased = absent.sequences[:0] if frame.ignore_case else absent.sequences[~frame.absent(absent, ignore_case=True)]
        found = {"absent": absent.sequences, "in another case": cased} if frame.has_text else {}
        return {name: np.bincount(sequences, minlength=len(scored.batch)) for name, sequences in found.items()}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return {"absent": sums["absent"]} if sums else {}

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        warn_of_case(self.sums.get("absent", 0), self.sums.get("in another case", 0), str(pred))


@dataclass(frozen=True)
class SwappedPairs(Measure):
    """The doubt that predicted pairs are the wrong way round: most of their strings are names of gold's types."""

    types: frozenset[str] = frozenset()  # gold's
    totals: dict[str, int] = field(default_factory=dict)  # by role, the strings without offsets
    strings: dict[str, dict[str, int]] = field(default_factory=dict)  # and how often each was predicted

    def __add__(self, later: Self) -> Self:
        both = super().__add__(later)
        return type(self)(both.types, both.totals, {role: both._commonest(own) for role, own in both.strings.items()})

    def _commonest(self, counts: dict[str, int]) -> dict[str, int]:
        ranked = sorted(counts, key=counts.__getitem__, reverse=True)
        return {one: counts[one] for at, one in enumerate(ranked) if at < _MOST_OTHERS or one in self.types}

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        import pyarrow as pa
        import pyarrow.compute as pc

        written, totals, strings = scored.kept["gold"].seen, {}, {}
        rules = scored.options.rules  # a model's name for a type may be on either side of --rename
        renamed = set(rules.renamed(written))
        types = written | renamed | {old for old, new in rules.rename if new in renamed}
        for role, lists in scored.batch.spans.items():
            if role == "gold" or (own := lists.spans.strings) is None or not (bare := lists.spans.bare).any():
                continue
            values, counts = (own if bare.all() else own.filter(bare)).value_counts().flatten()
            kept = pc.is_in(values, pa.array(types, values.type)).to_numpy(zero_copy_only=False)
            short = pc.binary_length(values).to_numpy() <= _LONGEST_OTHER
            kept[np.argsort(-counts.to_numpy(), kind="stable")[:_MOST_OTHERS]] = True
            totals[role] = int(bare.sum())
            strings[role] = dict(zip(*(one.filter(kept & short).to_pylist() for one in (values, counts)), strict=True))
        return cls(types, totals, strings)

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        for role, counts in self.strings.items():
            named = {string: count for string, count in counts.items() if string in self.types}
            if 2 * (found := sum(named.values())) > self.totals[role]:
                example, flag = max(sorted(named), key=named.__getitem__), option("type_first", True)
                doubt(
                    "replies",
                    f"{found:,} of its {self.totals[role]:,} strings are names of gold's types, such as {example!r}.",
                    f"If a pair has the string first, leave out {flag}."
                    if options.type_first
                    else f"If a pair has the type first, give {flag}.",
                    file=options.named_sides(pred)[role],
                )
