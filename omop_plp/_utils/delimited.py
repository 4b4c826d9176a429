"""What all readers of delimited text share: opening a file, finding its header, and the forms of written numbers."""

import csv
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple, TextIO

from omop_plp._utils.errors import InputError

_SEPARATORS = ",\t;|"
MOST_LINES_ABOVE_A_HEADER = 20

ENCODING_ADVICE = "Save it as UTF-8, or give its 'encoding' in a site file, such as cp1252 or utf-16."

OTHER_MARK = {".": ",", ",": "."}
# Python and DuckDB both read these patterns. The first matches a number such as 4.297, which has two readings.
AMBIGUOUS_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# The thousands marks that cannot be decimal marks.
SPACING_MARKS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# For each decimal mark, the pattern of a number that has thousands marks.
GROUPED_NUMBER = {
    mark: rf"[-+]?[1-9]\d{{0,2}}([{other}{SPACING_MARKS}]\d{{3}})+([{mark}]\d*)?" for mark, other in OTHER_MARK.items()
}


class Header(NamedTuple):
    line_number: int
    text: str
    separator: str
    names: list[str]
    known_names: int


@contextmanager
def delimited_text(path: Path, label: object, encoding: str | None) -> Iterator[TextIO]:
    """Open a text file, which may be gzipped, and is UTF-8 by default. If that fails, the error calls it `label`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding in (None, "utf-8") else encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise _wrong_encoding(label, encoding) from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}. Check the file.") from None


def find_header(
    path: Path, label: object, encoding: str | None, count_known: Callable[[list[str]], int], skip_spaces: bool
) -> Header:
    """Return the first line that has the most known column names, so that a title may stand above the header.

    If no line has a known name, the line with the most values is returned. With `skip_spaces`, a quoted name may have
    spaces before it.
    """
    with delimited_text(path, label, encoding) as text:
        lines = list(islice(text, MOST_LINES_ABOVE_A_HEADER + 1))
    candidates = [Header(1, "", ",", [], 0)]
    for (number, line), separator in product(enumerate(lines, start=1), _SEPARATORS):
        cleaned = line.replace("\0", " ").rstrip("\r\n")
        with suppress(csv.Error):  # With the wrong separator, a wide line is one value that is too long to read.
            names = next(csv.reader([cleaned], delimiter=separator, skipinitialspace=skip_spaces), [])
            candidates.append(Header(number, line, separator, names, count_known(names)))
    if (best := max(candidates, key=lambda header: header.known_names)).known_names:
        return best
    if any("\0" in line for line in lines):
        raise _wrong_encoding(label, encoding)
    return max(candidates, key=lambda header: len(header.names))


def ambiguous_mark_advice(number: str, mark: str) -> str:
    """Return the end of the message that refuses a number such as 4.297."""
    return (
        f"is ambiguous: '{mark}' could be a decimal mark or a thousands mark. In a site file, give "
        f"'decimal_mark: \"{mark}\"' to read it as {number.replace(',', '.')}, or "
        f"'decimal_mark: \"{OTHER_MARK[mark]}\"' to read it as {number.replace(mark, '')}."
    )


def _wrong_encoding(label: object, encoding: str | None) -> InputError:
    return InputError(f"{label} is not {encoding or 'UTF-8'} text. {ENCODING_ADVICE}")
