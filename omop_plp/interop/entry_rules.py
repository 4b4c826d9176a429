"""The entries of a target cohort to which a model applies. `predict` and the SQL script run the same query."""

import logging
from dataclasses import dataclass

import numpy as np

from omop_plp.models.drift.applicability import FAR_OUTSIDE, UNSEEN, Applicability
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database.base import Database, MissingTable
from omop_plp.omop.database.templates import template
from omop_plp.omop.extraction import outcome_rows, reading
from omop_plp.study.cohort import FileCohort
from omop_plp.study.settings import CohortStudy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EntryRules:
    study: CohortStudy
    applicability: Applicability

    @property
    def washout_days(self) -> int:
        return max(self.study.entries.washout_days, self.study.population.washout_days)

    @property
    def reasons(self) -> list[str | None]:
        """The reason for each value of the query's column `exclusion`."""
        return [
            None,
            "Not in the table person",
            "Outside every observation period",
            "Not the person's first entry",
            f"Observed for fewer than {self.washout_days} days before entry (washout)",
            "Had the outcome before the risk window",
            FAR_OUTSIDE + "age",
            UNSEEN + "gender",
            "No year of birth",
        ]

    def sql(self, db: Database, target: str, outcome: str | None) -> str:
        """Return the query that judges each entry. Both cohorts are queries of `subject_id` and their days."""
        entries, population = self.study.entries, self.study.population
        (youngest, oldest), genders = self.applicability.ages, self.applicability.genders
        if population.exclude_prior_outcome and outcome is None:
            log.warning("The outcome's cohort is not available, so people who have had the outcome get a risk too.")
        # Periods that share a day are one even at a site that keeps adjoining periods apart.
        spans = "person_id AS subject_id, first_day AS start_day, last_day AS end_day"
        return template(
            "scoring/judged",
            target=target,
            person=db.table("person", "person_id", "year_of_birth", "gender_concept_id"),
            periods=template("scoring/merged", spans=f"SELECT {spans} FROM ({periods_sql(db)}) o"),
            first_ever=entries.first_only,
            first_observed=population.first_exposure_only,
            entry_washout=entries.washout_days,
            washout=self.washout_days,
            has_outcome=outcome is not None,
            outcome=outcome,
            lookback=population.prior_outcome_lookback_days,
            anchor="end_day" if population.start_anchor == "cohort_end" else "start_day",
            risk_start=population.risk_window[0],
            youngest=youngest,
            oldest=oldest,
            needs_birth_year=self.applicability.needs_birth_year,
            has_genders=bool(genders),
            genders=tuple(genders or ()),
        )

    def judge(self, db: Database, target: Spans) -> tuple[Spans, np.ndarray]:
        """Return the distinct entries of `target`, and for each the reason that excludes it, or None."""
        if not len(target):
            return target, np.empty(0, object)
        db.persons = db.upload(person_id=target.person[target.starts_person])
        outcome = self._outcome_rows(db)
        sql = self.sql(db, _uploaded(db, target), None if outcome is None else _uploaded(db, outcome))
        with reading(None):
            found = db.arrays(sql, person_id="int64", index_day="int32", end_day="int32", exclusion="int32")
        order = np.lexsort((found["exclusion"], found["index_day"], found["person_id"]))
        person, start, end, exclusion = (values[order] for values in found.values())
        return Spans(person, start, end), np.array(self.reasons, object)[exclusion]

    def _outcome_rows(self, db: Database) -> Spans | None:
        """Return the outcome's rows, or None if this site does not have them."""
        for name, cohort in self.study.outcomes.items():
            if isinstance(cohort, FileCohort) and not (cohort.folder / cohort.file).is_file():
                return None
            with reading(f"the outcome '{name}'"):
                try:
                    return outcome_rows(self.study, db, name)
                except MissingTable as error:
                    log.warning(str(error))
        return None


def _uploaded(db: Database, spans: Spans) -> str:
    if not len(spans):
        return "SELECT 0 AS subject_id, 0 AS start_day, 0 AS end_day FROM (SELECT 1 AS one) nothing WHERE 1 = 0"
    table = db.upload(subject_id=spans.person, start_day=spans.start, end_day=spans.end)
    return f"SELECT subject_id, start_day, end_day FROM {table} u"
