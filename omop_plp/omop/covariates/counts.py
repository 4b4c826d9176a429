"""Counts of the concepts or visits that were recorded in a window."""

from dataclasses import dataclass

import numpy as np

from omop_plp.omop.covariates.blocks import Block, column_block, covariate_ids, flags_of_batches, value_block
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.source import Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.omop.database.domains import VISIT, Domain


@dataclass(frozen=True)
class DistinctConcepts(Builder):
    """The number of different concepts of one table."""

    domain: Domain

    def block(self, source: Source, request: Request) -> Block:
        flagged = flags_of_batches(request, source.batches(self.domain, request), lambda _: [])
        return _total(source, request, np.diff(flagged.cells.starts), f"{self.domain.table} distinct")

    def sql(self, source: SqlSource, request: Request) -> str:
        return _counts_sql("1", "COUNT(DISTINCT concept_id)", source.records(self.domain, request))


class Visits(Builder):
    """The number of visits."""

    def block(self, source: Source, request: Request) -> Block:
        rows = source.records(VISIT, request, keep_repeats=True)["row_id"]
        return _total(source, request, np.bincount(rows, minlength=source.height), VISIT.table)

    def sql(self, source: SqlSource, request: Request) -> str:
        return _counts_sql("1", "COUNT(*)", source.records(VISIT, request))


class VisitsByConcept(Builder):
    """The number of visits of each kind."""

    def block(self, source: Source, request: Request) -> Block:
        records = source.records(VISIT, request, keep_repeats=True)
        concepts, codes = np.unique(records["concept_id"], return_inverse=True)
        cells, counts = np.unique(codes.astype(np.int64) * source.height + records["row_id"], return_counts=True)
        ids = covariate_ids(concepts, request.analysis_id)
        named = zip(ids.tolist(), source.concept_names(concepts), strict=True)
        names = {one: f"{_name(VISIT.table, request)}: {concept}" for one, concept in named}
        return value_block(source, cells % source.height, ids[cells // source.height], counts, names)

    def sql(self, source: SqlSource, request: Request) -> str:
        return _counts_sql("concept_id", "COUNT(*)", source.records(VISIT, request)) + ", concept_id"


def _counts_sql(key: str, count: str, records: str) -> str:
    return f"SELECT row_id, {key} AS covariate_key, {count} AS amount FROM ({records}) r GROUP BY row_id"


def _total(source: Source, request: Request, counts: np.ndarray, what: str) -> Block:
    rows = np.flatnonzero(counts)
    return column_block(source, rows, 1000 + request.analysis_id, counts[rows], _name(what, request))


def _name(what: str, request: Request) -> str:
    # FeatureExtraction's names have 'concept_count' where 'days' is meant.
    return f"{what} concept count {request.when.replace(' days ', ' concept_count ')}"
