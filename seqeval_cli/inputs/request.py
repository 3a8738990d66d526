"""What a job reads."""

from dataclasses import dataclass, field

from seqeval_cli.files.pieces import Kind, ReadOptions
from seqeval_cli.files.sources import Source


@dataclass(frozen=True)
class Input:
    """Something with a value for each token."""

    role: str  # its key in a batch and its name in messages: "gold", "pred", "baseline", "emissions", ...
    kind: Kind
    source: Source  # inputs that share one Source object are columns of one file
    tags: tuple[str, ...] | None = None  # names for its ids, where the file has none
    required: bool = True


@dataclass(frozen=True)
class Reading:
    """How inputs are cut into sequences: the options that the commands share."""

    lod: Source | None = None
    lengths: Source | None = None
    mask: Source | None = None
    no_padding: bool = False
    ignore_id: int = -100
    id: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Inputs:
    columns: tuple[Input, ...]  # outputs mirror the first that is not gold
    reading: Reading = field(default_factory=Reading)
    weights: Source | None = None  # becomes Batch.fields["weights"]
    by: str | None = None  # becomes Batch.fields["by"]
    text: bool = False  # fill Batch.text, where an input has it
    carry: bool = False  # fill Batch.carried
    named: bool = False  # ids that nothing names are an error
    growth: int = 1  # how many times larger the rows of a batch are than its input
