"""Says how the models were developed. Each sentence is made from the recipes that were really fitted."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from omop_plp._utils.grouping import grouped
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.learners.small import SmallModel
from omop_plp.models.preprocess.selectors import Ranker
from omop_plp.models.training.recipe import Recipe
from omop_plp.results.report.problems import which
from omop_plp.results.report.wording import count, in_words, listed, sentences
from omop_plp.results.report.work import Developed, Work, testing_of
from omop_plp.study.base import Step
from omop_plp.study.choices import Range
from omop_plp.study.settings import Spline, Training
from omop_plp.study.study import Approach

_SCALINGS = {"standard": "standard deviation", "minmax": "range", "robust": "interquartile range"}
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "log_loss": "log-loss"}
_TUNERS = {"random": "random", "bayesian": "Bayesian"}

Calibrated = Literal["line", "intercept", "shift", "baseline", "baseline and slope", "none"]
# Each follows "Risks were".
CALIBRATIONS: dict[Calibrated, str] = {
    "line": "calibrated by an intercept and a slope that were fitted to out-of-fold predictions of unsampled rows",
    "intercept": "corrected to the true event rate by an intercept that was fitted to out-of-fold predictions",
    "shift": "corrected to the true event rate by a shift of the log-odds that follows from the sampling ratio",
    "baseline": "taken from Breslow\u2019s baseline hazard of the unsampled training rows",
    "baseline and slope": "taken from Breslow\u2019s baseline hazard of the unsampled training rows, after the log "
    "hazards were scaled by their slope in out-of-fold predictions",
    "none": "not recalibrated",
}


def calibration_of(recipe: Recipe, rules: Training) -> Calibrated:
    """Return how the trainer turns this recipe's scores into risks."""
    if recipe.learner.scores == "log_hazards":
        return "baseline" if rules.correction == "formula" else "baseline and slope"
    if recipe.needs_calibration(rules) or (rules.calibrate and rules.correction == "auto"):
        return "line"
    if recipe.sampler.name == "none":
        return "none"
    return "intercept" if rules.correction == "auto" else "shift"


def by_approach(work: Work, sentence_of: Callable[[Work, Approach, list[Recipe]], str]) -> str:
    """Return what was done under each approach. If that differs, each says which models it is about."""
    about: dict[str, list[Developed]] = {}
    for own in grouped(work.developed, lambda one: id(one.approach)).values():
        recipes = list({id(one.recipe): one.recipe for one in own}.values())
        about.setdefault(sentence_of(work, own[0].approach, recipes), []).extend(own)
    if len(about) == 1:
        return next(iter(about))
    return sentences(*(f"For {_scope(own, work)}: {said}" for said, own in about.items() if said))


def _scope(models: list[Developed], work: Work) -> str:
    keys, labels = {one.key.problem for one in models}, dict.fromkeys(one.key.learner for one in models)
    problems = [one for one in work.problems if one.key in keys]
    has_others = any(one.key.problem in keys and one.key.learner not in labels for one in work.developed)
    parts = [listed(labels)] if has_others else []
    return " and ".join([*parts, which(problems, work.problems)] if len(problems) < len(work.problems) else parts)


def split(work: Work, approach: Approach, _: list[Recipe]) -> str:
    rules, units = approach.split, "persons" if work.knows_persons else "rows"
    share = f"{100 * rules.test_fraction:g}%"
    match testing_of(rules):
        case "nested":
            return (
                f"We used nested cross-validation: {units} were tested in {rules.outer_folds} outer folds, and the "
                "whole development was repeated without each. The saved model was developed on all rows."
            )
        case "temporal":
            tested = f"entries from {rules.test_from}" if rules.test_from else f"the latest {share} of the entries"
            also = " or whose person was tested" if work.knows_persons else ""
            return f"We tested on {tested}, and left out earlier ones whose risk window reached that period{also}."
        case "untested":
            return "No rows were held out as a test set, and cross-validated scores of tuned models are optimistic."
    return f"We held out {share} of {units}, stratified by outcome, as a test set."


def preparation(work: Work, approach: Approach, recipes: list[Recipe]) -> str:
    rules = approach.preprocessing
    needs = [f"{100 * rules.min_fraction:g}% of the training rows"] if rules.min_fraction else []
    needs.append(count(rules.min_persons, "person" if work.knows_persons else "row"))
    return sentences(
        f"A predictor had to be present in at least {listed(needs)}.",
        "" if work.is_omop else "Each category became a flag.",
        f"Any penalty or distance took a measured value in units of its {_SCALINGS[rules.scaling]}.",
        *map(_spline, dict.fromkeys(rule for one in recipes for rule in one.learner.splines_from(rules.splines))),
    )


def _spline(rule: Spline) -> str:
    names, knots = listed("all measured values" if name == "all" else name for name in rule.covariates), rule.knots
    where = f"up to {knots} knots" if isinstance(knots, int) else f"knots at {listed(f'{one:g}' for one in knots)}"
    basis = "restricted cubic" if rule.basis == "restricted" else "cubic"
    return f"Linear models had {basis} splines for {names}, with {where}."


def selection(_: Work, __: Approach, recipes: list[Recipe]) -> str:
    if not (chosen := [one.selector for one in recipes if one.selector.name != "none"]):
        return ""
    is_sampled, ways = any(one.sampler.name != "none" for one in recipes), []
    for (words, when), own in grouped(chosen, lambda one: (_words(one), getattr(one, "when", ""))).items():
        details = [_values((one.keep for one in own if isinstance(one, Ranker)), "keeping {}", "the number kept")]
        details += [in_words(when)] if is_sampled else []
        ways.append(f"{words} ({', '.join(filter(None, details))})" if when else words)
    some = "In some models, predictors" if len(chosen) < len(recipes) else "Predictors"
    return f"{some} were selected within each training fold by {listed(ways, 'or')}."


