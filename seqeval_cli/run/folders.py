"""Running a job shard by shard, for outputs that are folders with a file for each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqeval_cli.errors import InputError, listening, warn
from seqeval_cli.files.outputs import open_writer
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.pieces import ReadOptions
from seqeval_cli.files.sources import UNFINISHED, Shard
from seqeval_cli.files.storage import File
from seqeval_cli.files.uris import joined
from seqeval_cli.inputs.align import Aligner
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Stream
from seqeval_cli.records import headed, json_line
from seqeval_cli.run.job import Total
from seqeval_cli.run.resume import Ledger
from seqeval_cli.run.tasks import Advance, Outcome, Task, Work


@dataclass(frozen=True)
class FolderWork(Work[Total]):
    folders: Mapping[str, Folder]
    digest: str  # of the settings
    divisible: bool  # work can start at any shard
    resume: bool

    @property
    def written_paths(self) -> list[str]:
        return [joined(folder.path, UNFINISHED) for folder in self.folders.values()]

    def write_empty(self, shards: Sequence[Shard], empty: list[tuple[Task, int]]) -> None:
        """Shards without sequences borrow a neighbour's columns, so that the folder reads as one table."""
        unwritten = {task.shards[0].relative for task, _ in empty}
        written = [shard for shard in shards if shard.relative not in unwritten]
        ledger, patterns = self._ledger(), dict[tuple[str, str], Rows | None]()
        for task, first in empty:
            with self._opened(task.shards[0]) as (staged, writers):
                for name, writer in writers.items():
                    if (key := (name, staged[name].target.extension)) not in patterns:
                        patterns[key] = _no_rows(self.folders[name], written, key[1], task.plan)
                    if rows := self.job.rows_of_empty(task.plan) or patterns[key]:
                        writer.write(rows)
                read, nothing = ledger.sealed_inputs(task, first) if self.divisible else [], Outcome(self.job.nothing())
                self._write_results(task, nothing.total, staged, writers)
                ledger.commit(task.shards[0], staged, writers, ledger.record(read, first, nothing, []))

    def _run_shards(self, task: Task, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
        plan = task.plan
        # Other inputs are walked once for the whole task, since a text file cannot be entered in the middle.
        shared = Aligner(plan, plan.first) if plan.companions or not self.divisible else None
        outcome, ledger = Outcome(self.job.nothing()), self._ledger()
        for index in range(len(task.shards)):
            own, first = task.between(index, index + 1), plan.first + outcome.sequences
            if self.resume and (record := ledger.finished(own, first)):
                if shared:
                    shared.skip(record.sequences)
                for notice in record.notices:
                    warn(notice)
                outcome.add(Outcome(record.total, record.sequences, record.tokens))
            else:
                aligner = shared or Aligner(own.plan, first)
                outcome.add(self._write_shard(own, aligner, ledger, writers, advance, whole=not shared))
            advance(1, 0, 0)
        if shared and plan.last:
            shared.finish()
        return outcome

    def _write_shard(
        self, task: Task, aligner: Aligner, ledger: Ledger, writers: Mapping[str, Writer], advance: Advance, whole: bool
    ) -> Outcome[Total]:
        """`task` has one shard. If `whole`, nothing of the aligner's inputs may be left after it."""
        (shard,), first, notices = task.shards, aligner.next, list[str]()
        read = ledger.sealed_inputs(task, first) if self.divisible else []
        with self._opened(shard) as (staged, own):
            with listening(notices.append):
                outcome = self._run_batches(aligner.batches(shard), {**writers, **own}, advance)
            if whole:
                aligner.finish()
            if own and not outcome.sequences:
                outcome.unwritten.append((task, first))  # only the other shards can tell its columns
            else:
                self._write_results(task, outcome.total, staged, own)
                ledger.commit(shard, staged, own, ledger.record(read, first, outcome, notices))
        for notice in notices:
            warn(notice)
        return outcome

    def _ledger(self) -> Ledger:
        return Ledger(self.folders, self.digest, self.job)

    @contextmanager
    def _opened(self, shard: Shard) -> Iterator[tuple[dict[str, Staged], dict[str, Writer]]]:
        """The shard's file in each folder, and a writer for those that take rows."""
        with ExitStack() as stack:
            staged = {name: stack.enter_context(folder.stage(shard)) for name, folder in self.folders.items()}
            formats = {name: folder.formats for name, folder in self.folders.items() if folder.formats}
            yield staged, {name: stack.enter_context(open_writer(staged[name], own)) for name, own in formats.items()}

    def _write_results(self, task: Task, total: Any, staged: Mapping[str, Staged], rows: Mapping[str, Writer]) -> None:
        """A folder that takes no rows takes the shard's own result."""
        for name in staged.keys() - rows.keys():
            plan = task.plan
            inputs = {
                wanted.role: task.shards[0].file.label if stream is plan.leader else str(stream.source)
                for stream in plan.streams
                for wanted in stream.wanted
                if wanted.role in plan.kinds
            }
            with listening(lambda _: None):  # what is worth a warning in the whole is none in one shard
                figures = self.job.result(total)
            staged[name].write(json_line(headed(self.job.command, self.device, inputs, figures)).encode())


def require_own_shards(plan: Plan, divisible: bool) -> None:
    """Outputs are named after the leader's shards, which must not be those of --lod or --lengths alone."""

    def names(stream: Stream) -> list[str]:
        return [shard.relative for shard in stream.shards]

    if plan.leader.role not in plan.kinds and not (divisible and names(plan.leader) in map(names, plan.flats)):
        hint = "Write one file, or give --lod or --lengths a shard of the same name for each."
        raise InputError("An output for each shard needs shards that know their sequences.", hint)


def _no_rows(folder: Folder, written: list[Shard], extension: str, plan: Plan) -> Rows | None:
    if extension not in (".parquet", ".arrow", ".feather", ".csv", ".npy"):
        return None
    files = (File(folder.path_for(shard), folder.name_for(shard)) for shard in written)
    if (neighbour := next((file for file in files if file.extension == extension), None)) is None:
        return Rows({}) if extension not in (".csv", ".npy") else None
    if extension == ".npy":
        from seqeval_cli.files.formats.arrays import open_array

        array = open_array(neighbour, None)
        mirrored = next(stream for stream in plan.streams if next(iter(plan.kinds)) in stream.roles)
        shape = list(array.shape)
        shape[int(mirrored.steps_first and len(shape) > 1)] = 0  # the axis of the sequences
        return Rows({"values": np.empty(shape, array.dtype)}, "values")
    import pyarrow as pa

    from seqeval_cli.files.formats import open_table

    table = open_table(neighbour, ReadOptions())
    schema = pa.schema(dict.fromkeys(table.columns, pa.string())) if extension == ".csv" else table.schema
    return Rows({}, carried=schema.empty_table())
