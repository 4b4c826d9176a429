"""Evaluates models that were developed elsewhere."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.models.calibration.updating import Update
from omop_plp.omop.database.site import Location
from omop_plp.results.folder import Results
from omop_plp.study.comparison import differing_part, first_difference
from omop_plp.study.problem import Problem
from omop_plp.study.study import Study
from omop_plp.workflows import receiving
from omop_plp.workflows.arguments import checked_jobs, named_sites
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.validation import ReceivedModel, validate_models


def validate(
    models: PathLike | Sequence[PathLike],
    databases: Mapping[str, Location],
    out: PathLike,
    *,
    study: StudyLike | None = None,
    update: Update | None = None,
    mapping: receiving.PointsMapping | None = None,
    allow_sql: str | None = None,
    jobs: int | None = None,
    report: bool = True,
    quiet: bool = False,
) -> Results:
    """Evaluate packages, models, results folders or folders from R on each database.

    `study` gives this site's own cohorts and population. `update` also recalibrates each model here.
    Rows that a model was developed or updated on are left out, whatever the database is called.
    """
    if update not in (None, "intercept", "slope"):
        raise InputError(f"There is no update '{update}'. Choose from: intercept, slope.")
    cores, sites = checked_jobs(jobs), named_sites(databases)
    paths = [models] if isinstance(models, str | os.PathLike) else models
    deliveries = [receiving.receive(Path(path), mapping) for path in paths]
    origins = [RowIndex(Path(path)) for path in paths]
    readers = [
        (f"{name} in {one.source}" if one.study else one.source, read, origin)
        for one, origin in zip(deliveries, origins, strict=True)
        for name, read in one.models.items()
    ]
    if not readers:
        raise InputError("There is no model to validate. To develop models from a package's study, give it to 'run'.")
    received = Cores(cores).map(lambda reader: ReceivedModel.of(*reader), readers)
    own, source = None if study is None else load_study(study, allow_sql), readers[0][0]
    problems = receiving.problems_for([one.design for one in received], own, source)
    received = [replace(one, problem=problem.key) for one, problem in zip(received, problems, strict=True)]
    if len({one.key for one in received}) < len(received):
        raise InputError("Two models have the same site, problem and recipe. Give each model once.")
    whole = _whole_study([one.study for one in deliveries if one.study], problems) if own is None else None
    stored = whole or received[0].design.as_study()
    loaded = receiving.runnable(stored, [*(whole.problems if whole else ()), *problems], own, allow_sql, source)
    with narrating(quiet) as narrator:
        return validate_models(loaded, bool(whole), received, sites, Path(out), cores, update, report, narrator)


def _whole_study(studies: Sequence[Study], problems: Sequence[Problem]) -> Study | None:
    """Return the study that the models came with, if there is one and it has all of their problems."""
    if not studies or any(first_difference(studies[0], other) for other in studies[1:]):
        return None
    known = {one.key: one for one in studies[0].problems}
    return studies[0] if all(one.key in known and not differing_part(one, known[one.key]) for one in problems) else None
