"""What each row of a dataset was to a model, and how that is known."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from omop_plp._utils.arrays import sorted_distinct
from omop_plp._utils.hashing import seeded_hash
from omop_plp._utils.memo import Memo
from omop_plp._utils.periods import day_number
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.dataset import CohortDataset, Dataset
from omop_plp.data.follow_up import FollowUp
from omop_plp.data.population import Population
from omop_plp.models.drift.profile import required_profile
from omop_plp.models.model import Model
from omop_plp.models.predictors import Linear, Points
from omop_plp.models.training.split import TEST, first_folds
from omop_plp.models.unseen.home import Closeness, closeness_to_profile, closeness_to_training_means
from omop_plp.models.unseen.marks import FITTED, NEW, Marks, roles_of
from omop_plp.models.unseen.matching import match
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.settings import Entries

# The share of independent sites that may be taken for a model's home, without and with the home's name.
_ALPHA, _ALPHA_IF_NAMED = 0.001, 0.01
# From this size, two extractions are first compared whole, since comparing each problem's rows would take long.
_ROWS_TO_SCREEN = 20_000

BY_CONTENT = "rows here hold the same values as rows that the model was developed or updated on"
BY_SUMMARIES = (
    "the data match the model's summary of its development data more closely than an independent sample could"
)
BY_NAME = "the database has the name of the model's own, and nothing in its rows tells the two apart"
BY_SIZE = "the data have the size of one of the model's sites, and its summaries to within rounding"
_NAMESAKE = (
    "A model was developed or updated on a database of this name, but its rows were not found here, so these rows "
    "count as external. Give the two databases different names before pooling their results."
)


class KnownRows(NamedTuple):
    """The stored marks of the rows that a model has seen. Where they are None, the model has left its folder."""

    development: bytes | None = None
    updates: tuple[bytes, ...] = ()
    parts: tuple[bytes | None, ...] = ()  # for each of the sites of a pooled or combined model


class Recognition(NamedTuple):
    roles: np.ndarray  # for each row of the matrix
    evidence: str  # It holds no count, and is empty if every row is new.

    def notes(self, model: Model, database: str) -> list[str]:
        """Return what the results say of this. A model that is found under its own database's name needs no note."""
        developed_on, is_named = model.key.developed_on, database in homes_of(model)
        if not self.evidence:
            return [_NAMESAKE] if is_named else []
        if is_named and self.roles.all():
            return []
        return [f"Rows that a model from '{developed_on}' has seen are not scored as unseen: {self.evidence}."]


def homes_of(model: Model) -> set[str | None]:
    """Return the names of the databases that a model was developed and updated on."""
    developed_on = [part.key.developed_on for part in model.parts]
    return {
        *(developed_on or [model.development.existing_from or model.key.developed_on]),
        model.development.updated_on,
    }


def may_be_one_of_its_sites(model: Model, database: str | None) -> bool:
    """Return whether the model is pooled or combined, and was not built to be scored at a database of this name."""
    way, left_out = BuiltFrom.of(model.key.developed_on)
    return way != "site" and (left_out is None or left_out != database)


def parts_of(model: Model) -> list[Model]:
    """Return the parts of a pooled or combined model, ready to be compared with the data that the whole reads."""
    problem = {"problem": model.design.problem}
    return [replace(part, design=part.design.model_copy(update=problem)) for part in model.parts]


def matched_roles(data: Dataset, outcome: str, stored: bytes, screened: Memo | None = None) -> np.ndarray:
    """Return the role of each row of the matrix among the rows whose marks were stored.

    `screened` keeps what the problems of one target have in common.
    """
    known, rows = Marks.from_bytes(stored), data.awaiting_outcomes(outcome)
    roles, was_used = np.full(len(data.entries), NEW, np.int8), known.role != NEW
    is_large = min(was_used.sum(), len(rows)) >= _ROWS_TO_SCREEN
    are_most = was_used.mean() >= 0.5 and len(rows) >= len(roles) / 2
    if is_large and are_most and isinstance(data, CohortDataset):
        entries = b"".join(part.tobytes() for part in (known.hashes, known.person, known.day))
        key = id(data.cells), hashlib.sha256(entries).digest()
        if not (screened or Memo(1)).get(key, lambda: _share_entries(known, data, outcome)):
            return roles
    roles[rows] = match(known.only(was_used), Marks.of(data, outcome, rows, known.covariate_ids))
    return roles


def _share_entries(known: Marks, data: Dataset, outcome: str) -> bool:
    """Return whether two extractions share any entries. It ignores outcomes, so one answer serves every problem."""
    here = Marks.of(data, outcome, np.arange(len(data.entries)), known.covariate_ids)
    sides = (one._replace(label=np.zeros_like(one.label), role=np.full_like(one.role, FITTED)) for one in (known, here))
    return bool(match(*sides).any())


def recognise(
    model: Model,
    data: Dataset,
    outcome: str,
    development: np.ndarray | None,
    updates: Sequence[np.ndarray],
    has_its_name: bool,
    in_parts: Sequence[Recognition] | None = None,
    size_is_evidence: bool = False,
) -> Recognition:
    """Return the role of each row. `development` and `updates` are the roles that stored marks give, if any.

    A pooled or combined model has seen what any of its parts has. `in_parts` gives that, if it is known already.
    With `size_is_evidence`, data of the stated size need only agree with the summaries to within rounding.
    """
    if in_parts is None:
        by_size = may_be_one_of_its_sites(model, None)
        in_parts = [recognise(part, data, outcome, None, [], has_its_name, [], by_size) for part in parts_of(model)]
    is_updated = model.development.updated_on is not None
    nothing = np.full(len(data.entries), NEW, np.int8)
    matched = [*([] if development is None else [development]), *(np.where(one, FITTED, NEW) for one in updates)]
    found = [*(Recognition(roles, BY_CONTENT) for roles in matched), *in_parts]
    is_unknown = development is None and not model.parts
    # An update replaces the profile with one of its own rows, and keeps the means of the training rows.
    if model.profile and (not updates if is_updated else is_unknown):
        found.append(_by_summaries(model, data, outcome, True, has_its_name, size_is_evidence))
    if is_unknown and (is_updated or not model.profile):
        found.append(_by_summaries(model, data, outcome, False, has_its_name, size_is_evidence))
    evidence = next((one.evidence for one in found if one.roles.any()), "")
    return Recognition(np.max([nothing, *(one.roles for one in found)], axis=0), evidence)


