"""Writes the methods paragraph."""

from collections.abc import Sequence

import pandas as pd

from omop_plp.models import learners
from omop_plp.models.preprocess import samplers, selectors
from omop_plp.models.training import remedies
from omop_plp.results.report.problems import cohort, covariates, for_each, risk_window
from omop_plp.results.report.wording import count, in_words, listed
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.study.base import Component, Registry
from omop_plp.study.model_key import PROBLEM
from omop_plp.study.problem import CohortProblem, Problem, TableProblem
from omop_plp.study.settings import Spline, SplitRules
from omop_plp.study.study import Approach, Study

_SCALINGS = {
    "minmax": " Penalties and distances took each measured value in units of its range.",
    "robust": " Penalties and distances took each measured value in units of its interquartile range.",
}
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "log_loss": "log-loss"}
_CENSORED = "were censored, and risks and metrics were weighted by the inverse of the chance of remaining."


def sentences_of(shared: Aggregates) -> dict[str, str]:
    """Return the paragraph by topic. Only the results of a whole study say how its models were developed."""
    study, about, tables = shared.study, shared.about, shared.tables
    problems, names, replicates = study.problems, about.databases, study.evaluation.bootstrap
    sources = f"{count(len(names), 'database')} in the OMOP Common Data Model"
    outcomes = {risk_window(one): dict[str, None]() for one in problems}
    for one in problems:
        outcomes[risk_window(one)][one.outcome] = None
    is_alike = len({frozenset(names) for names in outcomes.values()}) == 1
    predicted = [f"{listed(names)} {window}" for window, names in outcomes.items()]
    validation = ["Models were validated unchanged on other databases."] if shared.has_external else []
    if len(tables["pooled"]):
        validation.append(
            "Validations were pooled by random effects (REML, with Hartung-Knapp-Sidik-Jonkman intervals) "
            "on the logit AUROC, the log of observed over expected events, and the calibration slope."
        )
    return {
        "data": f"We used {sources if study.cohort_problems else count(len(names), 'table')} ({listed(names)}).",
        "participants": for_each(problems, _participants),
        "outcome": f"We predicted {listed([predicted[0], *list(outcomes)[1:]] if is_alike else predicted)}.",
        "predictors": for_each(problems, lambda one: f"Candidate predictors were {covariates(one)}."),
        "follow-up": _follow_up(problems, tables["populations"]),
        **(_development(study) if about.is_whole_study else {}),
        "intervals": (
            f"Intervals (95%) come from the standard errors of {count(replicates, 'bootstrap sample')} of persons."
            if replicates
            else "Intervals (95%) come from influence functions (for the AUROC, DeLong's), clustered by person."
        ),
        "validation": " ".join(validation),
        "software": f"We used omop-plp {about.versions.get('omop-plp')}.",
    }


def _participants(problem: Problem) -> str:
    if not isinstance(problem, CohortProblem):
        return "We included every row with a known outcome."
    rules, entries = problem.rules, problem.entries
    washout = max(rules.washout_days, entries.washout_days)
    limits = {
        f"had at least {washout} days of earlier observation": washout,
        "had not had the outcome before the risk window": rules.exclude_prior_outcome,
        f"entered on or after {entries.from_date}": entries.from_date,
        f"entered before {entries.before_date}": entries.before_date,
    }
    applied = [limit for limit, applies in limits.items() if applies]
    return (
        f"We included people at {'their first' if rules.first_exposure_only or entries.first_only else 'each'} entry "
        f"into {cohort(problem.target_cohort, 'the target cohort')}"
        + (f" who {listed(applied)}" if applied else "")
        + (f", in a random sample of up to {count(size, 'person')}." if (size := entries.sample_persons) else ".")
    )


def _follow_up(problems: Sequence[Problem], populations: pd.DataFrame) -> str:
    places = populations.groupby(list(PROBLEM)).indices
    readings = populations[["database", "leaving"]].to_numpy()

    def sentences(problem: Problem) -> str:
        competing = problem.table.competing if isinstance(problem, TableProblem) else None
        found = (
            ["A competing event ended the risk."]
            if problem.survival and (problem.survival.competing or competing)
            else []
        )
        if not isinstance(problem, CohortProblem):
            return (
                " ".join([f"People who were lost before the horizon {_CENSORED}", *found]) if problem.survival else ""
            )
        rules = problem.rules
        if rules.min_time_at_risk is not None:
            exception = ", unless they had the outcome" if rules.keep_events_with_short_follow_up else ""
            found.append(f"Entries needed more than {rules.min_time_at_risk} days at risk{exception}.")
        read = {database: leaving or rules.leaving for database, leaving in readings[places.get(problem.key, [])]}
        if censored := [database for database, leaving in read.items() if leaving == "censored"]:
            death = " Death ended the risk, and was not censoring." if rules.death == "ends_risk" else ""
            found.append(f"In {listed(censored)}, people who left observation early {_CENSORED}{death}")
        if others := [database for database in read if database not in censored]:
            why = "observation periods only span a person's encounters, so " if rules.leaving == "auto" else ""
            found.append(
                f"In {listed(others)}, {why}people who left observation early without the outcome were non-events."
            )
        return " ".join(found)

    return for_each(problems, sentences)


