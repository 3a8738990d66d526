"""From what files hold (ids, strings, logits) to checked ids and their names."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.files.pieces import TAGS, Kind
from seqeval_cli.inputs import Reading
from seqeval_cli.sequences import IGNORED_ID, MAX_TAGS, MISSING, Array, Sequences, error_at, first_of

Names = tuple[str, ...] | None  # of tags, by id


def spelled_id(name: str) -> int | None:
    """The id that a text format writes so. pandas adds .0 in a column that has a gap."""
    found = re.fullmatch(r"(-?[0-9]{1,9})(\.0)?", name)
    return int(found[1]) if found else None


def ignored_positions(gold: Sequences, spelled: bool, given: Names, reading: Reading) -> Array:
    """Where gold has an ignored id or tag, or nothing if it can have none. `given` names its ids."""
    ids, tags = list(reading.ignore_ids), reading.ignore_tags
    if tags and (names := given if spelled else gold.names or given) is not None:
        ids += [number for number, name in enumerate(names) if name in tags and spelled_id(name) is None]
    elif tags and not spelled and gold.tokens:
        raise InputError(
            f"holds ids, and {option('ignore_tag')} needs their names.",
            f"Give {option('tags')}, or use {option('ignore_id')}.",
            role="gold",
        )
    if spelled:  # text formats spell ids too
        gold = _without_probabilities(gold, "gold") if tags else gold
        ids = [code for code, name in enumerate(gold.names or ()) if name in tags or spelled_id(name) in ids]
    return _among(gold.values, ids).reshape(-1) if ids else np.zeros(0, bool)


def _without_probabilities(column: Sequences, role: str) -> Sequences:
    """Drop the probabilities from tags such as `B-PER/0.9`, which a table's reader has done already."""
    if not column.names or not all(name[-1:].isdigit() and {"/", ":"} & set(name) for name in column.names):
        return column
    from seqeval_cli.files.formats.cells import without_probabilities

    return without_probabilities(column, role)


def _among(values: Array, few: Sequence[int]) -> Array:
    """Much faster than np.isin, on a few tokens and on many."""
    found: Array = values == few[0]
    for other in few[1:]:
        found |= values == other
    return found


def named_columns(
    columns: dict[str, Sequences],
    spelled: Container[str],
    kinds: Mapping[str, Kind],
    tags: Mapping[str, Names],
    reading: Reading,
    *,
    named: bool,
) -> dict[str, Sequences]:
    """All by role. Afterwards tags are within their names, where they have any; if `named`, they must."""
    gold = columns.get("gold")
    shared = (None if gold is None or "gold" in spelled else gold.names) or tags.get("gold")
    for role, column in columns.items():
        kind, given = kinds[role], tags[role] or shared
        if kind is Kind.EMISSIONS:
            if role in spelled or column.values.dtype.kind not in "fiuV":
                raise InputError("emissions must be real numbers.", role=role)
            columns[role] = replace(column, names=given)
        elif kind in TAGS:
            if role in spelled:
                column = _without_probabilities(column, role)
                _warn_of_joined_tags(column, role)
                column = _from_strings(_checked(column, role), given)
            else:
                column = _from_numbers(replace(column, names=column.names or given), kind, role, named)
            if kind is Kind.PRED:
                column = _without_ignored_ids(
                    column, role, reading, numbered=role not in spelled or column.names is given
                )
            columns[role] = _as_outside(_checked(column, role), reading.outside + reading.ignore_tags)
    return columns


def _from_numbers(column: Sequences, kind: Kind, role: str, named: bool) -> Sequences:
    values = column.values
    if not column.tokens:
        return replace(column, values=np.zeros(0, np.int32), names=column.names or (() if named else None))
    if named and column.names is None:
        numbering = f"{option('scheme')} and {option('num_chunk_types')}"
        hint = f"Name them with {option('tags')}, or use Paddle's numbering with {numbering}."
        raise InputError(f"{role} holds tag ids, and nothing says what they mean.", hint, role=role)
    if kind is Kind.PRED and values.dtype.kind in "fV" and values.ndim == 2:
        return replace(column, values=_best_tags(column, role))
    if values.dtype.kind not in "iu" or values.size != len(values):
        shape = "" if values.size == len(values) else f" in rows of {values[0].size}"
        hint = "Tags are integers or strings." + " Floats are logits, a row of K for each token." * (kind is Kind.PRED)
        raise InputError(f"{role} holds {values.dtype}{shape}.", hint, role=role)
    return column


def _without_ignored_ids(pred: Sequences, role: str, reading: Reading, *, numbered: bool) -> Sequences:
    """Predicted at a position that gold keeps, such an id is O, unless its name is a tag."""
    names, ids = pred.names or (), reading.ignore_ids
    nameless = [number for number in ids if not 0 <= number < len(names)]
    nameless += [code for code, name in enumerate(names) if name[:1] == "-" and spelled_id(name) in ids]
    if numbered and len(nameless) < len(ids):
        from seqeval_cli.chunks.schemes import tag_table

        unreadable = tag_table(names, reading.scheme, reading.options.suffix).unreadable
        pred = _as_outside(pred, [names[number] for number in ids if number in unreadable])
    if nameless and (found := _among(pred.values, nameless)).any():
        warn(f"{role} has an ignored id where gold has a tag, and it is read as O. Does gold mark the same padding?")
        return with_outside(pred, found)
    return pred


