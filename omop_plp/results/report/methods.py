"""What was done, in words."""

from typing import Any

import pandas as pd

from omop_plp.results.report.wording import count, covariate_families, listed, risk_window
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.study.model_key import ProblemKey
from omop_plp.study.study import Study

_LEARNERS = {
    "lasso": "penalised logistic regression",
    "random_forest": "random forests",
    "xgboost": "gradient-boosted trees",
    "coxnet": "penalised Cox regression",
    "knn": "nearest neighbours",
    "svm": "support vector machines",
    "automl": "an automatic search with stacking",
    "own": "an estimator of our own",
}
_STEPS = {"undersample": "random undersampling", "oversample": "random oversampling"}
_METRICS = {"auroc": "AUROC", "auprc": "AUPRC", "log_loss": "log-loss"}


def as_written(study: Study) -> dict[str, Any]:
    first = study.problems[0].named(ProblemKey(study.problems[0].outcome))
    return study.of_problems([first]).resolved() | {"outcomes": dict.fromkeys(one.outcome for one in study.problems)}


def sentences_of(shared: Aggregates) -> dict[str, str]:
    """The methods paragraph, by topic. Only a whole study says how its models were developed."""
    study, about = as_written(shared.study), shared.about
    replicates, is_ours = study["evaluation"]["bootstrap"], about["is_whole_study"]
    return {
        **(_of_tables if study.get("table") else _of_databases)(study, about["databases"]),
        "follow-up": _follow_up(study, shared.tables["populations"]),
        **(_development(study) if is_ours else {}),
        "intervals": (
            f"Intervals (95%) are percentiles of {count(replicates, 'bootstrap sample')} of persons."
            if replicates
            else "Intervals (95%) come from influence functions (for the AUROC, DeLong's), clustered by person."
        ),
        "validation": "Models were validated unchanged on other databases."
        * bool((shared.tables["metrics"].split == "external").any())
        + (
            " Validations were pooled by random effects (REML, with Hartung-Knapp-Sidik-Jonkman intervals) "
            "on the logit AUROC, the log of observed over expected events, and the calibration slope."
        )
        * bool(len(shared.tables["pooled"])),
        "software": f"We used omop-plp {about['versions'].get('omop-plp')}.",
    }


def _of_tables(study: dict[str, Any], names: list[str]) -> dict[str, str]:
    ignored, named = study["table"]["ignore"], study["table"]["predictors"]
    others = "Candidate predictors were the other columns" + (f", but for {listed(ignored)}." if ignored else ".")
    return {
        "data": f"We used {count(len(names), 'table')} ({listed(names)}).",
        "participants": "We included every row with a known outcome.",
        "outcome": f"We predicted {listed(study['outcomes'])} {risk_window(study)}.",
        "predictors": others if named is None else f"Predictors came from {count(len(named), 'named column')}.",
    }


def _of_databases(study: dict[str, Any], names: list[str]) -> dict[str, str]:
    return {
        "data": f"We used {count(len(names), 'database')} in the OMOP Common Data Model ({listed(names)}).",
        "participants": _participants(study),
        "outcome": f"We predicted {listed(study['outcomes'])} {risk_window(study)}.",
        "predictors": f"Candidate predictors were {covariate_families(study['covariates'])}.",
    }


def _follow_up(study: dict[str, Any], populations: pd.DataFrame) -> str:
    censored = "were censored, and risks and metrics were weighted by the inverse of the chance of remaining."
    has_rival = study["survival"] and (study["survival"]["competing"] or study.get("table", {}).get("competing"))
    sentences = ["A competing event ended the risk."] if has_rival else []
    if study.get("table"):
        return (
            " ".join([f"People who were lost before the horizon {censored}", *sentences]) if study["survival"] else ""
        )
    rules = study["population"]
    if rules["min_time_at_risk"] is not None:
        exception = ", unless they had the outcome" if rules["keep_events_with_short_follow_up"] else ""
        sentences.append(f"Entries needed more than {rules['min_time_at_risk']} days at risk{exception}.")
    readings = populations.leaving.mask(populations.leaving == "", rules["leaving"])
    for reading, databases in populations.database.groupby(readings):
        where = f"In {listed(databases.unique())}, "
        if reading == "censored":
            death = " Death ended the risk, and was not censoring." if rules["death"] == "ends_risk" else ""
            sentences.append(f"{where}people who left observation early {censored}{death}")
        else:
            why = "observation periods only span a person's encounters, so " if rules["leaving"] == "auto" else ""
            sentences.append(f"{where}{why}people who left observation early without the outcome were non-events.")
    return " ".join(sentences)


