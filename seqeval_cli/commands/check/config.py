"""Read check's TOML file: each set's options, as the command line would give them to chunk-eval."""

import difflib
import glob
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeAlias

from seqeval_cli.errors import InputError, in_config, listening, warn
from seqeval_cli.files.sources import WILDCARD, Source
from seqeval_cli.files.uris import concealed, decoded, is_remote, joined, split_query
from seqeval_cli.options.chunks import ChunkEvalOptions
from seqeval_cli.options.fields import SOURCES, TARGETS, Option

Given: TypeAlias = dict[str, object]  # by the names of the options' fields

_KEYS = {name.replace("_", "-"): stated for name, stated in ChunkEvalOptions.declared.items() if stated.flag}
_FOR_THE_RELEASE = "It holds for the whole release, so give it to the command."
_REFUSED = {
    **dict.fromkeys(["output", "report", "format", "json"], _FOR_THE_RELEASE),
    "summary": "A set with a list of runs has their mean and deviation without it.",
    "resume": "That is for a folder of outputs, and check writes none.",
}
_GATES = ("min", "max")
_MOST_BYTES = 1 << 20
_EXAMPLE = 'Write [sets.NAME] for each test set, and below it a line such as gold = "test.conll".'


def read_sets(config: Source, overrides: Given) -> dict[str, Given]:
    """Return each set's options, by its name. `overrides` are the command's own, which hold for every set."""
    document, folder = _parsed(config), _folder_of(config)
    sets = document.pop("sets", None)
    with _placed(config.label, document):
        common = _options(document, folder, ["sets"])
    if not sets or not isinstance(sets, dict):
        raise InputError("has no table of sets.", _EXAMPLE, file=config.label)
    found = {}
    for name, table in sets.items():
        with naming(name, table):
            if not isinstance(table, dict):
                raise InputError(f"is {_kind_of(table)}, and not a table of options.", _EXAMPLE)
            found[name] = _merged(common, _options(table, folder, []), overrides)
    return found


@contextmanager
def naming(name: str, given: object) -> Iterator[None]:
    """Lead every error and warning meanwhile with the name of the set, whose options are `given`."""
    with _placed(f"set {name!r}", given):
        yield


@contextmanager
def _placed(place: str, given: object) -> Iterator[None]:
    """Say where messages come from, with options spelled as keys, and without the secrets of the URIs `given`."""
    outside, texts = copy_context(), list(_texts(given))
    try:
        with in_config(), listening(lambda text: outside.copy().run(warn, f"{place}: {concealed(text, texts)}")):
            yield
    except InputError as error:
        raise type(error)(concealed(error.finding, texts), concealed(error.hint, texts), file=place) from None
    except OSError as error:
        found = f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else str(error)
        raise InputError(concealed(found, texts), file=place) from None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _parsed(config: Source) -> dict[str, object]:
    with config.file.open() as stream:
        content = stream.read(_MOST_BYTES + 1)
    hint = "check takes the file that lists a release's sets. To score one set, use chunk-eval."
    if len(content) > _MOST_BYTES:
        raise InputError("is over 1 MB, and too large to be a list of sets.", hint, file=config.label)
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("is not UTF-8, as TOML must be.", "Save it in that encoding.", file=config.label) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if config.file.extension == ".toml":
            hint = "A string with backslashes goes in single quotes." * (b"\\" in content)
        raise InputError(f"is not valid TOML: {error}.", hint, file=config.label) from None


def _folder_of(config: Source) -> str:
    path, query = split_query(config.file.path if is_remote(config.file.path) else config.label)
    return os.path.dirname(path) + query


