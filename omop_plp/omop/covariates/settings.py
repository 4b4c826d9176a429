"""The items of a study's covariates that name a family, a preset or a filter."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from omop_plp._utils.errors import InputError
from omop_plp.omop.covariates.blocks import Block
from omop_plp.omop.covariates.demographics import CareSite
from omop_plp.omop.covariates.families import (
    ANY_TIME,
    AT_INDEX,
    FAMILIES,
    LONG,
    MEDIUM,
    OVERLAPPING,
    PRESETS,
    SHORT,
    Family,
)
from omop_plp.omop.covariates.source import ConceptFilter, Request, Source
from omop_plp.omop.covariates.sql_source import SqlSource
from omop_plp.study.base import Component, Day, LookBack
from omop_plp.study.cohort import Ids

USUAL_STARTS = {LONG: -365, MEDIUM: -180, SHORT: -30}
# The family and the kind of window that each analysis id stands for.
ANALYSES = {number: (name, term) for name, family in FAMILIES.items() for term, number in family.analyses.items()}


class Covariates(Component):
    """An item of a study's covariates that gives columns of the matrix."""

    window: LookBack | None = None

    def build(self, source: Source) -> Block:
        """Return this item's columns of the matrix."""
        raise NotImplementedError

    def gives_any(self, covariate_ids: Collection[int]) -> bool:
        """Return whether any of these ids may come from this item."""
        return True

    def cells_sql(self, source: SqlSource) -> str:
        """Return a query for the same cells as `row_id`, `covariate_id` and `amount`, or refuse if there is none."""
        raise InputError(f"The covariates '{self.label}' cannot be written as SQL. Use the model through 'predict'.")

    @property
    def window_label(self) -> str:
        return f" [{'any' if self.window[0] is None else self.window[0]}, {self.window[1]}]" if self.window else ""

    def as_entry(self) -> dict[str, Any]:
        """Return the definition that a model compares with its data's. It omits defaults, as releases add settings."""
        return {self.name: self.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)}


class Selection(ConceptFilter):
    """Which covariates to keep, by concept or by id."""

    covariate_ids: Ids = Field((), description="If given, the only covariates to keep.")


class Filter(Component, Selection):
    """A selection that applies to every family in the list."""

    def narrow(self, chosen: "CovariateSet") -> "CovariateSet":
        """Return `chosen` with this filter added to its own."""
        keys = Selection.model_fields if chosen.family.has_concepts else ["covariate_ids"]
        if clash := [
            key for key in keys if not key.startswith("exclude") and getattr(self, key) and getattr(chosen, key)
        ]:
            raise ValueError(f"'{chosen.label}' and 'filter' both give '{clash[0]}'. Keep it in one of them")
        return chosen.model_copy(update={key: getattr(chosen, key) + getattr(self, key) for key in keys})


class CovariateSet(Covariates, Selection):
    """One family in one window."""

    shorthand: ClassVar[str | None] = "window"

    analysis_id: int | None = Field(None, ge=1, le=999)

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> Sequence[Component]:
        family = FAMILIES[name]
        is_score = list(family.analyses) == [ANY_TIME]
        if AT_INDEX not in family.analyses:
            options = {**options, "window": options.get("window") or (None if is_score else -365, 0)}
        elif options.get("window") is not None:
            raise ValueError(f"'{name}' has no window. Write its name alone")
        chosen = cls.model_validate({**options, "name": name})
        if is_score and chosen.window and chosen.window[0] is not None:
            raise ValueError(f"a score counts all earlier conditions. Write its window as [any, {chosen.window[1]}]")
        if not family.has_concepts and chosen.concepts != ConceptFilter():
            raise ValueError(f"'{name}' has no concepts to include or exclude. Remove that setting")
        if (owner := ANALYSES.get(chosen.analysis_id or 0, (name,))[0]) != name:
            raise ValueError(f"analysis_id {chosen.analysis_id} belongs to '{owner}'. Give an unused one, such as 150")
        return [chosen]

    @property
    def label(self) -> str:
        return self.name + self.window_label

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def concepts(self) -> ConceptFilter:
        return ConceptFilter(**{key: getattr(self, key) for key in ConceptFilter.model_fields})

    @property
    def usual_term(self) -> str | None:
        """FeatureExtraction's term for this window, or None if it is not one of the usual windows."""
        if self.window is None:
            return AT_INDEX
        start, end = self.window
        if start == end and OVERLAPPING in self.family.analyses:
            return OVERLAPPING
        return ANY_TIME if start is None else next((term for term, day in USUAL_STARTS.items() if day == start), None)

    @property
    def request(self) -> Request:
        assert self.analysis_id is not None
        term = ANALYSES.get(self.analysis_id, ("", "Custom"))[1]
        return Request(self.analysis_id, self.window or (None, 0), term, self.concepts)

    def build(self, source: Source) -> Block:
        block = self.family.builder.block(source, self.request)
        if self.family.uses_the_future:
            source.db.note(f"'{self.name}' is not known on the index date, so a model that uses it cannot be deployed.")
        return block.only(self.covariate_ids) if self.covariate_ids else block

    def gives_any(self, covariate_ids: Collection[int]) -> bool:
        return any(covariate_id % 1000 == self.analysis_id for covariate_id in covariate_ids)

    def cells_sql(self, source: SqlSource) -> str:
        if (cells := self.family.builder.sql(source, self.request)) is None:
            return super().cells_sql(source)
        covariate_id = f"CAST(k.covariate_key AS BIGINT) * 1000 + {self.analysis_id}"
        return f"SELECT k.row_id, {covariate_id}, CAST(k.amount AS FLOAT) FROM ({cells}) k"


class CareSiteSet(CovariateSet):
    """The family `care_site`."""

    skip_unknown: bool = Field(False, description="Pass over stays without a site, which FeatureExtraction does not.")

    @property
    def family(self) -> Family:
        return replace(FAMILIES[self.name], builder=CareSite(self.skip_unknown))


class Preset(Component, Selection):
    """A name that stands for several families in their usual windows."""

    end_day: Day = Field(0, ge=max(USUAL_STARTS.values()))

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> Sequence[Component]:
        preset = cls.model_validate({**options, "name": name})
        selection = Filter(name="filter", **{key: getattr(preset, key) for key in Selection.model_fields})
        starts = {**USUAL_STARTS, ANY_TIME: None, OVERLAPPING: preset.end_day}
        chosen = []
        for number in PRESETS[name]:
            family, term = ANALYSES[number]
            window = None if term == AT_INDEX else (starts[term], preset.end_day)
            chosen.append(selection.narrow(CovariateSet(name=family, window=window, analysis_id=number)))
        return chosen
