"""What a file holds, by its extension, and the names under which its columns are found."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from seqeval_cli.errors import Trouble
from seqeval_cli.files.pieces import Kind
from seqeval_cli.files.storage import File

ARCHIVES = (".npz", ".safetensors")
ARRAYS = (".npy", *ARCHIVES)
TABLES = (".parquet", ".arrow", ".feather", ".jsonl", ".json", ".csv")

# The first of each wins outright.
USUAL_NAMES = {
    Kind.GOLD: ("gold", "labels", "label", "label_ids", "ner_tags", "tags", "references"),
    Kind.PRED: ("pred", "predictions", "prediction", "inference"),
    Kind.EMISSIONS: ("emissions", "emission", "logits"),
    Kind.TEXT: ("tokens", "words", "token", "word"),
}
USUAL_KINDS = {name: kind for kind, names in USUAL_NAMES.items() for name in names}

_FROM_TORCH = (
    "import torch, safetensors.torch as s; x = torch.load({0!r}, 'cpu'); "
    "x = x.get('state_dict', x.get('model_state_dict', x.get('model', x))) if isinstance(x, dict) else dict(x=x); "
    "s.save_file({{k: v.contiguous().clone() for k, v in x.items() if torch.is_tensor(v)}}, 'converted.safetensors')"
)
_FROM_PADDLE = "import numpy, paddle; numpy.savez('converted.npz', **paddle.load({0!r}, return_numpy=True))"
_FROM_PICKLE = "import numpy, pickle; numpy.save('converted.npy', pickle.load(open({0!r}, 'rb')))"
_CONVERSIONS = {
    **dict.fromkeys((".pt", ".pth", ".th", ".bin", ".ckpt"), _FROM_TORCH),
    **dict.fromkeys((".pkl", ".pickle"), _FROM_PICKLE),
    ".pdparams": _FROM_PADDLE,
}


def pickle_refusal(label: str, conversion: str) -> Trouble:
    return Trouble(
        f"{label} is a pickle, which is never loaded, because loading one can run any code.",
        f"If you trust it, convert it in Python: {conversion}",
    )


def holds_arrays(file: File) -> bool:
    if file.extension in _CONVERSIONS:
        raise pickle_refusal(file.label, _CONVERSIONS[file.extension].format(file.label))
    return file.extension in ARRAYS


def is_conll(file: File) -> bool:
    return not holds_arrays(file) and file.extension not in TABLES


def listed(names: Sequence[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:80]) for name in names[:most]) + rest if names else "none"


def find_name(
    label: str, names: Sequence[str], name: str | None, kind: Kind | None, noun: str = "column", required: bool = True
) -> str | None:
    """The one among `names` that is called `name`, or else has a usual name for `kind`. Case is ignored at need."""
    usual = USUAL_NAMES.get(kind, ()) if kind else ()
    spellings = usual if name is None else (name.strip().lower(),)
    best = usual[0] if name is None and usual else name
    found = (
        [each for each in names if each == best]
        or [each for each in names if each.strip().lower() in spellings[:1]]
        or [each for each in names if each.strip().lower() in spellings]
    )
    if len(found) == 1:
        return found[0]
    what = kind.name.lower() if kind and usual else "meant"
    if len(set(found)) == 1:
        raise Trouble(f"{label} has {len(found)} {noun}s called {found[0]!r}.", "Give each a name of its own.")
    if found and (required or kind is not Kind.TEXT):  # text that only illustrates is not worth stopping for
        raise Trouble(f"{label}: any of {listed(found)} could be {what}.", f"Name one, as in {label}:{found[0]}.")
    if not required:
        return None
    if name is not None:
        raise Trouble(f"{label} has no {noun} {name!r}.", f"Its {noun}s are {listed(names)}.")
    missing = f"has no {what} {noun} ({', '.join(usual)})" if usual else f"has {len(names)} {noun}s"
    hint = f"Its {noun}s are {listed(names)}: name one, as in {label}:NAME."
    if kind is Kind.PRED and (logits := [one for one in names if USUAL_KINDS.get(one.lower()) is Kind.EMISSIONS]):
        hint += f" To score the argmax of its logits, give {label}:{logits[0]} as PRED."
    raise Trouble(f"{label} {missing}.", hint + records_hint(label) * ("data" in names))


def records_hint(label: str) -> str:
    return " JSON needs an object for each row, as pandas writes with orient='records'." * (".json" in label.lower())


_SIGNATURES = {
    b"version https://git-lfs": "It is a Git LFS pointer: fetch the file with `git lfs pull`.",
    b"\x1f\x8b": "It starts like gzip: unpack it, or if it is text, end its name in .gz.",
    b"\x28\xb5\x2f\xfd": "It starts like zstd: unpack it, or if it is text, end its name in .zst.",
    b"\xfd7zXZ": "It starts like xz: unpack it.",
    b"BZh91AY": "It starts like bzip2: unpack it.",
    b"PAR1": "It starts like Parquet: end its name in .parquet.",
    b"ARROW1": "It starts like Arrow: end its name in .arrow.",
    b"\x93NUMPY": "It starts like a NumPy array: end its name in .npy.",
    b"PK\x03\x04": "It starts like a zip archive: if NumPy wrote it, end its name in .npz; save a spreadsheet as CSV.",
}


def diagnosis(file: File) -> str | None:
    """What a file that could not be read seems to be instead, from its first bytes."""
    with file.open() as stream:
        start = stream.read(32)
    if not start:
        return "The file is empty."
    for signature, advice in _SIGNATURES.items():
        named = [f"end its name in {extension}" for extension in (file.extension, file.label[file.label.rfind(".") :])]
        if start.startswith(signature) and not any("." in each and each in advice for each in named):
            return advice
    return None


@contextmanager
def reading(file: File, what: str, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's complaints about a file into an error that names it."""
    complaints: tuple[type[Exception], ...] = (OSError, EOFError, ValueError, *failures)
    try:
        yield
    except (Trouble, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise Trouble(f"{file.label} cannot be opened: {error.strerror or error}.") from error
    except complaints as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        hint = diagnosis(file) or "Was it cut off or damaged? Write or copy it again."
        raise Trouble(f"{file.label} cannot be read as {what}: {reason}.", hint) from error
