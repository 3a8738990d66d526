"""Sections as GitHub's Markdown, for job summaries and pull requests."""

import html
import re
from collections.abc import Iterable, Sequence

from seqeval_cli.reports.sections import Cell, Section, Styled, inert, styled_parts

# Markup, and what GitHub would turn into a link, a mention, an emoji or a formula.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.|^[-+=](?=\s|[-=]|$)")


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", html.escape(inert(text), quote=False))


def render(sections: Iterable[Section]) -> str:
    return "\n\n".join(block for section in sections for block in _blocks(section)) + "\n"


def _blocks(section: Section) -> list[str]:
    blocks = []
    if rows := [*section.rows, *section.totals]:
        columns = range(len(rows[0]))
        rule = "| " + " | ".join(":--" if section.is_left(column) else "--:" for column in columns) + " |"
        blocks.append("\n".join([_row(section.headers or [""] * len(columns)), rule, *map(_row, rows)]))
    if section.note:
        blocks.append(escape(section.note))
    if section.folded:  # a line of HTML is not read as Markdown
        blocks += [block for part in section.parts for block in _blocks(part)]
        return [f"<details><summary>{html.escape(inert(section.title))}</summary>", *blocks, "</details>"]
    return [f"### {escape(section.title)}", *blocks] if section.title else blocks


def _row(cells: Sequence[Cell]) -> str:
    return "| " + " | ".join("".join(map(_span, styled_parts(cell))) for cell in cells) + " |"


def _span(part: Styled) -> str:
    text = "-" if part.text == "-" else escape(part.text)
    return f"**{text.strip()}**" if part.style in ("bold", "bad") and text.strip() else text