def _options(table: Mapping[str, object], folder: str, other_keys: list[str]) -> Given:
    given = {}
    for key, value in table.items():
        if key in _REFUSED:
            raise InputError(f"{key} cannot be given in this file.", _REFUSED[key])
        if key not in _KEYS:
            known = [*(one for one in _KEYS if one not in _REFUSED), *other_keys]
            hint = f"The nearest is {difflib.get_close_matches(key.lower(), known, 1, 0)[0]!r}."
            if isinstance(value, dict) and "gold" in value:
                hint += ' A set is headed [sets.NAME], or [sets."NA.ME"] if its name has a dot.'
            raise InputError(f"there is no key {key!r}.", hint)
        given[key.replace("-", "_")] = _value(key, _KEYS[key], value, folder)
    return given


def _value(key: str, stated: Option, value: object, folder: str) -> object:
    """Check the kind of a key's value, and return what the command line would hold for it."""
    if stated.takes == "pairs" and isinstance(value, dict):
        return [f"{name}={_one(f'{key}.{name}', _pair_takes(key), item)}" for name, item in _flattened(value)]
    if stated.takes == "tags" and isinstance(value, list):
        return json.dumps([_one(key, "text", one) for one in value])
    items = value if stated.repeats and isinstance(value, list) else [value]
    checked = [_one(key, stated.takes, one) for one in items]
    if stated.takes in (*SOURCES, *TARGETS, "tags"):
        if not checked or not all(checked):
            raise InputError(f"{key} is empty.", "Give a path, or leave the key out.")
        checked = [_path(key, stated, str(one), folder) for one in checked]
    return checked if stated.repeats else checked[0]


def _pair_takes(key: str) -> str:
    return "float" if key in _GATES else "text"


def _flattened(table: Mapping[str, object], above: str = "") -> Iterator[tuple[str, object]]:
    """Spell nested keys with dots, since TOML reads an unquoted baseline.low as a table."""
    for key, value in table.items():
        yield from _flattened(value, f"{above}{key}.") if isinstance(value, dict) else [(above + key, value)]


def _one(key: str, takes: str, value: object) -> object:
    kinds, wanted = {
        "switch": ((bool,), "true or false"),
        "int": ((int, float), "a whole number"),
        "float": ((int, float), "a number"),
        "pairs": ((str,), "a table, such as { f1 = 0.9 }" if key in _GATES else 'a table, such as { A = "B" }'),
    }.get(takes, ((str,), "a string in quotes"))
    if type(value) not in kinds:
        raise InputError(f"{key} takes {wanted}, and is given {_kind_of(value)}.")
    return value


def _kind_of(value: object) -> str:
    kinds = {
        bool: "true or false",
        int: "a number",
        float: "a number",
        str: "a string",
        list: "a list",
        dict: "a table",
    }
    return kinds.get(type(value), "a date or a time")


def _path(key: str, stated: Option, given: str, folder: str) -> str:
    """Start a relative path at the file's folder."""
    if stated.takes in TARGETS and split_query(given)[0].endswith(("/", os.sep)):
        raise InputError(f"{key} names a folder, and check writes only single files.", "Name a file.")
    if given == "-" or is_remote(decoded(given)) or os.path.isabs(given):
        return given
    path = joined(folder, given) if is_remote(folder) else os.path.join(folder, given)
    if stated.takes == "tags":  # it may be the names themselves
        inline = "," in given or given.lstrip().startswith("[")
        return given if inline and not os.path.exists(path) else path
    if stated.takes in SOURCES and WILDCARD.search(given) and not is_remote(folder) and not os.path.exists(path):
        return os.path.join(glob.escape(folder), given)
    return path


def _merged(common: Given, own: Given, overrides: Given) -> Given:
    given = common | own | overrides
    if "gold" not in given:
        raise InputError("has no gold.", 'Name its file, as in gold = "test.conll".')
    for name in _GATES:
        shared, specific = (list(_texts(options.get(name))) for options in (common, own))
        replaced = set(map(_gate_key, specific))
        given[name] = [gate for gate in shared if _gate_key(gate) not in replaced] + specific
    if "accept" in overrides:
        given["accept"] = list(_texts([(common | own).get("accept"), overrides["accept"]]))
    return given


def _gate_key(gate: str) -> str:
    return gate.rpartition("=")[0].strip()
