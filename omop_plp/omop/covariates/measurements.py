"""The results of measurements and observations: values, ranges and coded answers."""

from dataclasses import dataclass

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError
from omop_plp.omop.covariates import answer_ids
from omop_plp.omop.covariates.assembly import factorize
from omop_plp.omop.covariates.blocks import Block, covariate_ids, flag_block, value_block
from omop_plp.omop.covariates.builder import Builder
from omop_plp.omop.covariates.source import RecordColumn, Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource, flags_sql
from omop_plp.omop.database.domains import MEASUREMENT, Domain
from omop_plp.omop.database.templates import day_number_sql, template

_ANSWER = RecordColumn("r.value_as_concept_id", "int64")
_HAS_AN_ANSWER = "r.value_as_concept_id <> 0"
# This test fails for null, and also for NaN, which engines sort above every number.
_IS_KNOWN = "CAST({} AS FLOAT) < 1e308"
_RANGE_GROUP = RecordColumn(
    "CASE WHEN r.value_as_number < r.range_low THEN 1 "
    f"WHEN r.value_as_number > r.range_high AND {_IS_KNOWN.format('r.value_as_number')} THEN 3 ELSE 2 END",
    "int32",
)


@dataclass(frozen=True)
class LatestValue(Builder):
    """The latest value for each concept and unit, or the lowest if that day has several.

    As in FeatureExtraction, an id keeps only the last three digits of the unit, and values without a unit are dropped.
    With `any_unit`, an id keeps more of the unit, and no value is dropped.
    """

    domain: Domain
    any_unit: bool = False

    @property
    def condition(self) -> str:
        return "r.value_as_number IS NOT NULL" + ("" if self.any_unit else " AND r.unit_concept_id IS NOT NULL")

    @property
    def columns(self) -> dict[str, RecordColumn]:
        return {
            "unit_id": RecordColumn("COALESCE(r.unit_concept_id, 0)", "int64"),
            "record_day": RecordColumn(day_number_sql(f"r.{self.domain.start}"), "int32"),
            "amount": RecordColumn("r.value_as_number", "float64"),
        }

    @property
    def unit_modulus(self) -> int:
        # This is as large as a 64-bit id allows. It is not round, since local ids are a round number above others.
        return 3_999_971 if self.any_unit else 1000

    def block(self, source: Source, request: Request) -> Block:
        records = source.records(self.domain, request, self.condition, keep_repeats=False, **self.columns)
        usable = np.isfinite(records["amount"])
        rows, concepts, units, days, values = (column[usable] for column in records.values())
        concepts, units, pair = _distinct_pairs(concepts, units)
        ids = covariate_ids(concepts * self.unit_modulus + units % self.unit_modulus, request.analysis_id)
        self._refuse_collisions(ids, concepts, units)
        order = np.lexsort((values, -days, rows.astype(np.int64) * len(ids) + pair))
        latest = order[changes(rows[order], pair[order])]
        unit_names = np.where(units == 0, "Unknown unit", np.array(source.concept_names(units), object))
        described = zip(ids.tolist(), source.concept_names(concepts), unit_names, strict=True)
        names = {one: f"{self.domain.table} value {request.during}: {name} ({unit})" for one, name, unit in described}
        return value_block(source, rows[latest], ids[pair[latest]], values[latest], names, absent_is_missing=True)

    def sql(self, source: SqlSource, request: Request) -> str:
        records = source.records(self.domain, request, self.condition, **self.columns)
        return template("scoring/latest", records=records, modulus=self.unit_modulus)

    def _refuse_collisions(self, ids: np.ndarray, concepts: np.ndarray, units: np.ndarray) -> None:
        order = np.argsort(ids, kind="stable")
        for second in np.flatnonzero(~changes(ids[order]))[:1]:
            one, other = order[second - 1], order[second]
            raise InputError(
                f"Concept {concepts[one]} in unit {units[one]} and concept {concepts[other]} in unit {units[other]} "
                f"would share the covariate id {ids[one]}. "
                f"Use '{self.domain.table}_value_by_unit', or exclude the concept."
            )


@dataclass(frozen=True)
class RangeGroup(Builder):
    """Flags for a measurement that is below, within or above its normal range.

    As in FeatureExtraction, a measurement without a value counts as normal. With `needs_value`, it is left out.
    """

    gives = "flags"
    needs_value: bool = False

    @property
    def condition(self) -> str:
        known = ["r.range_low", "r.range_high", *(["r.value_as_number"] if self.needs_value else [])]
        return " AND ".join(map(_IS_KNOWN.format, known))

    def block(self, source: Source, request: Request) -> Block:
        records = source.records(MEASUREMENT, request, self.condition, range_group=_RANGE_GROUP)

        def name(keys: np.ndarray) -> list[str]:
            sides = (("below", "within", "above")[key % 10 - 1] for key in keys)
            concepts = source.concept_names(keys // 10)
            return [
                f"measurement {side} normal range {request.during}: {concept}"
                for side, concept in zip(sides, concepts, strict=True)
            ]

        keys = records["concept_id"] * 10 + records["range_group"]
        return flag_block(source, request, records["row_id"], keys, name)

    def sql(self, source: SqlSource, request: Request) -> str:
        records = source.records(MEASUREMENT, request, self.condition, range_group=_RANGE_GROUP)
        return flags_sql("CAST(concept_id AS BIGINT) * 10 + range_group", records)


@dataclass(frozen=True)
class CodedAnswer(Builder):
    """A flag for each pair of a concept and the concept that was recorded as its value."""

    gives = "flags"
    domain: Domain

    def block(self, source: Source, request: Request) -> Block:
        records = source.records(self.domain, request, _HAS_AN_ANSWER, answer_id=_ANSWER)
        concepts, answers, pair = _distinct_pairs(records["concept_id"], records["answer_id"])
        keys = answer_ids.key_of(concepts, answers)
        # When several pairs share a hash, FeatureExtraction keeps the one with the lowest ids.
        _, owners = np.unique(keys, return_index=True)
        kept = np.isin(pair, owners)
        named = zip(source.concept_names(concepts[owners]), source.concept_names(answers[owners]), strict=True)
        names = [f"{self.domain.table} {request.when}: {concept} = {answer}" for concept, answer in named]
        return flag_block(source, request, records["row_id"][kept], keys[pair[kept]], lambda _: names)

    def sql(self, source: SqlSource, request: Request) -> str:
        records = source.records(self.domain, request, _HAS_AN_ANSWER, answer_id=_ANSWER)
        return flags_sql(answer_ids.key_sql("concept_id", "answer_id"), records)


def _distinct_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both halves of the distinct pairs, sorted, and the index of each given pair among them."""
    (firsts_seen, first_codes), (seconds_seen, second_codes) = factorize(first), factorize(second)
    width = max(len(seconds_seen), 1)
    pairs, codes = factorize(first_codes.astype(np.int64) * width + second_codes)
    left, right = firsts_seen[pairs // width], seconds_seen[pairs % width]
    order = np.lexsort((right, left))
    return left[order], right[order], np.argsort(order)[codes]
