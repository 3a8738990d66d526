"""The options of chunk-eval, validate and convert."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqeval_cli.errors import InputError, option
from seqeval_cli.options.common import (
    FORMATS,
    GATES,
    INPUT,
    OUTPUT,
    PREFIXED_SCHEMES,
    Names,
    TagOptions,
    Target,
    scheme_spelling,
)
from seqeval_cli.options.fields import Panel, choice, integer, main_output, number, source, switch, target, text, words

if TYPE_CHECKING:
    from seqeval_cli.files.sources import Source

ARGUMENTS, SCORING, SPANS = Panel.ARGUMENTS, Panel.SCORING, Panel.SPANS
DIAGNOSIS, CHUNKS = Panel.DIAGNOSIS, Panel.CHUNKS
MATCHES = ("exact", "untyped", "overlap", "partial", "text", "distinct", "token", "link")
UNITS = ("chars", "tokens", "tokens-inclusive", "utf16", "none")
PARTS = ("start", "end", "type", "text", "score", "link")
REPLY_FORMS = ("json", "xml", "brackets")
DEFAULT_DRAWS, MAX_DRAWS = 1_000, 1_000_000


def _key_spelling(given: str) -> str:
    part, _, key = given.partition("=")
    if part.strip().lower() not in PARTS or not key:
        hint = f"PART is one of {', '.join(PARTS)}, as in type=category."
        raise InputError(f"{option('key')} takes PART=KEY, not {given!r}.", hint)
    return f"{part.strip().lower()}={key}"


def _form_spelling(given: str) -> str:
    """Check the name of a form of replies, or a regular expression."""
    if given.lower() in REPLY_FORMS:
        return given.lower()
    found = f"{option('parse')} and {option('pred_parse')} take {', '.join(REPLY_FORMS)} or a regular expression"
    try:
        groups = re.compile(given).groupindex
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{found}, and {given!r} does not compile: {error}.") from None
    if "text" not in groups:
        hint = "Name the group that holds the chunk, as in @@(?P<text>.*?)##."
        raise InputError(f"{found}, and {given!r} has no group called text.", hint)
    return given


class ChunkOptions(TagOptions):
    """The options of every command that reads chunks, as tags or as spans."""

    offsets: str | None = choice(SPANS, "UNIT", "What spans count", UNITS)
    snap: bool = switch(SPANS, "Widen spans to whole tokens.")
    key: Sequence[str] = text(
        SPANS,
        "PART=KEY",
        "The key of a span's start, end, type, text, score or link.",
        "pairs",
        _key_spelling,
        repeats=True,
        default=(),
    )
    type_first: bool = switch(SPANS, "A pair of strings is the type and then the string.")
    parse: str | None = text(
        SPANS,
        "FORM",
        "Read replies or marked-up text: json, xml, brackets, or a regular expression.",
        spelling=_form_spelling,
    )
    locate: str | None = choice(SPANS, "HOW", "Find predicted strings in the text", ("once", "all"))
    ignore_case: bool = switch(SPANS, "Compare and locate strings whatever their letter case.")
    num_chunk_types: int | None = integer(INPUT, "N", "Paddle's numbering, with --scheme.")
    tokens: Source | None = source(INPUT, "SOURCE", "A list of strings for each sequence.", flag=False)
    # A column, or a Python caller's string for each sequence.
    text: str | Source | None = text(INPUT, "COLUMN", "Each sequence's text.", annotation="Values")

    def check(self) -> None:
        super().check()
        if self.num_chunk_types is not None and self.tags is not None:
            both = f"{option('tags')} and {option('num_chunk_types')}"
            raise InputError(f"{both} both say what the ids mean.", "Give one of them.")
        if self.num_chunk_types is not None and self.suffix:
            message = f"{option('suffix', True)} is for named tags, and {option('num_chunk_types')} for ids."
            raise InputError(message, "Give one of them.")

    @property
    def text_column(self) -> str | None:
        return self.text if isinstance(self.text, str) else None

    @property
    def text_source(self) -> Source | None:
        return None if isinstance(self.text, str) else self.text


class ChunkEvalOptions(ChunkOptions):
    """Precision, recall and F1 of predicted chunks against gold."""

    command = "chunk-eval"
    result_for_each = "pred"
    examples = (
        "test.conll",
        "test.conll --strict --scheme IOB2 --min f1=0.8 --report report.html",
        "gold.npy emissions.npy --lod lod.npy --tags tags.txt --baseline baseline.conll",
    )

    gold: Source = source(
        ARGUMENTS,
        "GOLD",
        "PATH[:NAME] of the gold tags or spans; alone, a file with both gold and pred.",
        required=True,
    )
    pred: Sequence[Source] = source(
        ARGUMENTS, "[PRED]...", "Predicted tags, logits or spans. A result for each.", repeats=True, default=()
    )

    scheme: str | None = text(
        SCORING, "SCHEME", f"{PREFIXED_SCHEMES}; without prefixes, plain or token.", "scheme", scheme_spelling
    )
    strict: bool = switch(SCORING, "Count only chunks that are well formed.")
    match: str = choice(SCORING, "RULE", "When a chunk is right", MATCHES, default="exact")
    types: Sequence[str] | None = words(SCORING, "A,B", "Count only these, and list each.", "commas", default=None)
    exclude: Sequence[str] = words(SCORING, "TYPE", "Count this nowhere.")
    rename: Sequence[str] = words(SCORING, "OLD=NEW", "Rename a type on every side.", "pairs")
    links: bool = switch(SCORING, "A chunk is right only if its link, such as kb_id, is too.")
    link_prefix: Sequence[str] = words(SCORING, "PREFIX", "Drop a namespace, such as MESH:, from the ids of links.")
    beta: float | None = number(
        SCORING, "B", "Add F-beta, in which recall weighs B times as much as precision.", 0, True
    )
    coverage: bool = switch(SCORING, "Add how much of gold is covered, whatever the predicted type.", affects="result")
    whole: bool = switch(SCORING, "Add the share of sequences in which everything is right.", affects="result")
    intent: Sequence[str] = words(
        SCORING, "COLUMN", "Add how often both sides agree in it.", ordered=True, annotation="Iterable[object] | None"
    )
    pred_intent: Sequence[str] = words(
        SCORING, "COLUMN", "In place of --intent, for PRED.", ordered=True, annotation="Iterable[object] | None"
    )
    given_intents: tuple[Sequence[str], Sequence[str]] | None = None  # a Python caller's, for gold and the prediction

    pred_offsets: str | None = choice(SPANS, "UNIT", "In place of --offsets, for PRED and --baseline", UNITS)
    pred_parse: str | None = text(
        SPANS, "FORM", "In place of --parse, for PRED and --baseline.", spelling=_form_spelling
    )
    threshold: float | None = number(SPANS, "P", "Drop predicted spans that score under P.")
    align: str | None = choice(SPANS, "text", "Compare tags on two tokenisations by their characters.", ["text"])

    # A column, or a Python caller's value for each sequence.
    by: str | tuple[str | None, ...] | None = text(
        DIAGNOSIS,
        "COLUMN",
        "Also score each of its values; or each shard, with --by shard.",
        affects="result",
        annotation="Iterable[object] | None",
    )
    by_length: bool = switch(DIAGNOSIS, "Also score chunks of 1, 2, 3 and more tokens.", affects="result")
    train: Source | None = source(DIAGNOSIS, "SOURCE", "Also score the strings that are, and are not, chunks there.")
    train_tokens: Source | None = source(DIAGNOSIS, "SOURCE", "The tokens of train.", flag=False)
    train_text: Source | None = source(DIAGNOSIS, "SOURCE", "The texts of train.", flag=False)
    top_errors: int | None = integer(DIAGNOSIS, "N", "The commonest mistakes.", 1, affects="result")
    calibration: bool = switch(DIAGNOSIS, "How far the spans' scores hold, and F1 at each threshold.", affects="result")

    pred_tags: str | Names = text(INPUT, "NAMES", "In place of --tags, for PRED.", "tags")
    baseline_tags: str | Names = text(INPUT, "NAMES", "In place of --tags, for --baseline.", "tags")
    pred_tokens: Source | None = source(INPUT, "SOURCE", "Under align, the prediction's own tokens.", flag=False)
    baseline_tokens: Source | None = source(INPUT, "SOURCE", "Under align, the baseline's own tokens.", flag=False)
    join: bool = switch(INPUT, "Pair rows by --id, whatever their order.", keyword=False)
    allow_missing: bool = switch(INPUT, "A gold id or name without a prediction predicts nothing.", keyword=False)

    baseline: Sequence[Source] | None = source(
        GATES,
        "SOURCE",
        "Test against another prediction; several are a model's runs.",
        repeats=True,
        annotation="Values",
    )
    fail_if_worse: bool = switch(
        GATES, "Exit 1 if F1 is significantly below the baseline's.", affects="nothing", keyword=False
    )
    bootstrap: int | None = integer(GATES, "N", "A 95% interval of F1, from N resamples.", 1, MAX_DRAWS)
    seed: int = integer(GATES, "N", "Of the resamples.", 0, default=0)

    output: Target | None = main_output("The result as .json or .md; or FOLDER/.", "result")
    summary: bool = switch(OUTPUT, "Add the mean and deviation over the PREDs.", affects="nothing", keyword=False)
    errors: Target | None = target("FILE", "A table of every wrong chunk.")
    changes: Target | None = target("FILE", "A table of what was fixed and broken since --baseline.")
    report: Target | None = target("FILE.html", "One page: scores, confusion, mistakes.", "page", keyword=False)
    format: str | None = choice(
        OUTPUT, "FORMAT", "What is printed", (*FORMATS, "conlleval"), implied="table", affects="nothing", keyword=False
    )

    def check(self) -> None:
        super().check()
        if len(self.pred) > 1 and any(one and one.is_folder for one in (self.output, self.errors, self.changes)):
            raise InputError("A folder of outputs is for one PRED.", "Run each on its own, or name a file.")
        if len(self.baseline or ()) > 1 and self.changes:
            message = f"{option('changes', True)} lists what changed since one baseline, and there are several."
            raise InputError(message, "List the changes since each of them on its own.")
        if len(self.baseline or ()) > 1 and any(one and one.is_folder for one in (self.output, self.errors)):
            raise InputError("A folder of outputs is for one baseline.", "Name a file.")
        if self.align and self.match == "token":
            token, align = option("match", "token"), option("align", "text")
            raise InputError(f"{token} needs the same tokens on both sides, and {align} is for other ones.")
        if self.link_prefix and not self.compares_links:
            hint = f"Give {option('links', True)} or {option('match', 'link')}."
            raise InputError(f"{option('link_prefix')} is for links, and none are compared.", hint)
        if self.pred_intent and len(self.pred_intent) != len(self.intent):
            found = f"{option('pred_intent')} names {len(self.pred_intent)} and {option('intent')} {len(self.intent)}"
            raise InputError(f"Columns of intents come in pairs, but {found}.", "Give as many of each, in one order.")
        if self.changes and not self.baseline:
            message = f"{option('changes', True)} needs {option('baseline')}."
            raise InputError(message, "Give the earlier predictions to compare with.")
        if self.fail_if_worse and not self.baseline:
            message = f"{option('fail_if_worse', True)} has nothing to compare with."
            raise InputError(message, f"Give the old predictions as {option('baseline')}.")

    @property
    def floors(self) -> Sequence[str]:
        return (*self.min, "baseline.high=0") if self.fail_if_worse else self.min

    @property
    def compares_links(self) -> bool:
        return self.links or self.match == "link"

    @property
    def draws(self) -> int | None:
        """The number of resamples. A baseline needs some."""
        return DEFAULT_DRAWS if self.bootstrap is None and self.baseline else self.bootstrap


class ValidateOptions(ChunkOptions):
    """What a corpus holds, which schemes its tags fit, and which chunks are ill formed."""

    command = "validate"
    result_for_each = "source"
    examples = ("test.conll:2", "test.conll:2 --scheme IOB2 -o problems.csv", "gold.jsonl")

    source: Sequence[Source] = source(
        ARGUMENTS, "SOURCE...", "PATH[:NAME] of tags or spans. A result for each.", repeats=True, required=True
    )
    scheme: str | None = text(
        INPUT, "SCHEME", f"List what is ill formed in it: {PREFIXED_SCHEMES}.", "scheme", scheme_spelling
    )
    output: Target | None = main_output("A table of every ill-formed chunk; FOLDER/ for a file per shard.")

    def check(self) -> None:
        super().check()
        if self.output and not self.scheme:
            hint = f"Name it, as in {option('scheme', 'IOB2')}."
            raise InputError("-o lists the chunks that are ill formed in a scheme.", hint)
        if self.output and self.output.is_folder and len(self.source) > 1:
            raise InputError("A folder of outputs is for one SOURCE.", "Run each on its own, or name a file.")


def _scheme_or_spans(given: str) -> str:
    try:
        return "spans" if given.lower() == "spans" else scheme_spelling(given)
    except InputError:
        hint = f"It takes {PREFIXED_SCHEMES}, plain, token, or spans."
        raise InputError(f"There is no {option('to', given)}.", hint) from None


class ConvertOptions(ChunkOptions):
    """Write a corpus again: repaired, in another scheme, as spans or as tags, in any format."""

    command = "convert"
    examples = (
        "baseline.conll --to IOB2 -o repaired.conll",
        "test.conll:2 --to IOBES --exclude MISC -o iobes.conll",
        "test.conll:2 --to spans -o spans.jsonl",
    )

    source: Source = source(ARGUMENTS, "SOURCE", "PATH[:NAME] of tags or spans.", required=True)
    to: str = text(OUTPUT, "SCHEME", f"{PREFIXED_SCHEMES}, plain; or spans.", "scheme", _scheme_or_spans, required=True)
    output: Target = main_output("CoNLL, a table or .npy; FOLDER/ for a file per shard.", required=True)
    scheme: str | None = text(
        INPUT, "SCHEME", "That of the input; without prefixes, plain or token.", "scheme", scheme_spelling
    )
    strict: bool = switch(CHUNKS, "Drop the chunks that are ill formed in --scheme, in place of repairing them.")
    rename: Sequence[str] = words(CHUNKS, "OLD=NEW", "Rename a type.", "pairs")
    types: Sequence[str] | None = words(CHUNKS, "A,B", "Keep only these.", "commas", default=None)
    exclude: Sequence[str] = words(CHUNKS, "TYPE", "Drop this type.")
    flatten: bool = switch(CHUNKS, "Of spans that overlap, keep the longest.")
