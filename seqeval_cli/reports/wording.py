"""What the tables of chunk-eval, its Markdown and its page say in the same way."""

import re
from collections.abc import Mapping

from seqeval_cli.chunks.bootstrap import SIGNIFICANT
from seqeval_cli.errors import option, worded
from seqeval_cli.records import plain
from seqeval_cli.reports.sections import Keyed, amount, counted, percent

MEANINGS = {
    "type": "right boundaries, wrong type",
    "boundary": "right type, wrong boundaries",
    "both": "overlapped, with another type and other boundaries",
    "missed": "nothing predicted there",
    "spurious": "predicted where gold has nothing",
    "link": "right boundaries and type, wrong link",
}
CHANGES = {  # by JSON key: its name, and what it counts
    "broken": ("broken", "gold chunks that only the baseline found"),
    "fixed": ("fixed", "gold chunks that only the prediction found"),
    "new_false": ("new false", "wrong chunks that only the prediction has"),
    "gone_false": ("gone false", "wrong chunks that only the baseline has"),
}
_MOST_GROUPS = 500
_MATCHES = {
    "exact": "same boundaries and type",
    "untyped": "same boundaries, any type",
    "overlap": "same type and some overlap",
    "partial": "any type, with half credit for an overlap",
    "text": "same type and string, anywhere in the sequence",
    "distinct": "same type and string, each once in a sequence",
    "token": "each token under its type",
    "link": "same type and id, each once in a sequence",
}
_UNSAID = {"scheme": "any", "mode": "lenient"}  # at these values
_NOT_OF_SCORING = ("match", "bootstrap", "seed", "version", "tags", "pred-tags", "baseline-tags")


def settings_in(signature: str) -> dict[str, str]:
    return dict(part.partition(":")[::2] for part in re.split(r"\|(?=[a-z-]+:)", signature))


def scoring(signature: str) -> str:
    """Say how it was scored, in the words of the options."""
    settings = settings_in(signature)
    options = [
        option("strict") if key == "mode" else option(key) if value == "yes" else f"{option(key)} {value}"
        for key, value in settings.items()
        if key not in _NOT_OF_SCORING and value != _UNSAID.get(key)
    ]
    match = settings["match"]
    return f"Scored by {match} match ({_MATCHES[match]}){', with ' * bool(options)}{' '.join(options)}."


def size(result: Keyed) -> str:
    tokens = "" if result["tokens"] is None else f", {counted(result['tokens'], 'token')}"
    return counted(result["sequences"], "sequence") + tokens


def caveats(result: Keyed) -> list[str]:
    """Say what a reader must know of the chunks that were counted."""
    said = []
    if dropped := result.get("dropped"):
        said.append(f"Ill-formed chunks dropped: {dropped['gold']:,} gold, {amount(dropped['pred'])} predicted.")
    if result.get("skipped"):
        said.append(f"Rows of gold that are skipped: {result['skipped']:,}.")
    if "missing" in result:
        said.append(f"Sequences without a prediction: {amount(result['missing'])}.")
    if replies := result.get("replies"):
        said.append(f"Replies that are unparsed: {replies['unparsed']:,}; rewritten: {replies['rewritten']:,}.")
    if result.get("absent") is not None:
        said.append(f"Predicted strings that are nowhere in their sequence: {amount(result['absent'])}.")
    return said


def has_chunks(scores: Keyed) -> bool:
    """Return True if there are chunks, without which the JSON's 0 is no score. An average counts as having some."""
    return bool(scores.get("gold", 1) or scores["pred"])


def ratio(scores: Keyed, key: str) -> str:
    return percent(scores[key] if has_chunks(scores) else None)


def points(delta: float) -> str:
    return f"{100 * delta + 0.0:+.2f}"


def bounds(change: Keyed) -> str:
    """Spell the interval of a change."""
    return f"{points(change['low'])} to {points(change['high'])}"


