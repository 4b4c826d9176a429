"""Covariates that a user defines: from a cohort, from SQL or from a Python function."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import derive_seed
from omop_plp.omop.cohorts.build import cohort_rows, cohort_sql, require_generated
from omop_plp.omop.covariates.blocks import Block, column_block, value_block
from omop_plp.omop.covariates.settings import Covariates
from omop_plp.omop.covariates.source import ConceptFilter, Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.omop.database.scripts import USUAL_PARAMETERS, Script
from omop_plp.omop.database.templates import template
from omop_plp.study.base import Id, LookBack, Text
from omop_plp.study.cohort import Cohort, Parameters

if TYPE_CHECKING:
    import pandas as pd

_EARLIEST_DAY = -(2**30)
_EARLIEST_IN_SQL = -(2**17)  # This is before any record, and is still a valid date on every engine.
_CELL_TYPES = {"row_id": "int64", "covariate_id": "int64", "covariate_value": "float64"}


class Custom(Covariates):
    """Covariates that the user defines and names."""

    called: Text

    @property
    def label(self) -> str:
        return f"{self.name} '{self.called}'{self.window_label}"


class CohortCovariate(Custom):
    """A covariate that has a value when the person is in a cohort at some time in the window."""

    cohort: Cohort
    window: LookBack = (-365, 0)
    value: Literal["flag", "count", "age", "log_age"] = "flag"
    analysis_id: int = Field(150, ge=1, le=999)
    covariate_id: Id | None = Field(None, description="By default, the cohort's id times 1000, plus the analysis id.")

    def build(self, source: Source) -> Block:
        entries, (start, end) = source.entries, self.window
        spans = cohort_rows(source.db, self.cohort).one_per_start()
        if not len(spans):
            require_generated(source.db, self.cohort, f"The covariate '{self.called}'")
        rows, near = spans.starting_between(
            entries.subject_id, np.full(len(entries), _EARLIEST_DAY), entries.index_day + end
        )
        if start is not None:
            rows = rows[near.end >= entries.index_day[rows] + start]
        rows, counts = np.unique(rows, return_counts=True)
        values = counts if self.value == "count" else np.ones(len(rows))
        if self.value in ("age", "log_age"):
            rows = rows[(entries.birth_year[rows] != 0) & (entries.age[rows] > 0)]
            values = entries.age[rows] if self.value == "age" else np.log(entries.age[rows])
        kind = {"flag": "cohort", "count": "cohort count", "age": "age in cohort", "log_age": "log age in cohort"}
        when = Request(self.analysis_id, self.window, "", ConceptFilter()).when
        return column_block(source, rows, self.id, values, f"{kind[self.value]} {when}: {self.called}")

    def gives_any(self, covariate_ids: Collection[int]) -> bool:
        return self.id in covariate_ids

    def cells_sql(self, source: SqlSource) -> str:
        amounts = {"flag": "1", "count": "COUNT(DISTINCT s.start_day)", "age": "e.age", "log_age": "LOG(e.age)"}
        return template(
            "scoring/cohort",
            entries=source.entries_table,
            spans=cohort_sql(source.db, self.cohort),
            covariate=self.id,
            amount=amounts[self.value],
            needs_age=self.value.endswith("age"),
            bounded=self.window[0] is not None,
            window_start=self.window[0],
            window_end=self.window[1],
        )

    @property
    def id(self) -> int:
        number = getattr(self.cohort, "id", None) or derive_seed(0, self.called)
        return self.covariate_id or number % (2**63 // 1000) * 1000 + self.analysis_id


class Computed(Custom):
    """Covariates whose cells come from the user's code, and so must be checked."""

    absent: Literal["zero", "missing"] = Field("zero", description="What it means for an entry to have no value.")

    def _block(self, source: Source, cells: Mapping[str, np.ndarray], names: Mapping[int, Any]) -> Block:
        known = ~np.isnan(cells["covariate_value"])
        rows, ids, values = (cells[column][known] for column in _CELL_TYPES)
        if ((rows < 0) | (rows >= source.height)).any():
            raise InputError(
                f"The covariates {self.label} give a row_id that no entry has. Use the entries' own row_id."
            )
        if np.isinf(values).any():
            raise InputError(f"The covariates {self.label} give an infinite value. Leave it out, or give a null.")
        order = np.lexsort((values, ids, rows))
        order = order[changes(rows[order], ids[order], values[order])]
        for repeated in ids[order][~changes(rows[order], ids[order])][:1]:
            raise InputError(f"The covariates {self.label} give an entry two values of {repeated}. Keep one.")
        named = {one: str(names.get(one) or f"{self.called} {one}") for one in np.unique(ids).tolist()}
        return value_block(source, rows[order], ids[order], values[order], named, self.absent == "missing")

    def _require_columns(self, columns: list[str]) -> None:
        if missing := [column for column in _CELL_TYPES if column not in columns]:
            raise InputError(
                f"The covariates {self.label} give no column '{missing[0]}'. They need: {', '.join(_CELL_TYPES)}."
            )


