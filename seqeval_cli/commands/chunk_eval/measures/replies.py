"""The predicted replies that are unparsed, or that rewrite their text."""

from collections.abc import Mapping

from seqeval_cli.commands.chunk_eval.measures.tally import Tally
from seqeval_cli.commands.chunk_eval.options import ChunkEvalSettings
from seqeval_cli.commands.chunk_eval.scored_batch import ScoredBatch
from seqeval_cli.commands.replies import ReplyFailures, count_replies, judge_replies
from seqeval_cli.errors import option
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import Array

_BASELINE = "baseline "  # leads the names of the baseline's sums, which are only judged


class Replies(Tally):
    per_group = True

    @staticmethod
    def count(scored: ScoredBatch) -> Mapping[str, Array]:
        own, baseline = (
            count_replies(scored.batch.spans.get(role), scored.frame.text) for role in ("pred", "baseline")
        )
        return own | {_BASELINE + name: counts for name, counts in baseline.items()}

    @staticmethod
    def figures(sums: Mapping[str, int]) -> Mapping[str, object]:
        return {"replies": ReplyFailures.of(sums)}

    def judge(self, options: ChunkEvalSettings, pred: Source) -> None:
        form = option("pred_parse", options.pred_parse) if options.pred_parse else option("parse", options.parse)
        judge_replies(self.sums, str(pred), form)
        baseline = {name.removeprefix(_BASELINE): own for name, own in self.sums.items() if name.startswith(_BASELINE)}
        judge_replies(baseline, str(options.baseline), form)
