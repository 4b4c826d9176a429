"""Reads a plain table from a CSV, Excel, SAS, Stata or SPSS file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.file_kinds import SAS_FILES, STATISTICAL_FILES, WORKBOOKS
from omop_plp._utils.names import key_of
from omop_plp.data.tabular.dataset import matches
from omop_plp.data.tabular.delimited import read_delimited
from omop_plp.data.tabular.values import TRUTH
from omop_plp.study.table import TableColumns


class FileOptions(NamedTuple):
    """The settings of a site file that say how its table is read."""

    encoding: str | None
    sheet: str | None
    ignore_labels: tuple[str, ...]
    sas_catalog: Path | None


def read_table_file(path: Path, rules: TableColumns, options: FileOptions) -> pd.DataFrame:
    """Return the file's cells. Where a title may stand above the header, the study's column names find it."""
    expected = [*rules.roles.values(), *(rules.predictors or ())]
    wanted, ending = set(map(key_of, expected)), path.suffix.lower()

    def count_known(names: list[str]) -> int:
        return len(wanted & set(map(key_of, names))) if len(names) > 1 else 0

    def require_header(names: list[str]) -> None:
        if not count_known(names):
            found = [one[:40] for one in names[:30]]
            advice = suggest(expected[0], found) if len(found) > 1 else "Check that it is a table."
            raise InputError(f"{path} has no header line with the column '{expected[0]}'. {advice}")

    if path.is_dir() or ending in (".duckdb", ".zip"):
        raise InputError(
            f"{path} is not a CSV or Parquet file, nor one of Excel, SAS, Stata or SPSS, which a study on a table "
            "needs. Save it as one."
        )
    if options.sas_catalog and ending not in SAS_FILES:
        raise InputError(f"{path} is not a SAS file, so it has no 'sas_catalog'. Remove that from the site file.")
    if ending in WORKBOOKS:
        from omop_plp.data.tabular.workbooks import read_sheet

        table = read_sheet(path, options.sheet, count_known, "in a site file, as in sheet: {}")
        require_header(list(table.columns))
        return table
    if ending in STATISTICAL_FILES:
        from omop_plp.data.tabular.statistical import StatisticalFile

        file = StatisticalFile(path, str(path), options.encoding)
        labels = {
            name: own
            for name, own in file.value_labels(options.sas_catalog).items()
            if not matches(key_of(name), options.ignore_labels) and _is_read_by_label(key_of(name), own, rules)
        }
        return file.cells(labels)
    return read_delimited(path, options.encoding, count_known, require_header)


def _is_read_by_label(key: str, labels: Mapping[Any, str], rules: TableColumns) -> bool:
    """An id is read by its codes. So is the outcome, unless its labels say which value is the event."""
    if key != key_of(rules.outcome):
        return key != key_of(rules.id or "")
    words, event = set(map(key_of, labels.values())), key_of(rules.event or "yes")
    is_named = event in words or (event in TRUTH and not words.isdisjoint(TRUTH))
    return is_named and rules.event_below is None
