"""A model's record, period by period."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.errors import InputError
from omop_plp._utils.periods import day_number, period_name, period_of
from omop_plp._utils.records import Records, Row
from omop_plp.data.dataset import Dataset
from omop_plp.evaluation.estimate import Estimate, Interval
from omop_plp.evaluation.metrics import estimate, metrics_in
from omop_plp.evaluation.predictions import Predictions, person_numbers, without_summation_error
from omop_plp.models.drift.changes import covariate_shifts, outcome_changes, risk_changes
from omop_plp.models.drift.profile import required_profile
from omop_plp.models.model import Model

MOST_PERIODS = 1_200
MOST_SHIFTS = 50
BASELINE, COMPLETE, OPEN, ALL_FITTED = "baseline", "complete", "outcomes pending", "only training rows"


class Watch(NamedTuple):
    by: str
    since: date | None
    until: date | None  # the last day on which the data are complete


@dataclass
class History:
    model: Model
    data: Dataset
    outcome: str
    watch: Watch
    is_fitted: np.ndarray  # for each row of the matrix, whether the model may have been fitted on it

    def __post_init__(self) -> None:
        self.profile = required_profile(self.model)
        self.population, entries = self.data.select(self.outcome), self.data.entries
        self.period = period_of(entries.index_day, self.watch.by)
        self.place_of_row = np.full(len(entries), -1)
        self.place_of_row[self.population.rows] = np.arange(len(self.population.rows))
        self.last_day = day_number(self.watch.until) if self.watch.until else self._end_of_the_data()

    def tables(self) -> dict[str, Records]:
        rows = self.data.awaiting_outcomes(self.outcome)
        days = self.data.entries.index_day[rows]
        rows = rows[(days <= self.last_day) & (days >= (day_number(self.watch.since) if self.watch.since else -np.inf))]
        period_of_row = self.period[rows]
        periods, watched = np.unique(period_of_row), len(np.unique(period_of_row[~self.is_fitted[rows]]))
        if not len(rows):
            raise InputError("No row is left to monitor. Check --since and --until.")
        if len(periods) > MOST_PERIODS:
            raise InputError(
                f"The rows span more than {MOST_PERIODS:,} periods, the limit. Give --since, or --by year."
            )
        cells = self.model.cells_in(self.data, np.arange(len(self.period)))
        log_odds = without_summation_error(self.model.correction.apply(self.model.predictor.log_odds(cells)))
        history, shifts = [self._baseline()], []
        for period in periods.tolist():
            own, name = rows[period_of_row == period], {"period": period_name(period, self.watch.by)}
            places = self._with_complete_outcomes(own)
            unseen = own[~self.is_fitted[own]] if places is None else self.population.rows[places]
            row: Row = {**name, "rows": len(unseen), "training_rows": int(self.is_fitted[own].sum()), "alerts": ""}
            if not len(unseen):
                history.append(row | {"state": ALL_FITTED})
                continue
            persons = distinct_count(self.data.entries.subject_id[unseen])
            found = covariate_shifts(self.model, self.profile, cells.rows(unseen), persons, watched)
            shifts += [name | one._asdict() for rank, one in enumerate(found) if rank < MOST_SHIFTS or one.alert]
            figures, alerts = self._figures(unseen, places, log_odds[unseen], persons, watched)
            alerts += ["covariates"] * any(one.alert for one in found)
            history.append(row | figures | {"persons": persons, "alerts": ", ".join(alerts)})
        return {"periods": history, "shifts": shifts}

    def _figures(
        self, rows: np.ndarray, places: np.ndarray | None, log_odds: np.ndarray, persons: int, periods: int
    ) -> tuple[Row, list[str]]:
        person, follow_up = person_numbers(self.data.entries.subject_id[rows]), self.population.follow_up
        p = Predictions(np.zeros(len(rows), bool), log_odds, person)
        found = {"mean_risk": estimate("mean_risk", p)}
        changes, figures = risk_changes(self.profile, p.risks, found["mean_risk"], persons), Row(state=OPEN)
        if places is not None:
            p = Predictions(self.population.labels[places], log_odds, person, follow_up and follow_up[places])
            found |= {name: estimate(name, p) for name in metrics_in("periods")}
            changes |= outcome_changes(self.profile, p, found, persons)
            figures = {"state": COMPLETE, "events": int(p.labels.sum())}
        if "risk distribution" in changes:
            figures["risk_distance"] = changes["risk distribution"].size
        return figures | _flat(found), [kind for kind, change in changes.items() if change.alerts(kind, periods)]

    def _baseline(self) -> Row:
        found = {name: Interval(lowest=0).around(value, error) for name, (value, error) in self.profile.metrics.items()}
        return {
            "period": "development",
            "state": BASELINE,
            "alerts": "",
            "rows": self.profile.unseen_persons,
            **_flat(found),
        }

    def _with_complete_outcomes(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the places in the population of a period's unseen rows, or None if outcomes may yet come."""
        places = np.sort(self.place_of_row[rows])
        places = places[places >= 0]
        if not len(places) or self.population.last_risk_day[places].max() > self.last_day:
            return None
        if len(places) < self.data.least_share_known * len(rows):
            return None
        return places[~self.is_fitted[self.population.rows[places]]]

    def _end_of_the_data(self) -> int:
        """Return the last day of the data. It ignores the few periods that end on a wrong date or are left open."""
        entries = self.data.entries
        end = np.quantile(entries.index_day + entries.days_observed_after, 0.99)
        latest = entries.index_day.max()
        return int(max(end, latest) if end <= day_number(date.today()) else latest)


def _flat(found: dict[str, Estimate]) -> Row:
    return {
        name + end: value
        for name, one in found.items()
        for end, value in zip(("", "_lower", "_upper"), one, strict=False)
    }
