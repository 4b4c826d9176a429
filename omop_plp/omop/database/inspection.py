"""Questions about a database itself, whatever the study."""

import numpy as np

from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import Domain
from omop_plp.omop.database.periods import PERIOD_COLUMNS, overlaps_sql
from omop_plp.omop.database.templates import template

# Each of these columns exists in only one version of the CDM.
_VERSION_MARKS = (
    ("visit_occurrence", "admitted_from_concept_id", "5.4"),
    ("visit_occurrence", "admitting_source_concept_id", "5.3"),
    ("procedure_occurrence", "procedure_end_date", "5.4"),
    ("measurement", "measurement_event_id", "5.4"),
    ("cdm_source", "cdm_version_concept_id", "5.4"),
)


def cdm_version(db: Database) -> str | None:
    """Return the CDM version that the columns show, since `cdm_source` is often out of date."""
    marked = (
        version for table, column, version in _VERSION_MARKS if db.has_table(table) and column in db.columns(table)
    )
    return next(marked, None)


def vocabulary_version(db: Database) -> str | None:
    # Athena records the release in the row of the vocabulary 'None'.
    for table, keys in (("vocabulary", ["vocabulary_id"]), ("cdm_source", [])):
        if db.has_table(table) and "vocabulary_version" in db.columns(table):
            source = db.table(table, "vocabulary_version", *keys)
            where = "WHERE vocabulary_id = 'None'" if keys else ""
            for (version,) in db.few_rows(f"SELECT vocabulary_version FROM {source} v {where}"):
                if version:
                    return version
    return None


def unmapped_records(db: Database, domain: Domain) -> tuple[int, int]:
    """Return how many records have no concept, and how many records there are."""
    sql = template("cdm/unmapped", records=db.table(domain.table, domain.concept), concept_column=domain.concept)
    ((unmapped, total),) = db.few_rows(sql)
    return int(unmapped or 0), int(total or 0)


def persons_with_overlapping_periods(db: Database) -> int:
    overlaps = overlaps_sql(db.stored_table("observation_period", *PERIOD_COLUMNS))
    return int(db.few_rows(f"SELECT COUNT(DISTINCT person_id) AS persons FROM ({overlaps}) found")[0][0])


def absent_concepts(db: Database, concept_ids: set[int]) -> list[int]:
    wanted = db.upload(concept_id=np.array(sorted(concept_ids), np.int64))
    sql = (
        f"SELECT c.concept_id FROM {db.table('concept', 'concept_id')} c JOIN {wanted} w ON w.concept_id = c.concept_id"
    )
    return sorted(concept_ids - set(db.arrays(sql, concept_id="int64")["concept_id"].tolist()))
