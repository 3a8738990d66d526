"""seqeval_cli.validate and seqeval_cli.convert"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from seqeval_cli.api import InMemory, fields_from, printable, public
from seqeval_cli.api.chunk_values import chunk_sources, text_source, tokens_source, with_own_texts
from seqeval_cli.api.values import Values
from seqeval_cli.commands.convert import ConvertRequest, ConvertResult
from seqeval_cli.commands.validate import ValidateRequest, ValidateResult


@public(ValidateRequest)
def validate(source: Values, **keywords: Values) -> ValidateResult:
    """What some tags or spans hold, and which schemes the tags fit, as `seqeval-cli validate` says.

    The result's `valid` is what the command's exit status tells. With `scheme`, `problems` has the first 100 chunks
    that are ill formed, and `all_problems` every one.

    >>> result = validate([["B-PER", "I-PER", "O", "I-LOC"]], scheme="IOB2")
    >>> result.valid, result.problems
    (False, [{'sequence': 0, 'start': 3, 'end': 4, 'type': 'LOC', 'text': None}])
    """
    own, output = _sources(source, keywords), InMemory("problems") if keywords.get("scheme") else None
    own |= {"source": [own["source"]], "output": output}
    request = ValidateRequest(**fields_from(ValidateRequest, keywords, **own))
    (result,) = request.run()
    return printable(replace(result, all_problems=output.rows.records() if output else None), request)


@public(ConvertRequest)
def convert(source: Values, to: str | type, **keywords: Values) -> ConvertResult:
    """Tags or spans written again, in the scheme `to` or as "spans", as `seqeval-cli convert` writes them.

    The result's `gold` has the tags of each sequence. For spans, it has `spans` and `text`.

    >>> convert([["I-PER", "I-PER", "O", "I-LOC"]], "IOBES").gold
    [['B-PER', 'E-PER', 'O', 'S-LOC']]
    >>> convert([["O", "B-LOC"]], "spans", tokens=[["in", "Oslo"]]).spans
    [[{'start': 3, 'end': 7, 'type': 'LOC', 'text': 'Oslo'}]]
    """
    own, output = _sources(source, keywords, carry=True), InMemory("output")
    request = ConvertRequest(**fields_from(ConvertRequest, {**keywords, "to": to}, **own, output=output))
    result, columns = request.run(), output.rows.columns()
    result = replace(result, gold=columns.get("gold"), text=columns.get("text"), spans=columns.get("spans"))
    return printable(result, request)


def _sources(source: Values, keywords: Mapping[str, Values], *, carry: bool = False) -> dict[str, object]:
    keywords = with_own_texts(keywords, source)
    tokens, text = keywords.get("tokens"), keywords.get("text")
    expect_spans = text is not None or tokens is not None or keywords.get("offsets") is not None
    flat = keywords.get("lod") is not None
    return {
        **chunk_sources({"source": source}, flat=flat, expect_spans=expect_spans, carry=carry, keywords=keywords),
        "tokens": None if tokens is None else tokens_source("tokens", tokens),
        "text": None if text is None else text_source("text", text),
    }
