"""Lets a dataset that was extracted before stand in for its database."""

from collections.abc import Mapping

from pydantic import Field, InstanceOf

from omop_plp._utils.errors import InputError
from omop_plp.data.dataset import Dataset, Extraction
from omop_plp.omop.database.site import Location, MemorySite
from omop_plp.study.comparison import differing_part
from omop_plp.study.model_key import ProblemKey
from omop_plp.study.problem import Problem
from omop_plp.study.study import Study

_ADVICE = "Extract it with this study, or give the database itself."


class ExtractedSite(MemorySite):
    data: InstanceOf[Dataset] = Field(exclude=True, repr=False)

    def datasets_for(self, study: Study) -> dict[ProblemKey, Dataset]:
        """Return the dataset for each problem. Raise InputError unless the study would have extracted the same."""
        assert self.data.extraction
        for problem in study.problems:
            if fault := _difference(problem, study.seed, self.data.extraction):
                raise InputError(f"The dataset does not fit the problem '{problem.key}': {fault}. {_ADVICE}")
        for wanted in (one for one in study.evaluation.characteristics if one not in self.data.extraction.described):
            raise InputError(f"The dataset was extracted without '{wanted.name}' of the study's evaluation. {_ADVICE}")
        return dict.fromkeys((problem.key for problem in study.problems), self.data)


def with_datasets_as_sites(databases: Mapping[str, Location | Dataset]) -> Mapping[str, Location]:
    if not isinstance(databases, Mapping):
        raise InputError("Name each database, as in {'hospital': 'hospital.duckdb'} or {'hospital': data}.")
    return {name: _as_site(one) if isinstance(one, Dataset) else one for name, one in databases.items()}


def _as_site(data: Dataset) -> ExtractedSite:
    if data.extraction is None:
        raise InputError(f"This dataset did not come from 'extract'. {_ADVICE}")
    return ExtractedSite(location="The dataset", data=data, min_cell_count=data.extraction.min_cell_count)


def _difference(problem: Problem, seed: int, extraction: Extraction) -> str | None:
    extracted = next((one for one in extraction.problems if one.outcome == problem.outcome), None)
    if extracted is None or type(extracted) is not type(problem):
        return f"it was extracted without the outcome '{problem.outcome}'"
    if part := differing_part(problem, extracted):
        return f"it was extracted with another {part.replace('_', ' ')}"
    if problem.existing.keys() - extracted.existing.keys():
        return "it was extracted without the covariates of an existing model"
    return problem.extraction_difference(extracted, has_same_seed=seed == extraction.seed)
