"""The doubt that predicted pairs are the wrong way round: most of their strings are the names of gold's types."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.doubts import doubt
from seqeval_cli.errors import option
from seqeval_cli.files.sources import Source

# Gold may show a type only in a later batch, so the commonest other strings are counted too, but not all of them.
_MOST_OTHERS = 1000
_LONGEST = 200  # bytes in such a string


@dataclass(frozen=True)
class SwappedPairs(Measure):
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
            short = pc.binary_length(values).to_numpy() <= _LONGEST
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
