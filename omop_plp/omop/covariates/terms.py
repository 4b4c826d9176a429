"""The covariate behind one term of a published model. It is one column, and says if it can match nothing here."""

from collections.abc import Collection
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from omop_plp._utils.errors import suggest
from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.covariates import counts, demographics
from omop_plp.omop.covariates.blocks import Block, column_block
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.concepts import Recorded
from omop_plp.omop.covariates.custom import CohortCovariate, Custom
from omop_plp.omop.covariates.families import AT_INDEX, FAMILIES, Family
from omop_plp.omop.covariates.measurements import LatestValue
from omop_plp.omop.covariates.scores import Score
from omop_plp.omop.covariates.settings import CovariateSet
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database import domains
from omop_plp.omop.database.eras import ERA_SOURCES
from omop_plp.study.base import Id, Text
from omop_plp.study.cohort import Cohort, Ids

_OF_FLAGS = (Recorded, demographics.Gender, demographics.PersonConcept)
_OF_NUMBERS = (LatestValue, demographics.Age, demographics.Duration, Score, counts.DistinctConcepts, counts.Visits)
_UNLESS_ABSENT = "If nobody there has it, write 'may_be_absent: true' in the term"


def _can_be_a_term(family: Family) -> bool:
    is_grouped = isinstance(family.builder, Recorded) and family.builder.groups
    return isinstance(family.builder, _OF_FLAGS + _OF_NUMBERS) and not (is_grouped or family.uses_the_future)


TERM_FAMILIES = [name for name, family in FAMILIES.items() if _can_be_a_term(family)]


