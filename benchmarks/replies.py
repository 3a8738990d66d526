"""chunk-eval on a language model's replies, against only parsing them; and strings sought in one long document."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpora import scratch
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, script, side_by_side

TYPES = ("PER", "LOC", "ORG", "MISC")
PLAIN_LOOP = """
import json, sys
found = 0
for line in open(sys.argv[1], encoding="utf-8"):
    row = json.loads(line)
    found += len(json.loads(row["reply"].split("```")[1].removeprefix("json")))
print(found)
"""


def _words(count: int, letters: str = "abcdefghijklmnop") -> list[str]:
    rng = random.Random(0)
    return ["".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(count)]


def reply_file(count: int, times: int = 1) -> Path:
    """Sentences of fifteen words with three gold spans. A fenced reply lists those, and a tenth of them are made up."""
    rng, vocabulary, lines = random.Random(0), _words(20_000), []
    for _ in range(count):
        words, gold, listed = rng.choices(vocabulary, k=15), [], []
        for at in (1, 6, 11):
            start, string = len(" ".join(words[:at])) + 1, " ".join(words[at : at + rng.randint(1, 2)])
            gold.append({"start": start, "end": start + len(string), "type": rng.choice(TYPES)})
            listed.append({"text": rng.choice(vocabulary) if rng.random() < 0.1 else string, "type": gold[-1]["type"]})
        reply = f"Here are the entities:\n```json\n{json.dumps(listed)}\n```"
        lines.append(json.dumps({"text": " ".join(words), "gold": gold, "reply": reply}) + "\n")
    path = scratch() / f"replies-{count}-{times}.jsonl"
    with path.open("w") as file:
        file.writelines(lines * times)
    return path


def _long_document(words: int) -> Path:
    row = {"text": " ".join(_words(words)), "gold": [[0, 1, "X"]], "pred": {"X": _words(words // 10, "abcdefghz")}}
    (path := scratch() / f"document-{words}.jsonl").write_text(json.dumps(row))
    return path


def rows(count: int = 100_000) -> Iterator[Row]:
    path, options = reply_file(count), ("--parse", "json", "--match", "text")
    text, peer = side_by_side(ours("chunk-eval", path, *options), script(PLAIN_LOOP, path))
    assert text.json["pred"] == int(peer.stdout)
    case = f"{count:,} fenced JSON replies, --match text"
    yield Row(case, str(text), f"only cutting fences and json.loads, {peer}", text.seconds / peer.seconds, 3, True)

    located = measure(ours("chunk-eval", path, "--parse", "json", "--locate", "once"))
    yield Row("with --locate once", str(located), f"--match text, {text}", located.seconds / text.seconds)
    tenfold = measure(ours("chunk-eval", reply_file(count, 10), *options))
    yield memory_row("Memory, ten times the replies", tenfold, text)

    runs = (ours("chunk-eval", _long_document(words), "--match", "text") for words in (count, 10 * count))
    short, long = side_by_side(*runs, repeats=2)
    case = f"One document of {10 * count:,} words, whose strings are absent"
    yield Row(case, str(long), f"a tenth of it, {short}", long.seconds / short.seconds, 10, at_most=True)
