"""A caller's windows: the logits, and what the tokenizer gave, under the names that an archive would have."""

from dataclasses import replace

from seqeval_cli.api.values import Values, array_source, is_archive, token_source
from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import OFFSET_MAPPING, SAMPLE_MAPPING, USUAL_NAMES, WORD_IDS, Kind, listed
from seqeval_cli.files.sources import Source

_KINDS = {"gold": (Kind.GOLD,), "emissions": (Kind.EMISSIONS, Kind.PRED)}


def archive_sources(sides: dict[str, Values]) -> dict[str, Source]:
    """Make a source of each argument that has arrays by name."""
    return {role: _source(role, values) for role, values in sides.items() if is_archive(values)}


def _source(role: str, archive: Values) -> Source:
    """Make a source of the role's own array, with the tokenizer's beside it."""
    names = list(next((getattr(archive, one) for one in ("column_names", "columns") if hasattr(archive, one)), archive))
    usual = [name for kind in _KINDS.get(role, (Kind.PRED, Kind.EMISSIONS)) for name in USUAL_NAMES[kind]]
    if (own := next((name for name in usual if name in names), None)) is None:
        raise InputError(f"has none of {listed(usual)}.", f"It has {listed(list(map(str, names)))}.", file=role)
    per_token = (name for name in (OFFSET_MAPPING, WORD_IDS, "label_ids") if name in names)
    beside = {name: token_source(name, archive[name]) for name in per_token}
    if SAMPLE_MAPPING in names:
        beside[SAMPLE_MAPPING] = array_source(SAMPLE_MAPPING, archive[SAMPLE_MAPPING])
    return replace(token_source(role, archive[own]), beside=beside)
