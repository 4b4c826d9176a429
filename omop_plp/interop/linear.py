"""A linear model or a points score on its covariates' own scale."""

from collections import defaultdict
from typing import NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp.interop.covariate_kinds import flag_columns
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Linear, Points
from omop_plp.models.predictors.splines import Cube


class Step(NamedTuple):
    """A value below the cut-point, or else one at or above it, adds these log-odds."""

    cut: float
    is_below: bool
    log_odds: float


class Terms(NamedTuple):
    """The log-odds are the intercept and what each covariate that has a value adds.

    That is its slope times the value, its offset, and its cubes and steps.
    """

    intercept: float
    slopes: dict[int, float]
    offsets: dict[int, float]
    cubes: dict[int, list[Cube]]  # only of the covariates that have a spline
    steps: dict[int, list[Step]]  # only of those that have cut-points

    @classmethod
    def of(cls, model: Model) -> "Terms":
        linear = Curved.parts(model.predictor)[0]
        if not isinstance(linear, Linear | Points):
            raise InputError(
                "Only a linear model or a points score can be converted to this form. Use this one through 'predict'."
            )
        if not model.gives_risks:
            raise InputError("This model holds a points score. State how it maps to log-odds with --mapping.")
        columns, correction = model.columns, model.correction
        slopes, offsets = (dict.fromkeys(columns.ids.tolist(), 0.0) for _ in range(2))
        weights, steps = correction.slope * model.predictor.importance / columns.scales, defaultdict(list)
        if isinstance(linear, Points):
            of_a_point, is_flag = correction.slope * linear.log_odds_of_a_point, flag_columns(model)
            # A flag's one step is a slope, which more tools can hold.
            weights = is_flag * of_a_point * linear.importance
            for column, cut, is_below, points in linear.items:
                if not is_flag[column]:
                    steps[int(columns.ids[column])].append(Step(cut, is_below, of_a_point * points))
        described = (columns.ids, weights, columns.medians, columns.is_indicator)
        for covariate, weight, median, is_indicator in zip(*(part.tolist() for part in described), strict=True):
            slopes[covariate] += 0 if is_indicator else weight
            offsets[covariate] += weight if is_indicator else -weight * median
        cubes = {}
        if isinstance(model.predictor, Curved):
            for column, own in model.predictor.cubes(columns.medians, correction.slope).items():
                cubes[covariate := int(columns.ids[column])] = own
                offsets[covariate] -= sum(cube.at(float(columns.medians[column])) for cube in own)
        return cls(correction.intercept + correction.slope * linear.intercept, slopes, offsets, cubes, dict(steps))
