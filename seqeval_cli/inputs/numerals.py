"""Tags that are strings of digits. A scheme without prefixes would take them for types, though they are likely ids."""

from collections.abc import Mapping

import numpy as np

from seqeval_cli.doubts import doubt
from seqeval_cli.errors import option
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.evidence import Evidence
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.tags import spelled_id

_NUMERALS = "numerals of "  # with a role, the name of its evidence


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


def judge_numerals(evidence: Mapping[str, Evidence], plan: Plan) -> None:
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
