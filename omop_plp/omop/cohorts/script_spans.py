"""A cohort's finished rows as one query, for a script that runs without Python."""

from omop_plp._utils.errors import InputError
from omop_plp.omop.cohorts.build import cohort_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import template
from omop_plp.study.cohort import Cohort, FileCohort, RuleCohort


def spans_sql(db: Database, cohort: Cohort) -> str:
    """Return a query for the rows that `cohort_rows` gives, as `subject_id`, `start_day` and `end_day`."""
    if isinstance(cohort, FileCohort):
        raise InputError("A file of cohort rows cannot go into the script. Load it into a cohort table, and name that.")
    sql = cohort_sql(db, cohort)
    return template("scoring/merged", spans=sql) if isinstance(cohort, RuleCohort) else sql
