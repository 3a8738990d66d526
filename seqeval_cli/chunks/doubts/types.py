"""What looks wrong with the names of types: one type under two names, a slip of letter case, a name that is unused."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from seqeval_cli.chunks.counts import Counts
from seqeval_cli.chunks.matching import sort_keys, tally
from seqeval_cli.chunks.rules import Rules
from seqeval_cli.doubts import accepted_doubts, doubt
from seqeval_cli.errors import called_from_python, option, warn
from seqeval_cli.sequences import Array, Sequences, Spans, offsets_of, owners, runs

Aliases: TypeAlias = dict[str, dict[str, int]]  # by a gold type and a predicted one, the chunks that lie on each other
ENOUGH_TO_TELL = 10  # such chunks, for two types to be taken for one


def _lone(own: Mapping[str, int], other: Mapping[str, int], least: int = 1) -> set[str]:
    lone = own.keys() - other.keys()
    return {name for name in lone if own[name] >= least} if lone else lone


def aliases_among(gold: Spans, pred: Spans, counts: Counts) -> Aliases:
    """Count a batch's chunks that lie on each other, of a type that only gold has and one that only `pred` has.

    A type that one side lacks in the whole input, it lacks in every batch. So the sum misses none of those.
    """
    only_gold, only_pred = _lone(counts.gold, counts.pred), _lone(counts.pred, counts.gold)
    if not (only_gold and only_pred):
        return {}
    gold, pred = gold.on_host().of_types(only_gold.__contains__), pred.on_host().of_types(only_pred.__contains__)
    places, other_places = sort_keys(gold, pred, typed=False)
    first = other_places.searchsorted(places)
    met, size = other_places.searchsorted(places, side="right") - first, len(gold.names)
    pairs = np.repeat(gold.types.astype(np.int64) * size, met) + pred.types[runs(first, offsets_of(met))]
    found: Aliases = {}
    for pair, count in tally(pairs, size**2).items():
        found.setdefault(gold.names[pair // size], {})[pred.names[pair % size]] = count
    return found


def aliases_among_tags(
    gold: Sequences, pred: Sequences, rules: Rules, counts: Counts, *, whole: bool = False
) -> Aliases:
    """Do as `aliases_among` for tags that were counted without their chunks, and read only the sequences that matter.

    If the batch is the `whole` input, a type with few chunks cannot matter.
    """
    least = ENOUGH_TO_TELL if whole else 1
    only_gold, only_pred = _lone(counts.gold, counts.pred, least), _lone(counts.pred, counts.gold, least)
    if not (only_gold and only_pred):
        return {}
    gold_tags, pred_tags = _tags_of(only_gold, gold, rules), _tags_of(only_pred, pred, rules)
    # Comparing with a few ids is several times as fast as looking up every token.
    few = np.flatnonzero(pred_tags).astype(pred.values.dtype)
    at = np.flatnonzero(np.isin(pred.values, few, kind="sort") if len(few) <= 8 else gold.values != pred.values)
    at = at[gold_tags.take(gold.values.take(at)) & pred_tags.take(pred.values.take(at))]
    if not len(at):
        return {}
    which = np.flatnonzero(np.bincount(owners(gold.offsets, at)))
    return aliases_among(
        rules.read(gold.take(which), "gold").chunks, rules.read(pred.take(which), "pred").chunks, counts
    )


def _tags_of(types: Collection[str], tags: Sequences, rules: Rules) -> Array:
    """Tell for each tag id whether it has one of these types, in any layer."""
    layers = [
        np.array([name in types for name in table.types] + [False])[table.type_of] for table in rules.tables(tags)
    ]
    return np.asarray(np.any(layers, axis=0))


def judge_predicted(counts: Counts, aliases: Aliases, file: str) -> None:
    """Stop if a predicted type that gold lacks seems to be another name for a type, given the whole input's counts."""
    if not (only_pred := _lone(counts.pred, counts.gold)):
        return
    spellings = {name.casefold(): name for side in (only_pred, counts.gold) for name in sorted(side)}  # gold's win
    for name in sorted(only_pred):
        if (other := spellings[name.casefold()]) != name:
            finding = f"The type {name!r}, which gold lacks, differs from {other!r} only in letter case."
            doubt("types", finding, f"To count them as one, give {option('rename', {name: other})}.", file=file)
    only_gold = _lone(counts.gold, counts.pred)
    # An untrained model may give one type to every token, and so to some of gold's chunks too.
    by_chance = {name: counts.pred[name] // 3 * called_from_python() for name in only_pred}
    alike = sorted(
        (-count, pred, gold)
        for gold in only_gold & aliases.keys()
        for pred, count in aliases[gold].items()
        if pred in only_pred and count >= max(ENOUGH_TO_TELL, by_chance[pred])
    )
    if alike:
        count, pred, gold = alike[0]
        names = {old: new for _, old, new in reversed(alike)}
        finding = (
            f"{-count:,} chunks of the type {gold!r}, which only gold has, are predicted as {pred!r}, which gold lacks."
        )
        cure = option("rename", dict(sorted(names.items())[:20]))
        doubt("types", finding, f"If these are two names for one type, give {cure}.", file=file)


def warn_of_lone_types(counts: Counts) -> None:
    """Point out that each side has types that the other lacks, although they lie in other places."""
    only_gold, only_pred = _lone(counts.gold, counts.pred), _lone(counts.pred, counts.gold)
    if only_gold and only_pred and "types" not in accepted_doubts():
        warn(
            f"Some types are only in gold ({_some(list(map(repr, only_gold)))}), and others only in the predictions "
            f"({_some(list(map(repr, only_pred)))}). If two mean the same, {option('rename')} gives them one name."
        )


def judge_names(rules: Rules, written: Collection[str], file: str) -> None:
    """Stop at an option's name that seems misspelt, given every type in the input as it is written."""
    if not (rules.rename or rules.exclude or rules.types is not None):
        return
    seen = set(rules.renamed(written))
    for given, name, other in _slips_of_case(rules, written, seen):
        finding = f"{option(given, name)} matches nothing, and differs from the type {other!r} only in letter case."
        doubt("types", finding, f"Write it as {other!r}.", file=file)
    if rules.types is not None and seen and seen.isdisjoint(rules.types) and not called_from_python():
        doubt("types", f"{option('types', rules.types)} matches nothing.", _known(seen), file=file)


def _slips_of_case(rules: Rules, written: Collection[str], seen: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield an option, its name that matches nothing, and a type in another case that it would have changed."""
    for old, new in rules.rename:
        if old not in written and (other := _in_other_case(old, written)) and rules.renamed([other]) != (new,):
            yield "rename", old, other
    for name in rules.exclude:
        if name not in seen and (other := _in_other_case(name, seen)) and other not in rules.exclude:
            yield "exclude", name, other
    for name in rules.types or ():
        if name not in seen and (other := _in_other_case(name, seen)):
            yield "types", name, other


def warn_of_names(rules: Rules, written: Collection[str]) -> None:
    """Point out the names in options that have no effect, and the types that only letter case tells apart."""
    if "types" in accepted_doubts():
        return
    for old, _ in rules.rename:
        if old not in written:
            warn(f"{option('rename', old)} matches nothing. {_known(written)}")
    seen, spellings = set(rules.renamed(written)), dict[str, str]()
    for name in sorted(seen):
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            warn(f"The types {first!r} and {name!r} differ only in letter case, and count as two types.")
    for name in rules.exclude:
        if name not in seen:
            warn(f"{option('exclude', name)} matches nothing. {_known(seen)}")
    if rules.types is not None and seen and seen.isdisjoint(rules.types):
        warn(f"{option('types')} matches nothing. {_known(seen)}")
    for name in sorted(set(rules.types or ()) - seen):
        from difflib import get_close_matches

        for near in get_close_matches(name, [other for other in seen if not rules.keeps(other)], 1, 0.8):
            warn(f"{option('types', name)} never occurs, and counts as 0 in the macro average. Is {near!r} meant?")


def _in_other_case(name: str, names: Collection[str]) -> str | None:
    folded = name.casefold()
    return min((other for other in names if other != name and other.casefold() == folded), default=None)


def _known(seen: Collection[str]) -> str:
    shown = [repr(name) if "--" in name else name for name in seen]  # lest it pass for an option
    return f"The types are {_some(shown)}." if seen else "There are no chunks."


def _some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:20]) + (", …" if len(names) > 20 else "")
