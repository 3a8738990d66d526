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
MATCHES = {
    "exact": "a gold chunk has its boundaries and its type.",
    "untyped": "a gold chunk of any type has its boundaries.",
    "overlap": "it overlaps a gold chunk of its type.",
    "partial": "as untyped, and an overlap is half right.",
    "text": "gold has its type and string anywhere in the sequence.",
    "distinct": "as text, but each string counts once in a sequence.",
    "token": "each token is scored, and is right if its type is.",
    "link": "gold has its type and id; each counts once in a sequence.",
}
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

    offsets: str | None = choice(SPANS, "UNIT", "Say what the offsets of spans count", UNITS)
    snap: bool = switch(SPANS, "Widen spans that cut a token to whole tokens.")
    key: Sequence[str] = text(
        SPANS,
        "PART=KEY",
        "Read a span's start, end, type, text, score or link from this key, as in type=category.",
        "pairs",
        _key_spelling,
        repeats=True,
        default=(),
    )
    type_first: bool = switch(SPANS, "Read a pair of strings as the type and then the string.")
    parse: str | None = text(
        SPANS,
        "FORM",
        "Read a model's replies, or marked-up text, as json, xml or brackets, or by a regular expression.",
        spelling=_form_spelling,
    )
    locate: str | None = choice(
        SPANS, "HOW", "Give predicted strings the offsets of one occurrence in the text, or of each", ("once", "all")
    )
    ignore_case: bool = switch(SPANS, "Compare and locate strings whatever their letter case.")
    num_chunk_types: int | None = integer(
        INPUT, "N", "Read ids as Paddle numbers them, for this many types. It needs --scheme."
    )
    tokens: Source | None = source(INPUT, "SOURCE", "A list of strings for each sequence.", flag=False)
    # A column, or a Python caller's string for each sequence.
    text: str | Source | None = text(
        INPUT, "COLUMN", "Read each sequence's text from this column.", annotation="Values"
    )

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
        "The right tags or spans, as PATH[:NAME], where NAME is a column. Given alone, it has the predictions too.",
        required=True,
    )
    pred: Sequence[Source] = source(
        ARGUMENTS,
        "[PRED]...",
        "The predicted tags, logits or spans. Each PRED gets its own result.",
        repeats=True,
        default=(),
    )

    scheme: str | None = text(
        SCORING,
        "SCHEME",
        f"Name the scheme of the tags: {PREFIXED_SCHEMES}. For tags without prefixes, give plain or token.",
        "scheme",
        scheme_spelling,
        usual=True,
    )
    strict: bool = switch(SCORING, "Count only the chunks that are well formed in --scheme.", usual=True)
    match: str = choice(SCORING, "RULE", "Choose when a predicted chunk is right", MATCHES, default="exact", usual=True)
    types: Sequence[str] | None = words(
        SCORING, "A,B", "Count only these types, and list each even if it has no chunks.", "commas", default=None
    )
    exclude: Sequence[str] = words(SCORING, "TYPE", "Leave this type out of every count.")
    rename: Sequence[str] = words(SCORING, "OLD=NEW", "Rename a type, in gold and in the predictions.", "pairs")
    links: bool = switch(SCORING, "Count a chunk as right only if its link, such as kb_id, is right too.")
    link_prefix: Sequence[str] = words(SCORING, "PREFIX", "Drop a namespace, such as MESH:, from the ids of links.")
    beta: float | None = number(
        SCORING, "B", "Add F-beta, in which recall weighs B times as much as precision.", 0, True
    )
    coverage: bool = switch(
        SCORING, "Add how much of gold's text is covered by a chunk of any type, as for redaction.", affects="result"
    )
    whole: bool = switch(SCORING, "Add the share of sequences in which everything is right.", affects="result")
    intent: Sequence[str] | None = words(
        SCORING,
        "COLUMN",
        "Add the share of sequences in which gold and PRED agree in this column.",
        default=None,
        ordered=True,
        annotation="Iterable[object] | None",
    )
    pred_intent: Sequence[str] | None = words(
        SCORING,
        "COLUMN",
        "Name PRED's column of intents, if it is not that of --intent.",
        default=None,
        ordered=True,
        annotation="Iterable[object] | None",
    )
    given_intents: tuple[Sequence[str], Sequence[str]] | None = None  # a Python caller's, for gold and the prediction

    pred_offsets: str | None = choice(
        SPANS, "UNIT", "Say what the offsets of PRED and --baseline count, if not what gold's do", UNITS
    )
    pred_parse: str | None = text(
        SPANS, "FORM", "Parse PRED and --baseline in this form, and not in that of --parse.", spelling=_form_spelling
    )
    threshold: float | None = number(SPANS, "P", "Drop the predicted spans whose score is under P.")
    align: str | None = choice(
        SPANS, "text", "Compare tags by their characters, where the two sides have other tokens.", ["text"]
    )

    # A column, or a Python caller's value for each sequence.
    by: str | tuple[str | None, ...] | None = text(
        DIAGNOSIS,
        "COLUMN",
        "Also score the sequences of each value of this column. With --by shard, score each file.",
        affects="result",
        annotation="Iterable[object] | None",
        usual=True,
    )
    by_length: bool = switch(DIAGNOSIS, "Also score chunks of 1, 2, 3 and more tokens.", affects="result")
    train: Source | None = source(
        DIAGNOSIS, "SOURCE", "Also score the strings that are chunks in this training data, and those that are not."
    )
    train_tokens: Source | None = source(DIAGNOSIS, "SOURCE", "The tokens of train.", flag=False)
    train_text: Source | None = source(DIAGNOSIS, "SOURCE", "The texts of train.", flag=False)
    top_errors: int | None = integer(DIAGNOSIS, "N", "List the N commonest mistakes.", 1, affects="result")
    calibration: bool = switch(
        DIAGNOSIS,
        "Show how well the spans' scores foretell which are right, and F1 at each threshold.",
        affects="result",
    )

    pred_tags: str | Names = text(INPUT, "NAMES", "Name the tag ids of PRED, if they are not those of --tags.", "tags")
    baseline_tags: str | Names = text(
        INPUT, "NAMES", "Name the tag ids of --baseline, if they are not those of --tags.", "tags"
    )
    pred_tokens: Source | None = source(INPUT, "SOURCE", "Under align, the prediction's own tokens.", flag=False)
    baseline_tokens: Source | None = source(INPUT, "SOURCE", "Under align, the baseline's own tokens.", flag=False)
    windows: bool = switch(INPUT, "Rows are a tokenizer's windows of long documents, with their offset_mapping.")
    join: bool = switch(INPUT, "Pair rows by --id, whatever their order.", keyword=False)
    allow_missing: bool = switch(
        INPUT, "Count a gold row or document that has no prediction as predicting nothing.", keyword=False
    )

    baseline: Sequence[Source] | None = source(
        GATES,
        "SOURCE",
        "Test whether PRED is better than this earlier prediction. Several are the runs of one model.",
        repeats=True,
        annotation="Values",
        usual=True,
    )
    fail_if_worse: bool = switch(
        GATES, "Exit 1 if F1 is significantly below the baseline's.", affects="nothing", keyword=False, usual=True
    )
    bootstrap: int | None = integer(
        GATES, "N", "Add a 95% interval of F1, from N resamples of the sequences.", 1, MAX_DRAWS
    )
    seed: int = integer(GATES, "N", "Draw the resamples from this seed.", 0, default=0)

    output: Target | None = main_output(
        "Save the result as .json or .md. FOLDER/ gets a file for each shard, and - is stdout.", "result"
    )
    summary: bool = switch(
        OUTPUT, "Add the mean and the standard deviation over all the PREDs.", affects="nothing", keyword=False
    )
    errors: Target | None = target("FILE", "Write a table of every wrong or missed chunk.", usual=True)
    changes: Target | None = target("FILE", "Write a table of the chunks that were fixed or broken since --baseline.")
    report: Target | None = target(
        "FILE.html",
        "Write a web page with the scores, the confusion between types, and the mistakes.",
        "page",
        keyword=False,
        usual=True,
    )
    format: str | None = choice(
        OUTPUT,
        "FORMAT",
        "Print the result in this form",
        (*FORMATS, "conlleval"),
        implied="table",
        affects="nothing",
        keyword=False,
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
        if self.pred_intent and len(self.pred_intent) != (count := len(self.intent or ())):
            found = f"{option('pred_intent')} names {len(self.pred_intent)} and {option('intent')} {count}"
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
        ARGUMENTS, "SOURCE...", "PATH[:NAME] of tags or spans. Each gets its own result.", repeats=True, required=True
    )
    scheme: str | None = text(
        INPUT,
        "SCHEME",
        f"List the chunks that are ill formed in this scheme: {PREFIXED_SCHEMES}.",
        "scheme",
        scheme_spelling,
        usual=True,
    )
    output: Target | None = main_output(
        "Write a table of every ill-formed chunk. FOLDER/ gets a file for each shard, and - is stdout."
    )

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
    to: str = text(
        OUTPUT,
        "SCHEME",
        f"Write spans, or tags in this scheme: {PREFIXED_SCHEMES}, plain.",
        "scheme",
        _scheme_or_spans,
        required=True,
    )
    output: Target = main_output(
        "Write CoNLL, a table or .npy. FOLDER/ gets a file for each shard, and - is stdout.", required=True
    )
    scheme: str | None = text(
        INPUT,
        "SCHEME",
        "Name the scheme of the input. For tags without prefixes, give plain or token.",
        "scheme",
        scheme_spelling,
        usual=True,
    )
    strict: bool = switch(
        CHUNKS, "Drop the chunks that are ill formed in --scheme, in place of repairing them.", usual=True
    )
    rename: Sequence[str] = words(CHUNKS, "OLD=NEW", "Rename a type.", "pairs", usual=True)
    types: Sequence[str] | None = words(CHUNKS, "A,B", "Keep only these types.", "commas", default=None, usual=True)
    exclude: Sequence[str] = words(CHUNKS, "TYPE", "Drop this type.", usual=True)
    flatten: bool = switch(CHUNKS, "Of spans that overlap, keep the longest.", usual=True)
