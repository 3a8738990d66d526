"""What a command must say in order to be streamed, threaded, sharded and resumed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from seqeval_cli.devices import Device
from seqeval_cli.files.outputs.rows import Rows
from seqeval_cli.inputs.batch import Batch
from seqeval_cli.inputs.plan import Plan


class Addable(Protocol):
    def __add__(self, later: Self) -> Self: ...


Total = TypeVar("Total", bound=Addable)


class Job(ABC, Generic[Total]):
    """What one batch comes to. It travels to Dask's workers, so it must pickle.

    A total is a dataclass of counts and sums, in types that msgspec can store (NumPy arrays too).
    """

    command: ClassVar[str]

    @abstractmethod
    def settings(self) -> Mapping[str, object]:
        """Return all that affects the result, which --resume compares."""

    @abstractmethod
    def nothing(self) -> Total:
        """Return the total of no sequences."""

    @abstractmethod
    def run(self, batch: Batch, device: Device) -> tuple[Total, dict[str, Rows]]:
        """Return a batch's total, and its rows for each output by name, even if there are none. On any thread."""

    @abstractmethod
    def result(self, total: Total) -> Mapping[str, object]:
        """Compute the figures from the total, and so each ratio only once."""

    def rows_of_empty(self, plan: Plan) -> Rows | None:
        """Return what a folder of outputs holds for a shard without sequences, if not a table with no rows."""
        return None

    def renumbered(self, total: Total, shift: int) -> Total:
        """Return the total as it would be, had its sequences been numbered from `shift` further on."""
        return total

    @property
    def numbers_rows(self) -> bool:
        """Whether an output has a `sequence` column, so that a shard must know how many came before it."""
        return False

    def uses_blas(self, device: Device) -> bool:
        """Return True to have BLAS held to one thread, since the batches have the threads."""
        return False

    def working_bytes(self, batch: Batch) -> int:
        """Estimate the most memory that `run` takes."""
        return 48 * batch.token_count
