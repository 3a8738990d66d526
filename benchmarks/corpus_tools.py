"""convert against seqscore's repair, validate against chunk-eval, and the memory of both at ten times the size."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.corpora import scratch, tag_table, tags_parquet
from benchmarks.harness import Row
from benchmarks.processes import measure, memory_row, ours, script, side_by_side

SEQSCORE = "from seqscore.scripts.seqscore import cli; cli()"
# seqscore takes a minute for 5M tokens. With PEER_SHARE=10 it gets a tenth of them, and its time is multiplied.
SHARE = int(os.environ.get("PEER_SHARE", "1"))


def _conll(name: str, columns: list[str], millions: float) -> Path:
    """The made-up tagger's noise leaves many chunks of `pred` ill formed."""
    table = tag_table().combine_chunks()
    table = table[: round(len(table) * min(millions, 1))]
    lines = pc.binary_join_element_wise(*(table[column].chunk(0).flatten() for column in columns), "\t")
    sentences = pc.binary_join(pa.ListArray.from_arrays(table["gold"].chunk(0).offsets, lines), "\n")
    text = "\n\n".join([*sentences.to_pylist(), ""]).encode()
    with (scratch() / name).open("wb") as file:
        for _ in range(max(1, round(millions))):
            file.write(text)
    return scratch() / name


def _validate(source: object) -> list[str]:
    """Exit 1, for the ill-formed chunks, is expected."""
    return ["sh", "-c", '"$@"; test $? = 1', "sh", *ours("validate", source, "--scheme", "IOB2")]


def rows() -> Iterator[Row]:
    sizes = {"part": 5 / SHARE, "medium": 5, "large": 50}
    part, medium, large = (_conll(f"{name}.conll", ["tokens", "pred"], size) for name, size in sizes.items())
    repaired, theirs = scratch() / "repaired.conll", scratch() / "theirs.conll"

    def convert(source: Path, to: str = "IOB2") -> list[str]:
        return ours("convert", source, "--to", to, "-o", repaired)

    peer = measure(script(SEQSCORE, "repair", "-q", "--labels", "BIO", "--repair-method", "conlleval", part, theirs))
    assert measure(convert(part)).json["changed"] and repaired.read_bytes().strip() == theirs.read_bytes().strip()
    seconds, note = peer.seconds * SHARE, f" (from 1/{SHARE} of the file)" * (SHARE > 1)
    repair, rewrite = side_by_side(convert(medium), convert(medium, "IOBES"))
    yield Row("Repair 5M tokens", str(repair), f"seqscore repair, {seconds:.3g} s{note}", seconds / repair.seconds, 25)
    yield Row("The same, into IOBES", str(rewrite), f"a repair, {repair}", rewrite.seconds / repair.seconds)
    yield memory_row("Memory of convert, 50M against 5M tokens", measure(convert(large)), repair)

    both = _conll("both.conll", ["tokens", "gold", "pred"], 5)
    for name, path, column in (("CoNLL", both, 3), ("Parquet", tags_parquet(5), "pred")):
        checked, scored = side_by_side(_validate(f"{path}:{column}"), ours("chunk-eval", path))
        assert checked.json["chunks"] == scored.json["pred"]
        ratio = checked.seconds / scored.seconds
        yield Row(f"Validate 5M tokens of {name}", str(checked), f"chunk-eval, {scored}", ratio, 2, at_most=True)
    yield memory_row("Memory of validate, 50M against 5M tokens", measure(_validate(large)), measure(_validate(medium)))
