"""The base of every result."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

NULLABLE = {"nullable": True}  # field metadata: None is written as null, where otherwise the key is left out
HIDDEN = {"hidden": True}  # field metadata: an attribute for tables or Python callers, but no JSON key


class Record(Mapping[str, Any]):
    """A dataclass whose fields are JSON keys, in order, and can be read as attributes or as items."""

    def __iter__(self) -> Iterator[str]:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            present = getattr(self, field.name) is not None or field.metadata.get("nullable")
            if present and not field.metadata.get("hidden"):
                yield field.name

    def __getitem__(self, key: str) -> Any:
        if key not in iter(self):
            raise KeyError(key)
        return getattr(self, key)

    def __len__(self) -> int:
        return sum(1 for _ in self)
