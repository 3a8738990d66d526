"""Random nested spans in a text, and what plain loops make of them. A span is (start, end, type), in words."""

import json
import random
from collections import Counter
from pathlib import Path

from chunk_oracles import overlap

WORDS = ("ann", "bo", "été", "北京", "ann")


def random_spans(chance, length, most):
    starts = [chance.randrange(length) for _ in range(chance.randrange(most + 1) if length else 0)]
    return {(start, min(length, start + chance.choice([1, 1, 2, 3, 5])), chance.choice("AAB")) for start in starts}


def random_corpus(sequences, seed, most=4):
    """For each sequence its `tokens`; its `gold`, `pred` and `baseline`, sorted; and `scores`, by predicted span."""
    chance, rows = random.Random(seed), []
    for _ in range(sequences):
        tokens = chance.choices(WORDS, k=chance.randrange(9))
        gold = sorted(random_spans(chance, len(tokens), most))
        row = {"tokens": tokens, "gold": gold}
        for side in ("pred", "baseline"):
            row[side] = sorted({one for one in gold if chance.random() < 0.5} | random_spans(chance, len(tokens), 3))
        rows.append(row | {"scores": {one: chance.randrange(201) / 200 for one in row["pred"] + row["baseline"]}})
    return rows


def string(row, span):
    return " ".join(row["tokens"][span[0] : span[1]])


def in_chars(row, span):
    start = sum(len(token) + 1 for token in row["tokens"][: span[0]])
    return start, start + len(string(row, span)), span[2]


def write_spans(path, rows, first=0):
    """In characters, backwards, and with each side's first span twice: once with a lower score."""

    def objects(row, side):
        found = [dict(zip(("start", "end", "label"), in_chars(row, one), strict=True)) for one in row[side]]
        if side != "gold":
            found = [one | {"score": row["scores"][span]} for one, span in zip(found, row[side], strict=True)]
        return [one | {"score": 0.0} for one in found[:1]] + found[::-1]

    lines = (
        {"id": f"s{number}", "domain": number % 3, "text": " ".join(row["tokens"])}
        | {side: objects(row, side) for side in ("gold", "pred", "baseline")}
        for number, row in enumerate(rows, first)
    )
    write_lines(path, lines)


def write_lines(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def bags(row, side, distinct=False):
    found = [(string(row, one).replace(" ", ""), one[2]) for one in row[side]]
    return Counter(set(found) if distinct else found)


def nested_mistakes(gold, pred):
    """(span, kind), in order. The spans that are right are set aside."""
    gold, pred = [one for one in gold if one not in pred], [one for one in pred if one not in gold]

    def kind(span):
        touching = [other for other in pred if overlap(span, other)]
        if any(other[:2] == span[:2] for other in touching):
            return "type"
        return "boundary" if any(other[2] == span[2] for other in touching) else "both" if touching else "missed"

    spurious = [(one, "spurious") for one in pred if not any(overlap(one, other) for other in gold)]
    return sorted([(one, kind(one)) for one in gold] + spurious)


def six_figures(gold, pred, correct):
    ratios = {"precision": (correct, pred), "recall": (correct, gold), "f1": (2 * correct, gold + pred)}
    return {"gold": gold, "pred": pred, "correct": correct} | {key: a / b if b else 0 for key, (a, b) in ratios.items()}
