"""The options of crf-decode, crf-score and crf-fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqeval_cli.errors import InputError, option, warn
from seqeval_cli.options.common import INPUT, OUTPUT, PREFIXED_SCHEMES, TagOptions, Target, scheme_spelling
from seqeval_cli.options.fields import Panel, choice, integer, main_output, number, source, switch, target, text

if TYPE_CHECKING:
    from seqeval_cli.files.sources import Source

ARGUMENTS, MODEL = Panel.ARGUMENTS, Panel.MODEL
LAYOUTS = ("from-to", "to-from", "paddle-viterbi", "flair")
DTYPES = ("float32", "float64")
MAX_WORST = 100_000


class EmissionsOptions(TagOptions):
    """The options of every command that reads emissions, and perhaps gold."""

    emissions: Source = source(
        ARGUMENTS, "EMISSIONS", "PATH[:NAME] of the scores: [tokens, K], padded, or a table column.", required=True
    )
    gold: Source | None = source(ARGUMENTS, "[GOLD]", "The gold tags. Default: the gold column of EMISSIONS.")
    windows: bool = switch(INPUT, "Rows are a tokenizer's windows of long documents, with their offset_mapping.")
    constrain: bool = switch(MODEL, "Forbid whatever --scheme forbids.", usual=True)
    scheme: str | None = text(
        MODEL, "SCHEME", f"Name the scheme of the tags: {PREFIXED_SCHEMES}.", "scheme", scheme_spelling, usual=True
    )

    def check(self) -> None:
        super().check()
        if self.constrain and not self.scheme:
            message = f"{option('constrain', True)} needs {option('scheme')}, to know what is well formed."
            raise InputError(message, f"For example: {option('scheme', 'IOB2')}.")

    def _warn_of_lone_scheme(self, what: str) -> None:
        if self.scheme and not (self.constrain or self.windows):  # beside windows, it makes tags of spans
            cure = f"Give {option('constrain', True)} to forbid what it forbids."
            warn(f"{option('scheme')} alone changes no {what}. {cure}")


class CrfOptions(EmissionsOptions):
    """The options of every command that is given a model."""

    transitions: Source | None = source(
        MODEL,
        "SOURCE",
        "Read the transitions from a [K+2, K] or [K, K] array, or a checkpoint. Give none for a plain softmax.",
        "source or none",
        required=True,
    )
    start: Source | None = source(MODEL, "SOURCE", "Read the start scores that go with a [K, K] array.")
    end: Source | None = source(MODEL, "SOURCE", "Read the end scores that go with a [K, K] array.")
    layout: str | None = choice(
        MODEL, "LAYOUT", "Say how a [K, K] array is laid out", LAYOUTS, implied="from-to", usual=True
    )
    scale: float | None = number(
        MODEL, "S", "Multiply the emissions by S. Default: a checkpoint's emission_scale, or 1.", finite=True
    )
    dtype: str | None = choice(MODEL, "TYPE", "Compute in this type, and not in that of the emissions", DTYPES, "dtype")
    per_sequence: bool = switch(OUTPUT, "Also print the rows that -o would hold.", affects="nothing")
    marginals: Target | None = target("FILE", "Write each tag's probability at each token.")
    chunks: Target | None = None  # each command says whose
    worst: int | None = None


class DecodeOptions(CrfOptions):
    """The best tag sequences under a linear-chain CRF, and how sure it is of them."""

    command = "crf-decode"
    examples = (
        "test.parquet --transitions transitions.npy --tags tags.txt -o pred.parquet",
        "test.parquet --transitions none --tags tags.txt --constrain --scheme IOB2 --chunks chunks.parquet",
    )

    gold: Source | None = source(
        ARGUMENTS,
        "[GOLD]",
        "The gold tags, which mark ignored positions and are written beside pred. Default: those in EMISSIONS.",
    )
    output: Target | None = main_output(
        "Write a table, .npy or CoNLL. FOLDER/ gets a file for each shard, and - is stdout."
    )
    top_k: int | None = integer(OUTPUT, "N", "Write a row for each of the N best paths.", 1, usual=True)
    confidence: bool = switch(OUTPUT, "Add the path's probability, the entropy, and each tag's marginal.", usual=True)
    chunks: Target | None = target("FILE", "Write a table of predicted chunks and their probabilities.", usual=True)
    worst: int | None = integer(
        OUTPUT, "N", "List the sequences whose best path is least probable.", 1, MAX_WORST, usual=True
    )

    def check(self) -> None:
        super().check()
        if not self.chunks:
            self._warn_of_lone_scheme("path")


class ScoreOptions(CrfOptions):
    """How likely a linear-chain CRF finds the gold tags, with gradients and marginals."""

    command = "crf-score"
    examples = (
        "test.parquet --transitions transitions.npy --tags tags.txt",
        "emissions.npy gold.npy --lod lod.npy --transitions transitions.npy --worst 5",
    )

    output: Target | None = main_output(
        "Write a row for each sequence. FOLDER/ gets a file for each shard, and - is stdout."
    )
    grad_emissions: Target | None = target("FILE", "Write the gradient of the loss by the emissions.")
    grad_transitions: Target | None = target("FILE", "Write the gradient of the loss by the transitions, as [K+2, K].")
    weights: Source | None = source(OUTPUT, "SOURCE", "Read each sequence's weight in the gradients.")
    chunks: Target | None = target("FILE", "Write a table of gold chunks and their probabilities.", usual=True)
    worst: int | None = integer(OUTPUT, "N", "List the least likely gold sequences.", 1, MAX_WORST, usual=True)
    rank_by: str = choice(OUTPUT, "KEY", "Choose what --worst ranks by", ("nll", "nll_per_token"), default="nll")

    def check(self) -> None:
        super().check()
        if self.grad_transitions and self.grad_transitions.is_folder:
            raise InputError(f"{option('grad_transitions')} is summed over all shards.", "Name one file.")
        if self.weights and not (self.grad_transitions or self.grad_emissions):
            warn(f"{option('weights')} changes only the gradients, and none were asked for: the totals are unweighted.")
        if not self.chunks:
            self._warn_of_lone_scheme("score")


class FitOptions(EmissionsOptions):
    """Fit a CRF's transitions, and a scale for the emissions, to a model's scores and the gold tags."""

    command = "crf-fit"
    examples = (
        "test.parquet --tags tags.txt --fit-scale -o model.npz",
        "emissions.npy gold.npy --lod lod.npy --tags tags.txt --constrain --scheme IOB2 -o model.npy",
    )

    fit_scale: bool = switch(MODEL, "Also fit one factor on the emissions, which cures overconfidence.", usual=True)
    l2: float = number(
        MODEL, "WEIGHT", "How strongly the scores are pulled towards 0.", 0, finite=True, default=1.0, usual=True
    )
    dtype: str | None = choice(
        MODEL,
        "TYPE",
        "Compute in this type. It is float64 by default, since rounding may end a narrower fit early",
        DTYPES,
        "dtype",
    )
    output: Target | None = main_output("Write a checkpoint as .npz or .safetensors, or a [K+2, K] array as .npy.")
    resume: bool = False  # no shard is ever done before the others

    def check(self) -> None:
        super().check()
        if self.output and self.output.is_folder:
            raise InputError("One model is fitted to all shards.", "Name one file, as in -o model.npz.")
        self._warn_of_lone_scheme("fit")
        if not self.output:
            warn("The model will not be saved. Give -o model.npz.")
