"""A study and its models, as one file for other sites."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.version import __version__
from omop_plp.models.model_file import model_header
from omop_plp.results.sharing.archive import Archive, write_archive
from omop_plp.study.cohort import json_values
from omop_plp.study.stored_formats import FORMAT_VERSION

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


def reason_to_withhold(development: dict[str, Any], minimum: int) -> str | None:
    """Return why a model must stay at its site, or None if it may be sent."""
    if development.get("holds_rows"):
        return _HOLDS_ROWS
    if development.get("fewest_people", minimum) < minimum:
        return f"a covariate, a leaf or a class in it rests on fewer than {minimum} people"
    # A model from R does not say how many rows it was trained on, and is not this site's to protect.
    if "training_rows" in development and not development.get("rounded") and minimum > 1:
        return _IS_EXACT
    return None


def write_package(
    study: dict[str, Any],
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
    reasons = {
        model.name: reason_to_withhold(model_header(model.read_bytes(), str(model))["development"], minimum)
        for model in models
    }
    for name in (name for name in approved if reasons[name] == _HOLDS_ROWS):
        raise InputError(f"{name} cannot be approved: {_HOLDS_ROWS}. Use another learner.")
    withheld = {name: reason for name, reason in reasons.items() if reason and name not in approved}
    withheld |= dict.fromkeys(unsaved, "it needs your own estimator's code, so it was not saved")
    excepted = [name for name, reason in reasons.items() if reason and name in approved]
    sent = [model for model in models if model.name not in withheld]

    def members() -> Iterator[tuple[str, bytes]]:
        yield "README.txt", _readme(study, [model.name for model in sent], withheld, excepted, minimum).encode()
        yield "study.json", json.dumps(study, indent=1).encode()
        yield from ((f"models/{model.name}", model.read_bytes()) for model in sent)

    about = {"omop-plp": __version__, "min_cell_count": minimum, "withheld": withheld, "approved": excepted}
    write_archive(to, {"format": f"omop-plp {KIND}", "version": FORMAT_VERSION, **about}, members())
    return Packed(to, [model.name for model in sent], withheld)


def _require_portable(study: dict[str, Any], models: Sequence[Path]) -> None:
    if files := json_values(study, "file"):
        raise InputError(
            f"The cohort {files[0]} is a file of persons, which cannot be sent. Define it in YAML, ATLAS or SQL."
        )
    if functions := [item["function"]["called"] for item in study.get("covariates", ()) if "function" in item]:
        needing = ", ".join(model.name for model in models) or "the study"
        raise InputError(f"Your function '{functions[0]}' cannot be sent, and is needed by {needing}. Write it as SQL.")


def _readme(study: dict[str, Any], sent: list[str], withheld: dict[str, str], excepted: list[str], minimum: int) -> str:
    lines = [
        f"Study package: {study['name']}",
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


def sql_of(study: dict[str, Any]) -> list[str]:
    """The SQL that people wrote, in a resolved study."""
    found = [sql for value in json_values(study, "sql") for sql in [value, *json_values(value, "sql")]]
    return list(dict.fromkeys(sql for sql in found if isinstance(sql, str)))
