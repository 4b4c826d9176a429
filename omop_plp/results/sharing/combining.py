"""Joins several sites' aggregates into one set, and pools each model over its validations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import pandas as pd

from omop_plp._utils.errors import InputError
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.evaluation.across_models.pooled import POOLED, left_out_table, pooled_table
from omop_plp.evaluation.metrics import METRICS
from omop_plp.results.sharing.aggregates import WITHHELD, Aggregates
from omop_plp.results.sharing.disclosure.estimates import POOLED_STEP, USUAL_STEP
from omop_plp.results.sharing.side_by_side import have_one_fit, with_distinct_problems
from omop_plp.results.tables import EVALUATION, POPULATION, in_file_order
from omop_plp.study.comparison import first_difference
from omop_plp.study.model_key import MODEL, described
from omop_plp.study.study import joined_names

# The metrics that tell two sites apart, with their steps in standard errors. Two sites of one size could agree on
# fewer than five by chance.
_TELLING = {
    name: POOLED_STEP if one.disclosure.is_fine else USUAL_STEP
    for name, one in METRICS.items()
    if one.disclosure.tells_sites_apart
}
_ENOUGH_TO_TELL = 5
_NOT_OF_PEOPLE = ("notes", "skipped", "overlap", "points", "point_risks")


def combine(parts: Sequence[Aggregates], labels: Sequence[str] = ()) -> Aggregates:
    """Return the parts as one set of aggregates. Raise InputError, with their labels, if two contradict each other."""
    _refuse(_different_studies, parts, labels)
    parts = with_distinct_problems(parts)
    _refuse(_conflict, parts, labels)
    parts = list(map(_with_steps, parts))
    # A site's own account of a model or a population comes before what a validation says of it.
    ordered = sorted(parts, key=lambda part: part.tables["populations"].training_rows.isna().all())
    tables = {
        name: pd.concat([part.tables[name] for part in parts if name in part.tables], ignore_index=True)
        for name in dict.fromkeys(name for part in parts for name in part.tables)
    }
    of_models = ("models", "importance", "points", "point_risks")
    for keys, names in ((MODEL, of_models), (POPULATION, ("populations", "attrition", "covariates", "table_one"))):
        tables |= {name: _first_accounts([part.tables[name] for part in ordered], list(keys)) for name in names}
    tables["notes"] = tables["notes"].drop_duplicates()
    # A site that is sent its own models skips them, which the report need not list.
    tables["skipped"] = tables["skipped"].query("cause != 'trained_here'")
    databases = list(dict.fromkeys(name for part in parts for name in part.about.databases))
    tables |= _pooled(tables, databases)
    leading = max(parts, key=lambda part: part.about.is_whole_study)
    whole = [part for part in parts if part.about.is_whole_study]
    is_one_study = not any(first_difference(part.study, leading.study) for part in whole[1:])
    minimums = (pair for part in parts for pair in part.about.min_cell_count.items())
    changes = {
        "study": leading.about.study
        if is_one_study and whole
        else joined_names(part.about.study for part in whole or parts),
        "is_whole_study": leading.about.is_whole_study and is_one_study,
        "databases": databases,
        "min_cell_count": dict(sorted(minimums, key=lambda pair: -pair[1])),
        "withheld": list(dict.fromkeys(line for part in parts for line in part.about.withheld)),
    }
    study = leading.study.with_problems_of(part.study for part in parts)
    exact_at = tuple(dict.fromkeys(name for part in parts for name in part.exact_at))
    # The methods say how each of several studies developed its models.
    known = {one.key for one in leading.study.problems}
    theirs = {one.key: part.study.approaches_to(one.key) for part in whole for one in part.study.problems}
    own = study.own_approaches | {key: approaches for key, approaches in theirs.items() if key not in known}
    return Aggregates(
        study.model_copy(update={"own_approaches": own}), leading.about.model_copy(update=changes), tables, exact_at
    )


def _with_steps(part: Aggregates) -> Aggregates:
    """Return the part with the column `rounded_to`: the step of each row's counts, or 0 where the row is exact."""
    step = 0 if part.exact_at else max(part.about.min_cell_count.values())
    steps = {name: step for name in part.tables if name not in _NOT_OF_PEOPLE}
    if part.tables["populations"].training_rows.isna().all():
        # What a received model says of its development data was rounded where it was made.
        steps["models"] = step or DEFAULT_MINIMUM
    return replace(
        part, tables=part.tables | {name: part.tables[name].assign(rounded_to=steps[name]) for name in steps}
    )


