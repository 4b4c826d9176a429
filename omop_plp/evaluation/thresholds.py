"""What happens if everyone at or above a risk is flagged."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from omop_plp._utils.records import Records
from omop_plp._utils.rounding import significant
from omop_plp.evaluation.calibration import expit
from omop_plp.evaluation.estimate import Interval
from omop_plp.evaluation.predictions import Predictions


def confusion_rates(true: Any, false: Any, events: Any, others: Any, threshold: Any) -> dict[str, np.ndarray]:
    """Return the rates that follow from the true and false positives. A rate of no rows is NaN."""
    # Sums of weights differ in their last bits, which must not leave a trace of a row unflagged.
    true, false = (
        np.where(np.isclose(part, whole, rtol=1e-11, atol=0), whole, np.asarray(part, float))
        for part, whole in ((true, events), (false, others))
    )
    rows, odds = events + others, threshold / (1 - threshold)
    with np.errstate(all="ignore"):
        sensitivity, specificity = true / events, 1 - false / others
        return {
            "flagged": (true + false) / rows,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": true / (true + false),
            "npv": (others - false) / ((others - false) + (events - true)),
            "f1": 2 * true / (true + false + events),
            "g_mean": np.sqrt(sensitivity * specificity),
            "net_benefit": (true - odds * false) / rows,
            "net_benefit_all": (events - odds * others) / rows,
        }


def threshold_table(p: Predictions, thresholds: Sequence[float]) -> Records:
    table, events = Records(), p.known(p.labels).sum()
    for threshold in thresholds if len(p) else ():
        flagged = p.risks >= threshold
        true, false = p.known(flagged & p.labels), p.known(flagged & ~p.labels)
        rates = confusion_rates(true.sum(), false.sum(), events, len(p) - events, threshold)
        value, influence = p.ratio(true - threshold / (1 - threshold) * false, np.ones(len(p)))
        benefit = Interval().around(value, p.error(influence))
        row = {name: None if np.isnan(rate) else float(rate) for name, rate in rates.items()}
        table.append(
            {"threshold": threshold, **row, "net_benefit_lower": benefit.lower, "net_benefit_upper": benefit.upper}
        )
    return table


def learn_cutoffs(held_out: Predictions, fold: np.ndarray) -> dict[str, float]:
    """Return the threshold of each of Datta et al.'s rules. It is rounded, since it would be one person's risk."""
    own_best = []
    for number in np.unique(fold):
        cuts, sensitivity, specificity = held_out[fold == number].ranking.operating_points()
        own_best.append(expit(cuts[np.argmax(sensitivity + specificity)]))
    cuts, sensitivity, specificity = held_out.ranking.operating_points()
    criteria = {
        "balanced": -np.abs(sensitivity - specificity),
        "sensitivity": 2 * sensitivity + specificity,
        "specificity": sensitivity + 2 * specificity,
    }
    risks = {"mean": np.mean(own_best)}
    risks |= {rule: expit(cuts[np.argmax(criterion)]) for rule, criterion in criteria.items()}
    return {rule: float(min(significant(risk, 3), 0.999)) for rule, risk in risks.items()}


def cutoff_table(p: Predictions, cutoffs: Mapping[str, float]) -> Records:
    return [
        row | {"rule": rule, "flagged_rows": int(flagged.sum()), "flagged_events": int(p.labels[flagged].sum())}
        for rule, row in zip(cutoffs, threshold_table(p, list(cutoffs.values())), strict=True)
        for flagged in [p.risks >= row["threshold"]]
    ]
