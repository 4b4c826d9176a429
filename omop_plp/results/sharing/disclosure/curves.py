"""Groups of risk, merged until each is large enough to leave a site. Every curve is drawn from these alone, so that no
two curves can be subtracted."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, rounded, significant
from omop_plp.evaluation.subgroups import wilson
from omop_plp.evaluation.thresholds import confusion_rates
from omop_plp.results.sharing.disclosure.counts import is_small, rounded_like
from omop_plp.results.sharing.disclosure.estimates import USUAL_STEP, rate_ratio
from omop_plp.results.tables import EVALUATION

_MOST_GROUPS = 14


def merged_curves(groups: pd.DataFrame, step: int) -> pd.DataFrame:
    """Return the merged groups, with their rates. `groups` ascend within each evaluation, and carry its traits."""
    groups = groups[::-1].astype({"rows": np.int64, "events": np.int64, "least": np.int64})
    # With censoring, these are more than were seen: as many as there would have been.
    groups["ill"] = (groups.observed * groups.rows).fillna(0).clip(groups.events, groups.rows)
    by_evaluation = groups.groupby("evaluation")[["rows", "events", "ill"]]
    so_far, total = by_evaluation.cumsum(), by_evaluation.transform("sum")
    # The totals are those that the other tables show, and the running sums are rounded. Groups are of much the same
    # size, so rounded one by one they would all err the same way.
    ill_shown = rounded_like(total.ill, groups.size_with, groups.shown_events, step)
    totals = {"ill": ill_shown, "well": groups.shown_rows - ill_shown}
    running = {"ill": rounded(so_far.ill.round(), step), "well": rounded((so_far.rows - so_far.ill).round(), step)}
    left = total - so_far
    may_close = (left.events >= groups.least) & (left.rows - left.events >= groups.least)
    may_close &= (running["ill"] < totals["ill"]) & (running["well"] < totals["well"])
    # With events to spare, larger groups keep the rounding small beside them.
    wanted = np.maximum(groups.least * np.where(total.events >= 8 * groups.least, 2, 1), total.events // _MOST_GROUPS)
    is_last = groups.evaluation != groups.evaluation.shift(-1)
    # The predicted risks add up to the mean risk, so they take up the rounding of the events as it does.
    weights = groups.rows * rate_ratio(groups).mask(groups.is_expected_known, 1.0)
    sums = {name: groups[name] * weights for name in ("predicted", "predicted_uncorrected")}
    merged = (
        groups.assign(
            merged=_merge(groups, wanted, may_close, is_last),
            # The lowest group's own cut would say how low its lowest risk is.
            risk_from=groups.risk_from.mask(is_last, 0.0),
            **{name: running[name].mask(is_last, totals[name]) for name in running},
            **sums,
        )
        .groupby("merged")
        .agg(
            dict.fromkeys([*EVALUATION, "evaluation", "risk_from", *running], "last")
            | dict.fromkeys(["rows", *sums], "sum")
        )
    )
    events, others = (merged[name] - merged.groupby("evaluation")[name].shift(fill_value=0) for name in running)
    for name in sums:
        mean = (merged[name] / merged.rows).clip(upper=1)
        merged[name] = round_within(mean, USUAL_STEP * np.minimum(np.sqrt(mean * (1 - mean) / (events + others)), mean))
    return _with_rates(merged.assign(events=events, others=others, rows=events + others))[::-1]


def thinned_survival(curves: pd.DataFrame, step: int) -> pd.DataFrame:
    """Only the times between which enough events fall, with risks scaled to the rounded counts."""
    kept = []
    for _, curve in curves.groupby(["evaluation", "group"], sort=False):
        least, total, so_far = curve.least.iloc[0], curve.events.iloc[-1], 0
        for place, events in curve.events.items() if curve.rows.iloc[0] - total >= least else ():
            if events - so_far >= least and (total - events >= least or place == curve.index[-1]):
                kept.append(place)
                so_far = events
    shown = curves.loc[kept]
    events = rounded_like(shown.events, shown.size_with, shown.shown_events, step)
    rows, at_risk = (rounded_like(shown[name], shown["size"], shown.shown_rows, step) for name in ("rows", "at_risk"))
    risk = (shown.risk * (events / shown.events * shown.rows / rows).astype(float)).clip(upper=1)
    return shown.assign(
        risk=round_within(risk, USUAL_STEP * risk / np.sqrt(events)),
        events=events,
        rows=rows,
        at_risk=at_risk.mask(is_small(shown.at_risk, shown.least)),
    )


def _merge(groups: pd.DataFrame, wanted: pd.Series, may_close: pd.Series, is_last: pd.Series) -> np.ndarray:
    """Return each group's new number. A merged group closes once it has enough of both classes, if it may."""
    numbers, number, ill, well = [], 0, 0, 0
    columns = groups.events, groups.rows - groups.ill, wanted, groups.least, may_close, is_last
    for more_ill, more_well, enough_ill, enough_well, leaves_enough, ends in zip(*columns, strict=True):
        numbers.append(number)
        ill, well = ill + more_ill, well + more_well
        if ends or (leaves_enough and ill >= enough_ill and well >= enough_well - 1e-6):
            number, ill, well = number + 1, 0, 0
    return np.array(numbers, np.int64)


def _with_rates(groups: pd.DataFrame) -> pd.DataFrame:
    by_evaluation = groups.groupby("evaluation")[["events", "others"]]
    flagged, total = by_evaluation.cumsum(), by_evaluation.transform("sum")
    rates = confusion_rates(
        flagged.events, flagged.others, total.events.to_numpy(), total.others.to_numpy(), groups.risk_from.to_numpy()
    )
    observed, rows = groups.events / groups.rows, groups.rows
    lower, upper = wilson(observed, rows)
    found = {"observed": observed, "lower": lower, "upper": upper, **rates}
    return groups.assign(**{name: significant(values, 4) for name, values in found.items()})
