"""The commonest mistakes."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from seqeval_cli.chunks.mistakes import KINDS
from seqeval_cli.commands.chunk_eval.measures import Measure
from seqeval_cli.commands.chunk_eval.measures.records import TopError
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.errors import InputError, option, worded

_SEPARATOR = "\0"  # of a mistake's text, type and kind, as one key


@dataclass(frozen=True)
class TopErrors(Measure):
    """How often each string is wrong, by its type and the kind of mistake."""

    needs_strings = True

    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, scored: ScoredBatch) -> Self:
        import pyarrow as pa
        import pyarrow.compute as pc

        sides, mistakes = scored.diagnosed, scored.mistakes
        wrong = sides["gold"].in_text(mistakes.of_gold), sides["pred"].in_text(mistakes.of_pred)
        strings = pa.concat_arrays([scored.frame.short_strings(own) for own in wrong]).take(mistakes.order)
        if strings.null_count:
            message = f"{option('top_errors')} needs each chunk's string, and one is unknown."
            raise InputError(
                message,
                worded(files="Add a column of text or of tokens.", python="Give text= or tokens=."),
                role="gold",
            )
        types = pa.array(mistakes.chunks.names, pa.string()).take(mistakes.chunks.types)
        found = pc.binary_join_element_wise(strings, types, pa.array(KINDS).take(mistakes.kinds), _SEPARATOR)
        keys, counts = (one.to_numpy(zero_copy_only=False).tolist() for one in found.value_counts().flatten())
        return cls(dict(zip(keys, counts, strict=True)))

    def keys(self, result: ChunkEvalResult, options: ChunkEvalSettings) -> Mapping[str, object]:
        from seqeval_cli.chunks.text.frame import without_hash

        most = options.top_errors or 0
        least = min(heapq.nlargest(most, self.counts.values()), default=0)
        rows = ((-count, key.rsplit(_SEPARATOR, 2)) for key, count in self.counts.items() if count >= least)
        top = heapq.nsmallest(most, rows)
        return {"top_errors": [TopError(without_hash(text), name, kind, -count) for count, (text, name, kind) in top]}
