"""One run of a command: from its flags to a request, and from the result to a report and an exit status."""

import errno
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from seqeval_cli.cli.options import FAIL_IF_WORSE, REPORTING, Command, Flag
from seqeval_cli.commands.request import Request, Target
from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.outputs import open_writer
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged, require_apart
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import Finder, Source
from seqeval_cli.files.uris import decoded, shown, split_query
from seqeval_cli.records import headed, json_parts
from seqeval_cli.reports.sections import Report, message

if TYPE_CHECKING:
    from seqeval_cli.reports.gates import Gate, Verdict

_FORMATS = ("table", "json", "markdown")


@dataclass(frozen=True)
class _Path(Target):
    path: str = field(kw_only=True, repr=False)  # unlike the label, with a URI's credentials
    opener: Callable[["_Path", tuple[str, ...]], Writer | Folder] = field(kw_only=True)

    def open(self, formats: tuple[str, ...]) -> Writer | Folder:
        return self.opener(self, formats)


class Invocation(ExitStack):
    """Outputs are staged before the work, and appear only once all of it has succeeded."""

    def __init__(self, name: str, command: Command, given: Mapping[str, Any]) -> None:
        super().__init__()
        self._name, self._command, self._given = name, command, given
        self._format = _format(given.get("format"), "json" in given, (*_FORMATS, *command.formats))
        self._gates = _gates(given)
        self._paged = "per_sequence" in given  # the result may not fit in memory
        self._finder = self.enter_context(Finder())
        self._inputs: dict[str, Any] = {}  # the JSON's `inputs`
        self._also_read: list[str] = []
        self._claimed: list[str] = []
        self._staged: list[Staged] = []
        self._writers: list[Writer] = []

    def run(self) -> int:
        json_only = self._format == "json" and not any(flag.takes in ("result", "page") for flag in self._command.flags)
        request: Request[Any] = _imported(self._command.request)(**self._options(), json_only=json_only)
        result_file = self._report_file("result", (".json", ".md"))
        page_file = self._report_file("page", (".html", ".htm"))
        report: Report = _imported(self._command.report)(request, self._watched(request))
        if report.role:
            self._inputs[report.role] = report.labels
        if report.summary and self._format not in _FORMATS and not result_file:
            warn(f"The layout of {self._format} has no place for --summary. Save it with -o FILE.json.")
        verdicts = [self._judged(result) for result in report.results]
        text = self._waiting(self._rendered(self._format, report, verdicts, request))
        if result_file:
            format = "json" if result_file.target.extension == ".json" else "markdown"
            result_file.write("".join(self._rendered(format, report, verdicts, request)).encode())
        if page_file and report.page:
            page_file.write(report.page(self._inputs_of(report), verdicts).encode())
        self._commit()
        _print(text)
        failed = [verdict for own in verdicts for verdict in own if not verdict.passed]
        for verdict in failed if self._format not in _FORMATS else ():  # a borrowed layout has no place for them
            sys.stderr.write(message("gate", f"{verdict.key} {verdict.demand}: {verdict.outcome}"))
        return int(report.failed or bool(failed))

    def _options(self) -> dict[str, Any]:
        """What was given, as the request takes it."""
        options = {}
        for flag in self._command.flags:
            if flag.name in self._given and flag not in (*REPORTING, FAIL_IF_WORSE):
                options[flag.name] = self._value(flag, self._given[flag.name])
            elif flag.panel is None and flag.repeats:
                self._inputs[flag.name] = []  # keeps its place among the keys, for the report to fill
        return options

    def _value(self, flag: Flag, given: Any) -> Any:
        match flag.takes:
            case "source or none" if given.lower() == "none":
                return None
            case "source" if flag.repeats:
                roles = [f"{flag.numbered}{number}" if flag.numbered else flag.name for number in range(len(given))]
                return list(map(self._source, roles, given))
            case "source" | "source or none":
                return self._source(flag.name, given)
            case "target" | "result" | "page":
                return _Path(shown(given), _is_folder(given), path=decoded(given), opener=self._open)
            case "commas":
                return [word.strip() for words in given for word in words.split(",")]
            case "tags":
                self._also_read.append(given := decoded(given))
        return given

    def _source(self, role: str, text: str) -> Source:
        source = self._finder.find(text)
        self._inputs[role] = str(source)
        return source

    def _watched(self, request: Request[Any]) -> Any:
        if not sys.stderr.isatty():
            return request.run()
        from seqeval_cli.reports.terminal import ProgressBar

        bar = ProgressBar()
        try:
            return request.run(bar)
        finally:
            bar.close()

    def _report_file(self, takes: str, extensions: tuple[str, ...]) -> Staged | None:
        path = next((self._given.get(flag.name) for flag in self._command.flags if flag.takes == takes), None)
        if path is None or (takes == "result" and _is_folder(path)):
            return None
        staged = self._stage(decoded(path))
        if staged.target.extension not in extensions or staged.target.compression:
            hint = f"Use {' or '.join(extensions)}."
            raise InputError("this output cannot have that extension.", hint, file=staged.target.label)
        return staged

    def _open(self, target: _Path, formats: tuple[str, ...]) -> Writer | Folder:
        if target.is_folder:
            self._claim(target.path)
            return Folder.at(target.path, formats)
        self._writers.append(self.enter_context(open_writer(self._stage(target.path), formats)))
        return self._writers[-1]

    def _stage(self, path: str) -> Staged:
        self._claim(path)
        self._staged.append(self.enter_context(Staged(path)))
        return self._staged[-1]

    def _claim(self, path: str) -> None:
        self._claimed.append(path)
        require_apart(self._claimed, self._finder.sources, self._also_read)

    def _commit(self) -> None:
        for writer in self._writers:
            writer.close()
        for staged in self._staged:  # a full disk shows here, before any output is replaced
            staged.close()
        for staged in self._staged:
            staged.commit()

    def _judged(self, result: Mapping[str, Any]) -> "list[Verdict]":
        if not self._gates:
            return []
        from seqeval_cli.reports.gates import judge

        if self._paged:
            needed = any(gate.key.startswith(("rows", "*")) for gate in self._gates)
            result = {**result, "rows": list(result["rows"]) if needed else []}
        return judge(self._gates, result)

    def _inputs_of(self, report: Report) -> list[dict[str, Any]]:
        """Of each result."""
        return [self._inputs | ({report.role: label} if report.role else {}) for label in report.labels]

    def _rendered(
        self, format: str, report: Report, verdicts: "Sequence[Sequence[Verdict]]", request: Request[Any]
    ) -> Iterable[str]:
        if format == "json":
            device = request.resources.device
            lines = [
                headed(self._name, device, inputs, result) | ({"gates": gates} if gates else {})
                for result, inputs, gates in zip(report.results, self._inputs_of(report), verdicts, strict=True)
            ]
            if report.summary:
                lines.append(headed(self._name, device, self._inputs, {"summary": report.summary}))
            return (part for line in lines for part in json_parts(line))
        if report.text and format not in _FORMATS:
            return [report.text()]
        if format == "markdown":
            from seqeval_cli.reports.markdown import render
        else:
            from seqeval_cli.reports.terminal import render
        if format == "markdown" and report.comment:
            return [render(report.comment(verdicts))]
        sections = list(report.sections())
        if self._gates:
            from seqeval_cli.reports.gates import gate_section

            sections.append(gate_section(verdicts, report.labels))
        if not self._paged:
            return [render(sections)]
        from seqeval_cli.reports.sections import paged_text

        return paged_text(sections, render, one_header=format == "markdown")

    def _waiting(self, parts: Iterable[str]) -> Iterable[str]:
        """All of the text is made before any is printed, so that an error leaves stdout empty."""
        if not self._paged:
            return list(parts)
        from seqeval_cli.files.outputs.targets import spooled_text

        return self.enter_context(spooled_text(parts))


