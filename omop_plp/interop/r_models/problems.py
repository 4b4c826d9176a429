"""The problem of one of PatientLevelPrediction's model designs, in the form of a study file.

A setting that is left out has R's default. Each function raises Unsupported for what cannot be honoured.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from omop_plp.interop.r_models.fields import Fields, Unsupported, items_of, rows_of
from omop_plp.interop.r_models.settings import FLAGS, POPULATION_KEYS, START_KEYS
from omop_plp.omop.covariates.families import ANY_TIME, AT_INDEX, FAMILIES, OVERLAPPING
from omop_plp.omop.covariates.settings import ANALYSES, USUAL_STARTS
from omop_plp.study.base import as_list

# Returns the definition of the cohort that has an id.
CohortFinder = Callable[[Any], dict[str, Any]]

_POPULATION_DEFAULTS = {
    "firstExposureOnly": False,
    "washoutPeriod": 0,
    "removeSubjectsWithPriorOutcome": True,
    "priorOutcomeLookback": 99_999,
    "restrictTarToCohortEnd": False,
    "includeAllOutcomes": True,
}


def in_cohort_table(cohort_id: Any) -> dict[str, Any]:
    return {"table": "cohort", "id": cohort_id}


def study_of(design: dict[str, Any]) -> dict[str, Any]:
    """Return the study of a saved model. R saves no cohort definitions, so each is its id in the site's table."""
    entries = entries_of(design.get("restrictPlpDataSettings"))
    return {
        "target": in_cohort_table(design["targetId"]),
        "outcomes": {f"cohort_{design['outcomeId']}": in_cohort_table(design["outcomeId"])},
        # A sample limits only the model's development.
        "entries": {key: value for key, value in entries.items() if key != "sample_persons"},
        "population": population_of(design["populationSettings"]),
        "covariates": covariates_of(design["covariateSettings"], in_cohort_table),
    }


def entries_of(settings: Any) -> dict[str, Any]:
    with Fields(settings, "restrictPlpDataSettings") as theirs:
        entries = {
            "first_only": theirs.take("firstExposureOnly", False),
            "washout_days": theirs.take("washoutPeriod", 0),
        }
        for ours, key in (("from_date", "studyStartDate"), ("before_date", "studyEndDate")):
            if day := theirs.take(key):
                entries[ours] = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", str(day))
        return entries | ({"sample_persons": size} if (size := theirs.take("sampleSize")) else {})


def population_of(settings: Any) -> dict[str, Any]:
    with Fields(settings, "populationSettings") as theirs:
        theirs.ignore("verbosity")
        rules = {"risk_window": [theirs.take("riskWindowStart", 1), theirs.take("riskWindowEnd", 365)]}
        for side in ("start", "end"):
            old_form = "cohort end" if theirs.take_flag(f"addExposureDaysTo{side.title()}", False) else "cohort start"
            rules[f"{side}_anchor"] = theirs.take(f"{side}Anchor", old_form).replace(" ", "_")
        least = theirs.take("minTimeAtRisk", 364)
        return {
            **rules,
            **{ours: theirs.take(key, _POPULATION_DEFAULTS[key]) for ours, key in POPULATION_KEYS.items()},
            "min_time_at_risk": least if theirs.take_flag("requireTimeAtRisk", True) else None,
            **({} if theirs.take_flag("binary", True) else {"count_outcomes": True}),
            "leaving": "no_event",
        }


def covariates_of(settings: Any, find_cohort: CohortFinder) -> list[dict[str, Any]]:
    items = [item for one in items_of(settings) for item in _covariates_of(one, find_cohort)]
    if not items:
        raise Unsupported("it has no covariates")
    names = Counter(item["cohort"]["called"] for item in items if "cohort" in item)
    for own in (item["cohort"] for item in items if "cohort" in item and names[item["cohort"]["called"]] > 1):
        own["called"] += f" ({own['covariate_id']})"
    return items


