"""Gives the evidence for each item of TRIPOD+AI and PROBAST+AI that applies to the work."""

from typing import NamedTuple

from omop_plp.results.report.methods import Methods
from omop_plp.results.report.wording import listed, sentences
from omop_plp.results.report.work import Work

_SIZES = "Rows available are set beside rows needed."
_NOT_RESAMPLED = "Does not apply: performance was estimated on other rows, and not by resampling."


class Item(NamedTuple):
    number: str
    topic: str
    evidence: str = ""
    section: str = ""  # of the report
    open: str = ""  # what only an author can say


def tripod_items(said: Methods, work: Work) -> list[Item]:
    """Return the items in the checklist's order. Those for development alone are left out if there was none."""
    groupings = work.shared.tables["subgroups"].grouping.unique().tolist()
    of_people = [name for name in groupings if name not in ("year", "date")]
    fairness = f"Each model\u2019s page has its performance by {listed(of_people)}." if of_people else ""
    performance = "sites" if work.validated_on else "models" if work.is_evaluated else "drift"
    by = [*groupings, *(["database"] if work.is_evaluated else []), *(["period"] if work.monitored_on else [])]
    output = "Each model gives a risk, and learnt four thresholds from its out-of-fold predictions."
    applied = "Each saved model was applied by the software to predictors that it read from the data."
    items = [
        Item("1-4", "Title, abstract, background and objectives", open="All of it."),
        Item("5a", "Sources of data", sentences(said.data, said.models), open="Why these, and whom they represent."),
        Item("5b", "Dates", open="When entries began and ended, and when follow-up ended."),
        Item("6a", "Setting", open="The kind of care, and the number and places of the centres."),
        Item("6b", "Eligibility", said.participants, "participants"),
        Item("6c", "Treatments", open="Any that people received, and how they were handled."),
        Item("7", "Preparation of the data", said.preparation, open="The quality checks, also by group of people."),
        Item("8", "Outcome", said.outcome, open="Why this outcome, who assessed it, and whether they were blinded."),
        Item("9a", "Choice of predictors", sentences(said.predictors, said.selection), open="Why these candidates."),
        Item("9b-c", "Definition of the predictors", said.predictors, open="How, when and by whom they were measured."),
        _sample_size("10", work),
        Item("11", "Missing data", sentences(said.missing, said.follow_up), "participants"),
        Item("12a", "Use of the data", said.split, "participants"),
        Item("12b", "Form of the predictors", said.preparation),
        Item(
            "12c", "Building the model", sentences(said.tuning, said.calibration, said.remedies), open="Why this way."
        ),
        Item(
            "12d",
            "Differences between clusters",
            sentences(said.across_sites, said.pooling),
            "sites",
            "" if said.pooling else "Whether and how differences between hospitals or regions were handled.",
        ),
        Item("12e", "Measures of performance", sentences(said.measures, said.monitoring)),
        Item("12f", "Updating", said.updating, open="" if said.updating else "Whether any model was updated, and how."),
        Item("12g", "Calculation of the predictions", applied),
        Item("13", "Class imbalance", _imbalance(said, work), "sampling" if work.sampled else "", _why(work)),
        Item("14", "Fairness", fairness, "models", "The approach to fairness."),
        Item("15", "Output of the model", output, "models", "The threshold for use, and why."),
        Item(
            "16",
            "Setting and definitions, in development and in evaluation",
            _definitions(work),
            open="How the settings differ, and any difference in eligibility, outcome or predictors.",
        ),
        Item("17-19", "Ethics, open science, and patient involvement", said.software, open="All but the software."),
        Item("20a", "Flow of participants", "For each problem and database.", "participants", "The time followed."),
        Item("20b", "Characteristics", "Table 1." if work.has("table_one") else "", "characteristics", "Key dates."),
        Item(
            "20c",
            "Case mix against the development data",
            "Each validated model\u2019s page compares them."
            if work.has("differences")
            else "Each period\u2019s covariates are set against them."
            if work.has("shifts")
            else "",
            "models" if work.has("differences") else "drift",
        ),
        Item("21", "People and events in each analysis", "Beside each estimate.", performance),
        Item(
            "22", "The full model", "A model\u2019s page gives its covariates.", "models", "Where readers can get it."
        ),
        Item("23a", "Performance", f"With intervals, by {listed(by)}.", performance),
        Item("23b", "Performance across clusters", "By database." if work.validated_on else "", "sites"),
        Item("24", "Results of updating", "On each updated model\u2019s page." if said.updating else "", "models"),
        Item("25-27", "Interpretation, limitations and usability", open="All of it."),
    ]
    return [one for one in items if work.developed or one.number not in ("9a", "12a", "12b", "12c", "15", "22")]