def _as_outside(column: Sequences, tags: Container[str]) -> Sequences:
    codes = [code for code, name in enumerate(column.names or ()) if name in tags] if tags else []
    return with_outside(column, _among(column.values, codes)) if codes else column


def with_outside(column: Sequences, where: Array) -> Sequences:
    """With the tag O at these positions."""
    names = column.names or ()
    names += ("O",) * ("O" not in names and "o" not in names)
    outside = np.int32(names.index("O" if "O" in names else "o"))
    return Sequences(np.where(where, outside, column.values), column.offsets, names)


def _best_tags(logits: Sequences, role: str) -> Array:
    values, count = logits.values, len(logits.names or ())
    if logits.names is not None and values.shape[1] != count:
        hint = "Floats are read as logits. Are these the model's own tags?"
        raise InputError(
            f"{role} has {values.shape[1]} scores for each token, but {count} tags are named.", hint, role=role
        )
    values = values.astype(np.float32) if values.itemsize < 4 else values
    best: Array = values.argmax(axis=1)  # or the first NaN
    top = np.take_along_axis(values, best[:, None], axis=1)[:, 0]
    if not (valid := top > -np.inf).all():
        position = first_of(~valid)
        found = "hold NaN or null" if np.isnan(top[position]) else "are all -inf"
        raise error_at(logits.offsets, position, role, f"the logits {found}, so no tag is best.")
    return best


def _checked(column: Sequences, role: str) -> Sequences:
    ids = column.values.reshape(-1)
    limit = len(column.names) if column.names is not None else np.iinfo(np.int32).max
    if len(ids) and (ids.min() < 0 or ids.max() >= limit):
        position = first_of((ids < 0) | (ids >= limit))
        if ids[position] == MISSING:
            raise error_at(column.offsets, position, role, f"the {role} tag is null.")
        known = f": the {limit} tags have ids 0 to {limit - 1}" if column.names is not None else ""
        hint = f"Are these the model's own {option('tags')}?"
        if role == "gold":
            hint = f"If it marks padding, pass {option('ignore_id')}."
        if ids[position] == IGNORED_ID:
            hint = f"{option('ignore_id')} replaces the default, so add {option('ignore_id', IGNORED_ID)} too."
        raise error_at(column.offsets, position, role, f"the {role} id {ids[position]} is out of range{known}.", hint)
    return replace(column, values=ids if ids.dtype.kind == "i" else ids.astype(np.int32))


def _warn_of_joined_tags(column: Sequences, role: str) -> None:
    for name in column.names or ():
        if " " in name and re.search(r"^[BI]-\S+ (O|[BI]-\S+)( |$)", name):
            warn(f"{name[:60]!r} is read as one {role} tag. If it is a sequence's tags, store them as a list.")
            return


def _from_strings(column: Sequences, given: Names) -> Sequences:
    """Text formats spell ids as strings. They are ids where names were given and none of those is another id."""
    ids = [spelled_id(name) for name in column.names or ()]
    if not column.tokens or ids.count(None) == len(ids):
        return column
    table = np.array([MISSING if number is None else number for number in ids]).take(column.values)
    if (table == MISSING).any():
        return column  # real names are in use as well, so a number among them is not an id
    if given is None:
        return column
    if any(spelled_id(name) not in (None, index) for index, name in enumerate(given)):
        return column
    return Sequences(table, column.offsets, given)


def as_columns_of(emissions: Sequences, gold: Sequences) -> Array:
    """Gold's tags as the emissions number them."""
    if gold.names is None or gold.names == emissions.names:
        return gold.values
    if emissions.names is None:
        known = {name: number for name in gold.names if (number := spelled_id(name)) is not None}
    else:
        known = {name: index for index, name in enumerate(emissions.names)}
    if not known.keys() >= set(gold.names):
        from seqeval_cli.chunks.schemes import composed, hyphenated

        for suffix in (False, True):
            alike = {hyphenated(composed(name), suffix): index for name, index in known.items()}
            spellings = {name: hyphenated(composed(name), suffix) for name in gold.names}
            known = {name: alike[own] for name, own in spellings.items() if own in alike} | known
    ids = np.array([known.get(name, MISSING) for name in gold.names], np.int32)[gold.values]
    if (unknown := ids == MISSING).any():
        name = gold.names[gold.values[position := first_of(unknown)]]
        if emissions.names is None:
            hint = f"Name the emissions' columns with {option('tags')}."
            raise error_at(gold.offsets, position, "gold", f"nothing says which column the tag {name!r} is.", hint)
        raise error_at(gold.offsets, position, "gold", f"the tag {name!r} is not among the model's {option('tags')}.")
    return ids


def with_shared_names(columns: Sequence[Sequences]) -> list[Sequences]:
    """The same tags, numbered by one list of names."""
    if all(column.names == columns[0].names for column in columns):
        return list(columns)
    numbers = {name: index for index, name in enumerate(dict.fromkeys(n for one in columns for n in one.names or ()))}
    if len(numbers) > MAX_TAGS:
        raise InputError(f"there are more than {MAX_TAGS:,} different tags.", "Is this a column of words?", role="gold")
    names = tuple(numbers)

    def renumbered(column: Sequences) -> Array:
        own = column.names or ()
        if own == names[: len(own)]:
            return column.values
        return np.array([numbers[name] for name in own], np.int16).take(column.values)

    return [Sequences(renumbered(column), column.offsets, names) for column in columns]
