"""What an option states about itself, the functions that make one a field, and the base of every class of options."""

import dataclasses
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass
from enum import Enum
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, dataclass_transform

from seqeval_cli.errors import InputError, option


class Panel(Enum):
    """A group of options. The help shows them in this order."""

    ARGUMENTS = "Arguments"
    SCORING = "Scoring"
    SPANS = "Spans"
    DIAGNOSIS = "Diagnosis"
    CHUNKS = "Chunks"
    MODEL = "Model"
    TOLERANCE = "Tolerance"
    SHAPES = "Shapes"
    INPUT = "Input"
    OUTPUT = "Output"
    GATES = "Gates"
    RUNNING = "Running"


Takes: TypeAlias = Literal[
    "switch",
    "int",
    "float",
    "text",
    "commas",  # words, of which one value may hold several: A,B
    "pairs",  # OLD=NEW, or in Python a dictionary
    "scheme",  # a name, or in Python a class of seqeval_cli.scheme
    "dtype",  # a name, or in Python a type of NumPy or PyTorch
    "tags",  # names by id, or a file of them
    "source",  # PATH[:NAME], or in Python the values themselves
    "source or none",
    "target",  # a file or folder that the request writes; in Python, a switch that returns its rows
    "result",  # a file for the report, as .json or .md; or a folder, which the request writes
    "page",  # a file for the report as HTML
]
# A score: it is in the signature, and a resumed run compares it. A result: a resumed run compares it.
Affects: TypeAlias = Literal["score", "result", "nothing"]
Field: TypeAlias = Any  # a dataclass field, which may stand where its annotation names any type
SOURCES, TARGETS = ("source", "source or none"), ("target", "result", "page")


class Traits(TypedDict, total=False):
    """The attributes of an `Option` that any kind of field may set."""

    default: object
    implied: str
    required: bool
    repeats: bool
    ordered: bool
    affects: Affects
    short: str
    usual: bool
    flag: bool
    keyword: bool
    annotation: str


class Option(NamedTuple):
    """All that is stated about an option or an argument, but for its name, which is its field's."""

    panel: Panel
    takes: Takes
    metavar: str
    help: str
    default: object = None
    implied: str | None = None  # the choice that None means, where it matters whether the user made it
    required: bool = False
    repeats: bool = False
    ordered: bool = False  # the order of repeated values matters; otherwise they are sorted, and each is kept once
    affects: Affects = "score"
    short: str = ""  # such as -o
    usual: bool = False  # most people need it, so -h shows it as well as --help
    flag: bool = True  # the command line has it
    keyword: bool = True  # the Python function has it
    annotation: str = ""  # the keyword's type, where it does not follow from `takes`
    choices: Collection[str] = ()  # where it is a mapping, each with a line that explains it
    low: float = -math.inf
    high: float = math.inf
    finite: bool = False
    spelling: Callable[[str], str] | None = None  # checks a text, and returns its standard spelling

    @property
    def description(self) -> str:
        """The help, with the choices, whether it repeats, and the default."""
        repeats = " Repeatable." * (self.repeats and self.panel is not Panel.ARGUMENTS)
        if len(self.choices) > 1:
            listed = [one + " (default)" * (one in (self.default, self.implied)) for one in self.choices]
            return f"{self.help}: {_either(listed)}.{repeats}"
        default = ", ".join(map(str, self.default)) if isinstance(self.default, tuple) else self.default
        shown = self.takes != "switch" and default not in (None, "")
        return self.help + repeats + f" Default: {default}." * shown

    @property
    def explained_choices(self) -> list[str]:
        """A line for each choice, if they are explained."""
        return [f"{one}: {why}" for one, why in self.choices.items()] if isinstance(self.choices, Mapping) else []

    def checked(self, name: str, given: object) -> object:
        """Check a value, and return it in one spelling, so that equal settings compare equal."""
        if self.takes in (*SOURCES, *TARGETS):
            return given
        if not self.repeats:
            return self._one(name, given)
        several = split_commas([given]) if self.takes == "commas" and isinstance(given, str) else given
        if isinstance(several, str) or not isinstance(several, Iterable):
            several = [given]
        values = [self._one(name, one if self.takes == "int" else str(one)) for one in several]
        if not values and self.default is not None:
            return self.default
        return tuple(values if self.ordered else sorted(set(values)))  # type: ignore[type-var]

    def _one(self, name: str, given: object) -> object:
        if self.takes == "switch":
            return bool(given)
        if self.takes in ("int", "float"):
            return self._number(name, given)
        if self.choices:
            if str(given).lower() not in self.choices:
                raise InputError(f"{option(name)} takes {_either(list(self.choices))}, not {given!r}.")
            return str(given).lower()
        return self.spelling(str(given)) if self.spelling else given

    def _number(self, name: str, given: Any) -> float:
        if isinstance(given, float) and given.is_integer() and self.takes == "int":
            given = int(given)  # as in allow=1e6
        try:
            value = operator.index(given) if self.takes == "int" else float(given)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not self.low <= value <= self.high or (self.finite and math.isinf(value)):
            kind = "whole number" if self.takes == "int" else "finite number" if self.finite else "number"
            bounds = f" from {self.low:,}" * (self.low > -math.inf) + f" to {self.high:,}" * (self.high < math.inf)
            why = "That is not a number." if given != given else "It cannot be negative." * (value < 0 <= self.low)
            raise InputError(f"{option(name)} takes a {kind}{bounds}, not {given!r}.", why)
        return value


