"""What the Python functions share: their keywords, which follow from the options, and how their results print.

A function names only its positional parameters. `public` gives it the rest, and `fields_from` converts them.
"""

import functools
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from seqeval_cli.api.values import Values, optional_array, token_source
from seqeval_cli.commands.request import Request
from seqeval_cli.errors import InputError, in_python
from seqeval_cli.files.outputs.targets import Collected
from seqeval_cli.options import COMMANDS
from seqeval_cli.options.common import MAX_THREADS, Target
from seqeval_cli.options.fields import Option, Options
from seqeval_cli.records import Record

TagNames: TypeAlias = Iterable[str] | Mapping[int, str] | Mapping[str, str] | str | os.PathLike[str] | None
ShortCut: TypeAlias = Callable[..., Record | None]
Function = TypeVar("Function", bound=Callable[..., Record])
Result = TypeVar("Result", bound=Record)

_THREADS = range(1, MAX_THREADS + 1)


def public(options: type[Options], short_cut: ShortCut | None = None) -> Callable[[Function], Function]:
    """Give a function a keyword for each of a command's options, and word its messages for Python.

    A short cut serves the calls of a training loop, where planning and aligning would cost ten times the maths. It is
    tried only if it has a parameter for every keyword given, so a new option cannot be overlooked. It takes only input
    that has one reading, and words no error: for anything else it returns None or fails, and the function is called.
    """
    understood = frozenset(inspect.signature(short_cut).parameters if short_cut else ())

    def decorate(function: Function) -> Function:
        signature = _signature(function, options)
        parameters = signature.parameters.values()
        known = frozenset(one.name for one in parameters if one.kind is not one.VAR_POSITIONAL)
        required = frozenset(
            one.name for one in parameters if one.kind is one.KEYWORD_ONLY and one.default is one.empty
        )

        @functools.wraps(function)
        def call(*arguments: object, **keywords: object) -> Record:
            with in_python():
                if short_cut and (found := _tried(short_cut, understood, arguments, dict(keywords))) is not None:
                    return found
                if not required <= keywords.keys() <= known:
                    raise TypeError(f"{function.__name__}() {_misuse(keywords, known, required)}")
                return function(*arguments, **keywords)

        call.__signature__ = signature  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate


def _tried(
    short_cut: ShortCut, understood: frozenset[str], arguments: tuple[object, ...], keywords: dict[str, object]
) -> Record | None:
    if not may_run(keywords.pop("device", None), keywords.pop("threads", None)) or not understood.issuperset(keywords):
        return None
    try:
        return short_cut(*arguments, **keywords)
    except (InputError, TypeError):
        return None


def may_run(device: object, threads: object) -> bool:
    """Return True if a short cut may run: on one thread of the CPU, as a single batch would anyway."""
    return (device or os.environ.get("SEQEVAL_DEVICE") or "cpu") == "cpu" and (threads is None or threads in _THREADS)


def _misuse(given: Iterable[str], known: frozenset[str], required: frozenset[str]) -> str:
    import difflib

    for name in given:
        if name not in known:
            hint = "".join(f" Did you mean {one!r}?" for one in difflib.get_close_matches(name, known, 1))
            return f"got an unexpected keyword argument {name!r}.{hint}"
    return f"is missing the keyword argument {min(required.difference(given))!r}."


def _signature(function: Callable[..., object], options: type[Options]) -> inspect.Signature:
    """Return the function's signature, with the options in place of its `**keywords`."""
    written = inspect.signature(function)
    *positional, _ = written.parameters.values()
    stated = {name: one for name, one in options.declared.items() if one.keyword and name not in written.parameters}
    return written.replace(parameters=[*positional, *(_parameter(name, one) for name, one in stated.items())])


def _parameter(name: str, stated: Option) -> inspect.Parameter:
    default = False if stated.takes == "target" else stated.implied or stated.default
    if isinstance(default, tuple) and len(default) == 1:
        (default,) = default
    annotation = _KINDS[stated.takes][0]
    if stated.repeats:
        annotation = f"Iterable[{annotation}] | {annotation}"
    if stated.takes == "pairs":
        annotation = f"Mapping[str, str] | {annotation}"
    if default is None and annotation not in ("Values", "TagNames", "object"):
        annotation += " | None"
    kind, default = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty if stated.required else default
    return inspect.Parameter(name, kind, default=default, annotation=stated.annotation or annotation)


