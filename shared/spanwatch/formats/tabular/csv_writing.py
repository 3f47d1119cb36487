"""Rows written back in the layout of the CSV file that they came from."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence

from spanwatch.formats.items import CsvLayout

_FORMULA = re.compile(r"\s*[-+=@]")
_NUMBER = re.compile(r"\s*[-+][\d.,\s]*(?:[eE][-+]?\d+|[%€$£])?")


class CsvWriter:
    """Gives the bytes of one file, a batch of rows at a time."""

    def __init__(self, layout: CsvLayout) -> None:
        self._layout = layout
        self._encode = codecs.getincrementalencoder(layout.encoding)("replace").encode

    def encode(self, rows: Iterable[Sequence[str]]) -> bytes:
        layout, lines = self._layout, io.StringIO()
        writer = csv.writer(lines, delimiter=layout.separator, lineterminator=layout.line_end)
        for row in rows:
            writer.writerow([*map(_as_text, row), *[""] * (len(layout.header) - len(row))])
        return self._encode(lines.getvalue())


def _as_text(cell: str) -> str:
    """After an apostrophe, a spreadsheet does not run a cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
