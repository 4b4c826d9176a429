"""From a DataFrame to a dataset. Nothing is learnt here: which categories count, and what a missing value is taken to
be, are settled within the folds."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.hashing import digest
from omop_plp.data.entries import TargetEntries
from omop_plp.data.sparse import SparseRows
from omop_plp.data.tabular.dataset import TableDataset
from omop_plp.data.tabular.files import key_of
from omop_plp.data.tabular.giveaways import giveaways
from omop_plp.data.tabular.outcome import population_of, status_and_time
from omop_plp.data.tabular.values import Column, decimal_mark
from omop_plp.study.settings import TableStudy
from omop_plp.study.table import TableColumns

log = logging.getLogger(__name__)

NUMBERS, CATEGORIES = "numbers", "categories"
_ROUNDED = re.compile(r"\d[.,]\d+e\+\d+")


class Notation(NamedTuple):
    decimal_mark: str | None = None
    date_format: str | None = None


class _Predictor(NamedTuple):
    key: str
    kind: str
    values: np.ndarray  # numbers, or each row's place among the levels
    names: list[str]  # of its covariates
    ids: list[int]


def table_dataset(
    table: pd.DataFrame, source: str, rules: TableColumns, study: TableStudy, notation: Notation
) -> TableDataset:
    """A study without outcomes is for scoring, and needs only predictors."""
    columns = _columns(table, source)
    for name in filter(None, (rules.outcome, rules.time) if study.outcomes_may_be_absent else ()):
        if key_of(name) not in columns:
            log.warning(f"{source} has no column '{name}', so only its inputs are monitored.")
            columns[key_of(name)] = Column(name, pd.Series(np.nan, table.index), source)
    roles = _roles(columns, rules, source, is_scoring=not study.outcomes)
    if not len(table):
        raise InputError(f"{source} has no rows. Check that it is the right table.")
    if not study.outcomes and "id" not in roles and (line := table.attrs.get("gap")):
        raise InputError(
            f"{source}, line {line}: the row is empty, and without an id the risks after it could be taken for other "
            "people's. Remove the row, or add the id column."
        )
    kinds = _kinds(columns, rules, source)
    numeric = [columns[key] for key, kind in kinds.items() if kind == NUMBERS]
    mark = decimal_mark(numeric + [roles[role] for role in roles.keys() & {"time", "outcome"}], notation.decimal_mark)
    predictors = [_read(key, kind, columns[key], mark) for key, kind in kinds.items()]

    days = roles["date"].days(notation.date_format) if "date" in roles else np.zeros(len(table), np.int64)
    fates = status_and_time(roles, rules, mark) if study.outcomes else ()
    fingerprints = _fingerprints(days, *fates, *(one.values for one in predictors))
    entries, identities = _entries(roles, days, fingerprints)
    order, horizon = (
        np.lexsort((fingerprints, days, entries.subject_id)),
        study.survival.horizon if study.survival else None,
    )
    outcomes = {
        name: population_of(fates[0], fates[1], entries, order, horizon, rules.risk_days or 0)
        for name in study.outcomes
        if fates
    }
    notes = [
        f"The column '{name}' {how}. Unless it is known before the outcome, list it under 'ignore'."
        for population in outcomes.values()
        for name, how in giveaways(
            {columns[one.key].name: (one.values, one.kind == CATEGORIES) for one in predictors}, population
        )
    ]
    notes += [
        f"No column matches '{pattern}', which the study lists under '{setting}'."
        for setting in ("ignore", "categorical")
        for pattern in getattr(rules, setting)
        if rules.predictors is None and not any(_in(key, (pattern,)) for key in columns)
    ]
    if unknown := sum(len(table) - len(population.rows) for population in outcomes.values()):
        log.warning(f"Rows of {source} without an outcome, which are left out: {unknown:,}.")
    for note in notes:
        log.warning(note)
    widths = [len(one.ids) for one in predictors]
    return TableDataset(
        cells=_cells(predictors, len(table)),
        entries=entries,
        covariate_ids=np.array([number for one in predictors for number in one.ids], np.int64),
        covariate_names=[name for one in predictors for name in one.names],
        absent_is_missing=np.repeat([one.kind == NUMBERS for one in predictors], widths).astype(bool),
        outcomes=outcomes,
        notes=notes,
        identities=identities,
        kinds=kinds,
        is_narrowed=rules.predictors is not None,
        lacks_id=entries.subject_id == fingerprints,
        origins=np.repeat(np.arange(len(predictors)), widths),
    )


def _columns(table: pd.DataFrame, source: str) -> dict[str, Column]:
    """By key. A column without a name is a row number, as R and pandas write them, or is empty."""
    names = [" ".join(str(name).split()) for name in table.columns]
    every = [Column(name, cells, source) for name, (_, cells) in zip(names, table.items(), strict=True)]
    for column in (one for one in every[1:] if not one.name):
        column.require(column.distinct[0] < 0, "is in a column without a name. Name the column, or remove it.")
    named = [column for column in every if key_of(column.name) not in ("", "unnamed: 0", "__index_level_0__")]
    for name, count in Counter(key_of(column.name) for column in named).most_common(1):
        if count > 1:
            raise InputError(f"{source}: two columns are called '{name}'. Rename or remove one.")
    return {key_of(column.name): column for column in named}


def _roles(columns: Mapping[str, Column], rules: TableColumns, source: str, is_scoring: bool) -> dict[str, Column]:
    for role, name in rules.roles.items():
        if key_of(name) not in columns and not is_scoring:
            advice = suggest(name, [column.name for column in columns.values()])
            raise InputError(f"{source} has no column '{name}', which the study names as its {role}. {advice}")
    wanted = ("id", "date") if is_scoring else rules.roles
    return {role: columns[key] for role in wanted if (key := key_of(getattr(rules, role) or "")) in columns}


def _in(key: str, patterns: tuple[str, ...]) -> bool:
    """Only * and ? are special: column names often hold brackets."""
    return any(fnmatchcase(key, key_of(pattern).replace("[", "[[]")) for pattern in patterns)


def _kinds(columns: Mapping[str, Column], rules: TableColumns, source: str) -> dict[str, str]:
    """Of the predictors, in the order of their keys."""
    not_predictors = set(map(key_of, rules.roles.values()))
    if rules.predictors is not None:
        kinds = dict(sorted((key_of(name), str(kind)) for name, kind in rules.predictors.items()))
        if lacking := kinds.keys() - (columns.keys() - not_predictors):
            raise InputError(
                f"{source} has no column '{min(lacking)}', which is needed as a predictor. Add or rename it."
            )
        return kinds
    kinds = {}
    for key, column in sorted(columns.items()):
        if key in not_predictors or _in(key, rules.ignore):
            continue
        is_stated = _in(key, rules.categorical)
        if not is_stated and column.looks_like_dates:
            first = int(np.argmax(column.distinct[0] >= 0))
            raise column.fault(first, "is in a column of dates. Name the column as 'date', or list it under 'ignore'.")
        kinds[key] = NUMBERS if not is_stated and column.looks_numeric else CATEGORIES
    if not kinds:
        raise InputError(f"{source} has no column left to predict from. Check the study's 'ignore'.")
    return kinds


def _read(key: str, kind: str, column: Column, mark: str) -> _Predictor:
    if kind == NUMBERS:
        numbers = column.numbers(mark, ". If the column holds codes, list it under 'categorical'")
        return _Predictor(key, kind, numbers, [column.name], [_covariate_id(key)])
    codes, texts = column.distinct
    levels, place = np.unique(np.array([*texts, ""], object), return_inverse=True)
    names = [f"{column.name} = {level[:100]}" if level else f"{column.name} is missing" for level in levels]
    return _Predictor(key, kind, place[codes], names, [_covariate_id(key, level) for level in levels])


def _covariate_id(*names: str) -> int:
    """The same in every table, and exact as a float."""
    return int(digest(names)[:13], 16)


def _cells(predictors: list[_Predictor], height: int) -> SparseRows:
    """Each row has a place for every predictor, from which the missing numbers are dropped."""
    values, indices, width = np.ones((len(predictors), height)), np.zeros((len(predictors), height), np.int32), 0
    for place, one in enumerate(predictors):
        (values if one.kind == NUMBERS else indices)[place] = one.values
        indices[place] += width
        width += len(one.ids)
    is_stored = ~np.isnan(values.T)
    return SparseRows(np.r_[0, np.cumsum(is_stored.sum(axis=1))], indices.T[is_stored], values.T[is_stored], width)


def _fingerprints(*columns: np.ndarray) -> np.ndarray:
    """Distinct for each row, and made from its content, so that the order of the file does not matter."""
    alike = pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(np.array(columns, float).T, nan=-1.5)), index=False)
    numbered = pd.DataFrame({"content": alike, "copy": alike.groupby(alike).cumcount()})
    return pd.util.hash_pandas_object(numbered, index=False).to_numpy().view(np.int64)


def _entries(
    roles: Mapping[str, Column], days: np.ndarray, fingerprints: np.ndarray
) -> tuple[TargetEntries, pd.DataFrame]:
    """A person is known by a hash of their id. Each row without one is a person of its own."""
    persons, identities = fingerprints, {"subject_id": np.arange(1, len(days) + 1)}
    if "id" in roles:
        codes, texts = roles["id"].distinct
        is_whole = np.array([*(not _ROUNDED.fullmatch(text) for text in texts), True])
        roles["id"].require(is_whole[codes], "looks like an id that a spreadsheet has rounded. Export it in full.")
        hashes = b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in [*texts, ""])
        persons = np.where(codes < 0, fingerprints, np.frombuffer(hashes, "<i8")[codes])
        identities["subject_id"] = roles["id"].cells.to_numpy()
    if "date" in roles:
        identities["cohort_start_date"] = days.astype("datetime64[D]")
    return TargetEntries(persons, days, *np.zeros((5, len(days)), np.int64)), pd.DataFrame(identities)
