"""Chunk evaluation by plain loops and exhaustive search, written from the definitions. Tags are lists of names."""

import random
from collections import Counter

import numpy as np

from seqeval_cli.sequences import Sequences, offsets_of

PREFIXES = {
    "IOB2": "BI",
    "IOB1": "BI",
    "IOE2": "IE",
    "IOE1": "IE",
    "IOBES": "BIES",
    "BILOU": "BILU",
    "BMES": "BMES",
    "IO": "I",
}


def names_of(scheme, types=("A", "B")):
    return ("O", *(f"{prefix}-{name}" for name in types for prefix in PREFIXES[scheme]))


def read_chunks(tags):
    """(start, end, type) of each lenient chunk."""
    chunks, may_go_on = [], False
    for position, tag in enumerate(tags):
        prefix, _, name = tag.partition("-")
        if prefix == "O":
            may_go_on = False
            continue
        if may_go_on and chunks[-1][2] == name and prefix not in "BSU":
            chunks[-1] = (chunks[-1][0], position + 1, name)
        else:
            chunks.append((position, position + 1, name))
        may_go_on = prefix not in "ESLU"
    return chunks


def write_chunks(chunks, length, scheme):
    tags = ["O"] * length
    for start, end, name in chunks:
        prefixes = ["M" if scheme == "BMES" else "I"] * (end - start)
        if scheme == "IOB2" or (scheme == "IOB1" and any(e == start and n == name for _, e, n in chunks)):
            prefixes[0] = "B"
        if scheme == "IOE2" or (scheme == "IOE1" and any(s == end and n == name for s, _, n in chunks)):
            prefixes[-1] = "E"
        if len(PREFIXES[scheme]) == 4:
            prefixes[0], prefixes[-1] = "B", PREFIXES[scheme][2 if end - start > 1 else 3]
        tags[start:end] = [f"{prefix}-{name}" for prefix in prefixes]
    return tags


def strict_chunks(tags, scheme):
    chunks = read_chunks(tags)
    written = write_chunks(chunks, len(tags), scheme)
    return [(start, end, name) for start, end, name in chunks if written[start:end] == list(tags[start:end])]


def overlap(one, other):
    return one[0] < other[1] and other[0] < one[1]


def best_credit(gold, pred, match):
    """Try every one-to-one matching."""

    def credit(one, other):
        if match == "partial":
            return 1 if one[:2] == other[:2] else overlap(one, other) / 2
        same_type = one[2] == other[2]
        return {"exact": one == other, "untyped": one[:2] == other[:2], "overlap": same_type and overlap(one, other)}[
            match
        ]

    if not gold:
        return 0
    options = [
        credit(gold[0], other) + best_credit(gold[1:], pred[:at] + pred[at + 1 :], match)
        for at, other in enumerate(pred)
        if credit(gold[0], other)
    ]
    return max([best_credit(gold[1:], pred, match), *options])


def list_mistakes(gold, pred):
    """(chunk, kind, the chunk opposite) in the order of the text."""
    found = [(chunk, "spurious", None) for chunk in pred if not any(overlap(chunk, other) for other in gold)]
    for chunk in set(gold) - set(pred):
        touching = [other for other in pred if overlap(chunk, other)]
        fitting = {
            "type": [other for other in touching if other[:2] == chunk[:2]],
            "boundary": [other for other in touching if other[2] == chunk[2]],
            "both": touching,
            "missed": [None],
        }
        found.append(next((chunk, kind, others[0]) for kind, others in fitting.items() if others))
    return sorted(found)


def confusion_cells(gold, pred):
    gold_at, pred_at = ({chunk[:2]: chunk[2] for chunk in side} for side in (gold, pred))
    return Counter((gold_at.get(place, "O"), pred_at.get(place, "O")) for place in gold_at | pred_at)


def random_tags(names, sequences, seed, longest=9, noise=0.3):
    """Gold, and a noisy copy of it. Some sequences are empty, and much is ill-formed."""
    chance = random.Random(seed)
    gold = [chance.choices(names, k=chance.randrange(longest + 1)) for _ in range(sequences)]
    return gold, [[chance.choice(names) if chance.random() < noise else tag for tag in tags] for tags in gold]


def as_sequences(rows, names, xp=np):
    ids = np.array([names.index(tag) for tags in rows for tag in tags], np.int16)
    return Sequences(xp.asarray(ids), offsets_of(np.array([len(tags) for tags in rows], np.int64)), tuple(names))
