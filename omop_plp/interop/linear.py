"""A linear model on its covariates' own scale."""

from typing import NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Linear
from omop_plp.models.predictors.splines import Cube


class Terms(NamedTuple):
    """The log-odds are the intercept and, for each covariate that has a value, slope times value, offset and cubes."""

    intercept: float
    slopes: dict[int, float]
    offsets: dict[int, float]
    cubes: dict[int, list[Cube]]  # only of the covariates that have a spline

    @classmethod
    def of(cls, model: Model, with_cubes: bool = False) -> "Terms":
        """Return a model's terms. One with splines is refused unless the caller evaluates cubes."""
        linear = Curved.parts(model.predictor)[0]
        if not isinstance(linear, Linear):
            raise InputError(
                "Only a linear model of a binary outcome can be converted. Use this one through 'predict'."
            )
        if not model.gives_risks:
            raise InputError("This model holds a points score. State how it maps to log-odds with --mapping.")
        if isinstance(model.predictor, Curved) and not with_cubes:
            raise InputError("This model has splines, which a model for R cannot hold. Write it as SQL instead.")
        columns, correction = model.columns, model.correction
        slopes, offsets = (dict.fromkeys(columns.ids.tolist(), 0.0) for _ in range(2))
        weights = correction.slope * model.predictor.importance / columns.scales
        described = (columns.ids, weights, columns.medians, columns.is_indicator)
        for covariate, weight, median, is_indicator in zip(*(part.tolist() for part in described), strict=True):
            slopes[covariate] += 0 if is_indicator else weight
            offsets[covariate] += weight if is_indicator else -weight * median
        cubes = {}
        if isinstance(model.predictor, Curved):
            for column, own in model.predictor.cubes(columns.medians, correction.slope).items():
                cubes[covariate := int(columns.ids[column])] = own
                offsets[covariate] -= sum(cube.at(float(columns.medians[column])) for cube in own)
        return cls(correction.intercept + correction.slope * linear.intercept, slopes, offsets, cubes)
