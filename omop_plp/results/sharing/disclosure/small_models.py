"""The shared tables of the models of a few predictors."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, significant
from omop_plp.evaluation.estimate import Z_95
from omop_plp.results.sharing.disclosure.counts import is_small
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.study.model_key import MODEL

# A model of so few predictors may have only three risks, and then its AUROC is an equation in a few counts.
SOLVABLE_SIZE = 2
# One event moves an AUROC by up to half its share of the events. A step spans 4 of them, though the grid may shorten
# it by a factor of 2.5. Past the widest step, the AUROC is left out.
_WIDTH_IN_EVENTS, _WIDEST = 0.5 * 4 * 2.5, 0.05


def model_sizes(gate: Gate) -> pd.DataFrame:
    table = gate.of_split("model_sizes", "cv")
    rarer = np.minimum(table.shown_events, table.shown_rows - table.shown_events)
    is_solvable = (table.predictors <= SOLVABLE_SIZE) & (gate.minimum > 1)
    coarse = np.maximum(_WIDTH_IN_EVENTS / rarer, table.auroc_step)
    shown = table.assign(cv_auroc=round_within(table.cv_auroc, coarse.where(is_solvable, table.auroc_step)))
    return shown[~is_solvable | (coarse <= _WIDEST)]


def odds_ratios(gate: Gate) -> pd.DataFrame:
    """An odds ratio tells no more than the model's coefficient. Its interval comes from a rounded standard error."""
    table = _of_safe_models(gate, "odds_ratios")
    log_ratio = np.log(table.odds_ratio)
    log_ratio = log_ratio.where(table.is_as_trained, significant(log_ratio.round(12), 1))
    is_hidden = is_small(table.smallest_cell, table.least) & table.standard_error.notna()
    error = round_within(table.standard_error.mask(is_hidden), table.standard_error / 3)
    return table.assign(
        odds_ratio=np.exp(log_ratio),
        lower=np.exp(log_ratio - Z_95 * error),
        upper=np.exp(log_ratio + Z_95 * error),
        note=table.note.mask(is_hidden, f"The interval is withheld: it could reveal a count under {gate.minimum}."),
    )


def points(gate: Gate) -> pd.DataFrame:
    return _of_safe_models(gate, "points")


def point_risks(gate: Gate) -> pd.DataFrame:
    """They are the model's own risks, so they leave only if the model could."""
    return _of_safe_models(gate, "point_risks").query("is_as_trained")


def _of_safe_models(gate: Gate, name: str) -> pd.DataFrame:
    return gate.results.table(name).merge(gate.exact_models.query("is_safe")[[*MODEL, "least", "is_as_trained"]])
