"""Finds the values of the characteristics that a study names, or of the usual ones, in a population."""

from collections.abc import Iterable, Sequence

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp._utils.names import key_of
from omop_plp.data.dataset import Dataset
from omop_plp.data.entries import FEMALE, MALE, TargetEntries
from omop_plp.data.row_values import RowValues
from omop_plp.study.characteristics import Characteristic
from omop_plp.study.settings import Evaluation

MOST_LEVELS = 100
_AGE_GROUPS = {0: "under 18", 18: "18 to 39", 40: "40 to 64", 65: "65 to 79", 80: "80 and over"}
_MOST_YEARS = _MOST_DISTINCT_NUMBERS = 12
# Table 1 has these by default, if the covariate set has them.
_USUAL_FAMILIES = ("race", "ethnicity", "charlson", "dcsi", "chads2", "chads2vasc", "hfrs")


def _sex(entries: TargetEntries) -> RowValues:
    places = np.select([entries.gender == FEMALE, entries.gender == MALE], [0.0, 1.0], 2.0)
    return RowValues("sex", places, ["female", "male", "other or unknown"])


def _age(entries: TargetEntries) -> RowValues:
    return RowValues("age in years", np.where(entries.birth_year, entries.age, np.nan))


def _age_group(entries: TargetEntries) -> RowValues:
    groups = np.maximum(np.searchsorted(list(_AGE_GROUPS), entries.age, "right") - 1, 0)
    return RowValues("age", np.where(entries.birth_year, groups, np.nan), list(_AGE_GROUPS.values()))


def _year(entries: TargetEntries) -> RowValues:
    years = entries.index_year
    distinct = np.flatnonzero(np.bincount(years))
    span = next(span for span in (1, 5, 10, 25, 100, 10_000) if len(np.unique(distinct // span)) <= _MOST_YEARS)
    starts = np.unique(distinct // span * span)
    names = [f"{year}" if span == 1 else f"{year} to {year + span - 1}" for year in starts]
    return RowValues("year", np.searchsorted(starts, years, "right") - 1.0, names)


def _days_observed(entries: TargetEntries) -> RowValues:
    return RowValues("days observed before index", entries.days_observed_before.astype(float))


# What is known of every entry on OMOP without reading anything more.
OF_ENTRIES = {
    "gender": _sex,
    "sex": _sex,
    "age": _age,
    "age_group": _age_group,
    "year": _year,
    "prior_observation_time": _days_observed,
}


def subgroups_in(data: Dataset, rows: np.ndarray, rules: Evaluation) -> list[RowValues]:
    """Return each way of grouping these rows. All have levels."""
    usual = _named(*(("gender", "age_group") if data.has_demographics else ()))
    if rules.subgroups is None:
        return _each(data, rows, usual) + ([_year(data.entries[rows])] if data.has_dates else [])
    return [_as_groups(one) for one in _each(data, rows, rules.subgroups)]


def table_one_in(data: Dataset, rows: np.ndarray, rules: Evaluation) -> list[RowValues]:
    """Return the characteristics of these rows that Table 1 describes."""
    if rules.table_one is not None:
        return _each(data, rows, rules.table_one)
    if data.has_demographics:
        extracted = filter(
            None, (among_covariates(data, name) for name in data.covariate_groups if name.split()[0] in _USUAL_FAMILIES)
        )
        usual = _each(data, rows, _named("age", "age_group", "gender")) + [one.of_rows(rows) for one in extracted]
        usual += _each(data, rows, _named("year", "prior_observation_time"))
    else:
        usual = [one.of_rows(rows) for one in data.usual_characteristics]
    named = _each(data, rows, rules.subgroups or ())
    return list({one.label: one for one in (*usual, *named)}.values())


def require_characteristics(data: Dataset, rules: Evaluation) -> None:
    """Raise InputError unless the data have all that the study names, in a form that can be shown."""
    if rules.characteristics:
        subgroups_in(data, everyone := np.arange(len(data.entries)), rules)
        table_one_in(data, everyone, rules)


def among_covariates(data: Dataset, name: str) -> RowValues | None:
    if not len(columns := data.covariates_called(name)):
        return None
    names = [data.covariate_names[column] for column in columns.tolist()]
    return RowValues.of_cells(name, data.cells.columns(columns), names, bool(data.absent_is_missing[columns].all()))


def _each(data: Dataset, rows: np.ndarray, listed: Iterable[Characteristic]) -> list[RowValues]:
    found, entries = dict[str, RowValues](), data.entries[rows]
    for wanted in listed:
        one = _values(data, rows, entries, wanted)
        one = one.banded(wanted.cuts) if wanted.cuts else one
        if one.levels and len(one.levels) > MOST_LEVELS:
            raise InputError(
                f"'{wanted.name}' in the study's evaluation has more than {MOST_LEVELS} categories, the limit. "
                "Merge some, or leave it out."
            )
        label = wanted.called or one.label
        label = f"{label} ({wanted.name})" if label in found else label
        found[label] = one._replace(label=label)
    return list(found.values())


def _values(data: Dataset, rows: np.ndarray, entries: TargetEntries, wanted: Characteristic) -> RowValues:
    if wanted in data.characteristics:
        return data.characteristics[wanted].of_rows(rows)
    built_in = OF_ENTRIES if data.has_demographics else {"year": _year} if data.has_dates else {}
    if key_of(wanted.name) in built_in and not (wanted.cohort or wanted.window):
        return built_in[key_of(wanted.name)](entries)
    raise InputError(
        f"The study's evaluation names '{wanted.name}', and this dataset was extracted without it. "
        "Extract it with this study, or give the database itself."
    )


def _as_groups(one: RowValues) -> RowValues:
    if one.levels is not None:
        return one
    if len(np.unique(one.values[~np.isnan(one.values)])) > _MOST_DISTINCT_NUMBERS:
        raise InputError(
            f"The subgroups by '{one.label}' need bands, since it is a number with many values. "
            "Add them to its name, as in {name: age, cuts: [50, 70]}."
        )
    return one.by_value()


def _named(*names: str) -> Sequence[Characteristic]:
    return [Characteristic.model_construct(name=name) for name in names]
