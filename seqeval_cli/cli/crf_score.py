"""seqeval-cli crf-score"""

from seqeval_cli.cli.crf import CRF, CRF_OUTPUTS, EMISSIONS, GOLD
from seqeval_cli.cli.options import COMMON, OUTPUT, SHARDING, Command, Flag

COMMAND = Command(
    help="How likely a linear-chain CRF finds the gold tags, with gradients and marginals.",
    request="seqeval_cli.commands.crf_score:ScoreRequest",
    report="seqeval_cli.reports.crf:score_report",
    flags=(
        EMISSIONS,
        GOLD,
        *CRF,
        Flag(OUTPUT, "-o --output FILE", "A row per sequence; FOLDER/ for a file per shard.", "target"),
        *CRF_OUTPUTS,
        Flag(OUTPUT, "--grad-emissions FILE", "The gradient of the sum of weight × nll.", "target"),
        Flag(OUTPUT, "--grad-transitions FILE", "The same, always as [K+2, K].", "target"),
        Flag(OUTPUT, "--weights SOURCE", "Each sequence's weight in the gradients.", "source"),
        Flag(OUTPUT, "--chunks FILE", "A table of gold chunks and their probabilities.", "target"),
        Flag(OUTPUT, "--worst N", "List the least likely gold sequences.", "int"),
        Flag(OUTPUT, "--rank-by KEY", "nll (default) or nll_per_token."),
        *COMMON,
        *SHARDING,
    ),
    examples=(
        "test.parquet --transitions transitions.npy --tags tags.txt",
        "emissions.npy gold.npy --lod lod.npy --transitions transitions.npy --worst 5",
    ),
)
