"""Performance within subgroups, and the gaps between them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from omop_plp._utils.records import Records, Row
from omop_plp.evaluation.estimate import Z_95, Estimate, Interval
from omop_plp.evaluation.metrics import estimate_with_influence, metrics_in
from omop_plp.evaluation.predictions import Predictions

# Each rate at a threshold is the first of these cells, as a share of the two.
RATE_CELLS = {
    "sensitivity": ("true_positives", "false_negatives"),
    "specificity": ("true_negatives", "false_positives"),
    "ppv": ("true_positives", "false_positives"),
    "npv": ("true_negatives", "false_negatives"),
}


class Grouping(NamedTuple):
    names: list[str]
    of_row: np.ndarray


class _Found(NamedTuple):
    metric: str
    threshold: float | None
    estimate: Estimate
    influence: np.ndarray | None
    cells: Row


def subgroup_tables(
    p: Predictions, grouping: str, groups: Grouping, thresholds: Sequence[float] | None
) -> tuple[Records, Records]:
    """Return the rows of the tables `subgroups` and, if there are thresholds, `subgroup_metrics`.

    Each group has its own weights for censoring. Its gap is its value less that of the largest group.
    """
    members = {name: p[np.flatnonzero(groups.of_row == number)] for number, name in enumerate(groups.names)}
    members = {name: own for name, own in members.items() if len(own)}
    names = dict.fromkeys([*metrics_in("subgroups"), *(metrics_in("subgroup_metrics") if thresholds else ())])
    wide, found = Records(), dict[str, list[_Found]]()
    for name, own in members.items():
        row: Row = {"grouping": grouping, "group": name, "rows": len(own), "events": int(own.labels.sum())}
        found[name] = [_Found(metric, None, *estimate_with_influence(metric, own), {}) for metric in names]
        for metric, _, (value, lower, upper, *_), *_ in found[name][: len(metrics_in("subgroups"))]:
            row |= {metric: value, f"{metric}_lower": lower, f"{metric}_upper": upper}
        wide.append(row)
    if not (thresholds and members):
        return wide, []
    reference = max(members, key=lambda name: len(members[name]))

    def every(name: str) -> Iterator[_Found]:
        yield from (one for one in found[name] if one.metric in metrics_in("subgroup_metrics"))
        for threshold in dict.fromkeys(thresholds):
            yield from _at_threshold(members[name], threshold)

    of_reference = list(every(reference))
    return wide, [
        {"grouping": grouping, "group": name, "metric": one.metric, "threshold": one.threshold, "reference": reference}
        | one.estimate._asdict()
        | one.cells
        | ({} if name == reference else _gap(members[name], one, members[reference], other))
        for name in members
        for one, other in zip(of_reference if name == reference else every(name), of_reference, strict=True)
    ]


def wilson(share: Any, size: Any) -> tuple[Any, Any]:
    """Return the ends of Wilson's 95% interval for a share of this many independent rows."""
    centre = (share * size + Z_95**2 / 2) / (size + Z_95**2)
    margin = Z_95 * np.sqrt(share * (1 - share) * size + Z_95**2 / 4) / (size + Z_95**2)
    return np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1)


def gap_interval(one: Sequence[Any], other: Sequence[Any], correlation: Any) -> tuple[Any, Any, Any]:
    """Return a difference and its interval, from each side's value, lower end and upper end.

    This is the method of variance estimates recovery, which for two shares is Newcombe's. It keeps each side's skew.
    """
    (value, lower, upper), (other_value, other_lower, other_upper) = one, other

    def reach(own: Any, theirs: Any) -> Any:
        return np.sqrt(np.maximum(own**2 + theirs**2 - 2 * correlation * own * theirs, 0))

    gap = value - other_value
    return (
        gap,
        gap - reach(value - lower, other_upper - other_value),
        gap + reach(upper - value, other_value - other_lower),
    )


def benefit_variance(true: Any, false: Any, rows: Any, threshold: Any) -> Any:
    """Return the variance of the net benefit, were the rows independent and fully followed."""
    odds = threshold / (1 - threshold)
    return (true + odds**2 * false - (true - odds * false) ** 2 / rows) / rows**2


def _at_threshold(p: Predictions, threshold: float) -> Iterator[_Found]:
    if p.follow_up and not p.follow_up.reaches_horizon:
        unknown = Estimate(None, note="nobody was followed to the horizon")
        yield from (_Found(metric, threshold, unknown, None, {}) for metric in (*RATE_CELLS, "net_benefit"))
        return
    flagged = p.risks >= threshold
    seen = {
        "true_positives": flagged & p.labels,
        "false_positives": flagged & ~p.labels,
        "false_negatives": ~flagged & p.labels,
        "true_negatives": ~flagged & ~p.labels,
    }
    terms = {name: p.known(1.0 * rows) for name, rows in seen.items()}
    totals = {name: float(own.sum()) for name, own in terms.items()}

    def described(cells: Sequence[str], design_effect: float) -> Row:
        """Return what disclosure control needs. `fewest_seen` are the rows that the smaller cell rests on."""
        fewest = min(np.count_nonzero(terms[name]) for name in cells)
        return {**totals, "fewest_seen": int(fewest), "design_effect": design_effect}

    for metric, (counted, rest) in RATE_CELLS.items():
        if not (size := float((both := terms[counted] + terms[rest]).sum())):
            yield _Found(metric, threshold, Estimate(None, note="it is a share of no rows"), None, {})
            continue
        value, influence = p.ratio(terms[counted], both)
        error = p.error(influence)
        # The number of independent rows that would be as precise. At 0 or 1, only the weights can say.
        effective = value * (1 - value) / error**2 if 0 < value < 1 and error > 1e-12 else 1 / p.error(both / size) ** 2
        lower, upper = map(float, wilson(value, effective))
        estimate = Estimate(value, lower, upper, error)
        yield _Found(metric, threshold, estimate, influence, described((counted, rest), size / effective))
    true, false = RATE_CELLS["ppv"]
    value, influence = p.ratio(terms[true] - threshold / (1 - threshold) * terms[false], np.ones(len(p)))
    error, plain = p.error(influence), benefit_variance(totals[true], totals[false], len(p), threshold)
    cells = described((true, false), error**2 / plain if plain > 0 else 1.0)
    yield _Found("net_benefit", threshold, Interval().around(value, error), influence, cells)


def _gap(p: Predictions, one: _Found, reference: Predictions, other: _Found) -> Row:
    own, theirs = one.estimate, other.estimate
    if own.value is None or theirs.value is None:
        return {}
    if own.lower is None or theirs.lower is None:
        return {"gap": own.value - theirs.value}
    correlation = 0.0
    # A person with several entries can be in both groups.
    if p.person is not None and reference.person is not None and own.standard_error and theirs.standard_error:
        persons = max(p.person.max(), reference.person.max()) + 1
        sums = np.bincount(p.person, one.influence, persons), np.bincount(reference.person, other.influence, persons)
        correlation = float(sums[0] @ sums[1] / (own.standard_error * theirs.standard_error))
    gap, lower, upper = map(float, gap_interval(own[:3], theirs[:3], correlation))
    return {"gap": gap, "gap_lower": lower, "gap_upper": upper, "correlation": correlation}
