"""Sets the size of each population beside the rows that a development and an evaluation there would need."""

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp._utils.records import Records
from omop_plp.evaluation import sample_size
from omop_plp.results.report.overview import ModelSummary
from omop_plp.results.report.work import Work
from omop_plp.study.model_key import PROBLEM, ProblemKey


def sample_sizes(work: Work, leaders: list[ModelSummary]) -> Records:
    """Return a row for each population. A size is None where the population was not used in that way."""
    by_problem, rows = grouped(leaders, lambda one: one.key.problem), []
    developed = {one.key for one in work.developed}
    validated = set(work.metrics_of("external")[["evaluated_on", *PROBLEM]].itertuples(index=False, name=None))
    populations = work.shared.tables["populations"].dropna(subset=["rows", "events"]).query("0 < events < rows")
    for row in populations.to_dict("records"):
        key, rate, here = ProblemKey(*(row[part] for part in PROBLEM)), row["events"] / row["rows"], row["database"]
        own = by_problem.get(key, [])
        leader = next((one for one in own if one.key.developed_on == here and one.key in developed), None)
        auroc = next((score.value for one in own if (score := one.at(here, "auroc")).is_known), 0.7)
        testing = work.testing_of(key) if pd.notna(row["training_rows"]) else None
        needed = {
            "key": key,
            "parameters": leader and leader.covariates,
            "to_develop": leader and sample_size.rows_to_develop(rate, max(leader.covariates, 1)),
            "test_rows": row["rows"] if testing == "nested" else None if testing == "untested" else row["test_rows"],
            "validated_rows": row["rows"] if (here, *key) in validated else None,
            "for_auroc": sample_size.rows_for_auroc(rate, auroc),
            "for_ratio": sample_size.rows_for_observed_expected(rate),
        }
        rows.append(row | needed)
    return rows
