"""seqeval-cli validate"""

from seqeval_cli.cli.corpus import CORPUS_READING
from seqeval_cli.cli.options import COMMON, INPUT, OUTPUT, SHARDING, Command, Flag

COMMAND = Command(
    help="What a corpus holds, which schemes its tags fit, and which chunks are ill formed.",
    request="seqeval_cli.commands.validate:ValidateRequest",
    report="seqeval_cli.reports.corpus:validate_report",
    flags=(
        Flag(
            None, "SOURCE...", "PATH[:NAME] of tags or spans. A result for each.", "source", repeats=True, required=True
        ),
        Flag(
            INPUT, "--scheme SCHEME", "List what is ill formed in it: IOB2, IOB1, IOE2, IOE1, IOBES, BILOU, BMES, IO."
        ),
        *CORPUS_READING,
        Flag(OUTPUT, "-o --output FILE", "A table of every ill-formed chunk; FOLDER/ for a file per shard.", "target"),
        *COMMON,
        *SHARDING,
    ),
    examples=("test.conll:2", "test.conll:2 --scheme IOB2 -o problems.csv", "gold.jsonl"),
)
