"""Fitted models as plain arrays: they score sparse rows, and are saved as data."""

from omop_plp.models.predictors.base import Predictor
from omop_plp.models.predictors.by_distance import KernelMachine, Neighbours
from omop_plp.models.predictors.ensemble import Ensemble
from omop_plp.models.predictors.hazards import Hazards
from omop_plp.models.predictors.linear import Linear, SecondOrder
from omop_plp.models.predictors.mapped import MappedScore
from omop_plp.models.predictors.network import Network
from omop_plp.models.predictors.points import Points
from omop_plp.models.predictors.published import Published
from omop_plp.models.predictors.splines import Curved
from omop_plp.models.predictors.stack import Stack
from omop_plp.models.predictors.trees import Forest, Trees

PREDICTORS: dict[str, type[Predictor]] = {
    kind.kind: kind
    for kind in (
        Linear,
        SecondOrder,
        Hazards,
        Curved,
        Trees,
        Forest,
        Neighbours,
        KernelMachine,
        Network,
        Points,
        Stack,
        Ensemble,
        MappedScore,
        Published,
    )
}
