"""What a CSV column's text stands for: numbers, booleans, lists, or just text."""

import ast
import contextlib
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.files.json_records import MAX_DEPTH, deepest
from seqeval_cli.files.json_values import as_column, decoded, parse, undated

# Leading zeros and very long integers mark an id, which must stay as it is written.
_FORMS = (
    (pa.int64(), r"-?(0|[1-9][0-9]{0,17})"),
    (pa.float64(), r"(?i)[-+]?(((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)"),
    (pa.bool_(), r"(?i)true|false"),
)
_LIST = r"""^\[\s*([-0-9'"\[\]]|None|null|nan|NaN|inf|[Tt]rue|[Ff]alse|array\(|np\.)"""
# A string, a word, or the gap that NumPy leaves where a comma would be.
_LITERAL = re.compile(
    r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|\b(?:None|True|False|nan|inf)\b|(?<=[\w'"\]])\s+(?=[-\w'"\[])"""
)
_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}


def _all_match(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())


def look_like_lists(cells: Any) -> bool:
    """Whether most do, so that a damaged one is reported as such."""
    return bool(2 * pc.match_substring_regex(cells, _LIST).true_count > len(cells) - cells.null_count)


def type_of_cells(cells: Any) -> Any:
    if not len(cells := cells.drop_null()):
        return pa.null()
    if _all_match(cells, r"(?s)\[.*\]"):
        return pa.string() if (lists := _lists(cells)) is None else undated(lists.type)
    return next((kind for kind, pattern in _FORMS if _all_match(cells, pattern)), pa.string())


def converted(cells: Any, kind: Any) -> Any:
    """None if they are not lists of this kind."""
    if pa.types.is_list(kind):
        return _lists(cells, kind)
    return pa.nulls(len(cells)) if pa.types.is_null(kind) else cells.cast(kind)


def _as_json(literal: re.Match[str]) -> str:
    text = literal[0]
    if text.isspace():
        return ","
    if "\\" in text and not (text[0] == '"' and re.search(r"\\[u/]", text)):
        return json.dumps(ast.literal_eval(text))
    return _WORDS.get(text) or (text if text[0] == '"' else json.dumps(text[1:-1]))


def _lists(cells: Any, kind: Any = None) -> Any:
    """Cells that hold lists as JSON, Python or NumPy prints them; else None."""
    written = cells.fill_null("null").to_pylist()
    text = "\0".join(written)
    if deepest(text.encode()) > MAX_DEPTH:
        return None
    if '"' not in text and "\\" not in text:
        text = text.replace("'", '"')
    with contextlib.suppress(pa.ArrowException):
        objects = '{"":' + text.replace("\0", '}\n{"":') + "}"
        table = parse(objects.encode(), None if kind is None else pa.schema({"": kind}))
        if table.shape == (len(cells), 1):  # or a cell has closed its object
            return table[0].combine_chunks()
    try:
        return as_column([decoded(_LITERAL.sub(_as_json, cell).encode()) for cell in written], kind)
    except (ValueError, SyntaxError, RecursionError):
        return None
