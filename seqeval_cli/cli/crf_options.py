"""The options that crf-score and crf-decode share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from seqeval_cli.cli.options import MODEL, OUTPUT, Cutting, Labelling, Suffix, Tags, argument, option

if TYPE_CHECKING:
    from seqeval_cli.cli.invocation import Invocation
    from seqeval_cli.commands.crf import CrfRequest

Emissions = Annotated[str, argument("EMISSIONS", "PATH[:NAME] of the scores: [tokens, K], padded, or a table column.")]
Marginals = Annotated[
    str | None, option(OUTPUT, "--marginals", metavar="FILE", help="Each tag's probability at each token.")
]
PerSequence = Annotated[bool, option(OUTPUT, "--per-sequence", help="Also print the rows that -o would hold.")]


@dataclass(frozen=True)
class CrfOptions:
    transitions: Annotated[
        str,
        option(MODEL, "--transitions", metavar="SOURCE", help="[K+2, K], [K, K], a checkpoint, or none for a softmax."),
    ]
    start: Annotated[str | None, option(MODEL, "--start", metavar="SOURCE", help="Start scores, beside [K, K].")] = None
    end: Annotated[str | None, option(MODEL, "--end", metavar="SOURCE", help="End scores, beside [K, K].")] = None
    layout: Annotated[
        str,
        option(
            MODEL, "--layout", metavar="LAYOUT", help="Of [K, K]: from-to (default), to-from, paddle-viterbi, flair."
        ),
    ] = "from-to"
    constrain: Annotated[bool, option(MODEL, "--constrain", help="Forbid whatever --scheme forbids.")] = False
    scheme: Annotated[
        str | None, option(MODEL, "--scheme", metavar="SCHEME", help="IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO.")
    ] = None
    dtype: Annotated[
        str | None, option(MODEL, "--dtype", metavar="TYPE", help="float32 or float64. Default: the emissions'.")
    ] = None
    tags: Tags = None
    suffix: Suffix = False

    def request(
        self, run: "Invocation", emissions: str, gold: str | None, cutting: Cutting, labelling: Labelling
    ) -> "CrfRequest":
        from seqeval_cli.commands.crf import CrfRequest

        softmax = self.transitions.lower() == "none"
        return CrfRequest(
            emissions=run.source("emissions", emissions),
            gold=run.optional_source("gold", gold),
            transitions=None if softmax else run.source("transitions", self.transitions),
            start=run.optional_source("start", self.start),
            end=run.optional_source("end", self.end),
            layout=self.layout,
            tags=run.tags(self.tags, cutting.encoding),
            constrain=self.constrain,
            scheme=self.scheme,
            dtype=self.dtype,
            reading=run.reading(cutting, labelling, suffix=self.suffix),
        )
