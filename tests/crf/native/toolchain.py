"""Compiling C++ for the tests, plainly or under the sanitizers."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import seqeval_cli

PACKAGE = Path(seqeval_cli.__file__).parent
SOURCES = PACKAGE / "crf" / "kernels" / "native"
HERE = Path(__file__).parent
SANITIZED = os.environ.get("SEQEVAL_SANITIZED") == "1"  # in the process that test_sanitizers.py starts
_FLAGS = ["-std=c++17", "-shared", "-fPIC", "-O0", "-DALWAYS_INLINE=inline"]
_SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]


def missing(what):
    """Skip the test, unless this run was promised every tool."""
    refuse = pytest.fail if os.environ.get("SEQEVAL_REQUIRE_EVERYTHING") == "1" else pytest.skip
    refuse(f"needs {what}")


def compiler():
    return shutil.which("g++") or missing("g++")


def sanitizer_runtimes():
    """Python was built without them, so they must be loaded before it."""
    asked = ([compiler(), f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so"))
    paths = [subprocess.check_output(command, text=True).strip() for command in asked]
    return " ".join(paths) if all(map(os.path.isabs, paths)) else missing("AddressSanitizer")


@functools.cache
def library(folder, text, *options):
    """The shared library of this C++, built once for all the test processes that share `folder`."""
    flags = [*_FLAGS, *options, *(_SANITIZERS if SANITIZED else ())]
    built = folder / f"{hashlib.sha256(repr((text, flags)).encode()).hexdigest()}.so"
    if not built.exists():
        staged = built.with_suffix(f".{os.getpid()}")
        command = [compiler(), *flags, f"-I{SOURCES}", f"-I{HERE}", "-xc++", "-", "-o", staged]
        subprocess.run(command, input=text, text=True, check=True)
        staged.replace(built)
    return ctypes.CDLL(str(built))
