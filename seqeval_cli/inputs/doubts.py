"""The doubts about how an input is read: `padding`, `scheme` for tags that are numbers, and `empty`.

Each batch notes its evidence, and `judge_evidence` sees the sum. `agreement.py` has the doubts between inputs.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import called_from_python, option, warn
from seqeval_cli.inputs.agreement import judge_order, judge_tokens
from seqeval_cli.inputs.batch import Batch, Evidence
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import LABEL_IDS, Form, Stream
from seqeval_cli.inputs.tags import ignored_positions, spelled_id
from seqeval_cli.sequences import Array, Sequences

TOO_MANY_ALIKE = 50  # rows of one length, to be chance
_EQUAL_TAGS = 8  # at the end of a row, to look like padding
_ROWS = "rows"  # the name of the evidence of padding
_NUMERALS = "numerals of "  # with a role, the name of its evidence


def judge_evidence(evidence: Mapping[str, Evidence], plan: Plan) -> None:
    """Raise any doubt that the evidence of the whole input shows."""
    judge_order(evidence, plan)
    judge_tokens(evidence)
    _judge_padded_rows(evidence, plan)
    _judge_numerals(evidence, plan)


def count_padded_rows(batch: Batch) -> None:
    """Note the rows' one length, and how many end in equal gold tags; or else that the rows are not padded."""
    gold = batch.selections.get("gold")
    if gold is None or batch.plan.padding_told:
        return
    untouched = all(one.kept is None for one in batch.selections.values())
    if untouched and gold.piece.lines is None and (length := one_length(gold.stored)):
        ends = gold.stored.values.reshape(len(batch), length, -1)[:, -_EQUAL_TAGS:]
        padded = int((ends == ends[:, -1:]).all(axis=(1, 2)).sum()) if length >= _EQUAL_TAGS else 0
        counts = {str(length): len(batch), "padded": padded}
        batch.evidence[_ROWS] = Evidence(counts, gold.piece.place(0)[0])
    else:
        batch.evidence[_ROWS] = Evidence({"other": len(batch)})


def one_length(gold: Sequences) -> int:
    """Return the length that all sequences have, if it is over 1, and otherwise 0."""
    length = int(gold.offsets[1])
    alike = length > 1 and length * len(gold) == gold.tokens and (gold.lengths == length).all()
    return length if alike else 0


def _judge_padded_rows(evidence: Mapping[str, Evidence], plan: Plan) -> None:
    """Stop if many rows have one length and most end alike, and warn of a mask beside them that is not read."""
    if not (found := evidence.get(_ROWS)) or "other" in found.counts or len(found.counts) > 2:
        return
    ((length, rows),) = (item for item in found.counts.items() if item[0] != "padded")
    finding = f"all {rows:,} sequences have {length} tokens"
    cure = f"Give {option('mask')} or {option('lengths')}, or {option('no_padding', True)} if every row is full."
    if rows >= TOO_MANY_ALIKE and 2 * (padded := found.counts["padded"]) > rows:
        finding += f", and {padded:,} end in {_EQUAL_TAGS} equal gold tags. That looks like padding, which would count."
        doubt("padding", finding, cure, file=found.example)
    elif rows > 1 and "padding" not in accepted_doubts():
        names = (name for stream in plan.streams if stream.source.is_table for name in stream.column_names())
        if mask := next((name for name in names if name.lower().endswith("mask")), None):
            warn(f"{found.example}: {finding}, and the column {mask!r} is not read, so any padding counts. {cure}")


def check_axes(plan: Plan) -> None:
    """Stop if an array that marks padding looks like pytorch-crf's [steps, sequences], and is not read so."""
    if plan.inputs.reading.steps_first or "padding" in accepted_doubts():
        return
    masked = any("mask" in stream.roles for stream in plan.streams)
    for stream in plan.streams:
        marks = stream.role == "mask" if masked else stream.role == "gold" or stream.role.startswith(LABEL_IDS)
        if marks and stream.form is Form.PADDED and _has_steps_first(stream, plan):
            finding = "looks like [steps, sequences], but is read as [sequences, steps]."
            doubt("padding", finding, f"If so, give {option('steps_first', True)}.", file=str(stream.source))