def greatest_fall(result: Keyed) -> str:
    """Name the group whose F1 fell most since the baseline, in a sentence, if any fell."""
    from seqeval_cli.chunks.groups import greatest_fall

    groups = result.get("groups") or {}
    if len(groups) < 2 or (name := greatest_fall(groups)) is None:
        return ""
    group = groups[name]
    scores = f"from {percent(group['baseline']['f1'])} to {percent(group['f1'])}"
    change = f"{points(group['baseline']['delta'])}, in {counted(group['sequences'], 'sequence')}"
    return f"The group that fell most is {name}: F1 went {scores} ({change})."


def of_slices(result: Keyed, key: str) -> tuple[str, str, str]:
    """Return the title of a table of slices, the head of its first column, and a note."""
    if key == "length":
        return "By length", "words" if result["tokens"] is None else "tokens", ""
    return "Seen in training", "string", "Seen is a string that is a chunk of any type in the training data."


def groups_shown(groups: Keyed) -> tuple[Keyed, str]:
    """Choose as many groups as anyone would read, and a note if those are not all."""
    from seqeval_cli.chunks.groups import Groups

    if len(groups) <= _MOST_GROUPS:
        return plain(groups), ""
    note = f"These are the {_MOST_GROUPS} with the lowest F1, of {len(groups):,} groups. The JSON has them all."
    if isinstance(groups, Groups):
        lowest = groups.lowest(_MOST_GROUPS)
    else:  # means over runs
        lowest = sorted(groups, key=lambda name: (not has_chunks(groups[name]), groups[name]["f1"]))[:_MOST_GROUPS]
    return {name: plain(groups[name]) for name in lowest}, note


def group_change(group: Keyed) -> list[str]:
    """Spell the baseline's F1 and the change, where there is a baseline."""
    if not (baseline := group.get("baseline")):
        return []
    return [percent(baseline["f1"]), points(baseline["delta"])] if has_chunks(group) else ["-", "-"]


def type_change(result: Keyed, name: str) -> list[str]:
    """Spell the baseline's F1, the prediction's and the change."""
    before, now = result["baseline"]["types"][name], result["types"].get(name)
    if now is None or not has_chunks(now):
        return ["-", "-", "-"]
    return [percent(before["f1"]), percent(now["f1"]), points(before["delta"])]


def bin_cells(calibration: Keyed) -> list[list[str]]:
    """Make a row for each bin, in percent like every other score."""
    return [
        [f"{10 * at}–{10 * at + 10}", amount(one["count"]), percent(one["score"]), percent(one["precision"])]
        for at, one in enumerate(calibration["bins"])
    ]


def direction(baseline: Keyed) -> int:
    """Return 1 or -1 if the change is significant, and otherwise 0. It is decided as fail-if-worse decides."""
    if (p_value := baseline.get("p_adjusted")) is not None:
        return int(baseline["delta"] > 0) - int(baseline["delta"] < 0) if p_value < SIGNIFICANT else 0
    return int(baseline["low"] > 0) - int(baseline["high"] < 0)


def significance(baseline: Keyed) -> str:
    return ("not significant", "significantly better", "significantly worse")[direction(baseline)]


def calibration_note(calibration: Keyed) -> str:
    best = calibration["best"]
    gap = f"Score and precision differ by {percent(calibration['ece'])} points (ECE). "
    ratios = f"precision {percent(best['precision'])}, recall {percent(best['recall'])}"
    threshold = worded(files="--threshold {:.2f}", python="threshold={:.2f}").format(best["threshold"])
    return f"{gap}F1 is highest with {threshold}: {percent(best['f1'])} ({ratios})."


def most_confused(confusion: Mapping[str, Mapping[str, int]], most: int) -> list[str]:
    """List the labels of the commonest types, in their own order, and then O."""
    from seqeval_cli.chunks.mistakes import NO_CHUNK

    types = [label for label in confusion if label != NO_CHUNK]
    common = sorted(types, key=lambda name: -sum(confusion[name].values()) - confusion[NO_CHUNK].get(name, 0))[:most]
    return [*(name for name in types if name in common), NO_CHUNK]
