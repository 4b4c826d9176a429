"""Writes what a model's page says of it in words."""

from typing import NamedTuple

from omop_plp.results.report import criteria, problems
from omop_plp.results.report.horizons import horizon_of
from omop_plp.results.report.overview import ModelSummary
from omop_plp.results.report.wording import sentences
from omop_plp.results.report.work import Work, testing_of
from omop_plp.study.model_key import DEFAULT_NAME, ModelKey
from omop_plp.study.problem import CohortProblem, Problem
from omop_plp.study.study import UNNAMED

_NESTED = (
    "Its test figures are from nested cross-validation, so they are of models that were developed in the same way, "
    "each without the rows that it scored."
)


class ModelNote(NamedTuple):
    origin: str  # The page adds the model's size.
    sampling: str
    remarks: str
    doubts: str
    is_corrected: bool  # for sampling, so that it has figures from before the correction


def model_notes(work: Work, models: list[ModelSummary]) -> list[dict[str, str | bool]]:
    origins = {one.key: one.origin for one in work.received}
    notes, stored = [], {ModelKey.of(row): row["note"] for row in work.shared.tables["models"].to_dict("records")}
    nested = {one.key for one in work.developed if testing_of(one.approach.split) == "nested"}
    for model in models:
        origin, is_corrected = origins.get(model.key, model.key.developed_on), model.key in work.corrected
        sampling = ""
        if model.is_repeat:
            sampling = "The data already met the ratio, so it is the unsampled model."
        elif is_corrected:
            sampling = "Its risks are corrected for the sampling."
        elif model.key in work.sampled:
            sampling = "It was fitted on sampled rows. Its baseline hazard is that of the unsampled ones."
        note = ModelNote(
            "A published model" if origin == "published" else f"Developed on {origin}",
            sampling,
            sentences(stored[model.key], _NESTED if model.key in nested else ""),
            "; ".join(doubts) if work.is_evaluated and (doubts := model.doubts) else "",
            is_corrected,
        )
        notes.append(note._asdict())
    return notes


def problem_note(work: Work, problem: Problem) -> dict[str, str]:
    """Return a problem's names, with its question, its horizon, and its study, population and window in words."""
    parts = {"Target": problem.target, "Population": problem.population, "Covariate set": problem.covariate_set}
    about, is_omop, horizon = work.shared.about, isinstance(problem, CohortProblem), horizon_of(problem)
    setting = sentences(
        f"Study: {about.study}." if about.study != UNNAMED else "",
        *(f"{title}: {name}." for title, name in parts.items() if name != DEFAULT_NAME),
        criteria.participants(problem) if is_omop or work.is_evaluated else "",
        f"Risk window: {problems.risk_window(problem)}." if is_omop or horizon else "",
    )
    words = {"question": problems.question(problem), "setting": setting, "horizon": horizon.by if horizon else ""}
    return problem.key._asdict() | words
