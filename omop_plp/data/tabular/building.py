"""From a DataFrame to a dataset. Nothing is learnt here: which categories count, and what a missing value is taken to
be, are settled within the folds."""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.names import key_of
from omop_plp.data.entries import TargetEntries
from omop_plp.data.sparse import SparseRows
from omop_plp.data.tabular.characteristics import named_columns, usual_columns
from omop_plp.data.tabular.dataset import TableDataset, covariate_id_of, matches
from omop_plp.data.tabular.giveaways import giveaways
from omop_plp.data.tabular.outcome import population_of, status_and_time
from omop_plp.data.tabular.repeats import Values, identifiers, names_a_person, same_people
from omop_plp.data.tabular.values import Column, DecimalMark, decimal_mark
from omop_plp.study.characteristics import Characteristic
from omop_plp.study.problem import TableProblem
from omop_plp.study.table import TableColumns

log = logging.getLogger(__name__)

NUMBERS, CATEGORIES = "numbers", "categories"
_FLAG = "flag"
_MOST_FAULTS_IN_FULL = 20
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
    levels: list[str] | None = None


class _Faults(dict[str, InputError]):
    """What is wrong with each column, so that one message can name them all."""

    @contextmanager
    def of(self, column: Column) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.setdefault(column.name, error)

    def raise_any(self) -> None:
        lines = [str(error) for error in self.values()][:_MOST_FAULTS_IN_FULL]
        if others := list(self)[_MOST_FAULTS_IN_FULL:]:
            lines.append(f"These columns are refused too: {', '.join(map(repr, others))}.")
        if lines:
            raise InputError("\n".join(lines))


