"""Keeps the models that are built from several sites from counting as further sites."""

from collections.abc import Collection, Mapping

import pandas as pd

from omop_plp.results.report.overview import ModelSummary, Score
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.model_key import ModelKey


def of_single_sites(tables: Mapping[str, pd.DataFrame], databases: Collection[str]) -> dict[str, pd.DataFrame]:
    """Return the tables without pooled and combined models, which are no independent evidence on a sampler."""
    built = [name for name in tables["models"].developed_on.unique() if BuiltFrom.of(name, databases).way != "site"]
    return {
        name: table[~table.developed_on.isin(built)] if built and "developed_on" in table else table
        for name, table in tables.items()
    }


def listed_models(
    models: Mapping[ModelKey, ModelSummary], left_out: pd.DataFrame, databases: Collection[str]
) -> list[ModelSummary]:
    """Return the models to list. One that leaves a site out is listed only as the whole model's score at that site."""
    listed = []
    for key, model in models.items():
        way, site = BuiltFrom.of(key.developed_on, databases)
        if site is None or (whole := models.get(key._replace(developed_on=way))) is None:
            listed.append(model)
        else:
            whole.scores |= {place: score for place, score in model.scores.items() if place[1:] == ("external", site)}
    for row in left_out.itertuples():
        if whole := models.get(ModelKey.of(row._asdict())):
            whole.pooled[row.metric] = Score.of(row)
    return listed
