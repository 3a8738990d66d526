"""The sequences in which every chunk is right, and with --intent the intent too."""

from collections.abc import Mapping

import numpy as np

from seqeval_cli.chunks.counts import ratio
from seqeval_cli.commands.chunk_eval.measures.intent import intents_agree
from seqeval_cli.commands.chunk_eval.measures.records import Accuracy
from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.sequences import Array


class Whole(Tally):
    per_group = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        credit, chunks = scored.matched[0].fractions()[:2]
        right = credit == chunks  # twice `correct` reaches gold + pred only where all three are equal
        if scored.options.intent:
            right &= intents_agree(scored)
        return {"correct": right, "sequences": np.ones_like(right)}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        correct = sums.get("correct", 0)
        return {"whole": Accuracy(correct, ratio(correct, sums.get("sequences", 0)))}
