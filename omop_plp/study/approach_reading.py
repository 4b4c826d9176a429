"""Reads what an item of a study's `problems` says of the models for its problems."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from omop_plp.study.base import Component, as_list
from omop_plp.study.document import Document, Place
from omop_plp.study.external import ExistingModel, ExternalModel
from omop_plp.study.model_key import ProblemKey
from omop_plp.study.study import OWN_SETTINGS, STEPS, Approach

ITEM_KEYS = (*STEPS, *OWN_SETTINGS, "validate")


@dataclass
class ApproachReader:
    document: Document
    usual: Approach
    read_steps: Callable[[str, Place, Any], list[Component]]

    def fields(self, items_of: Mapping[ProblemKey, Sequence[int]]) -> dict[str, Any]:
        """Return the study's `own_approaches` and `external_models`, given the items that list each problem."""
        items = self.document.content.get("problems", [{}])
        approaches = [self._approach(item, ("problems", index)) for index, item in enumerate(items)]
        models = [self._models(item, ("problems", index, "validate")) for index, item in enumerate(items)]
        own, external = {}, {}
        for key, indices in items_of.items():
            developing = tuple(approach for index in indices if (approach := approaches[index]))
            validated = tuple(model for index in indices for model in models[index])
            self._require_distinct(key, developing, validated)
            if developing != (self.usual,):
                own[key] = developing
            if validated:
                external[key] = validated
        learners = {one.label for approach in (self.usual, *filter(None, approaches)) for one in approach.learners}
        return {"own_approaches": own, "external_models": external, "existing_models": self._existing(learners)}

    def _existing(self, learners: set[str]) -> list[ExistingModel]:
        given, found = self.document.content.get("existing_models", {}), []
        if not isinstance(given, dict) or (given and self.document.is_received):
            raise self.document.fault(("existing_models",), "expected lines of the form 'name: FILE_OR_FOLDER'.")
        for name, entry in given.items():
            place = ("existing_models", name)
            if name in learners:
                raise self.document.fault(place, "a learner has this name too. Give the model another.")
            settings = entry if isinstance(entry, dict) else {"model": entry}
            one = self.document.parse(ExistingModel, settings | {"called": name}, place)
            if not (path := (self.document.folder / one.model).absolute()).exists():
                raise self.document.fault(place, f"there is no file or folder {path}. A path is relative to the study.")
            found.append(one.model_copy(update={"model": path}))
        return found

    def _approach(self, item: dict[str, Any], place: Place) -> Approach | None:
        given = {key: item[key] for key in (*STEPS, *OWN_SETTINGS) if key in item}
        if "validate" in item:
            for key in given:
                raise self.document.fault((*place, key), "an item that validates develops no model. Remove this.")
            return None
        for key, own in given.items():
            if key in STEPS:
                given[key] = self.read_steps(key, (*place, key), own)
            elif key != "seed" and isinstance(own, dict):
                given[key] = getattr(self.usual, key).model_dump() | own
        approach = self.document.parse(Approach, dict(self.usual) | given, place)
        if approach.training.rounding != self.usual.training.rounding:
            raise self.document.fault((*place, "training", "rounding"), "this is for the whole study. Move it there.")
        return approach

    def _models(self, item: dict[str, Any], place: Place) -> list[ExternalModel]:
        if "validate" not in item:
            return []
        if self.document.is_received:
            raise self.document.fault(place, "it needs a folder, which does not travel. Give your own study file.")
        if not item["validate"]:
            raise self.document.fault(place, "it names no model. Write 'validate: {model: FOLDER}'.")
        models = (
            self.document.parse(ExternalModel, one if isinstance(one, dict) else {"model": one}, (*place, index))
            for index, one in enumerate(as_list(item["validate"]))
        )
        return [one.model_copy(update={"model": (self.document.folder / one.model).absolute()}) for one in models]

    def _require_distinct(
        self, key: ProblemKey, approaches: Sequence[Approach], models: Sequence[ExternalModel]
    ) -> None:
        labels = [learner.label for one in approaches for learner in one.learners] + [one.label for one in models]
        ((label, count),) = Counter(labels).most_common(1)
        if count > 1:
            advice = "Remove one, or give one another name with 'called'."
            raise self.document.fault(("problems",), f"the problem '{key}' is listed twice for '{label}'. {advice}")
        if len({(one.seed, one.split) for one in approaches}) > 1:
            advice = "Define its population again under another name, and use that for one of them."
            raise self.document.fault(("problems",), f"the problem '{key}' is given two splits or seeds. {advice}")
