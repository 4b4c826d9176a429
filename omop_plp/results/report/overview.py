"""Regroups the results as the report shows them: by model, with a leading model for each problem."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.evaluation.across_models.pooled import TOO_FEW_SITES
from omop_plp.evaluation.across_models.sampling import UNSAMPLED
from omop_plp.evaluation.sample_size import ENOUGH_EVENTS
from omop_plp.results.report.wording import fixed, held, signed, significant, widened
from omop_plp.results.sharing.aggregates import WITHHELD
from omop_plp.study.model_key import METHOD, MODEL, ModelKey, days_trained_on, described

CALIBRATED, _SLOPES = (0.8, 1.25), (0.67, 1.5)
_SHOWN = ("auroc", "harrell_c", "auprc", "observed_expected", "calibration_slope")
_names_of = attrgetter(*MODEL)


class Score(NamedTuple):
    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    events: int | None = None
    note: str = ""
    # If it is rounded: the range of the exact value, and ends that hold the exact interval.
    value_least: float = math.nan
    value_most: float = math.nan
    lower_least: float = math.nan
    upper_most: float = math.nan

    @classmethod
    def of(cls, row: Any, events: int | None = None) -> "Score":
        ends = (getattr(row, name, math.nan) for name in cls._fields[-4:])
        return cls(row.value, row.lower, row.upper, events, getattr(row, "note", ""), *ends)

    @property
    def is_known(self) -> bool:
        return not math.isnan(self.value)

    @property
    def has_too_few_sites(self) -> bool:
        """Whether it is pooled over too few sites to have an interval."""
        return math.isnan(self.lower) and self.note.startswith(TOO_FEW_SITES)

    @property
    def is_withheld(self) -> bool:
        return not self.is_known and self.note.startswith(WITHHELD)

    @property
    def is_rounded(self) -> bool:
        return not math.isnan(self.value_least)

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the most that the exact value can be."""
        return (self.value_least, self.value_most) if self.is_rounded else (self.value, self.value)

    def text(self, places: int = 3, sign: bool = False) -> str:
        """Return the value with only the digits that hold."""
        if self.is_rounded:
            return held(*self.ends, places, sign=sign)
        if sign:
            return signed(self.value)
        return fixed(self.value, places) if abs(self.value) >= 0.01 else significant(self.value)

    def interval(self, places: int = 3, sign: bool = False) -> str:
        """Return the ends of the interval, or nothing if it has none."""
        if math.isnan(self.lower):
            return ""
        if not math.isnan(self.lower_least + self.upper_most):
            return widened(self.lower_least, self.upper_most, sign=sign)
        return " to ".join(signed(end) if sign else fixed(end, places) for end in (self.lower, self.upper))


@dataclass
class ModelSummary:
    number: int
    key: ModelKey
    is_repeat: bool  # Its sampler changed nothing, so it is the unsampled model under another name.
    covariates: int
    is_existing: bool = False  # It is only set beside the study's own models.
    scores: dict[tuple[str, str, str], Score] = field(default_factory=dict)  # by metric, split and database
    pooled: dict[str, Score] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return described(self.key._asdict(), METHOD)

    @property
    def is_empty(self) -> bool:
        return not self.covariates

    def own(self, metric: str, split: str = "test") -> Score:
        return self.scores.get((metric, split, self.key.developed_on), Score())

    def at(self, database: str, metric: str) -> Score:
        return self.scores.get((metric, "external", database)) or self.scores.get((metric, "test", database), Score())

    def validations(self, metric: str) -> list[Score]:
        return [one for (name, split, _), one in self.scores.items() if (name, split) == (metric, "external")]

    def external(self, metric: str) -> list[Score]:
        return [one for one in self.validations(metric) if one.is_known]

    def elsewhere(self, metric: str) -> Score:
        """Return the pooled estimate, or that of the only validation. One that is unknown says why."""
        return self.pooled.get(metric) or next(iter(self.external(metric) or self.validations(metric)), Score())

    def headline(self, metric: str) -> Score:
        """Return the first that there is of the test estimate, the pooled one and that of the largest validation."""
        if ("auroc", "test", self.key.developed_on) in self.scores:
            return self.own(metric)
        if (pooled := self.pooled.get(metric, Score())).is_known:
            return pooled
        return max(self.external(metric), key=lambda one: one.events or 0, default=self.elsewhere(metric))

    @property
    def is_untested(self) -> bool:
        return self.own("auroc", "cv").is_known and all(split == "cv" for _, split, _ in self.scores)

    def miscalibration_at(self, database: str) -> list[str]:
        """Return what is wrong with the risks in a database. Where the interval allows for chance, they "may be"."""
        ratio, slope = self.at(database, "observed_expected"), self.at(database, "calibration_slope")
        found = {
            "risks too high" if ratio.upper < 1 else "risks may be too high": ratio.value < CALIBRATED[0],
            "risks too low" if ratio.lower > 1 else "risks may be too low": ratio.value > CALIBRATED[1],
            "risks too extreme": slope.value < _SLOPES[0] and slope.upper < 1,
            "risks too flat": slope.value > _SLOPES[1] and slope.lower > 1,
        }
        return [doubt for doubt, applies in found.items() if applies]

    @cached_property
    def doubts(self) -> list[str]:
        """What a reader must take care with: in the headline estimate, and in the calibration at each database."""
        auroc = self.headline("auroc")
        # Without a pooled interval, each site's own interval decides.
        judged = self.external("auroc") if auroc.has_too_few_sites else [auroc] if auroc.is_known else []
        found = {
            "empty model": self.is_empty,
            "not tested" if self.is_untested else "AUROC withheld" if auroc.is_withheld else "no estimate": (
                not auroc.is_known
            ),
            "few events": any(one.events is not None and one.events < ENOUGH_EVENTS for one in judged),
            "may be chance": any(one.lower <= 0.5 for one in judged),
        }
        sites = [site for metric, split, site in self.scores if (metric, split) == ("observed_expected", "external")]
        elsewhere = grouped(((doubt, site) for site in sites for doubt in self.miscalibration_at(site)), itemgetter(0))
        at_home = [] if self.key.developed_on in sites else self.miscalibration_at(self.key.developed_on)
        return [
            *(doubt for doubt, applies in found.items() if applies),
            *(f"{doubt} on the test set" if sites else doubt for doubt in at_home),
            *(
                f"{doubt} at {' and '.join(site for _, site in own) if len(own) < 3 else f'{len(own)} other sites'}"
                for doubt, own in elsewhere.items()
            ),
        ]


