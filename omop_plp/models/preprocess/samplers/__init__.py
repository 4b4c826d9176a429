"""The samplers that a study can name: every class in this package with a `known_as` of its own."""

from omop_plp.models.preprocess.samplers.base import Sampler
from omop_plp.study.base import Registry, kinds_in

NO_SAMPLING = Sampler(name="none")

REGISTRY = Registry(kinds=kinds_in(__name__, Sampler), default=["none"], own="own")
