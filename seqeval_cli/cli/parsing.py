"""Parse a command line with Typer, whose flags and help are made from the commands' options."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from seqeval_cli.errors import option, warn
from seqeval_cli.options import COMMANDS
from seqeval_cli.options.fields import Option, Panel

_EPILOG = (
    "To start, score a file of gold and predicted tags: seqeval-cli chunk-eval test.conll\n\n"
    "Exit status: 0 if all is well, 1 if a gate or a check failed, 2 for an error."
)


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, object]] | int:
    """Return the command and the options given to it, by name; or an exit status, if only help was asked for."""
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(add_completion=False, rich_markup_mode="rich", context_settings=settings)

    @app.callback(epilog=_EPILOG)
    def overview(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Score, decode and evaluate the output of sequence taggers."""

    brief = "-h" in arguments and "--help" not in arguments
    # Start-up is most of a small run, so only the command that was named is loaded.
    for name in [arguments[0]] if arguments[0] in COMMANDS else COMMANDS:
        _add_command(app, name, _flags(name, arguments), brief)
    parsed = typer.main.get_command(app).main(list(arguments), "seqeval-cli", standalone_mode=False)
    return parsed if isinstance(parsed, tuple) else int(parsed or 0)


def _flags(command: str, arguments: Sequence[str]) -> dict[str, Option]:
    """Choose the options to declare, since each takes Typer time. Help, and the advice on a mistyped flag, need all."""
    declared: Mapping[str, Option] = COMMANDS[command].load("options").declared
    flags = {name: stated for name, stated in declared.items() if stated.flag and command in arguments}
    names = {spelling: name for name, stated in flags.items() for spelling in _spellings(name, stated)}
    given = {names.get(word.partition("=")[0]) for word in arguments if word.startswith("-")}
    if None in given:
        return flags
    return {name: one for name, one in flags.items() if name in given or one.required or one.panel is Panel.ARGUMENTS}


def _spellings(name: str, stated: Option) -> list[str]:
    return [] if stated.panel is Panel.ARGUMENTS else [*stated.short.split(), f"--{name.replace('_', '-')}"]


def _add_command(app: typer.Typer, command: str, flags: Mapping[str, Option], brief: bool) -> None:
    kind = COMMANDS[command].load("options")

    def parsed(**values: Any) -> tuple[str, dict[str, object]]:
        given = {name: one for name, one in values.items() if one is not None and one is not False and one != []}
        for name in given:
            if _takes_one(flags[name]):
                *earlier, given[name] = given[name]
                if earlier:
                    warn(f"{option(name)} takes one value and is given {len(earlier) + 1} times. The last one counts.")
        return command, given

    parameters = [_parameter(name, stated, brief) for name, stated in flags.items()]
    parsed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    parsed.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = ["[bold]Examples[/bold]", *(_as_text(f"seqeval-cli {command} {one}") for one in kind.examples)]
    more = [f"These are the usual options. To see all, run: seqeval-cli {command} --help"] * brief
    panel, epilog = COMMANDS[command].panel, "\n\n".join([*more, *examples])
    app.command(command, help=_as_text(kind.__doc__), epilog=epilog, rich_help_panel=panel)(parsed)


def _takes_one(stated: Option) -> bool:
    """Such an option is parsed as a list all the same, since Typer would drop all but its last value unseen."""
    return stated.panel is not Panel.ARGUMENTS and stated.takes != "switch" and not stated.repeats


def _parameter(name: str, stated: Option, brief: bool) -> inspect.Parameter:
    """Declare an option to Typer. A `brief` help has only the usual options, and does not explain their choices."""
    lines = [stated.description, *([] if brief else stated.explained_choices)]
    shown: dict[str, Any] = {"metavar": stated.metavar or None, "help": _as_text("\n\n".join(lines))}
    if stated.panel is Panel.ARGUMENTS:
        declared = typer.Argument(**shown, show_default=False)
    else:
        spellings = _spellings(name, stated)
        shown["hidden"] = brief and not (stated.usual or stated.required)
        declared = typer.Option(*spellings, **shown, show_default=False, rich_help_panel=stated.panel.value)
    kind: Any = {"switch": bool, "int": int, "float": float}.get(stated.takes, str)
    default = inspect.Parameter.empty if stated.required else False if stated.takes == "switch" else None
    annotation = Annotated[list[kind] if stated.repeats or _takes_one(stated) else kind, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _as_text(help: str) -> str:
    return help.replace("[", r"\[")  # or rich would drop [batch, time] as markup
