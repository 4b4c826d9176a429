"""The results regrouped as they are read: models, the best of each question, and how far to trust them."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from omop_plp.evaluation.sample_size import ENOUGH_EVENTS
from omop_plp.results.report.sampling import UNSAMPLED
from omop_plp.results.report.wording import count, fixed, listed, method_of
from omop_plp.study.model_key import MODEL

_CALIBRATED, _SLOPES = (0.8, 1.25), (0.67, 1.5)
_SHOWN = ("auroc", "auprc", "observed_expected", "calibration_slope")
_names = attrgetter(*MODEL)


class Score(NamedTuple):
    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    events: Any = None
    note: str = ""

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)


@dataclass
class ModelSummary:
    number: int
    developed_on: str
    outcome: str
    learner: str  # with its selector and remedy
    sampler: str
    is_repeat: bool  # its sampler changed nothing, so it is the unsampled model under another name
    covariates: Any
    scores: dict[tuple[str, str, str], Score] = field(default_factory=dict)  # by metric, split and database
    pooled: dict[str, Score] = field(default_factory=dict)

    def own(self, metric: str, split: str = "test") -> Score:
        return self.scores.get((metric, split, self.developed_on), Score())

    def at(self, database: str, metric: str) -> Score:
        return self.scores.get((metric, "external", database)) or self.scores.get((metric, "test", database), Score())

    def external(self, metric: str) -> list[Score]:
        return [
            one
            for (name, split, _), one in self.scores.items()
            if (name, split) == (metric, "external") and one.is_known
        ]

    def elsewhere(self, metric: str) -> Score:
        """Pooled, if several sites validated it."""
        return self.pooled.get(metric) or next(iter(self.external(metric)), Score())

    def headline(self, metric: str) -> Score:
        """On the test set, if these results have it."""
        return self.own(metric) if ("auroc", "test", self.developed_on) in self.scores else self.elsewhere(metric)

    @property
    def is_untested(self) -> bool:
        return self.own("auroc", "cv").is_known and all(split == "cv" for _, split, _ in self.scores)

    @property
    def doubts(self) -> list[str]:
        auroc, ratio, slope = map(self.headline, ("auroc", "observed_expected", "calibration_slope"))
        if not auroc.is_known:
            return ["not tested" if self.is_untested else "no estimate"]
        found = {
            "few events": auroc.events is not None and auroc.events < ENOUGH_EVENTS,
            "may be chance": auroc.lower <= 0.5,
            "risks too high": ratio.value < _CALIBRATED[0] and ratio.upper < 1,
            "risks too low": ratio.value > _CALIBRATED[1] and ratio.lower > 1,
            "risks too extreme": slope.value < _SLOPES[0] and slope.upper < 1,
            "risks too flat": slope.value > _SLOPES[1] and slope.lower > 1,
        }
        return [doubt for doubt, applies in found.items() if applies]


def models_of(tables: dict[str, pd.DataFrame]) -> list[ModelSummary]:
    models = {
        tuple(row[key] for key in MODEL): ModelSummary(
            number,
            row["developed_on"],
            row["outcome"],
            method_of(row),
            row["sampler"],
            is_repeat=row["sampling"] == "not needed",
            covariates=row["covariates"],
        )
        for number, row in enumerate(tables["models"].to_dict("records"))
    }
    for row in tables["metrics"][tables["metrics"].metric.isin(_SHOWN)].itertuples():
        events = None if pd.isna(row.events) else row.events
        score = Score(row.value, row.lower, row.upper, events, row.note)
        models[_names(row)].scores[row.metric, row.split, row.evaluated_on] = score
    for row in tables["pooled"].itertuples():
        models[_names(row)].pooled[row.metric] = Score(row.value, row.lower, row.upper)
    return list(models.values())


def leaders_of(models: list[ModelSummary]) -> list[ModelSummary]:
    """One for each outcome and database, chosen by cross-validation: choosing by the test set would flatter it."""
    groups = defaultdict(list)
    for model in models:
        groups[model.outcome, model.developed_on].append(model)
    outcomes = list(dict.fromkeys(outcome for outcome, _ in groups))

    def merit(model: ModelSummary) -> tuple[float, bool]:
        tuned = model.own("auroc", "cv")
        return tuned.value if tuned.is_known else 0, model.sampler == UNSAMPLED

    return sorted((max(group, key=merit) for group in groups.values()), key=lambda model: outcomes.index(model.outcome))


def grids_of(models: list[ModelSummary]) -> dict[str, list[ModelSummary]]:
    """For each outcome, one model for each database and learner: the unsampled one, or else the first."""
    chosen: dict[str, dict[tuple[str, str], ModelSummary]] = defaultdict(dict)
    for model in models:
        key = model.developed_on, model.learner
        if model.sampler == UNSAMPLED or key not in chosen[model.outcome]:
            chosen[model.outcome][key] = model
    return {outcome: list(own.values()) for outcome, own in chosen.items()}


def trust(leaders: list[ModelSummary]) -> str:
    if not (aurocs := [one.headline("auroc").value for one in leaders if one.headline("auroc").is_known]):
        if any(one.is_untested for one in leaders):
            return (
                "These results do not say. The study kept no test rows, and the best of many cross-validated scores "
                "flatters. For an honest estimate, set 'outer_folds' in the split."
            )
        return "These results do not say: no model has an estimate that may be shown."
    doubts = list(dict.fromkeys(doubt for one in leaders for doubt in one.doubts))
    if len(leaders) == 1:
        auroc, ratio = (leaders[0].headline(metric) for metric in ("auroc", "observed_expected"))
        interval = "" if math.isnan(auroc.lower) else f" ({fixed(auroc.lower, 2)} to {fixed(auroc.upper, 2)})"
        calibration = f", and observed over expected events is {fixed(ratio.value, 2)}" if ratio.is_known else ""
        return f"On rows that it did not see, its AUROC is {fixed(auroc.value, 2)}{interval}{calibration}." + (
            f" Take care: {listed(doubts)}." if doubts else ""
        )
    doubtful = sum(bool(one.doubts) for one in leaders)
    return (
        f"On rows that they did not see, the {len(leaders)} leading models have AUROCs from {fixed(min(aurocs), 2)} to "
        f"{fixed(max(aurocs), 2)}. "
        + (f"Take care with {doubtful} of them, as flagged below." if doubts else "None is flagged.")
    )


def reach(leaders: list[ModelSummary]) -> str:
    pairs = [(one.own("auroc").value, score.value) for one in leaders for score in one.external("auroc")]
    if not pairs:
        return "Only in the database where it was developed, so far: no other has given an estimate."
    ratios = [score.value for one in leaders for score in one.external("observed_expected")]
    tested = [own for own, _ in pairs if not math.isnan(own)]
    calibrated = sum(_CALIBRATED[0] <= ratio <= _CALIBRATED[1] for ratio in ratios)
    return (
        f"In {count(len(pairs), 'validation')} on other databases, the median AUROC is "
        f"{fixed(median(there for _, there in pairs), 2)}"
        + (f", against {fixed(median(tested), 2)} at home." if tested else ".")
        + f" Observed over expected events is from {_CALIBRATED[0]} to {_CALIBRATED[1]} in {calibrated} of them."
        * bool(ratios)
    )
