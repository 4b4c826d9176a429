"""Joins the rules of a study with the limits of a model, to say which entries get a risk and why others do not."""

import logging
from dataclasses import dataclass

import numpy as np

from omop_plp.models.drift.applicability import FAR_OUTSIDE, UNSEEN, Applicability
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database.base import Database, MissingTable
from omop_plp.omop.extraction import outcome_rows, reading
from omop_plp.omop.scoring.eligibility import Eligibility
from omop_plp.study.cohort import FileCohort, base_cohorts
from omop_plp.study.problem import CohortProblem

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EntryRules:
    problem: CohortProblem
    applicability: Applicability

    @property
    def eligibility(self) -> Eligibility:
        limits = self.applicability
        return Eligibility(
            self.problem.entries, self.problem.rules, limits.ages, limits.genders or (), limits.needs_birth_year
        )

    @property
    def reasons(self) -> list[str | None]:
        """The text for each rule's number in `sql/scoring/eligibility.sql`. The number 0 means that no rule fails."""
        return [
            None,
            "Not in the table person",
            "Outside every observation period",
            "Not the person's first entry",
            f"Observed for fewer than {self.eligibility.washout_days} days before entry (washout)",
            "Had the outcome before the risk window",
            FAR_OUTSIDE + "age",
            UNSEEN + "gender",
            "No year of birth",
        ]

    def judge(self, db: Database, target: Spans) -> tuple[Spans, np.ndarray]:
        """Return the distinct entries of `target`, and for each the reason that excludes it, or None."""
        if not len(target):
            return target, np.empty(0, object)
        db.persons = db.upload(person_id=target.person[target.starts_person])
        outcome = self._outcome_rows(db)
        with reading(None):
            entries, exclusions = self.eligibility.exclusions(db, target, outcome)
        return entries, np.array(self.reasons, object)[exclusions]

    def _outcome_rows(self, db: Database) -> Spans | None:
        """Return the outcome's rows, or None if this site does not have them."""
        cohort = self.problem.outcome_cohort
        if cohort is None:
            return None
        if any(isinstance(one, FileCohort) and not (one.folder / one.file).is_file() for one in base_cohorts(cohort)):
            return None
        with reading(f"the outcome '{self.problem.outcome}'"):
            try:
                return outcome_rows(db, self.problem)
            except MissingTable as error:
                log.warning(str(error))
                return None