class Comparison(NamedTuple):
    """A paired test of two models' AUROCs."""

    model: ModelSummary
    other: ModelSummary
    difference: Score
    q_value: float


def models_of(tables: dict[str, pd.DataFrame]) -> dict[ModelKey, ModelSummary]:
    models = {
        (key := ModelKey.of(row)): ModelSummary(
            number, key, row["sampling"] == "not needed", row["covariates"], bool(row["existing_from"])
        )
        for number, row in enumerate(tables["models"].to_dict("records"))
    }
    for row in tables["metrics"][tables["metrics"].metric.isin(_SHOWN)].itertuples():
        score = Score.of(row, None if pd.isna(row.events) else row.events)
        models[ModelKey(*_names_of(row))].scores[row.metric, row.split, row.evaluated_on] = score
    for row in tables["pooled"].itertuples():
        models[ModelKey(*_names_of(row))].pooled[row.metric] = Score.of(row)
    return models


def standing(model: ModelSummary) -> tuple[bool, bool, float]:
    """Return what comes before any score. A model of recent rows alone was cross-validated on other rows."""
    return not model.is_existing, not model.is_empty, days_trained_on(model.key.remedy)


def _lead(model: ModelSummary) -> tuple[tuple[bool, bool, float], float, bool]:
    """Return the key by which a model leads: its cross-validated AUROC. The test set would flatter its pick."""
    tuned = model.own("auroc", "cv")
    return standing(model), tuned.value if tuned.is_known else 0, model.key.sampler == UNSAMPLED


def leaders_of(models: list[ModelSummary]) -> list[ModelSummary]:
    """Return the best model of each problem and database in cross-validation."""
    return [
        max(group, key=_lead)
        for of_problem in grouped(models, lambda one: one.key.problem).values()
        for group in grouped(of_problem, lambda one: one.key.developed_on).values()
    ]


def grids_of(models: list[ModelSummary]) -> dict[str, list[ModelSummary]]:
    """Return each outcome's models. Of those that differ only by sampler, it keeps the one that leads."""
    groups = grouped(models, lambda one: one.key._replace(sampler="")).values()
    return grouped((max(own, key=_lead) for own in groups), lambda one: one.key.outcome)


def comparisons_of(tests: pd.DataFrame, models: dict[ModelKey, ModelSummary]) -> dict[str, list[Comparison]]:
    """Return the paired tests, by the part of the key in which their models differ."""

    def find(key: ModelKey) -> ModelSummary:
        """An existing model has no sampler, though it is set against models that have one."""
        return models.get(key) or models[key.without_steps()]

    return {
        part: [
            Comparison(
                find(key := ModelKey(*_names_of(row))),
                find(key._replace(**{part: row.against})),
                Score.of(row),
                row.q_value,
            )
            for row in own.itertuples()
        ]
        for part, own in tests.groupby("differs_in")
    }
