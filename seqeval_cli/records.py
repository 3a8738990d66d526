"""The bases of results, whose fields are JSON keys, and of totals, whose fields add."""

import dataclasses
import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar, cast

from seqeval_cli import __version__

NULLABLE = {"nullable": True}  # field metadata: None is written as null, where otherwise the key is left out
HIDDEN = {"hidden": True}  # field metadata: an attribute for tables or Python callers, but no JSON key
Addable = TypeVar("Addable", bound=Any)


def hidden() -> Any:
    """Declare a field that is None unless it is set, and is no JSON key."""
    return dataclasses.field(default=None, metadata=HIDDEN, repr=False, compare=False)


@functools.cache
def _keys(kind: type) -> dict[str, bool]:
    """List the JSON keys of a class of records, each with whether it is there even if it is None."""
    shown = (field for field in dataclasses.fields(kind) if not field.metadata.get("hidden"))
    return {field.name: bool(field.metadata.get("nullable")) for field in shown}


class Record(Mapping[str, Any]):
    """A dataclass whose fields are JSON keys, in order, and can be read as attributes or as items."""

    _table: Callable[[Any], str] | None = None  # set on what a Python function returns; this layer cannot draw

    def __str__(self) -> str:
        return repr(self) if self._table is None else self._table(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """What a notebook shows."""
        return {"text/plain": str(self)}

    def __iter__(self) -> Iterator[str]:
        for key, nullable in _keys(self.__class__).items():
            if nullable or getattr(self, key) is not None:
                yield key

    def __getitem__(self, key: str) -> Any:
        if key not in iter(self):
            raise KeyError(key)
        return getattr(self, key)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def to_dict(self) -> dict[str, Any]:
        """In JSON's own types, as the command prints it."""
        return {key: plain(value) for key, value in self.items()}


class Columnar:
    """So many records that they are kept as columns, and put in JSON's own types a block at a time."""

    def blocks(self) -> Iterator[dict[str, Any]]:
        """None is empty, and every number is finite."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        return {key: record for block in self.blocks() for key, record in block.items()}

    def json_parts(self) -> Iterator[str]:
        """Laid out as by json.dumps, which takes ten times as long over floats."""
        import msgspec

        yield "{"
        for number, block in enumerate(self.blocks()):
            text = ", " * bool(number) + msgspec.json.format(msgspec.json.encode(block), indent=0)[1:-1].decode()
            yield text if text.isascii() else re.sub(r"[^\0-\x7f]+", lambda run: json.dumps(run[0])[1:-1], text)
        yield "}"


def plus(one: Addable, other: Addable) -> Addable:
    """Add two parts of totals: dictionaries key by key, sets by their union, and None as nothing."""
    if one is None or other is None:
        return other if one is None else one
    if isinstance(one, dict):
        return cast(Addable, one | {key: plus(one[key], part) if key in one else part for key, part in other.items()})
    return cast(Addable, one | other if isinstance(one, frozenset) else one + other)


class Sum:
    """A total whose fields add one by one."""

    def __add__(self, later: Self) -> Self:
        return type(self)(*map(plus, vars(self).values(), vars(later).values()))

    def renumbered(self, shift: int) -> Self:
        """Give the total as it would be, had the sequences been numbered from `shift` further on."""
        return type(self)(*(_renumbered(part, shift) for part in vars(self).values()))


def _renumbered(part: object, shift: int) -> object:
    if isinstance(part, dict):
        return {key: _renumbered(one, shift) for key, one in part.items()}
    return part.renumbered(shift) if hasattr(part, "renumbered") else part


def plain(value: Any) -> Any:
    """`value` in JSON's own types. A number that is not finite becomes None."""
    if isinstance(value, Columnar):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "as_py"):  # Python's times, unlike Arrow's, have no nanoseconds
        try:
            return plain(value.as_py())
        except (ValueError, OverflowError):
            return value.cast("string").as_py()
    if hasattr(value, "tolist"):
        # Python has no type for a long double, so NumPy leaves it as it is.
        narrow = {"g": float, "G": complex}.get(value.dtype.char)
        return plain((value.astype(narrow) if narrow else value).tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)


def headed(
    command: str, device: object, inputs: Mapping[str, object], result: Mapping[str, object]
) -> dict[str, object]:
    """A result, after the keys with which every line of JSON starts."""
    return {"command": command, "version": __version__, "device": str(device), "inputs": inputs, **result}


def json_parts(result: Mapping[str, object]) -> Iterator[str]:
    """One line of JSON. A value too large to be copied about gives its own `json_parts`."""
    yield "{"
    for number, (key, value) in enumerate(result.items()):
        yield f"{', ' * bool(number)}{json.dumps(key)}: "
        yield from value.json_parts() if hasattr(value, "json_parts") else [json_text(value)]
    yield "}\n"


def json_line(result: Mapping[str, object]) -> str:
    return "".join(json_parts(result))


def json_text(value: object) -> str:
    return json.dumps(plain(value), allow_nan=False)
