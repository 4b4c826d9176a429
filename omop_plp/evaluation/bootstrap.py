"""Percentile intervals from resampling persons. Rows are sorted once, and each replicate only reweights them."""

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.jit import kernel
from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit
from omop_plp.evaluation.estimate import Estimate, NotEstimable
from omop_plp.evaluation.predictions import Predictions

_BATCH = 16


def with_bootstrap(
    estimates: dict[str, Estimate], given: Predictions, replicates: int, seed: int
) -> dict[str, Estimate]:
    """The same values with other intervals. The draws are not stratified, since the event rate is uncertain too."""
    if estimates["auroc"].lower is None:
        return estimates
    changed = dict(estimates)
    for name, values in replicate_metrics(given, replicates, seed).items():
        if estimates[name].value is not None and len(finite := values[np.isfinite(values)]) > 1:
            lower, upper = np.quantile(finite, [0.025, 0.975]).tolist()
            changed[name] = Estimate(estimates[name].value, lower, upper, float(finite.std(ddof=1)))
    return changed


def replicate_metrics(given: Predictions, replicates: int, seed: int) -> dict[str, np.ndarray]:
    p = given[np.argsort(-given.scores, kind="stable")]
    person = np.arange(len(p)) if p.person is None else np.unique(p.person, return_inverse=True)[1]
    persons, terms = int(person.max()) + 1, _terms(p)
    by_person = np.column_stack([np.bincount(person, term, persons) for term in terms.values()])
    # Between one event's score and the next, only the total weight of the non-events matters.
    has_event = np.repeat(*_runs_with_events(p))
    ends = np.r_[np.flatnonzero(changes(np.where(has_event, p.scores, np.inf)))[1:], len(p)]
    event_rows = np.flatnonzero(p.labels)
    # The censoring weights are taken as known, as in the formulas.
    row_weights = p.known(np.ones(len(p)))
    layout = (person.astype(np.uint32), row_weights, ends, event_rows, np.searchsorted(ends, event_rows, "right"))
    rng, ranked, sums = np.random.default_rng(seed), [], []
    for done in range(0, replicates, _BATCH):
        weights = _tally(rng.integers(persons, size=(min(_BATCH, replicates - done), persons), dtype=np.uint32))
        ranked.append(_ranking_metrics(weights, *layout))
        sums.append(weights @ by_person)
    total = dict(zip(terms, np.concatenate(sums).T, strict=True))
    with np.errstate(all="ignore"):
        return dict(zip(("auroc", "auprc", "average_precision", "max_f1"), np.concatenate(ranked).T, strict=True)) | (
            _from_sums(total)
        )


def _runs_with_events(p: Predictions) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(changes(p.scores))
    return np.logical_or.reduceat(p.labels, starts), np.diff(np.r_[starts, len(p)])


def _terms(p: Predictions) -> dict[str, np.ndarray]:
    """What each row adds to the sums that the other metrics come from. The two calibration fits take one Newton
    step from the fit on all rows, which needs only sums."""
    ones, shift = np.ones(len(p)), calibration_intercept(p.labels, p.scores, p.weights)
    shifted = expit(p.scores + shift)
    terms = {"rows": ones, "events": p.known(1.0 * p.labels), "risks": p.risks, "squares": p.squared_errors}
    terms |= {"shift": shift * ones, "shift_pull": p.known(p.labels - shifted)}
    terms["shift_weight"] = p.known(shifted * (1 - shifted))
    try:
        intercept, slope = calibration_line(p.labels, p.scores, p.weights)
    except NotEstimable:
        return terms
    fitted, x = expit(intercept + slope * p.scores), p.scores - p.scores.mean()
    pull, weight = p.known(p.labels - fitted), p.known(fitted * (1 - fitted))
    return terms | {
        "slope": slope * ones,
        "g0": pull,
        "g1": pull * x,
        "h0": weight,
        "h1": weight * x,
        "h2": weight * x**2,
    }


def _from_sums(s: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rate, brier = s["events"] / s["rows"], s["squares"] / s["rows"]
    metrics = {
        "event_rate": rate,
        "brier": brier,
        "brier_scaled": 1 - brier / (rate * (1 - rate)),
        "mean_risk": s["risks"] / s["rows"],
        "observed_expected": s["events"] / s["risks"],
        "calibration_intercept": s["shift"] / s["rows"] + s["shift_pull"] / s["shift_weight"],
    }
    if "slope" in s:
        step = (s["h0"] * s["g1"] - s["h1"] * s["g0"]) / (s["h0"] * s["h2"] - s["h1"] ** 2)
        metrics["calibration_slope"] = s["slope"] / s["rows"] + step
    return metrics


@kernel
def _tally(draws: np.ndarray) -> np.ndarray:
    weights = np.zeros(draws.shape)
    for replicate in range(len(draws)):
        counts = weights[replicate]
        for person in draws[replicate]:
            counts[person] += 1
    return weights


@kernel
def _ranking_metrics(
    weights: np.ndarray,
    person: np.ndarray,
    row_weights: np.ndarray,
    ends: np.ndarray,
    event_rows: np.ndarray,
    event_run: np.ndarray,
) -> np.ndarray:
    results = np.empty((len(weights), 4))
    for replicate, weight in enumerate(weights):
        gains = np.zeros(len(ends))
        for event, run in enumerate(event_run):
            gains[run] += weight[person[event_rows[event]]] * row_weights[event_rows[event]]
        events = gains.sum()
        true = flagged = concordant = area = precisions = best = 0.0
        first = 0
        for run, last in enumerate(ends):
            added, gained = 0.0, gains[run]
            for row in range(np.uint64(first), np.uint64(last)):
                added += weight[person[row]] * row_weights[row]
            concordant += (added - gained) * (true + gained / 2)
            if gained:
                growth = np.log((flagged + added) / max(flagged, 1.0))
                area += (gained + (true - flagged * gained / added) * growth) * gained / added
                precisions += gained * (true + gained) / (flagged + added)
                best = max(best, 2 * (true + gained) / (flagged + added + events))
            true, flagged, first = true + gained, flagged + added, last
        results[replicate] = concordant / (events * (flagged - events)), area / events, precisions / events, best
    return results
