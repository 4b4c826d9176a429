"""The one table of what happens at each of the study's thresholds, and at each that was learnt in the folds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from omop_plp.results.report.ranges.bounds import Range, around, looked_up, numbers, share_range, to_digits
from omop_plp.results.report.ranges.sizes import rate_factors
from omop_plp.results.sharing.aggregates import WITHHELD
from omop_plp.results.tables import EVALUATION
from omop_plp.study.model_key import MODEL

_KEYS = list(EVALUATION)
_RATES = ("flagged", "sensitivity", "specificity", "ppv", "npv", "net_benefit")
_OF_THE_STUDY = "set by the study"
_LEARNT = ("mean", "balanced", "sensitivity", "specificity")
_SMALL_CELL = f"{WITHHELD}: it could reveal a small count"


def flagging_table(tables: Mapping[str, pd.DataFrame], thresholds: Sequence[float]) -> pd.DataFrame:
    """Return exact rates as they were stored. A rounded rate has only its range."""
    columns, cutoffs = [*_KEYS, "rule", "threshold", *_RATES, "rounded_to"], tables["cutoffs"]
    parts = [pd.DataFrame(columns=columns).astype(dict.fromkeys(columns, float) | EVALUATION | {"rule": str})]
    if "thresholds" in tables:
        parts += [tables["thresholds"].assign(rule=_OF_THE_STUDY)[columns], cutoffs[cutoffs.rounded_to == 0][columns]]
    if len(sizes := tables["sizes"][tables["sizes"].split != "cv"]):
        parts.append(_rounded(sizes, tables, list(dict.fromkeys(thresholds))))
    table = pd.concat(parts, ignore_index=True)
    rule = table.rule.where(table.rule == _OF_THE_STUDY, "learnt: " + table.rule)
    return table.assign(rule=rule, note=table.get("note", pd.Series("", table.index)).fillna("").astype(str))


def _rounded(sizes: pd.DataFrame, tables: Mapping[str, pd.DataFrame], thresholds: list[float]) -> pd.DataFrame:
    sizes = sizes.assign(evaluation=np.arange(len(sizes)))
    numbered = sizes[[*_KEYS, "evaluation"]]
    curves = tables["curves"].merge(numbered).sort_values(["evaluation", "risk_from"], ascending=[True, False])
    rules = pd.DataFrame({"rule": [_OF_THE_STUDY] * len(thresholds) + [*_LEARNT]})
    rules["stated"] = pd.Series(thresholds, dtype=float)
    cutoffs = tables["cutoffs"].merge(numbered)[["evaluation", "rule", "threshold", *_RATES[:3]]]
    table = sizes.merge(rules, how="cross").merge(cutoffs, how="left", on=["evaluation", "rule"])
    table["threshold"] = table.stated.fillna(table.threshold)
    # A model that gives points has no thresholds, and neither have rows without an event. Nothing is withheld there.
    is_withheld = tables["metrics"].query("metric == 'event_rate'").merge(numbered).set_index("evaluation").note
    has_curves = table.evaluation.isin(curves.evaluation)
    table = table[has_curves | table.evaluation.map(is_withheld.str.startswith(WITHHELD)).astype(bool)]
    # No threshold is learnt for an existing model, nor for the outer folds of nested cross-validation.
    existing = looked_up(table, tables["models"], list(MODEL)).existing_from.to_numpy() != ""
    is_nested = (table.split == "test") & table.is_whole
    table = table[table.threshold.notna() | ~(existing | is_nested)].reset_index(drop=True)
    ranges = _ranges(table, curves)
    is_shown = table.evaluation.isin(curves.evaluation) & table.threshold.notna()
    found = {
        name: np.where(is_shown, ends, np.nan) for rate in _RATES for name, ends in ranges[rate].named(rate).items()
    }
    return table[[*_KEYS, "rule", "threshold", "rounded_to"]].assign(**found, note=np.where(is_shown, "", _SMALL_CELL))


def _ranges(table: pd.DataFrame, curves: pd.DataFrame) -> dict[str, Range]:
    rows, events, margin, step, censored = numbers(table, "rows", "events", "margin", "rounded_to", "censored")
    (threshold,), half = numbers(table, "threshold"), step // 2 + (censored > 0)
    ill, well = _flagged_between(table, curves, "events"), _flagged_between(table, curves, "others")
    all_ill = curves.groupby("evaluation").events.sum().astype(float).reindex(table.evaluation).to_numpy()
    ill_margin = margin + half * (censored > 0)

    def rate(flagged: Range, size: np.ndarray, size_margin: np.ndarray, part_margin: np.ndarray) -> Range:
        found = share_range(Range(flagged.least / size, flagged.most / size), size, part_margin, size_margin)
        # The curves weight each group for censoring on its own, which moves a rate a little.
        return Range(
            *(end + side * censored * np.sqrt(end * (1 - end)) / 4 for side, end in zip((-1, 1), found, strict=True))
        )

    false_rate = rate(well, rows - all_ill, margin + ill_margin, half)
    found = {
        "flagged": rate(Range(ill.least + well.least, ill.most + well.most), rows, margin, 2 * half),
        "sensitivity": rate(ill, all_ill, ill_margin, half),
        "specificity": around(1, 0).minus(false_rate),
    }
    sizes = {"flagged": (rows, margin), "sensitivity": (events, margin), "specificity": (rows - events, 2 * margin)}
    same_threshold = [table.evaluation, table.threshold]
    for name, (size, size_margin) in sizes.items():
        (shown,) = numbers(table, name)
        learnt = share_range(to_digits(shown, 3), size, half + 0.5 + size_margin * (shown == 1), size_margin)
        # A threshold has one answer, whichever rules arrive at it.
        least = pd.Series(np.fmax(found[name].least, learnt.least)).groupby(same_threshold).transform("max").to_numpy()
        most = pd.Series(np.fmin(found[name].most, learnt.most)).groupby(same_threshold).transform("min").to_numpy()
        # Nor can a higher threshold flag more people.
        order = np.argsort(threshold if name == "specificity" else -threshold, kind="stable")
        least, most = _highest_so_far(least, table, order), -_highest_so_far(-most, table, order[::-1])
        found[name] = Range(np.minimum(least, most), np.maximum(least, most)).within(0, 1)

    factors = rate_factors(rows, all_ill, margin, step, half * (censored > 0))
    share = Range(*(all_ill / rows * end for end in factors)).within(0, 1)
    sensitivity, specificity = found["sensitivity"], found["specificity"]
    true = Range(sensitivity.least * share.least, sensitivity.most * share.most)
    false = Range((1 - specificity.most) * (1 - share.most), (1 - specificity.least) * (1 - share.least))
    missed = Range((1 - sensitivity.most) * share.least, (1 - sensitivity.least) * share.most)
    cleared = Range(specificity.least * (1 - share.most), specificity.most * (1 - share.least))
    odds = threshold / (1 - threshold)
    return found | {
        "ppv": _share_of_two(true, false),
        "npv": _share_of_two(cleared, missed),
        "net_benefit": true.minus(Range(odds * false.least, odds * false.most)),
    }


def _highest_so_far(ends: np.ndarray, table: pd.DataFrame, order: np.ndarray) -> np.ndarray:
    """Return the running maximum within each evaluation, when the rows are taken in this order."""
    return pd.Series(ends).iloc[order].groupby(table.evaluation.to_numpy()[order]).cummax().sort_index().to_numpy()


def _flagged_between(table: pd.DataFrame, curves: pd.DataFrame, kind: str) -> Range:
    """Return the rounded events, or others, that are flagged at the curve's cuts on either side of each threshold."""
    counts = (curves.events if kind == "events" else curves.rows - curves.events).astype(float)
    running = np.r_[0, counts.groupby(curves.evaluation).cumsum().to_numpy(), 0]
    # One ascending key orders the cuts by evaluation, and then from the highest risk down.
    cuts, own = (
        2 * one.evaluation.to_numpy() - one[name].to_numpy()
        for one, name in ((curves, "risk_from"), (table, "threshold"))
    )
    above, below = np.searchsorted(cuts, own + 1e-10, "right"), np.searchsorted(cuts, own - 1e-10, "left") + 1
    is_own = np.r_[-1, curves.evaluation.to_numpy()][above] == table.evaluation.to_numpy()
    return Range(np.where(is_own, running[above], 0), running[below])


def _share_of_two(part: Range, rest: Range) -> Range:
    least, most = part.least / (part.least + rest.most), part.most / (part.most + rest.least)
    return Range(np.nan_to_num(least, nan=0), np.nan_to_num(most, nan=1))
