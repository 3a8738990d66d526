"""Two lists of lists of usual tags, straight to the counter."""

import functools

from seqeval_cli.api.printing import Printer
from seqeval_cli.api.values import Values
from seqeval_cli.chunks.counts import Matched, count_compiled
from seqeval_cli.chunks.numbering import are_usual, numbered_as_before
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.totals import ChunkTotal
from seqeval_cli.files.sources import Source


def plain_evaluation(
    gold: Values, pred: Values = None, *, scheme: str | None = None, strict: bool = False
) -> ChunkEvalResult | None:
    if type(gold) is not list or type(pred) is not list or not (sides := numbered_as_before([gold, pred])):
        return None
    gold, pred = sides
    if not gold.tokens or gold.offsets.tobytes() != pred.offsets.tobytes() or not are_usual(gold.names):
        return None
    request, signature, printer = _prepared(scheme, strict)
    rules = request.rules
    counted = count_compiled(gold, pred, rules, False)
    if counted is None:
        counted = Matched.of(rules.read(gold, "gold"), rules.read(pred, "pred"), rules.match, "pred").counted(False)
    total = ChunkTotal(counted.counts, sorted(counted.seen))
    request.judge(total, request.pred[0])
    return printer.given_to(total.result(request, signature))


@functools.lru_cache(maxsize=8)
def _prepared(scheme: str | None, strict: bool) -> tuple[ChunkEvalRequest, str, Printer]:
    if not isinstance(scheme, str | None):
        raise TypeError
    request = ChunkEvalRequest(gold=Source("gold"), pred=[Source("pred")], scheme=scheme, strict=strict)
    return request, request.signature, Printer("chunk_eval:report", request, listed=True)
