"""What kind of value each of a model's columns holds, from the definitions that the model carries."""

import numpy as np

from omop_plp.models.model import Model
from omop_plp.omop.covariates.custom import CohortCovariate
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.covariates.settings import CovariateSet


def definitions_of(model: Model) -> dict[int, CovariateSet | CohortCovariate]:
    """Return the family or the cohort of each covariate by its id. Those of a table or of a user's code have none."""
    stored = [(one.name, {**one.settings, "name": one.name}) for one in model.design.covariates]
    families = [CovariateSet.model_validate(settings) for name, settings in stored if name in FAMILIES]
    cohorts = [CohortCovariate.model_validate(settings) for name, settings in stored if name == "cohort"]
    items: list[CovariateSet | CohortCovariate] = [*families, *cohorts]
    return {one: item for item in items for one in model.covariate_ids.tolist() if item.gives_any([one])}


def flag_columns(model: Model) -> np.ndarray:
    """Return whether each column is known to be 1 or absent. Where its definition does not say, the profile does."""
    definitions = definitions_of(model)

    def is_flag(column: int, covariate_id: int) -> bool:
        if isinstance(definition := definitions.get(covariate_id), CovariateSet):
            return definition.family.builder.gives != "values"
        if definition:
            return definition.value == "flag"
        profile = model.profile
        return bool(profile and profile.ranges and not profile.ranges[column] and profile.bins[column] is None)

    found = [is_flag(*pair) for pair in enumerate(model.covariate_ids.tolist())]
    return np.array(found, bool) | model.columns.is_indicator
