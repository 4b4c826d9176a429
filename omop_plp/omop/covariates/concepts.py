"""Flags that say whether a concept, or any of its descendants, was recorded in a window."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from omop_plp.omop.covariates.blocks import Block, Pairs, flags_of_batches
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.source import Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource, flags_sql
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import CONDITION, VISIT, Domain
from omop_plp.omop.database.templates import day_number_sql, template

# Concepts with these names only organise the hierarchy, and say little about a patient.
_ORGANISING = re.compile(
    r"^(Disorder|Finding|Disease|Injury) of"
    r"|(finding|by site|by body site|by mechanism|of body region|of anatomical site)$"
    r"|of specific body structure"
)
_HOSPITAL_STAYS = (262, 8920, 9201, 38004311)


@dataclass(frozen=True)
class Recorded(Builder):
    """A flag for each concept of a table, or for each of the groups that `groups` puts those concepts in."""

    gives = "flags"
    domain: Domain
    groups: Callable[[Source, np.ndarray], Pairs] | None = None
    # FeatureExtraction's name for a grouped analysis, without the window's term.
    analysis: str = ""
    inpatient: bool = False

    def block(self, source: Source, request: Request) -> Block:
        # Only the recorded concepts are fetched. With their ancestors, there would be several times as many rows.
        where = _during_a_stay(source.db, source.descendants(_HOSPITAL_STAYS).tolist()) if self.inpatient else ""
        grouped = f" group ({self.analysis}{request.term})" if self.groups else ""
        prefix, suffix = f"{self.domain.table}{grouped} {request.when}: ", " (inpatient)" if self.inpatient else ""

        def roll_up(recorded: np.ndarray) -> Pairs:
            members, groups = self.groups(source, recorded) if self.groups else (recorded, recorded)
            wanted = source.passes(request.concepts, groups)
            return members[wanted], groups[wanted]

        def names(ids: np.ndarray) -> list[str]:
            return [prefix + name + suffix for name in source.concept_names(ids)]

        return flags_of_batches(request, source.batches(self.domain, request, where), names, roll_up)

    def sql(self, source: SqlSource, request: Request) -> str:
        where = _during_a_stay(source.db, source.descendants(_HOSPITAL_STAYS)) if self.inpatient else ""
        records = source.records(self.domain, request, where)
        if not self.groups:
            return flags_sql("concept_id", records)
        # The model's ids have already passed the rules that say which ancestors are groups.
        return template(
            "scoring/groups",
            records=records,
            concept_ancestor=source.db.table("concept_ancestor"),
            wanted=source.wanted_table,
            analysis=request.analysis_id,
        )


def drug_groups(source: Source, recorded: np.ndarray) -> Pairs:
    """Return (drug, group) pairs, in which a group is an ingredient or an ATC class."""
    columns = ("vocabulary_id", "concept_code", "standard_concept", "domain_id", "concept_class_id")
    return _ancestors(source, "covariates/drug_groups", recorded, columns)


def condition_groups(source: Source, recorded: np.ndarray) -> Pairs:
    """Return (condition, group) pairs, in which a group is an ancestor that is specific enough to be informative."""
    members, groups = _ancestors(
        source, "covariates/condition_groups", recorded, ("domain_id",), "min_levels_of_separation"
    )
    candidates = np.unique(groups)
    organising = [_ORGANISING.search(name) is not None for name in source.concept_names(candidates)]
    kept = ~np.isin(groups, candidates[np.array(organising, bool)])
    return members[kept], groups[kept]


def _ancestors(
    source: Source, query: str, recorded: np.ndarray, concept_columns: tuple[str, ...], *ancestor_columns: str
) -> Pairs:
    db = source.db
    sql = template(
        query,
        concept_ancestor=db.table(
            "concept_ancestor", "ancestor_concept_id", "descendant_concept_id", *ancestor_columns
        ),
        concept=db.table("concept", "concept_id", *concept_columns),
        recorded=db.upload(concept_id=recorded),
    )
    pairs = db.arrays(sql, recorded="int64", group_id="int64")
    return pairs["recorded"], pairs["group_id"]


def _during_a_stay(db: Database, stays: list[int] | str) -> str:
    return template(
        "covariates/inpatient",
        visit_occurrence=db.table(VISIT.table, "person_id", VISIT.concept, VISIT.start, "visit_end_date"),
        stays=stays,
        first_day=day_number_sql("v.visit_start_date"),
        last_day=day_number_sql("v.visit_end_date"),
        condition_day=day_number_sql(f"r.{CONDITION.start}"),
    )
