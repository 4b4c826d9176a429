"""What is said of one outcome's population in one database, and of a model's predictions there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from omop_plp._utils.periods import day_number
from omop_plp._utils.records import Records
from omop_plp.data.characteristics import subgroups_in, table_one_in
from omop_plp.data.dataset import Dataset
from omop_plp.data.entries import FEMALE
from omop_plp.data.moments import Moments, standardised_difference
from omop_plp.data.population import Population
from omop_plp.evaluation.predictions import Predictions, person_numbers, without_summation_error
from omop_plp.evaluation.subgroups import Grouping
from omop_plp.evaluation.table_one import table_one
from omop_plp.evaluation.tables import averaged, evaluate
from omop_plp.models.model import Model
from omop_plp.models.training.trainer import Trained
from omop_plp.study.problem import Problem
from omop_plp.study.settings import Method

_MOST_SUMMARISED, _MOST_ABSENT, _MOST_DIFFERENT = 200, 100, 10

Rows = np.ndarray | slice


@dataclass
class Assessment:
    method: Method
    database: str
    problem: Problem
    data: Dataset
    population: Population

    def predictions(self, which: Rows, scores: np.ndarray) -> Predictions:
        person, follow_up = None if self._person is None else self._person[which], self.population.follow_up
        scores = without_summation_error(scores)
        return Predictions(self.population.labels[which], scores, person, follow_up and follow_up[which])

    def scores(self, model: Model, which: Rows) -> np.ndarray:
        """Return the model's scores for these rows, before the correction."""
        return model.uncorrected_log_odds(self.data, self.population.rows[which])

    def evaluate(
        self, model: Model, which: Rows, scores: np.ndarray, corrected: np.ndarray | None = None
    ) -> dict[str, Records]:
        """Return the tables of these rows.

        `corrected` is given if the scores are from other fits of the same recipe.
        """
        groupings = {name: Grouping(one.names, one.of_row[which]) for name, one in self._groupings.items()}
        cutoffs = model.development.cutoffs if corrected is None else None
        corrected = model.correction.apply(scores) if corrected is None else corrected
        rules, before = self.method.evaluation, _before_correction(model, scores, corrected)
        return evaluate(
            self.predictions(which, corrected), before, rules, self.method.seed, groupings, model.gives_risks, cutoffs
        )

    def cross_validation(self, model: Model, trained: Trained) -> dict[str, Records]:
        """Return the metrics as means over the repeats, and the other tables of the first repeat."""
        repeats = [
            evaluate(
                self.predictions(rows, corrected),
                _before_correction(model, scores, corrected),
                self.method.evaluation,
                self.method.seed,
            )
            for rows, scores, corrected in zip(
                trained.split.held_out_order, trained.held_out_scores, trained.held_out_corrected, strict=True
            )
        ]
        return repeats[0] | {"metrics": averaged([tables["metrics"] for tables in repeats])}

    def leaving(self) -> dict[str, str | float | None]:
        """Return how people who leave early were counted, and the event rate under either reading."""
        population = self.population
        if not (population.leaving and len(population.rows) and (follow_up := population.if_censored)):
            return {}
        censored = float(np.mean(follow_up.weights * population.labels)) if follow_up.reaches_horizon else None
        rates = {"event_rate_censored": censored, "event_rate_no_event": float(population.labels.mean())}
        return {"leaving": population.leaving, **rates}

    def case_mix(self, which: Rows, log_odds: np.ndarray) -> dict[str, tuple[float, int | None]]:
        """Return each item's value and, for a share, how many rows have it."""
        entries, labels = self.data.entries[self.population.rows[which]], self.population.labels[which]
        ages, is_female = entries.age[entries.birth_year != 0], entries.gender == FEMALE
        return {
            "event rate": (float(labels.mean()), int(labels.sum())),
            **({"share female": (float(is_female.mean()), int(is_female.sum()))} if self.data.has_demographics else {}),
            **({"mean age": (float(ages.mean()), None)} if len(ages) else {}),
            "spread of the log-odds": (float(log_odds.std()), None),
        }

    def differences(self, model: Model, scores: np.ndarray) -> dict[str, Records]:
        """Return how this population differs from the model's development data."""
        if not len(scores):
            return {}
        if (own := self.data.serving(model.design.problem)) is not self.data:
            return replace(self, data=own).differences(model, scores)
        developed = model.development.case_mix
        table: Records = [
            {
                "item": item,
                "covariate_id": None,
                "development": developed.get(item),
                "here": value,
                "having": having,
                "is_share": having is not None,
                "difference": None,
            }
            for item, (value, having) in self.case_mix(slice(None), model.correction.apply(scores)).items()
        ]
        found, columns, weights = model.columns_in(self.data), model.columns, model.weights
        having, mean, spread, is_binary, behind = (np.append(part, 0)[found] for part in self._everyone)
        differences = np.nan_to_num(standardised_difference(mean, spread, columns.means, columns.spreads))
        table += [
            {
                "item": columns.names[one],
                "covariate_id": int(columns.ids[one]),
                "development": float(columns.means[one]),
                "here": float(mean[one]),
                "having": int(having[one]),
                "is_share": bool(is_binary[one]),
                "difference": float(differences[one]),
                "behind": int(behind[one]),
            }
            for one in _largest(differences * (having > 0), _MOST_DIFFERENT)
        ]
        lacking = weights * (having == 0)
        share = {
            "covariate_id": None,
            "name": f"all {int((having == 0).sum())} of {len(found)}",
            "weight": lacking.sum(),
        }
        absent = [
            {"covariate_id": int(columns.ids[one]), "name": columns.names[one], "weight": float(weights[one])}
            for one in _largest(lacking, _MOST_ABSENT)
        ]
        return {"differences": table, "absent": [share, *absent] if absent else []}

    def covariate_summary(self) -> Records:
        """Return the covariates that differ most between those with and without the outcome."""
        design, rows, labels = self.data.design, self.population.rows, self.population.labels
        cases, others = Moments.of(design, rows[labels]), Moments.of(design, rows[~labels])
        differences = standardised_difference(cases.mean, cases.spread, others.mean, others.spread)
        differences[design.is_imputed & ((cases.having == 0) | (others.having == 0))] = 0  # no value has no mean
        return [
            {
                "covariate_id": int(self.data.covariate_ids[design.covariate[one]]),
                "name": self.data.design_name(one),
                "is_share": bool(cases.is_binary[one] and others.is_binary[one]),
                **{"having_with": int(cases.having[one]), "having_without": int(others.having[one])},
                **{"behind_with": int(cases.behind[one]), "behind_without": int(others.behind[one])},
                **{"mean_with": float(cases.mean[one]), "mean_without": float(others.mean[one])},
                "difference": float(differences[one]),
            }
            for one in _largest(differences * (labels.any() and not labels.all()), _MOST_SUMMARISED)
        ]

    def table_one(self) -> Records:
        return table_one(table_one_in(self.data, self.population.rows, self.method.evaluation), self.population.labels)

    @cached_property
    def _everyone(self) -> Moments:
        return Moments.of(self.data.design, self.population.rows)

    @cached_property
    def _person(self) -> np.ndarray | None:
        return person_numbers(self.population.subject_id)

    @cached_property
    def _groupings(self) -> dict[str, Grouping]:
        rules = self.method.evaluation
        found = subgroups_in(self.data, self.population.rows, rules)
        groupings = {one.label: Grouping(*one.with_missing_as("unknown")) for one in found}
        if day := rules.before_and_after:
            is_later = self.data.entries.index_day[self.population.rows] >= day_number(day)
            groupings["date"] = Grouping([f"before {day}", f"from {day}"], 1 * is_later)
        return groupings


def with_note(tables: dict[str, Records], note: str) -> dict[str, Records]:
    """Return the tables with this note on every metric that has none."""
    return tables | {"metrics": [row | {"note": row["note"] or note} for row in tables["metrics"]]}


def _before_correction(model: Model, scores: np.ndarray, corrected: np.ndarray) -> np.ndarray:
    """Return the scores before the correction for sampling. They are the corrected ones if nothing was sampled."""
    return scores if model.development.sampling == "applied" else corrected


def _largest(sizes: np.ndarray, count: int) -> list[int]:
    return [one for one in np.argsort(-np.abs(sizes), kind="stable")[:count].tolist() if sizes[one]]
