"""check: score each set of a release as chunk-eval would, and reach one verdict on them all.

`config` reads the file that lists the sets.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from seqeval_cli.chunks.bootstrap import SIGNIFICANT, holm
from seqeval_cli.commands.check.config import Given, naming, read_sets
from seqeval_cli.commands.chunk_eval import ChunkEvalRequest, ChunkTotal
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.chunk_eval.runs import deviation
from seqeval_cli.commands.chunk_eval.uncertainty import Baseline
from seqeval_cli.commands.gates import Gate, Verdict, judge, parse_gates
from seqeval_cli.commands.request import Request
from seqeval_cli.doubts import accepting
from seqeval_cli.errors import InputError, option
from seqeval_cli.files.outputs.targets import Outputs
from seqeval_cli.options.check import CheckOptions
from seqeval_cli.options.chunks import DEFAULT_DRAWS
from seqeval_cli.records import HIDDEN, Record
from seqeval_cli.resources import Resources

# Finds the sources among a set's options, and returns its checked request and their labels.
Builder: TypeAlias = Callable[[Given], tuple[ChunkEvalRequest, dict[str, object]]]
_SHARED = ("accept", "device", "threads", "max_memory", "scheduler")  # the command's options that its sets get
_DRAWS_FOR_EACH_SET = 100  # so that an adjusted p-value can be as low as 0.02


@dataclass(frozen=True, kw_only=True)
class SetResult(ChunkEvalResult):
    """The figures of one set, which are means where it has several runs, and the verdicts of its gates."""

    inputs: Mapping[str, object]
    runs: int
    std: float | None  # of F1, where there are several runs
    gates: Sequence[Verdict] = ()
    passed: bool = True
    by_run: Mapping[str, ChunkEvalResult] = field(metadata=HIDDEN, repr=False)  # by the label of each prediction


@dataclass(frozen=True)
class CheckResult(Record):
    """The JSON keys of check. It is true if every set passed."""

    passed: bool
    worst: str
    sets: dict[str, SetResult]

    def __bool__(self) -> bool:
        return self.passed

    @property
    def ranked(self) -> dict[str, SetResult]:
        """The sets that failed, the worst first, and then the others in the order of the file."""
        failed = sorted((name for name, one in self.sets.items() if not one.passed), key=lambda n: _rank(self.sets[n]))
        return {name: self.sets[name] for name in [*failed, *self.sets]}


def _rank(result: SetResult) -> tuple[bool, float]:
    """Order sets from the worst: by their change since the baseline, and those without one by F1."""
    return (False, result.baseline.delta) if result.baseline else (True, result.f1)


class _Set(NamedTuple):
    name: str
    given: Given
    request: ChunkEvalRequest
    inputs: dict[str, object]
    gates: list[Gate]  # but for fail-if-worse, which depends on the other sets

    @contextmanager
    def named(self) -> Iterator[None]:
        with naming(self.name, self.given), accepting(self.request.accept):
            yield


class CheckRequest(CheckOptions, Request[CheckResult]):
    """It has the request of chunk-eval for each set."""

    _sets: Sequence[_Set] = ()

    def check(self) -> None:
        super().check()
        if self.output and self.output.is_folder:
            raise InputError("check writes its result as one file.", "Use .json or .md.", file=self.output.label)

    def prepare_sets(self, build: Builder) -> None:
        """Read the file, and check all of each set that can be checked without scoring it."""
        shared = {name: getattr(self, name) for name in _SHARED if getattr(self, name)}
        sets = read_sets(self.config, shared | ({"accept": list(self.accept)} if self.accept else {}))
        tested = sum(bool(given.get("fail_if_worse")) for given in sets.values())
        vars(self)["_sets"] = [self._prepared(name, given, tested, build) for name, given in sets.items()]

    def _prepared(self, name: str, given: Given, tested: int, build: Builder) -> _Set:
        if given.get("fail_if_worse") and _DRAWS_FOR_EACH_SET * tested > DEFAULT_DRAWS:
            given = {"bootstrap": _DRAWS_FOR_EACH_SET * tested} | given
        with naming(name, given):
            request, inputs = build(given | ({"report": self.report} if self.report else {}))
            with accepting(request.accept):
                gates = parse_gates(request.min, request.max)
                _try_gates(gates, request)
            if request.fail_if_worse and 2 * tested / ((request.draws or 0) + 1) >= SIGNIFICANT:
                message = f"With {option('bootstrap', request.draws)}, {option('fail_if_worse')} could never fail."
                raise InputError(message, f"Give at least {_DRAWS_FOR_EACH_SET * tested}, or leave the key out.")
            _ = request.resources
        labels = request.labels
        return _Set(name, given, request, inputs | {"pred": labels if labels[1:] else labels[0]}, gates)

    def compute(self, resources: Resources) -> CheckResult:
        outputs = []
        for one in self._sets:  # one that cannot be written must cost no work
            with one.named():
                outputs.append(one.request.open_outputs())
        scored = [_scored(one, own, resources) for one, own in zip(self._sets, outputs, strict=True)]
        tested = {
            one.name: result.baseline
            for one, result in zip(self._sets, scored, strict=True)
            if one.request.fail_if_worse and result.baseline
        }
        for name, p_value in zip(tested, holm([one.p_value for one in tested.values()]), strict=True):
            tested[name] = replace(tested[name], p_adjusted=p_value)
        sets = {one.name: _judged(one, own, tested.get(one.name)) for one, own in zip(self._sets, scored, strict=True)}
        return CheckResult(all(one.passed for one in sets.values()), min(sets, key=lambda n: _rank(sets[n])), sets)

    def accepts(self, found: CheckResult) -> bool:
        return found.passed


def _try_gates(gates: Sequence[Gate], request: ChunkEvalRequest) -> None:
    """Judge a result of no sequences, to refuse at once a key that the set will lack, or a bound in percent."""
    empty = ChunkTotal().result(request, request.signature)
    asked = {"interval": request.draws, "baseline": request.baseline, "calibration": request.calibration}
    later = [key for key, given in (asked | {"std": request.pred[1:]}).items() if given]  # which need sequences
    known = {*empty, *later, "runs", "skipped", "absent", "*"}
    for gate in gates:
        if gate.key in ("precision", "recall", "f1") or gate.key.partition(".")[0] not in known:
            judge([gate], empty)


def _scored(one: _Set, outputs: Outputs, resources: Resources) -> SetResult:
    request = one.request
    with one.named():
        own = replace(request.resources, watcher=resources.watcher)
        result, runs = request.score_runs(request.predictions, request.read_training(own), own, outputs)
    labels = request.labels
    if len(set(labels)) < len(labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
    by_run = dict(zip(labels, runs, strict=True))
    std = deviation([run.f1 for run in runs])
    return SetResult(**vars(result), inputs=one.inputs, runs=len(runs), std=std, by_run=by_run)


def _judged(one: _Set, result: SetResult, tested: Baseline | None) -> SetResult:
    """Give a set its verdicts. `tested` is its change with the adjusted p-value, if it has fail-if-worse."""
    result = replace(result, baseline=tested or result.baseline)
    with one.named():
        verdicts = judge(one.gates, result)
    if tested and (p_value := tested.p_adjusted) is not None:
        passed = not (tested.delta < 0 and p_value < SIGNIFICANT)
        verdicts.append(Verdict("baseline.p_adjusted", p_value, SIGNIFICANT, passed, True, False, change=tested))
    return replace(result, gates=verdicts, passed=all(verdict.passed for verdict in verdicts))
