"""Whether a concept, or anything below it, was recorded in a window."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from omop_plp.cdm.domains import Domain
from omop_plp.cdm.templates import template
from omop_plp.covariates.source import Block, Request, Source

# Concepts that organise the hierarchy and say little of a patient.
_ORGANISING = re.compile(
    r"^(Disorder|Finding|Disease|Injury) of"
    r"|(finding|by site|by body site|by mechanism|of body region|of anatomical site)$"
    r"|of specific body structure"
)

Pairs = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Recorded:
    domain: Domain
    groups: Callable[[Source, np.ndarray], Pairs] | None = None
    # FeatureExtraction's name for a grouped analysis, with a gap for the window's term.
    analysis: str = ""

    def __call__(self, source: Source, request: Request) -> Block:
        # Only recorded concepts cross the connection: several times fewer pairs than their ancestors.
        records = source.db.arrays(source.records_sql(self.domain, request), row_id="int32", concept_id="int64")
        grouped = f" group ({self.analysis.format(request.term)})" if self.groups else ""
        prefix = f"{self.domain.table}{grouped} {request.when}: "
        return source.flag_block(
            request,
            *records.values(),
            name=lambda ids: [prefix + name for name in source.concept_names(ids)],
            roll_up=self.groups and partial(self.groups, source),
        )


def drug_groups(source: Source, recorded: np.ndarray) -> Pairs:
    columns = ("vocabulary_id", "concept_code", "standard_concept", "domain_id", "concept_class_id")
    return _ancestors(source, "covariates/drug_groups", recorded, columns)


def condition_groups(source: Source, recorded: np.ndarray) -> Pairs:
    members, groups = _ancestors(
        source, "covariates/condition_groups", recorded, ("domain_id",), "min_levels_of_separation"
    )
    candidates = np.unique(groups)
    organising = [_ORGANISING.search(name) is not None for name in source.concept_names(candidates)]
    kept = ~np.isin(groups, candidates[organising])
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