def part_of(population: Population, is_kept: np.ndarray) -> Population:
    by_row = {name: value for name, value in vars(population).items() if isinstance(value, np.ndarray | FollowUp)}
    changes: dict[str, Any] = {name: value[is_kept] for name, value in by_row.items()}
    return replace(population, **changes)


def _by_summaries(
    model: Model, data: Dataset, outcome: str, by_profile: bool, has_its_name: bool, size_is_evidence: bool
) -> Recognition:
    """Return the roles by the model's summaries.

    At its home, every row of the development months counts as fitted, unless the split can be made again.
    """
    population, nothing = data.select(outcome), np.full(len(data.entries), NEW, np.int8)
    is_early = _could_be_its_own(model, data, by_profile)
    early = is_early[population.rows]
    # A table that is monitored may lack its outcomes, and then it has no population.
    rows = population.rows[early] if len(population.rows) else np.flatnonzero(is_early)
    if not len(rows):
        return Recognition(nothing, "")
    compare = closeness_to_profile if by_profile else closeness_to_training_means
    tests = [compare(model, data, rows, population.labels[early])]
    roles = np.where(is_early, FITTED, nothing)
    is_of_the_update = by_profile and model.development.updated_on is not None
    has_its_size = by_profile and abs(len(rows) - required_profile(model).rows) <= DEFAULT_MINIMUM / 2
    if early.any() and not is_of_the_update and (split := _split_again(model, population, early)) is not None:
        training = population.rows[split == FITTED], population.labels[split == FITTED]
        tests.append(closeness_to_training_means(model, data, *training))
        if by_profile and _is_split_by_time(model):
            tests.append(closeness_to_profile(model, data, *training))
        if _is_split_by_time(model) or not by_profile:
            has_its_size = abs(len(training[0]) - (model.development.training_rows or 0)) <= DEFAULT_MINIMUM
        if tests[1].is_within_rounding and _is_its_own_split(model, data, *training, len(rows)):
            roles = nothing.copy()
            roles[population.rows] = split
    if min(test.chance for test in tests) * len(tests) < (_ALPHA_IF_NAMED if has_its_name else _ALPHA):
        return Recognition(roles, BY_SUMMARIES)
    if (has_its_name or (size_is_evidence and has_its_size)) and _fits_exactly(model, tests, by_profile):
        return Recognition(roles, BY_NAME if has_its_name else BY_SIZE)
    return Recognition(nothing, "")


def _could_be_its_own(model: Model, data: Dataset, by_profile: bool) -> np.ndarray:
    """Return which rows are of the model's development months, and within its study's dates and sample."""
    days, is_dated = data.entries.index_day, model.design.problem.has_dates
    is_kept = days < (required_profile(model).until if by_profile and is_dated and data.has_dates else np.inf)
    if model.development.updated_on is not None or not _states_its_split(model):
        return is_kept
    rules = getattr(model.design.problem, "entries", Entries())
    is_kept &= days >= (day_number(rules.from_date) if rules.from_date else -np.inf)
    is_kept &= days < (day_number(rules.before_date) if rules.before_date else np.inf)
    if rules.sample_persons and is_kept.any():
        hashes = seeded_hash(data.entries.subject_id, model.design.seed, "sample")
        is_kept &= hashes <= sorted_distinct(hashes[is_kept])[: rules.sample_persons][-1]
    return is_kept


def _states_its_split(model: Model) -> bool:
    return bool(model.development.training_rows)


def _is_split_by_time(model: Model) -> bool:
    return model.design.split.by == "time"


def _fits_exactly(model: Model, tests: list[Closeness], by_profile: bool) -> bool:
    """Return whether the rows that the model describes agree with its summary to within rounding."""
    is_first = by_profile and (not _is_split_by_time(model) or model.development.updated_on is not None)
    return tests[0 if is_first else -1].is_within_rounding


def _split_again(model: Model, population: Population, is_early: np.ndarray) -> np.ndarray | None:
    """Return the roles that the model's study would give the population's rows, if it would train on any."""
    if not _states_its_split(model):
        return None
    rules, roles = model.design.split, np.full(len(is_early), NEW, np.int8)
    is_split = is_early | (rules.by == "time")
    fold = first_folds(part_of(population, is_split), rules, model.design.seed)
    roles[is_split] = roles_of(fold >= 0, fold == TEST)
    return roles if (fold >= 0).any() else None


def _is_its_own_split(model: Model, data: Dataset, rows: np.ndarray, labels: np.ndarray, drawn_from: int) -> bool:
    """Return whether rows that have the means of the training rows are those rows.

    Other ids would have drawn others.
    """
    if abs(len(rows) - (model.development.training_rows or 0)) > DEFAULT_MINIMUM:
        return False
    # A linear model with too few columns to tell two draws apart has too few to remember a row.
    if _is_split_by_time(model) or isinstance(model.predictor, Linear | Points):
        return True
    return closeness_to_training_means(model, data, rows, labels, drawn_from).chance < _ALPHA
