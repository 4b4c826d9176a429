"""What each kind of task finds. The fields are plain data, so that a results folder can store them."""

from typing import NamedTuple

from omop_plp._utils.records import Records, Row
from omop_plp.study.skipping import Skip

# Rows by the name of their table, without the columns that name the model or the problem.
Tables = dict[str, Records]


class PopulationResult(NamedTuple):
    sizes: Row  # for the table `populations`
    split_sizes: dict[str, int]
    tables: Tables
    split_attrition: Records
    notes: list[str]
    broken_rows: Records
    events: int
    skip: Skip | None  # why no model can be developed

    @property
    def rows(self) -> int:
        return int(str(self.sizes["rows"]))


class DevelopmentResult(NamedTuple):
    row: Row  # for the table `models`
    tables: Tables
    evaluated: dict[str, Tables]  # by split
    tuning_score: float
    selected: list[list[int]]  # the columns that a selector kept in each fold
    seconds: float = 0.0


class AcrossSitesResult(NamedTuple):
    """A pooled or a combined model."""

    row: Row  # for the table `models`
    tables: Tables
    skip: Skip | None = None
    seconds: float = 0.0


class ValidationResult(NamedTuple):
    tables: Tables
    notes: list[str]
    skip: Skip | None = None
    updated: Row | None = None  # the updated model's row for the table `models`


class ComparisonResult(NamedTuple):
    tables: Tables
