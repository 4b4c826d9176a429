"""Who is at risk of an outcome, and who has it. The rules are PatientLevelPrediction's."""

from dataclasses import dataclass

import numpy as np

from omop_plp.data.entries import AttritionStep, OutcomeDays, TargetEntries
from omop_plp.data.follow_up import FollowUp
from omop_plp.study.settings import PopulationRules

# As `min_time_at_risk`, it leaves nobody out.
ANY_TIME_AT_RISK = -999_999
# Up to this share of rows, PatientLevelPrediction's rule is followed even where it selects on the outcome.
_NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True)
class Population:
    rows: np.ndarray  # of the dataset's matrix
    subject_id: np.ndarray
    outcome_count: np.ndarray
    time_at_risk: np.ndarray
    days_to_event: np.ndarray  # NaN without an event
    survival_time: np.ndarray
    left_early: np.ndarray  # observation ended before the risk window did
    attrition: list[AttritionStep]
    index_day: np.ndarray
    last_risk_day: np.ndarray  # the calendar day on which the risk window was planned to end
    follow_up: FollowUp | None = None  # in a survival study, or where anyone is censored
    # On OMOP: whether leaving is `censored` or `no_event`, and the follow-up under the former reading.
    leaving: str = ""
    if_censored: FollowUp | None = None

    @property
    def is_survival(self) -> bool:
        return bool(self.follow_up and self.follow_up.is_survival)

    @property
    def labels(self) -> np.ndarray:
        return self.outcome_count > 0


def select_population(
    entries: TargetEntries,
    outcome: OutcomeDays,
    rules: PopulationRules,
    earlier_steps: list[AttritionStep],
    periods_span_encounters: bool = False,
) -> Population:
    start, planned_end = risk_window(entries, rules)
    end = np.minimum(planned_end, entries.days_observed_after)
    in_window = (outcome.day >= start[outcome.row]) & (outcome.day <= end[outcome.row])
    count = np.bincount(outcome.row[in_window], minlength=len(entries))
    has_event = count > 0
    person = np.cumsum(np.r_[False, entries.subject_id[1:] != entries.subject_id[:-1]])

    kept = np.ones(len(entries), bool)
    attrition = [*earlier_steps[:-1], earlier_steps[-1]._replace(events=int(has_event.sum()))]

    def keep(description: str, passes: np.ndarray) -> None:
        np.logical_and(kept, passes, out=kept)
        persons = np.count_nonzero(np.diff(person[kept], prepend=-1))
        attrition.append(AttritionStep(description, int(kept.sum()), int(persons), int(has_event[kept].sum())))

    if rules.first_exposure_only:
        keep("First entry of each person", np.diff(person, prepend=-1) > 0)
    if rules.washout_days:
        keep(f"Observed for {rules.washout_days} days before", entries.days_observed_before >= rules.washout_days)
    if rules.exclude_prior_outcome:
        prior = (outcome.day > -rules.prior_outcome_lookback_days) & (outcome.day < start[outcome.row])
        keep("No earlier outcome", np.bincount(outcome.row[prior], minlength=len(entries)) == 0)
    if rules.min_time_at_risk is None:
        # Where periods only span encounters, an event is what makes a person observed after the last one. Leaving
        # out those who are not observed would leave out only non-events, and raise every risk.
        is_selective = periods_span_encounters and rules.leaving == "auto"
        stay_in = is_selective and ((end < start) & (planned_end >= start))[kept].sum() > _NEGLIGIBLE_SHARE * kept.sum()
        keep("At risk for at least a day", (planned_end if stay_in else end) >= start)
    else:
        enough = (end - start >= rules.min_time_at_risk) | (has_event & rules.keep_events_with_short_follow_up)
        keep(f"At risk for more than {rules.min_time_at_risk} days", enough)

    first_event = np.full(len(entries), np.nan)
    np.fmin.at(first_event, outcome.row[in_window], outcome.day[in_window].astype(float))
    rows = np.flatnonzero(kept)
    return Population(
        rows=rows,
        subject_id=entries.subject_id[rows],
        outcome_count=(count if rules.count_outcomes else has_event.astype(np.int64))[rows],
        time_at_risk=np.maximum(end - start + 1, 0)[rows],
        days_to_event=first_event[rows],
        survival_time=np.maximum(np.where(has_event, first_event, end) - start + 1, 0)[rows].astype(np.int64),
        left_early=(end < planned_end)[rows],
        attrition=attrition,
        index_day=entries.index_day[rows],
        last_risk_day=(entries.index_day + planned_end)[rows],
    )


def risk_window(entries: TargetEntries, rules: PopulationRules) -> tuple[np.ndarray, np.ndarray]:
    in_cohort = entries.days_in_cohort.astype(np.int64)
    start = rules.risk_window[0] + in_cohort * (rules.start_anchor == "cohort_end")
    end = rules.risk_window[1] + in_cohort * (rules.end_anchor == "cohort_end")
    # A cohort in which nobody outlasts the index day has no end dates to speak of.
    if rules.restrict_to_cohort_end and in_cohort.max() > 0:
        end = np.minimum(end, in_cohort)
    return start, end