def _imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def _gates(given: Mapping[str, Any]) -> "list[Gate]":
    floors, ceilings = list(given.get("min", ())), given.get("max", ())
    if FAIL_IF_WORSE.name in given:
        if "baseline" not in given:
            raise InputError("--fail-if-worse has nothing to compare with.", "Give the old predictions as --baseline.")
        floors.append("baseline.high=0")
    if not floors and not ceilings:
        return []
    from seqeval_cli.reports.gates import parse_gates

    return parse_gates(floors, ceilings)


def _is_folder(path: str) -> bool:
    return split_query(path)[0].endswith(("/", os.sep))


def _format(format: str | None, json: bool, formats: tuple[str, ...]) -> str:
    chosen = (format or ("json" if json else "table")).lower()
    if chosen not in formats:
        raise InputError(f"--format takes {', '.join(formats)}; not {format!r}.")
    if json and chosen != "json":
        raise InputError(f"--json and --format {chosen} contradict each other.", "Give one of them.")
    return chosen


def _print(text: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that exiting does not try again
        # The reader has what it wanted, as `head` does. Windows calls a closed pipe an invalid argument.
        if not isinstance(error, BrokenPipeError) and (os.name, error.errno) != ("nt", errno.EINVAL):
            raise InputError(f"The result cannot be printed: {error.strerror}.") from error
