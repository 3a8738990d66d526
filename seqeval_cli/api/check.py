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
    """Give one verdict on the test sets that a TOML file lists, as `seqeval-cli check` does.

    The result is true if every set passed, and `sets` has each one's figures and `gates`. A failed gate raises nothing.

    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "news.conll").write_text("Ann B-PER B-PER\\nmet O O\\nBo B-PER O\\n")
    ...     _ = Path(folder, "release.toml").write_text('min.f1 = 0.9\\nsets.news.gold = "news.conll"')
    ...     result = check(Path(folder, "release.toml"))
    >>> result.passed, result.worst, result.sets["news"].recall
    (False, 'news', 0.5)
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    with Evaluation() as evaluation:
        evaluation.prepare("check", given | {"config": fspath(config)})
        result = cast(CheckResult, evaluation.run().found)
        evaluation.commit()
    return printable(result, evaluation.request)
