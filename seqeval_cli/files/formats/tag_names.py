"""The names of tags by id, in each form that --tags takes."""

import json
import os
import re
from collections import Counter

from seqeval_cli.errors import InputError
from seqeval_cli.files.formats import file_format
from seqeval_cli.files.formats.text import open_text, refuse_binary
from seqeval_cli.files.pieces import listed
from seqeval_cli.files.storage import File
from seqeval_cli.files.uris import is_remote, shown
from seqeval_cli.sequences import MAX_TAGS

_MAX_CHARACTERS = 16 << 20
_FORMS = "Give a file with a name a line, a JSON list, a config.json with id2label, or names such as O,B-PER,I-PER."
_HEADINGS = {"tag", "tags", "label", "labels", "ner_tags"}


def read_tag_names(text: str, encoding: str = "utf-8") -> tuple[str, ...]:
    """Read the names in the order of their ids. `text` is a path, or the names themselves."""
    label = shown(text)
    if is_remote(text) or os.path.exists(text):
        names = _from_file(File(text, label), encoding)
    elif "," in text or text.lstrip().startswith("["):
        label = "the list of tags"
        names = _from_json(label, text) if re.match(r'\s*\[\s*"', text) else text.split(",")
    elif re.search(r"[/\\.\s;]", text) or not re.fullmatch(r"(?i)O|[A-Z](-.+)?", text):
        raise InputError(f"{label}: no such file of tag names.", _FORMS)
    else:
        names = [text]
    return _checked(label, [name.strip() for name in names])


def _from_file(file: File, encoding: str) -> list[str]:
    if file_format(file).holds_arrays:
        raise InputError(f"{file.label} holds arrays, not tag names.", _FORMS)
    # --encoding is for the corpus; JSON is always UTF-8.
    with open_text(file, "utf-8" if file.extension == ".json" else encoding) as stream:
        text = stream.read(_MAX_CHARACTERS + 1)
    refuse_binary(file, text)
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{file.label} is too large to be a list of tags.", _FORMS)
    if file.extension == ".json" or re.match(r'\s*[\[{]\s*"', text):  # a first tag may be [PAD]
        return _from_json(file.label, text)
    return _from_lines(file.label, text.rstrip().split("\n"))


def _from_lines(label: str, lines: list[str]) -> list[str]:
    numbered = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    names = [name for _, name in numbered]
    if len(names) == 1 and "," in names[0]:
        return names[0].split(",")
    # Dictionaries with ids, as PaddleNLP and CRFsuite's users keep them: "0 O" or "O 0".
    pairs = [re.split(r"\s*[\t,;:]\s*| +", name) for name in names]
    for side in (0, 1):
        if pairs and all(len(pair) == 2 and pair[side].isdecimal() for pair in pairs):
            return _by_id(label, [(pair[side], pair[1 - side]) for pair in pairs])
    prefixed = any(re.match(r"[BI]-", name) for name in names)
    for number, name in numbered:
        heading = number == numbered[0][0] and name.lower() in _HEADINGS
        if "\t" in name or (prefixed and (heading or re.match(r"#.|(?![A-Za-z]-).* ", name))):
            raise InputError(
                f"{label}, line {number}: {name[:80]!r} is not a tag's name.",
                "Each line names the next id, so remove titles, comments and other columns.",
            )
    return names


def _from_json(label: str, text: str) -> list[str]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{label} is not valid JSON: {error}.", _FORMS) from error
    if isinstance(value, dict):
        value = value.get("id2label") or value.get("label2id") or value
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return value
    if isinstance(value, dict) and all(key.isdecimal() and isinstance(name, str) for key, name in value.items()):
        return _by_id(label, list(value.items()))
    if isinstance(value, dict) and all(type(number) is int for number in value.values()):
        return _by_id(label, [(str(number), name) for name, number in value.items()])
    raise InputError(f"{label} holds neither a list of names nor an id2label.", _FORMS)


def _by_id(label: str, pairs: list[tuple[str, str]]) -> list[str]:
    names = {number.lstrip("0") or "0": name for number, name in pairs}
    for number in range(len(pairs)):
        if str(number) not in names:
            raise InputError(
                f"{label} has {len(pairs)} names, but none for id {number}.", "Ids run from 0, without gaps."
            )
    return [names[str(number)] for number in range(len(pairs))]


def _checked(label: str, names: list[str]) -> tuple[str, ...]:
    if not names:
        raise InputError(f"{label} holds no tag names.", _FORMS)
    if len(names) > MAX_TAGS:
        raise InputError(f"{label} has {len(names):,} names, and the limit is {MAX_TAGS:,}.", "Is it a vocabulary?")
    if "" in names:
        raise InputError(f"{label}: the name of id {names.index('')} is empty.", _FORMS)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{label} has {listed(repeated)} more than once.", "Each id needs a name of its own.")
    return tuple(names)
