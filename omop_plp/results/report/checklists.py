"""Gives the evidence for each item of the reporting checklists, and the sample sizes that they ask about."""

from typing import NamedTuple

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp._utils.records import Records
from omop_plp.evaluation import sample_size
from omop_plp.results.report.overview import ModelSummary
from omop_plp.results.report.wording import listed
from omop_plp.study.model_key import PROBLEM, ProblemKey
from omop_plp.study.problem import TableProblem
from omop_plp.study.study import Study


class Item(NamedTuple):
    number: str
    topic: str
    evidence: str = ""
    section: str = ""  # of the report
    open: str = ""  # what only an author can say


def tripod_items(said: dict[str, str], tables: dict[str, pd.DataFrame]) -> list[Item]:
    has_updates, groupings = len(tables["updates"]) > 0, tables["subgroups"].grouping.unique().tolist()
    of_people = [name for name in groupings if name not in ("year", "date")]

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
            f"Each model's page has its performance by {listed(of_people)}." if of_people else "",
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
        Item("20-21", "Participant flow, characteristics and events", "For each problem and database.", "participants"),
        Item(
            "22",
            "Model specification",
            "Each model is a file that holds its definitions.",
            open="Where readers can get it.",
        ),
        Item("23", "Performance", f"With intervals, by {listed([*groupings, 'database'])}.", "sites"),
        Item(
            "24",
            "Model updating",
            "Updates are on each model's page." if has_updates else "No model was updated.",
            "models",
        ),
        Item("25-27", "Interpretation, limitations and usability", open="All of it."),
    ]


def probast_items(said: dict[str, str], study: Study) -> list[Item]:
    is_ours = "split" in said
    knows_persons = all(one.table.id for one in study.problems if isinstance(one, TableProblem))
    predictors = "Every database had the same definitions."
    predictors += " No window of records reaches into the risk window." if is_ours else ""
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
            predictors if study.cohort_problems else "",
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
            "No person is on both sides of a split." if is_ours and knows_persons else "",
            open="Whether the databases share persons."
            + ("" if knows_persons else " The table names no id, so also whether a person has several rows."),
        ),
        Item("4.6", "Every step within resampling", said.get("tuning", ""), "methods"),
        Item("4.7", "Calibration, discrimination and net benefit", "All three are on each model's page.", "models"),
    ]


def sample_sizes(populations: pd.DataFrame, leaders: list[ModelSummary]) -> Records:
    """Return each population's sizes, with the rows that a development and a validation there would need."""
    by_problem, rows = grouped(leaders, lambda one: one.key.problem), []
    for row in populations.dropna(subset=["rows", "events"]).query("0 < events < rows").to_dict("records"):
        key, rate = ProblemKey(*(row[part] for part in PROBLEM)), row["events"] / row["rows"]
        leader = next((one for one in by_problem.get(key, []) if one.key.developed_on == row["database"]), None)
        aurocs = (one.at(row["database"], "auroc") for one in by_problem.get(key, []))
        auroc = next((score.value for score in aurocs if score.is_known), 0.7)
        needed = {
            "key": key,
            "parameters": leader and leader.covariates,
            "to_develop": leader and sample_size.rows_to_develop(rate, max(leader.covariates, 1)),
            "for_auroc": sample_size.rows_for_auroc(rate, auroc),
            "for_ratio": sample_size.rows_for_observed_expected(rate),
        }
        rows.append(row | needed)
    return rows
