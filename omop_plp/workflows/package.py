"""Packs a study and its models for other sites."""

import os
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike, require_ending, require_replaceable
from omop_plp._utils.rounding import checked_minimum
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_to_bytes
from omop_plp.results.folder import Results
from omop_plp.results.sharing.package import Packed, write_package
from omop_plp.study.model_key import described, varying_parts
from omop_plp.study.published import DEVELOPED_ON
from omop_plp.study.study import Study
from omop_plp.workflows.gathering import Source

if TYPE_CHECKING:
    from omop_plp.workflows.load_study import StudyLike


def package(
    source: "Source | StudyLike", to: PathLike, *, min_cell_count: int | None = None, approve: Collection[str] = ()
) -> Packed:
    """Pack a study, its cohort definitions and its models for other sites.

    A model that rests on too few people or has exact parameters is withheld. No model is changed.

    Parameters
    ----------
    source : Results, path, Study or dict
        A results folder, a published model's file, or a study to send with only its existing models.
    to : path
        The zip file to write.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.
    approve : list of str, optional
        The file names of models to send although they would be withheld.

    Returns
    -------
    Packed
        It has the package's `path`, the file names of its `models`, and the reason for each model that was `withheld`.

    Examples
    --------
    >>> plp.package("results", "north-models.zip").models
    ['north.nausea.lasso.none.zip']
    """
    require_ending(Path(to), (".zip", ""), "Give FILE.zip.")
    require_replaceable(Path(to), [source])
    if isinstance(source, Results) or (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
        results = source if isinstance(source, Results) else Results(source)
        models = results.model_files
        unsaved = [described(row) for row in results.records("models") if not row["file"] and row["seconds"]]
        return write_package(results.study, models, Path(to), results.minimum(min_cell_count), approve, unsaved)
    study, in_memory = _study_and_models(source)
    varying = varying_parts([one.key for one in study.problems])
    with TemporaryDirectory() as folder:
        models = [Path(folder, model.key.file_name(varying)) for model in in_memory]
        for file, model in zip(models, in_memory, strict=True):
            file.write_bytes(model_to_bytes(model))
        return write_package(study, models, Path(to), checked_minimum(min_cell_count), approve)


def _study_and_models(source: "Source | StudyLike") -> tuple[Study, list[Model]]:
    """Return a published model with its own study, or a study with its existing models."""
    from omop_plp.interop.published.reading import is_published_model
    from omop_plp.workflows.existing import with_existing
    from omop_plp.workflows.load_model import load_model
    from omop_plp.workflows.load_study import load_study

    assert not isinstance(source, Results)
    if isinstance(source, str | os.PathLike) and is_published_model(Path(source)):
        model = load_model(source)
        return model.study.model_copy(update={"name": model.key.learner}), [model]
    if (study := load_study(source)).external_models:
        raise InputError(
            "A package cannot hold models from R that a study validates. Send their folders with the study."
        )
    return study, [one.named(DEVELOPED_ON) for one in with_existing(study)[1]]
