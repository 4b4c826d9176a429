"""Reads a column's cells as numbers, categories or dates, and refuses what could be read in two ways."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_plp._utils.delimited import AMBIGUOUS_NUMBER, GROUPED_NUMBER, ambiguous_mark_advice
from omop_plp._utils.errors import InputError
from omop_plp._utils.names import key_of
from omop_plp.data.tabular.cells import Label

UNKNOWN = frozenset(("", "na", "n/a", "nan", "null", "#n/a", "\\n", ".", "?", "<na>", "nat"))
# In an outcome column, these two could also mean that nothing happened, so they are not in UNKNOWN.
_MISSING = UNKNOWN | {"none", "-"}
TRUTH = dict.fromkeys(("yes", "y", "true", "t"), 1.0) | dict.fromkeys(("no", "n", "false", "f"), 0.0)
_NUMBER = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?") for mark in ".,"}
# A number with a unit sign, a limit or thousands marks, as a spreadsheet shows it. A list of numbers does not match.
_FORMATTED_NUMBER = re.compile(r"(?!.*, )[-+(<>=≤≥~$€£' ]*\d[\d.,' \u2019]*[%$€£) ]*")
_BAND = re.compile(r"[<>≤≥]=? ?-?\d[\d.,]*|\d[\d.,]* ?\+|[\[(]?\d[\d.,]* ?(-|\u2013|to) ?<?\d[\d.,]*[\])]?")
# Bands may stand beside a few numbers, as in 0, 1, 2 and >2. With more numbers, the column is a measurement with a
# limit of detection.
_MOST_NUMBERS_AMONG_BANDS = 5
_WHOLE = re.compile(r"-?\d+\.0+")
_AMBIGUOUS = re.compile(AMBIGUOUS_NUMBER)
_GROUPED = {mark: re.compile(pattern) for mark, pattern in GROUPED_NUMBER.items()}
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}[/.-]\d\d?[/.-]\d{2,4}|\d\d?[ -][a-z]{3}[ -]\d{2,4}")
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d-%b-%Y", "%d %b %Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y")
_DAY_OR_MONTH_FIRST = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y")
_LABEL_ADVICE = (
    " The column is read by its value labels. Declare any codes for missing values in the file or, to read the codes "
    "themselves, list the column under 'ignore_labels' in a site file."
)
_TIME_OF_DAY = r"[t ]\d\d?:\d\d.*$"


class DecimalMark(NamedTuple):
    """A table's decimal mark, and the grounds for it."""

    sign: str
    is_stated: bool  # The site file gives it. Only then are thousands marks read.
    is_proven: bool  # The table has a number such as 0.25.
    is_usual: bool  # It is a point, and commas separate the values.


