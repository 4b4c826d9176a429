"""Covariates of the person and the index date."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp.data.entries import TargetEntries
from omop_plp.omop.covariates.blocks import Block, column_block, flag_block
from omop_plp.omop.covariates.source import Request, Source
from omop_plp.omop.database.templates import day_number_sql, template


def gender(source: Source, request: Request) -> Block:
    rows = np.flatnonzero(source.entries.gender)
    return _person_concepts(source, request, "gender", rows, source.entries.gender[rows])


@dataclass(frozen=True)
class Background:
    """Race or ethnicity."""

    kind: str

    def __call__(self, source: Source, request: Request) -> Block:
        sql = template(
            "covariates/person_concept",
            entries=source.entries_table,
            person=source.db.table("person", "person_id", column := f"{self.kind}_concept_id"),
            concept=source.db.table("concept", "concept_id", "concept_class_id"),
            column=column,
            class_name=self.kind.capitalize(),
        )
        found = source.db.arrays(sql, row_id="int32", concept_id="int64")
        return _person_concepts(source, request, self.kind, found["row_id"], found["concept_id"])


def age(source: Source, request: Request) -> Block:
    rows = np.flatnonzero(source.entries.birth_year)
    ages = source.entries.age[rows]
    return column_block(source.height, rows, 1000 + request.analysis_id, ages, "age in years", absent_is_missing=True)


def age_group(source: Source, request: Request) -> Block:
    rows = np.flatnonzero(source.entries.birth_year)
    return flag_block(
        source.height,
        request.analysis_id,
        rows,
        source.entries.age[rows] // 5,
        lambda groups: [f"age group: {5 * group:3d} - {5 * group + 4:3d}" for group in groups],
    )


@dataclass(frozen=True)
class Calendar:
    name: str
    key: Callable[[TargetEntries], np.ndarray]

    def __call__(self, source: Source, request: Request) -> Block:
        rows, keys = np.arange(source.height), self.key(source.entries)
        return flag_block(
            source.height, request.analysis_id, rows, keys, lambda found: [f"{self.name}: {key}" for key in found]
        )


@dataclass(frozen=True)
class Duration:
    name: str
    days: Callable[[TargetEntries], np.ndarray]

    def __call__(self, source: Source, request: Request) -> Block:
        rows = np.arange(source.height)
        return column_block(source.height, rows, 1000 + request.analysis_id, self.days(source.entries), self.name)


def care_site(source: Source, request: Request) -> Block:
    """Of the visit detail that covers the index day, else of the visit, else of the person. The first to end wins."""
    db, found = source.db, []
    for table, prefix in (("visit_detail", "visit_detail"), ("visit_occurrence", "visit"), ("person", None)):
        if table == "visit_detail" and not db.has_table(table):
            continue
        dates = [f"{prefix}_start_date", f"{prefix}_end_date"] if prefix else []
        first_day, last_day = [day_number_sql(f"r.{date}") for date in dates] or ("0", "0")
        sql = template(
            "covariates/care_sites",
            entries=source.entries_table,
            stays=db.table(table, "person_id", "care_site_id", *dates),
            dated=bool(dates),
            first_day=first_day,
            last_day=last_day,
        )
        found.append(db.arrays(sql, row_id="int32", care_site_id="int64", last_day="int32"))
    rows, sites, ends = (np.concatenate([level[name] for level in found]) for name in found[0])
    order = np.lexsort((sites, ends, np.repeat(range(len(found)), [len(level["row_id"]) for level in found]), rows))
    best = order[changes(rows[order])]
    return flag_block(
        source.height,
        request.analysis_id,
        rows[best],
        sites[best],
        lambda ids: [f"care site ID = {site}" for site in ids],
    )


def _person_concepts(source: Source, request: Request, kind: str, rows: np.ndarray, concepts: np.ndarray) -> Block:
    wanted = source.passes(request.concepts, concepts)
    return flag_block(
        source.height,
        request.analysis_id,
        rows[wanted],
        concepts[wanted],
        lambda ids: [f"{kind} = {name}" for name in source.concept_names(ids)],
    )
