"""The kinds of file that need an optional library, known by their endings."""

from pathlib import Path

from omop_plp._utils.errors import require_extra

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SAS_FILES = (".sas7bdat", ".xpt")
STATISTICAL_FILES = (*SAS_FILES, ".dta", ".sav", ".zsav")


def require_reader(file: Path) -> None:
    """Name the extra that this file needs, if it is not installed."""
    if file.suffix.lower() in WORKBOOKS:
        require_extra("python_calamine", "excel", f"Reading {file.name}")
    elif file.suffix.lower() in STATISTICAL_FILES:
        require_extra("pyreadstat", "readstat", f"Reading {file.name}")
