"""What format 1 lacks, and how it is filled in. Its models need only the usual steps."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

from omop_plp.study.model_key import USUAL_STEPS

LATER_TABLES = (
    "cutoffs",
    "survival_curves",
    "permutation",
    "overlap",
    "pairs",
    "agreement",
    "periods",
    "shifts",
)
# The columns that one table gained, each from those that it had.
_GAINED: dict[str, dict[str, Any]] = {
    "risk_groups": {"observed": lambda table: table.events / table.rows},
    "subgroups": dict.fromkeys(("auprc", "auprc_lower", "auprc_upper"), float("nan")),
    "tuning": {"score": lambda table: table.cv_auroc},
    "differences": {"behind": itemgetter("having")},
    "covariates": {f"behind_{group}": itemgetter(f"having_{group}") for group in ("with", "without")},
}

_SECTIONS = {
    "split": {"by": "person", "test_from": None, "repeats": 1, "outer_folds": None},
    "training": {"tuner": "grid", "trials": 20, "metric": "auroc", "average": "pooled"},
    "evaluation": {"before_and_after": None},
}
_XGBOOST = {"colsample_bytree": [1.0], "reg_lambda": [1.0]}


def later_columns(table: str) -> dict[str, Any]:
    """Each with its value, or with how to work it out from the table."""
    return USUAL_STEPS | _GAINED.get(table, {})


def upgraded(study: Mapping[str, Any]) -> dict[str, Any]:
    """A resolved study of any format, with the settings under which it ran."""
    if "selectors" in study:
        return dict(study)
    learners = [
        {
            name: {"samplers": None} | (_XGBOOST if name == "xgboost" else {}) | settings
            for name, settings in entry.items()
        }
        for entry in study["learners"]
    ]
    filled = {key: settings | study[key] for key, settings in _SECTIONS.items()}
    return {
        **study,
        **filled,
        "learners": learners,
        "survival": None,
        "selectors": [{"none": {}}],
        "remedies": [{"none": {}}],
    }
