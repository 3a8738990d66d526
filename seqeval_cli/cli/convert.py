"""seqeval-cli convert"""

from seqeval_cli.cli.corpus import CORPUS_READING
from seqeval_cli.cli.options import COMMON, INPUT, OUTPUT, SHARDING, Command, Flag

CHUNKS = "Chunks"

COMMAND = Command(
    help="Write a corpus again: repaired, in another scheme, as spans or as tags, in any format.",
    request="seqeval_cli.commands.convert:ConvertRequest",
    report="seqeval_cli.reports.corpus:convert_report",
    flags=(
        Flag(None, "SOURCE", "PATH[:NAME] of tags or spans.", "source", required=True),
        Flag(OUTPUT, "--to SCHEME", "IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO, plain; or spans.", required=True),
        Flag(
            OUTPUT, "-o --output FILE", "CoNLL, a table or .npy; FOLDER/ for a file per shard.", "target", required=True
        ),
        Flag(
            CHUNKS, "--strict", "Drop the chunks that are ill formed in --scheme, in place of repairing them.", "switch"
        ),
        Flag(CHUNKS, "--rename OLD=NEW", "Rename a type. Repeatable.", repeats=True),
        Flag(CHUNKS, "--types A,B", "Keep only these.", "commas", repeats=True),
        Flag(CHUNKS, "--exclude TYPE", "Drop this type. Repeatable.", repeats=True),
        Flag(CHUNKS, "--flatten", "Of spans that overlap, keep the longest.", "switch"),
        Flag(INPUT, "--scheme SCHEME", "That of the input; without prefixes, plain or token."),
        *CORPUS_READING,
        *COMMON,
        *SHARDING,
    ),
    examples=(
        "baseline.conll --to IOB2 -o repaired.conll",
        "test.conll:2 --to IOBES --exclude MISC -o iobes.conll",
        "test.conll:2 --to spans -o spans.jsonl",
    ),
)
