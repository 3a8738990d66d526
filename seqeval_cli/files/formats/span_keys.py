"""The keys under which tools write a span's parts, and what to tell someone whose span lacks one."""

from collections.abc import Iterable, Sequence

from seqeval_cli.files.pieces import listed

KEYS = {
    "start": ("start", "start_offset", "start_char", "begin", "begin_offset"),
    "end": ("end", "end_offset", "end_char"),
    "type": ("type", "label", "entity_group", "entity_type", "labels"),
    "score": ("score", "probability", "confidence"),
    "text": ("text",),
    "word": ("word",),
}
_PARTS = {key.replace("_", ""): part for part, keys in KEYS.items() for key in keys}
FORMS = (
    'A span is [start, end, type], or an object such as {"start": 0, "end": 3, "label": "PER"}. '
    'Strings without offsets are [{"text": "Ann", "type": "PER"}] or {"PER": ["Ann"]}.'
)


def part_of(key: str) -> str | None:
    return _PARTS.get(key.strip().lower().replace("_", ""))


def keys_by_part(keys: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key in keys:
        if part := part_of(key):
            found.setdefault(part, []).append(key)
    return found


def hint_for(part: str, keys: Sequence[str]) -> str:
    """For a span without this part, among objects that have these keys."""
    if part == "type" and "entity" in keys and "index" in keys:
        return "These are word pieces: give the transformers pipeline an aggregation_strategy, such as 'first'."
    if "result" in keys or "value" in keys:
        return "From Label Studio, export JSON-MIN."
    if part in keys_by_part(keys):
        slow = part != "type" and "entity_group" in keys
        return "The transformers pipeline gives offsets only with a fast tokenizer." if slow else FORMS
    bare = " A string without offsets goes under text." * (part == "start" and "end" not in keys_by_part(keys))
    return f"The keys are {listed(keys)}, and a span's {part} goes under one of {', '.join(KEYS[part])}.{bare}"
