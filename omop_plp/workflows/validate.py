"""Evaluates models that were developed elsewhere."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.omop.database.site import Location
from omop_plp.results.folder import Results
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.cohort import TableCohort
from omop_plp.study.comparison import differing_part, first_difference
from omop_plp.study.external import Update
from omop_plp.study.problem import CohortProblem, Problem, TableProblem
from omop_plp.study.study import Design, Study, joined_names
from omop_plp.workflows import receiving
from omop_plp.workflows.arguments import checked_jobs, named_sites
from omop_plp.workflows.existing import covariates_for, reading_also
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.mappings import PointsMapping
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.validation import ReceivedModel, validate_models

log = logging.getLogger(__name__)


def validate(
    models: PathLike | Sequence[PathLike],
    databases: Mapping[str, Location],
    out: PathLike,
    *,
    study: StudyLike | None = None,
    update: Update | None = None,
    mapping: PointsMapping | None = None,
    allow_sql: str | None = None,
    jobs: int | None = None,
    report: bool = True,
    keep_predictions: bool | None = None,
    quiet: bool = False,
) -> Results:
    """Evaluate models that were developed elsewhere on each database.

    The models may have different designs. Rows that a model was developed or updated on are left out, whatever the
    database is called.

    Parameters
    ----------
    models : path or list of path
        Packages, models' files, published models' YAML files, results folders or folders from R.
    databases : dict
        The location of each database, by the name that the results give it. `extract` lists the kinds of location.
    out : path
        The folder to write to.
    study : path, dict or Study, optional
        A study whose cohorts and population replace those that came with the model.
    update : {"intercept", "slope", "refit"}, optional
        Also update each model here, save the result in `models/`, and evaluate it in the table `updates`. With `slope`,
        the intercept changes too. `refit` fits a penalised change to a linear model's coefficients, and can bring in
        covariates that the model lacks.
    mapping : (float, float), dict or path, optional
        How a points score becomes a risk: the intercept and the slope of its log-odds, a dictionary such as
        `{"table": {0: 0.004, 1: 0.009}}`, or a YAML file with one of those under each model's name.
    allow_sql : str, optional
        The code by which you agree to run SQL that came in a package or a model. The error that shows the SQL gives it.
    jobs : int, optional
        The number of cores to use. By default all are used.
    report : bool, default True
        Whether to write `report-local.html`, which is exact, and `report.html`, which may be shared.
    keep_predictions : bool, optional
        Whether to keep each row's held-out predictions for `Results.predictions`. They are patient data, and lie in
        the folder's `.store`. By default they are kept unless they would take more than 500 MB.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Results
        The finished folder.

    Examples
    --------
    >>> results = plp.validate("results", {"south": "south.duckdb"}, "validated", report=False)
    >>> results.metrics[["developed_on", "evaluated_on", "split"]].drop_duplicates()
      developed_on evaluated_on     split
    0        north        south  external
    """
    if update not in (None, *get_args(Update)):
        raise InputError(f"There is no update '{update}'. Choose from: {', '.join(get_args(Update))}.")
    cores, sites = checked_jobs(jobs), named_sites(databases)
    paths = [models] if isinstance(models, str | os.PathLike) else models
    sources = receiving.receive_all(list(map(Path, paths)), mapping)
    origins = [RowIndex(Path(path)) for path in paths]
    readers = [
        (f"{name} in {one.source}" if one.study else one.source, read, origin)
        for one, origin in zip(sources, origins, strict=True)
        for name, read in one.models.items()
    ]
    if not readers:
        raise InputError("There is no model to validate. To develop models from a package's study, give it to 'run'.")
    received = Cores(cores).map(lambda reader: ReceivedModel.of(*reader), readers)
    own, names = None if study is None else load_study(study, allow_sql), [name for name, *_ in readers]
    studies = [one.study for one in sources for _ in one.models]
    problems = receiving.problems_for(_evaluated_designs(received, studies), own, names)
    received = [
        replace(one, problem=problem.key, updates=(update,) if update else ())
        for one, problem in zip(received, problems, strict=True)
    ]
    if len({one.key for one in received}) < len(received):
        raise InputError("Two models have the same site, problem, learner and sampler. Validate them separately.")
    whole = _whole_study([one.study for one in sources if one.study], problems) if own is None else None
    title = joined_names(one.design.study_name for one in received)
    stored = whole or received[0].design.as_study().model_copy(update={"name": title})
    loaded = receiving.runnable(stored, [*(whole.problems if whole else ()), *problems], own, allow_sql, names[0])
    loaded = reading_also(
        loaded,
        [
            (problem, covariates_for(one.design, problem, loaded, allow_sql, name))
            for one, problem, name in zip(received, problems, names, strict=True)
            if one.row["existing_from"]
        ],
    )
    if update == "refit":
        loaded = _with_local_columns(loaded, [own] if own else [one.study for one in sources if one.study])
    if any(BuiltFrom.of(one.key.developed_on).way != "site" for one in received) and not loaded.cohort_problems:
        loaded = loaded.of_problems([one.model_copy(update={"may_lack_predictors": True}) for one in loaded.problems])
    with narrating(quiet) as narrator:
        if own is None and (stored_cohorts := _stored_cohorts(problems)):
            log.info(f"The models read {stored_cohorts}. If those are not their cohorts here, give yours with --study.")
        return validate_models(
            loaded, bool(whole), received, sites, Path(out), cores, report, narrator, keep_predictions
        )


def _evaluated_designs(received: Sequence[ReceivedModel], studies: Sequence[Study | None]) -> list[Design]:
    """Return each model's design. An existing model that came with a study is evaluated under that study's problem."""
    given = list(zip(received, studies, strict=True))
    hosts = {
        (id(study), one.key): one
        for study in {id(one): one for one in studies}.values()
        if study
        for one in study.problems
    }
    hosts |= {
        (id(study), one.problem): one.design.problem for one, study in given if study and not one.row["existing_from"]
    }
    return [
        one.design.model_copy(update={"problem": hosts.get((id(study), one.problem), one.design.problem)})
        if one.row["existing_from"]
        else one.design
        for one, study in given
    ]


def _with_local_columns(study: Study, stating: Sequence[Study]) -> Study:
    """Return the study so that a table is read as for development, and not only for the columns that its models read.

    On OMOP, a model's covariate families already give every covariate that they find here.
    """
    problems = [one for each in stating for one in each.problems if isinstance(one, TableProblem)]
    listed = {name: kind for one in problems for name, kind in (one.predictors or {}).items()}

    def widened(problem: Problem) -> Problem:
        if not isinstance(problem, TableProblem):
            return problem
        if listed:
            return problem.reading(listed | (problem.predictors or {}))
        return problem.model_copy(update={"reads_other_columns": True})

    return study.of_problems(list(map(widened, study.problems)))


def _stored_cohorts(problems: Sequence[Problem]) -> str:
    """Return the targets and outcomes that are known only by an id, which may mean something else at this site."""
    on_omop = [one for one in problems if isinstance(one, CohortProblem)]
    cohorts = [cohort for one in on_omop for cohort in (one.target_cohort, one.outcome_cohort)]
    named = (f"id {one.id} of '{one.table}'" for one in cohorts if isinstance(one, TableCohort))
    return ", ".join(dict.fromkeys(named))


def _whole_study(studies: Sequence[Study], problems: Sequence[Problem]) -> Study | None:
    """Return the study that the models came with, if there is one and it has all of their problems."""
    if not studies or any(first_difference(studies[0], other) for other in studies[1:]):
        return None
    known = {one.key: one for one in studies[0].problems}
    return studies[0] if all(one.key in known and not differing_part(one, known[one.key]) for one in problems) else None
