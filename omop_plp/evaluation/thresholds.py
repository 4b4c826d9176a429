"""What happens if everyone at or above a risk is flagged."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from omop_plp.evaluation.estimate import Estimate
from omop_plp.evaluation.metrics import Table
from omop_plp.evaluation.predictions import Predictions


def confusion_rates(true: Any, false: Any, events: Any, others: Any, threshold: Any) -> dict[str, Any]:
    """From counts of true and false positives. NaN where nobody is on that side."""
    true, false = np.asarray(true, float), np.asarray(false, float)
    rows, odds = events + others, threshold / (1 - threshold)
    with np.errstate(all="ignore"):
        sensitivity, specificity = true / events, 1 - false / others
        return {
            "flagged": (true + false) / rows,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "ppv": true / (true + false),
            "npv": (others - false) / (rows - true - false),
            "f1": 2 * true / (true + false + events),
            "g_mean": np.sqrt(sensitivity * specificity),
            "net_benefit": (true - odds * false) / rows,
            "net_benefit_all": (events - odds * others) / rows,
        }


def threshold_table(p: Predictions, thresholds: Sequence[float]) -> Table:
    table, events = [], int(p.labels.sum())
    for threshold in thresholds if len(p) else ():
        flagged = p.risks >= threshold
        true, false = flagged & p.labels, flagged & ~p.labels
        rates = confusion_rates(true.sum(), false.sum(), events, len(p) - events, threshold)
        benefit = Estimate.around(*p.ratio(true - threshold / (1 - threshold) * false))
        row = {name: None if np.isnan(rate) else float(rate) for name, rate in rates.items()}
        table.append(
            {"threshold": threshold, **row, "net_benefit_lower": benefit.lower, "net_benefit_upper": benefit.upper}
        )
    return table
