"""Opens the models in a file, a package, a results folder or a folder from R, and finds the study to extract."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp.interop.published.reading import is_yaml, read_published_model
from omop_plp.interop.r_models.reading import is_r_model, read_r_model, refuse_old_form
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.results.folder import Results
from omop_plp.results.sharing.archive import format_of
from omop_plp.results.sharing.package import open_package
from omop_plp.study.cohort import TableCohort
from omop_plp.study.model_key import varying_parts
from omop_plp.study.problem import CohortProblem, Problem, distinct_keys, merged
from omop_plp.study.study import Design, Study
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.mappings import PointsMapping, mapping_for

STATE_THE_PROBLEM = "State its target and outcome, or its table, in its file, or give a study with --study."
_MOST_LISTED = 20
_STAND_IN = TableCohort(table="cohort", id=0)


@dataclass(frozen=True)
class ModelSource:
    """The models at one path."""

    source: str
    study: Study | None  # None if it came without the whole study
    models: dict[str, Callable[[], bytes]]  # by file name
    is_mapped: bool = False


def receive_all(paths: Sequence[Path], mapping: PointsMapping | None) -> list[ModelSource]:
    """Return the models at each path. The mapping is applied to those that are points scores."""
    sources = [receive(path, mapping) for path in paths]
    if mapping is not None and not any(one.is_mapped for one in sources):
        raise InputError(
            "A mapping is for a points score, and no model that was given is one. Leave it out, or "
            "check that its file names each model as its folder is named."
        )
    return sources


def receive(path: Path, mapping: PointsMapping | None = None) -> ModelSource:
    if is_r_model(path):
        stated = mapping_for(path.resolve().name, mapping)
        model = read_r_model(path, stated is not None)
        is_mapped = stated is not None and not model.gives_risks
        read = partial(model_to_bytes, model.with_mapping(stated) if stated and is_mapped else model)
        return ModelSource(str(path), None, {path.name: read}, is_mapped)
    if is_yaml(path):
        model = read_published_model(path)
        return ModelSource(str(path), None, {path.name: partial(model_to_bytes, model)})
    refuse_old_form(path)
    if path.is_dir():
        results = Results(path) if (path / "run.json").exists() else None
        files = results.model_files if results else sorted(path.glob("*.zip"))
        return ModelSource(str(path), results.study if results else None, {one.name: one.read_bytes for one in files})
    if format_of(path) is not None:
        package = open_package(path)
        names = [name for name in package.manifest["files"] if name.startswith("models/")]
        return ModelSource(str(path), package.study(), {Path(one).name: partial(package.read, one) for one in names})
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}. Give a model, a package or a results folder.")
    return ModelSource(str(path), None, {path.name: path.read_bytes})


def one_model(path: Path, name: str | None, mapping: PointsMapping | None) -> Model:
    """Return the model with this file name, whose ending may be left out, or else the only model at the path."""
    models = receive_all([path], mapping)[0].models
    if not models:
        raise InputError(f"{path} holds no model. Give one file of a models folder, or a package with models.")
    chosen = [one for one in models if name in (None, one, one.removesuffix(".zip"))]
    if len(chosen) != 1:
        fault = f"holds {len(models)} models" if name is None else f"has no model '{name}'"
        raise InputError(f"{path} {fault}. {_how_to_pick(list(models), name)}")
    return model_from_bytes(models[chosen[0]](), str(path))


def _how_to_pick(names: list[str], given: str | None) -> str:
    """Return advice that lists the names of models. Those that have the most words of the given name come first."""
    words = set(re.findall(r"[\w-]+", given or ""))
    listed = sorted(names, key=lambda one: -len(words.intersection(one.split("."))))[:_MOST_LISTED]
    if len(names) > len(listed):
        listed.append(f"and {len(names) - len(listed)} more. Give some words of a name to list its matches first.")
    return "\n  ".join(["Pick one with --model NAME, or in Python with load_model(path, NAME):", *listed])


def problems_for(designs: Sequence[Design], own: Study | None, sources: Sequence[str]) -> list[Problem]:
    """Return the problem under which each model is evaluated here.

    A site's `own` study gives the cohorts and the populations, and each model keeps only its covariates. Where the
    models have one target, outcome or population and so has the study, their names need not match.
    """
    problems = [design.problem for design in designs]
    if len({type(one) for one in (*problems, *(own.problems if own else ()))}) > 1:
        raise InputError("Models and studies on a plain table cannot be mixed with those on OMOP. Give one kind.")
    if own:
        varying = {part for some in (problems, own.problems) for part in varying_parts([one.key for one in some])}
        parts = sorted(varying - {"covariate_set"})
        problems = [_own_problem(one, own, parts, source) for one, source in zip(problems, sources, strict=True)]
    return [problem.named(key) for problem, key in zip(problems, distinct_keys(problems), strict=True)]


def _own_problem(theirs: Problem, own: Study, parts: Sequence[str], source: str) -> Problem:
    candidates = own.problems
    for part in parts:
        name = getattr(theirs, part)
        if not (candidates := [one for one in candidates if getattr(one, part) == name]):
            advice = f"Add one of that name to its {part}s."
            raise InputError(f"{source} is for the {part} '{name}', which your study does not define. {advice}")
    return candidates[0].with_covariates_of(theirs)


def runnable(study: Study, problems: Sequence[Problem], own: Study | None, allow_sql: str | None, source: str) -> Study:
    """Return a study of these problems that is ready to be extracted, once the site has agreed to any SQL in it."""
    if own is None:
        if any(one.is_unstated and getattr(one, "outcome_column", "") != "unread" for one in problems):
            raise InputError(f"{source} does not say whom it is for or what it predicts. {STATE_THE_PROBLEM}")
        return load_study(study.of_problems(merged(problems)), allow_sql, source)
    if not own.cohort_problems:
        return own.of_problems(merged(problems))
    # Only the covariates came from elsewhere, so only they are read again and need consent.
    received = [_without_cohorts(one) for one in merged(problems)]
    ready = load_study(study.of_problems(received).without_characteristics(), allow_sql, source).problems
    return own.of_problems([one.with_covariates_of(other) for one, other in zip(merged(problems), ready, strict=True)])


def study_for(model: Model, own: StudyLike | None, allow_sql: str | None) -> Study:
    """Return the study of a model's one problem, ready to be extracted."""
    site_study = None if own is None else load_study(own, allow_sql)
    problems = problems_for([model.design], site_study, ["The model"])
    stored = model.study.without_characteristics()
    return runnable(stored, problems, site_study, allow_sql, "The model").without_characteristics()


