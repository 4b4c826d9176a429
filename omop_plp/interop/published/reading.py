"""Reads a YAML file that states a published model. Nothing in it is evaluated."""

import logging
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import Field

from omop_plp._utils.errors import InputError, suggest
from omop_plp.interop.published.terms import Reading, covariate_id, predictor_of, source_of
from omop_plp.interop.study_files import read_study
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Model
from omop_plp.models.summaries import Development
from omop_plp.omop.cohorts.build import check_definition
from omop_plp.omop.covariates.terms import TermCovariate
from omop_plp.study.base import Settings, Text
from omop_plp.study.cohort_reading import parse_cohort
from omop_plp.study.document import Document
from omop_plp.study.formula import PublishedRisk
from omop_plp.study.model_key import ModelKey
from omop_plp.study.problem import UNSTATED_COHORT, UNSTATED_COLUMN, CohortProblem
from omop_plp.study.published import DEVELOPED_ON, StatedTerm
from omop_plp.study.study import Design

log = logging.getLogger(__name__)

_OF_THE_PROBLEM = ("target", "outcome", "outcomes", "entries", "population", "table", "survival")


class _File(Settings):
    name: Text | None = None
    source: str = Field("", max_length=2000)
    terms: dict[Text, StatedTerm] = Field(min_length=1, max_length=500)
    risk: PublishedRisk


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and path.is_file()


def is_published_model(path: Path) -> bool:
    return is_yaml(path) and "terms" in Document.read(path).content


def read_published_model(path: Path) -> Model:
    document = Document.read(path)
    if "terms" not in (content := document.content):
        raise InputError(f"{path} has no 'terms', so it states no model. Give a model, a package or a results folder.")
    for key in content.keys() - (known := {*_File.model_fields, *_OF_THE_PROBLEM}):
        raise document.fault((key,), f"unknown key. {suggest(key, known)}")
    stated = document.parse(_File, {key: content[key] for key in content if key not in _OF_THE_PROBLEM})
    readings = _readings(document, stated)
    problem = _on_omop(document, readings) if readings[0].covariate else _on_a_table(document, readings)
    if len((study := read_study(replace(document, content=problem))).problems) > 1:
        raise document.fault(("outcomes",), "a model has one outcome. Remove the others.")
    design = Design.of_study(study)
    if isinstance(design.problem, CohortProblem):
        _require_known_before(document, readings, design.problem.rules.risk_window[0])
    for (_, before), (points, risk) in pairwise(sorted((stated.risk.table or {}).items())):
        if risk < before:
            log.warning(f"{path}: the risk falls at {points:g} points. It is used as written.")
    with document.blame(_File, ("terms",)):
        predictor, columns = predictor_of(readings, stated.risk)
    names = ModelKey(DEVELOPED_ON, learner=stated.name or path.stem, sampler="none", **design.problem.key._asdict())
    development = Development(source=" ".join(stated.source.split()))
    return Model(predictor, columns, Correction(), names, design, development)


def _readings(document: Document, stated: _File) -> list[Reading]:
    readings: dict[str, Reading] = {}
    is_on_a_table = next(iter(stated.terms.values())).column is not None
    for name, term in stated.terms.items():
        if (term.column is not None) != is_on_a_table:
            raise document.fault(("terms", name), "a model reads either a table's columns or OMOP. Keep one kind.")
        source, covariate = source_of(term), None
        with document.blame(StatedTerm, ("terms", name)):
            if (same := repr(source)) not in readings:
                if term.cohort is not None:
                    source["cohort"] = parse_cohort(document, term.cohort, ("terms", name, "cohort"), check_definition)
                if not term.column:
                    number = covariate_id(len(readings))
                    covariate = TermCovariate(name="term", called=name, covariate_id=number, **source)
                readings[same] = Reading(name, term, covariate)
            readings[same].add(term)
    return list(readings.values())


def _on_omop(document: Document, readings: list[Reading]) -> dict[str, Any]:
    """Return the model's problem in the form of a study file."""
    given = {key: document.content[key] for key in _OF_THE_PROBLEM if key in document.content}
    if "table" in given:
        raise document.fault(("table",), "the terms read OMOP, and not a table. Remove this.")
    if "outcome" in given and ("outcomes" in given or not isinstance(given["outcome"], str)):
        raise document.fault(
            ("outcome",), "give a cohort's name or file. For any other, write 'outcomes: {NAME: COHORT}'."
        )
    outcome = given.pop("outcome", None)
    if "target" not in given:
        if "outcomes" in given:
            raise document.fault(("outcomes",), "it needs a 'target' too. Give both, or leave both to a study.")
        given |= {
            "target": UNSTATED_COHORT.model_dump(),
            "outcomes": {outcome or "outcome": UNSTATED_COHORT.model_dump()},
        }
    elif not (outcome or "outcomes" in given):
        raise document.fault(("target",), "it needs an 'outcome' too. Give both, or leave both to a study.")
    elif not (isinstance(given.get("population"), dict) and "risk_window" in given["population"]):
        raise document.fault(
            ("population",), "say when the outcome counts, as in 'population: {risk_window: [1, 365]}'."
        )
    elif outcome:
        given["outcomes"] = {Path(outcome).stem: outcome}
    covariates = [
        {"term": source_of(one.first) | {"called": one.name, "covariate_id": covariate_id(number)}}
        for number, one in enumerate(readings)
    ]
    return given | {"covariates": covariates}


def _on_a_table(document: Document, readings: list[Reading]) -> dict[str, Any]:
    given = {key: document.content[key] for key in _OF_THE_PROBLEM if key in document.content}
    table = given.pop("table", {"outcome": UNSTATED_COLUMN})
    for key in given.keys() - {"survival"}:
        raise document.fault((key,), "this is for OMOP. For a table, write 'table: {outcome: COLUMN}'.")
    if not isinstance(table, dict) or "predictors" in table:
        raise document.fault(
            ("table",), "expected the table's roles, as in {outcome: COLUMN}. The terms name the rest."
        )
    predictors = {source_of(one.first)["column"]: "categories" if one.levels else "numbers" for one in readings}
    return given | {"table": table | {"predictors": predictors}}


def _require_known_before(document: Document, readings: list[Reading], risk_start: int) -> None:
    for one in (one for one in readings if one.first.window and one.first.window[1] >= risk_start):
        problem = f"it reaches into the risk window, which starts on day {risk_start}. End it by day {risk_start - 1}."
        raise document.fault(("terms", one.name, "window"), problem)
