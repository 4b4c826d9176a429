"""A linear model on its covariates' own scale."""

from typing import NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp.models.model import Model
from omop_plp.models.predictors import Linear


class Terms(NamedTuple):
    """The log-odds are the intercept and, for each covariate that has a value, slope times value plus offset."""

    intercept: float
    slopes: dict[int, float]
    offsets: dict[int, float]

    @classmethod
    def of(cls, model: Model) -> "Terms":
        if not isinstance(model.predictor, Linear):
            raise InputError(
                "Only a linear model of a binary outcome can be converted. Use this one through 'predict'."
            )
        if not model.gives_risks:
            raise InputError("This model holds a points score. State how it maps to log-odds with --mapping.")
        columns, correction = model.columns, model.correction
        slopes, offsets = (dict.fromkeys(columns.ids.tolist(), 0.0) for _ in range(2))
        weights = correction.slope * model.predictor.coefficients / columns.scales
        described = (columns.ids, weights, columns.medians, columns.is_indicator)
        for covariate, weight, median, is_indicator in zip(*(part.tolist() for part in described), strict=True):
            slopes[covariate] += 0 if is_indicator else weight
            offsets[covariate] += weight if is_indicator else -weight * median
        return cls(correction.intercept + correction.slope * model.predictor.intercept, slopes, offsets)
