"""A request is a command's options, with the work that they ask for. Every front end builds the same one."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Generic, Self, TypeVar

from seqeval_cli.doubts import accepting
from seqeval_cli.files.pieces import ReadOptions, SpanStyle
from seqeval_cli.files.sources import Source
from seqeval_cli.inputs import Reading
from seqeval_cli.options.common import CommonOptions, Names, TagOptions, Target
from seqeval_cli.options.fields import SOURCES, TARGETS
from seqeval_cli.resources import Resources, Watcher, resources_for

Result = TypeVar("Result")


class Request(CommonOptions, ABC, Generic[Result]):
    """The base of every request. A command's own request inherits first from its options, and then from this."""

    def run(self, watcher: Watcher | None = None) -> Result:
        with accepting(self.accept):
            self.check()
            return self.compute(replace(self.resources, watcher=watcher))

    @abstractmethod
    def compute(self, resources: Resources) -> Result: ...

    def accepts(self, found: Result) -> bool:
        """Return False if what was computed is a failure in itself, whatever any gates say."""
        return True

    @property
    def labels(self) -> Sequence[str]:
        """The source that each result is of, where there is a result for each."""
        return [str(source) for source in getattr(self, self.result_for_each)] if self.result_for_each else [""]

    @cached_property
    def resources(self) -> Resources:
        device = self.device or os.environ.get("SEQEVAL_DEVICE") or "cpu"
        return resources_for(device, self.threads, self.max_memory, self.scheduler, self.resume)

    @cached_property
    def read_options(self) -> ReadOptions:
        return ReadOptions(group_by=tuple(self.group_by), encoding=self.encoding)

    @property
    def reading(self) -> Reading:
        return Reading(lod=self.lod, lengths=self.lengths, mask=self.mask, options=self.read_options)

    def settings(self) -> dict[str, object]:
        """Return the options that a resumed run must share with the run that it resumes, by name."""
        return self.affecting("score", "result")

    def detached(self) -> Self:
        """Return a copy that can travel to workers: it needs no file, and has only the labels of inputs and outputs."""
        return type(self)(**self._detached_fields())  # type: ignore[arg-type]

    def _detached_fields(self) -> dict[str, object]:
        given = {name: value for name, value in vars(self).items() if name in self.declared}
        files = [name for name, value in given.items() if value and self.declared[name].takes in (*SOURCES, *TARGETS)]
        files += [name for name, value in given.items() if isinstance(value, Source)]
        return given | {name: _label_only(given[name]) for name in files}


def _label_only(value: Source | Target | Sequence[Source]) -> object:
    if isinstance(value, Source):
        return Source(value.label, name=value.name)
    return Target(value.label, value.is_folder) if isinstance(value, Target) else list(map(_label_only, value))


def span_style(key: Sequence[str], type_first: bool) -> SpanStyle:
    """Return the way to read spans that --key and --type-first ask for."""
    pairs = (one.partition("=") for one in key)
    return SpanStyle(tuple((part, name) for part, _, name in pairs), type_first)


class TagRequest(TagOptions, Request[Result]):
    """The request of a command that reads tags."""

    @property
    def reading(self) -> Reading:
        outside, ignore_tags = tuple(self.outside), tuple(self.ignore_tag)
        return replace(
            super().reading,
            no_padding=self.no_padding,
            steps_first=self.steps_first,
            ignore_ids=tuple(self.ignore_id),
            ignore_tags=ignore_tags,
            outside=outside,
            scheme=self.scheme,
            id=self.id,
            options=replace(self.read_options, suffix=self.suffix, special=outside + ignore_tags),
        )

    @cached_property
    def names(self) -> dict[str, Names]:
        """The names that each option for tags gives, read from its file if it names one."""
        given = {name: getattr(self, name) for name, stated in self.declared.items() if stated.takes == "tags"}
        if not any(isinstance(one, str) for one in given.values()):
            return given
        from seqeval_cli.files.formats.tag_names import read_tag_names

        return {
            name: read_tag_names(one, self.encoding) if isinstance(one, str) else one for name, one in given.items()
        }

    @property
    def tag_names(self) -> Names:
        return self.names["tags"]

    def settings(self) -> dict[str, object]:
        return super().settings() | self.names

    def _detached_fields(self) -> dict[str, object]:
        return super()._detached_fields() | self.names
