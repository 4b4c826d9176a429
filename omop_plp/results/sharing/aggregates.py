"""Results in the tables that exports and reports hold."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omop_plp.results.about import SharedAbout
from omop_plp.results.tables import EVALUATION, RATES, TABLES, in_file_order
from omop_plp.study.study import Study

if TYPE_CHECKING:
    import pandas as pd


def _without(table: str, *columns: str) -> dict[str, Any]:
    return {column: kind for column, kind in TABLES[table].items() if column not in columns}


_CURVE = ("risk_from", "predicted", "predicted_uncorrected", "observed", "lower", "upper", *RATES)
# Each table's columns, and what it holds. No other table leaves.
# A new column of `TABLES` leaves with its table, so the table's rule in `disclosure/` must round it if it is a count.
SHARED: dict[str, tuple[dict[str, Any], str]] = {
    "metrics": (TABLES["metrics"], "each model's performance, with intervals"),
    "rounding": (
        EVALUATION | {"metric": str, "value_margin": float, "error_margin": float},
        "how far rounding may have moved each estimate that is pooled, and its standard error as a share",
    ),
    "curves": (
        EVALUATION | {"rows": "Int64", "events": "Int64"} | dict.fromkeys(_CURVE, float),
        "groups of predicted risk, and the result of flagging each group and those above it",
    ),
    "smooth_calibration": (TABLES["smooth_calibration"], "a smooth curve of observed against predicted risk"),
    "subgroups": (TABLES["subgroups"], "performance within each subgroup"),
    "subgroup_metrics": (
        EVALUATION
        | dict.fromkeys(("grouping", "group", "metric"), str)
        | dict.fromkeys(("threshold", "value", "lower", "upper"), float)
        | {"reference": str}
        | dict.fromkeys(("gap", "gap_lower", "gap_upper"), float),
        "each named subgroup's performance, also at the thresholds, and its gap to the largest group",
    ),
    "cutoffs": (
        EVALUATION | {"rule": str} | dict.fromkeys(("threshold", "flagged", "sensitivity", "specificity"), float),
        "the result of flagging people at thresholds that were learnt in the folds",
    ),
    "survival_curves": (TABLES["survival_curves"], "the observed risk over time, in two groups of predicted risk"),
    "differences": (
        _without("differences", "having", "behind"),
        "how a validation site differs from the development data",
    ),
    "absent": (TABLES["absent"], "a model's covariates that nobody at a validation site has, and their weight"),
    "updates": (TABLES["updates"], "performance after a model was recalibrated or refitted to a site"),
    "models": (_without("models", "file", "rarest_covariate", "fewest_people", "rounded"), "one row for each model"),
    "importance": (TABLES["importance"], "each linear model's coefficients, or else its strongest covariates"),
    "odds_ratios": (_without("odds_ratios", "standard_error", "smallest_cell"), "each best subset's odds ratios"),
    "points": (TABLES["points"], "the items of each points score"),
    "point_risks": (TABLES["point_risks"], "the risk at each total of a points score"),
    "model_sizes": (TABLES["model_sizes"], "a small model's AUROC with each number of predictors"),
    "tuning": (TABLES["tuning"], "the settings that were tried"),
    "permutation": (TABLES["permutation"], "what an automatic search's model loses when a covariate is shuffled"),
    "overlap": (TABLES["overlap"], "how many of their strongest covariates two families of models share"),
    "pairs": (TABLES["pairs"], "paired tests between covariate sets, learners and samplers"),
    "agreement": (TABLES["agreement"], "how alike the covariates are that were selected under two samplers"),
    "periods": (_without("periods", "persons"), "a monitored model's risks and performance in each period"),
    "shifts": (_without("shifts", "having"), "how its covariates differ from the development data in each period"),
    "learning": (TABLES["learning"], "performance with less training data"),
    "instability": (_without("instability", "refits", "behind"), "how far risks move between bootstrap refits"),
    "instability_groups": (_without("instability_groups", "rows"), "the same, within fixed groups of risk"),
    "table_one": (_without("table_one", "behind"), "the population's characteristics, in all and by outcome"),
    "attrition": (TABLES["attrition"], "how many were left after each rule"),
    "populations": (_without("populations", "most_entries"), "the size of each population"),
    "covariates": (
        _without("covariates", "behind_with", "behind_without"),
        "the covariates that differ most by outcome",
    ),
    "notes": (TABLES["notes"], "warnings about the data"),
    "broken_rows": (TABLES["broken_rows"], "rows of the database that could not be used, by cause"),
    "skipped": (TABLES["skipped"], "the tasks that were skipped or failed"),
}
SHARED = {name: (in_file_order(name, columns), about) for name, (columns, about) in SHARED.items()}
# The start of the note on an estimate that may not be shown.
WITHHELD = "withheld"


@dataclass(frozen=True)
class Aggregates:
    study: Study
    about: SharedAbout
    tables: dict[str, "pd.DataFrame"]
    # The databases whose figures are exact. Aggregates that have any must stay at the site.
    exact_at: tuple[str, ...] = ()
    is_rounded: bool = True  # whether its estimates are

    @property
    def has_external(self) -> bool:
        return bool((self.tables["metrics"].split == "external").any())
