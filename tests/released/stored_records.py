"""Finished runs as users have them on disk. Those of a released format are never written again.

All of format_1 was written by release 0.1.0 (commit 28c91d0). Its top level holds the runs of `LINES`. Its folder
`options` holds those of `OPTIONS`, which between them switch on every setting that a record's digest depends on.

To add a run, add its line to `OPTIONS` and run this file with the Python of an installation of that release:

    RELEASE/.venv/bin/python tests/released/stored_records.py

It writes only what is missing.
"""

import contextlib
import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import seqeval_cli
from seqeval_cli.cli import run

FORMAT_1 = Path(__file__).parent / "format_1"
NAMES = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")
TAGS = f"--tags {','.join(NAMES)}"
MODEL = f"--transitions transitions.npy {TAGS}"
SOFTMAX = f"--transitions none {TAGS}"
SUFFIXES = "--suffix --tags O,PER-B,PER-I,LOC-B,LOC-I"
SWAPPED = "O,B-LOC,I-LOC,B-PER,I-PER"

# Each was run with -o COMMAND/.
LINES = {
    "crf-score": f"crf-score shards {MODEL} --id id --worst 2 --grad-transitions gradient.npy",
    "crf-decode": f"crf-decode shards {MODEL} --worst 2 --top-k 2",
    "chunk-eval": "chunk-eval gold shards --by domain --baseline shards:baseline --report page.html",
    "einsum": "einsum tk,kj->tj shards:emissions head.npy",
    "multi-dot": "multi-dot shards:emissions head.npy tail.npy",
}

# Each was run with -o runs/NAME/output/, and with runs/NAME for the @.
OPTIONS = {
    "chunks-defaults": "chunk-eval named",
    "chunks-strict": "chunk-eval named --strict --scheme bio --match overlap --types PER,LOC,ORG",
    "chunks-exclude": "chunk-eval named --exclude PER --exclude LOC --match partial --bootstrap 100 --seed 7",
    "chunks-seed-alone": "chunk-eval named --seed 3 --match untyped --scheme IOB1",
    "chunks-errors": "chunk-eval named --id id --errors @/errors/",
    "chunks-by": "chunk-eval named --by domain --baseline named:baseline --bootstrap 200",
    "chunks-partitions": "chunk-eval partitions --by day",
    "chunks-suffix": f"chunk-eval ids {SUFFIXES}",
    "chunks-tags": f"chunk-eval ids {TAGS} --pred-tags {SWAPPED} --baseline ids:baseline --baseline-tags {SWAPPED}",
    "chunks-paddle": "chunk-eval ids --num-chunk-types 2 --scheme IOB",
    "chunks-ignore-id": f"chunk-eval ids {TAGS} --ignore-id 4",
    "chunks-logits": f"chunk-eval named:gold ids:emissions {TAGS}",
    "chunks-class-labels": "chunk-eval labelled",
    "chunks-plain": "chunk-eval ids --tags O,A,B,C,D --scheme plain",
    "chunks-token": "chunk-eval ids --tags O,A,B,C,D --scheme token",
    "chunks-conll": "chunk-eval conll --encoding latin-1 --errors @/errors/",
    "chunks-conll-columns": "chunk-eval conll:2 conll:-1 --encoding latin-1",
    "chunks-csv": "chunk-eval csv --group-by domain --group-by id",
    "chunks-lengths": f"chunk-eval padded:gold padded:pred --lengths padded:lengths {TAGS}",
    "chunks-mask": f"chunk-eval padded:gold padded:pred --mask padded:mask {TAGS}",
    "chunks-no-padding": f"chunk-eval padded:gold padded:pred --no-padding {TAGS}",
    "chunks-ignored-padding": f"chunk-eval padded:ignored padded:pred {TAGS}",
    "chunks-flat-lengths": f"chunk-eval flat:gold flat:pred --lengths flat:lengths {TAGS}",
    "chunks-flat-lod": f"chunk-eval flat:gold flat:pred --lod flat:lod {TAGS}",
    "chunks-flat-alone": f"chunk-eval flat:gold flat:pred {TAGS}",
    "chunks-flat-beside": f"chunk-eval named:gold flat:pred {TAGS}",
    "score-softmax": "crf-score ids --transitions none",
    "score-constrain": f"crf-score ids {MODEL} --constrain --scheme IOB2 --dtype float64",
    "score-gradients": f"crf-score ids {MODEL} --marginals @/marginals/ --grad-emissions @/slopes/"
    " --weights ids:weight --worst 2 --rank-by nll_per_token",
    "score-separate-gold": f"crf-score ids named {MODEL} --id id",
    "score-suffix": f"crf-score ids --transitions none {SUFFIXES} --constrain --scheme IOB2",
    "score-square": "crf-score ids --transitions square.npy --start edge.npy --end edge.npy --layout to-from",
    "score-viterbi": "crf-score ids --transitions square.npy --layout paddle-viterbi --ignore-id 4",
    "score-padded": f"crf-score padded:emissions padded:gold --mask padded:mask {MODEL} --marginals @/marginals/",
    "score-flat": f"crf-score flat:emissions flat:gold --lengths flat:lengths {MODEL}",
    "decode-softmax": "crf-decode ids --transitions none",
    "decode-constrain": f"crf-decode ids {SOFTMAX} --constrain --scheme IOB2 --dtype float64 --confidence",
    "decode-chunks": f"crf-decode ids {MODEL} --id id --chunks @/chunks/ --marginals @/marginals/",
    "decode-separate-gold": f"crf-decode ids named {MODEL} --scheme IOB2",
    "decode-suffix": f"crf-decode ids --transitions transitions.npy {SUFFIXES} --scheme IOB2 --chunks @/chunks/",
    "decode-no-gold": f"crf-decode padded:emissions --lengths padded:lengths {MODEL}",
    "einsum-column": "einsum tk,kj->tj ids:emissions head.npy --dtype float32 --column scores",
    "einsum-steps": "einsum tk,kj,jm->tm ids:emissions head.npy tail.npy",
    "einsum-second": "einsum kK,tk->tK head.npy ids:emissions --case keep",
    "einsum-diagonal": "einsum tk,kk,ij->t ids:emissions square.npy tail.npy",
    "einsum-flat": "einsum ...k,kj->...j flat:emissions head.npy --lengths flat:lengths",
    "multi-dot-column": "multi-dot ids:emissions head.npy --dtype float32 --column scores",
    "multi-dot-steps": "multi-dot ids:emissions square.npy head.npy tail.npy",
    "multi-dot-vector": "multi-dot flat:emissions edge.npy --lengths flat:lengths",
}


