"""The C++ under AddressSanitizer and UBSan: this folder's tests again, in a process that has loaded them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from crf.native.toolchain import sanitizer_runtimes

# Each K and type is a build of its own for the GPU, so a few stand for all.
_GPU = "hostile or (large and (long or 133 or 401) and (plain or spread)) or (choice and turn)"
SELECTIONS = {
    "cpu_kernels": "not (host_gpu or choice or counter or sanitizers or test_fit)",
    "gpu_kernels": f"(host_gpu or choice) and ({_GPU})",
    "chunk_counter": "test_counter",
}


@pytest.mark.slow
@pytest.mark.parametrize("part", SELECTIONS)
def test_sanitizers_find_nothing(part, tmp_path):
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")},
        "LD_PRELOAD": sanitizer_runtimes(),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little on its way out
        "SEQEVAL_SANITIZED": "1",
    }
    options = ["-qx", "--capture=sys", "-p", "no:cacheprovider", "--basetemp", tmp_path / "run"]
    command = [sys.executable, "-m", "pytest", *options, "-m", "", "-k", SELECTIONS[part], Path(__file__).parent]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-6000:]
