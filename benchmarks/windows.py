"""Long documents in overlapping windows: the cost of joining them, and the memory for many documents."""

from collections.abc import Iterator

import numpy as np

from benchmarks.corpora import scratch
from benchmarks.harness import Row, best_time
from benchmarks.processes import ours, side_by_side
from seqeval_cli import crf_decode

TAGS = "O,B-A,I-A,B-B,I-B,B-C,I-C,B-D,I-D"
WIDTH, STRIDE, WINDOWS = 510, 128, 8  # of each document


def _archive(documents: int) -> dict[str, np.ndarray]:
    """Every word has two pieces of three characters."""
    random = np.random.default_rng(0)
    tokens = np.tile(np.arange(WINDOWS)[:, None] * (WIDTH - STRIDE) + np.arange(WIDTH), (documents, 1))
    starts = 3 * tokens + tokens // 2
    logits = random.normal(size=(*tokens.shape, 9)).astype(np.float32)
    logits[..., 0] += 3
    return {
        "logits": logits,
        "label_ids": logits.argmax(axis=2),
        "offset_mapping": np.stack([starts, starts + 3], axis=2),
        "word_ids": tokens // 2,
        "overflow_to_sample_mapping": np.repeat(np.arange(documents), WINDOWS),
    }


def _in_a_loop(arrays: dict[str, np.ndarray]) -> list[list[int]]:
    """Join the windows as a user's script would."""
    best: dict[int, dict[int, tuple[int, int, int]]] = {}
    rows = arrays["logits"].argmax(axis=2), arrays["offset_mapping"][..., 0], arrays["word_ids"]
    for document, *row in zip(arrays["overflow_to_sample_mapping"].tolist(), *rows, strict=True):
        tokens = best.setdefault(document, {})
        for step, (tag, start, word) in enumerate(zip(*(one.tolist() for one in row), strict=True)):
            if (depth := min(step, WIDTH - 1 - step)) > tokens.get(start, (-1,))[0]:
                tokens[start] = depth, word, tag
    firsts = ({word: tag for _, word, tag in reversed(tokens.values())} for tokens in best.values())
    return [list(reversed(words.values())) for words in firsts]


def rows(documents: int = 250) -> Iterator[Row]:
    arrays = _archive(documents)

    def decode() -> object:
        return crf_decode(arrays, windows=True, transitions=None, threads=1).pred

    assert decode() == _in_a_loop(arrays)
    own, loop = best_time(decode), best_time(lambda: _in_a_loop(arrays))
    case = f"Decoding {documents:,} documents of {WINDOWS} windows"
    yield Row(case, f"{own:.3g} s", f"a plain loop, {loop:.3g} s", loop / own)

    commands = []
    for count in (4 * documents, documents):
        np.savez(path := scratch() / f"windows-{count}.npz", **_archive(count))
        commands.append(ours("chunk-eval", path, "--windows", "--tags", TAGS))
    many, few = side_by_side(*commands, repeats=1)
    case = f"Memory of chunk-eval --windows on {4 * documents:,} documents"
    quarter = f"on a quarter, {few}, {few.megabytes:.0f} MB"
    yield Row(case, f"{many}, {many.megabytes:.0f} MB", quarter, many.megabytes / few.megabytes, 1.25, at_most=True)
