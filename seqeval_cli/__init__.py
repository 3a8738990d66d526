"""Score, decode and evaluate the output of sequence taggers. Public are the functions here, `metrics` and `scheme`."""

import importlib

__version__ = "0.3.0"
__all__ = ["chunk_eval", "compare", "convert", "crf_decode", "crf_fit", "crf_score", "einsum", "multi_dot", "validate"]
_SHARED_MODULES = {
    "convert": "corpus",
    "crf_decode": "crf",
    "crf_fit": "crf",
    "crf_score": "crf",
    "einsum": "products",
    "multi_dot": "products",
    "validate": "corpus",
}


def __getattr__(name: str) -> object:
    """Each function is imported when it is first used, so that a command starts without the others."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.api.{_SHARED_MODULES.get(name, name)}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
