"""The options that einsum and multi-dot share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from seqeval_cli.cli.options import MODEL, OUTPUT, Cutting, Encoding, GroupBy, Lengths, Lod, argument, option
from seqeval_cli.errors import warn

if TYPE_CHECKING:
    from seqeval_cli.cli.invocation import Invocation
    from seqeval_cli.commands.product import Output, ProductRequest

Operands = Annotated[list[str], argument("SOURCE...", "PATH[:NAME] of each operand: an array or a table's column.")]


@dataclass(frozen=True)
class ProductOptions:
    lod: Lod = None
    lengths: Lengths = None
    group_by: GroupBy = None
    encoding: Encoding = "utf-8"
    dtype: Annotated[
        str | None, option(MODEL, "--dtype", metavar="TYPE", help="Default: NumPy's, but at least int64 or float32.")
    ] = None
    output: Annotated[
        str | None,
        option(OUTPUT, "-o", "--output", metavar="FILE", help="An array or a table; FOLDER/ for a file per shard."),
    ] = None
    column: Annotated[
        str, option(OUTPUT, "--column", metavar="NAME", help="The result's name in a table. Default: result.")
    ] = "result"
    explain: Annotated[bool, option(OUTPUT, "--explain", help="Print the plan, and compute nothing.")] = False

    def request(self, run: "Invocation", operands: list[str]) -> "ProductRequest":
        from seqeval_cli.commands.product import ProductRequest

        sources = [run.source(f"x{number}", operand) for number, operand in enumerate(operands)]
        reading = run.reading(Cutting(self.lod, self.lengths, None, self.group_by, self.encoding))
        return ProductRequest(sources, self.dtype, self.column, self.explain, reading)

    def target(self, run: "Invocation", path: str | None, formats: tuple[str, ...] | None = None) -> "Output":
        from seqeval_cli.cli.invocation import is_folder
        from seqeval_cli.files.extensions import ARCHIVES
        from seqeval_cli.files.outputs import ARRAY_OR_TABLE

        if path is not None and self.explain:
            warn(f"--explain computes nothing, so {path} is not written.")
        if path is None or self.explain:
            return None
        return run.rows(path, formats or ARRAY_OR_TABLE + (() if is_folder(path) else ARCHIVES))
