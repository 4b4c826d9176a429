"""The names that PatientLevelPrediction and FeatureExtraction give to settings."""

from omop_plp.omop.covariates.families import AT_INDEX, FAMILIES, LONG, MEDIUM, SHORT
from omop_plp.omop.covariates.settings import ANALYSES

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