def fields_from(options: type[Options], keywords: Mapping[str, Values], **own: object) -> dict[str, Any]:
    """Convert keywords into a request's fields. None means the default. `own` are those that the caller converted."""
    fields: dict[str, object] = {}
    for name, value in keywords.items():
        if value is None or name in own:
            continue
        if name == "mask":  # it has a value for each token, as tags do
            fields[name] = token_source(name, value, flat=keywords.get("lod") is not None)
        else:
            convert = _KINDS[options.declared[name].takes][1]
            fields[name] = convert(name, value) if convert else value
    return fields | own


@dataclass(frozen=True)
class InMemory(Target):
    """An output that is kept in memory."""

    rows: Collected = field(default_factory=Collected)

    def open(self, formats: object) -> Collected:
        return self.rows


def rows_of(target: Target | None) -> Collected | None:
    return target.rows if isinstance(target, InMemory) else None


def records_of(target: Target | None) -> list[dict[str, Any]] | None:
    return None if (rows := rows_of(target)) is None else rows.records()


def tag_names(name: str, tags: Values) -> str:
    """Names by id, or an `id2label`, as the text that --tags takes."""
    tags = getattr(tags, "names", tags) if hasattr(tags, "int2str") else tags  # a ClassLabel
    if isinstance(tags, str | os.PathLike):
        return str(os.fspath(tags))
    if isinstance(tags, Mapping):
        by_id = {str(key): tag for key, tag in tags.items()}
        if set(by_id) != set(map(str, range(len(by_id)))):
            raise InputError(f"{name} does not map the ids 0, 1, 2, ... to names.", "Give id2label, not label2id.")
        tags = [by_id[str(number)] for number in range(len(by_id))]
    if isinstance(tags, set | frozenset) or not (names := list(tags)) or not all(isinstance(n, str) for n in names):
        raise InputError(f"{name} must list the tags' names, as strings, in the order of their ids.")
    return json.dumps(names)


def _dtype_name(_: str, dtype: object) -> str:
    """By name, or NumPy's or PyTorch's own."""
    return np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def _scheme_name(name: str, scheme: object) -> object:
    """Name the scheme that a class of seqeval's kind stands for."""
    if not isinstance(scheme, type):
        return scheme
    from seqeval_cli.metrics.reading import rules_of

    if not isinstance(usual := rules_of(scheme), str):
        raise InputError(f"{name}={scheme.__name__} has rules of its own.", "Only seqeval_cli.metrics follows those.")
    return usual


def _pairs(_: str, given: object) -> object:
    return [f"{key}={value}" for key, value in given.items()] if isinstance(given, Mapping) else given


# For each kind of option, its type in Python, and what converts a value that the field cannot take as it is.
_KINDS: dict[str, tuple[str, Callable[[str, Values], object] | None]] = {
    "switch": ("bool", None),
    "int": ("int", None),
    "float": ("float", None),
    "text": ("str", lambda _, given: given if isinstance(given, Iterable) else str(given)),
    "commas": ("str", None),
    "pairs": ("str", _pairs),
    "scheme": ("str | type", _scheme_name),
    "dtype": ("object", _dtype_name),
    "tags": ("TagNames", tag_names),
    "source": ("Values", optional_array),
    "source or none": ("Values", optional_array),
    "target": ("bool", lambda name, asked: InMemory(name) if asked else None),
}


@dataclass(frozen=True)
class Printer:
    """Draws a result as its command's table when it is printed, so that other calls import no drawing code."""

    request: Request[Any]  # detached, lest a result keep its inputs alive

    def __call__(self, result: Record) -> str:
        from seqeval_cli.reports.terminal import render

        request = self.request
        report = COMMANDS[request.command].load("report")
        with in_python():
            sections = report(request, [result] if request.result_for_each else result).sections()
        return render(sections, plain=True).rstrip("\n")

    def given_to(self, result: Result) -> Result:
        vars(result)["_table"] = self
        return result


def printable(result: Result, request: Request[Any]) -> Result:
    return Printer(request.detached()).given_to(result)
