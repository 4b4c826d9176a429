"""Picks the one model of each outcome that the report opens with."""

from math import nan

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.results.report.choice import ModelChoice
from omop_plp.results.report.overview import ModelSummary, Score
from omop_plp.study.model_key import ModelKey


def best_by_outcome(
    models: list[ModelSummary], leaders: list[ModelSummary], choices: list[ModelChoice]
) -> dict[str, ModelSummary]:
    """Return each outcome's best leader in cross-validation or, if it has none, its model of the highest AUROC.

    Where the comparison across sites recommends a model for that problem, that one takes its place.
    """

    def rank(model: ModelSummary, score: Score) -> tuple[bool, float]:
        return not model.is_existing, score.value if score.is_known else 0

    best = {}
    for outcome, own in grouped(models, lambda one: one.key.outcome).items():
        tuned = [one for one in leaders if one.key.outcome == outcome and one.own("auroc", "cv").is_known]
        best[outcome] = max(
            tuned or own, key=lambda one: rank(one, one.own("auroc", "cv") if tuned else one.headline("auroc"))
        )
    keys = {one.recommended for one in choices}
    recommended = {one.key.problem: one for one in models if one.key in keys}
    return {outcome: recommended.get(model.key.problem, model) for outcome, model in best.items()}


def latest_aurocs(periods: pd.DataFrame) -> dict[ModelKey, tuple[Score, str]]:
    """Return each monitored model's AUROC in the last period that has one, with that period and its database."""
    rows = periods[(periods.state == "complete") & periods.auroc.notna()].sort_values("period", kind="stable")
    ends = ("least", "most", "lower_least", "upper_most")
    return {
        ModelKey.of(row): (
            Score(
                row["auroc"],
                row["auroc_lower"],
                row["auroc_upper"],
                None,
                "",
                *(row.get(f"auroc_{end}", nan) for end in ends),
            ),
            f"{row['period']} at {row['evaluated_on']}",
        )
        for row in rows.to_dict("records")
    }
