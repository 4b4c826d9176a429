"""Opens a stored model."""

from pathlib import Path

from omop_plp._utils.files import PathLike
from omop_plp.models.model import Model
from omop_plp.workflows import receiving
from omop_plp.workflows.mappings import PointsMapping

ModelLike = Model | PathLike


def load_model(path: PathLike, name: str | None = None, *, mapping: PointsMapping | None = None) -> Model:
    """Open a stored model. No code or SQL in it is run.

    Parameters
    ----------
    path : path
        A model's file, a published model's YAML file, a results folder, a package, or a folder from R.
    name : str, optional
        The file name of the model, if `path` holds several.
    mapping : (float, float), dict or path, optional
        How a points score becomes a risk: the intercept and the slope of its log-odds, a dictionary such as
        `{"table": {0: 0.004, 1: 0.009}}`, or a YAML file with one of those under each model's name.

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
