"""What a command must say in order to be streamed, threaded, sharded and resumed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

from seqeval_cli.devices import Device
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import Plan


class Addable(Protocol):
    def __add__(self, later: Self) -> Self: ...


Total = TypeVar("Total", bound=Addable)


class Job(ABC, Generic[Total]):
    """What one batch comes to. It travels to Dask's workers, so it must pickle.

    A total is a dataclass of counts and sums, in types that msgspec can store (NumPy arrays too). Its field names are
    stored in resume records, so they never change, and a new field has a default.
    """

    command: ClassVar[str]

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that affects the result, which --resume compares. Released keys never change.

        An entry that is None or False is left out, so that a new option that is off outdates no record.
        """

    @abstractmethod
    def nothing(self) -> Total:
        """The total of no sequences."""

    @abstractmethod
    def run(self, batch: Batch, device: Device) -> tuple[Total, dict[str, Rows]]:
        """A batch's total, and its rows for each output by name, even where there are none. On any thread."""

    @abstractmethod
    def result(self, total: Total) -> Mapping[str, Any]:
        """The figures. Ratios are computed here, once."""

    def rows_of_empty(self, plan: Plan) -> Rows | None:
        """For a folder of outputs, from the plan of one shard that has no sequences. Most jobs write nothing."""
        return None

    def renumbered(self, total: Total, shift: int) -> Total:
        """The total, had its sequences been numbered from `shift` further on."""
        return total

    @property
    def numbers_rows(self) -> bool:
        """Whether an output has a `sequence` column, so that a shard must know how many came before it."""
        return False

    def uses_blas(self, device: Device) -> bool:
        """If so, BLAS is held to one thread, since batches have the threads."""
        return False

    def working_bytes(self, batch: Batch) -> int:
        """An upper estimate of the memory that `run` takes."""
        return 48 * batch.token_count
