"""The clinical tables of the CDM, and the columns that date and code their records."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Domain:
    table: str
    concept: str
    start: str
    # Only eras and visits count as lasting; any other record is its first day.
    end: str | None = None


CONDITION = Domain("condition_occurrence", "condition_concept_id", "condition_start_date")
CONDITION_ERA = Domain("condition_era", "condition_concept_id", "condition_era_start_date", "condition_era_end_date")
DRUG = Domain("drug_exposure", "drug_concept_id", "drug_exposure_start_date")
DRUG_ERA = Domain("drug_era", "drug_concept_id", "drug_era_start_date", "drug_era_end_date")
MEASUREMENT = Domain("measurement", "measurement_concept_id", "measurement_date")
OBSERVATION = Domain("observation", "observation_concept_id", "observation_date")
VISIT = Domain("visit_occurrence", "visit_concept_id", "visit_start_date", "visit_end_date")
PROCEDURE = Domain("procedure_occurrence", "procedure_concept_id", "procedure_date")
DEVICE = Domain("device_exposure", "device_concept_id", "device_exposure_start_date")

DOMAINS = (CONDITION, CONDITION_ERA, DRUG, DRUG_ERA, PROCEDURE, DEVICE, MEASUREMENT, OBSERVATION, VISIT)
