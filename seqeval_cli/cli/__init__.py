"""The commands: parse, call a job, print."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from seqeval_cli import __version__

COMMANDS = ("crf-score", "crf-decode", "chunk-eval", "einsum", "multi-dot", "compare")
_MATRIX_COMMANDS = ("einsum", "multi-dot")


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    from seqeval_cli.cli.failures import reporting_failures

    return reporting_failures(lambda: _dispatch(list(arguments) or ["--help"]))


def _dispatch(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print(f"seqeval-cli {__version__}")
        return 0
    import typer

    from seqeval_cli.cli.options import add_command

    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})

    @app.callback(epilog="Exit status: 0 fine, 1 a gate failed or the tensors differ, 2 trouble.")
    def overview(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Score, decode and evaluate the output of sequence taggers."""

    # Start-up is most of a small run, so only the command that was named is loaded.
    for name in [arguments[0]] if arguments[0] in COMMANDS else COMMANDS:
        add_command(app, name, importlib.import_module(f"seqeval_cli.cli.{name.replace('-', '_')}"))
    outcome = typer.main.get_command(app).main(arguments, "seqeval-cli", standalone_mode=False)
    if callable(outcome):  # run here, since Typer would turn some crashes into exit 1
        outcome = outcome()
    return int(outcome or 0)


class _WithoutPandas:
    """pyarrow imports pandas wherever it is installed, which takes longer than a small run."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("seqeval-cli runs without pandas", name=name)


def main() -> NoReturn:
    arguments = sys.argv[1:]
    gc.set_threshold(5_000)  # imports leave no garbage; any higher, and the footers of many shards pile up
    bytes(30 << 20)  # once glibc has freed so large a block, it keeps each batch's memory for the next
    if not any(word.startswith("--scheduler") for word in arguments):
        sys.meta_path.insert(0, _WithoutPandas)
    if not set(arguments[:1]) & set(_MATRIX_COMMANDS):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # batches have the threads, and BLAS's idle ones would spin
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # as an exception, so that partial files are removed
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(arguments)
    if "distributed" in sys.modules:
        sys.exit(status)
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)  # without waiting for a thread that Ctrl-C left inside a kernel