@dataclass
class Column:
    name: str
    cells: pd.Series
    source: str
    missing: frozenset[str] = _MISSING

    def fault(self, row: int, problem: str) -> InputError:
        """Return an error that names a cell's place and value, followed by the problem."""
        index = self.cells.index
        place = f"{index.name} {index[row]}" if index.name in ("line", "row") else f"row {row + 1}"
        if self._is_labelled:
            problem += _LABEL_ADVICE
        return InputError(f"{self.source}, {place}, column '{self.name}': {str(self.cells.iloc[row])[:60]!r} {problem}")

    def require(self, is_right: np.ndarray, problem: str) -> None:
        if not is_right.all():
            raise self.fault(int(np.argmin(is_right)), problem)

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """Return the cells as floats if they convert directly, and otherwise None."""
        if isinstance(self.cells.dtype, pd.CategoricalDtype) or self.cells.dtype.kind in "mM":
            return None
        try:
            # Cells from a file are text, and each distinct one is converted once.
            if self.cells.dtype == object and self.is_text:
                codes, cells = self._objects
                return np.where(cells == "", np.nan, cells).astype(float)[codes]
            return self.cells.mask(self.cells == "").to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError):
            return None

    @cached_property
    def _objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's index among the distinct Python objects, and those objects.

        The readers reuse one object for equal texts. The bytes of an array of objects are their addresses, which are
        much quicker to compare than their texts.
        """
        cells = np.ascontiguousarray(self.cells.to_numpy(object))
        codes, addresses = pd.factorize(np.frombuffer(cells.tobytes(), np.intp))
        rows = np.empty(len(addresses), np.intp)
        rows[codes] = np.arange(len(codes))
        return codes.astype(np.int32), cells[rows]

    @cached_property
    def is_text(self) -> bool:
        return pd.api.types.infer_dtype(self._objects[1], skipna=False) == "string"

    @cached_property
    def _values(self) -> tuple[np.ndarray, list[object]]:
        codes, values = pd.factorize(self.cells.to_numpy() if self.cells.dtype == object else self.cells)
        return codes, list(values)

    @cached_property
    def _is_labelled(self) -> bool:
        return any(isinstance(value, Label) for value in self._values[1])

    @cached_property
    def _written(self) -> list[str]:
        """Return the spellings of the cells that are text. A number or a date that is stored as one has no notation."""
        return [text for text, value in zip(self.spellings[1], self._values[1], strict=True) if isinstance(value, str)]

    @cached_property
    def spellings(self) -> tuple[np.ndarray, list[str]]:
        """Return each row's index among the texts as they were written, or -1 for a null, and those texts."""
        codes, values = self._values
        return codes, [key_of(value).replace("\N{MINUS SIGN}", "-") for value in values]

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Return each row's index among the distinct texts, or -1 for a missing value, and those texts."""
        codes, spellings = self.spellings
        texts = [None if text in self.missing else _without_zero_decimals(text) for text in spellings]
        merged, kept = pd.factorize(np.array(texts, object))
        return np.append(merged, -1)[codes], kept.tolist()

    @cached_property
    def marks(self) -> dict[str, bool]:
        """Return the decimal marks that the column's numbers could have, each with whether some number proves it."""
        if self.plain_numbers is not None:
            if self.cells.dtype.kind != "O":
                return {}
            texts = {cell.strip().lower() for cell in set(self._objects[1].tolist()) if isinstance(cell, str)}
        else:
            texts = set(self._written)
        found = {}
        for mark, number in _NUMBER.items():
            if any(mark in text and number.fullmatch(text) for text in texts):
                marked = (text for text in texts if mark in text and number.fullmatch(text))
                found[mark] = not all(_AMBIGUOUS.fullmatch(text) or _WHOLE.fullmatch(text) for text in marked)
        return found

    @property
    def looks_numeric(self) -> bool:
        if self.plain_numbers is not None:
            return True
        codes, texts = self.distinct
        if isinstance(self.cells.dtype, pd.CategoricalDtype):
            return False
        is_number = np.array(
            [any(form.fullmatch(text) for form in (*_NUMBER.values(), _FORMATTED_NUMBER)) for text in texts]
        )
        if _are_bands(texts, is_number):
            return False
        # F alone is a sex, and not a truth value.
        is_truth = set(texts) <= TRUTH.keys() and set(texts) != {"f"}
        return is_truth or bool(is_number[codes[codes >= 0]].mean() > 0.5)

    @property
    def looks_like_dates(self) -> bool:
        if self.plain_numbers is not None:
            return False
        texts = self.distinct[1]
        return self.cells.dtype.kind in "mM" or 2 * sum(bool(_DATE.match(text)) for text in texts) > len(texts)

    def numbers(self, mark: DecimalMark, advice: str = "") -> np.ndarray:
        """Return the cells as numbers, with NaN where a value is missing."""
        if not mark.is_stated:
            self._refuse_ambiguous_marks(mark)
        if self.plain_numbers is not None and (mark.sign == "." or not self.marks):
            numbers = self.plain_numbers
        else:
            codes, texts = self.spellings
            words = TRUTH if set(self.distinct[1]) <= {*TRUTH, "0", "1"} else {}
            # A label such as None stands for a code, often 0, which must not be lost as a missing value.
            meanings = words | dict.fromkeys(UNKNOWN if self._is_labelled else self.missing, np.nan)
            read = [
                value if isinstance(value, float) else meanings.get(text, _number(text, mark))
                for text, value in zip(texts, self._values[1], strict=True)
            ]
            numbers = np.array([*read, np.nan])[codes]
        if (is_wrong := np.abs(numbers) > 1e30).any():
            row = int(np.argmax(is_wrong))
            for sign, grouped in _GROUPED.items():
                if grouped.fullmatch(key_of(self.cells.iloc[row])) and not mark.is_stated:
                    advice = f". If it has a thousands mark, give 'decimal_mark: \"{sign}\"' in a site file"
            raise self.fault(row, f"is not a plain number. Write it as 1234{mark.sign}5, or leave it blank{advice}.")
        return numbers

    def _refuse_ambiguous_marks(self, mark: DecimalMark) -> None:
        """Refuse a column of numbers such as 4.297, unless it or the table shows that the mark is a decimal one."""
        if not self.marks or any(self.marks.values()):
            return
        codes, texts = self.spellings
        for sign in self.marks:
            marked = [text for text in self._written if sign in text and _NUMBER[sign].fullmatch(text)]
            whole = [size for text in texts if re.fullmatch(r"[-+]?\d+", text) and (size := abs(float(text)))]
            if not marked or not all(map(_AMBIGUOUS.fullmatch, marked)):
                continue
            if sign == mark.sign:
                # Numbers with three decimals are seldom whole, whereas numbers below 1000 have no thousands mark.
                has_thousands_pattern = len(whole) >= 3 and len(marked) >= 10
                is_shown = not has_thousands_pattern if mark.is_proven else mark.is_usual and not whole
                if is_shown or max(whole, default=0) >= 1000:
                    continue
            raise self.fault(int(np.argmax(codes == texts.index(marked[0]))), ambiguous_mark_advice(marked[0], sign))

    def require_one_spelling(self) -> None:
        """Refuse categories that differ only by a final full stop or by the width of their letters."""
        codes, texts = self.distinct
        known = set(texts)
        for code, text in enumerate(texts):
            if (plain := unicodedata.normalize("NFKC", text).rstrip(".")) != text and plain in known:
                advice = "Spell them alike or, if they differ, list the column under 'categorical'."
                self.require(codes != code, f"looks like another spelling of {plain[:60]!r}. {advice}")

    def days(self, stated_format: str | None) -> np.ndarray:
        """Return the cells as days since 1970."""
        codes, texts = self.distinct
        self.require(codes >= 0, "is not a date. Give every row its date.")
        dates = pd.Series(texts).str.replace(_TIME_OF_DAY, "", regex=True)
        formats = [stated_format] if stated_format and self._written else [*_DATE_FORMATS, *_DAY_OR_MONTH_FIRST]
        readings = [
            pd.to_datetime(pd.Series(texts) if "%H" in form else dates, format=form, errors="coerce")
            for form in formats
        ]
        best = max(readings, key=lambda reading: reading.count())
        advice = "Write it as 2020-12-31, or give its 'date_format' in a site file, such as '%d/%m/%Y'."
        self.require((best.dt.year >= 1000).to_numpy()[codes], f"is not a date like the others. {advice}")
        for other in readings:
            if other.count() == len(texts):
                self.require((other == best).to_numpy()[codes], f"could be read in two ways. {advice}")
        return best.to_numpy("datetime64[D]").astype(np.int64)[codes]


