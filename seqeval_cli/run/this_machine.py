"""Parts on this machine's threads."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from seqeval_cli.files.outputs.rows import Writer
from seqeval_cli.inputs.plan import Plan
from seqeval_cli.inputs.streams import Form, Stream
from seqeval_cli.resources import Resources, available_memory
from seqeval_cli.run.job import Total
from seqeval_cli.run.tasks import Advance, Outcome, Part, Work, count_shards, run_part, usual_part_count
from seqeval_cli.run.threads import on_threads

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

    def part_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        """Within one part the files are read in order, and only the batches run side by side."""
        if writers or plan.flats or (plan.companions and not all(map(_is_quick_to_count, plan.streams))):
            return 1
        return min([usual_part_count(plan.leader.shards), *(len(stream.shards) for stream in plan.companions)])

    def count(self, streams: list[Stream]) -> Iterator[list[int]]:
        return self._stack.enter_context(closing(on_threads(count_shards, streams, self._threads)))

    def run(
        self, work: Work[Total], parts: list[Part], writers: Mapping[str, Writer], advance: Advance
    ) -> Iterator[Outcome[Total]]:
        outer = min(work.threads, len(parts))
        inner = replace(work, threads=work.threads // outer)

        def run_one(part: Part) -> Outcome[Total]:
            self._running.add(ended := threading.Event())
            try:
                return run_part(inner, part, writers, advance)
            finally:
                self._running.discard(ended)
                ended.set()

        return self._stack.enter_context(closing(on_threads(run_one, parts, outer, slack=outer)))

    def _wait(self, _: object, error: BaseException | None, __: object) -> None:
        """After an error the other parts stop at their next batch, and tidy up. Ctrl-C does not wait for that."""
        for ended in self._running.copy() if isinstance(error, Exception) else ():
            ended.wait()


def _is_quick_to_count(stream: Stream) -> bool:
    return stream.form is not Form.TABLE or all(shard.file.extension == ".parquet" for shard in stream.shards)
