"""The flags that validate and convert share."""

from seqeval_cli.cli.options import INPUT, SUFFIX, TAG_READING, TAGS, Flag

CORPUS_READING = (
    Flag(INPUT, "--offsets UNIT", "What spans count: chars, tokens or tokens-inclusive."),
    Flag(INPUT, "--snap", "Widen every span to whole tokens.", "switch"),
    TAGS,
    Flag(INPUT, "--num-chunk-types N", "Paddle's numbering, with --scheme.", "int"),
    SUFFIX,
    *TAG_READING,
)