def _development(study: Study) -> dict[str, str]:
    """Return the sentences by topic. Where problems or learners have settings of their own, each kind is said."""
    every = [_of_approach(one, bool(study.cohort_problems)) for one in study.approaches]
    said = {topic: dict.fromkeys(filter(None, (one[topic] for one in every))) for topic in every[0]}
    return {topic: " For other models: ".join(sentences) for topic, sentences in said.items()}


def _of_approach(approach: Approach, is_omop: bool) -> dict[str, str]:
    split, floor, training = approach.split, approach.preprocessing, approach.training
    sampling, selection = _steps(approach.samplers, samplers.REGISTRY), _steps(approach.selectors, selectors.REGISTRY)
    against_drift, is_automatic = _steps(approach.remedies, remedies.REGISTRY), training.correction == "auto"
    fallback = " or, where that is not enough, a calibration on out-of-fold predictions" if is_automatic else ""
    return {
        "preparation": f"A predictor needed {100 * floor.min_fraction:g}% of the training rows "
        f"and {floor.min_persons} people."
        + (f" Predictors were selected by {selection}." if selection else "")
        + _SCALINGS.get(floor.scaling, "")
        + "".join(map(_spline, floor.splines)),
        "missing": ("An absent record counted as no event. " if is_omop else "")
        + "A missing value was replaced by the training median, with an indicator.",
        "split": _split(split),
        "tuning": f"On the training rows we tuned {_steps(approach.learners, learners.REGISTRY)} by the "
        f"{'pooled' if training.average == 'pooled' else 'mean'} {_METRICS[training.metric]} "
        f"of {split.folds}-fold cross-validation"
        + (f", repeated {split.repeats} times" if split.repeats > 1 else "")
        + ("" if training.tuner == "grid" else f", in a {training.tuner} search of up to {training.trials} trials")
        + (", dropping hopeless candidates early" if training.search == "fast" else "")
        + "; every step that learns from data was repeated within the folds."
        + (" Risks were calibrated on out-of-fold predictions." if training.calibrate and is_automatic else ""),
        "imbalance": f"Training folds alone were sampled, by {sampling}, "
        f"and risks were corrected to the true event rate by a shift of the log-odds{fallback}."
        if sampling
        else "Class imbalance was left as it is.",
        "remedies": f"Against drift, we compared {against_drift}." if against_drift else "",
    }


def _spline(rule: Spline) -> str:
    names, knots = listed("all measured values" if name == "all" else name for name in rule.covariates), rule.knots
    where = f"up to {knots} knots" if isinstance(knots, int) else f"knots at {listed(f'{one:g}' for one in knots)}"
    basis = "restricted cubic" if rule.basis == "restricted" else "cubic"
    return f" Linear models had {basis} splines for {names}, with {where}."


def _split(split: SplitRules) -> str:
    share = f"{100 * split.test_fraction:g}%"
    if split.outer_folds:
        return f"Persons were tested in {split.outer_folds} outer folds, with all tuning repeated within each."
    if split.by == "time":
        tested = f"entries from {split.test_from}" if split.test_from else f"the latest {share} of the entries"
        return f"We tested on {tested}, and left out earlier ones whose risk window or person reached that period."
    if not split.test_fraction:
        return "No rows were held out, so the cross-validated scores of tuned models are optimistic."
    return f"We held out {share} of persons, stratified by outcome, as a test set."


def _steps(steps: Sequence[Component], registry: Registry) -> str:
    """Return the wording that each step's class declares. A step from a later release goes by its name."""
    found = []
    for step in (one.stored() for one in steps if one.name != "none"):
        words, ratio = getattr(registry.kinds.get(step.name), "wording", ""), step.settings.get("ratio")
        called = f" ({step.label})" if step.name == registry.own else ""
        found.append((words or in_words(step.name)) + called + (f" to {ratio:g}:1" if isinstance(ratio, float) else ""))
    return listed(dict.fromkeys(found)) if found else ""
