"""What was done, in words, and the evidence for each item of the reporting checklists."""

from typing import Any, NamedTuple

import pandas as pd

from omop_plp.aggregates import Aggregates
from omop_plp.evaluation import sample_size
from omop_plp.report.overview import Model
from omop_plp.report.wording import count, covariate_families, listed, risk_window

_LEARNERS = {
    "lasso": "penalised logistic regression",
    "random_forest": "random forests",
    "xgboost": "gradient-boosted trees",
}


class Item(NamedTuple):
    number: str
    topic: str
    evidence: str = ""
    section: str = ""  # of the report
    open: str = ""  # what only an author can say


def sentences_of(shared: Aggregates) -> dict[str, str]:
    """The methods paragraph, by topic. Only a whole study says how its models were developed."""
    study, about = shared.study, shared.about
    rules, replicates = study["population"], study["evaluation"]["bootstrap"]
    is_ours = about["is_whole_study"]
    return {
        "data": f"We used {count(len(about['databases']), 'database')} in the OMOP Common Data Model "
        f"({listed(about['databases'])}).",
        "participants": _participants(study),
        "outcome": f"We predicted {listed(study['outcomes'])} {risk_window(rules)}.",
        "follow-up": "People who left observation early stayed in, with or without the outcome."
        if rules["min_time_at_risk"] is None
        else f"Entries needed more than {rules['min_time_at_risk']} days at risk"
        + (", unless they had the outcome." if rules["keep_events_with_short_follow_up"] else "."),
        "predictors": f"Candidate predictors were {covariate_families(study['covariates'])}.",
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
    learners = dict.fromkeys(_LEARNERS.get(name, name) for entry in study["learners"] for name in entry)
    samplers = [
        f"{name[:-1]}ing to {one['ratio']:g}"
        for entry in study["samplers"]
        for name, one in entry.items()
        if "ratio" in one
    ]
    correction = "a shift of the log-odds" + " (for trees, a calibration on out-of-fold predictions)" * (
        training["correction"] == "auto"
    )
    return {
        "preparation": f"A predictor needed {100 * floor['min_fraction']:g}% of the training rows "
        f"and {floor['min_persons']} people.",
        "missing": "An absent record counted as no event. "
        "A missing value was replaced by the training median, with an indicator.",
        "split": f"We held out {100 * split['test_fraction']:g}% of persons, stratified by outcome, as a test set.",
        "tuning": f"On the rest we tuned {listed(learners)} by the pooled AUROC "
        f"of {split['folds']}-fold cross-validation"
        + (", dropping hopeless candidates early" if training["search"] == "fast" else "")
        + "; every step that learns from data was repeated within the folds.",
        "imbalance": f"Training folds alone were sampled by random {listed(samplers)} majority rows per "
        f"minority row, and risks were corrected to the true event rate by {correction}."
        if samplers
        else "Class imbalance was left as it is.",
    }


def tripod_items(said: dict[str, str], has_updates: bool) -> list[Item]:
    def of(*topics: str) -> str:
        return " ".join(said.get(topic, "") for topic in topics).strip()

    return [
        Item("1-4", "Title, abstract, background and objectives", open="All of it."),
        Item(
            "5",
            "Data sources and dates",
            of("data"),
            "participants",
            "Why these sources, and the dates that they cover.",
        ),
        Item("6", "Participants", of("participants"), "participants", "The setting, and any treatments received."),
        Item("7", "Data preparation", of("preparation"), "summary", "The quality checks on each database."),
        Item("8", "Outcome", of("outcome"), open="Why this outcome, and how valid its definition is."),
        Item("9", "Predictors", of("predictors"), open="Why these predictors."),
        Item("10", "Sample size", "Rows available are set beside rows needed.", "sample-size"),
        Item("11", "Missing data", of("missing", "follow-up"), "participants"),
        Item("12", "Analytical methods", of("split", "tuning", "intervals", "validation"), "methods"),
        Item("13", "Class imbalance", of("imbalance"), "sampling"),
        Item(
            "14",
            "Fairness",
            "Each model's page has its performance by sex and age.",
            "models",
            "The approach to fairness.",
        ),
        Item(
            "15",
            "Model output",
            "Each model's page gives the result of flagging people at each risk.",
            "models",
            "The threshold.",
        ),
        Item("16", "Development against evaluation data", "Each model's page compares the case mix.", "models"),
        Item("17-19", "Ethics, open science, and patient involvement", of("software"), open="All but the software."),
        Item("20-21", "Participant flow, characteristics and events", "For each outcome and database.", "participants"),
        Item(
            "22",
            "Model specification",
            "Each model is a file that holds its definitions.",
            open="Where readers can get it.",
        ),
        Item("23", "Performance", "With intervals, by subgroup and by database.", "sites"),
        Item(
            "24",
            "Model updating",
            "Updates are on each model's page." if has_updates else "No model was updated.",
            "models",
        ),
        Item("25-27", "Interpretation, limitations and usability", open="All of it."),
    ]


def probast_items(said: dict[str, str]) -> list[Item]:
    ours = "split" in said
    return [
        Item(
            "1",
            "Participants and data sources",
            f"{said['data']} {said['participants']}",
            "participants",
            "Whether they represent the intended use.",
        ),
        Item(
            "2",
            "Predictors",
            "Every database had the same definitions. " + "No window of records reaches into the risk window." * ours,
            open="Whether they are recorded by the time of use.",
        ),
        Item("3", "Outcome", said["outcome"], open="Whether it is recorded alike for everyone."),
        Item("4.1", "More than apparent performance", f"{said.get('split', '')} {said['validation']}", "sites"),
        Item("4.2", "Enough data", "Rows available are set beside rows needed.", "sample-size"),
        Item("4.3", "Missing data and censoring", f"{said.get('missing', '')} {said['follow-up']}", "participants"),
        Item(
            "4.4",
            "Imbalance corrections",
            f"{said.get('imbalance', '')} Evaluation rows were never resampled.",
            "sampling",
        ),
        Item(
            "4.5",
            "Leakage",
            "No person is on both sides of a split." * ours,
            open="Whether the databases share persons.",
        ),
        Item("4.6", "Every step within resampling", said.get("tuning", ""), "methods"),
        Item("4.7", "Calibration, discrimination and net benefit", "All three are on each model's page.", "models"),
    ]


def sample_sizes(populations: pd.DataFrame, leaders: list[Model]) -> list[dict[str, Any]]:
    leader_of, rows = {(one.developed_on, one.outcome): one for one in leaders}, []
    for row in populations.dropna(subset=["rows", "events"]).query("0 < events < rows").to_dict("records"):
        rate, leader = row["events"] / row["rows"], leader_of.get((row["database"], row["outcome"]))
        aurocs = (one.at(row["database"], "auroc") for one in leaders if one.outcome == row["outcome"])
        auroc = next((score.value for score in aurocs if score.is_known), 0.7)
        needed = {
            "parameters": leader and leader.covariates,
            "to_develop": leader and sample_size.rows_to_develop(rate, max(leader.covariates, 1)),
            "for_auroc": sample_size.rows_for_auroc(rate, auroc),
            "for_ratio": sample_size.rows_for_observed_expected(rate),
        }
        rows.append(row | needed)
    return rows
