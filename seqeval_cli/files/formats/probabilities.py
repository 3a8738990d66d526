"""Probabilities that a tagger has stuck to its tags, as CRF++ and CRFsuite do: B-NP/0.98, B-NP:0.98."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.formats.columns import Place, nulls, plain, to_numpy
from seqeval_cli.sequences import Sequences, first_of

# From 0 to 1. Shortest printing leaves the point out of 0, 1 and 1e-05.
_ENDING = r"[/:](?:0?\.[0-9]+|[01](?:\.0*)?|[1-9](?:\.[0-9]*)?[eE]-[0-9]+)\s*$"
_POINT = r"\.[^/:]*$"  # which some ending must have
STUCK = re.compile(f"(?<=.){_ENDING}")


@dataclass
class Unsticker:
    """For one column of one file. Its first batch decides, since all the rest must then agree."""

    column: str  # as a message calls it
    stuck: bool | None = None

    def may_apply(self, first_tag: str) -> bool:
        """Whether a batch that starts with this tag needs `cleaned`."""
        if self.stuck is None and not STUCK.search(first_tag):
            self.stuck = False
        return self.stuck is not False

    def in_table(self, tags: Any, place: Place) -> Any:
        """The strings of a table's column, which may be null or in a dictionary."""
        if self.stuck is False or tags.null_count == len(tags):
            return tags
        if not self.may_apply(_first_tag(tags)):
            return tags
        return self.cleaned(plain(tags).cast("large_string"), place.error)

    def cleaned(self, tags: Any, error: Callable[[int, str, str], InputError]) -> Any:
        """Arrow strings. `error` makes an error from a tag's index, a message and a hint."""
        import pyarrow.compute as pc

        ending = pc.match_substring_regex(tags, f".{_ENDING}")
        if self.stuck is None:
            self.stuck = not ending.false_count and pc.match_substring_regex(tags, _POINT).true_count > 0
            if self.stuck:
                warn(f"The tags of {self.column} end in probabilities, as in {tags[0].as_py()!r}. Those are dropped.")
            elif ending.true_count > ending.false_count > 0:
                odd = tags[first_of(to_numpy(ending) == 0)].as_py()
                warn(f"Most tags of {self.column} end in a probability, but {odd!r} does not, so they are kept whole.")
        elif ending.false_count:
            at = first_of(to_numpy(ending) == 0)
            message = f"has the tag {tags[at].as_py()!r:.60}, after tags that all end in a probability."
            raise error(at, message, "Were two files joined?")
        return pc.replace_substring_regex(tags, _ENDING, "") if self.stuck else tags


def _first_tag(tags: Any) -> str:
    """Through scalars, since a cast would import pyarrow.compute, which adds a fifth to a small run."""
    first = tags[first_of(~nulls(tags)) if tags.null_count else 0]
    while first.is_valid and isinstance(first, pa.DictionaryScalar | pa.ExtensionScalar):
        first = first.value
    return str(first.as_buffer(), "utf-8", "replace") if first.is_valid else ""


def without_probabilities(tags: Sequences, role: str) -> Sequences:
    """For an array or a Python caller's lists, whose strings have been numbered already."""
    names = tags.names or ()
    if not all(map(STUCK.search, names)) or not any(re.search(_POINT, name) for name in names):
        return tags
    warn(f"The tags of {role} end in probabilities. Those are dropped.")
    kept, codes = np.unique([STUCK.sub("", name) for name in names], return_inverse=True)
    values = np.where(tags.values < 0, tags.values, codes.take(tags.values, mode="clip"))
    return Sequences(values, tags.offsets, tuple(kept.tolist()))