def _has_steps_first(stream: Stream, plan: Plan) -> bool:
    """Tell whether the first row is all kept and each column is ones and then zeros, while the rows are not so."""
    last: Array | None = None
    rises = falls = False
    by_id = replace(plan.inputs.reading, ignore_tags=())
    for shard in stream.shards:
        for piece in stream.pieces(shard):
            column = piece.tokens[stream.role]
            if column.values.size != column.tokens or not column.tokens:
                return False
            if stream.role == "mask":
                keep = column.values != 0
            else:
                spelled, names, reading = stream.role in piece.spelled, plan.tags.get(stream.role), plan.inputs.reading
                keep = ~ignored_positions(column, spelled, names, reading if spelled or names else by_id)
                keep = keep if len(keep) else np.ones(column.tokens, bool)
            rows = keep.reshape(piece.count, -1)
            begins = not piece.first and rows[0].all()  # with the steps first, each shard has its own sequences
            goes_on = last is not None and last.shape == rows[0].shape and (rows[0] <= last).all()
            if not (begins or goes_on) or (rows[1:] > rows[:-1]).any():
                return False
            last = rows[-1]
            rises |= bool((rows[:, 1:] > rows[:, :-1]).any())
            falls |= bool((rows[:, 1:] < rows[:, :-1]).any())
    return rises and falls


def count_numerals(batch: Batch) -> dict[str, Evidence]:
    """For each side whose strings nothing names, count the tokens whose tag is a number, and the others."""
    spelled = {role for piece in batch.pieces for role in piece.spelled}
    if batch.plan.tags.get("gold") or ("gold" in batch.columns and "gold" not in spelled):
        return {}  # gold's names hold for every side
    found = {}
    for role, column in batch.columns.items():
        if role in spelled and not batch.plan.tags.get(role):
            is_number = np.array([spelled_id(name) is not None for name in column.names or ()], bool)
            numbers = int(is_number.take(column.values).sum()) if is_number.any() else 0
            found[_NUMERALS + role] = Evidence({"numbers": numbers, "names": column.tokens - numbers})
    return found


def _judge_numerals(evidence: Mapping[str, Evidence], plan: Plan) -> None:
    """Stop at a side with only numbers for tags, unless gold shows that some types are named by numbers."""
    counts = {role: evidence[_NUMERALS + role].counts for role in plan.kinds if _NUMERALS + role in evidence}
    if "gold" in counts and all(counts["gold"].values()):
        return
    for role, own in counts.items():
        if own["numbers"] and not own["names"]:
            scheme = option("scheme", plan.inputs.reading.scheme)
            finding = f"the {role} tags are all numbers, so {scheme} would make a type of each, and none would be O."
            cure = f"If they are ids, give {option('tags')} or {option('num_chunk_types')}."
            source = next(stream.source for stream in plan.streams if role in stream.roles)
            doubt("scheme", finding, cure, file=str(source))


def judge_empty(plan: Plan) -> None:
    """Stop if gold has tags and none of them counts, but not in Python, where that may be one batch of many."""
    if "empty" in accepted_doubts():
        return
    if not called_from_python() and (gold := next(filter(_has_gold_tags, plan.streams), None)):
        cure = f"Does {option('ignore_id')}, {option('ignore_tag')}, a mask or a length remove too much?"
        doubt("empty", "has tags, but every one is masked or ignored, so no token counts.", cure, file=str(gold.source))
    if not plan.holds_spans:
        warn(f"No token of {plan.leader.source.label} counts: its sequences are empty, masked or ignored.")


def _has_gold_tags(stream: Stream) -> bool:
    """Empty lists alone are no tags: they may as well be the spans of texts that have none."""
    if "gold" not in stream.roles or "gold" in stream.holdings:
        return False
    return stream.form is not Form.TABLE or any(piece.tokens["gold"].tokens for piece in stream.pieces_from(0))
