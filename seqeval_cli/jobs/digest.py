"""One hash of all that a shard's outputs depend on, but the files that are read for it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from seqeval_cli.jobs.job import Job
from seqeval_cli.jobs.plan import Plan


def settings_digest(job: Job[Any], plan: Plan, outputs: Iterable[str]) -> str:
    feeds = [
        [
            feed.form.name,
            [(wanted.role, wanted.name) for wanted in feed.wanted],
            dataclasses.replace(feed.options, batch_bytes=0, max_memory=None),
        ]
        for feed in plan.feeds
    ]
    padding = [plan.ignore_id, plan.ragged_padding, plan.padding_told]
    settings = [job.command, job, feeds, plan.tags, padding, sorted(outputs)]
    return hashlib.sha256(json.dumps(_spelled(settings), sort_keys=True).encode()).hexdigest()


def _spelled(value: Any) -> Any:
    """In JSON's types. An option that is off is left out, so that adding one does not outdate every record."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
        return {name: _spelled(one) for name, one in fields.items() if one is not None and one is not False}
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, Mapping):
        return {str(key): _spelled(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [_spelled(one) for one in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"--resume cannot compare settings of {type(value)}")
