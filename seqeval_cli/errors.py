"""The package's one error type and one warning type, and how their messages name an option."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_in_python = ContextVar("in Python", default=False)  # as opposed to on the command line
_in_config = ContextVar("in check's file", default=False)


class InputError(ValueError):
    """Something that the user can put right: what was found, and as `hint` what to do.

    The maths knows no files. It names the input by `role` ("gold", "pred", "emissions") and gives `sequence`
    and `token` within its batch; the job that called it turns those into a file and a place.
    """

    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        role: str | None = None,
        sequence: int | None = None,
        token: int | None = None,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint
        self.role, self.sequence, self.token = role, sequence, token
        self.file, self.line = file, line
        self.row: int | None = None  # the sequence's number within its own shard
        self.among_other_ids = False  # the rows about it have different ids in two inputs, which may be the cause

    @property
    def finding(self) -> str:
        """The message, led by its place."""
        own = "" if self.row in (None, self.sequence) else f" ({self.row} in this file)"
        sequence = None if self.sequence is None else f"{self.sequence}{own}"
        numbers = {"line": self.line, "sequence": sequence, "token": self.token}
        place = [self.file] if self.file else []
        place += [f"{word} {number}" for word, number in numbers.items() if number is not None]
        return f"{', '.join(place)}: {self.message}" if place else self.message

    def __str__(self) -> str:
        return f"{self.finding} {self.hint}".rstrip()


class Notice(UserWarning):
    """The input has a likely reading, which was taken, and another that the user may have meant."""


def stack_level() -> int:
    """The `stacklevel` at which the calling function's warning points to the user's own line."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (__package__, "contextlib"):
        frame, level = frame.f_back, level + 1
    return level


def _as_warning(message: str) -> None:
    warnings.warn(message, Notice, stacklevel=stack_level())


_listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=_as_warning)


def warn(message: str) -> None:
    _listener.get()(message)


class listening:
    """Send warnings to `listener`, each text once. Unlike `warnings.catch_warnings`, this is safe among threads."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        self._listener = listener
        self._heard: set[str] = set()

    def __enter__(self) -> None:
        self._token = _listener.set(self._once)

    def __exit__(self, *_: object) -> None:
        _listener.reset(self._token)

    def _once(self, message: str) -> None:
        if message not in self._heard:
            self._heard.add(message)
            self._listener(message)


class in_python(listening):
    """Word the messages that are made meanwhile for a Python caller, and pass on each warning once."""

    def __init__(self) -> None:
        self._listener, self._heard = _listener.get(), set()

    def __enter__(self) -> None:
        self._token, self._wording = _listener.set(self._once), _in_python.set(True)

    def __exit__(self, *_: object) -> None:
        _in_python.reset(self._wording)
        _listener.reset(self._token)


@contextmanager
def in_config() -> Iterator[None]:
    """Word the messages that are made meanwhile for someone who gives files, and options as the keys of TOML."""
    python, config = _in_python.set(False), _in_config.set(True)
    try:
        yield
    finally:
        _in_config.reset(config)
        _in_python.reset(python)


def _as_toml(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_as_toml(key)} = {_as_toml(item)}' for key, item in value.items())} }}"
    import json

    return json.dumps(value, ensure_ascii=False, default=str)


def option(name: str, value: object = None) -> str:
    """Spell an option, and perhaps its value, as the user would write it: `--scheme IOB2` or `scheme='IOB2'`.

    A switch has the value True. The spelling depends on who called, so a message must not be cached.
    """
    if _in_python.get():
        return f"{name}={'' if value is None else repr(value)}"
    if _in_config.get():
        return name.replace("_", "-") + ("" if value is None else f" = {_as_toml(value)}")
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag} {text if text and all(one.isalnum() or one in '-_.,:=/' for one in text) else repr(text)}"


def quoted(text: str) -> str:
    """Quote the start of a user's text for a message."""
    return repr(text if len(text) <= 40 else f"{text[:40]}…")


def called_from_python() -> bool:
    """Return True in a Python call. That may be one batch of an untrained model, so some doubts do not stop it."""
    return _in_python.get()


def worded(*, files: str, python: str = "") -> str:
    """Choose between advice for those who give files and advice for those who give Python values."""
    return python if _in_python.get() else files
