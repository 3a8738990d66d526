"""Every output column of 0.1.0 is still there, with its type."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.usefixtures("in_sample")

MODEL = "--transitions transitions.npy --tags tags.txt"
FLAT = "emissions.npy gold.npy --lod lod.npy --transitions transitions.npy"
CHAIN = "multi-dot chain.npz:x0 chain.npz:x1 chain.npz:x2"

# Each line ends with the file that it writes.
COLUMNS = {
    "chunk-eval test.conll --errors out.parquet": (
        "sequence:int64 start:int64 end:int64 kind:string type:string text:string opposite_start:int64"
        " opposite_end:int64 opposite_type:string opposite_text:string"
    ),
    "chunk-eval test.parquet test.conll --id id --by domain --errors out.parquet": (
        "id:int64 sequence:int64 start:int64 end:int64 kind:string type:string text:string opposite_start:int64"
        " opposite_end:int64 opposite_type:string opposite_text:string"
    ),
    "chunk-eval gold.npy emissions.npy --lod lod.npy --tags tags.txt --errors out.parquet": (
        "sequence:int64 start:int64 end:int64 kind:string type:string text:string opposite_start:int64"
        " opposite_end:int64 opposite_type:string opposite_text:string"
    ),
    f"crf-score test.parquet {MODEL} -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> length:int64 log_likelihood:double nll:double"
        " log_partition:double"
    ),
    f"crf-score test.parquet {MODEL} --marginals out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> marginals:list<list<float>>"
    ),
    f"crf-score test.parquet {MODEL} --grad-emissions out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> grad_emissions:list<list<float>>"
    ),
    f"crf-score test.parquet {MODEL} --dtype float64 --marginals out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> marginals:list<list<double>>"
    ),
    f"crf-score {FLAT} -o out.parquet": "length:int64 log_likelihood:double nll:double log_partition:double",
    f"crf-score {FLAT} -o out.npy": "array:float64[60]",
    f"crf-score {FLAT} --marginals out.npy": "array:float32[734,9]",
    f"crf-score {FLAT} --grad-emissions out.npy": "array:float32[734,9]",
    f"crf-score {FLAT} --grad-transitions out.npy": "array:float64[11,9]",
    f"crf-decode test.parquet {MODEL} -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> pred:list<string> score:double"
    ),
    f"crf-decode test.parquet {MODEL} --confidence -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> pred:list<string> score:double"
        " probability:double entropy:double confidence:list<float>"
    ),
    f"crf-decode test.parquet {MODEL} --top-k 2 -o out.parquet": (
        "id:int64 domain:string tokens:list<string> sequence:int64 rank:int64 gold:list<string> pred:list<string>"
        " score:double"
    ),
    f"crf-decode test.parquet {MODEL} --top-k 2 --confidence -o out.parquet": (
        "id:int64 domain:string tokens:list<string> sequence:int64 rank:int64 gold:list<string> pred:list<string>"
        " score:double probability:double entropy:double confidence:list<float>"
    ),
    f"crf-decode test.parquet {MODEL} --marginals out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> marginals:list<list<float>>"
    ),
    f"crf-decode test.parquet {MODEL} --chunks out.parquet": (
        "sequence:int64 start:int64 end:int64 type:string text:string probability:double"
    ),
    f"crf-decode test.parquet {MODEL} --id id --chunks out.parquet": (
        "id:int64 sequence:int64 start:int64 end:int64 type:string text:string probability:double"
    ),
    f"crf-decode {FLAT} -o out.parquet": "gold:list<int64> pred:list<int64> score:double",
    f"crf-decode {FLAT} -o out.npy": "array:int64[734]",
    f"crf-decode {FLAT} --marginals out.npy": "array:float32[734,9]",
    f"crf-decode {FLAT} --tags tags.txt --chunks out.parquet": (
        "sequence:int64 start:int64 end:int64 type:string text:string probability:double"
    ),
    "einsum th,hk->tk hidden.parquet:hidden head.npy -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> result:list<list<float>>"
    ),
    "einsum th,hk->tk hidden.parquet:hidden head.npy --column scores --dtype float64 -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> scores:list<list<double>>"
    ),
    "einsum th,hk->tk hidden.parquet:hidden head.npy -o out.npy": "array:float32[734,9]",
    "einsum th,hk->tk hidden.parquet:hidden head.npy -o out.npz": "result:float32[734,9]",
    "einsum tk->t emissions.npy --lod lod.npy -o out.parquet": "result:list<float>",
    "einsum ij->ji head.npy -o out.parquet": "result:list<float>",
    "multi-dot hidden.parquet:hidden head.npy -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> result:list<list<float>>"
    ),
    "multi-dot hidden.parquet:hidden head.npy --column scores -o out.parquet": (
        "id:int64 domain:string tokens:list<string> gold:list<string> scores:list<list<float>>"
    ),
    f"{CHAIN} -o out.npy": "array:float32[4,2]",
    f"{CHAIN} --grad out.npz": "x0:float32[4,30] x1:float32[30,20] x2:float32[20,2]",
    f"{CHAIN} --tangents chain.npz --grad-grad out.npz": (
        "x0:float32[4,30] x1:float32[30,20] x2:float32[20,2] upstream:float32[4,2]"
    ),
}


def spelled(type):
    """Without the name of a list's items, which depends on the writer."""
    if pa.types.is_fixed_size_list(type):
        return f"{spelled(type.value_type)}[{type.list_size}]"
    if pa.types.is_list(type):
        return f"list<{spelled(type.value_type)}>"
    return f"dictionary<{type.value_type}>" if pa.types.is_dictionary(type) else str(type)


def columns_in(file):
    if file.endswith(".parquet"):
        return [f"{field.name}:{spelled(field.type)}" for field in pq.read_schema(file)]
    arrays = {"array": np.load(file)} if file.endswith(".npy") else dict(np.load(file))
    return [f"{name}:{array.dtype}[{','.join(map(str, array.shape))}]" for name, array in arrays.items()]


@pytest.mark.parametrize("line", COLUMNS)
def test_no_column_is_withdrawn_or_changes_type(cli, line):
    run = cli(line)
    assert run.status == 0, run.stderr
    found = columns_in(line.split()[-1])
    assert [column for column in COLUMNS[line].split() if column not in found] == []


def test_decoded_conll_is_token_gold_pred(cli):
    assert cli(f"crf-decode test.parquet {MODEL} -o out.conll").status == 0
    assert cli(f"crf-decode test.parquet {MODEL} -o out.parquet").status == 0
    rows = pq.read_table("out.parquet").to_pylist()
    expected = [list(token) for row in rows for token in zip(row["tokens"], row["gold"], row["pred"], strict=True)]
    assert [line.split() for line in Path("out.conll").read_text().splitlines() if line] == expected
