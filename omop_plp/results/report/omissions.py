"""Says what a model's page lacks, and why."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omop_plp.results.sharing.aggregates import WITHHELD
from omop_plp.results.tables import EVALUATION

_KEYS = list(EVALUATION)
# How far the area under a drawn ROC curve may be from the AUROC, and the thresholds that make a decision curve.
_AREA_TOLERANCE, _FEWEST_THRESHOLDS = 0.02, 3
_SMALL_GROUP = f"{WITHHELD}: too few people or events, here or in another group"
_SMALL_GROUPS = f"{WITHHELD}: too few people or events"
_CALIBRATION = [*_KEYS, "rows", "predicted", "predicted_uncorrected", "observed", "lower", "upper", "rounded_to"]


def with_omissions(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the tables that gain a withheld row or a reason, and `missing_curves`."""
    metrics = tables["metrics"]
    aurocs = metrics[(metrics.metric == "auroc") & (metrics.split != "cv")]
    curves, missing = _curves(tables["curves"], aurocs)
    return {
        "curves": curves,
        "missing_curves": missing,
        "calibration_groups": _undrawn_last(_calibration_groups(tables), missing),
        "subgroups": _subgroups(tables["subgroups"], aurocs),
        "periods": _periods(tables["periods"]),
        "shifts": _shifts(tables["shifts"]),
    }


