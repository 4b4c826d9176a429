"""Picks one of the models of a results folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes
from omop_plp.results.predictions import matching
from omop_plp.study.model_key import MODEL, ModelKey


def picked_model(
    folder: Path, listed: Sequence[Mapping[str, str]], unsaved: Mapping[ModelKey, Model], where: Mapping[str, str]
) -> Model:
    """Return the only model whose key has these parts. `listed` is the folder's table of models."""
    keys = [ModelKey.of(row) for row in listed]
    first, *others = matching([key._asdict() for key in keys], where, "model")
    if others:
        parts = [part for part in MODEL if any(listed[one][part] != listed[first][part] for one in others)]
        example = ", ".join(f"{part}={listed[first][part]!r}" for part in parts)
        raise InputError(f"{len(others) + 1} models match. Pick one, as in {example}.")
    if (key := keys[first]) in unsaved:
        return replace(unsaved[key], key=key)
    if not (listed[first]["file"] and (file := folder / listed[first]["file"]).is_file()):
        raise InputError(
            f"The model '{key}' has no file in {folder}. Your own estimator is never saved, so take it from "
            "the results that 'run' returns. Open any other model from where it was developed."
        )
    return model_from_bytes(file.read_bytes(), str(file))
