"""Opens a stored model."""

from pathlib import Path

from omop_plp._utils.files import PathLike
from omop_plp.models.model import Model
from omop_plp.workflows import receiving

ModelLike = Model | PathLike


def load_model(path: PathLike, name: str | None = None, *, mapping: receiving.PointsMapping | None = None) -> Model:
    """Open a stored model. No code or SQL in it is run.

    Parameters
    ----------
    path : path
        A model's file, a results folder, a package, or a PatientLevelPrediction model folder.
    name : str, optional
        The file name of the model, if `path` holds several.
    mapping : (float, float), optional
        The intercept and the slope that turn a points score into log-odds.

    Returns
    -------
    Model
        The model, with its own cohort, population and covariate definitions.

    Examples
    --------
    >>> plp.load_model("results", "north.nausea.lasso.none.zip").key.outcome
    'nausea'
    """
    return receiving.one_model(Path(path), name, mapping)


def as_model(model: ModelLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)
