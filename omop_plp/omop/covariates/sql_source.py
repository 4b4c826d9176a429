"""What a covariate family reads from when it is written wholly in SQL, for a scoring script."""

from collections.abc import Collection
from dataclasses import dataclass

from omop_plp.omop.covariates.source import RecordColumn, Request, records_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import Domain


@dataclass(frozen=True)
class SqlSource:
    """Builds parts of queries, and runs none of them."""

    db: Database
    # It has row_id, person_id, index_day, cohort_start_date, first_day (of observation), age and gender_concept_id.
    entries_table: str
    # The ids of the covariates that the model uses, and a table that lists them as covariate_id.
    wanted_ids: Collection[int]
    wanted_table: str

    def for_each_entry(self, key: str = "1", amount: str = "1") -> str:
        """Return a query with one cell for each entry. Both expressions call the entry `e`."""
        return f"SELECT e.row_id, {key} AS covariate_key, {amount} AS amount FROM {self.entries_table} e"

    def records(self, domain: Domain, request: Request, where: str = "", **extra: RecordColumn) -> str:
        """Return a query for the records that `Source.records` gives, repeats included."""
        concept, concepts, conditions = f"r.{domain.concept}", request.concepts, [where] if where else []
        if concepts.include + concepts.include_exactly:
            conditions.append(self._is_among(concept, concepts.include, concepts.include_exactly))
        if concepts.exclude + concepts.exclude_exactly:
            conditions.append(f"NOT {self._is_among(concept, concepts.exclude, concepts.exclude_exactly)}")
        return records_sql(self.db, self.entries_table, domain, request.window, " AND ".join(conditions), extra)

    def descendants(self, ancestors: Collection[int]) -> str:
        """Return a query for the `descendant_concept_id` of these concepts and of all their descendants."""
        listed, table = ", ".join(map(str, ancestors)), self.db.table("concept_ancestor")
        themselves = "".join(f" UNION ALL SELECT {one}" for one in ancestors)
        return f"SELECT descendant_concept_id FROM {table} a WHERE ancestor_concept_id IN ({listed}){themselves}"

    def _is_among(self, column: str, ancestors: tuple[int, ...], exactly: tuple[int, ...]) -> str:
        listed = f"{column} IN ({', '.join(map(str, ancestors + exactly))})"
        return f"({listed} OR {column} IN ({self.descendants(ancestors)}))" if ancestors else listed


def flags_sql(key: str, records: str) -> str:
    """Return a query that gives an entry a 1 for each distinct value of `key` among its records."""
    return f"SELECT DISTINCT row_id, {key} AS covariate_key, 1 AS amount FROM ({records}) r"
