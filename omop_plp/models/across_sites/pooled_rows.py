"""The training rows of several sites as one dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from omop_plp._utils.errors import Unworkable
from omop_plp.data.dataset import CohortDataset, Dataset
from omop_plp.data.entries import TargetEntries
from omop_plp.data.follow_up import EVENT, FollowUp
from omop_plp.data.population import Population
from omop_plp.data.sparse import NO_VALUES, SparseRows
from omop_plp.data.tabular.dataset import TableDataset
from omop_plp.models.assessment.development import Developer
from omop_plp.models.training.remedies import Remedy
from omop_plp.models.training.split import Split
from omop_plp.models.unseen.recognition import part_of


class PooledRows(NamedTuple):
    data: Dataset  # Its rows are those of the population, and it has no outcomes of its own.
    population: Population
    fold: np.ndarray  # as at each row's own site
    site: np.ndarray  # of each row
    flag_ids: np.ndarray  # of the last covariates, if they say which site a row is from


@dataclass
class WeightedSplit(Split):
    """A split in which each row also has a weight of its own."""

    own_weights: np.ndarray

    def row_weights(self, remedy: Remedy) -> np.ndarray:
        return super().row_weights(remedy) * self.own_weights

    def scoring_weights(self) -> np.ndarray:
        return self.weights_for_leaving(self.own_weights * self.is_training)


def pooled_rows(sites: Sequence[Developer], has_flags: bool) -> PooledRows:
    """Return the sites' training rows, one site after another. Persons are numbered anew, since ids may repeat."""
    datasets = [one.data for one in sites]
    populations = [part_of(one.assessment.population, one.split.is_training) for one in sites]
    site = np.repeat(np.arange(len(sites)), [len(one.rows) for one in populations])
    persons = np.concatenate([np.unique(one.subject_id, return_inverse=True)[1] for one in populations])
    persons += site * len(site)

    ids, first = np.unique(np.concatenate([data.covariate_ids for data in datasets]), return_index=True)
    flag_ids = ids.max(initial=0) + 1 + np.arange(len(sites) if has_flags else 0)
    names = [name for data in datasets for name in data.covariate_names]
    is_measured = np.concatenate([data.absent_is_missing for data in datasets])[first]
    kinds, origins = _origins(datasets)
    entries = [data.entries[one.rows] for data, one in zip(datasets, populations, strict=True)]
    of_the_kind: dict[str, Any] = kinds | {"origins": np.r_[origins[first], np.full(len(flag_ids), -1)]}
    data = replace(
        datasets[0],
        cells=_stacked_cells(datasets, populations, ids, len(flag_ids)),
        entries=TargetEntries(**_joined_arrays(entries) | {"subject_id": persons}),
        covariate_ids=np.r_[ids, flag_ids],
        covariate_names=[names[one] for one in first.tolist()] + ["site"] * len(flag_ids),
        absent_is_missing=np.r_[is_measured, np.zeros(len(flag_ids), bool)],
        outcomes={},
        existing={},
        characteristics={},
        usual_characteristics=(),
        **of_the_kind,
    )
    by_row: dict[str, Any] = _joined_arrays(populations) | {"rows": np.arange(len(site)), "subject_id": persons}
    population = Population(**by_row, attrition=[], follow_up=_joined_follow_up(populations))
    fold = np.concatenate([one.split.fold[one.split.is_training] for one in sites])
    return PooledRows(data, population, fold, site, flag_ids)


def _joined_arrays(parts: Sequence[Population] | Sequence[TargetEntries]) -> dict[str, np.ndarray]:
    names = [one.name for one in fields(parts[0]) if one.type is np.ndarray]
    return {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}


def _origins(datasets: Sequence[Dataset]) -> tuple[dict[str, dict[str, str]], np.ndarray]:
    """Return the kinds of a table's columns, and the origin of every site's covariates, one site after another."""
    if not (tables := [data for data in datasets if isinstance(data, TableDataset)]):
        return {}, np.concatenate([data.origins for data in datasets if isinstance(data, CohortDataset)])
    kinds: dict[str, str] = {}
    for column, kind in (pair for data in tables for pair in data.kinds.items()):
        if kinds.setdefault(column, kind) != kind:
            raise Unworkable(
                f"the column '{column}' holds numbers at one site, and categories at another. "
                "List it under 'categorical' or 'ignore'"
            )
    kinds = dict(sorted(kinds.items()))
    place = {column: number for number, column in enumerate(kinds)}
    origins = [np.array([place[column] for column in data.kinds], int)[data.origins] for data in tables]
    return {"kinds": kinds}, np.concatenate(origins)


def _stacked_cells(
    datasets: Sequence[Dataset], populations: Sequence[Population], ids: np.ndarray, flags: int
) -> SparseRows:
    lengths, indices, values = [], [], []
    has_values = any(len(part.values) for data in datasets for part, _ in data.cells.parts)
    for site, (data, population) in enumerate(zip(datasets, populations, strict=True)):
        columns = np.full(len(ids), -1)
        columns[np.searchsorted(ids, data.covariate_ids)] = np.arange(data.cells.width)
        cells = data.cells.take(population.rows, columns)
        ends = cells.starts[1:] if flags else cells.starts[:0]
        lengths.append(np.diff(cells.starts) + bool(flags))
        indices.append(np.insert(cells.indices, ends, len(ids) + site))
        values.append(np.insert(cells.stored, ends, 1.0) if has_values else NO_VALUES)
    starts = np.r_[0, np.cumsum(np.concatenate(lengths))]
    return SparseRows(starts, np.concatenate(indices), np.concatenate(values), len(ids) + flags)


def _joined_follow_up(populations: Sequence[Population]) -> FollowUp | None:
    """Return the times on one horizon. At a site without any, everyone is followed to it."""
    if not (timed := [one.follow_up for one in populations if one.follow_up]):
        return None
    horizon = max(one.horizon for one in timed)

    def complete(population: Population) -> FollowUp:
        window = np.maximum(population.last_risk_day - population.index_day, population.time_at_risk)
        time = np.where(population.labels, horizon * population.survival_time / np.maximum(window, 1), horizon)
        traits = population.if_censored.traits if population.if_censored else None
        return FollowUp(np.minimum(time, horizon), EVENT * population.labels, horizon, traits)

    parts = [one.follow_up or complete(one) for one in populations]
    traits = [one.traits for one in parts if one.traits is not None]
    return FollowUp(
        np.concatenate([np.where(one.time < one.horizon, one.time * horizon / one.horizon, horizon) for one in parts]),
        np.concatenate([one.status for one in parts]),
        horizon,
        np.concatenate(traits) if len(traits) == len(parts) else None,
        timed[0].is_survival,
    )
