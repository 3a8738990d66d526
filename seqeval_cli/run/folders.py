"""Running a job shard by shard, for outputs that are folders with a file for each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from seqeval_cli.errors import InputError, listening, option, warn
from seqeval_cli.files.formats import Format
from seqeval_cli.files.outputs import writer_for
from seqeval_cli.files.outputs.rows import Rows, Writer
from seqeval_cli.files.outputs.staging import Staged
from seqeval_cli.files.outputs.targets import Folder
from seqeval_cli.files.sources import UNFINISHED, Shard
from seqeval_cli.files.uris import joined
from seqeval_cli.inputs.align import Aligner
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Stream
from seqeval_cli.records import headed, json_line
from seqeval_cli.run.job import Total
from seqeval_cli.run.resume import ShardRecords
from seqeval_cli.run.tasks import Advance, Outcome, Task, Work


@dataclass(frozen=True)
class FolderWork(Work[Total]):
    """Runs a task one shard at a time, and skips those that are finished if it is to `resume`."""

    folders: Mapping[str, Folder]
    digest: str  # of the settings
    divisible: bool  # work can start at any shard
    resume: bool

    @property
    def written_paths(self) -> list[str]:
        return [joined(folder.path, UNFINISHED) for folder in self.folders.values()]

    def write_empty(self, shards: Sequence[Shard], empty: list[tuple[Task, int, Outcome[Total]]]) -> None:
        """Write the shards without sequences. They borrow a neighbour's columns, so the folder reads as one table."""
        unwritten = {task.shards[0].relative for task, *_ in empty}
        written = [shard for shard in shards if shard.relative not in unwritten]
        records = self._records()
        borrowed: dict[tuple[str, Format], Rows | None] = {}
        for task, first, outcome in empty:
            (shard,), plan = task.shards, task.plan
            mirrored = next(stream for stream in plan.streams if next(iter(plan.kinds)) in stream.roles)
            with self._opened(shard) as (staged, writers):
                for name, writer in writers.items():
                    format = self.folders[name].format_for(shard)
                    if (name, format) not in borrowed:
                        borrowed[name, format] = self.folders[name].no_rows(format, written, mirrored.steps_first)
                    if rows := self.job.rows_of_empty(plan) or borrowed[name, format]:
                        writer.write(rows)
                read = records.fingerprints(task, first) if self.divisible else []
                self._write_results(task, outcome, staged, writers)
                records.commit(shard, staged, writers, records.record(read, first, outcome, []))

    def _run_shards(self, task: Task, writers: Mapping[str, Writer], advance: Advance) -> Outcome[Total]:
        plan = task.plan
        # Other inputs are walked once for the whole task, since a text file cannot be entered in the middle.
        shared = Aligner(plan, plan.first) if plan.companions or not self.divisible else None
        outcome, records = Outcome(self.job.nothing()), self._records()
        for index in range(len(task.shards)):
            own, first = task.between(index, index + 1), plan.first + outcome.sequences
            if self.resume and (record := records.finished(own, first)):
                if shared:
                    shared.skip(record.sequences)
                for message in record.warnings:
                    warn(message)
                outcome.add(record.outcome())
            else:
                aligner = shared or Aligner(own.plan, first)
                outcome.add(self._write_shard(own, aligner, records, writers, advance, whole=not shared))
            advance(1, 0, 0)
        if shared and plan.last:
            shared.finish()
        return outcome

    def _write_shard(
        self,
        task: Task,
        aligner: Aligner,
        records: ShardRecords[Total],
        writers: Mapping[str, Writer],
        advance: Advance,
        whole: bool,
    ) -> Outcome[Total]:
        """Run a task of one shard. If `whole`, nothing of the aligner's inputs may be left after it."""
        (shard,), first, warnings = task.shards, aligner.next, list[str]()
        read = records.fingerprints(task, first) if self.divisible else []
        with self._opened(shard) as (staged, own):
            with listening(warnings.append):
                outcome = self._run_batches(aligner.batches(shard), {**writers, **own}, advance)
            if whole:
                aligner.finish()
            if own and not outcome.counted:
                # Only the other shards can tell its columns.
                outcome = replace(outcome, unwritten=[(task, first, outcome)])
            else:
                self._write_results(task, outcome, staged, own)
                records.commit(shard, staged, own, records.record(read, first, outcome, warnings))
        for message in warnings:
            warn(message)
        return outcome

    def _records(self) -> ShardRecords[Total]:
        return ShardRecords(self.folders, self.digest, self.job)

    @contextmanager
    def _opened(self, shard: Shard) -> Iterator[tuple[dict[str, Staged], dict[str, Writer]]]:
        """Stage the shard's file in each folder, with a writer for those that take rows."""
        with ExitStack() as stack:
            staged = {name: stack.enter_context(folder.stage(shard)) for name, folder in self.folders.items()}
            with_rows = [name for name, folder in self.folders.items() if folder.formats]
            yield staged, {name: stack.enter_context(writer_for(staged[name])) for name in with_rows}

    def _write_results(
        self, task: Task, outcome: Outcome[Total], staged: Mapping[str, Staged], rows: Mapping[str, Writer]
    ) -> None:
        """Write the shard's own result to each folder that takes no rows."""
        for name in staged.keys() - rows.keys():
            plan = task.plan
            inputs = {
                wanted.role: task.shards[0].file.label if stream is plan.leader else str(stream.source)
                for stream in plan.streams
                for wanted in stream.wanted
                if wanted.role in plan.kinds
            }
            with listening(lambda _: None):  # what is worth a warning in the whole is none in one shard
                figures = self.job.result(outcome.total)
            if outcome.skipped is not None:
                figures = {**figures, "skipped": outcome.skipped}
            staged[name].write(json_line(headed(self.job.command, self.device, inputs, figures)).encode())


def require_own_shards(plan: Plan, divisible: bool) -> None:
    """Outputs are named after the leader's shards, which must not be those of --lod or --lengths alone."""

    def names(stream: Stream) -> list[str]:
        return [shard.relative for shard in stream.shards]

    if plan.leader.role not in plan.kinds and not (divisible and names(plan.leader) in map(names, plan.flats)):
        hint = f"Write one file, or give {option('lod')} or {option('lengths')} a shard of the same name for each."
        raise InputError("An output for each shard needs shards that know their sequences.", hint)
