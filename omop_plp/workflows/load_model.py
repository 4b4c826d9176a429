"""Opens a stored model."""

from pathlib import Path
from typing import TYPE_CHECKING

from omop_plp._utils.files import PathLike
from omop_plp.models.model import Model
from omop_plp.workflows import receiving

if TYPE_CHECKING:
    pass


ModelLike = Model | PathLike


def load_model(path: PathLike, name: str | None = None, *, mapping: receiving.PointsMapping | None = None) -> Model:
    """A file of a `models/` folder, the model `name` of a package, or a PatientLevelPrediction folder.

    `mapping` turns a points score into risks: log-odds = mapping[0] + mapping[1] * points.
    """
    return receiving.one_model(Path(path), name, mapping)


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)