def with_ids_of_unnamed(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the id after the name of each covariate whose concept the vocabulary lacks."""
    column = "name" if "name" in table else "item"
    if not {"covariate_id", column} <= {*table} or table.empty:
        return table
    is_unnamed = table[column].str.contains("Unknown concept", regex=False) & table.covariate_id.notna()
    ids = table.covariate_id[is_unnamed].astype("Int64").astype(str)
    return table.assign(
        **{column: table[column].mask(is_unnamed, table[column][is_unnamed] + " (covariate " + ids + ")")}
    )


def _curves(curves: pd.DataFrame, aurocs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the groups of risk, marked where they are too few to draw, and the reason for each missing curve."""
    number = curves.groupby(_KEYS, sort=False).ngroup().to_numpy()
    is_top = number != np.r_[number[1:], -1]
    x, y = 1 - curves.specificity.to_numpy(), curves.sensitivity.to_numpy()
    next_x, next_y = (np.where(is_top, 0, np.roll(one, -1)) for one in (x, y))
    drawn = curves.loc[is_top, _KEYS].assign(
        area=np.bincount(number, (x - next_x) * (y + next_y) / 2)[number[is_top]],
        groups=np.bincount(number)[number[is_top]],
        number=number[is_top],
    )
    table = aurocs.merge(drawn, how="left", on=_KEYS)
    is_rounded = table.rounded_to > 0
    is_coarse = ((table.area - table.value).abs() > _AREA_TOLERANCE) | (
        is_rounded & (table.groups <= _FEWEST_THRESHOLDS)
    )
    none = "There is no ROC, precision and recall or decision curve"
    reason = np.select(
        [
            table.note.str.startswith(WITHHELD),
            table.groups.isna() & table.value.isna(),
            table.groups.isna(),
            is_coarse & is_rounded,
            is_coarse,
        ],
        [
            "The curves are withheld: they could reveal a small count.",
            "There are no curves: " + table.note + ".",
            "There are no curves: the model gives points, not risks.",
            f"{none}: groups of risk that are large enough to share are too few to draw it truly.",
            f"{none}: the risks are too close together to draw it truly from round thresholds.",
        ],
        "",
    )
    missing = table[_KEYS].assign(reason=pd.Series(reason, table.index, str))[reason != ""]
    return curves.assign(is_drawn=~np.isin(number, table.number[is_coarse])), missing


def _calibration_groups(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Exact curves have groups of a single event, so exact calibration is shown in the study's bins."""
    rounded = tables["curves"].loc[tables["curves"].rounded_to > 0, _CALIBRATION]
    return pd.concat([tables["calibration"][_CALIBRATION], rounded]) if "calibration" in tables else rounded


def _undrawn_last(groups: pd.DataFrame, missing: pd.DataFrame) -> pd.DataFrame:
    """Databases get their colours in order. With those that lack curves last, the others keep theirs in every plot."""
    if groups.empty or missing.empty:
        return groups
    is_undrawn = pd.MultiIndex.from_frame(groups[_KEYS]).isin(pd.MultiIndex.from_frame(missing[_KEYS]))
    return groups.iloc[np.argsort(is_undrawn, kind="stable")]


def _subgroups(groups: pd.DataFrame, aurocs: pd.DataFrame) -> pd.DataFrame:
    """A group that is left out keeps its row if the report names it elsewhere. No other name is known."""
    has_no_auroc = groups.auroc.isna() & (groups.rounded_to == 0)
    groups = groups.assign(note=np.where(has_no_auroc, "it needs both events and non-events", ""))
    evaluations = aurocs[[*_KEYS, "rows", "rounded_to"]].rename(columns={"rows": "all_rows"})
    rounded, names = evaluations[evaluations.rounded_to > 0], ["grouping", "group"]
    shown = groups[groups.rounded_to > 0]
    named = rounded.merge(shown[["evaluated_on", "target", *names]].drop_duplicates())
    named = _without(named, shown, [*_KEYS, *names]).assign(note=_SMALL_GROUP)
    # Each rounded size is off by half a step at most, and the size of all the rows by a step and a half.
    totals = shown.groupby([*_KEYS, "grouping"], sort=False, as_index=False).rows.agg(["sum", "size"]).merge(rounded)
    short = totals[(totals.all_rows - totals["sum"] > totals.rounded_to * (totals["size"] + 3) / 2).fillna(False)]
    unnamed = _without(short, named, [*_KEYS, "grouping"]).assign(group="other groups", note=_SMALL_GROUPS)
    empty = _without(_without(evaluations, groups, _KEYS), named, _KEYS).assign(grouping="any", group="every group")
    empty["note"] = np.where(
        empty.rounded_to > 0,
        f"{WITHHELD}: too few events or distinct risks, or the study has no subgroups",
        "the study has no subgroups here, or the model gives no risks",
    )
    added = [one[[*_KEYS, *names, "rounded_to", "note"]] for one in (named, unnamed, empty) if len(one)]
    table = pd.concat([groups, *added], ignore_index=True).astype({"note": str})
    return table.iloc[np.argsort(table.groupby([*_KEYS, "grouping"], sort=False).ngroup().to_numpy(), kind="stable")]


def _periods(periods: pd.DataFrame) -> pd.DataFrame:
    is_withheld = (periods.rounded_to > 0) & periods.state.isin(["complete", "outcomes pending"])
    is_withheld &= periods.mean_risk.isna() | ((periods.state == "complete") & periods.events.isna())
    return periods.assign(
        note=pd.Series(f"{WITHHELD}: it could reveal a small count", periods.index).where(is_withheld, "")
    )


def _shifts(shifts: pd.DataFrame) -> pd.DataFrame:
    """Return the covariates with the direction of their change. In each period, those that alert come first."""
    now_least, now_most, least, most = (
        shifts.get(f"{name}_{end}", shifts[name]).fillna(shifts[name])
        for name in ("here", "development")
        for end in ("least", "most")
    )
    shifts = shifts.assign(
        direction=pd.Series(np.select([now_most < least, now_least > most], ["fell", "rose"], ""), shifts.index, str),
        note=pd.Series(f"{WITHHELD}: few rows have it, or few lack it", shifts.index).where(shifts.here.isna(), ""),
    )
    period = shifts.groupby([key for key in (*_KEYS, "period") if key != "split"], sort=False).ngroup()
    return shifts.iloc[np.lexsort((~shifts.alert.to_numpy(bool), period))]


def _without(table: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    if table.empty or others.empty:
        return table
    return table[~pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(others[keys]))]
