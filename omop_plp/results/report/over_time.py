"""Shows results by calendar time: monitored models, and the remedies on each side of a date."""

from operator import attrgetter
from typing import Any, NamedTuple

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.models.drift.history import ALL_FITTED, BASELINE, OPEN
from omop_plp.results.report.overview import ModelSummary
from omop_plp.results.report.wording import count, listed, sentences
from omop_plp.study.model_key import MODEL, ModelKey, described

_MOST_NAMED = 3


class Monitored(NamedTuple):
    model: ModelSummary
    verdict: str


def monitored(tables: dict[str, pd.DataFrame], models: dict[ModelKey, ModelSummary]) -> list[Monitored]:
    """Return each monitored model with its verdict. If there are several, a verdict starts with the model's name."""
    by_model = tables["periods"][tables["periods"].state != BASELINE].groupby(list(MODEL), sort=False)
    shifted = grouped(tables["shifts"].query("alert").itertuples(), attrgetter(*MODEL, "evaluated_on", "period"))
    found = []
    for key, own in by_model:
        name = f"{ModelKey(*key)}:" if len(by_model) > 1 else ""
        verdicts = (
            _verdict(site, periods, {period: shifted.get((*key, site, period), []) for period in periods.period})
            for site, periods in own.groupby("evaluated_on", sort=False)
        )
        found.append(Monitored(models[key], sentences(name, *verdicts)))
    return found


def remedy_tables(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    table = tables["subgroups"].query("grouping == 'date' and split == 'test'")
    keys = [key for key in MODEL if key == "remedy" or table[key].nunique() > 1]
    names = [described(row, keys) or "none" for row in table.to_dict("records")]
    return {
        "remedies": table.assign(model=pd.Series(names, table.index, dtype=str)).drop(columns=["grouping", "split"])
    }


def _verdict(site: str, periods: pd.DataFrame, shifted: dict[str, list[Any]]) -> str:
    """Return the first period that alerted and why. `shifted` has each period's rows of covariates that alerted."""
    watched = periods[periods.state != ALL_FITTED]
    # A period with too few rows to be shown has neither its figures nor its alerts.
    judged = watched[watched.mean_risk.notna() | (watched.alerts != "")]
    pending, hidden = int((judged.state == OPEN).sum()), len(watched) - len(judged)
    alerts = {row.period: row.alerts.split(", ") for row in judged.itertuples() if row.alerts}
    limits = sentences(
        f"Outcomes are pending in {count(pending, 'period')}, where only inputs were judged." if pending else "",
        f"That leaves out {count(hidden, 'period')} with too few rows to be shown." if hidden else "",
    )
    if not alerts:
        return sentences(f"In {site}, there is no alert in {count(len(judged), 'period')}.", limits)
    first = next(iter(alerts))
    share = f"{len(alerts)} of {count(len(judged), 'period')}"
    said = [f"In {site}, {share} drifted, first {first}: in {listed(alerts[first])}."]
    if period := next((period for period, kinds in alerts.items() if "covariates" in kinds), None):
        when = "In that period" if period == first else f"Covariates first alerted in {period}, when"
        said.append(f"{when} {_moves(shifted[period])}.")
    else:
        said.append("No single covariate alerted.")
    named = {*alerts[first], "covariates"}
    later = dict.fromkeys(kind for kinds in alerts.values() for kind in kinds if kind not in named)
    return sentences(*said, f"Later periods also drifted in {listed(later)}." if later else "", limits)


def _moves(shifts: list[Any]) -> str:
    """Return the covariates with their directions. Those that move the risk most come first."""
    moves = [
        f"“{row.name.split(' relative to index: ')[-1]}” {row.direction or 'shifted'}" for row in shifts[:_MOST_NAMED]
    ]
    if others := len(shifts) - len(moves):
        moves.append(f"{count(others, 'other covariate')} shifted")
    return listed(moves) if moves else "the covariates that shifted have too few people to be named"
