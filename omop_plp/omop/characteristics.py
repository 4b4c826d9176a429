"""Reads what a study's subgroups and Table 1 name, apart from the covariates that its models may use."""

from collections.abc import Callable, Sequence

import numpy as np

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.names import key_of
from omop_plp.data.characteristics import OF_ENTRIES
from omop_plp.data.row_values import RowValues, category_names
from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.custom import CohortCovariate
from omop_plp.omop.covariates.families import ANY_TIME, AT_INDEX, FAMILIES, OVERLAPPING
from omop_plp.omop.covariates.registry import REGISTRY
from omop_plp.omop.covariates.settings import ANALYSES, USUAL_STARTS, Covariates, CovariateSet
from omop_plp.study.base import LookBack
from omop_plp.study.characteristics import Characteristic

_STARTS = {**USUAL_STARTS, ANY_TIME: None, OVERLAPPING: 0}
# Families of flags of which an entry has one at most, so that having none is a missing value.
_CATEGORIES = ("race", "ethnicity", "care_site", "index_year", "index_month", "index_year_month")


def is_of_the_entries(wanted: Characteristic) -> bool:
    return key_of(wanted.name) in OF_ENTRIES and not (wanted.cohort or wanted.window)


def definition_of(wanted: Characteristic, in_study: Sequence[Covariates]) -> Covariates | None:
    """Return the covariates that give a cohort, a family or an id. Any other name must be among the study's own."""
    name = key_of(wanted.name)
    if wanted.cohort:
        return CohortCovariate(
            name="cohort", called=wanted.name, cohort=wanted.cohort, window=wanted.window or (None, 0)
        )
    if name in FAMILIES:
        return _family(name, wanted.window)
    if wanted.window:
        raise InputError("Only a cohort or a family takes a window. A covariate's name or id says its own.")
    if not (name.isascii() and name.isdecimal() and int(name) < 2**63):
        return None
    only = {"covariate_ids": (int(name),)}
    for chosen in in_study:
        if isinstance(chosen, CohortCovariate) and chosen.id == int(name):
            return chosen
        if isinstance(chosen, CovariateSet) and chosen.gives_any([int(name)]):
            return type(chosen)(name=chosen.name, window=chosen.window, analysis_id=chosen.analysis_id, **only)
    if (analysis := int(name) % 1000) not in ANALYSES or int(name) < 1000:
        return None
    family, term = ANALYSES[analysis]
    window = None if term == AT_INDEX else (_STARTS[term], 0)
    return CovariateSet(name=family, window=window, analysis_id=analysis, **only)


def _family(name: str, window: LookBack | None) -> Covariates:
    try:
        items = REGISTRY.kinds[name].from_entry(name, {"window": window})
    except ValueError as error:
        raise InputError(f"{error}.") from None
    ((chosen,),) = REGISTRY.settle([list(items)])
    assert isinstance(chosen, Covariates)
    return chosen


def read_characteristic(
    wanted: Characteristic,
    in_study: Sequence[Covariates],
    build: Callable[[Covariates], Block],
    among_extracted: Callable[[str], RowValues | None],
) -> RowValues:
    is_family = key_of(wanted.name) in FAMILIES and not wanted.cohort
    if not (is_family or wanted.cohort or wanted.window) and (found := among_extracted(wanted.name)):
        return found
    if (chosen := definition_of(wanted, in_study)) is None:
        raise InputError(
            "No covariate of the study has that name or id here. Give a cohort, a family, or the id of a standard "
            f"covariate, which need not be among the study's. {suggest(wanted.name, [*OF_ENTRIES, *FAMILIES])}"
        )
    block = build(chosen)
    if is_family and chosen.name in _CATEGORIES:
        places = np.full(block.cells.height, np.nan)
        places[block.cells.row_of_cell] = block.cells.indices
        return RowValues(chosen.name.replace("_", " "), places, category_names(block.names))
    found = RowValues.of_cells(wanted.name, block.cells, block.names, block.absent_is_missing)
    return found._replace(label=wanted.name) if wanted.cohort else found
