"""seqeval-cli crf-fit"""

from seqeval_cli.cli.crf import CONSTRAINING, CRF_READING, EMISSIONS, GOLD
from seqeval_cli.cli.options import COMMON, MODEL, OUTPUT, SHARDING, Command, Flag

COMMAND = Command(
    help="Fit a CRF's transitions, and a scale for the emissions, to a model's scores and the gold tags.",
    request="seqeval_cli.commands.crf_fit:FitRequest",
    report="seqeval_cli.reports.crf:fit_report",
    flags=(
        EMISSIONS,
        GOLD,
        Flag(MODEL, "--fit-scale", "Also fit one factor on the emissions, which cures overconfidence.", "switch"),
        Flag(MODEL, "--l2 WEIGHT", "How strongly the scores are pulled towards 0. Default: 1.", "float"),
        *CONSTRAINING,
        Flag(MODEL, "--dtype TYPE", "float64 (default), or float32, whose rounding may end the fit early."),
        *CRF_READING,
        Flag(OUTPUT, "-o --output FILE", "A checkpoint (.npz, .safetensors), or [K+2, K] as .npy.", "target"),
        *COMMON,
        *(flag for flag in SHARDING if flag.name != "resume"),  # no shard is ever done before the others
    ),
    examples=(
        "test.parquet --tags tags.txt --fit-scale -o model.npz",
        "emissions.npy gold.npy --lod lod.npy --tags tags.txt --constrain --scheme IOB2 -o model.npy",
    ),
)
