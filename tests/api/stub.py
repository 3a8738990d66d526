"""Write seqeval_cli/__init__.pyi from the functions' signatures. Run it after changing an option."""

import inspect
import sys
from pathlib import Path

import seqeval_cli

PATH = Path(seqeval_cli.__file__).with_suffix(".pyi")
HEAD = """# For editors and type checkers. Made from the options by `python tests/api/stub.py`: do not edit it.

from collections.abc import Iterable, Mapping
from os import PathLike

from seqeval_cli.api import TagNames
from seqeval_cli.api.values import Values
"""


def spelled(parameter):
    star = "*" * (parameter.kind is parameter.VAR_POSITIONAL)
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}".replace("'", '"')
    return f"{star}{parameter.name}: {parameter.annotation}{default}"


def definition(function):
    signature = inspect.signature(function)
    lines = [spelled(one) for one in signature.parameters.values()]
    if not any(line.startswith("*") for line in lines):
        lines.insert([one.kind for one in signature.parameters.values()].index(inspect.Parameter.KEYWORD_ONLY), "*")
    prose = inspect.getdoc(function).partition(">>>")[0].strip().replace("\n", "\n    ").replace("\n    \n", "\n\n")
    parameters = "".join(f"    {line},\n" for line in lines)
    return f'def {function.__name__}(\n{parameters}) -> {signature.return_annotation}:\n    """{prose}\n    """\n'


def stub():
    functions = [getattr(seqeval_cli, name) for name in seqeval_cli.__all__]
    results = [getattr(sys.modules[one.__module__], one.__annotations__["return"]) for one in functions]
    by_module = {
        one.__module__: sorted(same.__name__ for same in results if same.__module__ == one.__module__)
        for one in results
    }
    imports = "".join(f"from {module} import {', '.join(names)}\n" for module, names in sorted(by_module.items()))
    names = "".join(f'    "{name}",\n' for name in seqeval_cli.__all__)
    return "\n".join([HEAD + imports, f"__version__: str\n__all__ = [\n{names}]\n", *map(definition, functions)])


if __name__ == "__main__":
    PATH.write_text(stub(), "utf-8")
