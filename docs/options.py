"""Write a page of options for each command, from their declarations: python docs/options.py"""

import re
from itertools import groupby
from pathlib import Path

from seqeval_cli.options import COMMANDS
from seqeval_cli.options.fields import Option, Panel

FOLDER = Path(__file__).parent / "reference" / "options"


def as_markdown(text: str) -> str:
    """Set the flags in a help text as code, and escape whatever else Markdown would take for markup."""
    escaped = re.sub(r"[*|\[\]]", r"\\\g<0>", text).replace("<", "&lt;")
    return re.sub(r"(?<!\S)(--[a-z][a-z0-9-]*|-o\b)", r"`\1`", escaped)


def spelling(name: str, option: Option) -> str:
    """Return an argument or an option as it is typed."""
    if option.panel is Panel.ARGUMENTS:
        return option.metavar
    flags = ", ".join([*option.short.split(), f"--{name.replace('_', '-')}"])
    return f"{flags} {option.metavar}".strip()


def panel_lines(panel: Panel, options: dict[str, Option]) -> list[str]:
    """Return a panel's heading and table, and then a list for each option whose choices are explained."""
    lines = ["", f"## {panel.value}", "", "| Give | Meaning |", "|---|---|"]
    for name, option in options.items():
        required = " Required." * (option.required and panel is not Panel.ARGUMENTS)
        lines.append(f"| `{spelling(name, option)}` | {as_markdown(option.description)}{required} |")
    for name, option in options.items():
        if option.explained_choices:
            lines += ["", f"The choices of `{spelling(name, option)}`:", ""]
            lines += [f"- `{choice}`: {as_markdown(option.choices[choice])}" for choice in option.choices]
    return lines


def page(command: str) -> str:
    """Return the Markdown of one command's page."""
    kind = COMMANDS[command].load("options")
    flags = {name: option for name, option in kind.declared.items() if option.flag}
    arguments = " ".join(option.metavar for option in flags.values() if option.panel is Panel.ARGUMENTS)
    lines = [f"# Options of {command}", "", "<!-- Written by docs/options.py from seqeval_cli/options/. -->", ""]
    lines += [kind.__doc__, "", "[Commands](../commands.md) leads to the rules behind these options.", ""]
    lines += ["```console", f"seqeval-cli {command} {arguments} [OPTIONS]", "```", "", "For example:", ""]
    lines += ["```console", *(f"$ seqeval-cli {command} {example}" for example in kind.examples), "```"]
    for panel, options in groupby(flags.items(), lambda item: item[1].panel):
        lines += panel_lines(panel, dict(options))
    return "\n".join(lines) + "\n"


def pages() -> dict[Path, str]:
    """Return what each page should hold, by its path."""
    return {FOLDER / f"{command}.md": page(command) for command in COMMANDS}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, "utf-8")