def table_dataset(
    table: pd.DataFrame,
    source: str,
    rules: TableColumns,
    problem: TableProblem,
    notation: Notation,
    characteristics: Sequence[Characteristic] = (),
) -> TableDataset:
    """Return the table as a dataset. `rules` are the problem's, with what the site file changes."""
    reads_outcome = problem.outcome_column != "unread"
    columns = _columns(table, source)
    for name in filter(None, (rules.outcome, rules.time) if problem.outcome_column == "optional" else ()):
        if key_of(name) not in columns:
            log.warning(f"{source} has no column '{name}', so only its inputs are monitored.")
            columns[key_of(name)] = Column(name, pd.Series(np.nan, table.index), source)
    roles = _roles(columns, rules, source, is_scoring=not reads_outcome)
    if not len(table):
        raise InputError(f"{source} has no rows. Check that it is the right table.")
    if not reads_outcome and "id" not in roles and (line := table.attrs.get("gap")):
        raise InputError(
            f"{source}, {table.index.name} {line}: the row is empty, and without an id the risks after it "
            "could be taken for other people's. Remove the row, or add the id column."
        )
    faults = _Faults()
    # Predictors that the site file lists are the only ones.
    is_narrowed = rules.predictors is not None and not (
        problem.reads_other_columns and rules.predictors == problem.table.predictors
    )
    present = {name: kind for name, kind in (rules.predictors or {}).items() if key_of(name) in columns}
    if problem.may_lack_predictors and present:
        rules = rules.model_copy(update={"predictors": present})
    kinds = _kinds(columns, rules, is_narrowed, source, faults)
    numeric = [columns[key] for key, kind in kinds.items() if kind == NUMBERS]
    numeric += [roles[role] for role in roles.keys() & {"time", "outcome"}]
    mark = decimal_mark(numeric, notation.decimal_mark, table.attrs.get("separator", ","))
    predictors, days = [], np.zeros(len(table), np.int64)
    observed: tuple[np.ndarray, ...] = ()
    for key, kind in kinds.items():
        with faults.of(columns[key]):
            predictors.append(_read(key, kind, columns[key], mark))
    if "date" in roles:
        with faults.of(roles["date"]):
            days = roles["date"].days(notation.date_format)
    if reads_outcome:
        with faults.of(roles["outcome"]):
            observed = status_and_time(roles, rules, mark)
    fingerprints = _fingerprints(days, *observed, *(one.values for one in predictors))
    persons = fingerprints.copy()
    if "id" in roles:
        with faults.of(roles["id"]):
            persons = _persons(roles["id"], fingerprints)
    lacks_id = persons == fingerprints
    if reads_outcome and not is_narrowed:
        for key in _identifiers(predictors, observed, persons, rules):
            faults[columns[key].name] = InputError(
                f"{source}, column '{columns[key].name}' looks like an identifier that repeats, so one person could be "
                "in both the training and the test rows. If it says who a row is about, name it as the table's 'id'. "
                "Otherwise list it under 'ignore', 'categorical' or 'predictors'."
            )
    faults.raise_any()

    if observed and predictors and lacks_id.any():
        labels = [one.distinct[0] for key, one in columns.items() if matches(key, rules.ignore) and names_a_person(key)]
        anonymous = [Values(one.key, one.values[lacks_id], one.levels) for one in predictors]
        people = same_people(anonymous, [codes[lacks_id] for codes in labels])
        persons[lacks_id] = pd.Series(fingerprints[lacks_id]).groupby(people).transform("min")
    entries = TargetEntries(persons, days, *np.zeros((5, len(days)), np.int64))
    order, horizon = (
        np.lexsort((fingerprints, days, entries.subject_id)),
        problem.survival.horizon if problem.survival else None,
    )
    outcomes = {}
    if observed:
        outcomes[problem.outcome] = population_of(
            observed[0], observed[1], entries, order, horizon, rules.risk_days or 0
        )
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
        if not is_narrowed and not any(matches(key, (pattern,)) for key in columns)
    ]
    if (persons != fingerprints)[lacks_id].any():
        notes.append(
            "Some rows without an id seem to be the same person's, and were kept on one side of every split. "
            "If a column says who each row is about, name it as the table's 'id'."
        )
    if unknown := sum(len(table) - len(population.rows) for population in outcomes.values()):
        log.warning(f"Rows of {source} without an outcome, which are left out: {unknown:,}.")
    for note in notes:
        log.warning(note)
    predictors = [part for one in predictors for part in (one, *_none_flag(one, columns[one.key]))]
    place_of = {key: place for place, key in enumerate(kinds)}
    widths = [len(one.ids) for one in predictors]
    return TableDataset(
        cells=_cells(predictors, len(table)),
        entries=entries,
        covariate_ids=np.array([number for one in predictors for number in one.ids], np.int64),
        covariate_names=[name for one in predictors for name in one.names],
        absent_is_missing=np.repeat([one.kind == NUMBERS for one in predictors], widths).astype(bool),
        outcomes=outcomes,
        notes=notes,
        identities=_identities(roles, days),
        characteristics=named_columns(characteristics, columns, kinds, rules, mark),
        usual_characteristics=usual_columns(columns, kinds, mark) if reads_outcome else (),
        kinds=kinds,
        is_narrowed=is_narrowed,
        lacks_id=lacks_id,
        origins=np.repeat(np.array([place_of[one.key] for one in predictors], int), widths),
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


def _kinds(
    columns: Mapping[str, Column], rules: TableColumns, is_narrowed: bool, source: str, faults: _Faults
) -> dict[str, str]:
    """Of the predictors, in the order of their keys."""
    not_predictors = set(map(key_of, rules.roles.values()))
    kinds = dict(sorted((key_of(name), str(kind)) for name, kind in (rules.predictors or {}).items()))
    if lacking := kinds.keys() - (columns.keys() - not_predictors):
        names = " or ".join(map(repr, sorted(lacking)))
        raise InputError(f"{source} has no column {names}, which is needed as a predictor. Add or rename it.")
    if is_narrowed:
        return kinds
    for key, column in sorted(columns.items()):
        if key in kinds or key in not_predictors or matches(key, rules.ignore):
            continue
        is_stated = matches(key, rules.categorical)
        if not is_stated and column.looks_like_dates:
            first = int(np.argmax(column.distinct[0] >= 0))
            problem = "is in a column of dates. Name the column as 'date', or list it under 'ignore'."
            faults[column.name] = column.fault(first, problem)
            continue
        kinds[key] = NUMBERS if not is_stated and column.looks_numeric else CATEGORIES
        if kinds[key] == CATEGORIES and not is_stated:
            with faults.of(column):
                column.require_one_spelling()
    if not kinds and not faults:
        raise InputError(f"{source} has no column left to predict from. Check the study's 'ignore'.")
    return dict(sorted(kinds.items()))


def _read(key: str, kind: str, column: Column, mark: DecimalMark) -> _Predictor:
    if kind == NUMBERS:
        numbers = column.numbers(mark, ". If the column holds codes, list it under 'categorical'")
        return _Predictor(key, kind, numbers, [column.name], [covariate_id_of(key)])
    codes, texts = column.distinct
    levels, place = np.unique(np.array([*texts, ""], object), return_inverse=True)
    missing = "is missing or none" if "none" in column.spellings[1] else "is missing"
    names = [f"{column.name} = {level[:100]}" if level else f"{column.name} {missing}" for level in levels]
    return _Predictor(key, kind, place[codes], names, [covariate_id_of(key, level) for level in levels], list(levels))


def _none_flag(predictor: _Predictor, column: Column) -> Iterator[_Predictor]:
    """Yield a flag for the category None, if the column has it.

    The word may mean that nothing was recorded, or that there is nothing. So it sets the flag of a missing category,
    and this one too, by which a model can tell it from a blank."""
    if predictor.kind == CATEGORIES and "none" in column.spellings[1]:
        codes, texts = column.spellings
        values = np.array([*(1 if text == "none" else np.nan for text in texts), np.nan])[codes]
        yield _Predictor(
            predictor.key, _FLAG, values, [f"{column.name} = none"], [covariate_id_of(predictor.key, "none")]
        )


def _identifiers(
    predictors: list[_Predictor], observed: tuple[np.ndarray, ...], persons: np.ndarray, rules: TableColumns
) -> list[str]:
    """Return the keys of the predictors that look like repeating identifiers, and that the study does not explain."""
    columns = [Values(one.key, one.values, one.levels) for one in predictors]
    stated = set(map(key_of, rules.predictors or ()))
    suspects = [one for one in columns if one.key not in stated and not matches(one.key, rules.categorical)]
    return list(identifiers(suspects, [*(Values("", status, ()) for status in observed[:1]), *columns], persons))


def _cells(predictors: list[_Predictor], height: int) -> SparseRows:
    """Each row has a place for every predictor, from which the missing numbers are dropped."""
    values, indices, width = np.ones((len(predictors), height)), np.zeros((len(predictors), height), np.int32), 0
    for place, one in enumerate(predictors):
        (indices if one.kind == CATEGORIES else values)[place] = one.values
        indices[place] += width
        width += len(one.ids)
    is_stored = ~np.isnan(values.T)
    return SparseRows(np.r_[0, np.cumsum(is_stored.sum(axis=1))], indices.T[is_stored], values.T[is_stored], width)


def _fingerprints(*columns: np.ndarray) -> np.ndarray:
    """Distinct for each row, and made from its content, so that the order of the file does not matter."""
    alike = pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(np.array(columns, float).T, nan=-1.5)), index=False)
    numbered = pd.DataFrame({"content": alike, "copy": alike.groupby(alike).cumcount()})
    return pd.util.hash_pandas_object(numbered, index=False).to_numpy().view(np.int64)


def _persons(ids: Column, fingerprints: np.ndarray) -> np.ndarray:
    """Return a hash of each row's id, or the row's fingerprint where it has none."""
    codes, texts = ids.distinct
    is_whole = np.array([*(not _ROUNDED.fullmatch(text) for text in texts), True])
    is_exact = is_whole[codes]
    if ids.cells.dtype.kind == "f":
        is_exact &= ids.cells.abs().to_numpy(float, na_value=0) < 2.0 ** (24 if ids.cells.dtype.itemsize == 4 else 53)
    problem = "looks like an id that a spreadsheet has rounded, or that is too long to be stored as a number"
    ids.require(is_exact, f"{problem}. Export it in full, as text.")
    hashes = b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in [*texts, ""])
    return np.where(codes < 0, fingerprints, np.frombuffer(hashes, "<i8")[codes])


def _identities(roles: Mapping[str, Column], days: np.ndarray) -> pd.DataFrame:
    identities = {"subject_id": roles["id"].cells.to_numpy() if "id" in roles else np.arange(1, len(days) + 1)}
    if "date" in roles:
        identities["cohort_start_date"] = days.astype("datetime64[D]")
    return pd.DataFrame(identities)
