"""The options that commands share, each declared once so that it means the same everywhere."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Annotated, Any

import typer

INPUT, MODEL, SCORING, OUTPUT, GATES, RUNNING = "Input", "Model", "Scoring", "Output", "Gates", "Running"


def _as_text(help: str) -> str:
    return help.replace("[", r"\[")  # or rich would drop [batch, time] as markup


def option(panel: str, *flags: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    """For `Annotated`. Defaults are given in the help, where they are worth giving."""
    return typer.Option(*flags, help=_as_text(help), metavar=metavar, rich_help_panel=panel, show_default=False, **more)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=_as_text(help), show_default=False)


Tags = Annotated[
    str | None,
    option(
        INPUT, "--tags", metavar="NAMES", help="Tag names, by id: a file of lines, JSON, config.json, or O,B-X,I-X."
    ),
]
Suffix = Annotated[bool, option(INPUT, "--suffix", help="Tags are written PER-B.")]
Lod = Annotated[str | None, option(INPUT, "--lod", metavar="SOURCE", help="Offsets that cut flat arrays.")]
Lengths = Annotated[str | None, option(INPUT, "--lengths", metavar="SOURCE", help="Each sequence's length.")]
Mask = Annotated[str | None, option(INPUT, "--mask", metavar="SOURCE", help="0 at positions to remove.")]
GroupBy = Annotated[
    list[str] | None,
    option(INPUT, "--group-by", metavar="COLUMN", help="The key of a table with a row per token. Repeatable."),
]
Encoding = Annotated[str, option(INPUT, "--encoding", metavar="NAME", help="Of text files. Default: UTF-8.")]


@dataclass(frozen=True)
class Cutting:
    """How files are read and cut into sequences."""

    lod: Lod = None
    lengths: Lengths = None
    mask: Mask = None
    group_by: GroupBy = None
    encoding: Encoding = "utf-8"


@dataclass(frozen=True)
class Labelling:
    """For commands that read gold tags."""

    ignore_id: Annotated[
        int, option(INPUT, "--ignore-id", metavar="ID", help="The gold id of positions to remove. Default: -100.")
    ] = -100
    no_padding: Annotated[bool, option(INPUT, "--no-padding", help="Every row of a padded array is full.")] = False
    id: Annotated[
        str | None, option(INPUT, "--id", metavar="COLUMN", help="Checked between inputs, and copied into listings.")
    ] = None


@dataclass(frozen=True)
class Sharding:
    scheduler: Annotated[
        str | None,
        option(RUNNING, "--scheduler", metavar="ADDRESS", help="Run shards on Dask: local, or tcp://HOST:PORT."),
    ] = None
    resume: Annotated[bool, option(RUNNING, "--resume", help="With -o FOLDER/, skip the shards that are done.")] = False


@dataclass(frozen=True)
class Common:
    format: Annotated[
        str | None,
        option(OUTPUT, "--format", metavar="FORMAT", help="table (default), json, markdown; chunk-eval has conlleval."),
    ] = None
    json: Annotated[bool, option(OUTPUT, "--json", help="Short for --format json.")] = False
    floors: Annotated[
        list[str] | None,
        option(GATES, "--min", metavar="KEY=VALUE", help="Exit 1 unless this number of the JSON is at least VALUE."),
    ] = None
    ceilings: Annotated[
        list[str] | None, option(GATES, "--max", metavar="KEY=VALUE", help="The same, for at most VALUE. Both repeat.")
    ] = None
    device: Annotated[
        str,
        option(RUNNING, "--device", metavar="DEVICE", envvar="SEQEVAL_DEVICE", help="cpu (default), numpy, cuda[:N]."),
    ] = "cpu"
    threads: Annotated[int | None, option(RUNNING, "--threads", metavar="N", help="Default: the cores available.")] = (
        None
    )
    max_memory: Annotated[
        str | None, option(RUNNING, "--max-memory", metavar="SIZE", help="Such as 2GB. Default: what is available.")
    ] = None


def add_command(app: typer.Typer, name: str, module: ModuleType) -> None:
    """Register `module.command`, with `module.EXAMPLES`. A parameter that is a dataclass stands for its fields."""
    function = module.command
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            parameters += inspect.signature(groups[parameter.name]).parameters.values()
        else:
            parameters.append(parameter)

    def bind(**values: Any) -> Callable[[], int]:
        for key, group in groups.items():
            values[key] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        return functools.partial(function, **values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    bind.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    bind.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = "\n\n".join(
        ["[bold]Examples[/bold]", *(_as_text(f"seqeval-cli {name} {one}") for one in module.EXAMPLES)]
    )
    app.command(name, help=_as_text(inspect.getdoc(function) or ""), epilog=examples)(bind)
