"""Builds the statement that computes a linear model's risks inside a database."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp.omop.cohorts.build import cohort_sql
from omop_plp.omop.covariates.settings import Covariates
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.database.templates import template
from omop_plp.omop.scoring.eligibility import Eligibility
from omop_plp.study.cohort import Cohort

_POSTGRESQL_SETTINGS = """-- For this session. PostgreSQL would otherwise scan each table once for each person.
SET enable_nestloop = off;
SET jit = off;
SET standard_conforming_strings = on;
"""


class Weight(NamedTuple):
    """A covariate adds `slope * value + offset` to the log-odds of an entry that has a value."""

    slope: float = 0
    offset: float = 0
    # Each knot and coefficient of a spline also adds `coefficient * max(value - knot, 0) ** 3`.
    cubes: Sequence[tuple[float, float]] = ()
    # Each cut-point adds its log-odds to a value below it if its flag is set, and otherwise to one at or above it.
    steps: Sequence[tuple[float, bool, float]] = ()
    # A value outside this range gives no risk, and the reason with this number.
    lowest: float = -1e308
    highest: float = 1e308
    reason: int = 0


def entries_table(db: Transcript, rules: Eligibility, target: Cohort, outcome: Cohort | None) -> str:
    """Return a table of the target's entries, with the columns that `SqlSource` describes and their `exclusion`."""
    target_sql = cohort_sql(db, target)
    try:
        outcome_sql = None if outcome is None else cohort_sql(db, outcome)
    except InputError as error:
        raise InputError(f"The script reads the outcome, to exclude people who have had it. {error}") from None
    return db.derive(template("scoring/entries", eligibility=rules.sql(db, target_sql, outcome_sql)))


def cells_sql(source: SqlSource, covariates: Iterable[Covariates]) -> str:
    """Return a query for `row_id`, `covariate_id` and `amount`, which holds the cells of the wanted covariates."""
    no_cells = "SELECT 0 AS row_id, 0 AS covariate_id, CAST(0 AS FLOAT) AS amount WHERE 1 = 0"
    queries = (chosen.cells_sql(source) for chosen in covariates if chosen.gives_any(source.wanted_ids))
    return "\nUNION ALL\n".join([no_cells, *queries])


def risks_script(
    db: Transcript,
    entries: str,
    covariates: Iterable[Covariates],
    intercept: float,
    weights: Mapping[int, Weight],
    reasons: Sequence[str | None],
) -> str:
    """Return a script that gives each row of `entries` a risk, or the reason for none.

    `weights` is keyed by covariate id. `reasons` has the text for each number that an entry or a weight can give.
    """
    rows = [
        f"{covariate_id}, {one.slope:.17e}, {one.offset:.17e}, {one.lowest:.17e}, {one.highest:.17e}, {one.reason}"
        for covariate_id, one in (weights or {0: Weight()}).items()
    ]
    listed = _values(db, rows, "w (covariate_id, slope, addend, lowest, highest, reason_id)")
    weights_table = db.derive(template("scoring/weights", listed=listed))
    texts = ["{}, '{}'".format(number, reason.replace("'", "''")) for number, reason in enumerate(reasons) if reason]
    select = template(
        "scoring/risks",
        entries=entries,
        weights=weights_table,
        cells=cells_sql(SqlSource(db, entries, weights.keys(), weights_table), covariates),
        intercept=f"{intercept:.17e}",
        splines="".join(_spline_sql(one, weight.cubes) for one, weight in weights.items() if weight.cubes),
        steps="".join(_step_sql(one, *step) for one, weight in weights.items() for step in weight.steps),
        reasons=_values(db, texts, "r (reason_id, reason)"),
    )
    return (_POSTGRESQL_SETTINGS if db.dialect == "postgresql" else "") + db.statement(select)


def _spline_sql(covariate_id: int, cubes: Sequence[tuple[float, float]]) -> str:
    """The value is capped, so that an absurd one gives its reason and no overflow."""
    terms = (
        f"({coefficient:.17e}) * POWER(LEAST(GREATEST(c.amount - ({knot:.17e}), 0), 1e50), 3)"
        for knot, coefficient in cubes
    )
    return f"\n    + CASE WHEN c.covariate_id = {covariate_id} THEN {' + '.join(terms)} ELSE 0 END"


def _step_sql(covariate_id: int, cut: float, is_below: bool, log_odds: float) -> str:
    holds = f"c.covariate_id = {covariate_id} AND c.amount {'<' if is_below else '>='} ({cut:.17e})"
    return f"\n    + CASE WHEN {holds} THEN ({log_odds:.17e}) ELSE 0 END"


def _values(db: Transcript, rows: list[str], alias: str) -> str:
    return db.verbatim("(VALUES\n" + ",\n".join(f"({row})" for row in rows) + f"\n) {alias}")
