"""Finds the folders of the models that a specification validates."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp.interop.r_models.fields import Unsupported, items_of
from omop_plp.interop.r_models.reading import is_r_model


class ModelFolders:
    """A specification gives paths on its author's machine, or in an R package. Their ends are sought in one folder."""

    def __init__(self, validations: Sequence[Any], given: Path | None, specification: Path) -> None:
        if given and not given.is_dir():
            raise InputError(f"There is no folder {given}. Give the folder that holds the study's models.")
        self._folders = [given] if given else [specification.parent, specification.parent / "models"]
        self._paths = {_path(model) for design in validations for model in self.listed_in(design)} - {()}

    def listed_in(self, design: dict[str, Any]) -> list[Any]:
        """Return a design's models. The module's first releases listed none, and validated all that they were given."""
        if listed := items_of(design.get("plpModelList") or design.get("modelLocationList")):
            return listed
        return [one.name for one in sorted(self._folders[-1].glob("*")) if is_r_model(one)] or [None]

    def name(self, model: Any) -> str:
        return "/".join(self._distinct_end(_path(model))) or "model"

    def find(self, model: Any) -> Path:
        if isinstance(model, dict) and "modelDesign" in model:
            raise Unsupported("its model is written into the file. Save it from R with savePlpModel, and validate that")
        path = _path(model)
        starts = range(len(path) - len(self._distinct_end(path)) + 1) if path else ()
        for found in (folder.joinpath(*path[start:]) for start in starts for folder in self._folders):
            if is_r_model(found):
                return found
        raise Unsupported(
            f"there is no model {self.name(model)!r} in {self._folders[-1]}. Give the folder that holds the study's "
            "models as --models DIR, or in Python as load_study(..., models=DIR)"
        )

    def _distinct_end(self, path: tuple[str, ...]) -> tuple[str, ...]:
        """Return the shortest end of a path that no other model's path has."""
        ends = (path[-length:] for length in range(1, len(path)))
        return next((end for end in ends if sum(other[-len(end) :] == end for other in self._paths) == 1), path)


def _path(model: Any) -> tuple[str, ...]:
    """Return the steps of a model's path, without any that could lead out of the folder."""
    written = f"{model.get('package', '')}/{model.get('modelFolder', '')}" if isinstance(model, dict) else model or ""
    return tuple(step for step in re.split(r"[/\\:]", written) if step.strip(".") and step.isprintable())
