"""The one place where anything that goes wrong becomes a message and an exit status."""

import os
import sys
from collections.abc import Callable

from seqeval_cli.errors import Trouble, listening
from seqeval_cli.reports.sections import inert

TROUBLE, INTERRUPTED = 2, 130


def say(kind: str, message: str, hint: str = "") -> None:
    text = f"{kind}: {inert(message)}\n"
    if hint:
        text += "".join(f"{'':{len(kind) + 2}}{inert(line)}\n" for line in hint.split("\n"))
    sys.stderr.write(text)


def reporting_failures(command: Callable[[], int]) -> int:
    try:
        with listening(lambda message: say("warning", message)):
            return command()
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit as request:  # Typer's own exit 1 must not pass for a failed gate
        return request.code if isinstance(request.code, int) and request.code != 1 else TROUBLE
    except Trouble as trouble:
        say("error", trouble.finding, trouble.hint)
    except MemoryError:
        say("error", "Out of memory.", "Use fewer --threads, or set --max-memory.")
    except OSError as error:
        say("error", f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else str(error))
    except Exception as error:
        if hasattr(error, "format_message"):  # a usage error, from whichever Click this Typer brings
            command_path = getattr(getattr(error, "ctx", None), "command_path", "seqeval-cli")
            say("error", error.format_message(), f"See {command_path} --help.")
        elif os.environ.get("SEQEVAL_DEBUG"):
            import traceback

            traceback.print_exc()
        else:
            say(
                "error",
                f"{type(error).__name__}: {error}",
                "This is a bug in seqeval-cli. SEQEVAL_DEBUG=1 shows where.",
            )
    return TROUBLE
