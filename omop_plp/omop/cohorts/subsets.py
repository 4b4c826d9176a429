"""Compiles a subset of a cohort to SQL, with the semantics of the subset operators of OHDSI's CohortGenerator.

Every query here takes and gives the columns `subject_id`, `start_day` and `end_day`.
"""

from collections.abc import Callable

from omop_plp._utils.periods import day_number
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import template
from omop_plp.study.cohort import Cohort, Membership, SubsetCohort

_DAY_COLUMNS = {"cohort_start": "start_day", "cohort_end": "end_day"}
_AGE = "YEAR(DATEADD(day, CAST(e.start_day AS INT), CAST('19700101' AS DATE))) - NULLIF(p.year_of_birth, 0)"


def subset_sql(db: Database, subset: SubsetCohort, entries: str, other_sql: Callable[[Cohort], str]) -> str:
    """Return a query for those of `entries` that are in the subset. `other_sql` compiles the other cohorts."""
    if subset.limit in ("first_ever", "last_ever"):
        entries = template("cohorts/subset_limit", entries=entries, latest=subset.limit == "last_ever")
    entries = _by_person_and_observation(db, subset, entries)
    for memberships, negate in ((subset.in_cohort, False), (subset.not_in_cohort, True)):
        for membership in memberships:
            entries = _by_membership(membership, negate, entries, other_sql)
    if subset.limit in ("earliest_remaining", "latest_remaining"):
        entries = template("cohorts/subset_limit", entries=entries, latest=subset.limit == "latest_remaining")
    # CohortGenerator tests the dates and the duration only after it has chosen a person's entry.
    first, last = (None if day is None else day_number(day) for day in (subset.from_date, subset.to_date))
    conditions = _between("e.start_day", first, last)
    conditions += _between("ABS(e.end_day - e.start_day)", subset.min_duration_days or None, None)
    entries = template(
        "cohorts/subset_filter", entries=entries, by_person=False, by_observation=False, conditions=_and(conditions)
    )
    # Storing the result keeps the queries shallow, however deeply subsets are nested.
    return f"SELECT subject_id, start_day, end_day FROM {db.derive(entries)} s"


def _by_person_and_observation(db: Database, subset: SubsetCohort, entries: str) -> str:
    conditions = _between(_AGE, *subset.age)
    columns = ["year_of_birth"] if conditions else []
    for name in ("gender", "race", "ethnicity"):
        if concepts := getattr(subset, name):
            columns.append(f"{name}_concept_id")
            conditions.append(f"p.{name}_concept_id IN ({', '.join(map(str, concepts))})")
    by_observation = bool(subset.observed_days_before or subset.observed_days_after)
    return template(
        "cohorts/subset_filter",
        entries=entries,
        by_person=bool(columns),
        person=db.table("person", "person_id", *columns) if columns else None,
        by_observation=by_observation,
        periods=periods_sql(db) if by_observation else None,
        days_before=subset.observed_days_before,
        days_after=subset.observed_days_after,
        conditions=_and(conditions),
    )


def _by_membership(membership: Membership, negate: bool, entries: str, other_sql: Callable[[Cohort], str]) -> str:
    first, last = membership.days or (None, None)
    conditions = _between("o.end_day - e.start_day", first, None) + _between("o.start_day - e.start_day", None, last)
    for window in membership.windows:
        distance = f"o.{_DAY_COLUMNS[window.other_anchor]} - e.{_DAY_COLUMNS[window.anchor]}"
        inside = _between(distance, *window.days)
        conditions += [f"NOT (1 = 1 {_and(inside)})"] if window.outside else inside
    others = (
        f"SELECT {number} AS cohort_number, subject_id, start_day, end_day FROM ({other_sql(cohort)}) c"
        for number, cohort in enumerate(membership.cohort)
    )
    return template(
        "cohorts/subset_membership",
        entries=entries,
        others=" UNION ALL ".join(others),
        conditions=_and(conditions),
        needed=len(membership.cohort) if membership.match == "all" else 1,
        negate=negate,
    )


def _between(value: str, lowest: int | None, highest: int | None) -> list[str]:
    """Return the conditions that a value lies within these bounds, either of which may be open."""
    return [f"{value} {sign} {bound}" for sign, bound in ((">=", lowest), ("<=", highest)) if bound is not None]


def _and(conditions: list[str]) -> str:
    return " ".join(f"AND {condition}" for condition in conditions)
