"""The six figures by a chunk's length, or by whether training has seen its string."""

from collections.abc import Sequence

from seqeval_cli.chunks.counts import Counts
from seqeval_cli.chunks.from_tags import tally
from seqeval_cli.chunks.scores import Scores
from seqeval_cli.sequences import Array, Indices

LENGTHS = ("1", "2", "3", "4+")
FAMILIARITY = ("seen", "unseen")


def sliced(names: Sequence[str], gold: Array, pred: Array, right: Indices) -> Counts:
    """Counts by slice in place of type, given each chunk's index into `names`, and the gold chunks that are right."""

    def by_name(slices: Array, worth: int = 1) -> dict[str, int]:
        return {names[number]: worth * count for number, count in tally(slices, len(names)).items()}

    return Counts(gold=by_name(gold), pred=by_name(pred), halves=by_name(gold[right], worth=2))


def slice_scores(names: Sequence[str], counts: Counts) -> dict[str, Scores]:
    sides = counts.gold, counts.pred, counts.halves
    return {name: Scores.of(*(side.get(name, 0) for side in sides)) for name in names}
