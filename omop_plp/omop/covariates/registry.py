"""What a study's list of covariates may hold, and the analysis id that each family ends up with."""

from omop_plp.omop.covariates.custom import CohortCovariate, Custom, FunctionCovariates, SqlCovariates
from omop_plp.omop.covariates.families import FAMILIES, PRESETS
from omop_plp.omop.covariates.settings import USUAL_STARTS, CareSiteSet, Covariates, CovariateSet, Filter, Preset
from omop_plp.omop.covariates.terms import TermCovariate
from omop_plp.study.base import Component, Registry


def _settle(lists: list[list[Component]]) -> list[list[Covariates]]:
    """Return each covariate set in an order that does not depend on how it was listed.

    A model's columns then ascend in any data.
    """
    families = _with_analysis_ids([_filtered(items) for items in lists])
    custom = [sorted((one for one in items if isinstance(one, Custom)), key=lambda one: one.label) for items in lists]
    if not all(own or other for own, other in zip(families, custom, strict=True)):
        raise ValueError("there is only a filter. Add the covariates that it filters")
    return [[*own, *other] for own, other in zip(families, custom, strict=True)]


def _filtered(items: list[Component]) -> list[CovariateSet]:
    families = [item for item in items if isinstance(item, CovariateSet)]
    for selection in (item for item in items if isinstance(item, Filter)):
        families = list(map(selection.narrow, families))
    return families


def _with_analysis_ids(lists: list[list[CovariateSet]]) -> list[list[CovariateSet]]:
    """Give a usual window FeatureExtraction's id, and any other an id of its family that no other window has."""
    in_study: dict[int, CovariateSet] = {}
    in_list: list[dict[int, CovariateSet]] = [{} for _ in lists]
    every = [(chosen, own) for items, own in zip(lists, in_list, strict=True) for chosen in items]
    for chosen, own in sorted(
        every, key=lambda pair: (pair[0].analysis_id is None, pair[0].usual_term is None, pair[0].label)
    ):
        analyses, stated = chosen.family.analyses, chosen.analysis_id
        terms = (term for term in (chosen.usual_term, *USUAL_STARTS) if term is not None and term in analyses)
        wanted = [stated] if stated else [analyses[term] for term in terms]
        free = [one for one in wanted if one not in own and (stated or in_study.get(one, chosen).label == chosen.label)]
        if not free:
            raise ValueError(
                f"'{chosen.label}' and '{in_study[wanted[0]].label}' would share covariate ids. "
                "Give one an unused 'analysis_id' from 1 to 999"
            )
        own[free[0]] = in_study[free[0]] = chosen.model_copy(update={"analysis_id": free[0]})
    return [[own[analysis_id] for analysis_id in sorted(own)] for own in in_list]


REGISTRY = Registry(
    kinds={
        **dict.fromkeys(FAMILIES, CovariateSet),
        "care_site": CareSiteSet,
        "term": TermCovariate,
        **dict.fromkeys(PRESETS, Preset),
        **{"filter": Filter, "cohort": CohortCovariate, "sql": SqlCovariates, "function": FunctionCovariates},
    },
    default=["gender", "age_group", "condition_occurrence", "drug_group_era"],
    settle=_settle,
)
