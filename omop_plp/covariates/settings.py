"""A study's covariates: a family, a window, and the analysis id that ends each covariate's id."""

from typing import Any, ClassVar, Self

from pydantic import Field

from omop_plp.covariates.families import ANY_TIME, AT_INDEX, FAMILIES, LONG, MEDIUM, OVERLAPPING, SHORT, Family
from omop_plp.covariates.source import Request
from omop_plp.study.base import Component, LookBack, Menu

_USUAL_STARTS = {LONG: -365, MEDIUM: -180, SHORT: -30}


class CovariateSet(Component):
    shorthand: ClassVar[str | None] = "window"

    window: LookBack | None = None
    analysis_id: int | None = Field(None, ge=1, le=999)

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> list[Self]:
        if AT_INDEX not in FAMILIES[name].analyses:
            options = {**options, "window": options.get("window") or (-365, 0)}
        elif options.get("window") is not None:
            raise ValueError(f"'{name}' has no window. Write its name alone")
        return super().from_entry(name, options)

    @property
    def label(self) -> str:
        if self.window is None:
            return self.name
        return f"{self.name} [{'any' if self.window[0] is None else self.window[0]}, {self.window[1]}]"

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def request(self) -> Request:
        assert self.analysis_id is not None
        terms = {analysis_id: term for term, analysis_id in self.family.analyses.items()}
        return Request(self.analysis_id, self.window or (None, 0), terms.get(self.analysis_id, "Custom"))

    @property
    def usual_term(self) -> str | None:
        if self.window is None:
            return AT_INDEX
        start, end = self.window
        if start == end and OVERLAPPING in self.family.analyses:
            return OVERLAPPING
        return {None: ANY_TIME, **{day: term for term, day in _USUAL_STARTS.items()}}.get(start)


def _assign_analysis_ids(sets: list[CovariateSet]) -> list[CovariateSet]:
    """FeatureExtraction's id where the window is one of its usual ones, otherwise a free id of the family."""
    owners: dict[int, CovariateSet] = {}
    for chosen in sorted(sets, key=lambda item: (item.analysis_id is None, item.usual_term is None, item.label)):
        analyses = chosen.family.analyses
        wanted = [analyses[term] for term in (chosen.usual_term, *_USUAL_STARTS) if term in analyses]
        free = [
            candidate
            for candidate in ([chosen.analysis_id] if chosen.analysis_id else wanted)
            if candidate not in owners
        ]
        if not free:
            rival = owners.get(chosen.analysis_id or wanted[0])
            raise ValueError(
                f"'{chosen.label}' and '{rival and rival.label}' would share covariate ids. "
                "Give one an unused 'analysis_id' from 1 to 999"
            )
        owners[free[0]] = chosen.model_copy(update={"analysis_id": free[0]})
    return [owners[analysis_id] for analysis_id in sorted(owners)]


MENU = Menu(
    kinds=dict.fromkeys(FAMILIES, CovariateSet),
    default=["gender", "age_group", "condition_occurrence", "drug_group_era"],
    settle=_assign_analysis_ids,
)