def line_of(name, folder="runs"):
    return f"{OPTIONS[name]} -o @/output/".replace("@", f"{folder}/{name}")


def write_inputs():
    rng = np.random.default_rng(0)
    for name, shape in {"transitions": (7, 5), "square": (5, 5), "edge": 5, "head": (5, 3), "tail": (3, 2)}.items():
        # Whole numbers, so that their products are the same on every processor.
        np.save(f"{name}.npy", rng.integers(-2, 3, shape).astype(float))
    for folder in ("named", "ids", "labelled", "conll", "csv", "padded", "flat"):
        Path(folder).mkdir()
    write_shard(0, rng, gold=[[1, 2, 0], [3, 4]], pred=[[1, 2, 0], [3, 0]], baseline=[[1, 0, 0], [1, 2]])
    write_shard(1, rng, gold=[[0, 3], [1, 0, 3]], pred=[[0, 3], [3, 0, 4]], baseline=[[0, 0], [1, 0, 3]])


def write_shard(index, rng, **ids):
    """The same two sequences in each form of input."""
    part, lengths = f"part-{index}", np.array([len(row) for row in ids["gold"]])
    named = {column: [[NAMES[tag] for tag in row] for row in rows] for column, rows in ids.items()}
    keys = {"id": [f"s{2 * index}", f"s{2 * index + 1}"], "domain": ["news", "web"]}
    emissions = [rng.integers(-2, 3, (length, len(NAMES))).astype(np.float32) for length in lengths]
    column = pa.array([rows.tolist() for rows in emissions], pa.list_(pa.list_(pa.float32())))
    label = '{"feature": {"_type": "ClassLabel", "names": ["' + '", "'.join(NAMES) + '"]}, "_type": "Sequence"}'
    labels = {"huggingface": f'{{"info": {{"features": {{"gold": {label}}}}}}}'}
    Path(f"partitions/day={index}").mkdir(parents=True)
    tables = {
        "named": pa.table(keys | named),
        "ids": pa.table({"id": keys["id"], "weight": [0.5, 2.0], **ids, "emissions": column}),
        "labelled": pa.table({"gold": ids["gold"], "pred": ids["pred"]}, metadata=labels),
        f"partitions/day={index}": pa.table({"gold": named["gold"], "pred": named["pred"]}),
    }
    for folder, table in tables.items():
        pq.write_table(table, f"{folder}/{part}.parquet", write_statistics=False)

    pairs = [list(zip(*rows, strict=True)) for rows in zip(named["gold"], named["pred"], strict=True)]
    text = "".join("".join(f"café {gold} {pred}\n" for gold, pred in row) + "\n" for row in pairs)
    Path(f"conll/{part}.conll").write_text(text, encoding="latin-1")
    with open(f"csv/{part}.csv", "w") as file:
        rows = [(*key, *pair) for *key, row in zip(*keys.values(), pairs, strict=True) for pair in row]
        csv.writer(file, lineterminator="\n").writerows([("id", "domain", "gold", "pred"), *rows])

    flat = {"gold": ids["gold"], "pred": ids["pred"], "emissions": emissions}
    flat = {name: np.concatenate(rows) for name, rows in flat.items()}
    np.savez_compressed(f"flat/{part}.npz", **flat, lengths=lengths, lod=[0, *np.cumsum(lengths)])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = {name: np.zeros(mask.shape + values.shape[1:], values.dtype) for name, values in flat.items()}
    for name, values in flat.items():
        padded[name][mask] = values
    ignored = np.where(mask, padded["gold"], -100)
    np.savez_compressed(f"padded/{part}.npz", **padded, ignored=ignored, lengths=lengths, mask=mask)


if __name__ == "__main__":
    assert seqeval_cli.__version__ == "0.1.0", "Only the release may write its records."
    (FORMAT_1 / "options").mkdir(exist_ok=True)
    with contextlib.chdir(FORMAT_1 / "options"):
        if not Path("named").exists():
            write_inputs()
        for name in OPTIONS:
            if not Path("runs", name).exists():
                Path("runs", name).mkdir(parents=True)
                assert run(line_of(name).split()) == 0, name