def _refuse(
    fault_of: Callable[[Aggregates, Aggregates], str | None], parts: Sequence[Aggregates], labels: Sequence[str]
) -> None:
    for (label, one), (other_label, other) in combinations(zip(labels, parts, strict=False), 2):
        if fault := fault_of(one, other):
            raise InputError(f"{label} and {other_label} {fault}")


def _different_studies(one: Aggregates, other: Aggregates) -> str | None:
    """Studies with different names are set side by side. One name for two studies is more likely a mistake."""
    if bool(one.study.cohort_problems) != bool(other.study.cohort_problems):
        return "are of a study on OMOP and a study on a plain table. Report on each alone."
    have_one_name = one.about.is_whole_study and other.about.is_whole_study and one.about.study == other.about.study
    if have_one_name and (setting := first_difference(one.study, other.study)):
        return (
            f"have one name but are of different studies: their '{setting}' differ. Run the same study at both, or "
            "give each study its own name to set them side by side."
        )
    return None


def _conflict(one: Aggregates, other: Aggregates) -> str | None:
    ours, theirs = (part.tables["metrics"].query("metric == 'brier'") for part in (one, other))
    developed = (part.tables["populations"].dropna(subset="training_rows") for part in (one, other))
    if twice := {
        *ours.merge(theirs, on=list(EVALUATION)).evaluated_on,
        *pd.merge(*developed, on=list(POPULATION)).database,
    }:
        return f"both hold results of the site '{min(twice)}'. Keep the later one."
    if len(again := one.tables["periods"].merge(other.tables["periods"], on=[*MODEL, "evaluated_on"])):
        return f"both monitor one model at the site '{again.evaluated_on.iloc[0]}'. Keep the later one."
    if names := _twins(one.tables["metrics"], other.tables["metrics"], one.is_rounded and other.is_rounded):
        return f"hold the same results, so '{names[0]}' and '{names[1]}' are one site under two names. Keep one."
    both = one.tables["models"].merge(other.tables["models"], on=list(MODEL))
    if len(refitted := both.loc[[not is_same for is_same in have_one_fit(both)]]):
        name = described(refitted.iloc[0])
        return f"describe different models called '{name}'. Validate the later one again."
    return None


def _twins(ours: pd.DataFrame, theirs: pd.DataFrame, are_rounded: bool) -> tuple[str, str] | None:
    """Return the names of two sites whose rounded sizes, and all of whose estimates, agree to within the rounding."""
    both = ours[ours.metric.isin(_TELLING)].merge(theirs, on=[*MODEL, "split", "metric"])
    both = both[(both.standard_error_x > 0) & (both.standard_error_y > 0)]
    # An exact value is up to half a step from the rounded one.
    tolerance = 0 if are_rounded else 0.6 * both.metric.map(_TELLING).astype(float) * both.standard_error_x
    agrees = (both.value_x - both.value_y).abs() <= tolerance
    agrees &= ((both.rows_x == both.rows_y) & (both.events_x == both.events_y)).fillna(False).astype(bool)
    for names, own in both.assign(agrees=agrees).groupby(["evaluated_on_x", "evaluated_on_y"]):
        if own.agrees.all() and own.metric.nunique() >= _ENOUGH_TO_TELL:
            return names
    return None


def _first_accounts(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    joined = pd.concat([table.assign(part=number) for number, table in enumerate(tables)], ignore_index=True)
    return joined[joined.part == joined.groupby(keys).part.transform("min")].drop(columns="part")


def _pooled(tables: dict[str, pd.DataFrame], databases: list[str]) -> dict[str, pd.DataFrame]:
    estimates = tables["metrics"].query("split == 'external'").merge(tables["rounding"], how="left")
    # Exact estimates have no margins.
    estimates = estimates.fillna({"value_margin": 0, "error_margin": 0})
    estimates["is_withheld"] = estimates.note.str.startswith(WITHHELD)
    columns, step = list(in_file_order("pooled", POOLED)), max(estimates.rounded_to, default=0)
    found = {"pooled": pooled_table(estimates), "left_out": left_out_table(estimates, databases)}
    return {name: table[columns].assign(rounded_to=step) for name, table in found.items()}
