"""A result prints as its command's table."""

import pkgutil
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from seqeval_cli.api.messages import in_keywords
from seqeval_cli.commands.request import Request
from seqeval_cli.records import Record

Result = TypeVar("Result", bound=Record)


@dataclass(frozen=True)
class Printer:
    """Draws a result when it is printed, so that a call which prints nothing imports no drawing code."""

    report: str  # the function of reports/ that the command names, as "module:function"
    request: Request[Any]  # detached, lest a result keep its inputs alive
    listed: bool = False  # the request gives a list of results

    def __call__(self, result: Record) -> str:
        from seqeval_cli.reports.terminal import render

        report = pkgutil.resolve_name(f"seqeval_cli.reports.{self.report}")
        sections = report(self.request, [result] if self.listed else result).sections()
        sections = [replace(section, note=in_keywords(section.note, ())) for section in sections]
        return render(sections, plain=True).rstrip("\n")

    def given_to(self, result: Result) -> Result:
        vars(result)["_table"] = self
        return result


def printable(result: Result, request: Request[Any], report: str, *, listed: bool = False) -> Result:
    return Printer(report, request.detached(), listed).given_to(result)
