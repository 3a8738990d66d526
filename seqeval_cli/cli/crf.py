"""The flags that the CRF commands share."""

from seqeval_cli.cli.options import MODEL, OUTPUT, SUFFIX, TAG_READING, TAGS, Flag

EMISSIONS = Flag(
    None, "EMISSIONS", "PATH[:NAME] of the scores: [tokens, K], padded, or a table column.", "source", required=True
)
GOLD = Flag(None, "[GOLD]", "The gold tags. Default: the gold column of EMISSIONS.", "source")
CONSTRAINING = (
    Flag(MODEL, "--constrain", "Forbid whatever --scheme forbids.", "switch"),
    Flag(MODEL, "--scheme SCHEME", "IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO."),
)
CRF_READING = (TAGS, SUFFIX, *TAG_READING)
CRF = (
    Flag(
        MODEL,
        "--transitions SOURCE",
        "[K+2, K], [K, K], a checkpoint, or none for a softmax.",
        "source or none",
        required=True,
    ),
    Flag(MODEL, "--start SOURCE", "Start scores, beside [K, K].", "source"),
    Flag(MODEL, "--end SOURCE", "End scores, beside [K, K].", "source"),
    Flag(MODEL, "--layout LAYOUT", "Of [K, K]: from-to (default), to-from, paddle-viterbi, flair."),
    Flag(MODEL, "--scale S", "Multiply the emissions by S. Default: a checkpoint's emission_scale, or 1.", "float"),
    *CONSTRAINING,
    Flag(MODEL, "--dtype TYPE", "float32 or float64. Default: the emissions'."),
    *CRF_READING,
)
CRF_OUTPUTS = (
    Flag(OUTPUT, "--per-sequence", "Also print the rows that -o would hold.", "switch"),
    Flag(OUTPUT, "--marginals FILE", "Each tag's probability at each token.", "target"),
)
