"""Parts on this machine's threads."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from seqeval_cli.files.writers.rows import Writer
from seqeval_cli.jobs.feeds import Feed, Form
from seqeval_cli.jobs.job import Total
from seqeval_cli.jobs.partition import Part, count_shards, usual_part_count
from seqeval_cli.jobs.parts import Advance, Outcome, Work, run_part
from seqeval_cli.jobs.plan import Plan
from seqeval_cli.jobs.settings import Settings, available_memory
from seqeval_cli.jobs.threads import on_threads

_GPU_THREADS = 3  # one copies in, one computes, one copies out


def affordable_threads(settings: Settings) -> int:
    threads = min(settings.threads, _GPU_THREADS) if settings.device.kind == "cuda" else settings.threads
    if settings.max_memory is None and threads <= 4:
        return threads
    return max(1, min(threads, (settings.max_memory or available_memory()) // (16 * settings.batch_bytes)))


class ThisMachine:
    def __init__(self, work: Work[Any], plan: Plan, settings: Settings, stack: ExitStack) -> None:
        self._threads, self._stack = work.threads, stack
        self._running: set[threading.Event] = set()
        if any(feed.form is Form.TABLE and feed.source.values is None for feed in plan.feeds):
            import pyarrow

            pyarrow.set_cpu_count(settings.threads)
        if work.job.uses_blas(work.device):
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1, user_api="blas"))
        stack.push(self._wait)

    def part_count(self, plan: Plan, writers: Mapping[str, Writer]) -> int:
        """Within one part the files are read in order, and only the batches run side by side."""
        if writers or plan.flats or (plan.companions and not all(map(_is_quick_to_count, plan.feeds))):
            return 1
        return min([usual_part_count(plan.leader.shards), *(len(feed.shards) for feed in plan.companions)])

    def count(self, feeds: list[Feed]) -> Iterator[list[int]]:
        return self._stack.enter_context(closing(on_threads(count_shards, feeds, self._threads)))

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


def _is_quick_to_count(feed: Feed) -> bool:
    return feed.form is not Form.TABLE or all(shard.file.extension == ".parquet" for shard in feed.shards)
