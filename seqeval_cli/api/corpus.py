"""seqeval_cli.validate and seqeval_cli.convert"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqeval_cli.api.chunk_values import chunk_sources, text_source, tokens_source
from seqeval_cli.api.keywords import InMemory, TagNames, options_of
from seqeval_cli.api.messages import naming_keywords
from seqeval_cli.api.printing import printable
from seqeval_cli.api.values import Values
from seqeval_cli.commands.convert import ConvertRequest, ConvertResult
from seqeval_cli.commands.validate import ValidateRequest, ValidateResult


def _sources(keywords: Mapping[str, Any]) -> dict[str, Any]:
    tokens, text = keywords["tokens"], keywords["text"]
    expect_spans = text is not None or tokens is not None or keywords["offsets"] is not None
    return {
        **chunk_sources({"source": keywords["source"]}, flat=keywords["lod"] is not None, expect_spans=expect_spans),
        "tokens": None if tokens is None else tokens_source("tokens", tokens),
        "text": None if text is None else text_source("text", text),
    }


@naming_keywords
def validate(
    source: Values,
    *,
    scheme: str | None = None,
    tokens: Values = None,
    text: Values = None,
    offsets: str | None = None,
    snap: bool = False,
    tags: TagNames = None,
    num_chunk_types: int | None = None,
    suffix: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    ignore_id: Sequence[int] | int = -100,
    ignore_tag: Sequence[str] | str = (),
    outside: Sequence[str] | str = (),
    steps_first: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ValidateResult:
    """What some tags or spans hold, and which schemes the tags fit, as `seqeval-cli validate` says.

    The result's `valid` is what the command's exit status tells. With `scheme`, `problems` has the first 100 chunks
    that are ill formed, and `all_problems` every one.

    >>> result = validate([["B-PER", "I-PER", "O", "I-LOC"]], scheme="IOB2")
    >>> result.valid, result.problems
    (False, [{'sequence': 0, 'start': 3, 'end': 4, 'type': 'LOC', 'text': None}])
    """
    keywords = dict(locals())
    own, output = _sources(keywords), InMemory("problems") if scheme else None
    request = ValidateRequest(**options_of(keywords, **own | {"source": [own["source"]]}, output=output))
    (result,) = request.run()
    result = replace(result, all_problems=output.rows.records() if output else None)
    return printable(result, request, "corpus:validate_report", listed=True)


@naming_keywords
def convert(
    source: Values,
    to: str,
    *,
    scheme: str | None = None,
    strict: bool = False,
    rename: Mapping[str, str] | Iterable[str] | str = (),
    types: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str = (),
    flatten: bool = False,
    tokens: Values = None,
    text: Values = None,
    offsets: str | None = None,
    snap: bool = False,
    tags: TagNames = None,
    num_chunk_types: int | None = None,
    suffix: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    no_padding: bool = False,
    ignore_id: Sequence[int] | int = -100,
    ignore_tag: Sequence[str] | str = (),
    outside: Sequence[str] | str = (),
    steps_first: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ConvertResult:
    """Tags or spans written again, in the scheme `to` or as "spans", as `seqeval-cli convert` writes them.

    The result's `gold` has the tags of each sequence. For spans, it has `spans` and `text`.

    >>> convert([["I-PER", "I-PER", "O", "I-LOC"]], "IOBES").gold
    [['B-PER', 'E-PER', 'O', 'S-LOC']]
    >>> convert([["O", "B-LOC"]], "spans", tokens=[["in", "Oslo"]]).spans
    [[{'start': 3, 'end': 7, 'type': 'LOC', 'text': 'Oslo'}]]
    """
    keywords = dict(locals())
    output = InMemory("output")
    request = ConvertRequest(**options_of(keywords, **_sources(keywords), output=output))
    result, columns = request.run(), output.rows.columns()
    result = replace(result, gold=columns.get("gold"), text=columns.get("text"), spans=columns.get("spans"))
    return printable(result, request, "corpus:convert_report")
