"""Have pyarrow parse spans such as [0, 4, "PER"], whose lists it refuses for mixing numbers and a string.

Each becomes one string in place, with a mark for its two quotes, and is taken apart after parsing. That makes no
Python object for a span, and takes two thirds of the time of `parse_triples`, which reads what this cannot.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.files.formats.columns import from_numpy, unnest
from seqeval_cli.files.formats.json.parsing import Block, brackets_and_quotes, parse

_MARK = "\x7f"


def parse_with_triples(block: Block, types: Mapping[str, pa.DataType | None]) -> pa.Table:
    """Parse a block in which just the columns without a type list triples, or else raise ArrowInvalid."""
    text, count = _as_strings(block.text)
    schema = pa.schema({name: pa.list_(pa.string()) if kind is None else kind for name, kind in types.items()})
    table = parse(text, schema, "error", block.by_lines)
    for index, kind in enumerate(types.values()):
        if kind is None:
            spans = _as_objects(table[index].combine_chunks())
            table, count = table.set_column(index, schema.names[index], spans), count - len(spans.values)
    if count:
        raise pa.ArrowInvalid("triples in another column")
    return table


def _as_strings(text: bytes) -> tuple[bytes, int]:
    """Make a string of each list that starts with a digit and ends in its only string, and count those."""
    marks, brackets = brackets_and_quotes(text)
    data, positions = np.frombuffer(text, np.uint8).copy(), marks.take(brackets)
    kinds = data.take(positions)
    pairs = np.flatnonzero((kinds[:-1] == ord("[")) & (kinds[1:] == ord("]")) & (np.diff(brackets) == 3))
    opens, closes = positions.take(pairs), positions.take(pairs + 1)
    triples = (data.take(opens + 1) - ord("0") < 10) & (data.take(closes - 1) == ord('"'))  # the bytes wrap round
    if not triples.any() or _MARK.encode() in text:
        raise pa.ArrowInvalid("no triples that can be marked")
    data[marks.take(brackets.take(pairs[triples]) + 1)] = data[closes[triples] - 1] = ord(_MARK)
    data[opens[triples]] = data[closes[triples]] = ord('"')
    return data.tobytes(), int(np.count_nonzero(triples))


def _as_objects(column: pa.Array) -> pa.Array:
    strings, offsets = unnest(column)
    parts, cuts = unnest(pc.split_pattern(strings, ",", max_splits=2))
    if len(parts) != 3 * len(strings):
        raise pa.ArrowInvalid("not triples")
    starts, ends, types = (parts.take(from_numpy(cuts[:-1] + at)) for at in range(3))
    types = types.dictionary_encode()
    names = pc.ascii_ltrim(types.dictionary, " ")
    digits = [pc.ascii_trim(part, " ") for part in (starts, ends)]
    if pc.match_substring_regex(names, f"(?s)^{_MARK}.*{_MARK}$").false_count:
        raise pa.ArrowInvalid("not triples")
    types = pa.DictionaryArray.from_arrays(types.indices, pc.utf8_slice_codeunits(names, 1, -1))
    spans = pa.StructArray.from_arrays([*(own.cast(pa.int64()) for own in digits), types], ["start", "end", "type"])
    return pa.LargeListArray.from_arrays(
        from_numpy(offsets), spans, mask=column.is_null() if column.null_count else None
    )
