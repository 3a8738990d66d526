"""Reading an einsum equation, and giving each axis of each operand its label and size."""

import itertools
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from seqeval_cli.errors import InputError, option
from seqeval_cli.tensors.operands import Operand, Shape, require_few_operands

MAX_LENGTH = 10_000  # characters
MAX_AXES = 64  # NumPy's limit
ELLIPSIS = "..."


@dataclass(frozen=True)
class Equation:
    """An equation with nothing left implicit: a label for every axis, those under an ellipsis included."""

    inputs: tuple[str, ...]
    output: str
    sizes: dict[str, int]  # after broadcasting

    def __str__(self) -> str:
        return f"{','.join(self.inputs)}->{self.output}"

    def shape(self, labels: str) -> Shape:
        return tuple(self.sizes[label] for label in labels)


def read_equation(text: str, operands: Sequence[Operand], case: str | None = None) -> Equation:
    """Read the equation as Paddle does, with letters uncased, unless `case` is "keep". If both readings are valid
    and differ, `case` must choose."""
    require_few_operands(len(operands))
    text = _checked(text)
    if case or text == text.lower():
        return _bind(text if case == "keep" else text.lower(), operands)

    keep = option("case", "keep")
    try:
        cased = _bind(text, operands)
    except InputError:
        cased = None
    try:
        folded = _bind(text.lower(), operands)
    except InputError as error:
        if cased:
            error.hint = f"Letters are uncased, as in Paddle. Pass {keep} to tell them apart, as NumPy does."
        raise
    if cased and _pattern(cased) != _pattern(folded):
        raise InputError(
            f"{text} has two readings: {folded} if letters are uncased, as in Paddle, and {cased} as in NumPy.",
            f"Pass {option('case', 'fold')} for the first, or {keep} for the second.",
        )
    return folded


def _checked(text: str) -> str:
    """Check the syntax, and return the text without its spaces."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The equation has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.", "Contract it in parts."
        )
    text = "".join(text.split())
    example = "Write letters, commas, '...' and one '->', in quotes: 'ij,jk->ik'."
    left, _, output = text.partition("->")
    if "->" in output:
        raise InputError("The equation has more than one '->'.", example)
    if "," in output:
        raise InputError(f"The equation's output {output!r} has a comma, but there is only one result.", example)
    if text.endswith("-"):
        raise InputError("The equation ends in '-'.", "Put it in quotes, or the shell takes '>' for a redirection.")
    places = [(f"operand {index}", term) for index, term in enumerate(left.split(","))]
    for place, term in [*places, ("the output", output)]:
        if term.count(ELLIPSIS) > 1:
            raise InputError(f"The equation has more than one '...' for {place}, {term!r}.", "Name the axes of one.")
        if stray := re.search("[^a-zA-Z]", term.replace(ELLIPSIS, "", 1)):
            raise InputError(f"The equation has {stray[0]!r} in its term for {place}, {term!r}.", example)
    return text


def _bind(text: str, operands: Sequence[Operand]) -> Equation:
    left, arrow, output = text.partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise InputError(
            f"The equation names {len(terms)} operand{'s' * (len(terms) != 1)}, but is given {len(operands)}.",
            "Give one operand for each term between its commas.",
        )
    spans = [_ellipsis_span(term, operand) for term, operand in zip(terms, operands, strict=True)]
    unnamed = _spare_labels(text, max(spans))
    inputs = [term.replace(ELLIPSIS, unnamed[len(unnamed) - span :]) for term, span in zip(terms, spans, strict=True)]

    uses = Counter(letter for letter in left if letter.isalpha())
    if not arrow:
        output = ELLIPSIS + "".join(sorted(letter for letter, count in uses.items() if count == 1))
    for letter, count in Counter(output.replace(ELLIPSIS, "")).items():
        if letter not in uses:
            raise InputError(f"The output has the letter {letter!r}, which no operand has.", "Drop it, or correct it.")
        if count > 1:
            raise InputError(f"The output has the letter {letter!r} {count} times.", "Name each of its axes once.")
    output = output.replace(ELLIPSIS, unnamed)
    if len(output) > MAX_AXES:
        raise InputError(f"The result would have {len(output)} axes, and the limit is {MAX_AXES}.")
    return Equation(tuple(inputs), output, _sizes(inputs, operands, unnamed))


def _ellipsis_span(term: str, operand: Operand) -> int:
    letters, rank = len(term.replace(ELLIPSIS, "")), len(operand.shape)
    if letters > rank or (letters < rank and ELLIPSIS not in term):
        raise InputError(
            f"The term {term!r} names {letters} ax{'i' if letters == 1 else 'e'}s, "
            f"but {operand.name} has {rank}: its shape is {list(operand.shape)}.",
            "Give each axis a letter, or cover several with '...'.",
        )
    return rank - letters


def _spare_labels(text: str, count: int) -> str:
    """Choose labels for the axes under the ellipsis: letters that the equation leaves free, then ideographs."""
    candidates = itertools.chain(string.ascii_uppercase, map(chr, itertools.count(0x4E00)))
    return "".join(itertools.islice((label for label in candidates if label not in text), count))


def _sizes(inputs: Sequence[str], operands: Sequence[Operand], unnamed: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    owners: dict[str, Operand] = {}
    for term, operand in zip(inputs, operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            first = operand.shape[term.index(label)]
            if size != first:
                raise InputError(
                    f"The letter {label!r} takes a diagonal of {operand.name}, but its axes have sizes "
                    f"{first} and {size}.",
                    "A diagonal needs equal sizes.",
                )
            if sizes.get(label, 1) == 1:
                sizes[label], owners[label] = size, operand
            elif size not in (1, sizes[label]):
                from_end = unnamed.find(label) - len(unnamed)
                what = f"Axis {from_end} of the ellipsis" if label in unnamed else f"The letter {label!r}"
                raise InputError(
                    f"{what} has size {sizes[label]} in {owners[label].name}, but {size} in {operand.name}.",
                    "They must be equal, or one of them 1.",
                )
    return sizes


def _pattern(equation: Equation) -> list[int]:
    """Describe what the equation does, whichever letters it uses."""
    text = str(equation)
    return [text.index(label) for label in text]
