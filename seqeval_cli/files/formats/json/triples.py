"""Spans such as [0, 4, "PER"], which pyarrow refuses, since their lists mix numbers and a string.

Each becomes one string in place, with a mark for its two quotes, and is taken apart after parsing.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from seqeval_cli.files.formats.columns import from_numpy, unnest
from seqeval_cli.files.formats.json.parsing import brackets_and_quotes

_MARK = "\x7f"
_STRINGS = pa.list_(pa.string())


def as_strings(text: bytes) -> tuple[bytes, int]:
    """The text with a string for each list that starts with a digit and ends in its only string; and their number."""
    positions, before, quotes = brackets_and_quotes(text)
    data = np.frombuffer(text, np.uint8)
    kinds = data.take(positions)
    pairs = np.flatnonzero((kinds[:-1] == ord("[")) & (kinds[1:] == ord("]")) & (np.diff(before) == 2))
    opens, closes = positions.take(pairs), positions.take(pairs + 1)
    triples = (data.take(opens + 1) - ord("0") < 10) & (data.take(closes - 1) == ord('"'))  # the bytes wrap round
    if not triples.any() or _MARK.encode() in text:
        return text, 0
    data = data.copy()
    data[quotes.take(before.take(pairs[triples]))] = data[closes[triples] - 1] = ord(_MARK)
    data[opens[triples]] = data[closes[triples]] = ord('"')
    return data.tobytes(), int(np.count_nonzero(triples))


def columns_with(table: Any, count: int) -> set[str]:
    """The columns that list the `count` strings. Raises ArrowInvalid if some lie elsewhere, such as in an object."""
    if not count:
        return set()
    import pyarrow.compute as pc

    lists = [field.name for field in table.schema if field.type == _STRINGS]
    counts = {name: pc.ends_with(pc.list_flatten(table[name]), _MARK).combine_chunks().true_count for name in lists}
    if sum(counts.values()) != count:
        raise pa.ArrowInvalid("triples among other things")
    return {name for name in lists if counts[name]}


def as_objects(column: Any) -> Any:
    """A column that lists only those strings, as lists of spans. Raises ArrowInvalid if one is no plain triple."""
    import pyarrow.compute as pc

    strings, offsets = unnest(column)
    parts, cuts = unnest(pc.split_pattern(strings, ",", max_splits=2))
    if len(parts) != 3 * len(strings):
        raise pa.ArrowInvalid("not triples")
    starts, ends, types = (parts.take(from_numpy(cuts[:-1] + at)) for at in range(3))
    types = types.dictionary_encode()
    names = pc.ascii_ltrim(types.dictionary, " ")
    if pc.match_substring_regex(names, f"(?s)^{_MARK}.*{_MARK}$").false_count:
        raise pa.ArrowInvalid("not triples")
    types = pa.DictionaryArray.from_arrays(types.indices, pc.utf8_slice_codeunits(names, 1, -1))
    numbers = [pc.ascii_trim(part, " ").cast(pa.int64()) for part in (starts, ends)]
    spans = pa.StructArray.from_arrays([*numbers, types], ["start", "end", "type"])
    mask = column.is_null() if column.null_count else None
    return pa.LargeListArray.from_arrays(from_numpy(offsets), spans, mask=mask)
