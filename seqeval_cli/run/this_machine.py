"""Tasks on this machine's threads."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Form, Stream
from seqeval_cli.resources import Resources, available_memory, on_threads
from seqeval_cli.run.job import Total
from seqeval_cli.run.tasks import Advance, Outcome, Task, Work, count_shards, usual_task_count

_GPU_THREADS = 3  # one copies in, one computes, one copies out


def affordable_threads(resources: Resources) -> int:
    threads = min(resources.threads, _GPU_THREADS) if resources.device.kind == "cuda" else resources.threads
    if resources.max_memory is None and threads <= 4:
        return threads
    return max(1, min(threads, (resources.max_memory or available_memory()) // (16 * resources.batch_bytes)))


class ThisMachine:
    def __init__(self, work: Work[Any], plan: Plan, resources: Resources, stack: ExitStack) -> None:
        self._threads, self._stack = work.threads, stack
        self._running: set[threading.Event] = set()
        if any(stream.form is Form.TABLE and stream.source.values is None for stream in plan.streams):
            import pyarrow

            pyarrow.set_cpu_count(resources.threads)
        if work.job.uses_blas(work.device):
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1, user_api="blas"))
        stack.push(self._wait)

    def task_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        """Within one task the files are read in order, and only the batches run side by side."""
        if writers or plan.flats or (plan.companions and not all(map(_is_quick_to_count, plan.streams))):
            return 1
        return min([usual_task_count(plan.leader.shards), *(len(stream.shards) for stream in plan.companions)])

    def count(self, streams: list[Stream]) -> Iterator[list[int]]:
        return self._stack.enter_context(closing(on_threads(count_shards, streams, self._threads)))

    def run(
        self, work: Work[Total], tasks: list[Task], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        outer = min(work.threads, len(tasks))
        inner = replace(work, threads=work.threads // outer)

        def run_one(task: Task) -> Outcome[Total]:
            self._running.add(ended := threading.Event())
            try:
                return inner.run(task, writers, advance)
            finally:
                self._running.discard(ended)
                ended.set()

        return self._stack.enter_context(closing(on_threads(run_one, tasks, outer, slack=outer)))

    def _wait(self, _: object, error: BaseException | None, __: object) -> None:
        """After an error the other tasks stop at their next batch, and tidy up. Ctrl-C does not wait for that."""
        for ended in self._running.copy() if isinstance(error, Exception) else ():
            ended.wait()


def _is_quick_to_count(stream: Stream) -> bool:
    return stream.form is not Form.TABLE or all(shard.file.extension == ".parquet" for shard in stream.shards)
