"""Errors and warnings are worded once, for the command line. Here their flags become a function's keywords."""

import re
from collections.abc import Container

from seqeval_cli.errors import InputError

# Messages quote the user's own text, as repr does. An apostrophe follows a letter, and opens no quotation.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SCHEMES = r"IOB[12]?|IOE[12]?|IOBES|BILOU|BMES|IO|plain|token"
_UNITS = r"chars|tokens(?:-inclusive)?"
_DTYPES = r"(?:float|int|complex)\d+"
# The words after a flag that are its value, and not the rest of the sentence. So are a number and a quotation.
_VALUES = {
    "align": "text",
    "broadcast": "y|both|none",
    "case": "fold|keep",
    "device": r"cpu|numpy|cuda(?::\d+)?",
    "dtype": _DTYPES,
    "layout": "from-to|to-from|paddle-viterbi|flair",
    "match": "exact|untyped|overlap|partial|text|distinct|token",
    "offsets": _UNITS,
    "pred_offsets": _UNITS,
    "rank_by": "nll(?:_per_token)?",
    "scheme": _SCHEMES,
    "to": f"spans|{_SCHEMES}",
    "types": r"\w+(?:,\w+)+",
}
# Where the command line speaks of files or commands.
_PHRASES = {
    "Add a column of tokens": "Give tokens=",
    "Add a column of text or of tokens": "Give text= or tokens=",
    "a column of text or of tokens": "text= or tokens=",
    " or tokens-inclusive": " or 'tokens-inclusive'",
    "`seqeval-cli validate`": "validate()",
    "`seqeval-cli convert`": "convert()",
    "crf-decode --chunks": "crf_decode(chunks=True)",
    "crf-score --worst": "crf_score(worst=)",
}
_PIECES = rf"{_QUOTED}|{'|'.join(_PHRASES)}|(?<![^\s(])--([a-z]\w*(?:-\w+)*)(?![/\w]|\.\w)(?: FILE\.\w+)?"
_ABOUT_FILES = r"(?:^|(?<=[.?]) )[^.?'\"]*--(?:id|join|allow-missing)\b[^.?'\"]*\."  # advice that Python cannot take


def in_keywords(text: str, switches: Container[str]) -> str:
    """`--scheme IOB2` becomes `scheme='IOB2'`, `--strict` becomes `strict=True`, and `--tags` becomes `tags=`."""
    parts, position = [], 0
    while found := re.compile(_PIECES).search(text, position):
        parts.append(text[position : found.start()])
        word, position = _PHRASES.get(found[0], found[0]), found.end()
        if found[1]:
            name = found[1].replace("-", "_")
            value, length = ("True", 0) if name in switches else _value(name, text[position:])
            word, position = f"{name}={value}", position + length
        parts.append(word)
    return "".join([*parts, text[position:]])


def _value(keyword: str, rest: str) -> tuple[str, int]:
    """The value with which the rest of a message begins, as Python writes it, and the characters that it took."""
    if keyword == "rename" and (pair := re.match(r" (?!['\"])([^\s=]+)=(\S*[^\s.,])", rest)):
        return repr({pair[1]: pair[2]}), pair.end()
    if literal := re.match(rf" ({_QUOTED}|-?\d+(?:\.\d+)?(?![\w,]\w))", rest):
        return literal[1], literal.end()
    if keyword in _VALUES and (word := re.match(rf" ({_VALUES[keyword]})(?![\w-])", rest)):
        return repr(word[1]), word.end()
    return "", 0


def reworded_error(error: InputError, switches: Container[str]) -> None:
    error.message = in_keywords(error.message, switches)
    error.hint = in_keywords(re.sub(_ABOUT_FILES, "", error.hint), switches)
    error.args = (error.message,)
