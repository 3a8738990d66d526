"""Score, decode and evaluate the output of sequence taggers. Public are the functions here, `metrics` and `scheme`."""

import importlib

__version__ = "0.3.0"
_MODULES = {
    "check": "check",
    "chunk_eval": "chunk_eval",
    **dict.fromkeys(["convert", "validate"], "corpus"),
    **dict.fromkeys(["crf_decode", "crf_fit", "crf_score"], "crf"),
    **dict.fromkeys(["compare", "einsum", "multi_dot"], "tensors"),
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    """Each function is imported when it is first used, so that a command starts without the others."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.api.{_MODULES[name]}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
