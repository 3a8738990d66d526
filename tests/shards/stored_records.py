"""Finished runs as users have them on disk. Those of a released format are never written again.

For a new format, in the folder tests: python -m shards.stored_records
"""

import contextlib
from pathlib import Path

import numpy as np
from shards.corpus import MODEL, cut, make_table

from seqeval_cli.cli import run
from seqeval_cli.jobs.resume import FORMAT

LINES = {
    "crf-score": f"crf-score shards {MODEL} --id id --worst 2 --grad-transitions gradient.npy",
    "crf-decode": f"crf-decode shards {MODEL} --worst 2 --top-k 2",
    "chunk-eval": "chunk-eval gold shards --by domain --baseline shards:baseline --report page.html",
    "einsum": "einsum tk,kj->tj shards:emissions head.npy",
    "multi-dot": "multi-dot shards:emissions head.npy tail.npy",
}


def folder_of(format):
    return Path(__file__).parent / f"format_{format}"


if __name__ == "__main__":
    folder_of(FORMAT).mkdir()
    with contextlib.chdir(folder_of(FORMAT)):
        table = make_table(3).drop_columns(["weight", "tokens"])
        cut(table, "shards", (0, 1, 3))
        cut(table.select(["gold"]), "gold", (0, 3))
        for name, shape in (("transitions", (7, 5)), ("head", (5, 3)), ("tail", (3, 2))):
            # Whole numbers, so that their products are the same on every processor.
            np.save(f"{name}.npy", np.random.default_rng(0).integers(-2, 3, shape).astype(float))
        for command, line in LINES.items():
            assert run([*line.split(), "-o", f"{command}/"]) == 0
        for name in ("gradient.npy", "page.html"):
            Path(name).unlink()
