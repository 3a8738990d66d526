#!/usr/bin/env bash
# The whole check of --device cuda, on a machine with a GPU: the tests, the acceptance cases, the benchmark.
#
#     pip install -e '.[cuda13,dev]' torch pytorch-crf
#     benchmarks/check_cuda.sh [path/to/acceptance/check.py]
set -euo pipefail
acceptance=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
acceptance=${acceptance:-../shared/acceptance/check.py}

# Without a GPU the tests would skip, and seem to pass.
python -c "from seqeval_cli.devices import open_device; open_device('cuda')"
python -m pytest -q -n auto --maxprocesses 8 -k "cuda and not nvrtc"
if [[ $# -gt 0 || -f $acceptance ]]; then
    python "$acceptance" --device cuda
fi
python -m benchmarks.cuda
