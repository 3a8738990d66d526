"""What chunk-eval, validate and convert all say of a model's replies and strings: how many fail, and why they may."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seqeval_cli.chunks.text import Text
from seqeval_cli.doubts import doubt
from seqeval_cli.errors import option, warn, worded
from seqeval_cli.records import Record
from seqeval_cli.sequences import Array, SpanLists

_ENOUGH = 10  # replies, for most of them to say something about the form


@dataclass(frozen=True)
class ReplyFailures(Record):
    unparsed: int
    rewritten: int

    @classmethod
    def of(cls, sums: Mapping[str, int]) -> "ReplyFailures":
        return cls(sums.get("unparsed", 0), sums.get("rewritten", 0))


def count_replies(lists: SpanLists | None, text: Text) -> dict[str, Array]:
    """Say of each sequence whether it has a reply, and whether that is unparsed, is rewritten, or has a chunk."""
    if lists is None or lists.replies is None:
        return {}
    present, failed = (one.is_valid().to_numpy(False) for one in (lists.replies, lists.replies.flatten()[1]))
    counts = {"replies": present, "unparsed": failed, "marked": lists.lengths > 0}
    if lists.unmarked is not None:
        from seqeval_cli.chunks.text.aligning import rewritten

        counts["rewritten"] = rewritten(lists.unmarked, text)
    return {name: own.astype(np.int64) for name, own in counts.items()}


def judge_replies(sums: Mapping[str, int], source: str, form: str) -> None:
    """Doubt the form, which is spelled as an option, given the sums of `count_replies` over a whole source."""
    replies, failures = sums.get("replies", 0), ReplyFailures.of(sums)
    if replies < _ENOUGH:
        return
    cure = "Are they in another form? The forms are json, xml, brackets, and a regular expression."
    if 2 * failures.unparsed > replies:
        listed = worded(files=option("errors", "FILE"), python=option("errors", True))
        cure += f" Once this is accepted, chunk-eval's {listed} shows why each one fails."
        doubt("replies", f"{form} cannot read {failures.unparsed:,} of its {replies:,} replies.", cure, file=source)
    if 2 * failures.rewritten > replies and not sums["marked"]:
        finding = f"{form} finds no mark in its {replies:,} replies, and {failures.rewritten:,} differ from their text."
        doubt("replies", finding, cure, file=source)


def warn_of_case(absent: int, in_another_case: int, source: str) -> None:
    """Warn if over a tenth of the strings that are nowhere in their text would be found but for their letter case."""
    if 10 * in_another_case > absent:
        found = f"would find {in_another_case:,} of the strings that are nowhere in their text, out of {absent:,}"
        warn(f"{source}: {option('ignore_case', True)} {found}.")