class SqlCovariates(Computed):
    """Covariates whose cells come from the user's OHDSI SQL."""

    shorthand: ClassVar[str | None] = "file"

    sql: str = Field(min_length=1, repr=False)
    parameters: Parameters = Field(default_factory=dict)

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        self._script()
        return self

    def build(self, source: Source) -> Block:
        db = source.db
        result = self._script().run(db, entries=_dated_entries(source))
        self._require_columns(columns := db.column_names(result))
        cells = db.arrays(f"SELECT * FROM {result} c WHERE covariate_value IS NOT NULL", **_CELL_TYPES)
        named = f"SELECT covariate_id, MIN(covariate_name) AS covariate_name FROM {result} c GROUP BY covariate_id"
        return self._block(source, cells, dict(db.rows(named)) if "covariate_name" in columns else {})

    def _script(self) -> Script:
        start, end = self.window or (None, None)
        window = {"start_day": _EARLIEST_IN_SQL if start is None else start, "end_day": end} if self.window else {}
        return Script.read(self.sql, _SCRIPT_PARAMETERS | window | self.parameters)


class FunctionCovariates(Computed):
    """Covariates whose cells come from `function(rows, query)`, in which `query` runs OHDSI SQL for a DataFrame."""

    shorthand: ClassVar[str | None] = "function"

    function: Callable[..., Any] = Field(exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _has_code(cls, options: dict[str, Any]) -> dict[str, Any]:
        if not callable(function := options.get("function")):
            raise ValueError("a study file cannot name code. In Python, give the function itself as 'function'")
        return {"called": getattr(function, "__name__", "function"), **options}

    def build(self, source: Source) -> Block:
        import pandas as pd

        db, entries = source.db, source.entries

        def query(sql: str) -> "pd.DataFrame":
            result = Script.read(sql, _SCRIPT_PARAMETERS).run(db, entries=_dated_entries(source))
            return pd.DataFrame(db.rows(f"SELECT * FROM {result} c"), columns=db.column_names(result))

        rows = {
            "row_id": np.arange(len(entries)),
            "subject_id": entries.subject_id,
            "cohort_start_date": entries.index_date,
        }
        frame = self.function(pd.DataFrame(rows), query)
        self._require_columns(list(getattr(frame, "columns", [])))
        if len(frame) and not all(
            pd.api.types.is_integer_dtype(frame[column]) for column in ("row_id", "covariate_id")
        ):
            raise InputError(f"The covariates {self.label} must give row_id and covariate_id as integers.")
        cells = {column: frame[column].astype(kind).to_numpy() for column, kind in _CELL_TYPES.items()}
        names = frame.groupby("covariate_id").covariate_name.min() if "covariate_name" in frame else {}
        return self._block(source, cells, dict(names))


_SCRIPT_PARAMETERS = USUAL_PARAMETERS | {"entries": "#entries"}


def _dated_entries(source: Source) -> str:
    return source.db.derive(template("covariates/dated_entries", entries=source.entries_table))
