"""The command line: parse it, run it, and turn whatever goes wrong into a message and an exit status."""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from seqeval_cli import __version__
from seqeval_cli.cli.streams import secure_streams, to_stdout
from seqeval_cli.errors import InputError, listening
from seqeval_cli.files.uris import concealed
from seqeval_cli.reports.sections import message

_MATRIX_COMMANDS = ("einsum", "multi-dot")
EXIT_FAILED, EXIT_ERROR, EXIT_INTERRUPTED = 1, 2, 130


def run(arguments: Sequence[str], loaded: Callable[[], None] = lambda: None) -> int:
    """Run a command line, and return its exit status. `loaded` is called once the command's code is imported."""

    def say(kind: str, text: str, hint: str = "") -> None:
        sys.stderr.write(message(kind, concealed(text, arguments), concealed(hint, arguments)))

    try:
        with listening(lambda text: say("warning", text)):
            return _dispatch(list(arguments) or ["--help"], loaded)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except SystemExit as stop:  # Typer's own exit 1 must not pass for a failed gate
        return stop.code if isinstance(stop.code, int) and stop.code != EXIT_FAILED else EXIT_ERROR
    except InputError as error:
        say("error", error.finding, (error.hint + _glob_hint(arguments) * (error.sequence is not None)).lstrip())
    except MemoryError:
        say("error", "Out of memory.", "Use fewer --threads, or set --max-memory.")
    except OSError as error:
        say("error", f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        if hasattr(error, "format_message"):  # a usage error, from whichever Click this Typer brings
            command_path = getattr(getattr(error, "ctx", None), "command_path", "seqeval-cli")
            say("error", error.format_message(), f"See {command_path} --help.{_glob_hint(arguments)}")
        elif os.environ.get("SEQEVAL_DEBUG"):
            import traceback

            sys.stderr.write(concealed(traceback.format_exc(), arguments))
        else:
            say(
                "error",
                f"{type(error).__name__}: {error}",
                "This is a bug in seqeval-cli. SEQEVAL_DEBUG=1 shows where.",
            )
    return EXIT_ERROR


def _glob_hint(arguments: Sequence[str]) -> str:
    """A shell turns an unquoted glob into several sources, whose names differ only in their numbers."""
    sources = {one for one in arguments[1:3] if os.path.isfile(one)}
    if len(sources) == 2 and len({re.sub("[0-9]+", "0", one) for one in sources}) == 1:
        return " If the files are shards of one input, give their folder, or put the glob in quotes."
    return ""


def _dispatch(arguments: list[str], loaded: Callable[[], None]) -> int:
    if sys.stdout is None:
        raise InputError("The result cannot be printed: stdout is closed.", "To discard it, write >/dev/null.")
    if arguments == ["--version"]:
        to_stdout([f"seqeval-cli {__version__}\n"])
        return 0
    from seqeval_cli.cli.parsing import parse

    if isinstance(parsed := parse(arguments), int):
        return parsed
    from seqeval_cli.cli.printing import evaluate_and_print
    from seqeval_cli.options import COMMANDS

    COMMANDS[parsed[0]].load("request")
    loaded()
    return 0 if evaluate_and_print(*parsed) else EXIT_FAILED  # outside Typer, which turns some crashes into exit 1


class _WithoutPandas:
    """pyarrow imports pandas wherever it is installed, which takes longer than a small run."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("seqeval-cli runs without pandas", name=name)


def _collect_garbage_from_here() -> None:
    gc.freeze()  # what is imported stays, and need not be searched again and again
    gc.set_threshold(5_000)  # any higher, and the footers of many shards pile up
    gc.enable()


def main() -> NoReturn:
    arguments = sys.argv[1:]
    gc.disable()  # imports leave no garbage, and looking for it would take a tenth of a small run
    bytes(30 << 20)  # once glibc has freed so large a block, it keeps each batch's memory for the next
    if not any(word.startswith("--scheduler") for word in arguments):
        sys.meta_path.insert(0, _WithoutPandas)
    if not set(arguments[:1]) & set(_MATRIX_COMMANDS):
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # batches have the threads, and BLAS's idle ones would spin
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # as an exception, so that partial files are removed
    secure_streams()
    status = run(arguments, _collect_garbage_from_here)
    if "distributed" in sys.modules:
        sys.exit(status)
    try:
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        os._exit(status)  # without waiting for a thread that Ctrl-C left inside a kernel
