"""seqeval_cli.check, which judges a release from Python."""

from __future__ import annotations

from os import PathLike, fspath
from typing import cast

from seqeval_cli.api import printable, public
from seqeval_cli.api.values import Values
from seqeval_cli.commands.check import CheckRequest, CheckResult
from seqeval_cli.evaluation import Evaluation


@public(CheckRequest)
def check(config: str | PathLike[str], **keywords: Values) -> CheckResult:
    """One verdict on the test sets that a TOML file lists, as `seqeval-cli check` gives it.

    The result is true if every set passed, and `sets` has each one's figures and `gates`. A failed gate raises nothing.
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    with Evaluation() as evaluation:
        evaluation.prepare("check", given | {"config": fspath(config)})
        result = cast(CheckResult, evaluation.run().found)
        evaluation.commit()
    return printable(result, evaluation.request)
