"""einsum, multi-dot and compare as whole processes, against bare scripts on opt_einsum and NumPy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.corpora import emissions_parquet, scratch
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, script, side_by_side

OPT_EINSUM = """
import sys, numpy as np, opt_einsum
np.save(sys.argv[1], opt_einsum.contract(sys.argv[2], *map(np.load, sys.argv[3:])))
"""
MULTI_DOT = "import sys, numpy as np; np.save(sys.argv[1], np.linalg.multi_dot(list(map(np.load, sys.argv[2:]))))"
ALLCLOSE = "import sys, numpy as np; np.testing.assert_allclose(*map(np.load, sys.argv[1:]), rtol=1e-5)"
PRODUCTS = (
    ("Large", "ij,jk,kl->il", [(4000, 5000), (5000, 4000), (4000, 3000)], 1.2),
    ("Large", "abcd,cdef,efg->abg", [(64, 64, 64, 64), (64, 64, 64, 64), (64, 64, 2048)], 1.2),
    ("Batched", "bhqd,bhkd->bhqk", [(32, 12, 256, 64), (32, 12, 256, 64)], 1),
    ("Batched", "bij,bjk->bik", [(200, 256, 256), (200, 256, 256)], 1),
    ("Chain", None, [(4000, 3000), (3000, 5000), (5000, 2000), (2000, 4000)], 1.2),
)


def _saved(name: str, array: np.ndarray) -> Path:
    np.save(path := scratch() / f"{name}.npy", array)
    return path


def rows() -> Iterator[Row]:
    rng, mine, theirs = np.random.default_rng(0), scratch() / "ours.npy", scratch() / "theirs.npy"
    for kind, equation, shapes, target in PRODUCTS:
        operands = [_saved(f"x{at}", rng.random(shape, np.float32)) for at, shape in enumerate(shapes)]
        command, name, code = (
            (["einsum", equation], "opt_einsum", OPT_EINSUM) if equation else (["multi-dot"], "NumPy", MULTI_DOT)
        )
        found, peer = side_by_side(ours(*command, *operands, "-o", mine), script(code, theirs, *command[1:], *operands))
        np.testing.assert_allclose(np.load(mine), np.load(theirs), rtol=1e-4)
        ratio = found.seconds / peer.seconds
        yield Row(f"{kind}: `{' '.join(command)}`", str(found), f"{name}, {peer}", ratio, target, at_most=True)

    head, output = _saved("head", rng.random((37, 9), np.float32)), scratch() / "product.parquet"
    tenfold, once = (
        measure(ours("einsum", "th,hk->tk", f"{emissions_parquet(37, millions)}:emissions", head, "-o", output))
        for millions in (10, 1)
    )
    yield memory_row("Memory, a column of 10M against 1M vectors", tenfold, once)

    values = rng.random(100_000_000, np.float32)
    sides = _saved("x", values * np.float32(1 + 1e-6)), _saved("y", values)
    del values
    found, peer = side_by_side(ours("compare", *sides, "--rtol", 1e-5), script(ALLCLOSE, *sides))
    yield Row("`compare --rtol`, 2 × 400 MB", str(found), f"assert_allclose, {peer}", peer.seconds / found.seconds, 2)
    theirs_held = f"assert_allclose, {peer.megabytes:,.0f} MB"
    yield Row("Its memory", f"{found.megabytes:.0f} MB", theirs_held, found.megabytes, 300, at_most=True, unit=" MB")
