"""What every command's request has. The command line and the Python function both build it, so they cannot drift."""

import codecs
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar

from seqeval_cli.errors import InputError
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import IGNORED_ID, Reading
from seqeval_cli.resources import Resources, Watcher, resources_for

if TYPE_CHECKING:
    from seqeval_cli.files.outputs.rows import Writer
    from seqeval_cli.files.outputs.targets import Folder

Result = TypeVar("Result")
Names: TypeAlias = tuple[str, ...] | None  # of tags, by id


@dataclass(frozen=True)
class Target:
    """Where an output goes: a path on the command line, and memory in Python."""

    label: str
    is_folder: bool = False

    def open(self, formats: tuple[str, ...]) -> "Writer | Folder":
        """Before the work, so that an output that cannot be written costs none."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Request(ABC, Generic[Result]):
    """A field for each option, named as it is and with its default."""

    lod: Source | None = None
    lengths: Source | None = None
    mask: Source | None = None
    group_by: Sequence[str] = ()
    encoding: str = "utf-8"
    device: str | None = None  # None: SEQEVAL_DEVICE, or else cpu
    threads: int | None = None
    max_memory: str | None = None
    scheduler: str | None = None
    resume: bool = False
    json_only: bool = False  # no table will be drawn, so what only tables show need not be computed

    def run(self, watcher: Watcher | None = None) -> Result:
        resources = replace(self.resources, resume=self.resume, watcher=watcher)
        self.check()
        return self.compute(resources)

    def check(self) -> None:
        """Refuse options that contradict each other, and warn of those that do nothing."""

    @abstractmethod
    def compute(self, resources: Resources) -> Result: ...

    @cached_property
    def resources(self) -> Resources:
        device = (os.environ.get("SEQEVAL_DEVICE") or "cpu") if self.device is None else self.device
        return resources_for(device, self.threads, self.max_memory, self.scheduler)

    @cached_property
    def read_options(self) -> ReadOptions:
        try:
            b"".decode(self.encoding), "x".encode(self.encoding)
        except (LookupError, ValueError) as error:
            hint = "Try utf-8, latin-1 or utf-16."
            raise InputError(f"--encoding {self.encoding} is not a text encoding.", hint) from error
        return ReadOptions(group_by=tuple(self.group_by), encoding=codecs.lookup(self.encoding).name)

    @property
    def reading(self) -> Reading:
        return Reading(lod=self.lod, lengths=self.lengths, mask=self.mask, options=self.read_options)

    def detached(self) -> Self:
        """For a job, which travels to workers: the same options, with only the labels of sources and targets."""
        return replace(self, **{field.name: _detached(getattr(self, field.name)) for field in fields(self)})


def _each_once(given: Any, kind: Callable[[Any], Any]) -> tuple[Any, ...]:
    """A repeatable option in one spelling, so that equal settings have equal signatures."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(sorted(set(map(kind, given if several else [given]))))


def _detached(value: Any) -> Any:
    if isinstance(value, Source):
        return Source(value.label, name=value.name)
    if isinstance(value, Target):
        return Target(value.label, value.is_folder)
    return [_detached(one) for one in value] if isinstance(value, list) else value


@dataclass(frozen=True, kw_only=True)
class TagRequest(Request[Result]):
    """Of a command that reads tags."""

    tags: str | Names = None
    scheme: str | None = None
    suffix: bool = False
    outside: Sequence[str] | str = ()
    ignore_tag: Sequence[str] | str = ()
    ignore_id: Sequence[int] | int = IGNORED_ID
    steps_first: bool = False
    no_padding: bool = False
    id: str | None = None

    @property
    def reading(self) -> Reading:
        outside, ignore_tags = _each_once(self.outside, str), _each_once(self.ignore_tag, str)
        if both := set(outside) & set(ignore_tags):
            raise InputError(f"--outside and --ignore-tag both name {min(both)!r}.", "Give it to one of them.")
        return replace(
            super().reading,
            no_padding=self.no_padding,
            steps_first=self.steps_first,
            ignore_ids=self.ignore_ids,
            ignore_tags=ignore_tags,
            outside=outside,
            scheme=self.scheme,
            id=self.id,
            options=replace(self.read_options, suffix=self.suffix, special=outside + ignore_tags),
        )

    @property
    def ignore_ids(self) -> tuple[int, ...]:
        return _each_once(self.ignore_id, operator.index) or (IGNORED_ID,)

    @property
    def reading_settings(self) -> dict[str, str]:
        """For a signature: those that change a score, of the options that its first release did not show."""
        reading = self.reading
        settings = {
            "outside": ",".join(reading.outside),
            "ignore-tag": ",".join(reading.ignore_tags),
            "steps-first": "yes" * self.steps_first,
            "mask": "yes" * (self.mask is not None),
        }
        return {key: value for key, value in settings.items() if value}

    @cached_property
    def tag_names(self) -> Names:
        return self.names_in(self.tags)

    def names_in(self, tags: str | Names) -> Names:
        """From whatever --tags takes."""
        if not isinstance(tags, str):
            return tags
        from seqeval_cli.files.formats.tag_names import read_tag_names

        return read_tag_names(tags, self.read_options.encoding)
