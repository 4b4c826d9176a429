"""Picks the one model of each outcome that the report opens with."""

from math import nan

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.results.report.choice import ModelChoice
from omop_plp.results.report.overview import ModelSummary, Score, standing
from omop_plp.study.model_key import ModelKey


def best_by_outcome(
    models: list[ModelSummary], leaders: list[ModelSummary], choices: list[ModelChoice]
) -> dict[str, ModelSummary]:
    """Return each outcome's best leader in cross-validation or, if it has none, its model of the highest AUROC.

    Where the comparison across sites recommends a model for that problem, that one takes its place.
    """
    best, leading = {}, {one.key for one in leaders}
    for outcome, own in grouped(models, lambda one: one.key.outcome).items():
        highest = max(map(standing, own))
        rivals = [one for one in own if standing(one) == highest]
        tuned = [(one, score) for one in rivals if one.key in leading and (score := one.own("auroc", "cv")).is_known]
        scored = tuned or [(one, one.headline("auroc")) for one in rivals]
        best[outcome], _ = max(scored, key=lambda pair: pair[1].value if pair[1].is_known else 0)
    keys = {one.recommended for one in choices}
    recommended = {one.key.problem: one for one in models if one.key in keys}
    return {outcome: recommended.get(model.key.problem, model) for outcome, model in best.items()}


def outcomes_with_withheld_rivals(models: list[ModelSummary]) -> set[str]:
    """Return the outcomes whose best model was picked without the score of every model."""
    return {
        outcome
        for outcome, own in grouped(models, lambda one: one.key.outcome).items()
        if len(own) > 1
        and any(one.scores.get(("auroc", "cv", one.key.developed_on), one.headline("auroc")).is_withheld for one in own)
    }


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
