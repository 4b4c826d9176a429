"""Pools each model's validations from rounded estimates, unless the rounding could change the result."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from omop_plp.evaluation.estimate import Scale
from omop_plp.evaluation.metrics import METRICS
from omop_plp.evaluation.pooling import SITES_FOR_A_PREDICTION, SITES_FOR_AN_INTERVAL, pool
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.model_key import MODEL

POOLED = MODEL | {"metric": str, "sites": int}
POOLED |= dict.fromkeys(("value", "lower", "upper", "prediction_lower", "prediction_upper", "tau", "i_squared"), float)
POOLED |= {"standard_error": float, "note": str}

# How far a pooled value may be from that of the exact estimates, in its own standard errors.
_TOLERANCE = 0.1
_DRAWS, _SCORING_STEPS = 200, 5
_TOO_COARSE = "withheld: the sites' rounding could move it by more than a tenth of its standard error"
_SOME_WITHHELD = "It leaves out the sites whose estimate is withheld."
TOO_FEW_SITES = "Too few sites for"


def pooled_table(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and pooled metric that at least two sites have an estimate of.

    `estimates` has a row for each validation and metric. Beside `value` and `standard_error`, it says how far rounding
    may have moved them, as `value_margin` and as the share `error_margin`, and whether the estimate `is_withheld`.
    """
    rows = []
    for metric, scale in ((name, one.pooled_on) for name, one in METRICS.items() if one.pooled_on):
        own = estimates[estimates.metric == metric]
        numbers = own[["value", "standard_error", "value_margin", "error_margin"]].to_numpy(float)
        with np.errstate(all="ignore"):
            is_usable, is_withheld = (
                np.isfinite(scale.forward(numbers[:, 0])) & (numbers[:, 1] > 0),
                own.is_withheld.to_numpy(),
            )
            for key, places in own.groupby(list(MODEL), sort=False).indices.items():
                if len(sites := numbers[places[is_usable[places]]]) > 1:
                    found = _pooled(sites[np.lexsort(sites.T)], scale)
                    note = _note(len(sites), bool(is_withheld[places].any()))
                    rows.append([*key, metric, len(sites), *(found or [np.nan] * 8), note if found else _TOO_COARSE])
    return pd.DataFrame(rows, columns=list(POOLED)).astype(POOLED)


def left_out_table(estimates: pd.DataFrame, databases: Collection[str]) -> pd.DataFrame:
    """Pool each site's score of the model that was built without it, under the key of the whole model."""
    built = {name: BuiltFrom.of(name, databases) for name in estimates.developed_on.unique()}
    way, left_out = (estimates.developed_on.map({name: one[part] for name, one in built.items()}) for part in (0, 1))
    return pooled_table(estimates.assign(developed_on=way)[left_out.astype(object) == estimates.evaluated_on])


def _note(sites: int, is_any_withheld: bool) -> str:
    notes = [_SOME_WITHHELD] if is_any_withheld else []
    if sites < SITES_FOR_AN_INTERVAL:
        notes.insert(0, f"{TOO_FEW_SITES} an interval, which needs {SITES_FOR_AN_INTERVAL}.")
    elif sites < SITES_FOR_A_PREDICTION:
        notes.insert(0, f"{TOO_FEW_SITES} a prediction interval, which needs {SITES_FOR_A_PREDICTION}.")
    return " ".join(notes)


def _pooled(sites: np.ndarray, scale: Scale) -> list[float] | None:
    """Return the pooled figures, or None if exact estimates that round to these could give a different value."""
    values, errors, value_margins, error_margins = sites.T
    pooled = pool(*_on_scale(values, errors, scale))
    moves = np.random.default_rng(0).uniform(-1, 1, (2, _DRAWS, len(sites)))
    possible = _on_scale(values + moves[0] * value_margins, errors * (1 + moves[1] * error_margins), scale)
    means, precisions = _pooled_near(*possible, pooled.tau**2)
    if not (np.abs(means - pooled.value) * np.sqrt(precisions) <= _TOLERANCE).all():
        return None
    figures = scale.back(np.array(pooled[:5]))
    return [*figures, pooled.tau, pooled.i_squared, pooled.standard_error / scale.derivative(figures[0])]


def _on_scale(values: np.ndarray, errors: np.ndarray, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    return scale.forward(values), (scale.derivative(values) * errors) ** 2


def _pooled_near(values: np.ndarray, variances: np.ndarray, start: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the pooled mean of each row of sites, and the inverse of its variance.

    The REML variance between sites is found by Fisher scoring from a start that is close, for all rows at once.
    """
    between = np.full(len(values), start)
    for _ in range(_SCORING_STEPS + 1):
        weights = 1 / (variances + between[:, None])
        total, squares, cubes = (np.einsum("ij->i", powers) for powers in (weights, weights**2, weights**2 * weights))
        means = np.einsum("ij,ij->i", weights, values) / total
        weighted = weights * (values - means[:, None])
        score = np.einsum("ij,ij->i", weighted, weighted) - total + squares / total
        between = np.maximum(between + score / (squares - 2 * cubes / total + (squares / total) ** 2), 0)
    return means, total
