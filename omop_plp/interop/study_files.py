"""Validates a study file, whether it is ours or was translated from another tool's file.

This is the lowest package that knows all that a study's lists may hold: both the covariates and the steps of a model.
"""

from omop_plp.models.learners import REGISTRY as LEARNERS
from omop_plp.models.preprocess.samplers import REGISTRY as SAMPLERS
from omop_plp.models.preprocess.selectors import REGISTRY as SELECTORS
from omop_plp.models.training.remedies import REGISTRY as REMEDIES
from omop_plp.omop.cohorts.build import check_definition
from omop_plp.omop.covariates.registry import REGISTRY as COVARIATES
from omop_plp.study.cohort_reading import CohortCheck
from omop_plp.study.document import Document
from omop_plp.study.reading import StudyReader
from omop_plp.study.study import Study

REGISTRIES = {
    "covariates": COVARIATES,
    "learners": LEARNERS,
    "samplers": SAMPLERS,
    "selectors": SELECTORS,
    "remedies": REMEDIES,
}


def read_study(document: Document, check: CohortCheck = check_definition) -> Study:
    """Return the study of a document. Reading runs no SQL, so it needs no consent."""
    return StudyReader(document, REGISTRIES, check).study()
