"""A linear model as one SELECT that scores people inside the database."""

from omop_plp.interop.linear import Terms
from omop_plp.interop.sql_cells import Cells, spans_sql
from omop_plp.models.model import Model
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.database.engines.transcript import Transcript
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.templates import template
from omop_plp.study.settings import CohortStudy

OPENING = "-- Written by omop-plp."
DIALECTS = ("postgresql", "duckdb")
_PLANNER = """-- For this session. PostgreSQL would otherwise scan each table once for each person.
SET enable_nestloop = off;
SET jit = off;
"""


def scoring_script(model: Model, study: CohortStudy, site: Site, dialect: str) -> str:
    terms, db = Terms.of(model), Transcript(site, dialect)
    periods = f"SELECT person_id AS subject_id, first_day AS start_day, last_day AS end_day FROM ({periods_sql(db)}) o"
    entries = db.derive(
        template(
            "scoring/entries",
            target=spans_sql(db, study.target),
            periods=template("scoring/merged", spans=periods),
            person=db.table("person"),
        )
    )
    rows = [f"({one}, {terms.slopes[one]:.17e}, {terms.offsets[one]:.17e})" for one in terms.slopes] or ["(0, 0, 0)"]
    listed = db.verbatim("(VALUES\n" + ",\n".join(rows) + "\n) w (covariate_id, slope, addend)")
    weights = db.derive(template("scoring/weights", listed=listed))
    cells = Cells(db, entries, weights).of(study, set(terms.slopes))
    select = template(
        "scoring/risks", entries=entries, weights=weights, cells=cells, intercept=f"{terms.intercept:.17e}"
    )
    about = f"{OPENING} It reads only, and gives a risk for each entry of the target cohort.\n"
    return about + _PLANNER * (dialect == "postgresql") + db.statement(select)
