"""The layout of the Perl script conlleval."""

from collections.abc import Mapping
from typing import Any

from seqeval_cli.reports.sections import inert


def conlleval_text(result: Mapping[str, Any]) -> str:
    """Spans may have no tokens and no accuracy. A dash stands there, since any number would be wrong."""
    tokens, accuracy = result["tokens"], result["accuracy"]
    found = f"found: {result['pred']} phrases; correct: {result['correct']}."
    lines = [f"processed {'-' if tokens is None else tokens} tokens with {result['gold']} phrases; {found}"]
    if accuracy is None:
        lines.append(f"accuracy: {'-':>6}%; {_ratios(result)}")
    elif tokens:
        lines.append(f"accuracy: {100 * round(accuracy * tokens) / tokens:6.2f}%; {_ratios(result)}")
    for name, scores in sorted(result["types"].items()):
        padding = " " * (17 - len(name.encode()))  # Perl counts bytes
        lines.append(f"{padding}{inert(name)}: {_ratios(scores)}  {scores['pred']}")
    return "".join(line + "\n" for line in lines)


def _ratios(scores: Mapping[str, Any]) -> str:
    # In the script's own order of operations, so that halves round as they do there.
    precision, recall = (100 * scores["correct"] / scores[side] if scores[side] else 0 for side in ("pred", "gold"))
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0
    return f"precision: {precision:6.2f}%; recall: {recall:6.2f}%; FB1: {f1:6.2f}"
