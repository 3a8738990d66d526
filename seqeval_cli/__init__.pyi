# For editors and type checkers, which cannot see through the lazy imports of __init__.py.

from seqeval_cli.api.chunk_eval import chunk_eval
from seqeval_cli.api.compare import compare
from seqeval_cli.api.corpus import convert, validate
from seqeval_cli.api.crf import crf_decode, crf_fit, crf_score
from seqeval_cli.api.products import einsum, multi_dot

__version__: str
__all__ = ["chunk_eval", "compare", "convert", "crf_decode", "crf_fit", "crf_score", "einsum", "multi_dot", "validate"]
