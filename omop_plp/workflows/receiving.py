"""Models as users name them: a file, a package, a results folder or a folder from R."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError, suggest
from omop_plp.interop.r_reading import is_r_model, read_r_model, refuse_old_form
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes, model_header, model_to_bytes
from omop_plp.results.folder import Results
from omop_plp.results.sharing.archive import format_of
from omop_plp.results.sharing.package import open_package
from omop_plp.study.comparison import first_difference
from omop_plp.study.document import Received
from omop_plp.study.settings import CohortStudy, Entries, Study, TableStudy
from omop_plp.workflows.load_study import StudyLike, load_study, read_received

# From a points score to log-odds: (intercept, slope).
PointsMapping = tuple[float, float]

_STAND_IN: dict[str, Any] = {"target": {"table": "cohort", "id": 0}, "outcomes": {"any": {"table": "cohort", "id": 0}}}


@dataclass(frozen=True)
class Delivery:
    source: str
    study: dict[str, Any] | None  # None if it came without the whole study
    models: dict[str, Callable[[], bytes]]  # by file name


def receive(path: Path, mapping: PointsMapping | None = None) -> Delivery:
    if is_r_model(path):
        model = read_r_model(path, lambda study: read_received(study, str(path)).resolved())
        if mapping is None or not model.gives_risks:
            return Delivery(str(path), None, {path.name: partial(model_to_bytes, _mapped(model, mapping))})
    refuse_old_form(path)
    if mapping is not None:
        raise InputError(f"A mapping is for a points score from R, and {path} is none. Leave it out.")
    if path.is_dir():
        is_results = (path / "run.json").exists()
        files = sorted((path / "models" if is_results else path).glob("*.zip"))
        return Delivery(
            str(path), Results(path).study if is_results else None, {file.name: file.read_bytes for file in files}
        )
    if format_of(path) is not None:
        package = open_package(path)
        names = [name for name in package.manifest["files"] if name.startswith("models/")]
        return Delivery(str(path), package.study(), {Path(name).name: partial(package.read, name) for name in names})
    if not path.is_file():
        raise InputError(f"There is no file or folder {path}. Give a model, a package or a results folder.")
    return Delivery(str(path), None, {path.name: path.read_bytes})


def one_model(path: Path, name: str | None, mapping: PointsMapping | None) -> Model:
    models = receive(path, mapping).models
    if not models:
        raise InputError(f"{path} holds no model. Give one file of a models folder, or a package with models.")
    if name is None and len(models) > 1:
        raise InputError(f"{path} holds {len(models)} models. Pick one with --model, such as {next(iter(models))}.")
    if name is not None and name not in models:
        raise InputError(f"{path} has no model '{name}'. {suggest(name, models)}")
    return model_from_bytes(models[name or next(iter(models))](), str(path))


def with_own_outcome(deliveries: list[Delivery], own: StudyLike | None, allow_sql: str | None) -> list[Delivery]:
    """Return the models under the outcome of the site's `own` study, if they and it each have only one."""
    if own is None or len((study := load_study(own, allow_sql)).outcomes) > 1:
        return deliveries
    headers = (model_header(read(), one.source) for one in deliveries for read in one.models.values())
    outcomes = {str(header.get("development", {}).get("outcome")) for header in headers}
    if len(outcomes) != 1 or outcomes == set(study.outcomes):
        return deliveries

    def relabelled(source: str, read: Callable[[], bytes]) -> bytes:
        return model_to_bytes(for_outcome_of(model_from_bytes(read(), source), study))

    return [
        Delivery(
            one.source,
            one.study and _asking_for_outcome_of(one.study, study),
            {name: partial(relabelled, one.source, read) for name, read in one.models.items()},
        )
        for one in deliveries
    ]


def for_outcome_of(model: Model, study: Study) -> Model:
    """Return the model with the name and the definition of the study's outcome, if the study has only one."""
    if len(study.outcomes) != 1:
        return model
    # The earlier name is kept, since the model's results folder knows it by that.
    development = {"developed_for": model.development["outcome"]} | model.development
    development["outcome"] = next(iter(study.outcomes))
    return replace(model, study=Received(_asking_for_outcome_of(model.study, study)), development=development)


def _asking_for_outcome_of(theirs: dict[str, Any], study: Study) -> dict[str, Any]:
    ours = study.resolved()
    if "table" in theirs and "table" in ours:
        theirs = theirs | {"table": ours["table"] | {"predictors": theirs["table"]["predictors"]}}
    return theirs | {"outcomes": ours["outcomes"]}


