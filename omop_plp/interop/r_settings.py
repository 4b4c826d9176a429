"""Reads PatientLevelPrediction's settings as a study. It raises ValueError for what a study cannot hold."""

from typing import Any

from omop_plp.omop.covariates.families import ANY_TIME, AT_INDEX, FAMILIES, LONG, MEDIUM, OVERLAPPING, SHORT
from omop_plp.omop.covariates.settings import ANALYSES, USUAL_STARTS
from omop_plp.study.base import as_list

STANDARD_BUILDER, COHORT_BUILDER = "getDbDefaultCovariateData", "PatientLevelPrediction::getCohortCovariateData"
_LAST_OF_THEIRS = 926
START_KEYS = {LONG: "longTermStartDays", MEDIUM: "mediumTermStartDays", SHORT: "shortTermStartDays"}
_IRREGULAR = {
    "condition_inpatient": "ConditionOccurrencePrimaryInpatient",
    "measurement_value_concept": "MeasurementValueAsConcept",
    "observation_value_concept": "ObservationValueAsConcept",
    "charlson": "CharlsonIndex",
    "chads2vasc": "Chads2Vasc",
} | {
    f"{kind}_count": f"Distinct{kind.title()}Count"
    for kind in ("condition", "ingredient", "procedure", "measurement", "observation")
}
POPULATION_KEYS = {
    "first_exposure_only": "firstExposureOnly",
    "washout_days": "washoutPeriod",
    "exclude_prior_outcome": "removeSubjectsWithPriorOutcome",
    "prior_outcome_lookback_days": "priorOutcomeLookback",
    "restrict_to_cohort_end": "restrictTarToCohortEnd",
    "keep_events_with_short_follow_up": "includeAllOutcomes",
}


def flag_of(analysis_id: int) -> str:
    family, term = ANALYSES[analysis_id]
    if family == "care_site":
        return "CareSiteId"
    stem = _IRREGULAR.get(family, family.title().replace("_", ""))
    return f"Demographics{stem}" if term == AT_INDEX else stem + term * (len(FAMILIES[family].analyses) > 1)


FLAGS = {flag_of(number): number for number in ANALYSES if number <= _LAST_OF_THEIRS}
FLAGS["DemographicsCareSite"] = FLAGS["CareSiteId"]  # Release 0.2.0 wrote this name, which R does not know.


def study_of(design: dict[str, Any]) -> dict[str, Any]:
    """R saves no cohort definitions, so each cohort is its id in the site's cohort table."""
    theirs = {"firstExposureOnly": False, "washoutPeriod": 0} | design["populationSettings"]  # R's defaults
    limits = design.get("restrictPlpDataSettings") or {}
    population = {ours: theirs[key] for ours, key in POPULATION_KEYS.items() if key in theirs} | {
        "risk_window": [theirs["riskWindowStart"], theirs["riskWindowEnd"]],
        "start_anchor": theirs["startAnchor"].replace(" ", "_"),
        "end_anchor": theirs["endAnchor"].replace(" ", "_"),
        "min_time_at_risk": theirs["minTimeAtRisk"] if theirs["requireTimeAtRisk"] else None,
        "leaving": "no_event",
    }
    dates = {
        ours: str(limits[key])
        for ours, key in (("from_date", "studyStartDate"), ("before_date", "studyEndDate"))
        if limits.get(key)
    }
    entries = {"first_only": limits.get("firstExposureOnly", False), "washout_days": limits.get("washoutPeriod", 0)}
    return {
        "target": {"table": "cohort", "id": design["targetId"]},
        "outcomes": {f"cohort_{design['outcomeId']}": {"table": "cohort", "id": design["outcomeId"]}},
        "entries": entries | {key: f"{day[:4]}-{day[4:6]}-{day[6:]}" for key, day in dates.items()},
        "population": population,
        "covariates": [item for settings in as_list(design["covariateSettings"]) for item in _covariates_of(settings)],
    }


def _covariates_of(settings: dict[str, Any]) -> list[dict[str, Any]]:
    function = settings["attr_fun"].rpartition(":")[2]
    if function == COHORT_BUILDER.rpartition(":")[2]:
        cohorts = as_list(settings.get("cohortIds", settings.get("cohortId")))
        forms = {"count": "count", "age": "ageInteraction", "log_age": "lnAgeInteraction"}
        values = [value for value, key in forms.items() if settings.get(key)]
        if len(cohorts) > 1 or len(values) > 1:
            raise ValueError(f"the covariate '{settings['covariateName']}' joins several cohorts or forms")
        item = {"called": settings["covariateName"], "cohort": {"table": "cohort", "id": cohorts[0]}}
        item |= {"window": [settings["startDay"], settings["endDays"]], "value": values[0] if values else "flag"}
        return [{"cohort": item | {"covariate_id": settings["covariateId"]}}]
    if function != STANDARD_BUILDER:
        raise ValueError(f"its covariates come from the R function {function}")
    selection = {"covariate_ids": settings.get("includedCovariateIds") or []}
    concepts = {
        way + "_exactly" * (not settings.get(f"addDescendantsTo{way.title()}")): settings.get(
            f"{way}dCovariateConceptIds"
        )
        or []
        for way in ("include", "exclude")
    }
    starts = {term: settings.get(key, USUAL_STARTS[term]) for term, key in START_KEYS.items()}
    starts |= {ANY_TIME: None, OVERLAPPING: (end := settings.get("endDays", 0))}
    items = []
    for flag in (key for key, value in settings.items() if value is True and not key.startswith("addDescendants")):
        if flag not in FLAGS:
            raise ValueError(f"its covariate setting '{flag}' is not known here")
        family, term = ANALYSES[FLAGS[flag]]
        window = {} if term == AT_INDEX else {"window": [starts[term], end]}
        items.append(
            {
                family: {
                    "analysis_id": FLAGS[flag],
                    **window,
                    **selection,
                    **(concepts if FAMILIES[family].has_concepts else {}),
                }
            }
        )
    return items
