"""The clinical tables of the CDM, and the columns that date and code their records."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Domain:
    table: str
    concept: str
    start: str
    # For covariates, only eras and visits have a duration. Any other record counts on its first day alone.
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


@dataclass(frozen=True)
class DatedTable:
    """A table of persons' records, with the columns that code and date them. `concept` is empty if it has none."""

    name: str
    concept: str
    start: str
    end: str | None = None
    may_lack_end: bool = False

    @property
    def required(self) -> list[str]:
        columns = ("person_id", self.concept, self.start, None if self.may_lack_end else self.end)
        return [column for column in columns if column]


_OPTIONAL_ENDS = {CONDITION: "condition_end_date", DRUG: "drug_exposure_end_date", DEVICE: "device_exposure_end_date"}
DATED_TABLES = {
    table.name: table
    for table in (
        *(
            DatedTable(one.table, one.concept, one.start, one.end or _OPTIONAL_ENDS.get(one), one.end is None)
            for one in DOMAINS
        ),
        DatedTable("death", "", "death_date"),
        DatedTable("dose_era", "drug_concept_id", "dose_era_start_date", "dose_era_end_date"),
        DatedTable("episode", "episode_concept_id", "episode_start_date", "episode_end_date", may_lack_end=True),
        DatedTable("payer_plan_period", "", "payer_plan_period_start_date", "payer_plan_period_end_date"),
        DatedTable("specimen", "specimen_concept_id", "specimen_date"),
        DatedTable("visit_detail", "visit_detail_concept_id", "visit_detail_start_date", "visit_detail_end_date"),
    )
}
