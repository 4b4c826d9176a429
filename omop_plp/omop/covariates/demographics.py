"""Covariates of the person and the index date."""

from dataclasses import dataclass

import numpy as np

from omop_plp.omop.covariates.blocks import Block, column_block, flag_block
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.source import Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource, flags_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import day_number_sql, template


class Gender(Builder):
    gives = "one_flag"

    def block(self, source: Source, request: Request) -> Block:
        rows = np.flatnonzero(source.entries.gender)
        return _person_concepts(source, request, "gender", rows, source.entries.gender[rows])

    def sql(self, source: SqlSource, request: Request) -> str:
        return source.for_each_entry(key="e.gender_concept_id")


@dataclass(frozen=True)
class PersonConcept(Builder):
    """The person's race or ethnicity. A concept of any other class counts as none."""

    gives = "one_flag"
    kind: str

    def block(self, source: Source, request: Request) -> Block:
        found = source.db.arrays(self._query(source.db, source.entries_table), row_id="int32", concept_id="int64")
        return _person_concepts(source, request, self.kind, found["row_id"], found["concept_id"])

    def sql(self, source: SqlSource, request: Request) -> str:
        return flags_sql("concept_id", self._query(source.db, source.entries_table))

    def _query(self, db: Database, entries: str) -> str:
        return template(
            "covariates/person_concept",
            entries=entries,
            person=db.table("person", "person_id", column := f"{self.kind}_concept_id"),
            concept=db.table("concept", "concept_id", "concept_class_id"),
            column=column,
            class_name=self.kind,
        )


class Age(Builder):
    def block(self, source: Source, request: Request) -> Block:
        rows = np.flatnonzero(source.entries.birth_year)
        covariate_id, ages = 1000 + request.analysis_id, source.entries.age[rows]
        return column_block(source, rows, covariate_id, ages, "age in years", absent_is_missing=True)

    def sql(self, source: SqlSource, request: Request) -> str:
        return source.for_each_entry(amount="e.age")


class AgeGroup(Builder):
    gives = "one_flag"

    def block(self, source: Source, request: Request) -> Block:
        rows = np.flatnonzero(source.entries.birth_year)
        return flag_block(source, request, rows, source.entries.age[rows] // 5, self._names)

    def _names(self, groups: np.ndarray) -> list[str]:
        return [f"age group: {5 * group:3d} - {5 * group + 4:3d}" for group in groups]

    def sql(self, source: SqlSource, request: Request) -> str:
        return source.for_each_entry(key="FLOOR(e.age / 5.0)")


@dataclass(frozen=True)
class Calendar(Builder):
    """A flag for each year or month of the index date."""

    gives = "one_flag"
    name: str
    # A flag's key is the year and the month, each times its weight.
    year_weight: int = 0
    month_weight: int = 0

    def block(self, source: Source, request: Request) -> Block:
        rows = np.arange(source.height)
        keys = self.year_weight * source.entries.index_year + self.month_weight * source.entries.index_month
        return flag_block(source, request, rows, keys, lambda found: [f"{self.name}: {key}" for key in found])

    def sql(self, source: SqlSource, request: Request) -> str:
        key = f"{self.year_weight} * YEAR(e.cohort_start_date) + {self.month_weight} * MONTH(e.cohort_start_date)"
        return source.for_each_entry(key=key)


@dataclass(frozen=True)
class Duration(Builder):
    """A number of days. One that ends after the index date has no SQL form, because it is not known at scoring."""

    name: str
    attribute: str  # of TargetEntries
    days_sql: str | None = None

    def block(self, source: Source, request: Request) -> Block:
        days = getattr(source.entries, self.attribute)
        return column_block(source, np.arange(source.height), 1000 + request.analysis_id, days, self.name)

    def sql(self, source: SqlSource, request: Request) -> str | None:
        return source.for_each_entry(amount=self.days_sql) if self.days_sql else None


@dataclass(frozen=True)
class CareSite(Builder):
    """The care site of the visit detail that covers the index day, or else of the visit, or else of the person.

    As in FeatureExtraction, only the detail and the visit that end first are looked at, even if they have no site.
    With `skip_unknown`, stays without a site are passed over.
    """

    gives = "one_flag"
    skip_unknown: bool = False

    def block(self, source: Source, request: Request) -> Block:
        sql = self._query(source.db, source.entries_table, source.db.has_table("visit_detail"))
        rows, sites = source.db.arrays(sql, row_id="int32", care_site_id="int64").values()
        return flag_block(source, request, rows, sites, lambda ids: [f"care site ID = {site}" for site in ids])

    def sql(self, source: SqlSource, request: Request) -> str:
        # A script cannot ask which tables exist, and leaving one out would give wrong risks without an error.
        return flags_sql("care_site_id", self._query(source.db, source.entries_table, has_details=True))

    def _query(self, db: Database, entries: str, has_details: bool) -> str:
        def covering(table: str, prefix: str) -> str:
            first, last = f"{prefix}_start_date", f"{prefix}_end_date"
            return template(
                "covariates/covering_stays",
                entries=entries,
                stays=db.table(table, "person_id", "care_site_id", first, last),
                first_day=day_number_sql(f"r.{first}"),
                last_day=day_number_sql(f"r.{last}"),
                skip_unknown=self.skip_unknown,
            )

        visits = covering("visit_occurrence", "visit")
        return template(
            "covariates/care_site",
            entries=entries,
            person=db.table("person", "person_id", "care_site_id"),
            visits=visits,
            has_details=has_details,
            details=covering("visit_detail", "visit_detail") if has_details else "",
        )


def _person_concepts(source: Source, request: Request, kind: str, rows: np.ndarray, concepts: np.ndarray) -> Block:
    def names(ids: np.ndarray) -> list[str]:
        return [f"{kind} = {name}" for name in source.concept_names(ids)]

    wanted = source.passes(request.concepts, concepts)
    return flag_block(source, request, rows[wanted], concepts[wanted], names)
