"""Shows results by calendar time: monitored models, and the remedies on each side of a date."""

from typing import NamedTuple

import pandas as pd

from omop_plp.results.report.overview import ModelSummary
from omop_plp.results.report.wording import count, listed
from omop_plp.study.model_key import MODEL, ModelKey, described


class Monitored(NamedTuple):
    model: ModelSummary
    verdict: str


def monitored(periods: pd.DataFrame, models: dict[ModelKey, ModelSummary]) -> list[Monitored]:
    return [
        Monitored(models[key], " ".join(_verdict(*site) for site in own.groupby("evaluated_on", sort=False)))
        for key, own in periods[periods.state != "baseline"].groupby(list(MODEL), sort=False)
    ]


def remedy_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    table = tables["subgroups"].query("grouping == 'date' and split == 'test'")
    keys = [key for key in MODEL if key == "remedy" or table[key].nunique() > 1]
    names = [described(row, keys) or "none" for row in table.to_dict("records")]
    return {
        "remedies": table.assign(model=pd.Series(names, table.index, dtype=str)).drop(columns=["grouping", "split"])
    }


def _verdict(site: str, periods: pd.DataFrame) -> str:
    alerting, total = periods[periods.alerts != ""], count(int((periods.state != "only training rows").sum()), "period")
    if alerting.empty:
        return f"In {site}, there is no alert in {total}."
    kinds = dict.fromkeys(kind for alerts in alerting.alerts for kind in alerts.split(", "))
    return f"In {site}, {len(alerting)} of {total} drifted, first {alerting.period.iloc[0]}: in {listed(kinds)}."