def _covariates_of(settings: Any, find_cohort: CohortFinder) -> list[dict[str, Any]]:
    with Fields(settings, "covariateSettings") as theirs:
        function = theirs.take_function("getDbDefaultCovariateData")
        if theirs.take("temporal") or theirs.take("temporalSequence"):
            raise Unsupported("its covariates are temporal")
        if function == "getDbDefaultCovariateData":
            return _families(theirs)
        if function == "getDbCohortBasedCovariatesData":
            return _feature_extraction_cohorts(theirs, find_cohort)
        # Study packages each hold a copy of this function, under their own name.
        if function.rpartition(":")[2] == "getCohortCovariateData":
            return [_prediction_cohort(theirs, find_cohort)]
        raise Unsupported(f"its covariates come from the R function {function!r}")


def _families(theirs: Fields) -> list[dict[str, Any]]:
    selection = _without_empty(covariate_ids=theirs.take("includedCovariateIds"))
    concepts: dict[str, Any] = {}
    for way in ("include", "exclude"):
        key = way if theirs.take_flag(f"addDescendantsTo{way.title()}", False) else f"{way}_exactly"
        concepts |= _without_empty(**{key: theirs.take(f"{way}dCovariateConceptIds")})
    starts = {term: theirs.take(key, USUAL_STARTS[term]) for term, key in START_KEYS.items()}
    starts |= {ANY_TIME: None, OVERLAPPING: (end := theirs.take("endDays", 0))}
    items = []
    for flag, analysis_id in FLAGS.items():
        if theirs.take_flag(flag, False) | theirs.take_flag(f"use{flag}", False):
            family, term = ANALYSES[analysis_id]
            window = {} if term == AT_INDEX else {"window": [starts[term], end]}
            own = concepts if FAMILIES[family].has_concepts else {}
            items.append({family: {"analysis_id": analysis_id, **window, **selection, **own}})
    return items


def _feature_extraction_cohorts(theirs: Fields, find_cohort: CohortFinder) -> list[dict[str, Any]]:
    theirs.ignore("covariateCohortDatabaseSchema", "covariateCohortTable", "warnOnAnalysisIdOverlap")
    analysis_id, kept = theirs.take_needed("analysisId"), as_list(theirs.take("includedCovariateIds", []))
    start, end = theirs.take("startDay", -365), theirs.take("endDay", 0)
    if (value := {"binary": "flag", "count": "count"}.get(theirs.take("valueType", "binary"))) is None:
        raise Unsupported("its cohort covariates are neither binary nor counts")
    items = [
        {"called": str(row["cohortName"])[:180], "cohort": row["cohortId"]}
        | {"window": [None if start == "anyTimePrior" else start, end], "value": value, "analysis_id": analysis_id}
        | {"covariate_id": int(row["cohortId"]) * 1000 + analysis_id}
        for row in rows_of(theirs.take_needed("covariateCohorts"))
    ]
    return [
        {"cohort": item | {"cohort": find_cohort(item["cohort"])}}
        for item in items
        if not kept or item["covariate_id"] in kept
    ]


def _prediction_cohort(theirs: Fields, find_cohort: CohortFinder) -> dict[str, Any]:
    theirs.ignore("cohortDatabaseSchema", "cohortTable", "analysisId")
    name = str(theirs.take_needed("covariateName"))[:180]
    cohorts = as_list(theirs.take("cohortIds", theirs.take("cohortId")))
    if len(cohorts) > 1:
        raise Unsupported(f"the covariate {name!r} joins several cohorts")
    # R takes the first of these that is set.
    forms = {"log_age": "lnAgeInteraction", "age": "ageInteraction", "count": "count"}
    value, *_ = [*(value for value, key in forms.items() if theirs.take_flag(key, False)), "flag"]
    window = [theirs.take("startDay", -30), theirs.take("endDays", theirs.take("endDay", 0))]
    item = {"called": name, "cohort": find_cohort(cohorts[0]), "window": window, "value": value}
    return {"cohort": item | {"covariate_id": theirs.take_needed("covariateId")}}


def _without_empty(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
