"""The interface that every covariate family implements."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.source import Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource

Gives = Literal["values", "flags", "one_flag"]


class Builder(ABC):
    """Computes a family's cells in two ways that must agree: for the matrix, and for a scoring script."""

    # Whether its cells are values, flags, or flags of which a person has at most one.
    gives: ClassVar[Gives] = "values"

    @abstractmethod
    def block(self, source: Source, request: Request) -> Block:
        """Return the family's columns of the matrix."""

    @abstractmethod
    def sql(self, source: SqlSource, request: Request) -> str | None:
        """Return a query for `row_id`, `covariate_key` and `amount`, or None if the family has no SQL form.

        A covariate's id is its key times 1000, plus the analysis id. The query may also give ids that the matrix
        lacks, because the script reads only those of its model.
        """
