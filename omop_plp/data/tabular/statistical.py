"""Reads the data files of SAS, Stata and SPSS."""

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyreadstat

from omop_plp._utils.errors import InputError
from omop_plp.data.tabular.cells import Label, cell_of

_CELLS_IN_A_PIECE = 20_000_000
_XPORT_RECORD_BYTES, _XPORT_TABLE = 80, b"HEADER RECORD*******MEMB"


class Clock(NamedTuple):
    """How a format counts time."""

    origin: str
    seconds_per_unit: float


SAS_DAYS, SAS_SECONDS = Clock("1960-01-01", 86_400), Clock("1960-01-01", 1)
# Only its display format says that a number is a date. pyreadstat's own lists lack common ones, such as %tdDD/NN/CCYY.
_SAS_CLOCKS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX)|NLDATM|EURDFDT|(B|E|IS)8601D[NTXZ]": SAS_SECONDS,
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|YYMON|JULIAN|NLDATE[LMSW]?"
    r"|EURDF(DD|DE|MY|WDX|WKX)|(B|E|IS)8601DA": SAS_DAYS,
}
_STATA_CLOCKS = {r"%-?t?d.*": SAS_DAYS, r"%-?tc(?!HH).*": Clock("1960-01-01", 0.001)}
_SPSS_CLOCKS = {r"[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR": Clock("1582-10-14", 1)}
_FORMATS: dict[str, tuple[Any, dict[str, Clock]]] = {
    ".sas7bdat": (pyreadstat.read_sas7bdat, _SAS_CLOCKS),
    ".xpt": (pyreadstat.read_xport, _SAS_CLOCKS),
    ".dta": (pyreadstat.read_dta, _STATA_CLOCKS),
    ".sav": (pyreadstat.read_sav, _SPSS_CLOCKS),
    ".zsav": (pyreadstat.read_sav, _SPSS_CLOCKS),
}


class Variable(NamedTuple):
    is_text: bool
    is_single: bool  # Stata's default type has 32 bits.
    exact_below: float  # Larger whole numbers may have lost digits.
    clock: Clock | None
    format: str


class StatisticalFile:
    """One file, which messages call `label`. Every value that the file declares to be missing is read as missing."""

    def __init__(self, path: Path, label: str, encoding: str | None) -> None:
        self._path, self._label, self._encoding = path, label, encoding and encoding.replace("_", "-")  # as in iconv
        self._ending = path.suffix.lower()
        self._reader, self._clocks = _FORMATS[self._ending]
        self._about = self._read(metadataonly=True)[1]
        if self._ending == ".xpt":
            self._require_one_whole_table()
        self.variables = {name: self._variable(name) for name in self._about.column_names}

    def has_rows(self) -> bool:
        return len(self._read(row_limit=1)[0]) > 0

    def pieces(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield these columns as they are stored, some rows at a time. There is always a first piece."""
        size = max(_CELLS_IN_A_PIECE // len(names), 1)
        for offset in count(0, size):
            piece = self._read(usecols=list(names), row_offset=offset, row_limit=size)[0]
            yield piece
            if len(piece) < size:
                return

    def value_labels(self, catalog: Path | None) -> dict[str, dict[Any, str]]:
        """Return the labels of each column that has some. SAS keeps them apart from the data, in a catalog."""
        if catalog is None:
            return self._about.variable_value_labels
        try:
            stored = pyreadstat.read_sas7bcat(catalog, encoding=self._encoding)[1].value_labels
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(f"Cannot read {catalog} as a SAS catalog ({error}). Check the 'sas_catalog'.") from None
        formats = {_name_of(shown): labels for shown, labels in stored.items()}
        return {name: formats[key] for name, one in self.variables.items() if (key := _name_of(one.format)) in formats}

    def cells(self, labels: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
        """Return the table without its empty rows, and with these labels in place of their codes."""
        columns = {}
        for name, stored in self._read()[0].items():
            variable, own = self.variables[name], labels.get(name, {})
            codes, distinct = pd.factorize(stored)
            values = distinct.tolist()
            if variable.clock:
                times = as_times(np.array(values, float), variable.clock).tolist()
                values = [time or value for time, value in zip(times, values, strict=True)]
            elif variable.is_single:  # The shortest digits give back 0.1, and not 0.10000000149.
                values = [value if value in own else float(str(np.float32(value))) for value in values]
            cells = [Label(own[value]) if own.get(value) else cell_of(value, variable.exact_below) for value in values]
            columns[name] = np.array([*cells, ""], object)[codes]
        table = pd.DataFrame(columns, dtype=object)
        table.index = pd.RangeIndex(1, len(table) + 1, name="row")
        is_filled = (table.to_numpy() != "").any(axis=1)
        gaps = np.flatnonzero(~np.trim_zeros(is_filled, "b")) + 1
        table = table[is_filled]
        table.attrs = {"gap": next(iter(gaps.tolist()), None), "separator": None}
        return table

    def _read(self, **options: Any) -> tuple[pd.DataFrame, Any]:
        try:
            return self._reader(self._path, encoding=self._encoding, disable_datetime_conversion=True, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OSError) as error:
            is_text = isinstance(error, UnicodeError) or re.search("encoding|character set", str(error))
            advice = "Give its 'encoding' in a site file, such as cp1252" if is_text else "Check that it is whole"
            raise InputError(f"Cannot read {self._label} as a {self._ending} file ({error}). {advice}.") from None

    def _variable(self, name: str) -> Variable:
        kind, shown = self._about.readstat_variable_types[name], self._about.original_variable_types[name] or ""
        bits = 24 if kind == "float" else 53
        if self._clocks is _SAS_CLOCKS:  # SAS may keep only the first 3 to 7 bytes of a number.
            bits = min(bits, 8 * self._about.variable_storage_width[name] - 11)
        clocks = (clock for form, clock in self._clocks.items() if re.fullmatch(form, _name_of(shown), re.IGNORECASE))
        is_text = kind == "string"
        return Variable(is_text, kind == "float", 2.0**bits, None if is_text else next(clocks, None), shown)

    def _require_one_whole_table(self) -> None:
        """A transport file does not state its number of rows, so its reader notices neither of these faults."""
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if len(content) % _XPORT_RECORD_BYTES:
                raise InputError(f"{self._label} has been cut short. Get a fresh copy of it.")
            if content.find(_XPORT_TABLE) != content.rfind(_XPORT_TABLE):
                raise InputError(f"{self._label} holds several tables. Export each to a file of its own.")


def as_times(numbers: np.ndarray, clock: Clock) -> np.ndarray:
    """Return the moments that these numbers count, with NaT for any outside the years 1000 to 9999."""
    seconds = np.floor(numbers * clock.seconds_per_unit + 1e-4) + np.datetime64(clock.origin, "s").astype(np.int64)
    first, last = np.array(["1000-01-01", "10000-01-01"], "datetime64[s]").astype(np.int64)
    return np.where((first <= seconds) & (seconds < last), seconds, np.nan).astype("datetime64[s]")


def _name_of(shown: str) -> str:
    """Return a display format without its width, as DATE for DATE9."""
    return shown.rstrip("0123456789.").upper()
