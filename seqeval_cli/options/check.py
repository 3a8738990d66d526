"""The options of check. Those of its sets are chunk-eval's, and come from a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqeval_cli.options.common import CommonOptions, Target
from seqeval_cli.options.fields import Panel, main_output, source, target

if TYPE_CHECKING:
    from seqeval_cli.files.sources import Source


class CheckOptions(CommonOptions):
    """One verdict on a release: several test sets, each with its runs, its baseline and its gates."""

    command = "check"
    examples = ("release.toml", "release.toml -o result.json --report report.html --format markdown")

    config: Source = source(
        Panel.ARGUMENTS,
        "CONFIG",
        "A TOML file with a table [sets.NAME] for each set. Its keys are gold, pred and chunk-eval's options.",
        required=True,
    )
    output: Target | None = main_output("Save the result as .json or .md.", "result")
    report: Target | None = target(
        "FILE.html", "Write a web page with the verdict and each set's mistakes.", "page", keyword=False, usual=True
    )

    # How a set is read and judged is for the file to say.
    lod: Source | None = None
    lengths: Source | None = None
    mask: Source | None = None
    group_by: Sequence[str] = ()
    encoding: str = "utf-8"
    min: Sequence[str] = ()
    max: Sequence[str] = ()
    resume: bool = False
