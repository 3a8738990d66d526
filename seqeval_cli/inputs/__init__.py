"""From sources to batches: the same sequences of every input, without their padding. Here, what a job asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from seqeval_cli.files.pieces import Kind, ReadOptions
from seqeval_cli.files.sources import Source
from seqeval_cli.sequences import IGNORED_ID


class Input(NamedTuple):
    """Something with a value for each token."""

    role: str  # its key in a batch and its name in messages: "gold", "pred", "baseline", "emissions", ...
    kind: Kind
    source: Source  # inputs that share one Source object are columns of one file
    tags: tuple[str, ...] | None = None  # names for its ids, where the file has none
    required: bool = True


@dataclass(frozen=True)
class Reading:
    """How inputs are cut into sequences, and which positions count: the options that the commands share."""

    lod: Source | None = None
    lengths: Source | None = None
    mask: Source | None = None
    no_padding: bool = False
    steps_first: bool = False
    ignore_ids: tuple[int, ...] = (IGNORED_ID,)
    ignore_tags: tuple[str, ...] = ()
    outside: tuple[str, ...] = ()
    scheme: str | None = None  # which says whether the name of an ignored id is a tag
    id: str | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Inputs:
    columns: tuple[Input, ...]  # outputs mirror the first that is not gold
    reading: Reading = field(default_factory=Reading)
    weights: Source | None = None  # becomes Batch.fields["weights"]
    by: str | None = None  # becomes Batch.fields["by"]; "shard" needs no column
    intents: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by role, the columns of its own source
    tokens: bool = False  # fill Batch.tokens, where an input has it
    carry: bool = False  # fill Batch.carried
    named: bool = False  # ids that nothing names are an error
    spans: bool = False  # gold and predictions may be spans
    text: bool = False  # fill Batch.text even if none is
    own_tokens: bool = False  # the inputs need not have the same tokens
    join: bool = False  # rows are paired by their ids, not by their order
    allow_missing: bool = False  # and a sequence may lack its prediction
    optional_keys: bool = False  # the columns of --group-by and --text may be meant for another job's input
    cuts_matter: bool = True  # where sequences end can change the result
    windows: bool | None = None  # rows are windows of documents; None in a command that cannot join them
    apart: bool = False  # small batches are not joined, so that each has its own pieces and selections
    tokens_source: Source | None = None  # a Python caller's tokens, as an Arrow list of strings
    text_source: Source | None = None  # and texts, as Arrow strings

    @property
    def without_prefixes(self) -> bool:
        """Whether chunks are cut from tags that are bare types."""
        return self.named and self.reading.scheme in ("plain", "token")
