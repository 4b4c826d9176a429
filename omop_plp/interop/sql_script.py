"""A linear model as one SELECT that scores people inside the database."""

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.interop.entry_rules import EntryRules
from omop_plp.interop.linear import Terms
from omop_plp.interop.sql_cells import Cells, spans_sql
from omop_plp.models.drift.applicability import Applicability
from omop_plp.models.model import Model
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.templates import template
from omop_plp.study.settings import CohortStudy

OPENING = "-- Written by omop-plp."
DIALECTS = ("postgresql", "duckdb")
_PLANNER = """-- For this session. PostgreSQL would otherwise scan each table once for each person.
SET enable_nestloop = off;
SET jit = off;
SET standard_conforming_strings = on;
"""
_NO_LIMITS = "-1e308, 1e308, 0"


def scoring_script(model: Model, study: CohortStudy, site: Site, dialect: str) -> str:
    """Return a script that gives the same rows, risks and reasons as `predict`."""
    terms, db, applicability = Terms.of(model), Transcript(site, dialect), Applicability(model)
    rules = EntryRules(study, applicability)
    judged = rules.sql(db, spans_sql(db, study.target), _outcome_sql(db, study))
    entries = db.derive(template("scoring/entries", judged=judged))
    reasons, limits = rules.reasons, {}
    for column in np.flatnonzero(np.isfinite(applicability.bounds).all(axis=1)).tolist():
        lowest, highest = applicability.bounds[column]
        limits[int(model.covariate_ids[column])] = f"{lowest:.17e}, {highest:.17e}, {len(reasons)}"
        reasons.append(applicability.reason_for(column))
    rows = [
        f"{one}, {terms.slopes[one]:.17e}, {terms.offsets[one]:.17e}, {limits.get(one, _NO_LIMITS)}"
        for one in terms.slopes
    ]
    listed = _values(
        db, rows or [f"0, 0, 0, {_NO_LIMITS}"], "w (covariate_id, slope, addend, lowest, highest, reason_id)"
    )
    weights = db.derive(template("scoring/weights", listed=listed))
    texts = ["{}, '{}'".format(number, reason.replace("'", "''")) for number, reason in enumerate(reasons) if reason]
    select = template(
        "scoring/risks",
        entries=entries,
        weights=weights,
        cells=Cells(db, entries, weights).of(study, set(terms.slopes)),
        intercept=f"{terms.intercept:.17e}",
        reasons=_values(db, texts, "r (reason_id, reason)"),
    )
    about = f"{OPENING} It reads only, and gives each entry of the target cohort a risk, or the reason for none.\n"
    return about + (_PLANNER if dialect == "postgresql" else "") + db.statement(select)


def _outcome_sql(db: Transcript, study: CohortStudy) -> str | None:
    try:
        return next((spans_sql(db, cohort) for cohort in study.outcomes.values()), None)
    except InputError as error:
        raise InputError(f"The script reads the outcome, to exclude people who have had it. {error}") from None


def _values(db: Transcript, rows: list[str], alias: str) -> str:
    return db.verbatim("(VALUES\n" + ",\n".join(f"({row})" for row in rows) + f"\n) {alias}")
