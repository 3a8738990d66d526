"""How a command's flags are declared, and those that commands share, so that each means the same everywhere."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

import typer

from seqeval_cli.errors import warn

INPUT, MODEL, SCORING, OUTPUT, GATES, RUNNING = "Input", "Model", "Scoring", "Output", "Gates", "Running"

Takes: TypeAlias = Literal[
    "switch",
    "text",
    "int",
    "float",
    "commas",  # A,B, as a list
    "source",
    "source or none",
    "tags",  # text, which may name a file that is read
    "target",  # an output that the request writes
    "result",  # an output that holds the report, as .json or .md; or a folder, which the request writes
    "page",  # an output that holds the report as HTML
]


@dataclass(frozen=True)
class Flag:
    """An option or an argument. What is given goes to the request's field of the same name, which has the default."""

    panel: str | None  # None: an argument
    spelling: str  # as in the help: "-o --output FILE", "--strict", "[PRED]..."
    help: str
    takes: Takes = "text"
    repeats: bool = False
    required: bool = False
    field: str | None = None  # where it is not the flag's name
    numbered: str | None = None  # for sources that are x0, x1, ... in the JSON's `inputs`: "x"

    @property
    def name(self) -> str:
        words = self.spelling.split()
        word = next((word for word in words if word.startswith("--")), words[0])
        return self.field or word.strip("-[].").replace("-", "_").lower()


@dataclass(frozen=True)
class Command:
    help: str
    request: str  # as "module:name", like `report`: neither is imported for --help
    report: str
    flags: Sequence[Flag]
    examples: Sequence[str]
    formats: tuple[str, ...] = ()  # its own, beside table, json and markdown


TAGS = Flag(INPUT, "--tags NAMES", "Tag names, by id: a file of lines, JSON, config.json, or O,B-X,I-X.", "tags")
SUFFIX = Flag(INPUT, "--suffix", "Tags are written PER-B.", "switch")
LOD = Flag(INPUT, "--lod SOURCE", "Offsets that cut flat arrays.", "source")
LENGTHS = Flag(INPUT, "--lengths SOURCE", "Each sequence's length.", "source")
MASK = Flag(INPUT, "--mask SOURCE", "0 at positions to remove.", "source")
READING = (
    Flag(INPUT, "--group-by COLUMN", "The key of a table with a row per token. Repeatable.", repeats=True),
    Flag(INPUT, "--encoding NAME", "Of text files. Default: UTF-8."),
)
TAG_READING = (
    LOD,
    LENGTHS,
    MASK,
    *READING,
    Flag(
        INPUT, "--ignore-id ID", "The gold id of positions to remove. Repeatable. Default: -100.", "int", repeats=True
    ),
    Flag(INPUT, "--ignore-tag TAG", "The gold tag of positions to remove, such as X. Repeatable.", repeats=True),
    Flag(INPUT, "--outside TAG", "Read this tag, such as <PAD>, as O. Repeatable.", repeats=True),
    Flag(INPUT, "--steps-first", "Padded arrays are [steps, sequences, ...], as in pytorch-crf.", "switch"),
    Flag(INPUT, "--no-padding", "Every row of a padded array is full.", "switch"),
    Flag(INPUT, "--id COLUMN", "Checked between inputs, and copied into listings."),
)
FAIL_IF_WORSE = Flag(GATES, "--fail-if-worse", "Exit 1 if F1 is significantly below the baseline's.", "switch")
REPORTING = (  # these and FAIL_IF_WORSE alone are no fields of a request
    Flag(OUTPUT, "--format FORMAT", "table (default), json, markdown; chunk-eval has conlleval."),
    Flag(OUTPUT, "--json", "Short for --format json.", "switch"),
    Flag(GATES, "--min KEY=VALUE", "Exit 1 unless this number of the JSON is at least VALUE.", repeats=True),
    Flag(GATES, "--max KEY=VALUE", "The same, for at most VALUE. Both repeat; * is every key.", repeats=True),
)
COMMON = (
    *REPORTING,
    Flag(RUNNING, "--device DEVICE", "cpu, numpy, cuda[:N]. Default: SEQEVAL_DEVICE, or else cpu."),
    Flag(RUNNING, "--threads N", "Default: the cores available.", "int"),
    Flag(RUNNING, "--max-memory SIZE", "Such as 2GB. Default: what is available."),
)
SHARDING = (
    Flag(RUNNING, "--scheduler ADDRESS", "Run shards on Dask: local, or tcp://HOST:PORT."),
    Flag(RUNNING, "--resume", "With -o FOLDER/, skip the shards that are done.", "switch"),
)

OPERANDS = Flag(
    None,
    "SOURCE...",
    "PATH[:NAME] of each operand: an array or a table's column.",
    "source",
    repeats=True,
    required=True,
    field="operands",
    numbered="x",
)
PRODUCT = (
    LOD,
    LENGTHS,
    *READING,
    Flag(MODEL, "--dtype TYPE", "Default: NumPy's, but at least int64 or float32."),
    Flag(OUTPUT, "-o --output FILE", "An array or a table; FOLDER/ for a file per shard.", "target"),
    Flag(OUTPUT, "--column NAME", "The result's name in a table. Default: result."),
    Flag(OUTPUT, "--explain", "Print the plan, and compute nothing.", "switch"),
)


def add_command(app: typer.Typer, name: str, command: Command, panel: str) -> None:
    """Parsing it returns the flags that were given, by name."""

    def given(**values: Any) -> dict[str, Any]:
        found = {
            key: value for key, value in values.items() if value is not None and value is not False and value != []
        }
        for flag in command.flags:
            if flag.name in found and _takes_one(flag):
                *earlier, found[flag.name] = found[flag.name]
                if earlier:
                    option = flag.spelling.split()[-2]
                    warn(f"{option} takes one value and is given {len(earlier) + 1} times. The last one counts.")
        return found

    parameters = [_parameter(flag) for flag in command.flags]
    given.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    given.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = ["[bold]Examples[/bold]", *(_as_text(f"seqeval-cli {name} {one}") for one in command.examples)]
    app.command(name, help=_as_text(command.help), epilog="\n\n".join(examples), rich_help_panel=panel)(given)


def _takes_one(flag: Flag) -> bool:
    """Such an option is parsed as a list all the same, since Typer would drop all but its last value unseen."""
    return flag.panel is not None and flag.takes != "switch" and not flag.repeats


def _parameter(flag: Flag) -> inspect.Parameter:
    words, help = flag.spelling.split(), _as_text(flag.help)
    if flag.panel is None:
        declared = typer.Argument(metavar=flag.spelling, help=help, show_default=False)
    else:
        metavar = None if flag.takes == "switch" else words.pop()
        declared = typer.Option(*words, help=help, metavar=metavar, rich_help_panel=flag.panel, show_default=False)
    kind: Any = {"switch": bool, "int": int, "float": float}.get(flag.takes, str)
    default = inspect.Parameter.empty if flag.required else False if flag.takes == "switch" else None
    annotation: Any = Annotated[list[kind] if flag.repeats or _takes_one(flag) else kind, declared]
    return inspect.Parameter(flag.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _as_text(help: str) -> str:
    return help.replace("[", r"\[")  # or rich would drop [batch, time] as markup
