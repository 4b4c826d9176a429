"""The tables of a simulated site: those of CDM 5.4 that it fills, and the table of true risks."""

from duckcdm.omop import cdm_fields

_FILLED = (
    "person observation_period visit_occurrence condition_occurrence condition_era drug_exposure drug_era "
    "procedure_occurrence device_exposure measurement observation provider death cdm_source concept "
    "concept_ancestor concept_relationship vocabulary cohort cohort_definition "
)
_FIELDS = cdm_fields(("5.4",))
TABLES = {name: _FIELDS[name] for name in _FILLED.split()}
TABLES["true_risk"] = [("person_id", "INTEGER"), ("outcome", "VARCHAR"), ("risk", "DOUBLE")]


def create_table(table: str) -> str:
    return f"CREATE TABLE {table} ({', '.join(map(' '.join, TABLES[table]))})"
