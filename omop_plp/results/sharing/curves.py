"""Groups of risk, merged until each is large enough to leave a site. Every curve is drawn from these alone, so that no
two curves can be subtracted."""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import rounded, significant
from omop_plp.evaluation.estimate import Z_95
from omop_plp.evaluation.thresholds import confusion_rates
from omop_plp.results.tables import EVALUATION

_MOST_GROUPS = 14


def merged_curves(groups: pd.DataFrame, step: int) -> pd.DataFrame:
    """`groups` ascend within each evaluation, and carry its number, its `least` cell and its `digits`."""
    groups = groups[::-1]
    rows, events = groups.rows.to_numpy(np.int64), groups.events.to_numpy(np.int64)
    evaluation = groups.evaluation.to_numpy()
    total_events = groups.groupby("evaluation").events.transform("sum").to_numpy(np.int64)
    least = groups.least.to_numpy(np.int64)
    # With events to spare, larger groups keep the rounding small beside them.
    wanted = np.maximum(least * np.where(total_events >= 8 * least, 2, 1), total_events // _MOST_GROUPS)
    sums = {name: groups[name] * rows for name in ("predicted", "predicted_uncorrected", "observed")}
    merged = (
        groups.assign(merged=_merge(evaluation, events, rows - events, wanted, least), rows=rows, events=events, **sums)
        .groupby("merged")
        .agg(
            dict.fromkeys([*EVALUATION, "evaluation", "digits", "risk_from"], "last")
            | dict.fromkeys(["rows", "events", *sums], "sum")
        )
    )
    means = {name: significant(merged[name] / merged.rows, merged.digits) for name in sums}
    # With censoring, these are more than were seen: as many as there would have been.
    merged["events"] = merged.observed.round().astype(np.int64).clip(merged.events, merged.rows - step)
    # The lowest group's own cut would say how low its lowest risk is.
    is_lowest = merged.evaluation != merged.evaluation.shift(-1)
    shown = merged.assign(
        events=_rounded_in_turn(merged.events, merged.evaluation, step),
        others=_rounded_in_turn(merged.rows - merged.events, merged.evaluation, step),
        risk_from=merged.risk_from.mask(is_lowest, 0.0),
        **means,
    )
    return _with_rates(shown.assign(rows=shown.events + shown.others))[::-1]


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
    scale = rounded(shown.events, step) / shown.events * shown.rows / rounded(shown.rows, step)
    return shown.assign(risk=significant((shown.risk * scale.astype(float)).clip(upper=1), 2))


def _rounded_in_turn(counts: pd.Series, evaluation: pd.Series, step: int) -> pd.Series:
    """Groups are of much the same size, so rounded one by one they would all err the same way."""
    so_far = counts.groupby(evaluation).cumsum()
    return rounded(so_far, step) - rounded(so_far - counts, step)


def _merge(
    evaluation: np.ndarray, events: np.ndarray, others: np.ndarray, wanted: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """A group closes once it has enough of both classes and leaves enough for another."""
    left_events, left_others = (
        pd.Series(part[::-1]).groupby(evaluation[::-1]).cumsum().to_numpy()[::-1] - part for part in (events, others)
    )
    may_close = ((left_events >= least) & (left_others >= least)).tolist()
    is_last = (evaluation != np.roll(evaluation, -1)).tolist()
    numbers, number, ill, well = [], 0, 0, 0
    groups = zip(events.tolist(), others.tolist(), wanted.tolist(), least.tolist(), may_close, is_last, strict=True)
    for more_ill, more_well, enough_ill, enough_well, leaves_enough, ends in groups:
        numbers.append(number)
        ill, well = ill + more_ill, well + more_well
        if ends or (leaves_enough and ill >= enough_ill and well >= enough_well):
            number, ill, well = number + 1, 0, 0
    return np.array(numbers, np.int64)


def _with_rates(groups: pd.DataFrame) -> pd.DataFrame:
    by_evaluation = groups.groupby("evaluation")[["events", "others"]]
    flagged, total = by_evaluation.cumsum(), by_evaluation.transform("sum")
    rates = confusion_rates(
        flagged.events, flagged.others, total.events.to_numpy(), total.others.to_numpy(), groups.risk_from.to_numpy()
    )
    observed, rows = groups.events / groups.rows, groups.rows
    # Wilson's interval.
    centre = (groups.events + Z_95**2 / 2) / (rows + Z_95**2)
    margin = Z_95 * np.sqrt(observed * (1 - observed) * rows + Z_95**2 / 4) / (rows + Z_95**2)
    found = {"observed": observed, "lower": centre - margin, "upper": centre + margin, **rates}
    return groups.assign(**{name: significant(values, 4) for name, values in found.items()})
