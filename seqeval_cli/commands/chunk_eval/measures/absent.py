"""The predicted strings that a model made up."""

from collections.abc import Mapping

import numpy as np

from seqeval_cli.chunks.text.searching import warn_of_case
from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array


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
