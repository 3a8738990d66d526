"""Reading runs of small Parquet shards as one, and finding which of them an error is about."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from seqeval_cli.errors import Trouble
from seqeval_cli.files.shards import Shard
from seqeval_cli.files.storage import Bundle
from seqeval_cli.inputs.align import Aligner, Fragment
from seqeval_cli.inputs.plan import Plan

_MOST_SHARDS = 64


def _runs(plan: Plan) -> Iterator[list[Shard]]:
    # Beside another input, a warning may have to name the shard.
    alone = len(plan.streams) == 1 and not plan.leader.options.group_by
    room = plan.leader.options.batch_bytes // 4 if alone else 0
    run: list[Shard] = []
    size = 0
    for shard in plan.leader.shards:
        own = shard.size if 0 < shard.size <= room // 4 and shard.file.extension == ".parquet" else room + 1
        if run and (size + own > room or len(run) == _MOST_SHARDS or shard.partitions != run[0].partitions):
            yield run
            run, size = [], 0
        run.append(shard)
        size += own
    yield run


class Bundler:
    def __init__(self, aligner: Aligner) -> None:
        self._aligner = aligner
        self._bundled: dict[str, tuple[int, list[Shard]]] = {}  # by label: the first sequence, and the shards

    def runs(self) -> Iterator[tuple[int, Iterator[Fragment]]]:
        """The fragments of all shards, in runs of so many shards."""
        for run in _runs(self._aligner.plan):
            if len(run) > 1 and (fragments := self._together(run)) is not None:
                yield len(run), iter(fragments)
            else:
                yield from ((1, self._aligner.fragments(shard)) for shard in run)

    def _together(self, run: list[Shard]) -> list[Fragment] | None:
        first, file = self._aligner.next, run[0].file
        bundle = Bundle(file.path, file.label, tuple((shard.file.path, shard.size) for shard in run))
        try:
            fragments = list(self._aligner.fragments(replace(run[0], file=bundle)))
        except Trouble:
            self._aligner.next = first
            return None
        self._bundled[file.label] = first, run
        return fragments

    def suspects(self, trouble: Trouble) -> Iterator[Fragment]:
        """If the error names a bundle, that bundle's shards again, one by one."""
        first, run = self._bundled.get(trouble.file or "", (0, list[Shard]()))
        return _one_by_one(Aligner(self._aligner.plan, first), run) if run else iter(())


def _one_by_one(aligner: Aligner, shards: Sequence[Shard]) -> Iterator[Fragment]:
    for shard in shards:
        yield from aligner.fragments(shard)
