"""The results tables regrouped as they are read: by outcome and database, then by model."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from omop_plp.results import MODEL, Results

_STRONGEST = 10


class Score(NamedTuple):
    value: float | None
    lower: float | None = None
    upper: float | None = None
    note: str = ""


@dataclass
class Model:
    developed_on: str
    outcome: str
    learner: str
    sampler: str
    is_repeat: bool  # its sampler changed nothing, so it is the unsampled model under another name
    is_corrected: bool
    scores: dict[tuple[str, str, str], Score] = field(default_factory=dict)  # by database, split and metric
    strongest: list[dict[str, Any]] = field(default_factory=list)

    def score(self, metric: str, split: str = "test") -> Score:
        return self.scores.get((self.developed_on, split, metric), Score(None, note="not evaluated"))

    def external(self, database: str) -> Score:
        return self.scores.get((database, "external", "auroc"), Score(None, note="not evaluated"))


@dataclass
class Analysis:
    """One outcome in one database."""

    database: str
    outcome: str
    population: dict[str, Any]
    others: list[str]  # the databases that validate its models
    attrition: list[dict[str, Any]] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)

    @property
    def by_learner(self) -> dict[str, list[Model]]:
        learners: dict[str, list[Model]] = {}
        for model in self.models:
            learners.setdefault(model.learner, []).append(model)
        return learners

    @property
    def leader(self) -> Model | None:
        """Chosen by cross-validation, because choosing by the test set would flatter its test figures."""
        return max(
            self.models, key=lambda model: (model.score("auroc", "cv").value or 0, not model.is_repeat), default=None
        )


def analyses_of(results: Results) -> list[Analysis]:
    databases = results.run["databases"]
    analyses = {
        (row["database"], row["outcome"]): Analysis(
            row["database"], row["outcome"], row, [name for name in databases if name != row["database"]]
        )
        for row in results.table("populations").to_dict("records")
    }
    for step in results.table("attrition").to_dict("records"):
        analyses[step["database"], step["outcome"]].attrition.append(step)
    for model in _models(results):
        analyses[model.developed_on, model.outcome].models.append(model)
    outcomes = list(dict.fromkeys(outcome for _, outcome in analyses))
    return sorted(analyses.values(), key=lambda analysis: outcomes.index(analysis.outcome))


def _models(results: Results) -> list[Model]:
    models = {
        _key(row): Model(
            **{column: row[column] for column in MODEL},
            is_repeat=row["sampling"] == "not needed",
            is_corrected=(row["correction_intercept"], row["correction_slope"]) != (0, 1),
        )
        for row in results.table("models").to_dict("records")
    }
    columns = [*MODEL, "evaluated_on", "split", "metric", "value", "lower", "upper", "note"]
    rows = zip(*(results.metrics[column].tolist() for column in columns), strict=True)
    for *key, database, split, metric, value, lower, upper, note in rows:
        models[tuple(key)].scores[database, split, metric] = Score(_known(value), _known(lower), _known(upper), note)
    for row in results.table("importance").query(f"rank <= {_STRONGEST}").to_dict("records"):
        models[_key(row)].strongest.append(row)
    return list(models.values())


def _key(row: dict[str, Any]) -> tuple[str, ...]:
    return tuple(row[column] for column in MODEL)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value
