"""What a study's list of covariates may hold, and the analysis id that each family ends up with."""

from omop_plp.omop.covariates.custom import CohortCovariate, Custom, FunctionCovariates, SqlCovariates
from omop_plp.omop.covariates.families import FAMILIES, PRESETS
from omop_plp.omop.covariates.settings import USUAL_STARTS, Covariates, CovariateSet, Filter, Preset
from omop_plp.study.base import Component, Registry


def _settle(items: list[Component]) -> list[Covariates]:
    """In an order that does not depend on how they were listed, so that a model's columns ascend in any data."""
    sets = [item for item in items if isinstance(item, CovariateSet)]
    for selection in (item for item in items if isinstance(item, Filter)):
        sets = list(map(selection.narrow, sets))
    custom = sorted((item for item in items if isinstance(item, Custom)), key=lambda item: item.label)
    if not (sets or custom):
        raise ValueError("there is only a filter. Add the covariates that it filters")
    return [*_assign_analysis_ids(sets), *custom]


def _assign_analysis_ids(sets: list[CovariateSet]) -> list[CovariateSet]:
    """FeatureExtraction's id where the window is one of its usual ones, otherwise a free id of the family."""
    owners: dict[int, CovariateSet] = {}
    for chosen in sorted(sets, key=lambda item: (item.analysis_id is None, item.usual_term is None, item.label)):
        analyses = chosen.family.analyses
        wanted = [
            analyses[term] for term in (chosen.usual_term, *USUAL_STARTS) if term is not None and term in analyses
        ]
        wanted = [chosen.analysis_id] if chosen.analysis_id else wanted
        if not (free := [candidate for candidate in wanted if candidate not in owners]):
            raise ValueError(
                f"'{chosen.label}' and '{owners[wanted[0]].label}' would share covariate ids. "
                "Give one an unused 'analysis_id' from 1 to 999"
            )
        owners[free[0]] = chosen.model_copy(update={"analysis_id": free[0]})
    return [owners[analysis_id] for analysis_id in sorted(owners)]


REGISTRY = Registry(
    kinds={
        **dict.fromkeys(FAMILIES, CovariateSet),
        **dict.fromkeys(PRESETS, Preset),
        **{"filter": Filter, "cohort": CohortCovariate, "sql": SqlCovariates, "function": FunctionCovariates},
    },
    default=["gender", "age_group", "condition_occurrence", "drug_group_era"],
    settle=_settle,
)
