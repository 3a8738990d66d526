"""Many jobs over the same batches."""

from dataclasses import dataclass

import pyarrow.compute as pc
import pytest

from seqeval_cli.errors import listening, warn
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.sources import Finder
from seqeval_cli.inputs.align import Batches
from seqeval_cli.inputs.plan import Input, Inputs
from seqeval_cli.resources import Resources
from seqeval_cli.run.fold import passes
from seqeval_cli.run.job import Job


@dataclass
class Scaled(Job):
    factor: int

    def settings(self):
        return {}

    def nothing(self):
        return 0

    def result(self, total):
        return {}

    def working_bytes(self, batch):
        return 0

    def run(self, batch, device):
        warn("Said by every batch.")
        return self.factor * len(batch.columns["emissions"].values), {}


@pytest.mark.parametrize("source", ["whole.parquet", "shards"])
@pytest.mark.parametrize(("max_memory", "reads"), [(None, 1), (20_000, 3)])
def test_batches_are_read_once_if_they_fit(table, monkeypatch, source, max_memory, reads):
    resources, heard, begun = Resources(threads=2, max_memory=max_memory), [], []
    read = Batches._read
    monkeypatch.setattr(Batches, "_read", lambda self: begun.append(self) or read(self))
    batches = Batches.of(Inputs((Input("emissions", Kind.EMISSIONS, Finder().find(source)),)), resources)
    with listening(heard.append), passes(batches, resources) as fold_once:
        totals = [fold_once(Scaled(factor)) for factor in (1, 2, 3)]
    tokens = pc.sum(pc.list_value_length(table["emissions"])).as_py()
    assert totals == [tokens, 2 * tokens, 3 * tokens]
    assert max(map(begun.count, begun)) == reads
    assert heard == ["Said by every batch."]
