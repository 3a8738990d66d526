"""Run the installed package on the sample data, and fail unless all of its C++ was compiled (or with --plain, none).

A build that fails falls back to NumPy without a word, so every wheel is put through this.
"""

import json
import platform
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

MODULES = ("crf.kernels._simd", "chunks._counter", "chunks._numbering", "files.formats.conll._scanner")
DATA = Path(__file__).resolve().parent.parent / "sample_data"


def run(*arguments: str | Path) -> dict:
    command = [sys.executable, "-m", "seqeval_cli", *arguments, "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder))


compiled = "--plain" not in sys.argv
for name in MODULES:
    if compiled:
        import_module(f"seqeval_cli.{name}")
    elif find_spec(f"seqeval_cli.{name}"):
        sys.exit(f"{name} was compiled")

with tempfile.TemporaryDirectory() as folder:
    model = "--transitions", DATA / "transitions.npy", "--tags", DATA / "tags.txt"
    kernel = run("crf-decode", DATA / "test.parquet", *model, "-o", "pred.parquet")["kernel"]
    run("compare", "pred.parquet:pred", f"{DATA / 'test.conll'}:-1")
    run("chunk-eval", DATA / "test.conll", "--min", "f1=0.9", "--report", "report.html")
    run("check", DATA / "release.toml", "--report", "release.html")
print(f"Python {platform.python_version()} on {platform.machine()}: the kernel is {kernel}")
sys.exit((kernel != "numpy") != compiled)