class TermCovariate(Custom):
    """Whether a person has any of some concepts or is in a cohort, or else one number."""

    covariate_id: Id
    family: Text | None = None
    cohort: Cohort | None = None
    concepts: Ids = ()
    exclude: Ids = ()
    unit: Id | None = None
    may_be_absent: bool = False

    @model_validator(mode="after")
    def _suits_its_family(self) -> Self:
        if (self.family is None) == (self.cohort is None):
            raise ValueError("give either a family or a cohort")
        if self.family and self.family not in TERM_FAMILIES:
            raise ValueError(f"'{self.family}' cannot be a term. {suggest(self.family, TERM_FAMILIES)}")
        builder, what = self._builder, f"'{self.family}'" if self.family else "a cohort"
        if isinstance(builder, LatestValue):
            if len(self.concepts) != 1 or self.unit is None or self.exclude:
                raise ValueError(f"{what} needs one concept id as 'concepts', and the concept id of its 'unit'")
        elif self.unit is not None:
            raise ValueError(f"{what} has no unit. Remove it")
        elif isinstance(builder, _OF_FLAGS) and not self.concepts:
            raise ValueError(f"{what} needs 'concepts', a list of concept ids")
        elif not isinstance(builder, _OF_FLAGS) and (self.concepts or self.exclude):
            raise ValueError(f"{what} has no concepts to include or exclude. Remove them")
        if self.window is None and not (self.family and AT_INDEX in FAMILIES[self.family].analyses):
            raise ValueError("say which days count, as in 'window: [-365, 0]' or 'window: [any, 0]'")
        if self.family:
            self._of_its_family()
        return self

    @property
    def is_flag(self) -> bool:
        return self.cohort is not None or isinstance(self._builder, _OF_FLAGS)

    @property
    def can_be_missing(self) -> bool:
        return isinstance(self._builder, LatestValue | demographics.Age)

    def gives_any(self, covariate_ids: Collection[int]) -> bool:
        return self.covariate_id in covariate_ids

    def build(self, source: Source) -> Block:
        rows, values = self._cells(source)
        block = column_block(source, rows, self.covariate_id, values, self.called, self.can_be_missing)
        fault = self._unknown_concept(source)
        if not (fault or len(rows) or self.may_be_absent or self._is_recorded(source)):
            advice = "Check its concepts, its table and any unit" if self.family else "Check its cohort"
            fault = f"matches no record of anyone in the database. {advice}. {_UNLESS_ABSENT}"
        return replace(block, fault=fault and f"The model's term '{self.called}' {fault}.")

    @property
    def _builder(self) -> Builder | None:
        return FAMILIES[self.family].builder if self.family else None

    def _of_its_family(self) -> CovariateSet:
        assert self.family
        is_value = isinstance(self._builder, LatestValue)
        # Only these families tell every unit apart.
        name = f"{self.family.removesuffix('_by_unit')}_by_unit" if is_value else self.family
        settings = {
            "window": self.window,
            "analysis_id": next(iter(FAMILIES[name].analyses.values())),
            "include" if isinstance(self._builder, Recorded) else "include_exactly": self.concepts,
            "exclude" if isinstance(self._builder, Recorded) else "exclude_exactly": self.exclude,
        }
        (chosen,) = CovariateSet.from_entry(name, settings)
        assert isinstance(chosen, CovariateSet)
        return chosen

    def _cells(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        if self.cohort:
            assert self.window
            block = CohortCovariate(name="cohort", called=self.called, cohort=self.cohort, window=self.window).build(
                source
            )
        else:
            block = (chosen := self._of_its_family()).build(source)
            if isinstance(builder := chosen.family.builder, LatestValue):
                assert self.unit is not None
                key = self.concepts[0] * builder.unit_modulus + self.unit % builder.unit_modulus
                if (block.ids // 1000 != key).any():
                    source.db.note(f"Some values for the term '{self.called}' are in another unit, and are not read.")
                block = block.only(block.ids[block.ids // 1000 == key].tolist())
        rows = np.flatnonzero(np.diff(block.cells.starts))
        return rows, np.ones(len(rows)) if self.is_flag else block.cells.stored

    def _unknown_concept(self, source: Source) -> str:
        """Return what is wrong if a concept that it includes is not in the vocabulary."""
        if not isinstance(self._builder, Recorded | LatestValue):
            return ""
        named = self.concepts
        wanted, concept = source.db.upload(concept_id=np.unique(named)), source.db.table("concept", "concept_id")
        sql = f"SELECT c.concept_id FROM {concept} c WHERE c.concept_id IN (SELECT w.concept_id FROM {wanted} w)"
        unknown = np.setdiff1d(named, source.db.arrays(sql, concept_id="int64")["concept_id"])
        return f"names the concept {unknown[0]}, which is not in the vocabulary. Correct it" if len(unknown) else ""

    def _is_recorded(self, source: Source) -> bool:
        """Return whether anyone in the whole database has it at any time. If so, it is truly absent in the entries."""
        db, builder = source.db, self._builder
        if self.cohort:
            persons, db.persons = db.persons, None
            try:
                return len(cohort_rows(db, self.cohort)) > 0
            finally:
                db.persons = persons
        if isinstance(builder, demographics.Age | demographics.Duration):
            return True
        if isinstance(builder, demographics.Gender | demographics.PersonConcept):
            table, column = "person", f"{self.family}_concept_id"
        else:
            domain = getattr(builder, "domain", domains.CONDITION_ERA if isinstance(builder, Score) else domains.VISIT)
            # Derived eras are only those of the entries.
            domain = ERA_SOURCES[domain.table] if domain.table in db.derived_eras else domain
            table, column = domain.table, domain.concept
        tests, columns = ["1 = 1"], [column]
        if self.concepts:
            candidates = source.descendants(self.concepts) if isinstance(builder, Recorded) else np.array(self.concepts)
            wanted = candidates[source.passes(self._of_its_family().concepts, candidates)]
            if not len(wanted):
                return False
            tests.append(f"r.{column} IN (SELECT w.concept_id FROM {db.upload(concept_id=wanted)} w)")
        if self.unit is not None:
            tests.append(f"COALESCE(r.unit_concept_id, 0) = {self.unit} AND r.value_as_number IS NOT NULL")
            columns += ["unit_concept_id", "value_as_number"]
        return db.finds_any(f"SELECT 1 AS one FROM {db.table(table, *columns)} r WHERE {' AND '.join(tests)}")
