"""A study and its models, as one file for other sites."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.version import __version__
from omop_plp.models.model_file import development_of, model_from_bytes
from omop_plp.models.summaries import Development
from omop_plp.results.sharing.archive import Archive, write_archive
from omop_plp.study.cohort import json_values
from omop_plp.study.external import ExistingModel
from omop_plp.study.stored_formats import FORMAT_VERSION
from omop_plp.study.study import Study

KIND = "package"
_HOLDS_ROWS = "it holds patients' rows, so it can never be sent"
_IS_EXACT = (
    "its parameters are exact, so they may reveal small counts. Develop it again with 'training: {rounding: true}'"
)


class Packed(NamedTuple):
    path: Path
    models: list[str]
    withheld: dict[str, str]  # the reason, by file name


def open_package(path: Path) -> Archive:
    return Archive(path, KIND, FORMAT_VERSION)


def existing_models_in(package: Archive, allow_sql: str | None) -> tuple[ExistingModel, ...]:
    """Return the existing models of a package's study, one for each of their problems."""
    with package.faults():
        keys = {
            name: model_from_bytes(package.read(f"models/{name}")).key for name in package.manifest.get("existing", ())
        }
        distinct = {key._replace(developed_on="", covariate_set=""): name for name, key in keys.items()}
        return tuple(
            ExistingModel(
                called=key.learner,
                model=package.path.absolute(),
                pick=name,
                target=key.target,
                outcome=key.outcome,
                population=key.population,
                allow_sql=allow_sql,
            )
            for key, name in distinct.items()
        )


def reason_to_withhold(development: Development, minimum: int) -> str | None:
    """Return why a model must stay at its site, or None if it may be sent."""
    if development.holds_rows:
        return _HOLDS_ROWS
    if development.only_for_evaluation and minimum > 1:
        return "its difference from the model of all the pooled sites could reveal one site's small counts"
    if development.fewest_people is not None and development.fewest_people < minimum:
        return f"a covariate, a leaf or a class in it rests on fewer than {minimum} people"
    # A model from R does not say how many rows it was trained on, and is not this site's to protect.
    if development.training_rows is not None and not development.rounded and minimum > 1:
        return _IS_EXACT
    return None


def write_package(
    study: Study,
    models: Sequence[Path],
    to: Path,
    minimum: int,
    approved: Collection[str],
    unsaved: Collection[str] = (),
) -> Packed:
    """A model goes in byte for byte, or not at all. `unsaved` describes those of the user's own estimators."""
    _require_portable(study, models)
    names = [model.name for model in models]
    for name in approved:
        if name not in names:
            raise InputError(f"There is no model '{name}' to approve. {suggest(name, names)}")
    developments = {model.name: development_of(model.read_bytes(), str(model)) for model in models}
    reasons = {name: reason_to_withhold(development, minimum) for name, development in developments.items()}
    for name in (name for name in approved if reasons[name] == _HOLDS_ROWS):
        raise InputError(f"{name} cannot be approved: {_HOLDS_ROWS}. Use another learner.")
    withheld = {name: reason for name, reason in reasons.items() if reason and name not in approved}
    withheld |= dict.fromkeys(unsaved, "it needs your own estimator's code, so it was not saved")
    excepted = [name for name, reason in reasons.items() if reason and name in approved]
    sent = [model for model in models if model.name not in withheld]

    def members() -> Iterator[tuple[str, bytes]]:
        yield "README.txt", _readme(study, [model.name for model in sent], withheld, excepted, minimum).encode()
        yield "study.json", json.dumps(study.resolved(), indent=1).encode()
        yield from ((f"models/{model.name}", model.read_bytes()) for model in sent)

    about = {"omop-plp": __version__, "min_cell_count": minimum, "withheld": withheld, "approved": excepted}
    about |= (
        {"existing": existing}
        if (existing := [one.name for one in sent if developments[one.name].existing_from])
        else {}
    )
    write_archive(to, {"format": f"omop-plp {KIND}", "version": FORMAT_VERSION, **about}, members())
    return Packed(to, [model.name for model in sent], withheld)


def _require_portable(study: Study, models: Sequence[Path]) -> None:
    if files := json_values(study.resolved(), "file"):
        raise InputError(
            f"The cohort {files[0]} is a file of persons, which cannot be sent. Define it in YAML, ATLAS or SQL."
        )
    if functions := [one.stored().label for each in study.problems for one in each.families if one.name == "function"]:
        needing = ", ".join(model.name for model in models) or "the study"
        raise InputError(f"Your function '{functions[0]}' cannot be sent, and is needed by {needing}. Write it as SQL.")


def _readme(study: Study, sent: list[str], withheld: dict[str, str], excepted: list[str], minimum: int) -> str:
    lines = [
        f"Study package: {study.name}",
        "",
        "study.json holds every setting and cohort definition. It has "
        + ("SQL, which runs only if you agree to it." if sql_of(study) else "no SQL."),
        "A model is a zip of JSON and arrays of numbers. It holds no row of any patient.",
        f"Unless it is marked as approved, every part of a model rests on at least {minimum} people.",
        "Parameters are rounded when a model is trained, unless its study says 'rounding: false'.",
        "",
        "Models:" if sent else "It has no models.",
        *(f"  {name}{' (approved by the site)' * (name in excepted)}" for name in sent),
        *(["", "Withheld:"] if withheld else []),
        *(f"  {name}: {reason}" for name, reason in withheld.items()),
    ]
    return "\n".join([*lines, ""])


def sql_of(study: Study) -> list[str]:
    """Return each text of SQL that was written into a study."""
    found = [sql for value in json_values(study.resolved(), "sql") for sql in [value, *json_values(value, "sql")]]
    return list(dict.fromkeys(sql for sql in found if isinstance(sql, str)))
