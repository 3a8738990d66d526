"""seqeval-cli crf-decode"""

from seqeval_cli.cli.crf import CRF, CRF_OUTPUTS, EMISSIONS
from seqeval_cli.cli.options import COMMON, OUTPUT, SHARDING, Command, Flag

COMMAND = Command(
    help="The best tag sequences under a linear-chain CRF, and how sure it is of them.",
    request="seqeval_cli.commands.crf_decode:DecodeRequest",
    report="seqeval_cli.reports.crf:decode_report",
    flags=(
        EMISSIONS,
        Flag(None, "[GOLD]", "Removes ignored positions, and is written beside pred. Default: in EMISSIONS.", "source"),
        *CRF,
        Flag(OUTPUT, "-o --output FILE", "A table, .npy or CoNLL; FOLDER/ for a file per shard.", "target"),
        *CRF_OUTPUTS,
        Flag(OUTPUT, "--top-k N", "A row for each of the N best paths.", "int"),
        Flag(OUTPUT, "--confidence", "Add the path's probability, the entropy, and each tag's marginal.", "switch"),
        Flag(OUTPUT, "--chunks FILE", "A table of predicted chunks and their probabilities.", "target"),
        Flag(OUTPUT, "--worst N", "List the sequences whose best path is least probable.", "int"),
        *COMMON,
        *SHARDING,
    ),
    examples=(
        "test.parquet --transitions transitions.npy --tags tags.txt -o pred.parquet",
        "test.parquet --transitions none --tags tags.txt --constrain --scheme IOB2 --chunks chunks.parquet",
    ),
)
