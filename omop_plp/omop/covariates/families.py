"""Every covariate family. A new one is a line of `FAMILIES`, with a new `Builder` if none of these fits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from omop_plp.omop.covariates import counts, demographics, score_points, scores
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.concepts import Recorded, condition_groups, drug_groups
from omop_plp.omop.covariates.counts import DistinctConcepts
from omop_plp.omop.covariates.demographics import Calendar, Duration, PersonConcept
from omop_plp.omop.covariates.measurements import CodedAnswer, LatestValue, RangeGroup
from omop_plp.omop.covariates.scores import Score
from omop_plp.omop.database import domains

# FeatureExtraction's terms for its kinds of window.
ANY_TIME, LONG, MEDIUM, SHORT, OVERLAPPING = "AnyTimePrior", "LongTerm", "MediumTerm", "ShortTerm", "Overlapping"
# The term for a family that has no window.
AT_INDEX = ""


@dataclass(frozen=True)
class Family:
    builder: Builder
    # The analysis id for each kind of window. Ids up to 926 are FeatureExtraction's, and have exactly its values.
    analyses: Mapping[str, int]
    has_concepts: bool = True  # whether `include` and `exclude` apply
    uses_the_future: bool = False  # whether its values are known only after the index date


def _at_index(builder: Builder, analysis_id: int, **traits: bool) -> Family:
    return Family(builder, {AT_INDEX: analysis_id}, **{"has_concepts": False, **traits})


def _score(score: Score, analysis_id: int) -> Family:
    return Family(score, {ANY_TIME: analysis_id}, has_concepts=False)


def _windows(first_id: int, *terms: str) -> dict[str, int]:
    """Return consecutive analysis ids for these kinds of window, or for the usual four."""
    return {term: first_id + place for place, term in enumerate(terms or (ANY_TIME, LONG, MEDIUM, SHORT))}


def _era_windows(first_id: int) -> dict[str, int]:
    return _windows(first_id, ANY_TIME, LONG, MEDIUM, SHORT, OVERLAPPING)


def _recent(first_id: int) -> dict[str, int]:
    return _windows(first_id, LONG, MEDIUM, SHORT)


_CONDITION_START, _DRUG_START = replace(domains.CONDITION_ERA, end=None), replace(domains.DRUG_ERA, end=None)

FAMILIES = {
    "gender": _at_index(demographics.Gender(), 1, has_concepts=True),
    "age": _at_index(demographics.Age(), 2),
    "age_group": _at_index(demographics.AgeGroup(), 3),
    "race": _at_index(PersonConcept("race"), 4, has_concepts=True),
    "ethnicity": _at_index(PersonConcept("ethnicity"), 5, has_concepts=True),
    "index_year": _at_index(Calendar("index year", year_weight=1), 6),
    "index_month": _at_index(Calendar("index month", month_weight=1), 7),
    "prior_observation_time": _at_index(
        Duration("observation time (days) prior to index", "days_observed_before", "e.index_day - e.first_day"), 8
    ),
    "post_observation_time": _at_index(
        Duration("observation time (days) after index", "days_observed_after"), 9, uses_the_future=True
    ),
    "time_in_cohort": _at_index(
        Duration("time (days) between cohort start and end", "days_in_cohort"), 10, uses_the_future=True
    ),
    "index_year_month": _at_index(Calendar("index year and month", year_weight=100, month_weight=1), 11),
    "care_site": _at_index(demographics.CareSite(), 12),
    "condition_occurrence": Family(Recorded(domains.CONDITION), _windows(101)),
    "condition_inpatient": Family(Recorded(domains.CONDITION, inpatient=True), _windows(105)),
    "condition_era": Family(Recorded(domains.CONDITION_ERA), _era_windows(201)),
    "condition_era_start": Family(Recorded(_CONDITION_START), _recent(206)),
    "condition_group_era": Family(
        Recorded(domains.CONDITION_ERA, condition_groups, "ConditionGroupEra"), _era_windows(209)
    ),
    "condition_group_era_start": Family(
        Recorded(_CONDITION_START, condition_groups, "ConditionGroupEraStart"), _recent(214)
    ),
    "drug_exposure": Family(Recorded(domains.DRUG), _windows(301)),
    "drug_era": Family(Recorded(domains.DRUG_ERA), _era_windows(401)),
    "drug_era_start": Family(Recorded(_DRUG_START), _recent(406)),
    "drug_group_era": Family(Recorded(domains.DRUG_ERA, drug_groups, "DrugGroupEra"), _era_windows(409)),
    "drug_group_era_start": Family(Recorded(_DRUG_START, drug_groups, "DrugGroupEraStart"), _recent(414)),
    "procedure_occurrence": Family(Recorded(domains.PROCEDURE), _windows(501)),
    "device_exposure": Family(Recorded(domains.DEVICE), _windows(601)),
    "measurement": Family(Recorded(domains.MEASUREMENT), _windows(701)),
    "measurement_value": Family(LatestValue(domains.MEASUREMENT), _windows(705)),
    "measurement_range_group": Family(RangeGroup(), _windows(709)),
    "measurement_value_concept": Family(CodedAnswer(domains.MEASUREMENT), _windows(713)),
    "observation": Family(Recorded(domains.OBSERVATION), _windows(801)),
    "observation_value_concept": Family(CodedAnswer(domains.OBSERVATION), _windows(805)),
    "observation_value": Family(LatestValue(domains.OBSERVATION), _windows(809)),
    "charlson": _score(Score("Charlson index - Romano adaptation", score_points.CHARLSON), 901),
    "dcsi": _score(Score("Diabetes Comorbidity Severity Index (DCSI)", score_points.DCSI, "ICD9CM"), 902),
    "chads2": _score(Score("CHADS2", score_points.CHADS2, ages=(75,)), 903),
    "chads2vasc": _score(Score("CHADS2VASc", score_points.CHADS2_VASC, ages=(65, 75), female_points=1), 904),
    "condition_count": Family(DistinctConcepts(domains.CONDITION_ERA), _recent(905)),
    "ingredient_count": Family(DistinctConcepts(domains.DRUG_ERA), _recent(908)),
    "procedure_count": Family(DistinctConcepts(domains.PROCEDURE), _recent(911)),
    "measurement_count": Family(DistinctConcepts(domains.MEASUREMENT), _recent(914)),
    "observation_count": Family(DistinctConcepts(domains.OBSERVATION), _recent(917)),
    "visit_count": Family(counts.Visits(), _recent(920)),
    "visit_concept_count": Family(counts.VisitsByConcept(), _recent(923)),
    "hfrs": _score(Score("Hospital Frailty Risk Score (hfrs)", score_points.FRAILTY, "ICD10"), 926),
    # Our own forms of the families whose values in FeatureExtraction can mislead.
    "measurement_value_by_unit": Family(LatestValue(domains.MEASUREMENT, any_unit=True), _windows(951)),
    "observation_value_by_unit": Family(LatestValue(domains.OBSERVATION, any_unit=True), _windows(955)),
    "measurement_known_range": Family(RangeGroup(needs_value=True), _windows(959)),
    "charlson_hierarchy": _score(Score("Charlson index, each disease at its worst", scores.CHARLSON_HIERARCHY), 963),
}

# The analyses whose ids are hashes. See `answer_ids`.
CODED_ANSWERS = frozenset(
    number
    for family in FAMILIES.values()
    if isinstance(family.builder, CodedAnswer)
    for number in family.analyses.values()
)

_OHDSI_DEFAULT = (
    *(1, 3, 4, 5, 6, 7, 210, 212, 410, 412, 413, 502, 504, 602, 604, 702, 704, 710, 712, 714, 716),
    *(802, 804, 806, 808, 901, 902, 903, 904),
)
# The analysis ids of each preset. `broad` omits the index year, which says nothing about a year that is still to come.
PRESETS = {
    "ohdsi_default": _OHDSI_DEFAULT,
    "broad": tuple(
        {710: 960, 712: 962, 901: 963}.get(analysis, analysis) for analysis in _OHDSI_DEFAULT if analysis != 6
    ),
}
