"""The predicted replies that are unparsed, or that rewrite their text."""

from collections.abc import Mapping

from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.commands.replies import ReplyFailures, count_replies, judge_replies
from seqeval_cli.errors import option
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array

_ONLY_JUDGED = ("gold", "baseline")  # each leads the names of its own sums


class Replies(Tally):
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
