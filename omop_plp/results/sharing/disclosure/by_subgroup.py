"""The shared tables of performance within subgroups."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, significant
from omop_plp.evaluation.estimate import Z_95
from omop_plp.evaluation.metrics import metrics_in
from omop_plp.evaluation.subgroups import RATE_CELLS, benefit_variance, gap_interval, wilson
from omop_plp.results.sharing.disclosure.counts import is_few, is_small, rounded_like
from omop_plp.results.sharing.disclosure.estimates import shown_estimates, with_shown_metrics
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.tables import ESTIMATE, EVALUATION

# Two groups are nearly the same rows if their sizes differ by less than this share, and their events by a step at most.
_NEARLY = 0.1


def subgroups(gate: Gate) -> pd.DataFrame:
    table = with_shown_metrics(_shown_groups(gate), metrics_in("subgroups"))
    return table.assign(rows=table.shown_rows, events=table.shown_events)


def subgroup_metrics(gate: Gate) -> pd.DataFrame:
    """A gap is worked out from the two shown estimates, so it says nothing more than they do."""
    exact = gate.results.table("subgroup_metrics")
    table = exact.drop(columns="standard_error").merge(_shown_groups(gate), on=[*EVALUATION, "grouping", "group"])
    is_of_all_risks = table.threshold.isna()
    parts = shown_estimates(table[is_of_all_risks]), _at_thresholds(table[~is_of_all_risks], gate.minimum)
    table = pd.concat(parts).sort_index()
    keys, is_reference = ["evaluation", "grouping", "metric", "threshold"], table.group == table.reference
    theirs = table[keys].merge(table[is_reference], on=keys, how="left").set_index(table.index)
    own, other = ([one[name] for name in ESTIMATE] for one in (table, theirs))
    gaps = gap_interval(own, other, table.correlation.fillna(0).round(1))
    shown = {
        name: significant(ends.mask(is_reference).round(10), digits)
        for name, ends, digits in zip(("gap", "gap_lower", "gap_upper"), gaps, (4, 3, 3), strict=True)
    }
    # A group that is left out is not named either.
    return table.assign(reference=theirs.group.fillna(""), **shown)


def _shown_groups(gate: Gate) -> pd.DataFrame:
    table = gate.of_evaluations("subgroups")
    # A subgroup has fewer risks still, and smaller cells.
    table = table[~(table.is_solvable | (table.has_few_risks & is_small(table.smallest_at_a_level, table.least)))]
    cells, keys = {"ill": table.events, "well": table.rows - table.events}, [table.evaluation, table.grouping]
    is_hidden = (cells["ill"] < table.least) | (cells["well"] < table.least)
    # Small groups could be had by subtraction, so the next smallest goes with them.
    exposed = np.any(
        [is_small((cell * is_hidden).groupby(keys).transform("sum"), table.least) for cell in cells.values()],
        axis=0,
    )
    is_next = table.events.mask(is_hidden).astype(float).groupby(keys).rank(method="first") == 1
    table = table[~is_hidden & ~(exposed & is_next)]
    rows = rounded_like(table.rows, table["size"], table.shown_rows, gate.minimum)
    events = rounded_like(table.events, table.size_with, table.shown_events, gate.minimum)
    if gate.study.evaluation.subgroups is not None:
        table = table.assign(is_expected_known=table.is_expected_known | _has_twin(table, rows, events, gate.minimum))
    return gate.with_rates(table.assign(rate=np.nan), rows, events)


def _has_twin(groups: pd.DataFrame, rows: pd.Series, events: pd.Series, step: int) -> pd.Series:
    """Return which groups may be nearly the same rows as a group of another grouping, or as all of the rows.

    The model expects about as many events in both, so two exact ratios of observed to expected events would give the
    difference between their events. Only rounded counts decide this.
    """
    own = groups[["evaluation", "grouping"]].assign(rows=rows, events=events)
    whole = own.assign(grouping="", rows=groups.shown_rows, events=groups.shown_events).drop_duplicates()
    both = own.reset_index(names="place").merge(pd.concat([own, whole]), on="evaluation", suffixes=("", "_other"))
    is_near = (both.rows - both.rows_other).abs() <= np.maximum(_NEARLY * both.rows, step)
    is_near &= ((both.events - both.events_other).abs() <= step) & (both.grouping != both.grouping_other)
    return pd.Series(groups.index.isin(both.place[is_near]), groups.index)


def _at_thresholds(table: pd.DataFrame, step: int) -> pd.DataFrame:
    """Return each figure as the rounded cells give it, or blank if one of its two cells is few.

    Only the positives are rounded. The negatives are what is left of the group's shown size and events.
    """
    # With censoring, the cells stand for more events than were seen.
    weighted = table.true_positives + table.false_negatives
    events = rounded_like(weighted, table.size_with, table.shown_events, step)
    true, false = (rounded(table[name].round(), step) for name in RATE_CELLS["ppv"])
    cells = {"true_positives": true, "false_positives": false}
    cells |= {"false_negatives": events - true, "true_negatives": table.shown_rows - events - false}
    first, second, exact = true, false, np.minimum(table.true_positives, table.false_positives)
    for metric, (one, other) in RATE_CELLS.items():
        is_own = table.metric == metric
        first, second = first.mask(is_own, cells[one]), second.mask(is_own, cells[other])
        exact = exact.mask(is_own, np.minimum(table[one], table[other]))
    is_hidden = is_few(first, table.least, step) | is_few(second, table.least, step) | table.value.isna()
    seen = table.fewest_seen.astype(float)
    is_hidden |= is_small(seen, table.least) & (exact - seen >= step / 2)
    # The intervals allow for the rounding too, whose variance is a twelfth of the step's square for each count.
    of_rounding = (step**2 - 1) / 12 * (1 / first.clip(lower=1) + 1 / second.clip(lower=1))
    design_effect = round_within(table.design_effect, 0.2 * table.design_effect) + of_rounding
    share = first / (first + second)
    benefit = (true - table.threshold / (1 - table.threshold) * false) / table.shown_rows
    margin = Z_95 * np.sqrt(design_effect * benefit_variance(true, false, table.shown_rows, table.threshold))
    of_shares, of_benefit = (
        (share, *wilson(share, (first + second) / design_effect)),
        (benefit, benefit - margin, benefit + margin),
    )
    found = {
        name: significant(one.mask(table.metric == "net_benefit", other).mask(is_hidden), 3)
        for name, one, other in zip(ESTIMATE, of_shares, of_benefit, strict=True)
    }
    return table.assign(**found)
