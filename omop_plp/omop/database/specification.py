"""What the CDM's specification says of tables and columns."""

from functools import cache

VOCABULARY_TABLES = frozenset(
    {
        *("concept", "concept_ancestor", "concept_class", "concept_relationship", "concept_synonym"),
        *("domain", "drug_strength", "relationship", "source_to_concept_map", "vocabulary"),
    }
)
COHORT_COLUMNS = ("cohort_definition_id", "subject_id", "cohort_start_date", "cohort_end_date")
# These columns hold one letter or nothing, so a word such as NULL in them is never a value.
FLAG_COLUMNS = frozenset({"standard_concept", "invalid_reason"})


@cache
def _types() -> dict[str, str]:
    from duckcdm.omop import cdm_fields

    # A name has one type in every table except `quantity`, for which DOUBLE can hold both of its types.
    declared = {column: kind for fields in cdm_fields().values() for column, kind in fields} | {"quantity": "DOUBLE"}
    # Real ids outgrow the specification's 32 bits.
    return {column: "BIGINT" if kind == "INTEGER" else kind for column, kind in declared.items()}


def column_type(column: str) -> str:
    """Return a column's type in CDM 5.3 and 5.4: BIGINT, DOUBLE, DATE, TIMESTAMP or VARCHAR. Other columns are text."""
    return _types().get(column, "VARCHAR")


def is_cdm_column(column: str) -> bool:
    return column in _types()
