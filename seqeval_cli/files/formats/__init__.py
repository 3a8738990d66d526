"""The formats of files, and what each can do.

A format is a subclass of `Table` in a module of its own, and an entry of `FORMATS`. Each is imported when it is met,
since most runs are short, and a run on arrays needs no pyarrow.
"""

from dataclasses import dataclass, replace

from seqeval_cli.errors import InputError
from seqeval_cli.files.storage import File


@dataclass(frozen=True)
class Format:
    """What a kind of file can do. The rest of the package asks this, and never looks at an extension."""

    name: str
    extensions: tuple[str, ...] = ()
    reader: str = ""  # its subclass of `Table`, as "module:Class"; arrays have none
    is_archive: bool = False  # it holds several arrays, by name
    any_columns: bool = False  # so it can be written, and its rows can be cut anywhere
    typed: bool = False  # it stores its columns' types, which otherwise only reading shows
    sparse: bool = False  # a row may leave out a column that is null, and so may a whole shard
    counts_rows: bool = False  # without being read
    has_lines: bool = False  # each tag stands on a known line, and can be rewritten there
    positional: bool = False  # columns are known by their place, and blank lines end the sequences
    names_rows: bool = False  # each document has a name, by which it is paired
    one_document: bool = False  # to a file, with its text in a file beside it
    unit: str | None = None  # in which its offsets always count

    @property
    def holds_arrays(self) -> bool:
        return not self.reader

    @property
    def is_one_array(self) -> bool:
        return self.holds_arrays and not self.is_archive


PARQUET = Format("Parquet", (".parquet",), "parquet:ParquetTable", any_columns=True, typed=True, counts_rows=True)
ARROW = Format("Arrow", (".arrow", ".feather"), "arrow:ArrowTable", any_columns=True, typed=True)
JSON = Format("JSON", (".jsonl", ".json"), "json:JsonTable", any_columns=True, sparse=True)
CSV = Format("CSV", (".csv",), "csv:CsvTable", any_columns=True)
CONLL = Format("CoNLL", (".conll",), "conll:ConllTable", has_lines=True, positional=True)
CONLLU = replace(CONLL, name="CoNLL-U", extensions=(".conllu", ".conllup"))
LINES = Format("lines", (), "tag_lines:LinesTable", has_lines=True)
BRAT = Format("brat", (".ann",), "standoff:BratTable", names_rows=True, one_document=True, unit="chars")
PUBTATOR = Format("PubTator", (".pubtator",), "standoff:PubTatorTable", names_rows=True, unit="chars")
NPY = Format("npy", (".npy",))
NPZ = Format("npz", (".npz",), is_archive=True)
SAFETENSORS = Format("safetensors", (".safetensors",), is_archive=True)

FORMATS = (PARQUET, ARROW, JSON, CSV, CONLL, CONLLU, LINES, BRAT, PUBTATOR, NPY, NPZ, SAFETENSORS)
TABLES = tuple(one for one in FORMATS if one.any_columns)
ARCHIVES = tuple(one for one in FORMATS if one.is_archive)
EXTENSIONS = {extension: one for one in FORMATS for extension in one.extensions}
BY_NAME = {one.name.lower(): one for one in (LINES, PUBTATOR)}  # as PATH:NAME, in place of CoNLL

_FROM_TORCH = (
    "import torch, safetensors.torch as s; x = torch.load({0!r}, 'cpu'); "
    "x = x.get('state_dict', x.get('model_state_dict', x.get('model', x))) if isinstance(x, dict) else dict(x=x); "
    "s.save_file({{k: v.contiguous().clone() for k, v in x.items() if torch.is_tensor(v)}}, 'converted.safetensors')"
)
_FROM_PADDLE = "import numpy, paddle; numpy.savez('converted.npz', **paddle.load({0!r}, return_numpy=True))"
_FROM_PICKLE = "import numpy, pickle; numpy.save('converted.npy', pickle.load(open({0!r}, 'rb')))"
PICKLES = {  # by extension, a line of Python that converts such a pickle
    **dict.fromkeys((".pt", ".pth", ".th", ".bin", ".ckpt"), _FROM_TORCH),
    **dict.fromkeys((".pkl", ".pickle"), _FROM_PICKLE),
    ".pdparams": _FROM_PADDLE,
}


# Formats that are not read: what such a file is, and how to export it.
BIOC = (
    "seems to be BioC, which is not read: it is no table with a row for each document.",
    "Export PubTator or brat instead, or write JSON Lines with each passage's text and spans.",
)
_SPACY = (
    "is spaCy's binary DocBin, which is not read: it is neither a table nor CoNLL.",
    "Export JSON Lines in Python: import spacy, srsly; from spacy.tokens import DocBin; "
    "docs = DocBin().from_disk({0!r}).get_docs(spacy.blank('xx').vocab); "
    "srsly.write_jsonl('converted.jsonl', (doc.to_json() for doc in docs))",
)


def pickle_refusal(label: str, conversion: str) -> InputError:
    return InputError(
        "is a pickle, which is never loaded, because loading one can run any code.",
        f"If you trust it, convert it in Python: {conversion}",
        file=label,
    )


def file_format(file: File, text_format: Format = CONLL) -> Format:
    """Return the format that the file's extension means; for CoNLL's or an unknown one, `text_format`."""
    if (extension := file.extension) in PICKLES:
        raise pickle_refusal(file.label, PICKLES[extension].format(file.label))
    if extension == ".spacy":
        raise InputError(_SPACY[0], _SPACY[1].format(file.label), file=file.label)
    found = EXTENSIONS.get(extension, CONLL)
    return text_format if found is CONLL else found
