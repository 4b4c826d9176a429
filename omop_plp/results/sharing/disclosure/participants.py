"""The shared tables that describe a site's people and its data."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import significant
from omop_plp.results.sharing.disclosure.counts import is_safe, is_small, rounded_like
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.sharing.disclosure.models import models
from omop_plp.results.tables import POPULATION
from omop_plp.study.model_key import MODEL
from omop_plp.study.skipping import SHARED_REASONS


def populations(gate: Gate) -> pd.DataFrame:
    table = gate.exact_populations
    shown = gate.counted(gate.with_sides(table, "training", "test"), "rows", "events", "left_early")
    for name in ("event_rate_censored", "event_rate_no_event"):
        events = rounded_like(table[name] * table.rows, table.events, shown.events.astype(float), gate.minimum)
        shown[name] = significant(events / shown.rows.astype(float), 3)
        shown[name] = shown[name].where(is_safe(table.events, table.rows, table.least))
    return shown


def attrition(gate: Gate) -> pd.DataFrame:
    table = gate.counted(gate.of_populations("attrition"), "entries", "events")
    # A count of people needs no allowance for a person's several entries.
    return gate.counted(table.assign(least=gate.minimum), "persons")


def covariates(gate: Gate) -> pd.DataFrame:
    table = gate.of_populations("covariates")
    is_shown, spread = pd.Series(True, table.index), (table.mean_with - table.mean_without) / table.difference
    for group, size in (("with", table.whole_events), ("without", table.whole_rows - table.whole_events)):
        having = table[f"having_{group}"]
        is_shown &= is_safe(having, size, table.least) & (size >= table.least)
        is_shown &= ~is_small(table[f"behind_{group}"], table.least)
        means = gate.mean(table[f"mean_{group}"], size, spread)
        table[f"mean_{group}"] = gate.share(having, size).where(table.is_share, means)
    fewer = np.minimum(table.whole_events, table.whole_rows - table.whole_events)
    table["difference"] = gate.difference(table, table.mean_with, table.mean_without, fewer, spread)
    # In their own order, the exact differences would show through.
    shown = gate.counted(table[is_shown], "having_with", "having_without")
    return shown.assign(order=-shown.difference.abs()).sort_values([*POPULATION, "order", "covariate_id"])


def differences(gate: Gate) -> pd.DataFrame:
    table = gate.of_supported(gate.of_evaluations("differences"))
    is_of_risks = table.covariate_id.isna() & (table["item"] == "spread of the log-odds")
    is_shown = is_safe(table.having, table["size"], table.least) & ~is_small(table.behind, table.least)
    table = table[is_shown & ~(is_of_risks & table.has_few_risks)].merge(
        models(gate)[[*MODEL, "training_rows", "training_events"]], how="left"
    )
    spread = (table.here - table.development) / table.difference
    here, development = (gate.mean(table[name], table["size"], spread) for name in ("here", "development"))
    here = gate.share(table.having, table["size"]).where(table.is_share, here)
    trained_rate = (table.training_events / table.training_rows).astype(float)
    is_rate = table.covariate_id.isna() & (table["item"] == "event rate")
    development = significant(trained_rate, 3).where(is_rate, development)
    difference = gate.difference(table, here, development, table["size"], spread)
    return table.assign(here=here, development=development, difference=difference)


def absent(gate: Gate) -> pd.DataFrame:
    table = gate.of_supported(gate.of_evaluations("absent"))
    return table.assign(weight=table.weight.round(2))


def notes(gate: Gate) -> pd.DataFrame:
    return gate.results.table("notes")


def broken_rows(gate: Gate) -> pd.DataFrame:
    return gate.counted(gate.results.table("broken_rows").assign(least=gate.minimum), "rows", "of_rows")


def skipped(gate: Gate) -> pd.DataFrame:
    """A reason may quote counts, data or a path, so only its cause leaves."""
    table = gate.results.table("skipped")
    return table.assign(reason=table.cause.map(SHARED_REASONS))
