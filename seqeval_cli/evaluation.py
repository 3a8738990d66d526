"""Run a command on files and judge its results, without drawing or printing anything."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from seqeval_cli.commands.request import Request
from seqeval_cli.doubts import accepting
from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import CONLL, JSON, Format
from seqeval_cli.files.outputs import open_writer
from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.files.outputs.staging import STDOUT, Staged, StagedStdout, require_apart
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import Finder
from seqeval_cli.files.uris import decoded, shown, split_query
from seqeval_cli.options import COMMANDS
from seqeval_cli.options.common import Target
from seqeval_cli.options.fields import SOURCES, TARGETS, Option, split_commas
from seqeval_cli.records import Record, headed
from seqeval_cli.resources import Watcher

if TYPE_CHECKING:
    from seqeval_cli.commands.check import CheckRequest
    from seqeval_cli.commands.gates import Gate, Verdict

_REPORT_EXTENSIONS = {"result": (".json", ".md"), "page": (".html", ".htm")}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a request came to. The sequences have an entry for each result."""

    request: Request[Any]
    found: object  # as the request returned it: a result, or a list of them
    results: Sequence[Record]
    inputs: Sequence[Mapping[str, object]]  # the labels of the sources, by option
    verdicts: "Sequence[Sequence[Verdict]]"

    @property
    def failures(self) -> "list[Verdict]":
        return [verdict for own in self.verdicts for verdict in own if not verdict.passed]

    @property
    def passed(self) -> bool:
        return self.request.accepts(self.found) and not self.failures

    def records(self) -> list[dict[str, object]]:
        """Return each result as its line of JSON has it, with the header and the gates."""
        command, device = self.request.command, self.request.resources.device
        return [
            headed(command, device, inputs, result) | ({"gates": gates} if gates else {})
            for result, inputs, gates in zip(self.results, self.inputs, self.verdicts, strict=True)
        ]


@dataclass(frozen=True)
class _Path(Target):
    path: str = field(kw_only=True, repr=False)  # unlike the label, with a URI's credentials
    opener: Callable[["_Path", tuple[Format, ...]], Writer | Folder] = field(kw_only=True)

    def open(self, formats: tuple[Format, ...]) -> Writer | Folder:
        return self.opener(self, formats)


class Evaluation(ExitStack):
    """One run of a command on files, in three steps: `prepare`, `run` and `commit`.

    Outputs are staged before the work. They appear only at `commit`, and are removed if the block is left without it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.inputs: dict[str, object] = {}  # the labels of the sources, by option
        self.report_files: dict[str, Staged] = {}  # for the caller to write: the "result" and the "page"
        self.stdout: StagedStdout | None = None  # the output that was given as -, for the caller to print
        self._finder = self.enter_context(Finder())
        self._gates: list[Gate] = []
        self._also_read: list[str] = []
        self._claimed: list[str] = []
        self._staged: list[Staged] = []
        self._writers: list[Writer] = []

    def prepare(self, command: str, given: Mapping[str, object]) -> None:
        """Find the sources and check the options, which are given by name, with paths as text."""
        self.request: Request[Any]
        self.request, self.inputs = self._build(command, given)
        request = self.request
        if request.floors or request.max:
            from seqeval_cli.commands.gates import parse_gates

            with accepting(request.accept):
                self._gates = parse_gates(request.floors, request.max)
        if command == "check":  # its sets share this one's sources and outputs, so all appear or none
            cast("CheckRequest", request).prepare_sets(lambda own: self._build("chunk-eval", own))
        if each := request.result_for_each:
            self.inputs[each] = request.labels
        for name, stated in request.declared.items():
            takes, value = stated.takes, getattr(request, name)
            if takes in _REPORT_EXTENSIONS and value and (takes == "page" or not value.is_folder):
                self.report_files[takes] = self._report_file(value.path, _REPORT_EXTENSIONS[takes])

    def run(self, watcher: Watcher | None = None) -> Outcome:
        """Compute the results, and judge each by the gates."""
        request, each = self.request, self.request.result_for_each
        with accepting(request.accept):
            found = request.compute(replace(request.resources, watcher=watcher))
        results = found if each else [found]
        inputs = [self.inputs | ({each: label} if each else {}) for label in request.labels]
        if not self._gates:
            return Outcome(request, found, results, inputs, [[] for _ in results])
        from seqeval_cli.commands.gates import judge

        return Outcome(request, found, results, inputs, [judge(self._gates, result) for result in results])

    def commit(self) -> None:
        """Put all outputs in place."""
        for writer in self._writers:
            writer.close()
        for staged in self._staged:  # a full disk shows here, before any output is replaced
            staged.close()
        for staged in self._staged:
            staged.commit()

    def _build(self, command: str, given: Mapping[str, object]) -> tuple[Any, dict[str, object]]:
        """Return a command's checked request, and the labels of its sources by option."""
        kind = COMMANDS[command].load("request")
        options, inputs = kind.declared, dict[str, object]()
        with accepting(options["accept"].checked("accept", given.get("accept", ()))):  # a source may raise a doubt
            request = kind(**{name: self._value(options[name], given[name]) for name in options if name in given})
            request.check()
        for name, stated in options.items():
            if stated.takes in SOURCES and (found := getattr(request, name)):
                labels = list(map(str, found if stated.repeats else [found]))
                if name == "operands":
                    inputs |= {f"x{at}": label for at, label in enumerate(labels)}
                else:
                    inputs[name] = labels if labels[1:] else labels[0]
        return request, inputs

    def _value(self, stated: Option, given: Any) -> Any:
        """Turn what was given for an option into what the request's field holds."""
        if isinstance(given, Target):  # check's page, which its sets gather examples for
            return given
        if stated.takes == "source or none" and given.lower() == "none":
            return None
        if stated.takes in SOURCES:
            return list(map(self._finder.find, given)) if stated.repeats else self._finder.find(given)
        if stated.takes in TARGETS:
            is_folder = split_query(given)[0].endswith(("/", os.sep))
            return _Path(shown(given), is_folder, path=decoded(given), opener=self._open)
        if stated.takes == "tags":
            self._also_read.append(given := decoded(given))
        return split_commas(given) if stated.takes == "commas" else given

    def _report_file(self, path: str, extensions: tuple[str, ...]) -> Staged:
        as_printed = ".md" if ".md" in extensions and self.request.printed_format == "markdown" else extensions[0]
        staged = self._stage(path, as_printed)
        if staged.target.extension not in extensions or staged.target.compression:
            hint = f"Use {' or '.join(extensions)}."
            raise InputError("this output cannot have that extension.", hint, file=staged.target.label)
        return staged

    def _open(self, target: _Path, formats: tuple[Format, ...]) -> Writer | Folder:
        if target.is_folder:
            self._claim(target.path)
            return Folder.at(target.path, formats)
        text = next((one.extensions[0] for one in (CONLL, JSON) if one in formats), None)
        self._writers.append(self.enter_context(open_writer(self._stage(target.path, text), formats)))
        return self._writers[-1]

    def _stage(self, path: str, on_stdout: str | None) -> Staged:
        """Stage an output. If it is `-`, it has the format that the extension `on_stdout` means."""
        self._claim(path)
        if path != STDOUT:
            staged = Staged(path)
        elif on_stdout is None:
            raise InputError("This output is no text, so it cannot go to stdout.", "Name a file in place of -.")
        else:
            staged = self.stdout = StagedStdout(on_stdout)
        self._staged.append(self.enter_context(staged))
        return self._staged[-1]

    def _claim(self, path: str) -> None:
        self._claimed.append(path)
        require_apart(self._claimed, self._finder.sources, self._also_read)
