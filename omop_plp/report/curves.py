"""The points of the ROC and calibration plots, and which plots a study of this size can afford."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from omop_plp.report.analyses import Analysis, Model
from omop_plp.report.sampling import UNSAMPLED
from omop_plp.results import MODEL, Results

MOST_GROUPS = 10  # of risk, in a calibration plot: finer ones are mostly noise when events are rare

# In sets of three plots. Yang et al.'s whole study has 252 test sets of them.
_MOST_SETS = 260
_MOST_SETS_WITH_EXTERNAL = 48

Lines = dict[str, np.ndarray]  # x and y as two columns, by sampler


@dataclass
class Curves:
    """One learner's models on one database."""

    roc: Lines = field(default_factory=dict)
    before: Lines = field(default_factory=dict)  # empty where no model was corrected
    after: Lines = field(default_factory=dict)


def curves_of(results: Results, analyses: list[Analysis]) -> dict[tuple[str, str, str], dict[str, Curves]]:
    """By development database, outcome and evaluation database, then by learner. What is absent is not drawn."""
    views = _affordable(analyses)
    roc, calibration = results.table("roc"), results.table("calibration")
    bins = ["rows", "events", "predicted"]
    points = _arrays(roc, ["false_positive_rate", "sensitivity"])
    before = _arrays(calibration[~calibration["corrected"]], bins)
    after = _arrays(calibration[calibration["corrected"]], bins)

    def gather(models: list[Model], database: str) -> Curves:
        curves, any_corrected = Curves(), any(model.is_corrected for model in models)
        for sampler, model in _distinct(models).items():
            key = (model.developed_on, model.outcome, model.learner, model.sampler, database)
            if key in points:
                curves.roc[sampler] = points[key]
            if key in after:
                curves.after[sampler] = pooled(after[key])
            if key in before and any_corrected:
                curves.before[sampler] = pooled(before[key])
        return curves

    return {
        (analysis.database, analysis.outcome, database): {
            learner: gather(models, database) for learner, models in analysis.by_learner.items()
        }
        for analysis, database in views
    }


def pooled(bins: np.ndarray) -> np.ndarray:
    """From rows, events and mean risk in each bin, to predicted and observed risk in runs of neighbouring bins."""
    rows, events, predicted = bins.T
    groups = min(len(bins), MOST_GROUPS)
    starts = np.arange(groups) * len(bins) // groups
    totals = np.add.reduceat(np.column_stack([predicted * rows, events, rows]), starts)
    return totals[:, :2] / totals[:, 2:]


def _affordable(analyses: list[Analysis]) -> list[tuple[Analysis, str]]:
    everything = [(one, database) for one in analyses for database in (one.database, *one.others)]
    if sum(len(one.by_learner) for one, _ in everything) <= _MOST_SETS_WITH_EXTERNAL:
        return everything
    totals = np.cumsum([len(one.by_learner) for one in analyses])
    return [(one, one.database) for one, total in zip(analyses, totals, strict=True) if total <= _MOST_SETS]


def _distinct(models: list[Model]) -> dict[str, Model]:
    return {UNSAMPLED if model.is_repeat else model.sampler: model for model in models}


def _arrays(table: pd.DataFrame, columns: list[str]) -> dict[tuple[str, ...], np.ndarray]:
    held_out = table[table["split"] != "cv"]
    values = held_out[columns].to_numpy(float)
    return {key: values[rows] for key, rows in held_out.groupby([*MODEL, "evaluated_on"]).indices.items()}