def tuning(work: Work, approach: Approach, recipes: list[Recipe]) -> str:
    rules, folds = approach.training, approach.split
    validation = f"{folds.folds}-fold cross-validation" + (f", repeated {folds.repeats} times" * (folds.repeats > 1))
    tuned = dict.fromkeys(_learner(one) for one in recipes if _is_tuned(one))
    fixed = [words for words in dict.fromkeys(map(_learner, recipes)) if words not in tuned]
    average = "pooled" if rules.average == "pooled" else "mean"
    is_searched = rules.tuner != "grid" and any(map(_has_choices, recipes))
    return sentences(
        f"On the training rows we tuned {listed(tuned)} by the {average} {_METRICS[rules.metric]} of {validation}."
        if tuned
        else "",
        f"Settings were drawn by a {_TUNERS[rules.tuner]} search of up to {count(rules.trials, 'trial')}."
        if is_searched
        else "",
        "A search could drop poor candidates early." if tuned and rules.search == "fast" else "",
        f"We fitted {listed(fixed)} with fixed settings, and scored training rows by {validation}." if fixed else "",
        "Filtering, imputation and any sampling or selection were repeated within each fold.",
        *_of_censoring(work, recipes),
    )


def _of_censoring(work: Work, recipes: list[Recipe]) -> Iterable[str]:
    has_cox = any(one.learner.scores == "log_hazards" for one in recipes)
    populations = work.shared.tables["populations"].dropna(subset="training_rows")
    if (work.is_survival or (populations.leaving == "censored").any()) and any(
        one.learner.takes_censoring_weights for one in recipes
    ):
        fitting = "fitting any model but Cox\u2019s" if has_cox else "fitting"
        yield f"In {fitting}, a censored row was a non-event, weighted by the part of its risk that was observed."
    if has_cox and work.has_competing_events:
        yield "Where competing events occurred, Cox regression had one model for each cause."


def _learner(recipe: Recipe) -> str:
    learner = recipe.learner
    if not isinstance(learner, SmallModel):
        return _words(learner)
    always = f", always with {listed(learner.always)}" if learner.always else ""
    return f"{_words(learner)} (up to {count(learner.max_predictors, 'predictor')}{always})"


def _has_choices(recipe: Recipe) -> bool:
    return any(len(values) > 1 for step in recipe for values in step.space.values())


def _is_tuned(recipe: Recipe) -> bool:
    """Any learner but a grid's searches by itself, as along a path of penalties."""
    return _has_choices(recipe) or not isinstance(recipe.learner, GridLearner)


def imbalance(_: Work, __: Approach, recipes: list[Recipe]) -> str:
    if not (applied := [one.sampler for one in recipes if one.sampler.name != "none"]):
        return "Class imbalance was left as it is."
    ways = []
    for words, own in grouped(applied, _words).items():
        ratios = _values((one.space["ratio"] for one in own if "ratio" in one.space), "to {}", "the ratio", ":1")
        ways.append(f"{words} ({ratios})" if ratios else words)
    return sentences(
        f"{'In some models, training' if len(applied) < len(recipes) else 'Training'} rows were rebalanced by "
        f"{listed(ways, 'or')}.",
        "A ratio is of majority to minority rows." if any("ratio" in one.space for one in applied) else "",
    )


def calibration(_: Work, approach: Approach, recipes: list[Recipe]) -> str:
    ways = grouped(recipes, lambda one: calibration_of(one, approach.training))
    said = [
        f"{'Risks' if len(ways) == 1 else f'For {_named(own, recipes)}, risks'} were {CALIBRATIONS[way]}."
        for way, own in ways.items()
    ]
    rounding = "A model that can be sent to other sites had its parameters rounded before it was tested or saved."
    return sentences(*said, rounding if approach.training.rounding else "")


def _named(some: list[Recipe], every: list[Recipe]) -> str:
    """Return the learners of some recipes, with their samplers unless those are all that the learner has."""
    names = []
    for label, own in grouped(some, lambda one: one.learner.label).items():
        used = dict.fromkeys(one.sampler.label for one in own)
        is_all = all(one.sampler.label in used for one in every if one.learner.label == label)
        with_them = listed(("no sampling" if name == "none" else name for name in used), "or")
        names.append(label if is_all else f"{label} with {with_them}")
    return listed(names)


def remedies(_: Work, __: Approach, recipes: list[Recipe]) -> str:
    if not (used := [one.remedy for one in recipes if one.remedy.is_needed]):
        return ""
    ways = listed(dict.fromkeys(one.in_full or in_words(one.name) for one in used))
    return f"Against drift, we {'compared no remedy with' if len(used) < len(recipes) else 'used'} {ways}."


def _words(step: Step) -> str:
    """Return the wording that the step's class declares. A step from a later release goes by its name."""
    called = getattr(step, "called", None)
    return (step.wording or in_words(step.name)) + (f" (“{called}”)" if called else "")


def _values(settings: Iterable[Sequence[float]], form: str, noun: str, unit: str = "") -> str:
    """Return the values of one setting in several models. Each model has one value, or tunes it."""
    given, tuned = dict[str, None](), dict[str, None]()
    for values in settings:
        names = [f"{value:g}{unit}" for value in values]
        if isinstance(values, Range):
            tuned[f"{noun} tuned from {names[0]} to {names[1]}"] = None
        elif len(names) > 1:
            tuned[f"{noun} tuned among {listed(names)}"] = None
        else:
            given[names[0]] = None
    return ", or ".join([*([form.format(listed(given, "or"))] if given else []), *(f"with {one}" for one in tuned)])