def split_commas(values: Iterable[str]) -> list[str]:
    """Split each A,B into its words."""
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _field(stated: Option) -> Field:
    return dataclasses.field(default=MISSING if stated.required else stated.default, metadata={"option": stated})


def switch(panel: Panel, help: str, **traits: Unpack[Traits]) -> Field:
    """Declare an option that is off unless it is given."""
    traits.setdefault("default", False)
    return _field(Option(panel, "switch", "", help, **traits))


def integer(
    panel: Panel, metavar: str, help: str, low: float = -math.inf, high: float = math.inf, **traits: Unpack[Traits]
) -> Field:
    """Declare a whole number from `low` to `high`."""
    return _field(Option(panel, "int", metavar, help, low=low, high=high, **traits))


def number(
    panel: Panel, metavar: str, help: str, low: float = -math.inf, finite: bool = False, **traits: Unpack[Traits]
) -> Field:
    """Declare a number from `low` up. NaN is always refused."""
    return _field(Option(panel, "float", metavar, help, low=low, finite=finite, **traits))


def choice(
    panel: Panel, metavar: str, help: str, choices: Collection[str], takes: Takes = "text", **traits: Unpack[Traits]
) -> Field:
    """Declare one of some words, in any letter case. Several are listed after `help`, which then has no full stop."""
    return _field(Option(panel, takes, metavar, help, choices=choices, **traits))


def text(
    panel: Panel,
    metavar: str,
    help: str,
    takes: Takes = "text",
    spelling: Callable[[str], str] | None = None,
    **traits: Unpack[Traits],
) -> Field:
    """Declare a piece of text."""
    return _field(Option(panel, takes, metavar, help, spelling=spelling, **traits))


def words(panel: Panel, metavar: str, help: str, takes: Takes = "text", **traits: Unpack[Traits]) -> Field:
    """Declare a piece of text that may be given several times. The field holds a tuple."""
    traits.setdefault("default", ())
    traits["repeats"] = True
    return _field(Option(panel, takes, metavar, help, **traits))


def source(panel: Panel, metavar: str, help: str, takes: Takes = "source", **traits: Unpack[Traits]) -> Field:
    """Declare an input. The front end turns what it is given into a `Source`."""
    traits.setdefault("affects", "result")
    return _field(Option(panel, takes, metavar, help, **traits))


def target(metavar: str, help: str, takes: Takes = "target", **traits: Unpack[Traits]) -> Field:
    """Declare an output. The front end turns what it is given into a `Target`."""
    traits.setdefault("affects", "result")
    return _field(Option(Panel.OUTPUT, takes, metavar, help, **traits))


def main_output(help: str, takes: Takes = "target", required: bool = False) -> Field:
    """Declare -o, whose rows a Python function returns without being asked."""
    return target("FILE", help, takes, required=required, short="-o", usual=True, keyword=False, affects="nothing")


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Options:
    """The base of a command's options. Each subclass is a dataclass, whose docstring is the command's help.

    A field with a plain default is no option. That is also how a command withdraws an option that it inherits.
    """

    declared: ClassVar[Mapping[str, Option]]  # by name, in the order of the help
    command: ClassVar[str]
    examples: ClassVar[Sequence[str]]
    result_for_each: ClassVar[str | None] = None  # the argument for each of whose sources there is a result

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith(__name__.rpartition(".")[0]):  # a request adds behaviour, and no fields
            # Compiling methods for so many fields would show in the time of a small run.
            dataclass(cls, kw_only=True, init=False, eq=False, repr=False)
            cls.declared = _declared(cls)

    def __init__(self, **given: object) -> None:
        """Check and keep the values that are given. The class has the defaults of the rest."""
        for name, value in given.items():
            if stated := self.declared.get(name):
                value = value if value is stated.default else stated.checked(name, value)
            elif not hasattr(type(self), name):
                raise TypeError(f"{type(self).__name__} has no field {name!r}.")
            vars(self)[name] = value

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(name)

    def check(self) -> None:
        """Refuse options that contradict each other, and warn of those that do nothing."""

    def affecting(self, *what: Affects) -> dict[str, object]:
        """Return the options that affect `what`, by name. Of an input or an output, only say whether it is given."""
        return {
            name: bool(getattr(self, name)) if stated.takes in (*SOURCES, *TARGETS) else getattr(self, name)
            for name, stated in self.declared.items()
            if stated.affects in what
        }


def _declared(kind: type[Options]) -> Mapping[str, Option]:
    """Return a class's options by panel, in their own order, but with -o first and a repeated argument last."""
    found = {one.name: one.metadata["option"] for one in dataclasses.fields(kind) if one.metadata}  # type: ignore[arg-type]
    panels = list(Panel)

    def place(name: str) -> tuple[int, bool, bool]:
        stated = found[name]
        return panels.index(stated.panel), stated.panel is Panel.ARGUMENTS and stated.repeats, not stated.short

    return {name: found[name] for name in sorted(found, key=place)}
