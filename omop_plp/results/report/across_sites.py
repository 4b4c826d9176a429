"""Describes the models that are built from several sites, and keeps them from counting as further sites."""

from collections.abc import Collection, Iterator, Mapping

import pandas as pd

from omop_plp.results.report.overview import ModelSummary, Score
from omop_plp.results.report.wording import listed
from omop_plp.results.report.work import Work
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
    kept = []
    for key, model in models.items():
        way, site = BuiltFrom.of(key.developed_on, databases)
        if site is None or (whole := models.get(key._replace(developed_on=way))) is None:
            kept.append(model)
        else:
            whole.scores |= {place: score for place, score in model.scores.items() if place[1:] == ("external", site)}
    for row in left_out.itertuples():
        if whole := models.get(ModelKey.of(row._asdict())):
            whole.pooled[row.metric] = Score.of(row)
    return kept


def methods(work: Work) -> Iterator[str]:
    """Yield the sentences on how pooled and combined models were built and evaluated."""
    tables, databases = work.shared.tables, work.shared.about.databases
    models = tables["models"][tables["models"].existing_from == ""]
    built = [BuiltFrom.of(name, databases) for name in models.developed_on]
    ways = {one.way for one in built}
    if "combined" in ways:
        yield (
            "A combined model averaged the scores of the databases\u2019 own models, weighted by their events, so no "
            "rows were shared. Its slope and intercept were set from the summaries that came with those models."
        )
        if models.settings.str.contains('"slope_from": "validations"').any():
            yield "Those of the model of all databases were then adjusted by the databases\u2019 validations."
    if "pooled" in ways:
        yield (
            "A pooled model was developed on the training rows of several databases, allowing each its own intercept. "
            "For a new database, it has the mean of those intercepts by random effects."
        )
    scored = work.metrics_of("external")[["developed_on", "evaluated_on"]].drop_duplicates().itertuples(index=False)
    pairs = [(BuiltFrom.of(name, databases), site) for name, site in scored]
    if left_out := [one for one, site in pairs if one.left_out == site]:
        kinds, sites = sorted({one.way for one in left_out}), dict.fromkeys(str(one.left_out) for one in left_out)
        models_were = f"{listed(kinds)} model{' was' if len(kinds) == 1 else 's were'}"
        each = f"each of {listed(sites)}" if len(sites) > 1 else listed(sites)
        yield f"The {models_were} also built without {each}, and validated there (internal-external cross-validation)."
