"""Every covariate family, each declared once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from omop_plp.cdm import domains
from omop_plp.covariates import demographics
from omop_plp.covariates.concepts import Recorded, condition_groups, drug_groups
from omop_plp.covariates.source import Block, Request, Source

ANY_TIME, LONG, MEDIUM, SHORT, OVERLAPPING = "AnyTimePrior", "LongTerm", "MediumTerm", "ShortTerm", "Overlapping"
# The one term of a family that has no window.
AT_INDEX = ""


@dataclass(frozen=True)
class Family:
    build: Callable[[Source, Request], Block]
    # FeatureExtraction's analysis id for each kind of window.
    analyses: Mapping[str, int]


def _at_index(analysis_id: int) -> dict[str, int]:
    return {AT_INDEX: analysis_id}


def _windows(first_id: int, *terms: str) -> dict[str, int]:
    return {term: first_id + place for place, term in enumerate(terms or (ANY_TIME, LONG, MEDIUM, SHORT))}


def _era_windows(first_id: int) -> dict[str, int]:
    return _windows(first_id, ANY_TIME, LONG, MEDIUM, SHORT, OVERLAPPING)


FAMILIES = {
    "gender": Family(demographics.gender, _at_index(1)),
    "age_group": Family(demographics.age_group, _at_index(3)),
    "condition_occurrence": Family(Recorded(domains.CONDITION), _windows(101)),
    "condition_group_era": Family(
        Recorded(domains.CONDITION_ERA, condition_groups, "ConditionGroupEra{}"), _era_windows(209)
    ),
    "drug_group_era": Family(Recorded(domains.DRUG_ERA, drug_groups, "DrugGroupEra{}"), _era_windows(409)),
}