def probast_parts(said: Methods, work: Work) -> dict[str, list[Item]]:
    """Return the items of the tool's two parts, each only if the work has that part."""
    parts = {}
    if work.developed:
        parts["Development: quality"] = [
            *_first_domains(said, work, f"Models were developed on {listed(work.developed_on or ['several sites'])}."),
            _sample_size("4.1", work),
            Item("4.2", "Handling of measured values and categories", said.preparation),
            Item("4.3", "Missing and censored data", sentences(said.missing, said.follow_up), "participants"),
            Item("4.4", "Recalibration after rebalancing", _imbalance(said, work)),
            Item("4.5", "Guards against overfitting", sentences(said.tuning, said.calibration)),
        ]
    if work.has("metrics") or work.monitored_on:
        evaluation = sentences(said.split, said.validation, said.monitoring)
        is_resampled = "nested" in work.testings or "untested" in work.testings
        parts["Evaluation: risk of bias"] = [
            *_first_domains(said, work, said.data),
            Item("4.1", "More than apparent performance", evaluation, "sites" if work.validated_on else ""),
            _sample_size("4.2", work),
            Item("4.3", "Missing and censored data", sentences(said.missing, said.follow_up), "participants"),
            Item("4.4", "Evaluation without rebalancing", "The rows of an evaluation were never rebalanced."),
            _leakage(work),
            Item("4.6", "Every step repeated in resampling", _resampling(work) if is_resampled else _NOT_RESAMPLED),
            Item(
                "4.7",
                "Calibration, discrimination and net benefit",
                said.measures or "Calibration and discrimination are given for each period with complete outcomes.",
                "models" if work.is_evaluated else "drift",
                "" if work.has("curves") else "Net benefit, which this report does not show.",
            ),
        ]
    return parts


def _first_domains(said: Methods, work: Work, data: str) -> list[Item]:
    """Return the domains of participants, predictors and outcome, whose questions both parts ask."""
    is_before = work.is_omop and bool(work.developed)
    before = "For the models developed here, no window of records reaches into the risk window." if is_before else ""
    alike = "A model prepares every row in the same way."
    if any(one.recipe.remedy.standardising_period for one in work.developed):
        alike = "Models that standardise by period prepare a row according to its date."
    return [
        Item("1.1-1.2", "Sources of data and design", data, open="Whether they suit the question."),
        Item(
            "1.3",
            "Inclusions and exclusions",
            said.participants,
            "participants",
            "Whether they represent the intended use.",
        ),
        Item("2.1", "Predictors defined alike", said.predictors, open="Whether they are recorded alike for everyone."),
        Item("2.2", "Predictors prepared alike", alike if work.developed else ""),
        Item(
            "2.3-2.4",
            "Predictors blind to the outcome, and known in time",
            before,
            open="Whether they are recorded by the time of use.",
        ),
        Item(
            "3.1-3.4",
            "The outcome and its timing",
            said.outcome,
            open="Whether it is valid, recorded alike for everyone and without the predictors, and timed suitably.",
        ),
    ]


def _sample_size(number: str, work: Work) -> Item:
    return Item(number, "Sample size", _SIZES if work.is_evaluated else "", "sample-size", "Whether it is enough.")


def _imbalance(said: Methods, work: Work) -> str:
    earlier = "Some models that were developed earlier had been fitted on rebalanced rows."
    if not work.developed:
        return earlier if work.sampled else ""
    return sentences(said.imbalance, said.calibration if work.sampled else "")


def _why(work: Work) -> str:
    return "Why the classes were rebalanced." if work.sampled else ""


def _definitions(work: Work) -> str:
    if not work.received:
        return "Development and evaluation had the same definitions of eligibility, outcome and predictors."
    return "The methods give the definitions that were used here. A model\u2019s development may have had others."


def _leakage(work: Work) -> Item:
    evidence = [
        "No person is on both sides of a split." if work.developed and work.knows_persons else "",
        "Rows that were recognised as a model\u2019s training data were left out."
        if work.validated_on or work.monitored_on
        else "",
    ]
    unknown = [
        "Whether the databases share persons." if work.validated_on or work.received else "",
        "" if work.knows_persons else "The table names no id, so whether a person has several rows.",
    ]
    return Item("4.5", "No leakage", sentences(*evidence), open=sentences(*unknown))


def _resampling(work: Work) -> str:
    return sentences(
        "In nested cross-validation, all of the development was repeated without each outer fold."
        if "nested" in work.testings
        else "",
        "Without a test set, any settings were chosen on the same folds that give the cross-validated scores."
        if "untested" in work.testings
        else "",
    )
