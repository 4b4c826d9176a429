"""Which entries of a target cohort can get a risk. `predict` and the scoring script run the same query."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omop_plp.omop.cohorts.build import uploaded_sql
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import template
from omop_plp.study.settings import Entries, PopulationRules

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Eligibility:
    """The rules that an entry must meet. None of them needs follow-up."""

    entries: Entries
    population: PopulationRules
    ages: tuple[int, int]  # the youngest and the oldest age that are allowed
    genders: Sequence[int]  # the allowed concepts; if there are none, any is allowed
    needs_birth_year: bool

    @property
    def washout_days(self) -> int:
        return max(self.entries.washout_days, self.population.washout_days)

    def sql(self, db: Database, target: str, outcome: str | None) -> str:
        """Return a query that gives each entry the number of the first rule that it fails, or 0, as `exclusion`.

        `target` and `outcome` are queries for `subject_id`, `start_day` and `end_day`.
        """
        if self.population.exclude_prior_outcome and outcome is None:
            log.warning("The outcome's cohort is not available, so people who have had the outcome get a risk too.")
        periods = (
            f"SELECT person_id AS subject_id, first_day AS start_day, last_day AS end_day FROM ({periods_sql(db)}) o"
        )
        if not db.site.merge_periods:
            # Periods that share a day are one, even at a site that keeps adjoining periods apart.
            periods = template("scoring/merged", spans=periods)
        return template(
            "scoring/eligibility",
            target=target,
            person=db.table("person", "person_id", "year_of_birth", "gender_concept_id"),
            periods=periods,
            first_ever=self.entries.first_only,
            first_observed=self.population.first_exposure_only,
            entry_washout=self.entries.washout_days,
            washout=self.washout_days,
            has_outcome=outcome is not None,
            outcome=outcome,
            lookback=self.population.prior_outcome_lookback_days,
            anchor="end_day" if self.population.start_anchor == "cohort_end" else "start_day",
            risk_start=self.population.risk_window[0],
            youngest=self.ages[0],
            oldest=self.ages[1],
            needs_birth_year=self.needs_birth_year,
            has_genders=bool(self.genders),
            genders=tuple(self.genders),
        )

    def exclusions(self, db: Database, target: Spans, outcome: Spans | None) -> tuple[Spans, np.ndarray]:
        """Return the distinct entries of `target` in order, and for each the number of the rule that it fails."""
        sql = self.sql(db, uploaded_sql(db, target), None if outcome is None else uploaded_sql(db, outcome))
        found = db.arrays(sql, person_id="int64", index_day="int32", end_day="int32", exclusion="int32")
        order = np.lexsort((found["exclusion"], found["index_day"], found["person_id"]))
        person, start, end, exclusion = (values[order] for values in found.values())
        return Spans(person, start, end), exclusion
