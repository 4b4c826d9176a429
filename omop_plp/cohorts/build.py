"""The rows of a cohort, however it is defined."""

from omop_plp.cdm.database import Database
from omop_plp.cdm.templates import day_number, template
from omop_plp.cohorts.rules import RuleCompiler
from omop_plp.cohorts.spans import Spans
from omop_plp.study.cohort import Cohort, RuleCohort


def cohort_rows(db: Database, cohort: Cohort, persons: str | None = None) -> Spans:
    """`persons` is an uploaded table of the only persons whose rows are wanted."""
    if isinstance(cohort, RuleCohort):
        return _fetch(db, RuleCompiler(db, cohort, persons).sql()).merged()
    return _fetch(db, _table_sql(db.cohort_table(cohort.table), cohort.id, persons))


def _table_sql(table: str, cohort_id: int, persons: str | None) -> str:
    return template(
        "cohorts/table",
        cohort_table=table,
        cohort_id=cohort_id,
        start_day=day_number("cohort_start_date"),
        end_day=day_number("cohort_end_date"),
        restricted=persons is not None,
        persons=persons,
    )


def _fetch(db: Database, sql: str) -> Spans:
    return Spans.sorted(*db.arrays(sql, subject_id="int64", start_day="int32", end_day="int32").values())