def _participants(study: dict[str, Any]) -> str:
    rules, entries, name = study["population"], study["entries"], study["target"].get("name")
    washout = max(rules["washout_days"], entries["washout_days"])
    which = "their first" if rules["first_exposure_only"] or entries["first_only"] else "each"
    limits = [
        *[f"had at least {washout} days of earlier observation"] * bool(washout),
        *["had not had the outcome before the risk window"] * rules["exclude_prior_outcome"],
        *[f"entered on or after {entries['from_date']}"] * bool(entries["from_date"]),
        *[f"entered before {entries['before_date']}"] * bool(entries["before_date"]),
    ]
    return (
        f"We included people at {which} entry into the target cohort"
        + (f" ({name})" if name else "")
        + (f" who {listed(limits)}" if limits else "")
        + (
            f", in a random sample of up to {count(entries['sample_persons'], 'person')}."
            if entries["sample_persons"]
            else "."
        )
    )


def _development(study: dict[str, Any]) -> dict[str, str]:
    split, floor, training = study["split"], study["preprocessing"], study["training"]
    learners = dict.fromkeys(
        _LEARNERS.get(name, name.replace("_", " ")) for entry in study["learners"] for name in entry
    )
    samplers, selectors, remedies = (_steps(study[key]) for key in ("samplers", "selectors", "remedies"))
    correction = (
        "a shift of the log-odds"
        + " or, where that is not enough, a calibration on out-of-fold predictions" * (training["correction"] == "auto")
    )
    search = (
        "" if training["tuner"] == "grid" else f", in a {training['tuner']} search of up to {training['trials']} trials"
    )
    is_calibrated = training["calibrate"] and training["correction"] == "auto"
    return {
        "preparation": f"A predictor needed {100 * floor['min_fraction']:g}% of the training rows "
        f"and {floor['min_persons']} people."
        + (f" Predictors were selected by {listed(selectors)}." if selectors else ""),
        "missing": "An absent record counted as no event. " * ("table" not in study)
        + "A missing value was replaced by the training median, with an indicator.",
        "split": _split(split),
        "tuning": f"On the training rows we tuned {listed(learners)} by the "
        f"{'pooled' if training['average'] == 'pooled' else 'mean'} {_METRICS[training['metric']]} "
        f"of {split['folds']}-fold cross-validation"
        + f", repeated {split['repeats']} times" * (split["repeats"] > 1)
        + search
        + (", dropping hopeless candidates early" if training["search"] == "fast" else "")
        + "; every step that learns from data was repeated within the folds."
        + (" Risks were calibrated on out-of-fold predictions." if is_calibrated else ""),
        "imbalance": f"Training folds alone were sampled, by {listed(samplers)}, "
        f"and risks were corrected to the true event rate by {correction}."
        if samplers
        else "Class imbalance was left as it is.",
        "remedies": f"Against drift, we compared {listed(remedies)}." if remedies else "",
    }


def _split(split: dict[str, Any]) -> str:
    share = f"{100 * split['test_fraction']:g}%"
    if split["outer_folds"]:
        return f"Persons were tested in {split['outer_folds']} outer folds, with all tuning repeated within each."
    if split["by"] == "time":
        tested = f"entries from {split['test_from']}" if split["test_from"] else f"the latest {share} of the entries"
        return f"We tested on {tested}, and left out earlier ones whose risk window or person reached that period."
    if not split["test_fraction"]:
        return "No rows were held out, so the cross-validated scores of tuned models are optimistic."
    return f"We held out {share} of persons, stratified by outcome, as a test set."


def _steps(entries: list[dict[str, dict[str, Any]]]) -> list[str]:
    def said(name: str, settings: dict[str, Any]) -> str:
        ratio, words = settings.get("ratio"), settings.get("called") or _STEPS.get(name, name.replace("_", " "))
        return words + (f" to {ratio:g}:1" if isinstance(ratio, float) else "")

    return list(dict.fromkeys(said(*pair) for entry in entries for pair in entry.items() if pair[0] != "none"))
