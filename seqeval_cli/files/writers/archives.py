"""Named arrays in one .npz or .safetensors file."""

import numpy as np

from seqeval_cli.errors import Trouble
from seqeval_cli.files.writers.rows import Rows, Writer
from seqeval_cli.files.writers.staging import Staged


class ArchiveWriter(Writer):
    """Takes all of its arrays at once, as the columns of one `write`."""

    staged: Staged

    def __init__(self, staged: Staged) -> None:
        self.staged = staged

    def write(self, rows: Rows) -> None:
        if self.staged.target.extension == ".safetensors":
            from safetensors import SafetensorError
            from safetensors.numpy import save

            try:
                self.staged.write(save({name: np.asarray(array, order="C") for name, array in rows.columns.items()}))
            except SafetensorError as error:
                raise Trouble(
                    f"cannot hold this result: {error}.", "Use .npz.", file=self.staged.target.label
                ) from error
            return
        import zipfile

        # Not numpy.savez, which takes the names as keywords beside its own.
        with self.staged.blamed(), zipfile.ZipFile(self.staged.file, "w") as archive:
            for name, array in rows.columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)
