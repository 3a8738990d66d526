"""The commands and their options, each stated once.

An option is a field of its command's class, made by a function of `fields`. The flag, the Python keyword, the help, the
signature and the settings that a resumed run compares all follow from it. Help must be quick, so no module here imports
NumPy.
"""

import importlib
from typing import Any, Literal, NamedTuple


class Command(NamedTuple):
    """Where a command's parts are, each as "module:name", so that a run imports only its own."""

    panel: str  # in the overview of commands
    options: str  # below seqeval_cli.options
    request: str  # below seqeval_cli.commands
    report: str  # below seqeval_cli.reports

    def load(self, part: Literal["options", "request", "report"]) -> Any:
        """Import the class of options, the class of requests, or the function that makes the report."""
        package = {"options": "options", "request": "commands", "report": "reports"}[part]
        module, name = getattr(self, part).split(":")
        return getattr(importlib.import_module(f"seqeval_cli.{package}.{module}"), name)


_SCORE, _CORPUS = "Score predictions", "Check and convert a corpus"
_CRF, _TENSORS = "Work with a CRF", "Multiply and compare tensors"

COMMANDS = {
    "chunk-eval": Command(_SCORE, "chunks:ChunkEvalOptions", "chunk_eval:ChunkEvalRequest", "chunk_eval:report"),
    "check": Command(_SCORE, "check:CheckOptions", "check:CheckRequest", "check:report"),
    "validate": Command(_CORPUS, "chunks:ValidateOptions", "validate:ValidateRequest", "corpus:validate_report"),
    "convert": Command(_CORPUS, "chunks:ConvertOptions", "convert:ConvertRequest", "corpus:convert_report"),
    "crf-decode": Command(_CRF, "crf:DecodeOptions", "crf_decode:DecodeRequest", "crf:decode_report"),
    "crf-score": Command(_CRF, "crf:ScoreOptions", "crf_score:ScoreRequest", "crf:score_report"),
    "crf-fit": Command(_CRF, "crf:FitOptions", "crf_fit:FitRequest", "crf:fit_report"),
    "einsum": Command(_TENSORS, "tensors:EinsumOptions", "products:EinsumRequest", "products:einsum_report"),
    "multi-dot": Command(_TENSORS, "tensors:MultiDotOptions", "products:MultiDotRequest", "products:multi_dot_report"),
    "compare": Command(_TENSORS, "tensors:CompareOptions", "compare:CompareRequest", "compare:report"),
}
