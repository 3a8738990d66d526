# For editors and type checkers. Made from the options by `python tests/api/stub.py`: do not edit it.

from collections.abc import Iterable, Mapping
from os import PathLike

from seqeval_cli.api import TagNames
from seqeval_cli.api.values import Values
from seqeval_cli.commands.check import CheckResult
from seqeval_cli.commands.chunk_eval.results import ChunkEvalResult
from seqeval_cli.commands.convert import ConvertResult
from seqeval_cli.commands.crf_decode import Decoding
from seqeval_cli.commands.crf_fit import FitResult
from seqeval_cli.commands.crf_score import Scored
from seqeval_cli.commands.products import EinsumResult, MultiDotResult
from seqeval_cli.commands.validate import ValidateResult
from seqeval_cli.tensors.compare import Comparison

__version__: str
__all__ = [
    "check",
    "chunk_eval",
    "compare",
    "convert",
    "crf_decode",
    "crf_fit",
    "crf_score",
    "einsum",
    "multi_dot",
    "validate",
]

def check(
    config: str | PathLike[str],
    *,
    accept: Iterable[str] | str = (),
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> CheckResult:
    """Give one verdict on the test sets that a TOML file lists, as `seqeval-cli check` does.

    The result is true if every set passed, and `sets` has each one's figures and `gates`. A failed gate raises nothing.
    """

def chunk_eval(
    gold: Values,
    pred: Values = None,
    *,
    scheme: str | type | None = None,
    strict: bool = False,
    match: str = "exact",
    types: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str = (),
    rename: Mapping[str, str] | Iterable[str] | str = (),
    links: bool = False,
    link_prefix: Iterable[str] | str = (),
    beta: float | None = None,
    coverage: bool = False,
    whole: bool = False,
    intent: Iterable[object] | None = None,
    pred_intent: Iterable[object] | None = None,
    offsets: str | None = None,
    snap: bool = False,
    key: Mapping[str, str] | Iterable[str] | str = (),
    type_first: bool = False,
    parse: str | None = None,
    locate: str | None = None,
    ignore_case: bool = False,
    pred_offsets: str | None = None,
    pred_parse: str | None = None,
    threshold: float | None = None,
    align: str | None = None,
    by: Iterable[object] | None = None,
    by_length: bool = False,
    train: Values = None,
    train_tokens: Values = None,
    train_text: Values = None,
    top_errors: int | None = None,
    calibration: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    num_chunk_types: int | None = None,
    tokens: Values = None,
    text: Values = None,
    pred_tags: TagNames = None,
    baseline_tags: TagNames = None,
    pred_tokens: Values = None,
    baseline_tokens: Values = None,
    windows: bool = False,
    errors: bool = False,
    changes: bool = False,
    baseline: Values = None,
    bootstrap: int | None = None,
    seed: int = 0,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ChunkEvalResult:
    """Precision, recall and F1 of predicted chunks, as `seqeval-cli chunk-eval` gives them.

    `gold`, `pred`, `baseline` and `train` have a list of tags or of spans for each sequence, or are flat or padded
    arrays; predictions may be logits. Alone, `gold` is a Trainer's EvalPrediction, or a pair `(logits, labels)`.
    `tokens`, `text` and `by` have an entry for each sequence; `train_tokens` and `train_text` go with `train`.
    `intent` and `pred_intent` have gold's intent and the predicted one for each sequence.
    `baseline` may also be a list of the runs of one model, each as long as `gold`.
    Under `align`, `pred_tokens` and `baseline_tokens` are those sides' own tokens.
    With `windows`, a side may be a mapping of `logits`, `offset_mapping` and the like, as an archive is.
    With `errors`, the result's `mistakes` are the rows of `--errors`, and with `changes` its `changes` are those.
    """

def compare(
    x: Values,
    y: Values,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    ulps: int | None = None,
    equal_nan: bool = False,
    allow: int = 0,
    axis: int = -1,
    broadcast: str = "y",
    squeeze: bool = False,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Comparison:
    """Whether `x` equals the reference `y`, as `seqeval-cli compare` says. Dictionaries and frames go name by name.

    The result is true exactly where the command would exit 0, so `assert compare(x, y)` works.
    """

def convert(
    source: Values,
    to: str | type,
    *,
    offsets: str | None = None,
    snap: bool = False,
    key: Mapping[str, str] | Iterable[str] | str = (),
    type_first: bool = False,
    parse: str | None = None,
    locate: str | None = None,
    ignore_case: bool = False,
    strict: bool = False,
    rename: Mapping[str, str] | Iterable[str] | str = (),
    types: Iterable[str] | str | None = None,
    exclude: Iterable[str] | str = (),
    flatten: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    scheme: str | type | None = None,
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    num_chunk_types: int | None = None,
    tokens: Values = None,
    text: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ConvertResult:
    """Tags or spans written again, in the scheme `to` or as "spans", as `seqeval-cli convert` writes them.

    The result's `gold` has the tags of each sequence. For spans, it has `spans` and `text`.
    """

def crf_decode(
    emissions: Values,
    gold: Values = None,
    *,
    scheme: str | type | None = None,
    constrain: bool = False,
    transitions: Values,
    start: Values = None,
    end: Values = None,
    layout: str = "from-to",
    scale: float | None = None,
    dtype: object = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    windows: bool = False,
    per_sequence: bool = False,
    marginals: bool = False,
    chunks: bool = False,
    worst: int | None = None,
    top_k: int | None = None,
    confidence: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Decoding:
    """The best tag sequences under a linear-chain CRF, as `seqeval-cli crf-decode` gives them.

    `transitions` of None is a plain softmax. `score` is the total; each path's is in `columns`.
    """

def crf_fit(
    emissions: Values,
    gold: Values,
    *,
    scheme: str | type | None = None,
    constrain: bool = False,
    fit_scale: bool = False,
    l2: float = 1.0,
    dtype: object = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    windows: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> FitResult:
    """The CRF under which the gold tags are most likely, as `seqeval-cli crf-fit` finds it.

    The result's `transitions` is [K+2, K]. Give the result itself as another function's `transitions`, and it brings
    its `scale`.
    """

def crf_score(
    emissions: Values,
    gold: Values,
    *,
    scheme: str | type | None = None,
    constrain: bool = False,
    transitions: Values,
    start: Values = None,
    end: Values = None,
    layout: str = "from-to",
    scale: float | None = None,
    dtype: object = None,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    windows: bool = False,
    per_sequence: bool = False,
    marginals: bool = False,
    chunks: bool = False,
    worst: int | None = None,
    grad_emissions: bool = False,
    grad_transitions: bool = False,
    weights: Values = None,
    rank_by: str = "nll",
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> Scored:
    """How likely a linear-chain CRF finds the gold tags, as `seqeval-cli crf-score` gives it.

    `transitions` of None is a plain softmax. `log_likelihood` and `nll` are totals; each sequence's are in `columns`.
    """

def einsum(
    equation: str,
    *operands: Values,
    dtype: object = None,
    case: str | None = None,
    lod: Values = None,
    lengths: Values = None,
    accept: Iterable[str] | str = (),
    explain: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> EinsumResult:
    """Sum products of tensors by an equation, as `seqeval-cli einsum` does. `value` is the whole result.

    With `lod` or `lengths`, which cut the first operand, `result` has an array for each sequence.
    """

def multi_dot(
    *operands: Values,
    dtype: object = None,
    lod: Values = None,
    lengths: Values = None,
    accept: Iterable[str] | str = (),
    upstream: Values = None,
    tangents: Mapping[str, Values] | None = None,
    explain: bool = False,
    grad: bool = False,
    grad_grad: bool = False,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> MultiDotResult:
    """Multiply a chain of matrices in the cheapest order, as `seqeval-cli multi-dot` does.

    The operands come one by one, or in one list. `value` is the whole result. `grad` and, given `tangents`,
    `grad_grad` are dictionaries with the keys "x0", "x1", ... `lod` and `lengths` are as for `einsum`.
    """

def validate(
    source: Values,
    *,
    offsets: str | None = None,
    snap: bool = False,
    key: Mapping[str, str] | Iterable[str] | str = (),
    type_first: bool = False,
    parse: str | None = None,
    locate: str | None = None,
    ignore_case: bool = False,
    lod: Values = None,
    lengths: Values = None,
    mask: Values = None,
    accept: Iterable[str] | str = (),
    scheme: str | type | None = None,
    tags: TagNames = None,
    suffix: bool = False,
    ignore_id: Iterable[int] | int = -100,
    ignore_tag: Iterable[str] | str = (),
    outside: Iterable[str] | str = (),
    steps_first: bool = False,
    no_padding: bool = False,
    num_chunk_types: int | None = None,
    tokens: Values = None,
    text: Values = None,
    device: str | None = None,
    threads: int | None = None,
    max_memory: int | str | None = None,
) -> ValidateResult:
    """What some tags or spans hold, and which schemes the tags fit, as `seqeval-cli validate` says.

    The result's `valid` is what the command's exit status tells. With `scheme`, `problems` has the first 100 chunks
    that are ill formed, and `all_problems` every one.
    """