def decimal_mark(columns: list[Column], stated: str | None, separator: str | None) -> DecimalMark:
    """Return the decimal mark of the whole table. Neither 1,234 nor 1.234 proves which it is."""
    proven = [sign for sign in ".," if any(column.marks.get(sign) for column in columns)]
    sign = stated or (proven[0] if proven else ".")
    return DecimalMark(sign, stated is not None, sign in proven, (sign, separator) == (".", ","))


def _number(text: str, mark: DecimalMark) -> float:
    """Return the number that this text spells, or infinity if it spells none."""
    if mark.is_stated and _GROUPED[mark.sign].fullmatch(text):
        text = re.sub(rf"[^-\d{mark.sign}]", "", text)
    text = _without_zero_decimals(text)
    return float(text.replace(",", ".")) if _NUMBER[mark.sign].fullmatch(text) else np.inf


def _are_bands(texts: list[str], is_number: np.ndarray) -> bool:
    """Return whether these are ranges, such as <5, 5-10 and >10, as opposed to measurements with a few limits."""
    bands = {text for text in texts if _BAND.fullmatch(text)}
    numbers = [text for text, is_one in zip(texts, is_number, strict=True) if is_one and text not in bands]
    if not bands or len(numbers) > _MOST_NUMBERS_AMONG_BANDS or not all(map(str.isdecimal, numbers)):
        return False
    # Beside numbers, a lone limit is a band only if it closes a count, as >2 does after 0, 1 and 2.
    closes_a_count = min(bands)[0] not in "<≤" and all(len(number) == 1 for number in numbers)
    return not numbers or len(bands) > len(numbers) or closes_a_count


def _without_zero_decimals(text: str) -> str:
    """Return 3 for 3.0, since programs write whole numbers as floats when a column has a blank."""
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text
