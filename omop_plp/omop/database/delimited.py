"""The layout of a delimited text file: its header, separator and quoting."""

import csv
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from omop_plp._utils.delimited import delimited_text, find_header
from omop_plp._utils.errors import InputError
from omop_plp.omop.database.specification import is_cdm_column

# The text of a note, or a whole header that is tried with the wrong separator, can exceed the usual limits.
LONGEST_ROW = 2**25
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))


@dataclass(frozen=True)
class Layout:
    path: Path
    label: str  # What messages call the file.
    names: list[str]  # The names are in lower case, and are blank for a column that has none.
    separator: str
    is_quoted: bool
    header_line: int
    encoding: str | None
    is_tidy: bool = False

    def tidied(self, copy: Path) -> "Layout":
        """Write a UTF-8 copy with uniform line ends and no lines of spaces, and return its layout. No line moves."""
        with (
            delimited_text(self.path, self.label, self.encoding) as text,
            copy.open("w", encoding="utf-8", newline="") as tidy,
        ):
            tidy.writelines(line.rstrip("\r\n") + "\n" if line.strip() else "\n" for line in text)
        return replace(self, path=copy, encoding=None, is_tidy=True)

    def line_of(self, record: int) -> int:
        """Return the line on which a record starts. Records are counted from 0, and blank lines are not records."""
        with delimited_text(self.path, self.label, self.encoding) as text:
            quoting: Any = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
            reader = csv.reader(islice(text, self.header_line, None), delimiter=self.separator, quoting=quoting)
            lines_before = 0
            for cells in reader:
                record -= bool(cells)
                if record < 0:
                    break
                lines_before = reader.line_num
        return self.header_line + lines_before + 1


def layout_of(path: Path, label: str, encoding: str | None, is_vocabulary: bool = False) -> Layout:
    """Return the layout of a file, whose header is the first line that names the most CDM columns."""
    header = find_header(
        path, label, encoding, lambda names: sum(map(is_cdm_column, _lower_case(names))), skip_spaces=False
    )
    if not header.known_names:
        raise InputError(
            f"{label} has no header line with the CDM's column names. "
            "Add one, and save the file as UTF-8 with commas, semicolons or tabs between the values."
        )
    names = _lower_case(header.names)
    if repeated := [name for name, count in Counter(names).items() if is_cdm_column(name) and count > 1]:
        raise InputError(f"{label}, line {header.line_number}: two columns are called '{repeated[0]}'. Remove one.")
    # Athena quotes nothing, and its concept names hold stray quotes.
    is_athena = is_vocabulary and header.separator == "\t" and '"' not in header.text
    return Layout(path, label, names, header.separator, not is_athena, header.line_number, encoding)


def _lower_case(names: list[str]) -> list[str]:
    return [name.strip().lower() for name in names]
