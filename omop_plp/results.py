"""A results folder: its tables, and how they are written and read."""

import csv
import io
import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from omop_plp.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION = "omop-plp results", 1

MODEL = {"developed_on": str, "outcome": str, "learner": str, "sampler": str}
EVALUATION = {"developed_on": str, "evaluated_on": str, **MODEL, "split": str}
POPULATION = {"database": str, "outcome": str}
ESTIMATE = {"value": float, "lower": float, "upper": float}
_SPLIT_SIZES = dict.fromkeys(("training_rows", "training_events", "test_rows", "test_events"), "Int64")
RATES = ("flagged", "sensitivity", "specificity", "ppv", "npv", "f1", "g_mean", "net_benefit", "net_benefit_all")


def _of(kind: Any, *columns: str) -> dict[str, Any]:
    return dict.fromkeys(columns, kind)


_SIZES = _of("Int64", "rows", "events")
TABLES: dict[str, dict[str, Any]] = {
    "metrics": EVALUATION | {"metric": str} | ESTIMATE | {"standard_error": float} | _SIZES | {"note": str},
    "calibration": EVALUATION | {"corrected": bool, "bin": int} | _SIZES | _of(float, "predicted", "observed"),
    "smooth_calibration": EVALUATION | _of(float, "predicted", "observed"),
    "risk_groups": EVALUATION | {"risk_from": float} | _SIZES | _of(float, "predicted", "predicted_uncorrected"),
    "thresholds": EVALUATION | _of(float, "threshold", *RATES, "net_benefit_lower", "net_benefit_upper"),
    "subgroups": EVALUATION
    | _of(str, "grouping", "group")
    | _SIZES
    | _of(float, *(name + end for name in ("auroc", "observed_expected") for end in ("", "_lower", "_upper"))),
    "differences": EVALUATION
    | {"item": str, "covariate_id": "Int64", "is_share": bool, "having": "Int64"}
    | _of(float, "development", "here", "difference"),
    "absent": EVALUATION | {"covariate_id": "Int64", "name": str, "weight": float},
    "updates": EVALUATION | _of(str, "update", "metric") | ESTIMATE,
    "evaluations": EVALUATION | _SIZES | _of(int, "risk_levels", "smallest_at_a_level", "smallest_at_max_f1"),
    "models": MODEL
    | _of(str, "file", "fit", "sampling", "settings")
    | _of("Int64", "covariates", "training_rows", "training_events", "rarest_covariate", "fewest_people")
    | _of(float, "correction_intercept", "correction_slope", "seconds"),
    "importance": MODEL
    | _of(int, "rank", "covariate_id")
    | _of(str, "name", "measure")
    | _of(float, "importance", "weight"),
    "tuning": MODEL | {"settings": str, "cv_auroc": float, "chosen": bool},
    "learning": MODEL
    | {"fraction": float}
    | _of("Int64", "training_rows", "training_events")
    | _of(float, "auroc", "lower", "upper"),
    "attrition": POPULATION | {"step": int, "description": str} | _of("Int64", "entries", "persons", "events"),
    "populations": POPULATION | _SIZES | _of("Int64", "left_early", "most_entries", "covariates") | _SPLIT_SIZES,
    "covariates": POPULATION
    | {"covariate_id": int, "name": str, "is_share": bool}
    | _of("Int64", "having_with", "having_without")
    | _of(float, "mean_with", "mean_without", "difference"),
    "notes": {"database": str, "note": str},
    "skipped": {"developed_on": str, "evaluated_on": str, **MODEL, "status": str, "reason": str},
}

# A spreadsheet runs text that starts like this as a formula, unless an apostrophe comes first.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")


def table_to_csv(name: str, rows: Iterable[Mapping[str, Any]]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns := TABLES[name])
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow([f"'{cell}" if type(cell) is str and cell.startswith(_GUARDED) else cell for cell in cells])
    return text.getvalue().encode()


def frame_to_csv(frame: "pd.DataFrame", **options: Any) -> bytes:
    def guarded(cells: "pd.Series") -> "pd.Series":
        risky = {cell: f"'{cell}" for cell in cells.unique() if type(cell) is str and cell.startswith(_GUARDED)}
        return cells.replace(risky) if risky else cells

    texts = {name: guarded(frame[name]) for name in frame.select_dtypes(exclude=["number", "bool", "datetime"])}
    return frame.assign(**texts).to_csv(index=False, lineterminator="\n", **options).encode()


def read_frame(file: Any, columns: Mapping[str, Any], source: str) -> "pd.DataFrame":
    import pandas as pd

    blanks = {column: [""] for column, kind in columns.items() if kind is not str}
    try:
        table = pd.read_csv(
            file,
            usecols=list(columns),
            dtype=columns,
            keep_default_na=False,
            na_values=blanks,
        )
    except (OSError, ValueError, TypeError, OverflowError):
        raise InputError(f"{source} is missing or damaged. Make it again with the command that wrote it.") from None
    for name in (name for name, kind in columns.items() if kind is str):
        if guarded := {cell: cell[1:] for cell in table[name].unique() if str(cell).startswith("'")}:
            table[name] = table[name].replace(guarded)
    return table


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

    def _repr_html_(self) -> str:
        shown = self.metrics.query("split != 'cv' and metric in ('auroc', 'observed_expected', 'calibration_slope')")
        table = shown.pivot(index=list(EVALUATION), columns="metric", values="value")
        return table.to_html(float_format="{:.3f}".format, max_rows=60, na_rep="")

    @property
    def study(self) -> dict[str, Any]:
        """With every setting spelt out."""
        file = self.folder / "resolved_study.yaml"
        try:
            # With ATLAS cohorts it runs to megabytes, which only the C parser reads quickly.
            return dict(yaml.load(file.read_bytes(), yaml.CSafeLoader))
        except (OSError, TypeError, ValueError, yaml.YAMLError):
            raise InputError(f"{file} is missing or damaged. Make it again with the command that wrote it.") from None

    def minimum(self, given: int | None = None) -> int:
        """The minimum cell count: the one given, or else the largest that these results' sites set."""
        if given is not None and given < 1:
            raise InputError(f"The minimum cell count is {given}. Give 1 or more.")
        return given or self.run["min_cell_count"]

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return self.table("metrics")

    @property
    def failures(self) -> int:
        """How many tasks failed; the table `skipped` says why."""
        return self.run["failures"]

    def table(self, name: str) -> "pd.DataFrame":
        file = self.folder / f"{self._known(name)}.csv"
        return read_frame(file, TABLES[name], str(file))

    def records(self, name: str) -> list[dict[str, str]]:
        """A table as text, without the cost of importing pandas."""
        with (self.folder / f"{self._known(name)}.csv").open(encoding="utf-8", newline="") as file:
            return [{key: cell.removeprefix("'") for key, cell in row.items()} for row in csv.DictReader(file)]

    @staticmethod
    def _known(name: str) -> str:
        if name not in TABLES:
            raise InputError(f"Results have no table '{name}'. {suggest(name, TABLES)}")
        return name
