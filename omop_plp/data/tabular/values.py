"""One column's cells as numbers, categories or dates. What could be read in two ways is refused."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError
from omop_plp.data.tabular.files import key_of

UNKNOWN = frozenset(("", "na", "n/a", "nan", "null", "#n/a", "\\n", ".", "?", "<na>", "nat"))
# As an outcome, these two could as well mean that nothing happened.
_MISSING = UNKNOWN | {"none", "-"}
_TRUTH = dict.fromkeys(("yes", "y", "true", "t"), 1.0) | dict.fromkeys(("no", "n", "false", "f"), 0.0)
_NUMBER = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?") for mark in ".,"}
# As a spreadsheet shows a number: with a unit sign, a limit, or its thousands apart.
_DRESSED = re.compile(r"[-+(<>=~$€£' ]*\d[\d.,' \u2019]*[%$€£) ]*")
_WHOLE = re.compile(r"-?\d+\.0+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d{1,4}[/.-]\d\d?[/.-]\d{2,4}|\d\d?[ -][a-z]{3}[ -]\d{2,4}")
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d-%b-%Y", "%d %b %Y", "%d%b%Y", "%b %d, %Y", "%B %d, %Y")
_DAY_OR_MONTH_FIRST = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y")
_TIME_OF_DAY = r"[t ]\d\d?:\d\d.*$"


@dataclass
class Column:
    name: str
    cells: pd.Series
    source: str
    missing: frozenset[str] = _MISSING

    def fault(self, row: int, problem: str) -> InputError:
        place = f"line {self.cells.index[row]}" if self.cells.index.name == "line" else f"row {row + 1}"
        return InputError(f"{self.source}, {place}, column '{self.name}': {str(self.cells.iloc[row])[:60]!r} {problem}")

    def require(self, is_right: np.ndarray, problem: str) -> None:
        if not is_right.all():
            raise self.fault(int(np.argmin(is_right)), problem)

    @cached_property
    def plain_numbers(self) -> np.ndarray | None:
        """If the column is typed as numbers, or its text needs no thought."""
        if isinstance(self.cells.dtype, pd.CategoricalDtype) or self.cells.dtype.kind in "mM":
            return None
        try:
            return self.cells.mask(self.cells == "").to_numpy(float, na_value=np.nan)
        except (ValueError, TypeError):
            return None

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Each row's number among the distinct texts, or -1 where it is missing, and those texts."""
        codes, values = pd.factorize(self.cells)
        texts = [_tidy(value) for value in values]
        merged, kept = pd.factorize(np.array([None if text in self.missing else text for text in texts], object))
        return np.append(merged, -1)[codes], kept.tolist()

    @property
    def marks(self) -> dict[str, bool]:
        """The decimal marks that its numbers could have, and whether one of them proves it."""
        if self.plain_numbers is not None:
            return (
                {".": True}
                if self.cells.dtype == object and (np.floor(self.plain_numbers) < self.plain_numbers).any()
                else {}
            )
        found: dict[str, bool] = {}
        for mark, number in _NUMBER.items():
            if marked := [text for text in self.distinct[1] if mark in text and number.fullmatch(text)]:
                found[mark] = not all(map(_GROUPED.fullmatch, marked))
        return found

    @property
    def looks_numeric(self) -> bool:
        if self.plain_numbers is not None:
            return True
        codes, texts = self.distinct
        if isinstance(self.cells.dtype, pd.CategoricalDtype):
            return False
        is_number = np.array([any(form.fullmatch(text) for form in (*_NUMBER.values(), _DRESSED)) for text in texts])
        # F alone is a sex, and not a truth value.
        is_truth = set(texts) <= _TRUTH.keys() and set(texts) != {"f"}
        return is_truth or bool(is_number[codes[codes >= 0]].mean() > 0.5)

    @property
    def looks_like_dates(self) -> bool:
        if self.plain_numbers is not None:
            return False
        texts = self.distinct[1]
        return self.cells.dtype.kind in "mM" or 2 * sum(bool(_DATE.match(text)) for text in texts) > len(texts)

    def numbers(self, mark: str, advice: str = "") -> np.ndarray:
        """NaN where a value is missing."""
        if self.plain_numbers is not None and (mark == "." or not self.marks):
            numbers = self.plain_numbers
        else:
            codes, texts = self.distinct
            words = _TRUTH if set(texts) <= {*_TRUTH, "0", "1"} else {}
            read = [
                float(text.replace(",", ".")) if _NUMBER[mark].fullmatch(text) else words.get(text, np.inf)
                for text in texts
            ]
            numbers = np.array([*read, np.nan])[codes]
        form = f"1234{mark}5"
        self.require(
            ~(np.abs(numbers) > 1e30), f"is not a plain number. Write it as {form}, or leave it blank{advice}."
        )
        return numbers

    def days(self, stated_format: str | None) -> np.ndarray:
        """From 1970."""
        codes, texts = self.distinct
        self.require(codes >= 0, "is no date. Give every row its date.")
        dates = pd.Series(texts).str.replace(_TIME_OF_DAY, "", regex=True)
        formats = [stated_format] if stated_format else [*_DATE_FORMATS, *_DAY_OR_MONTH_FIRST]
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


def decimal_mark(columns: list[Column], stated: str | None) -> str:
    """One mark for the whole table. 1,234 alone does not prove a decimal comma."""
    proving_commas = [column for column in columns if column.marks.get(",")]
    has_points = any(column.marks.get(".") for column in columns)
    return "," if stated == "," or (proving_commas and not has_points) else "."


def _tidy(value: object) -> str:
    text = key_of(value).replace("\N{MINUS SIGN}", "-")
    # A blank among whole numbers makes floats of them.
    return text.partition(".")[0] if _WHOLE.fullmatch(text) else text
