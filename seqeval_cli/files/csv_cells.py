"""What a CSV column's text stands for: numbers, booleans, lists, or just text."""

import ast
import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.errors import Trouble
from seqeval_cli.files.json_records import MAX_DEPTH, deepest
from seqeval_cli.files.json_table import parse, undated

# Leading zeros and very long integers mark an id, which must stay as it is written.
_FORMS = (
    (pa.int64(), r"-?(0|[1-9][0-9]{0,17})"),
    (pa.float64(), r"(?i)[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?(e[-+]?[0-9]+)?|\.[0-9]+|nan|inf|infinity)"),
    (pa.bool_(), r"(?i)true|false"),
)
_LITERAL = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\b(?:None|True|False|nan|inf)\b""")
_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}


def _all_match(cells: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(cells, f"^(?:{pattern})$")).as_py())


def holds_lists(cells: Any) -> bool:
    return _all_match(
        pc.utf8_trim_whitespace(cells), r"(?s)\[\s*([-0-9'\"\[\]]|None|null|nan|NaN|inf|[Tt]rue|[Ff]alse).*"
    )


def type_of_cells(cells: Any) -> Any:
    cells = pc.utf8_trim_whitespace(cells.drop_null())
    if not len(cells):
        return pa.null()
    if holds_lists(cells):
        return undated(_lists(cells).type)
    return next((kind for kind, pattern in _FORMS if _all_match(cells, pattern)), pa.string())


def converted(cells: Any, kind: Any) -> Any:
    if pa.types.is_list(kind):
        return _lists(cells, pa.schema({"": kind}))
    if pa.types.is_null(kind):
        return pa.nulls(len(cells))
    return cells if kind == pa.string() else pc.utf8_trim_whitespace(cells).cast(kind)


def _as_json(literal: re.Match[str]) -> str:
    text = literal[0]
    if "\\" in text and not (text[0] == '"' and re.search(r"\\[u/]", text)):
        return json.dumps(ast.literal_eval(text))
    return _WORDS.get(text) or (text if text[0] == '"' else json.dumps(text[1:-1]))


def _lists(cells: Any, schema: Any = None) -> Any:
    """Cells that hold JSON lists, as we write them, or Python's, as pandas does."""
    text = "".join(f'{{"":{cell}}}\n' for cell in cells.fill_null("null").to_pylist())
    try:
        if "'" in text and '"' not in text.replace('{"":', "") and "\\" not in text and "None" not in text:
            text = text.replace("'", '"')
        elif re.search(r"'|None|True|False|nan|inf", text):
            text = _LITERAL.sub(_as_json, text)
        if deepest(encoded := text.encode()) > MAX_DEPTH:
            raise ValueError("nested too deep")
        if len(lists := parse(encoded, schema)[0].combine_chunks()) != len(cells):
            raise ValueError("a cell holds several values")
    except (ValueError, SyntaxError, pa.ArrowException) as error:
        hint = "Write lists as JSON or Python does, with commas. NumPy's arrays need .tolist() first; or use Parquet."
        raise Trouble("has a list that cannot be read.", hint) from error
    return lists
