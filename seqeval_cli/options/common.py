"""The options that every command has, and those of every command that reads tags."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from seqeval_cli.doubts import DOUBTS
from seqeval_cli.errors import InputError, option
from seqeval_cli.options.fields import Options, Panel, choice, integer, source, switch, text, words

if TYPE_CHECKING:
    from seqeval_cli.files.formats import Format
    from seqeval_cli.files.outputs.rows import Writer
    from seqeval_cli.files.outputs.targets import Folder
    from seqeval_cli.files.sources import Source

Names: TypeAlias = tuple[str, ...] | None  # of tags, by id

INPUT, OUTPUT, GATES, RUNNING = Panel.INPUT, Panel.OUTPUT, Panel.GATES, Panel.RUNNING
FORMATS = ("table", "json", "markdown")
PREFIXED_SCHEMES = "IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO"
MAX_THREADS = 1024


@dataclass(frozen=True)
class Target:
    """Where an output goes: a path on the command line, and memory in Python."""

    label: str
    is_folder: bool = False

    def open(self, formats: tuple[Format, ...]) -> Writer | Folder:
        """Open it before the work, so that an output that cannot be written costs none."""
        raise NotImplementedError


def scheme_spelling(given: str) -> str:
    from seqeval_cli.chunks.schemes import scheme_name

    return scheme_name(given)


def _encoding_spelling(given: str) -> str:
    import codecs

    try:
        b"".decode(given), "x".encode(given)
    except (LookupError, ValueError) as error:
        hint = "Try utf-8, latin-1 or utf-16."
        raise InputError(f"{option('encoding', given)} is not a text encoding.", hint) from error
    return codecs.lookup(given).name


class CommonOptions(Options):
    """The options of every command."""

    lod: Source | None = source(INPUT, "SOURCE", "Cut flat arrays into sequences at these offsets.")
    lengths: Source | None = source(
        INPUT, "SOURCE", "Take each sequence's length from here, for flat or padded arrays."
    )
    mask: Source | None = source(INPUT, "SOURCE", "Remove the positions at which this array is 0.", affects="score")
    group_by: Sequence[str] = words(
        INPUT,
        "COLUMN",
        "Read a table with a row for each token. This column tells its sequences apart.",
        ordered=True,
        keyword=False,
    )
    encoding: str = text(
        INPUT,
        "NAME",
        "Read text files in this encoding.",
        spelling=_encoding_spelling,
        default="utf-8",
        affects="result",
        keyword=False,
    )
    accept: Sequence[str] = choice(
        INPUT,
        "DOUBT",
        "Go on where input that has two readings would stop the run. The message names the doubt",
        DOUBTS,
        repeats=True,
        default=(),
        affects="result",
    )

    format: str | None = choice(
        OUTPUT, "FORMAT", "Print the result in this form", FORMATS, implied="table", affects="nothing", keyword=False
    )
    json: bool = switch(
        OUTPUT, "Print the result as JSON, as --format json does.", affects="nothing", keyword=False, usual=True
    )
    min: Sequence[str] = words(
        GATES,
        "KEY=VALUE",
        "Exit 1 if this number of the JSON result is under VALUE, as in f1=0.8. A * stands for every key.",
        "pairs",
        ordered=True,
        affects="nothing",
        keyword=False,
        usual=True,
    )
    max: Sequence[str] = words(
        GATES,
        "KEY=VALUE",
        "Exit 1 if this number of the JSON result is over VALUE.",
        "pairs",
        ordered=True,
        affects="nothing",
        keyword=False,
    )

    device: str | None = text(
        RUNNING, "DEVICE", "Compute on cpu, numpy or cuda[:N]. Default: SEQEVAL_DEVICE, or else cpu.", affects="nothing"
    )
    threads: int | None = integer(
        RUNNING, "N", "Use this many threads. Default: the cores available.", 1, MAX_THREADS, affects="nothing"
    )
    max_memory: str | None = text(
        RUNNING,
        "SIZE",
        "Use at most this much memory, such as 2GB. Default: what is available.",
        affects="nothing",
        annotation="int | str | None",
    )
    scheduler: str | None = text(
        RUNNING,
        "ADDRESS",
        "Run the shards on a Dask cluster: local, or tcp://HOST:PORT.",
        affects="nothing",
        keyword=False,
    )
    resume: bool = switch(
        RUNNING, "With -o FOLDER/, skip the shards that an earlier run finished.", affects="nothing", keyword=False
    )

    def check(self) -> None:
        if self.json and self.format not in (None, "json"):
            both = f"{option('json')} and {option('format', self.format)}"
            raise InputError(f"{both} contradict each other.", "Give one of them.")

    @property
    def printed_format(self) -> str:
        return self.format or ("json" if self.json else "table")

    @property
    def floors(self) -> Sequence[str]:
        """The gates that set a lower bound, each as KEY=VALUE."""
        return self.min


class TagOptions(CommonOptions):
    """The options of every command that reads tags."""

    scheme: str | None = None  # each command says what it is for
    tags: str | Names = text(
        INPUT,
        "NAMES",
        "Name the tag ids. Give a file with a name on each line, a JSON list, a config.json, or O,B-X,I-X.",
        "tags",
        usual=True,
    )
    suffix: bool = switch(INPUT, "Read tags that are written PER-B, with the prefix last.")
    ignore_id: Sequence[int] = integer(
        INPUT, "ID", "Remove the positions at which gold has this id.", repeats=True, default=(-100,)
    )
    ignore_tag: Sequence[str] = words(INPUT, "TAG", "Remove the positions at which gold has this tag, such as X.")
    outside: Sequence[str] = words(INPUT, "TAG", "Read this tag, such as <PAD>, as O.")
    steps_first: bool = switch(INPUT, "Read padded arrays as [steps, sequences, ...], as pytorch-crf keeps them.")
    no_padding: bool = switch(INPUT, "Take every row of an array as full, with no padding.")
    id: str | None = text(
        INPUT,
        "COLUMN",
        "Name the column of ids. They must agree between the inputs, and go into listings.",
        affects="result",
        keyword=False,
    )

    def check(self) -> None:
        super().check()
        if both := sorted(set(self.outside) & set(self.ignore_tag)):
            message = f"{option('outside')} and {option('ignore_tag')} both name {both[0]!r}."
            raise InputError(message, "Give it to one of them.")
