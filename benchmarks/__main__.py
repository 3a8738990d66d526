"""python -m benchmarks [TOPIC ...] prints the tables of docs/internals/benchmarks.md."""

import subprocess
import sys

TOPICS = (
    "chunk_eval",
    "release",
    "spans",
    "exports",
    "replies",
    "diagnosis",
    "measures",
    "corpus_tools",
    "crf",
    "fit",
    "python_calls",
    "torch_layer",
    "kernels",
    "tensors",
    "files",
    "shards",
    "row_groups",
    "growth",
    "windows",
)
# Each topic has a process to itself, since the peers set thread counts and hold memory.
_RUN = "from benchmarks import harness, {0}; harness.print_table({0}.rows())"

for topic in sys.argv[1:] or TOPICS:
    if topic not in TOPICS:
        sys.exit(f"The topics are {', '.join(TOPICS)}.")
    print(f"\n## {topic}\n", flush=True)
    subprocess.run([sys.executable, "-c", _RUN.format(topic)], check=True)
