"""A model that was written in from a publication."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.predictors.base import Predictor
from omop_plp.models.predictors.mapped import is_below_table, mapped_log_odds
from omop_plp.study.formula import Formula, Input, Part

_Refusal = tuple[np.ndarray, str, str]  # the rows, the reason, and how the model's file would allow them


def outside_range(name: str) -> str:
    return f"Value outside the model's range: {name}"


@dataclass(frozen=True)
class Published(Predictor):
    kind: ClassVar[str] = "published"
    measure: ClassVar[str] = "score coefficient"

    formula: Formula
    width: int

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        total, refusals = self._total(cells)
        for _, reason, advice in (one for one in refusals if one[0].any()):
            raise InputError(f"Some rows get no risk. {reason}. {advice}")
        return mapped_log_odds(self.formula.risk, total)

    def refusals(self, cells: SparseRows) -> np.ndarray:
        """Return, for each row, why the model gives it no risk, or None."""
        reasons = np.full(cells.height, None, object)
        for rows, reason, _ in reversed(self._total(cells)[1]):
            reasons[rows] = reason
        return reasons

    def effects(self, cells: SparseRows) -> np.ndarray:
        """Return what each cell's terms add to the sum."""
        effects, by_column = np.zeros(len(cells.indices)), cells.transposed()
        for one in self.formula.inputs:
            for column, values in self._values(one, by_column)[0].items():
                is_own = cells.indices == column
                effects[is_own] = self._added(column, values)[cells.row_of_cell[is_own]]
        return effects

    @property
    def importance(self) -> np.ndarray:
        """Each column's coefficients, or the most that its bands add or take away."""
        found = np.zeros(self.width)
        for column in {part.column for part in self.formula.parts}:
            own = [part for part in self.formula.parts if part.column == column]
            has_only_bands = all(part.kind in ("at_least", "below") for part in own)
            found[column] = max(self.options(column), key=abs) if has_only_bands else own[0].coefficient
        return found

    def options(self, column: int) -> list[float]:
        """Return what a column with bands adds below its first cut-point, and from each cut-point on."""
        cuts = sorted({part.at for part in self.formula.parts if part.column == column and part.at is not None})
        return self._added(column, np.array([-np.inf, *cuts])).tolist()

    def linked(self, correction: Correction) -> tuple[Literal["logistic", "cumulative_hazard", "table"], float, float]:
        """Return the link, and the intercept and the factor of the parts in the sum that it takes."""
        risk, constant = self.formula.risk, self.formula.constant
        if risk.intercept is None or risk.slope is None:
            return "table", constant, 1.0
        level = risk.intercept + risk.slope * constant
        if risk.baseline_survival is None:
            return "logistic", correction.intercept + correction.slope * level, correction.slope * risk.slope
        if correction != Correction():
            raise InputError("The risk of a Cox model that was recalibrated is not one sum of terms. Use 'predict'.")
        return "cumulative_hazard", float(np.log(-np.log(risk.baseline_survival))) + level, risk.slope

    def is_sound(self, width: int) -> bool:
        inputs = self.formula.inputs
        read = [column for one in inputs for column in one.columns]
        return (
            self.width == width
            and sorted([*read, *(one.presence for one in inputs if one.presence is not None)]) == list(range(width))
            and {part.column for part in self.formula.parts} <= set(read)
            and all(len(one.columns) == (len(one.levels) if one.kind == "category" else 1) for one in inputs)
        )

    def _total(self, cells: SparseRows) -> tuple[np.ndarray, list[_Refusal]]:
        total, refusals, by_column = np.full(cells.height, self.formula.constant), [], cells.transposed()
        for one in self.formula.inputs:
            by_place, refused = self._values(one, by_column)
            added = np.sum([self._added(column, values) for column, values in by_place.items()], axis=0)
            advice = "Its logarithm or power does not exist. Give the term a 'clip'."
            refusals += [*refused, (~np.isfinite(added), outside_range(one.name), advice)]
            total += added
        low = is_below_table(self.formula.risk, total), "Fewer points than the table of risks starts at"
        return total, [*refusals, (*low, "Add a row for the lowest points.")]

    def _values(self, one: Input, by_column: SparseRows) -> tuple[dict[int, np.ndarray], list[_Refusal]]:
        """Return the values of an input's columns, with those that are missing filled in, and its refusals."""
        values, refusals = {column: _dense(by_column, column) for column in one.columns}, list[_Refusal]()
        is_missing = np.zeros(by_column.width, bool)
        if one.presence is not None:
            is_missing = _dense(by_column, one.presence) == (1 if one.kind == "category" else 0)
        if one.kind == "category":
            is_listed = np.any(list(values.values()), axis=0)
            is_missing &= ~is_listed
            advice = f"It lists {', '.join(one.levels)}. Add every other one to its 'levels'."
            refusals.append((~is_listed & ~is_missing, f"Category that the model does not list: {one.name}", advice))
            for place, own in enumerate(values.values()):
                own[is_missing] = place == one.if_missing
        else:
            (own,) = values.values()
            lowest, highest = one.range or (-np.inf, np.inf)
            advice = "Check the unit, and correct those values or the term's 'range'."
            refusals.append((~is_missing & ((own < lowest) | (own > highest)), outside_range(one.name), advice))
            own[is_missing] = one.if_missing or 0
        if one.if_missing is None:
            advice = "Leave those rows out, or say what a missing value counts as with 'if_missing'."
            refusals.append((is_missing, f"Value that the model needs is missing: {one.name}", advice))
        return values, refusals

    def _added(self, column: int, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return sum(self._summands(column, values), np.zeros(len(values)))

    def _summands(self, column: int, values: np.ndarray) -> Iterator[np.ndarray]:
        return (part.coefficient * amounts(part, values) for part in self.formula.parts if part.column == column)


def amounts(part: Part, values: np.ndarray) -> np.ndarray:
    """Return what the part's coefficient is multiplied by."""
    floor, ceiling = -np.inf if part.floor is None else part.floor, np.inf if part.ceiling is None else part.ceiling
    held = np.clip(values, floor, ceiling)
    if part.at is None:
        return held
    if part.kind in ("at_least", "below"):
        return 1.0 * ((held < part.at) == (part.kind == "below"))
    return np.log(held - part.at) if part.power is None else (held - part.at) ** part.power


def _dense(by_column: SparseRows, column: int) -> np.ndarray:
    values, own = np.zeros(by_column.width), slice(*by_column.starts[column : column + 2])
    values[by_column.indices[own]] = by_column.values[own] if len(by_column.values) else 1
    return values
