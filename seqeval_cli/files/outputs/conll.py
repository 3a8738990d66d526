"""Tags as CoNLL: the token, gold if it is there beside them, and the tag. Tabs part them, as tokens may hold spaces."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqeval_cli.errors import InputError, warn
from seqeval_cli.files.outputs.arrow import to_arrow
from seqeval_cli.files.outputs.rows import FileWriter, Rows

if TYPE_CHECKING:
    from seqeval_cli.files.outputs.retagging import Retagger


class ConllWriter(FileWriter):
    _retagger: "Retagger | None" = None

    def write(self, rows: Rows) -> None:
        if rows.edits is None:
            self._write_lines(rows, rows.primary or "pred")
            return
        from seqeval_cli.files.outputs.retagging import Retagger

        self._retagger = self._retagger or Retagger(self.staged)
        self._retagger.write(rows.edits)

    def close(self) -> None:
        if self._retagger:
            self._retagger.close()

    def __exit__(self, *_: object) -> None:
        if self._retagger:
            self._retagger.release()

    def _write_lines(self, rows: Rows, primary: str) -> None:
        label, pred = self.staged.target.label, rows.columns[primary]
        if not pred.lengths.all():
            warn(f"{label}: CoNLL cannot hold empty sequences, so they are left out.")
        if not pred.tokens:
            return
        if rows.text is None:
            text = pa.repeat("_", pred.tokens)
        else:
            text = pc.replace_substring_regex(rows.text.flatten().fill_null("_"), r"[\t\r\n]", " ")
            if pc.any(pc.match_substring_regex(text, "^(-DOCSTART-|-X-)")).as_py():
                message = "a token starts with -DOCSTART- or -X-, which CoNLL reads as the end of a sequence."
                raise InputError(message, "Write a table instead.", file=label)
        names = [name for name in dict.fromkeys(("gold", primary)) if name in rows.columns]
        tags = [to_arrow(rows.columns[name]).flatten() for name in names]
        fields = pc.binary_join_element_wise(text, *(tag.cast(pa.string()) for tag in tags), "\t")
        last = np.zeros(pred.tokens, np.int8)
        last[pred.offsets[1:][pred.lengths > 0] - 1] = 1
        lines = pc.binary_join_element_wise(fields, pa.array(["\n", "\n\n"]).take(last), "")
        whole = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
        self.staged.write_text(memoryview(whole[0].as_buffer()))
