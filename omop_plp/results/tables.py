"""The tables of a results folder, and their columns."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from omop_plp._utils.spreadsheets import read_frame
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.study import stored_formats
from omop_plp.study.model_key import MODEL, PROBLEM
from omop_plp.study.stored_formats import first_format_with

if TYPE_CHECKING:
    import pandas as pd

EVALUATION = {"developed_on": str, "evaluated_on": str, **MODEL, "split": str}
POPULATION = {"database": str, **PROBLEM}
ESTIMATE = {"value": float, "lower": float, "upper": float}
_SPLIT_SIZES = dict.fromkeys(("training_rows", "training_events", "test_rows", "test_events"), "Int64")
RATES = ("flagged", "sensitivity", "specificity", "ppv", "npv", "f1", "g_mean", "net_benefit", "net_benefit_all")
AGREEMENTS = ("jaccard", "ochiai", "correlation", "zucknick")


def in_file_order(table: str, columns: Mapping[str, object]) -> dict[str, object]:
    """Newer columns come last, so that the others keep their places."""
    return dict(sorted(columns.items(), key=lambda column: first_format_with(table, column[0])))


def _of(kind: Any, *columns: str) -> dict[str, Any]:
    return dict.fromkeys(columns, kind)


def _with_intervals(*metrics: str) -> dict[str, Any]:
    return _of(float, *(name + end for name in metrics for end in ("", "_lower", "_upper")))


_SIZES = _of("Int64", "rows", "events")
_PERIOD = MODEL | _of(str, "evaluated_on", "period")
_COLUMNS: dict[str, dict[str, Any]] = {
    "metrics": EVALUATION | {"metric": str} | ESTIMATE | {"standard_error": float} | _SIZES | {"note": str},
    "calibration": EVALUATION | {"corrected": bool, "bin": int} | _SIZES | _of(float, "predicted", "observed"),
    "smooth_calibration": EVALUATION | _of(float, "predicted", "observed"),
    "risk_groups": EVALUATION
    | {"risk_from": float}
    | _SIZES
    | _of(float, "predicted", "predicted_uncorrected", "observed"),
    "thresholds": EVALUATION | _of(float, "threshold", *RATES, "net_benefit_lower", "net_benefit_upper"),
    "subgroups": EVALUATION | _of(str, "grouping", "group") | _SIZES | _with_intervals(*metrics_in("subgroups")),
    "subgroup_metrics": EVALUATION
    | _of(str, "grouping", "group", "metric")
    | {"threshold": float}
    | ESTIMATE
    | {"standard_error": float, "reference": str}
    | _of(float, "gap", "gap_lower", "gap_upper", "correlation")
    | _of(float, "true_positives", "false_positives", "false_negatives", "true_negatives", "design_effect")
    | {"fewest_seen": "Int64", "note": str},
    "cutoffs": EVALUATION
    | {"rule": str}
    | _of(float, "threshold", *RATES)
    | _of("Int64", "flagged_rows", "flagged_events"),
    "survival_curves": EVALUATION | {"group": str} | _of(float, "time", "risk") | _of("Int64", "at_risk") | _SIZES,
    "differences": EVALUATION
    | {"item": str, "covariate_id": "Int64", "is_share": bool, "having": "Int64"}
    | _of(float, "development", "here", "difference")
    | {"behind": "Int64"},
    "absent": EVALUATION | {"covariate_id": "Int64", "name": str, "weight": float},
    "updates": EVALUATION | _of(str, "update", "metric") | ESTIMATE,
    "evaluations": EVALUATION | _SIZES | _of(int, "risk_levels", "smallest_at_a_level", "smallest_at_max_f1"),
    "models": MODEL
    | _of(str, "file", "fit", "sampling", "settings")
    | _of("Int64", "covariates", "training_rows", "training_events", "rarest_covariate", "fewest_people")
    | _of(float, "correction_intercept", "correction_slope", "seconds")
    | {"note": str, "rounded": "boolean", "existing_from": str, "source": str},
    "importance": MODEL
    | _of(int, "rank", "covariate_id")
    | _of(str, "name", "measure")
    | _of(float, "importance", "weight", "value_if_missing"),
    "odds_ratios": MODEL
    | {"covariate_id": int}
    | _of(str, "name", "comparison")
    | _of(float, "odds_ratio", "lower", "upper", "standard_error")
    | {"smallest_cell": int, "note": str},
    "points": MODEL | {"covariate_id": int, "name": str, "condition": str, "cut_point": float, "points": int},
    "point_risks": MODEL | {"total": int, "risk": float},
    "model_sizes": MODEL | {"predictors": int, "cv_auroc": float, "chosen": bool},
    "tuning": MODEL | {"settings": str, "cv_auroc": float, "chosen": bool, "score": float},
    "permutation": MODEL | {"covariate_id": int, "name": str, "auroc_lost": float},
    "overlap": MODEL | _of(str, "family", "against") | _of(int, "shared", "listed"),
    "pairs": MODEL | _of(str, "against", "metric") | ESTIMATE | _of(float, "p_value", "q_value") | {"differs_in": str},
    "agreement": POPULATION | _of(str, "sampler", "against") | _of(float, *AGREEMENTS),
    "periods": _PERIOD
    | _of(str, "state", "alerts")
    | _SIZES
    | _of("Int64", "persons", "training_rows")
    | _with_intervals("mean_risk", *metrics_in("periods"))
    | {"risk_distance": float},
    "shifts": _PERIOD
    | {"covariate_id": int, "name": str, "is_share": bool, "having": "Int64"}
    | _of(float, "development", "here", "distance", "impact", "p_value")
    | {"alert": bool},
    "learning": MODEL
    | {"fraction": float}
    | _of("Int64", "training_rows", "training_events")
    | _of(float, "auroc", "lower", "upper"),
    "instability": MODEL | {"metric": str} | _of(float, "threshold", "value") | _of("Int64", "refits", "behind"),
    "instability_groups": MODEL
    | {"risk_from": float, "rows": "Int64"}
    | _of(float, "predicted", "lower", "upper", "mape"),
    "table_one": POPULATION
    | _of(str, "characteristic", "kind", "level", "group")
    | _of("Int64", "rows", "of_rows")
    | _of(float, "share", "mean", "sd", "difference")
    | {"behind": "Int64"},
    "attrition": POPULATION | {"step": int, "description": str} | _of("Int64", "entries", "persons", "events"),
    "populations": POPULATION
    | _SIZES
    | _of("Int64", "left_early", "most_entries", "covariates")
    | _SPLIT_SIZES
    | {"leaving": str}
    | _of(float, "event_rate_censored", "event_rate_no_event"),
    "covariates": POPULATION
    | {"covariate_id": int, "name": str, "is_share": bool}
    | _of("Int64", "having_with", "having_without")
    | _of(float, "mean_with", "mean_without", "difference")
    | _of("Int64", "behind_with", "behind_without"),
    "notes": {"database": str, "note": str},
    "skipped": {"developed_on": str, "evaluated_on": str, **MODEL, "status": str, "reason": str, "cause": str},
    "broken_rows": _of(str, "database", "table", "column", "cause") | _of("Int64", "rows", "of_rows"),
}
TABLES = {name: in_file_order(name, columns) for name, columns in _COLUMNS.items()}


def read_table(
    name: str, columns: Mapping[str, Any], version: int, read: Callable[[], bytes], source: str
) -> "pd.DataFrame":
    """Return a table of a results folder or an export, of any format, with today's columns."""
    if not stored_formats.has_table(version, name):
        return read_frame(",".join(columns).encode(), columns, source)
    gained = {key: value for key, value in stored_formats.columns_gained_after(version, name).items() if key in columns}
    old = read_frame(read(), {key: kind for key, kind in columns.items() if key not in gained}, source)
    return old.assign(**gained)[list(columns)].astype(columns) if gained else old
