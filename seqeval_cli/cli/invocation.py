"""One run of a command: its sources, its outputs, and at the end its gates, its report and its exit status."""

import codecs
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from seqeval_cli.cli.failures import say
from seqeval_cli.cli.options import Common, Cutting, Labelling, Sharding
from seqeval_cli.errors import Trouble
from seqeval_cli.files.outputs import ARRAY_OR_TABLE, open_writer
from seqeval_cli.files.outputs.overlap import require_apart
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Finder, Source
from seqeval_cli.files.storage import split_query
from seqeval_cli.inputs.request import Reading
from seqeval_cli.records import headed, json_line
from seqeval_cli.reports.gates import Verdict, gate_section, judge, parse_gates
from seqeval_cli.reports.sections import Section
from seqeval_cli.resources import resources_for

Result = Mapping[str, Any]
_FORMATS = ("table", "json", "markdown")


def is_folder(path: str) -> bool:
    return split_query(path)[0].endswith(("/", os.sep))


class Invocation(ExitStack):
    """Outputs are staged when asked for, before the work, and appear only in `report`."""

    def __init__(
        self, command: str, common: Common, sharding: Sharding | None = None, more_formats: tuple[str, ...] = ()
    ) -> None:
        super().__init__()
        self.command = command
        self.format = _format(common, (*_FORMATS, *more_formats))
        self.inputs: dict[str, Any] = {}  # the JSON's `inputs`
        self._gates = parse_gates(common.floors or (), common.ceilings or ())
        self._bar = None
        if sys.stderr.isatty():
            from seqeval_cli.reports.progress import ProgressBar

            self._bar = ProgressBar()
            self.callback(self._bar.close)
        sharding = sharding or Sharding()
        resources = resources_for(common.device, common.threads, common.max_memory, sharding.scheduler)
        self.resources = replace(resources, resume=sharding.resume, watcher=self._bar)
        self._finder = self.enter_context(Finder())
        self._also_read: list[str] = []
        self._targets: list[str] = []
        self._staged: list[Staged] = []
        self._writers: list[Writer] = []
        self._result_file: Staged | None = None

    def source(self, role: str, text: str) -> Source:
        source = self._finder.find(text)
        self.inputs[role] = str(source)
        self._check_apart()
        return source

    def optional_source(self, role: str, text: str | None) -> Source | None:
        return None if text is None else self.source(role, text)

    def tags(self, text: str | None, encoding: str = "utf-8") -> tuple[str, ...] | None:
        if text is None:
            return None
        from seqeval_cli.files.formats.tag_names import read_tag_names

        self._also_read.append(text)
        self._check_apart()
        return read_tag_names(text, _encoding(encoding))

    def reading(self, cutting: Cutting, labelling: Labelling | None = None, *, suffix: bool = False) -> Reading:
        labelling = labelling or Labelling()
        return Reading(
            lod=self.optional_source("lod", cutting.lod),
            lengths=self.optional_source("lengths", cutting.lengths),
            mask=self.optional_source("mask", cutting.mask),
            no_padding=labelling.no_padding,
            ignore_id=labelling.ignore_id,
            id=labelling.id,
            options=ReadOptions(tuple(cutting.group_by or ()), _encoding(cutting.encoding), suffix),
        )

    def file(self, path: str, extensions: tuple[str, ...] = ()) -> Staged:
        """An output that the command writes itself."""
        self._claim(path)
        staged = self.enter_context(Staged(path))
        if extensions and (staged.target.extension not in extensions or staged.target.compression):
            hint = f"Use {' or '.join(extensions)}."
            raise Trouble("this output cannot have that extension.", hint, file=staged.target.label)
        self._staged.append(staged)
        return staged

    def rows(self, path: str, formats: tuple[str, ...] = ARRAY_OR_TABLE) -> Writer | Folder:
        """An output for a job's rows: a file, or with a final slash a folder."""
        if is_folder(path):
            self._claim(path)
            return Folder.at(path, formats)
        self._writers.append(self.enter_context(open_writer(self.file(path), formats)))
        return self._writers[-1]

    def result_output(self, path: str | None) -> dict[str, Folder]:
        """`-o` where it takes the result itself. Returns the job's outputs: a folder, if that is what it is."""
        if path is not None and is_folder(path):
            self._claim(path)
            return {"result": Folder.at(path, ())}
        self._result_file = None if path is None else self.file(path, (".json", ".md"))
        return {}

    def judge(self, result: Result) -> list[Verdict]:
        return judge(self._gates, result) if self._gates else []

    def report(
        self,
        results: Sequence[Result],
        sections: Callable[[], Sequence[Section]],
        *,
        summary: Result | None = None,
        inputs: Sequence[Mapping[str, Any]] | None = None,
        labels: Sequence[str] = ("",),
        text: Callable[[], str] | None = None,
        differs: bool = False,
    ) -> int:
        """Judge, commit the outputs, print. Several results need their own `inputs` and `labels`.

        `text` draws the command's own format, if it has one.
        """
        if self._bar:
            self._bar.close()
        verdicts = [self.judge(result) for result in results]

        def rendered(format: str) -> str:
            if format == "json":
                lines = [
                    self._line(result, own) | ({"gates": gates} if gates else {})
                    for result, own, gates in zip(results, inputs or [self.inputs], verdicts, strict=True)
                ]
                return "".join(map(json_line, lines + ([self._line(summary, self.inputs)] if summary else [])))
            if text and format not in _FORMATS:
                return text()
            if format == "markdown":
                from seqeval_cli.reports.markdown import render
            else:
                from seqeval_cli.reports.terminal import render
            return render([*sections(), *([gate_section(verdicts, labels)] if self._gates else [])])

        shown = rendered(self.format)
        if file := self._result_file:
            file.write(rendered("json" if file.target.extension == ".json" else "markdown").encode())
        for writer in self._writers:
            writer.close()
        for staged in self._staged:  # a full disk shows here, before any output is replaced
            staged.close()
        for staged in self._staged:
            staged.commit()
        _print(shown)
        failed = [verdict for own in verdicts for verdict in own if not verdict.passed]
        for verdict in failed if self.format not in _FORMATS else ():  # a borrowed layout has no place for them
            say("gate", f"{verdict.key} {verdict.demand}: {verdict.outcome}")
        return int(differs or bool(failed))

    def _line(self, result: Result, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return headed(self.command, self.resources.device, inputs, result)

    def _claim(self, path: str) -> None:
        self._targets.append(path)
        self._check_apart()

    def _check_apart(self) -> None:
        require_apart(self._targets, self._finder.sources, self._also_read)


def _format(common: Common, formats: tuple[str, ...]) -> str:
    chosen = (common.format or ("json" if common.json else "table")).lower()
    if chosen not in formats:
        raise Trouble(f"--format takes {', '.join(formats)}; not {common.format!r}.")
    if common.json and chosen != "json":
        raise Trouble(f"--json and --format {chosen} contradict each other.", "Give one of them.")
    return chosen


def _encoding(name: str) -> str:
    try:
        b"".decode(name), "x".encode(name)
    except (LookupError, ValueError) as error:
        raise Trouble(f"--encoding {name} is not a text encoding.", "Try utf-8, latin-1 or utf-16.") from error
    return codecs.lookup(name).name


def _print(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # so that exiting does not try again
        if not isinstance(error, BrokenPipeError):  # the reader has what it wanted, as `head` does
            raise Trouble(f"The result cannot be printed: {error.strerror}.") from error
