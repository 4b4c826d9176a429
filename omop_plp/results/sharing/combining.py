"""Several sites' aggregates as one set, with each model pooled over its validations."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError
from omop_plp.evaluation.metrics import METRICS
from omop_plp.evaluation.pooling import pool
from omop_plp.results.sharing.aggregates import POOLED, SHARED, Aggregates
from omop_plp.results.sharing.estimates import POOLED_STEP, USUAL_STEP
from omop_plp.results.tables import EVALUATION, POPULATION, in_file_order
from omop_plp.study.comparison import differing_part, first_difference
from omop_plp.study.model_key import MODEL, described

# The metrics that tell two sites apart, with their steps in standard errors. Two sites of one size could agree on
# fewer than five by chance.
_TELLING = {
    name: POOLED_STEP if one.disclosure.is_fine else USUAL_STEP
    for name, one in METRICS.items()
    if one.disclosure.tells_sites_apart
}
_ENOUGH_TO_TELL = 5


def combine(parts: Sequence[Aggregates], labels: Sequence[str] = ()) -> Aggregates:
    for (label, one), (other_label, other) in combinations(zip(labels, parts, strict=False), 2):
        if problem := _conflict(one, other):
            raise InputError(f"{label} and {other_label} {problem}")
    # A site's own account of a model or a population comes before what a validation says of it.
    ordered = sorted(parts, key=lambda part: part.tables["populations"].training_rows.isna().all())
    tables = {name: pd.concat([part.tables[name] for part in parts], ignore_index=True) for name in SHARED}
    for keys, names in ((MODEL, ("models", "importance")), (POPULATION, ("populations", "attrition", "covariates"))):
        tables |= {name: _first_accounts([part.tables[name] for part in ordered], list(keys)) for name in names}
    tables["notes"] = tables["notes"].drop_duplicates()
    # A site that is sent its own models skips them, which is no news to anyone.
    tables["skipped"] = tables["skipped"].query("cause != 'trained_here'")
    tables["pooled"] = _pooled(tables["metrics"])
    leading = max(parts, key=lambda part: part.about["is_whole_study"])
    problems = {one.key: one for part in (*parts, leading) for one in part.study.problems}
    about = leading.about | {
        "databases": list(dict.fromkeys(name for part in parts for name in part.about["databases"])),
        "min_cell_count": dict(
            sorted((pair for part in parts for pair in part.about["min_cell_count"].items()), key=lambda pair: -pair[1])
        ),
        "withheld": list(dict.fromkeys(line for part in parts for line in part.about["withheld"])),
    }
    return Aggregates(leading.study.of_problems(list(problems.values())), about, tables)


def _conflict(one: Aggregates, other: Aggregates) -> str | None:
    theirs_by_key = {problem.key: problem for problem in other.study.problems}
    differing = (differing_part(own, theirs_by_key[own.key]) for own in one.study.problems if own.key in theirs_by_key)
    are_whole = one.about["is_whole_study"] and other.about["is_whole_study"]
    if setting := first_difference(one.study, other.study) if are_whole else next(filter(None, differing), None):
        return f"are of different studies: their '{setting}' differ. Report on each study alone."
    ours, theirs = (part.tables["metrics"].query("metric == 'brier'") for part in (one, other))
    developers = [set(part.tables["populations"].dropna(subset="training_rows").database) for part in (one, other)]
    if twice := {*ours.merge(theirs, on=list(EVALUATION)).evaluated_on, *set.intersection(*developers)}:
        return f"both hold results of the site '{min(twice)}'. Keep the later one."
    if len(again := one.tables["periods"].merge(other.tables["periods"], on=[*MODEL, "evaluated_on"])):
        return f"both monitor one model at the site '{again.evaluated_on.iloc[0]}'. Keep the later one."
    if names := _twins(one.tables["metrics"], other.tables["metrics"]):
        return f"hold the same results, so '{names[0]}' and '{names[1]}' are one site under two names. Keep one."
    both = one.tables["models"].merge(other.tables["models"], on=list(MODEL))
    # A site may send only the start of a model's checksum.
    differs = [not (x.startswith(y) or y.startswith(x)) for x, y in zip(both.fit_x, both.fit_y, strict=True)]
    if len(refitted := both.loc[differs]):
        name = described(refitted.iloc[0])
        return f"describe different models called '{name}'. Validate the later one again."
    return None


def _twins(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[str, str] | None:
    """Return the names of two sites whose rounded sizes, and all of whose estimates, agree to within the rounding."""
    both = ours[ours.metric.isin(_TELLING)].merge(theirs, on=[*MODEL, "split", "metric"])
    both = both[(both.standard_error_x > 0) & (both.standard_error_y > 0)]
    # An export of an earlier format has exact values, which are up to half a step from the rounded ones.
    values = both[["value_x", "value_y"]]
    is_rounded = (values.round(8) == values.round(14)).all(axis=1)
    tolerance = 0.6 * both.metric.map(_TELLING).astype(float) * both.standard_error_x.mask(is_rounded, 0)
    agrees = (both.value_x - both.value_y).abs() <= tolerance
    agrees &= ((both.rows_x == both.rows_y) & (both.events_x == both.events_y)).fillna(False).astype(bool)
    for names, own in both.assign(agrees=agrees).groupby(["evaluated_on_x", "evaluated_on_y"]):
        if own.agrees.all() and own.metric.nunique() >= _ENOUGH_TO_TELL:
            return names
    return None


def _first_accounts(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    joined = pd.concat([table.assign(part=number) for number, table in enumerate(tables)], ignore_index=True)
    return joined[joined.part == joined.groupby(keys).part.transform("min")].drop(columns="part")


def _pooled(metrics: pd.DataFrame) -> pd.DataFrame:
    """A site where a metric cannot be estimated is left out of that metric."""
    rows = []
    scales = {name: one.pooled_on for name, one in METRICS.items() if one.pooled_on}
    for metric, (onto, slope, back, _) in scales.items():
        usable = metrics[(metrics.metric == metric) & (metrics.split == "external") & (metrics.standard_error > 0)]
        with np.errstate(all="ignore"):
            given = usable.value.to_numpy()
            values, variances = onto(given), (slope(given) * usable.standard_error.to_numpy()) ** 2
        for names, sites in usable.groupby(list(MODEL), sort=False).indices.items():
            if len(sites := sites[np.isfinite(values[sites])]) > 1:
                *on_scale, tau, i_squared = pool(values[sites], variances[sites])
                with np.errstate(over="ignore"):
                    rows.append([*names, metric, len(sites), *back(np.array(on_scale)), tau, i_squared])
    return pd.DataFrame(rows, columns=list(POOLED)).astype(POOLED)[list(in_file_order("pooled", POOLED))]