def scoring_study(model: Model, own: StudyLike | None, allow_sql: str | None) -> Study:
    """Return the model's study with only the rules that say to whom it applies.

    It keeps the outcome only if an earlier outcome excludes an entry. A site's `own` study gives the cohorts, and those
    rules that it states itself.
    """
    theirs = model.design.problem
    if not isinstance(theirs, CohortProblem):
        unread = model.design.model_copy(update={"problem": theirs.model_copy(update={"outcome_column": "unread"})})
        study = study_for(replace(model, design=unread), own, allow_sql)
        return study.of_problems([study.problems[0].model_copy(update={"outcome_column": "unread"})])
    # What is not read needs no consent.
    read = theirs.outcome_cohort if theirs.rules.exclude_prior_outcome else _STAND_IN
    design = model.design.model_copy(
        update={"problem": theirs.model_copy(update={"outcome_cohort": read, "survival": None})}
    )
    if own is not None and not theirs.rules.exclude_prior_outcome:
        own = _with_one_outcome_unless_read(load_study(own, allow_sql))
    study = study_for(replace(model, design=design), own, allow_sql)
    (asked,) = study.cohort_problems
    rules = theirs.rules.model_copy(update=asked.rules.model_dump(exclude_unset=True))
    changes = {
        "entries": theirs.entries.model_copy(update=asked.entries.model_dump(exclude_unset=True)),
        "rules": rules,
        "outcome_cohort": asked.outcome_cohort if rules.exclude_prior_outcome else None,
        "survival": None,
    }
    return study.of_problems([asked.model_copy(update=changes).for_everyone()])


def _with_one_outcome_unless_read(own: Study) -> Study:
    """Return the study with only its first outcome, which stands in for any, unless it excludes by an earlier one."""
    if any(one.rules.model_dump(exclude_unset=True).get("exclude_prior_outcome") for one in own.cohort_problems):
        return own
    return own.of_problems([one for one in own.problems if one.outcome == own.problems[0].outcome])


def _without_cohorts(problem: Problem) -> Problem:
    return problem.model_copy(update={"target_cohort": _STAND_IN, "outcome_cohort": _STAND_IN, "survival": None})