def common_study(named: Sequence[tuple[str, dict[str, Any]]], own: StudyLike | None, allow_sql: str | None) -> Study:
    """The one study that several models ask for. With the site's `own`, only their covariates are kept."""
    source, first = named[0]
    outcomes: dict[str, Any] = {}
    for other_source, other in named:
        if not isinstance(other.get("outcomes"), dict):
            raise InputError(f"{other_source} is damaged: its study has no outcomes. Get a fresh copy of it.")
        if setting := first_difference(first | {"outcomes": outcomes}, other, whole=False):
            raise InputError(f"{source} and {other_source} differ in '{setting}'. Validate each into its own folder.")
        outcomes |= other["outcomes"]
    if "table" in first:
        needed = [study["table"]["predictors"] for _, study in named if study["table"]["predictors"] is not None]
        predictors = {column: kind for own in needed for column, kind in own.items()} if needed else None
        first = first | {"table": first["table"] | {"predictors": predictors}}
    if own is None:
        return load_study(Received(first | {"outcomes": outcomes}), allow_sql, source)
    study = _with_covariates(load_study(own, allow_sql), first, allow_sql, source)
    if len(study.outcomes) == len(outcomes) == 1:
        study = study.model_copy(update={"outcomes": dict(zip(outcomes, study.outcomes.values(), strict=True))})
    if missing := [name for name in outcomes if name not in study.outcomes]:
        raise InputError(f"{source} predicts '{missing[0]}', which your study does not define. Add it to the outcomes.")
    return study


def scoring_study(model: Model, own: StudyLike | None, allow_sql: str | None) -> Study:
    """Return the model's study with only the rules that say to whom it applies.

    It keeps the outcome only if an earlier outcome excludes an entry. A site's `own` study gives the cohorts, and those
    rules that it states itself.
    """
    stand_in = {} if "table" in model.study else {"outcomes": _STAND_IN["outcomes"], "survival": None}
    theirs, name = read_received(Received(model.study | stand_in), "The model"), model.development.get("outcome")
    if own is not None:
        study = _with_covariates(load_study(own, allow_sql), model.study, allow_sql, "The model")
    elif isinstance(theirs, CohortStudy) and theirs.population.exclude_prior_outcome:
        study = load_study(Received(model.study | {"survival": None}), allow_sql)
    else:  # The outcome is not read, so its SQL needs no consent.
        study = load_study(Received(model.study | stand_in), allow_sql)
    if not (isinstance(study, CohortStudy) and isinstance(theirs, CohortStudy)):
        return study.model_copy(update={"outcomes": {}})
    entries = theirs.entries.model_copy(update=study.entries.model_dump(exclude_unset=True))
    population = theirs.population.model_copy(update=study.population.model_dump(exclude_unset=True))
    outcomes = {key: cohort for key, cohort in study.outcomes.items() if key == name or len(study.outcomes) == 1}
    return study.model_copy(
        update={
            "entries": Entries(first_only=entries.first_only, washout_days=entries.washout_days),
            "population": population,
            "outcomes": outcomes if population.exclude_prior_outcome else {},
            "survival": None,
        }
    )


def monitoring_study(model: Model, own: StudyLike | None, allow_sql: str | None) -> Study:
    """The model's question, for everyone and at any date."""
    study = common_study([("The model", model.study)], own, allow_sql)
    changes: dict[str, Any] = {"outcomes": {(outcome := model.development["outcome"]): study.outcomes[outcome]}}
    if isinstance(study, CohortStudy):
        changes["entries"] = Entries(first_only=study.entries.first_only, washout_days=study.entries.washout_days)
    elif isinstance(study, TableStudy):
        if not study.table.date:
            raise InputError("Monitoring goes by calendar time. Name the column of dates as table.date.")
        changes["outcomes_may_be_absent"] = True
    return study.model_copy(update=changes)


def _with_covariates(study: Study, theirs: dict[str, Any], allow_sql: str | None, source: str) -> Study:
    if isinstance(study, TableStudy) != ("table" in theirs):
        raise InputError(
            f"Of {source} and your study, one is on a plain table and the other on OMOP. Give a like study."
        )
    if isinstance(study, TableStudy):
        table = study.table.model_copy(update={"predictors": theirs["table"]["predictors"]})
        return study.model_copy(update={"table": table})
    loaded = load_study(Received(_STAND_IN | {"covariates": theirs["covariates"]}), allow_sql, source)
    assert isinstance(loaded, CohortStudy)
    return study.model_copy(update={"covariates": loaded.covariates})


def _mapped(model: Model, mapping: PointsMapping | None) -> Model:
    if mapping is None:
        return model
    if len(mapping) != 2 or not all(map(math.isfinite, mapping)) or mapping[1] <= 0:
        raise InputError("A mapping is an intercept and a positive slope: log-odds = intercept + slope * points.")
    return replace(model, correction=Correction(*map(float, mapping)), gives_risks=True)
