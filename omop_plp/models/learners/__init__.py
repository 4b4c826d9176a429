"""The learners that a study can name: every class in this package with a `known_as` of its own."""

from omop_plp.models.learners.base import Learner
from omop_plp.study.base import Registry, kinds_in

REGISTRY = Registry(kinds=kinds_in(__name__, Learner), default=["lasso"], own="own")
