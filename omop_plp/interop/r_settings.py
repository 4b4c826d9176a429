"""A study's settings in PatientLevelPrediction's terms, and back. Each raises ValueError for what the other lacks."""

from typing import Any

from omop_plp.omop.covariates.families import ANY_TIME, AT_INDEX, FAMILIES, LONG, MEDIUM, OVERLAPPING, SHORT
from omop_plp.omop.covariates.settings import ANALYSES, USUAL_STARTS
from omop_plp.study.base import as_list
from omop_plp.study.problem import CohortProblem

_STANDARD, _COHORT = "getDbDefaultCovariateData", "PatientLevelPrediction::getCohortCovariateData"
_LAST_OF_THEIRS = 926
_START_KEYS = {LONG: "longTermStartDays", MEDIUM: "mediumTermStartDays", SHORT: "shortTermStartDays"}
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
_POPULATION = {
    "first_exposure_only": "firstExposureOnly",
    "washout_days": "washoutPeriod",
    "exclude_prior_outcome": "removeSubjectsWithPriorOutcome",
    "prior_outcome_lookback_days": "priorOutcomeLookback",
    "restrict_to_cohort_end": "restrictTarToCohortEnd",
    "keep_events_with_short_follow_up": "includeAllOutcomes",
}


def _flag(analysis_id: int) -> str:
    family, term = ANALYSES[analysis_id]
    stem = _IRREGULAR.get(family, family.title().replace("_", ""))
    return f"Demographics{stem}" if term == AT_INDEX else stem + term * (len(FAMILIES[family].analyses) > 1)


_FLAGS = {_flag(number): number for number in ANALYSES if number <= _LAST_OF_THEIRS}


def study_of(design: dict[str, Any]) -> dict[str, Any]:
    """R saves no cohort definitions, so each cohort is its id in the site's cohort table."""
    theirs = {"firstExposureOnly": False, "washoutPeriod": 0} | design["populationSettings"]  # R's defaults
    limits = design.get("restrictPlpDataSettings") or {}
    population = {ours: theirs[key] for ours, key in _POPULATION.items() if key in theirs} | {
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
    if function == _COHORT.rpartition(":")[2]:
        cohorts = as_list(settings.get("cohortIds", settings.get("cohortId")))
        forms = {"count": "count", "age": "ageInteraction", "log_age": "lnAgeInteraction"}
        values = [value for value, key in forms.items() if settings.get(key)]
        if len(cohorts) > 1 or len(values) > 1:
            raise ValueError(f"the covariate '{settings['covariateName']}' joins several cohorts or forms")
        item = {"called": settings["covariateName"], "cohort": {"table": "cohort", "id": cohorts[0]}}
        item |= {"window": [settings["startDay"], settings["endDays"]], "value": values[0] if values else "flag"}
        return [{"cohort": item | {"covariate_id": settings["covariateId"]}}]
    if function != _STANDARD:
        raise ValueError(f"its covariates come from the R function {function}")
    selection = {"covariate_ids": settings.get("includedCovariateIds") or []}
    concepts = {
        way + "_exactly" * (not settings.get(f"addDescendantsTo{way.title()}")): settings.get(
            f"{way}dCovariateConceptIds"
        )
        or []
        for way in ("include", "exclude")
    }
    starts = {term: settings.get(key, USUAL_STARTS[term]) for term, key in _START_KEYS.items()}
    starts |= {ANY_TIME: None, OVERLAPPING: (end := settings.get("endDays", 0))}
    items = []
    for flag in (key for key, value in settings.items() if value is True and not key.startswith("addDescendants")):
        if flag not in _FLAGS:
            raise ValueError(f"its covariate setting '{flag}' is not known here")
        family, term = ANALYSES[_FLAGS[flag]]
        window = {} if term == AT_INDEX else {"window": [starts[term], end]}
        items.append(
            {
                family: {
                    "analysis_id": _FLAGS[flag],
                    **window,
                    **selection,
                    **(concepts if FAMILIES[family].has_concepts else {}),
                }
            }
        )
    return items


def design_of(problem: CohortProblem, target_id: int, outcome_id: int) -> dict[str, Any]:
    ours, entries = problem.rules.model_dump(mode="json"), problem.entries.model_dump(mode="json")
    population = {key: ours[name] for name, key in _POPULATION.items()} | {
        "binary": True,
        "requireTimeAtRisk": ours["min_time_at_risk"] is not None,
        "minTimeAtRisk": ours["min_time_at_risk"] or 0,
        "riskWindowStart": ours["risk_window"][0],
        "riskWindowEnd": ours["risk_window"][1],
        "startAnchor": ours["start_anchor"].replace("_", " "),
        "endAnchor": ours["end_anchor"].replace("_", " "),
    }
    limits = {
        "studyStartDate": (entries["from_date"] or "").replace("-", ""),
        "studyEndDate": (entries["before_date"] or "").replace("-", ""),
        "firstExposureOnly": entries["first_only"],
        "washoutPeriod": entries["washout_days"],
        "sampleSize": None,
    }
    return {
        "targetId": target_id,
        "outcomeId": outcome_id,
        "restrictPlpDataSettings": limits | {"attr_class": "restrictPlpDataSettings"},
        "covariateSettings": [
            _settings_of(one.name, one.stored().settings) | {"attr_class": "covariateSettings"}
            for one in problem.covariates
        ],
        "populationSettings": population | {"attr_class": "populationSettings"},
    }


def _settings_of(name: str, item: dict[str, Any]) -> dict[str, Any]:
    start, end = item.get("window") or (-365, 0)
    if name == "cohort" and "table" in item["cohort"]:
        cohort, value, analysis = item["cohort"]["id"], item.get("value"), item.get("analysis_id", 150)
        return {
            "covariateName": item["called"],
            "covariateId": item.get("covariate_id") or cohort * 1000 + analysis,
            "cohortIds": cohort,
            "startDay": -99999 if start is None else start,
            "endDays": end,
            **{"count": value == "count", "ageInteraction": value == "age", "lnAgeInteraction": value == "log_age"},
            "analysisId": analysis,
            "attr_fun": _COHORT,
        }
    if name not in FAMILIES or item["analysis_id"] not in _FLAGS.values():
        raise ValueError(f"FeatureExtraction has nothing like its covariates '{item.get('called', name)}'")
    starts = {key: USUAL_STARTS[term] for term, key in _START_KEYS.items()}
    term = ANALYSES[item["analysis_id"]][1]
    if term in _START_KEYS:
        starts[_START_KEYS[term]] = -99999 if start is None else start
    elif term != AT_INDEX and start != {ANY_TIME: None, OVERLAPPING: end}[term]:
        raise ValueError(f"analysis {item['analysis_id']} has another window in FeatureExtraction")
    settings = {
        "temporal": False,
        "temporalSequence": False,
        _flag(item["analysis_id"]): True,
        **starts,
        "endDays": end,
    }
    for way in ("include", "exclude"):
        if way in item and f"{way}_exactly" in item:
            raise ValueError(f"R cannot have both '{way}' and '{way}_exactly'")
        settings[f"{way}dCovariateConceptIds"] = item.get(way) or item.get(f"{way}_exactly", [])
        settings[f"addDescendantsTo{way.title()}"] = way in item
    return settings | {"includedCovariateIds": item.get("covariate_ids", []), "attr_fun": _STANDARD}
