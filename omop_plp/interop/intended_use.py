"""Says in words whom a model is for, what it predicts and over what time, from what the model itself holds."""

from omop_plp.models.model import Model
from omop_plp.models.predictors import Published
from omop_plp.study.cohort import Cohort, RuleCohort, SubsetCohort, TableCohort
from omop_plp.study.model_key import DEFAULT_NAME
from omop_plp.study.problem import CohortProblem, TableProblem
from omop_plp.study.published import DEVELOPED_ON

GENDERS = {8507: "male", 8532: "female"}
_ANCHORS = {"cohort_start": "entering the cohort", "cohort_end": "leaving the cohort"}


def intended_use(model: Model) -> dict[str, str]:
    """Return a few sentences under each of their titles."""
    problem = model.design.problem
    assert isinstance(problem, CohortProblem | TableProblem)
    said = _of_cohorts(problem) if isinstance(problem, CohortProblem) else _of_a_table(problem, model.key.developed_on)
    return dict(zip(("Whom it is for", "Outcome", "Window", "Development"), (*said, _development(model)), strict=True))


def _of_cohorts(problem: CohortProblem) -> tuple[str, str, str]:
    rules, washout = problem.rules, max(problem.rules.washout_days, problem.entries.washout_days)
    when = "first enter" if rules.first_exposure_only or problem.entries.first_only else "enter"
    whom = f"People on the day that they {when} {_cohort(problem.target_cohort, problem.target)}."
    if washout:
        whom += f" They must have been observed for {washout} days."
    if rules.exclude_prior_outcome:
        days = rules.prior_outcome_lookback_days
        whom += f" They must not have had the outcome {'before' if days > 36_500 else f'in the last {days} days'}."
    outcome = f"'{problem.outcome}'"
    if problem.outcome_cohort:
        outcome += f": entry into {_cohort(problem.outcome_cohort, DEFAULT_NAME)}"
    first, last = rules.risk_window
    since = "" if rules.start_anchor == rules.end_anchor else f" after {_ANCHORS[rules.start_anchor]}"
    cut = ", or until leaving it if that is sooner" if rules.restrict_to_cohort_end else ""
    return whom, f"{outcome}.", f"From day {first}{since} to day {last} after {_ANCHORS[rules.end_anchor]}{cut}."


def _cohort(cohort: Cohort, name: str) -> str:
    if isinstance(cohort, SubsetCohort):
        limits, (youngest, oldest) = [], cohort.age
        if youngest is not None:
            limits.append(f"aged {youngest} or over" if oldest is None else f"aged {youngest} to {oldest}")
        elif oldest is not None:
            limits.append(f"aged up to {oldest}")
        if cohort.gender:
            limits.append(" or ".join(GENDERS.get(one, f"of gender concept {one}") for one in cohort.gender))
        if cohort.model_dump(exclude_defaults=True).keys() - {"cohort", "age", "gender"}:
            limits.append("within the study's other limits")
        return _cohort(cohort.cohort, DEFAULT_NAME) + (f" ({', '.join(limits)})" if limits else "")
    if isinstance(cohort, RuleCohort) and cohort.name:
        return f"the cohort '{cohort.name}'"
    if name != DEFAULT_NAME:
        return f"the cohort '{name}'"
    if isinstance(cohort, TableCohort):
        return f"cohort {cohort.id} of the table '{cohort.table}'"
    return "the cohort that the study defines"


def _of_a_table(problem: TableProblem, database: str) -> tuple[str, str, str]:
    table = problem.table
    event = f"'{table.event}'" if table.event else "1, yes or true"
    if table.event_below is not None:
        event = f"below {table.event_below:g}"
    if problem.survival:
        window = f"Up to {problem.survival.horizon:g} in the unit of the column '{table.time}'."
    elif table.risk_days:
        window = f"Within {table.risk_days} days."
    else:
        window = "As the table recorded it. The study states no length of time."
    whom = (
        "People like those in its publication."
        if database == DEVELOPED_ON
        else f"People like those in the table '{database}'."
    )
    return whom, f"The column '{table.outcome}' is {event}.", window


def _development(model: Model) -> str:
    development, text = (
        model.development,
        f"The model '{model.key.learner}' comes from '{model.development.existing_from or model.key.developed_on}'",
    )
    if isinstance(model.predictor, Published):
        source = f" in {development.source}" if development.source else ""
        text = f"The model '{model.key.learner}' is as published{source}".rstrip(".")
    if development.training_rows and development.training_events:
        text += f", from about {development.training_rows:,} rows with {development.training_events:,} events"
    text += "."
    if model.profile and len(genders := model.profile.genders or []) == 1 and genders[0] in GENDERS:
        text += f" All of them were {GENDERS[genders[0]]}."
    if development.updated_on:
        text += f" It was updated on '{development.updated_on}'."
    if model.profile and "auroc" in model.profile.metrics:
        text += f" Its AUROC in rows that it was not fitted on was {model.profile.metrics['auroc'][0]:.2f}."
    return f"{text} {development.note}".strip()
