"""The shared tables that say how well the models do."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from omop_plp._utils.rounding import round_within, significant
from omop_plp.evaluation.metrics import metrics_where
from omop_plp.evaluation.tables import SMOOTH_TRIM
from omop_plp.results.sharing.aggregates import WITHHELD
from omop_plp.results.sharing.disclosure.counts import is_safe, is_small, rounded_like
from omop_plp.results.sharing.disclosure.curves import merged_curves, thinned_survival
from omop_plp.results.sharing.disclosure.estimates import (
    USUAL_STEP,
    applies,
    are_where,
    relative_error,
    rounding_margins,
    shown_estimates,
)
from omop_plp.results.sharing.disclosure.gate import Gate
from omop_plp.results.tables import ESTIMATE, EVALUATION
from omop_plp.study.external import AS_RECEIVED
from omop_plp.study.model_key import MODEL


def metrics(gate: Gate) -> pd.DataFrame:
    return _shown_metrics(gate, gate.exact_metrics)


def rounding(gate: Gate) -> pd.DataFrame:
    table = gate.exact_metrics
    pooled = table[(table.split == "external") & table.metric.isin(metrics_where(lambda one: one.pooled_on))]
    return rounding_margins(_shown_metrics(gate, pooled).query("standard_error > 0"))


def _shown_metrics(gate: Gate, exact: pd.DataFrame) -> pd.DataFrame:
    table = exact.merge(gate.evaluations.join(gate.pooled_rates), on=list(EVALUATION))
    table["shown_rate"] = table.shown_rate.mask(are_where(table.metric, lambda one: one.pooled_on), table.pooled_rate)
    is_fine = are_where(table.metric, lambda one: one.disclosure.is_fine)
    step = table.fine_step.where(is_fine, table.fine_step.clip(lower=USUAL_STEP))
    has_no_interval = are_where(table.metric, lambda one: one.disclosure.hides_error == "with_small_cell")
    has_no_interval &= is_small(table.smallest_at_max_f1, table.least)
    has_no_interval |= are_where(table.metric, lambda one: one.disclosure.hides_error == "always")
    table = shown_estimates(table.assign(standard_error=table.standard_error.mask(has_no_interval)), step)
    is_hidden = table.is_hidden | (applies(table, lambda rule: rule.withheld) & table.value.notna())
    table.loc[is_hidden, [*ESTIMATE, "standard_error"]] = np.nan
    note = table.note.mask(is_hidden, f"{WITHHELD}: it could reveal a count under {gate.minimum}")
    return table.assign(note=note, rows=table.shown_rows, events=table.shown_events)


def curves(gate: Gate) -> pd.DataFrame:
    return merged_curves(gate.of_evaluations("risk_groups").query("0 < rate < 1"), gate.minimum)


def smooth_calibration(gate: Gate) -> pd.DataFrame:
    table = gate.of_evaluations("smooth_calibration").query("0 < rate < 1 and not has_few_risks")
    table = table[np.maximum(table["size"] // 100, SMOOTH_TRIM) >= table.least]
    # No point of the curve is more certain than it would be if it rested on all the rows.
    width = USUAL_STEP * table.observed * relative_error(table.observed, table.shown_rows)
    return table.assign(observed=round_within(table.observed, width))


def cutoffs(gate: Gate) -> pd.DataFrame:
    table = gate.of_evaluations("cutoffs").query("0 < rate < 1")
    others = table["size"] - table.size_with
    is_shown = is_safe(table.flagged_events, table.size_with, table.least)
    is_shown &= is_safe(table.flagged_rows - table.flagged_events, others, table.least)
    sizes = {
        "flagged": (table["size"], table.shown_rows),
        "sensitivity": (table.size_with, table.shown_events),
        "specificity": (others, table.shown_rows - table.shown_events),
    }
    for name, (size, shown) in sizes.items():
        share = rounded_like(table[name] * size, size, shown, gate.minimum) / shown
        table[name] = significant(share.clip(upper=1), 3)
    return table[is_shown]


def survival_curves(gate: Gate) -> pd.DataFrame:
    return thinned_survival(gate.of_evaluations("survival_curves"), gate.minimum)


def updates(gate: Gate) -> pd.DataFrame:
    table = gate.of_evaluations("updates").query("not is_solvable")
    is_received, keys = table["update"] == AS_RECEIVED, [*EVALUATION, "metric"]
    # An update on these rows expects about as many events as they have, whatever the model was.
    shown = shown_estimates(table[~is_received].assign(is_expected_known=False))
    if not is_received.any():
        return shown
    # Rounded a second time, the received model's figures would narrow those of the table `metrics`.
    received = _shown_metrics(gate, gate.exact_metrics.merge(table.loc[is_received, keys]))
    return pd.concat([received.assign(update=AS_RECEIVED), shown], ignore_index=True)


def pairs(gate: Gate) -> pd.DataFrame:
    """A model whose metrics could be solved is compared only by its shown AUROC, and with a model of many risks."""
    aurocs = _shown_metrics(gate, gate.exact_metrics.query("metric == 'auroc' and split == 'test'"))
    aurocs = aurocs.query("not is_hidden")[[*MODEL, "value", "is_solvable", "has_few_risks"]]
    table = gate.of_split("pairs", "test").merge(aurocs[[*MODEL]].assign(auroc=aurocs.value))
    # An existing model is set against the models of every sampler, selector and remedy.
    steps = ["sampler", "selector", "remedy"]
    existing = aurocs.merge(gate.exact_models.query("existing_from != ''")[[*MODEL]]).drop(columns=steps)
    existing = existing.merge(table[steps].drop_duplicates(), how="cross")
    aurocs = pd.concat([aurocs, existing]).drop_duplicates(list(MODEL)) if len(existing) else aurocs
    others = aurocs.rename(columns=lambda name: name if name in MODEL else f"other_{name}")
    found = [
        table[table.differs_in == part].merge(others.rename(columns={part: "against"}))
        for part in table.differs_in.unique()
    ]
    if not found:
        return table
    table = pd.concat(found, ignore_index=True)
    is_coarse = table.is_solvable | table.other_is_solvable
    moved = (table.auroc - table.other_value - table.value).where(is_coarse, 0)
    table = table.assign(**{name: table[name] + moved for name in ESTIMATE})
    table = table[~is_coarse | ((table.metric == "auroc") & ~(table.has_few_risks & table.other_has_few_risks))]
    shown = shown_estimates(table.assign(metric="difference")).assign(metric=table.metric)
    p_values = 2 * ndtr(-(shown.value / shown.standard_error).abs())
    q_values = (p_values * np.ceil((table.q_value / table.p_value).fillna(1) - 1e-9)).clip(upper=1)
    table = table.assign(
        p_value=table.p_value.mask(is_coarse, p_values), q_value=table.q_value.mask(is_coarse, q_values)
    )
    for name in ("p_value", "q_value"):
        # Rounded down, each stays on its side of 0.05.
        scale = 10.0 ** -np.floor(np.log10(chance := table[name].clip(lower=1e-4)))
        shown[name] = np.floor(chance * scale + 1e-9) / scale
    return shown


def learning(gate: Gate) -> pd.DataFrame:
    table = gate.of_split("learning", "test")
    table = table[is_safe(table.training_events, table.training_rows, table.least)]
    shown = shown_estimates(table.assign(metric="auroc", value=table.auroc), table.fine_step)
    return gate.with_sides(shown.assign(auroc=shown.value), "training")
