"""The predicted strings that a model made up."""

from collections.abc import Mapping

import numpy as np

from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.sequences import Array


class Absent(Tally):
    """How many predicted strings are nowhere in their text, where that is known."""

    needs_strings = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        frame, pred = scored.frame, scored.matchable["pred"].in_text()
        absent = np.bincount(pred.sequences[frame.absent(pred)], minlength=len(scored.batch))
        return {"absent": absent} if frame.has_text else {}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return sums
