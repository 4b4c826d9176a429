"""Folds the feature engineering that an R model recorded into its columns and coefficients.

A step that cannot be repeated here raises Unsupported with its name.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from omop_plp.interop.r_models.fields import Unsupported
from omop_plp.models.model import Columns
from omop_plp.models.predictors import Curved, Linear, Predictor
from omop_plp.models.predictors.splines import Splines
from omop_plp.study.base import as_list

_SELECTIONS = ("univariateFeatureSelection", "randomForestFeatureSelection", "removeRareFeatures")
_TRANSFORMS = ("minMaxNormalize", "robustNormalize", "splineCovariates")
# R saves four decimals, so a smaller scale could be wrong by half a percent or more.
_LEAST_SCALE = 0.01
# R's spline is cubic beyond its knots. Ours is the same for this many times their range, where risks are long 0 or 1.
_REACH = 10

Step = tuple[str, dict[str, Any]]


def recorded_steps(recorded: Any, planned: Collection[str]) -> list[Step]:
    """Return each step's function and settings. `planned` are the functions that the model's design lists."""
    if isinstance(recorded, dict) and "funct" in recorded:
        if recorded.keys() != {"funct", "settings"}:
            raise Unsupported(
                f"R repeats only {recorded['funct']!r} of its feature engineering on new data, so its risks are wrong"
            )
        recorded = [recorded]
    listed = list(recorded.values()) if isinstance(recorded, dict) else recorded or []
    names = [one["funct"] for one in listed]
    for name in [*names, *sorted(planned)]:
        if name not in (*_SELECTIONS, *_TRANSFORMS):
            raise Unsupported(f"its feature engineering {name!r} exists only in R")
        if name not in names:
            raise Unsupported(f"its feature engineering {name!r} was not saved with it")
    if len(transforms := [name for name in names if name in _TRANSFORMS]) > 1 or (
        "splineCovariates" in names and len(names) > 1
    ):
        raise Unsupported(f"its feature engineering combines {transforms[0]!r} with another step")
    return [(one["funct"], one["settings"]) for one in listed]


def with_steps(predictor: Predictor, columns: Columns, steps: list[Step]) -> tuple[Predictor, Columns]:
    """Return the model of the covariates as they are extracted, given the one that reads them after these steps."""
    for name, settings in steps:
        own = settings["featureEngineeringSettings"]
        if name == "removeRareFeatures":
            columns = _without(columns, np.isin(columns.ids, _ids(own["attr_rareFeatures"])))
        elif name in _SELECTIONS:
            columns = _without(columns, ~np.isin(columns.ids, _ids(settings["covariateIdsInclude"])))
        elif not isinstance(predictor, Linear):
            raise Unsupported(f"its feature engineering {name!r} is read only for a linear model")
        elif name == "splineCovariates":
            predictor, columns = _with_spline(predictor, columns, own, np.array(settings["knots"], float))
        else:
            predictor, columns = _normalised(predictor, columns, name, own)
    return predictor, columns


def _ids(written: Any) -> np.ndarray:
    return np.array([int(one) for one in as_list(written or [])], np.int64)


def _without(columns: Columns, is_removed: np.ndarray) -> Columns:
    """A negative id is one that no data have."""
    return replace(columns, ids=np.where(is_removed, -np.abs(columns.ids), columns.ids))


def _normalised(linear: Linear, columns: Columns, name: str, settings: dict[str, Any]) -> tuple[Linear, Columns]:
    """R leaves a missing value at 0 after centring, so the centre is what a missing value counts as."""
    if name == "minMaxNormalize":
        learnt = {int(row["covariateId"]): (row["min"], row["max"] - row["min"]) for row in settings["attr_minMaxs"]}
    elif settings["settings"]["clip"]:
        raise Unsupported(f"its feature engineering {name!r} clips values, which exists only in R")
    else:
        learnt = {int(row["covariateId"]): (row["median"], row["iqr"]) for row in settings["attr_quantiles"]}
    centres, scales = np.array([learnt.get(one, (0, 1)) for one in columns.ids.tolist()], float).reshape(-1, 2).T
    if (scales < _LEAST_SCALE).any():
        raise Unsupported(f"R saved a scale of its feature engineering {name!r} with too few digits")
    # What remains in `scales` is taken for a covariate's largest value, which these no longer are.
    kept = np.where(np.isin(columns.ids, list(learnt)), 1, columns.scales)
    coefficients = linear.coefficients / scales * (kept / columns.scales)
    return replace(linear, coefficients=coefficients), replace(columns, medians=centres.copy(), scales=kept)


def _with_spline(
    linear: Linear, columns: Columns, settings: dict[str, Any], knots: np.ndarray
) -> tuple[Predictor, Columns]:
    """R replaces the covariate by cubic B-splines, all 0 at the first knot. A missing value counts as that knot."""
    if len(knots) < 3 or (np.diff(knots) <= 0).any():
        raise Unsupported("the knots of its feature engineering 'splineCovariates' are too few, or repeat")
    covariate = int(settings["continousCovariateId"])
    parts = covariate // 1000 * 10000 + 1000 * np.arange(1, len(knots) + 2) + int(settings["analysisId"])
    is_part = columns.ids == parts[:, None]
    if not is_part.any():
        return linear, _without(columns, columns.ids == covariate)
    slope, all_knots, of_terms = _as_restricted(knots - knots[0], is_part @ (linear.coefficients / columns.scales))
    others = np.flatnonzero(~is_part.any(axis=0) & (columns.ids != covariate))
    name, is_named, _ = columns.names[is_part.any(axis=0).argmax()].partition(" spline component")
    name = name if is_named else f"covariate {covariate}"
    added = {"ids": covariate, "is_indicator": False, "medians": knots[0], "scales": 1.0}
    added |= {"means": np.nan, "spreads": np.nan}
    columns = Columns(
        names=[*(columns.names[one] for one in others), name],
        **{field: np.r_[getattr(columns, field)[others], value] for field, value in added.items()},
    )
    linear = replace(linear, coefficients=np.r_[linear.coefficients[others], slope, of_terms])
    return Curved.of(linear, Splines.of({len(others): all_knots})), columns


def _as_restricted(knots: np.ndarray, betas: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the slope, the knots and the terms' coefficients of the restricted spline that has the same curve.

    The knots start at 0. Two more far below give the first cubic, and each inner knot changes the third derivative.
    """
    from scipy.interpolate import BSpline

    curve, near = BSpline(np.r_[[0] * 3, knots, [knots[-1]] * 3], np.r_[0, betas], 3), _REACH * knots[-1]
    thirds, below = curve((knots[:-1] + knots[1:]) / 2, 3) / 6, np.array([2 * near, near])
    first = np.linalg.solve([[1, 1], 3 * below], [thirds[0], curve(0, 2) / 2])
    all_knots = np.r_[-below, knots[1:-1], knots[-1] + below[::-1]]
    return float(curve(0, 1) - 3 * first @ below**2), all_knots, np.r_[first, np.diff(thirds)] * np.ptp(all_knots) ** 2
