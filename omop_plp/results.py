"""A results folder: its tables, and how they are written and read."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omop_plp.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "omop-plp results", 1

MODEL = {"developed_on": str, "outcome": str, "learner": str, "sampler": str}
EVALUATION = {"developed_on": str, "evaluated_on": str, **MODEL, "split": str}
TABLES: dict[str, dict[str, Any]] = {
    "metrics": {
        **EVALUATION,
        **{"metric": str, "value": float, "lower": float, "upper": float, "rows": int, "events": int, "note": str},
    },
    "calibration": {
        **EVALUATION,
        **{"corrected": bool, "bin": int, "rows": int, "events": int, "predicted": float, "observed": float},
    },
    "roc": {**EVALUATION, "false_positive_rate": float, "sensitivity": float},
    "models": {
        **MODEL,
        **{"file": str, "sampling": str, "settings": str, "covariates": int, "training_rows": int},
        **{"training_events": int, "correction_intercept": float, "correction_slope": float, "seconds": float},
    },
    "importance": {**MODEL, "rank": int, "covariate_id": int, "name": str, "measure": str, "importance": float},
    "tuning": {**MODEL, "settings": str, "cv_auroc": float, "chosen": bool},
    "attrition": {
        **{"database": str, "outcome": str, "step": int, "description": str},
        **{"entries": int, "persons": int, "events": "Int64"},
    },
    "populations": {
        **{"database": str, "outcome": str, "rows": int, "events": int, "left_early": int, "covariates": int},
        **{"training_rows": int, "training_events": int, "test_rows": int, "test_events": int},
    },
    "notes": {"database": str, "note": str},
    "skipped": {"developed_on": str, "evaluated_on": str, **MODEL, "status": str, "reason": str},
}

# A spreadsheet runs text that starts like this as a formula, unless an apostrophe comes first.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")


def table_to_csv(name: str, rows: Iterable[Mapping[str, Any]]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns := TABLES[name])
    for row in rows:
        cells = (row[column] for column in columns)
        writer.writerow([f"'{cell}" if type(cell) is str and cell.startswith(_GUARDED) else cell for cell in cells])
    return text.getvalue().encode()


class Results:
    """The output of a run. Each CSV file in the folder is a DataFrame through `table`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        try:
            self.run: dict[str, Any] = json.loads((self.folder / "run.json").read_bytes())
            is_newer = self.run["version"] > VERSION
        except (OSError, ValueError, LookupError, TypeError):
            raise InputError(f"{self.folder} holds no finished results. Run the study into it first.") from None
        if is_newer:
            raise InputError(f"{self.folder} was written by a newer release. Upgrade omop-plp.")

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r})"

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self.table("metrics")

    @property
    def failures(self) -> int:
        """How many tasks failed; the table `skipped` says why."""
        return self.run["failures"]

    def table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        columns = TABLES[self._known(name)]
        table = pd.read_csv(
            self.folder / f"{name}.csv",
            dtype=columns,
            keep_default_na=False,
            na_values={column: [""] for column, kind in columns.items() if kind is not str},
        )
        return table.assign(**{key: table[key].str.removeprefix("'") for key, kind in columns.items() if kind is str})

    def records(self, name: str) -> list[dict[str, str]]:
        """A table as text, without the cost of importing pandas."""
        with (self.folder / f"{self._known(name)}.csv").open(encoding="utf-8", newline="") as file:
            return [{key: cell.removeprefix("'") for key, cell in row.items()} for row in csv.DictReader(file)]

    @staticmethod
    def _known(name: str) -> str:
        if name not in TABLES:
            raise InputError(f"Results have no table '{name}'. {suggest(name, TABLES)}")
        return name
