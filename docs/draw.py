"""Draw the README's picture from real output: python docs/draw.py"""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

HERE = Path(__file__).parent
LINE = "chunk-eval test.conll --baseline baseline.conll --min types.MISC.f1=0.8"

done = subprocess.run(
    [sys.executable, "-m", "seqeval_cli", *LINE.split()],
    cwd=HERE.parent / "sample_data",
    env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm-256color"},
    capture_output=True,
    encoding="utf-8",
)
console = Console(record=True, width=88, file=io.StringIO())
console.print(Text(f"$ seqeval-cli {LINE}\n", "bold"), Text.from_ansi(done.stdout.rstrip()), sep="\n")
picture = re.sub(r"@font-face \{.*?\}", "", console.export_svg(title=""), flags=re.S)  # it fetches no font
(HERE / "chunk-eval.svg").write_text(picture, "utf-8")
