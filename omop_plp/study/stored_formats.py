"""Upgrades what earlier releases stored. No other module knows what the earlier formats lacked."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

from omop_plp._utils.hashing import text_checksum
from omop_plp.study.model_key import DEFAULT_NAME
from omop_plp.study.skipping import Cause

# The format of the results folders, models, packages and exports that this release writes.
FORMAT_VERSION = 3

_NAN = float("nan")
_TABLES_SINCE = {
    **dict.fromkeys(("cutoffs", "survival_curves", "permutation", "overlap", "pairs", "agreement"), 2),
    **dict.fromkeys(("periods", "shifts"), 2),
    **dict.fromkeys(("table_one", "subgroup_metrics", "instability", "instability_groups"), 3),
    **dict.fromkeys(("broken_rows", "rounding"), 3),
    **dict.fromkeys(("odds_ratios", "points", "point_risks", "model_sizes"), 3),
}
# Formats 1 and 2 stored only a sentence for a task that was not done.
_CAUSE_BY_OPENING: dict[str, Cause] = {
    "the training rows have": "few_training_events",
    "the test rows have": "few_test_events",
    "it has": "few_external_events",
    "no row is in": "no_test_rows",
    "nobody was followed": "short_follow_up",
    "too few persons": "unfilled_folds",
    "the model was developed here": "trained_here",
    "The model ": "other_covariates",
    "it was not updated": "not_updated",
    "Not possible": "not_possible",
}


def _cause_of(reason: str) -> Cause:
    return next((cause for opening, cause in _CAUSE_BY_OPENING.items() if reason.startswith(opening)), "error")


# By format and table, the columns that were gained. Each has its value, or a function of the earlier table.
# The table "*" stands for every table that has such a column.
_GAINED_COLUMNS: dict[int, dict[str, dict[str, Any]]] = {
    2: {
        "*": {"selector": "none", "remedy": "none"},
        "risk_groups": {"observed": lambda table: table.events / table.rows},
        "subgroups": dict.fromkeys(("auprc", "auprc_lower", "auprc_upper"), _NAN),
        "tuning": {"score": lambda table: table.cv_auroc},
        "differences": {"behind": itemgetter("having")},
        "covariates": {f"behind_{group}": itemgetter(f"having_{group}") for group in ("with", "without")},
    },
    3: {
        "*": dict.fromkeys(("target", "population", "covariate_set"), DEFAULT_NAME),
        "pairs": {"differs_in": "sampler"},
        "pooled": {"standard_error": _NAN, "note": ""},
        "skipped": {"cause": lambda table: table.reason.map(_cause_of)},
        "populations": {"leaving": "", "event_rate_censored": _NAN, "event_rate_no_event": _NAN},
        "models": {"note": "", "rounded": False, "existing_from": "", "source": ""},
        "importance": {"value_if_missing": _NAN},
    },
}


def has_checksums(version: int) -> bool:
    return version > 1


def has_rounded_estimates(version: int) -> bool:
    """Return whether an export's estimates were rounded. Earlier ones were exact."""
    return version > 2


def files_set_aside(folder: Path) -> list[str]:
    """Return what format 2 set aside inside a results folder's store, which users may delete."""
    return [".store/retired"] if (folder / ".store/retired").exists() else []


def files_written(folder: Path, stamped: Iterable[str]) -> dict[str, list[str]]:
    """Return the checksums of the files that a run wrote. Before format 3, the store kept only their names."""
    return {name: [text_checksum((folder / name).read_bytes())] for name in stamped if (folder / name).is_file()}


def has_table(version: int, table: str) -> bool:
    return version >= _TABLES_SINCE.get(table, 1)


def columns_gained_after(version: int, table: str) -> dict[str, object]:
    later = (gained for since, gained in _GAINED_COLUMNS.items() if since > version)
    return {name: fill for gained in later for key in ("*", table) for name, fill in gained.get(key, {}).items()}


def first_format_with(table: str, column: str) -> int:
    """Return the format whose columns this one stands among. Format 2 put only the model's key at the end."""
    if column in columns_gained_after(2, table):
        return 3
    return 2 if column in _GAINED_COLUMNS[2]["*"] else 1


def upgraded(study: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Return a stored study in today's form, with the settings under which it ran."""
    for upgrade in (_study_of_format_2, _study_of_format_3)[version - 1 :]:
        study = upgrade(study)
    return dict(study)


def _study_of_format_2(study: Mapping[str, Any]) -> dict[str, Any]:
    xgboost = {"colsample_bytree": [1.0], "reg_lambda": [1.0]}
    learners = [
        {name: {"samplers": None} | (xgboost if name == "xgboost" else {}) | own for name, own in entry.items()}
        for entry in study["learners"]
    ]
    return _with_settings(
        {**study, "learners": learners, "survival": None, "selectors": [{"none": {}}], "remedies": [{"none": {}}]},
        split={"by": "person", "test_from": None, "repeats": 1, "outer_folds": None},
        training={"tuner": "grid", "trials": 20, "metric": "auroc", "average": "pooled"},
        evaluation={"before_and_after": None},
    )


def _study_of_format_3(study: Mapping[str, Any]) -> dict[str, Any]:
    leaving = {"leaving": "censored", "death": "censored"} if study["survival"] else {"leaving": "no_event"}
    if "covariates" in study:
        covariates = [
            {name: own | {"skip_unknown": True} if name == "care_site" else own for name, own in entry.items()}
            for entry in study["covariates"]
        ]
        study = {**study, "covariates": covariates}
    return _with_settings(
        study,
        population={"death": "ends_risk"} | leaving,
        preprocessing={
            "min_persons_in_folds": study["preprocessing"]["min_persons"],
            "scaling": "standard",
            "splines": [],
        },
        training={"flag_penalty": "sd", "calibrate": False, "rounding": False},
        evaluation={"subgroups": None, "table_one": None, "instability": 0},
    )


def _with_settings(study: Mapping[str, Any], **sections: dict[str, Any]) -> dict[str, Any]:
    return {**study, **{key: study[key] | settings for key, settings in sections.items() if key in study}}
