"""What kind of value each of a model's columns holds, from the definitions that the model carries."""

import numpy as np

from omop_plp.models.model import Model
from omop_plp.omop.covariates import demographics
from omop_plp.omop.covariates.concepts import Recorded
from omop_plp.omop.covariates.custom import CohortCovariate
from omop_plp.omop.covariates.measurements import CodedAnswer, RangeGroup
from omop_plp.omop.covariates.settings import CovariateSet
from omop_plp.study.problem import CohortProblem

# A person has at most one flag of such a family.
EXCLUSIVE = (
    demographics.Gender,
    demographics.AgeGroup,
    demographics.PersonConcept,
    demographics.Calendar,
    demographics.CareSite,
)
_OF_FLAGS = (*EXCLUSIVE, Recorded, RangeGroup, CodedAnswer)


def definition_of(model: Model, covariate_id: int) -> CovariateSet | CohortCovariate | None:
    """Return the family or the cohort that a covariate comes from. It is None on a table and for a user's own code."""
    problem = model.design.problem
    items = problem.covariates if isinstance(problem, CohortProblem) else ()
    found = [one for one in items if isinstance(one, CohortCovariate | CovariateSet) and one.gives_any([covariate_id])]
    return min(found, key=lambda one: isinstance(one, CovariateSet), default=None)


def flag_columns(model: Model) -> np.ndarray:
    """Return whether each column is known to be 1 or absent. Where its definition does not say, the profile does."""

    def is_flag(column: int, covariate_id: int) -> bool:
        if isinstance(definition := definition_of(model, covariate_id), CovariateSet):
            return isinstance(definition.family.builder, _OF_FLAGS)
        if definition:
            return definition.value == "flag"
        profile = model.profile
        return bool(profile and profile.ranges and not profile.ranges[column] and profile.bins[column] is None)

    found = [is_flag(*pair) for pair in enumerate(model.covariate_ids.tolist())]
    return np.array(found, bool) | model.columns.is_indicator
