"""Each row's held-out predictions, and who the rows are. They are patient data, and stay in a results folder."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omop_plp.data.dataset import Dataset
from omop_plp.data.follow_up import FollowUp
from omop_plp.data.population import Population
from omop_plp.evaluation.instability import Movement
from omop_plp.models.training.split import Split


class HeldOut(NamedTuple):
    """A model's corrected log-odds for some rows of a population."""

    is_scored: np.ndarray  # for each row of the population
    log_odds: np.ndarray  # for each repeat of the cross-validation, or else just once: those rows, in order

    @classmethod
    def in_folds(cls, split: Split, log_odds: np.ndarray) -> "HeldOut":
        """Return the predictions of cross-validation, which are given in the split's `held_out_order`."""
        return cls(split.is_training, np.take_along_axis(log_odds, split.held_out_order.argsort(axis=1), axis=1))


def predictions_to_bytes(by_split: Mapping[str, HeldOut], moved: Movement | None = None) -> bytes:
    masks = {f"{split}_rows": np.packbits(one.is_scored) for split, one in by_split.items()}
    return _saved(masks | {split: one.log_odds for split, one in by_split.items()} | (moved._asdict() if moved else {}))


def predictions_from_bytes(content: bytes, rows: int) -> dict[str, HeldOut]:
    arrays = _loaded(content)
    return {
        split: HeldOut(np.unpackbits(arrays[f"{split}_rows"], count=rows).astype(bool), log_odds)
        for split, log_odds in arrays.items()
        if f"{split}_rows" in arrays
    }


def movement_from_bytes(content: bytes) -> Movement | None:
    arrays = _loaded(content)
    return Movement(*(arrays[name] for name in Movement._fields)) if arrays.keys() >= set(Movement._fields) else None


@dataclass(frozen=True)
class PopulationRows:
    """What all the models of a population share, so that it is stored once."""

    identities: dict[str, np.ndarray]  # the columns of `Dataset.rows`
    labels: np.ndarray
    follow_up: FollowUp | None
    folds: np.ndarray | None  # for each repeat, each row's fold, TEST or UNUSED

    @classmethod
    def of(cls, data: Dataset, population: Population, split: Split | None) -> "PopulationRows":
        identities = {name: _plain(column[population.rows]) for name, column in data.row_columns.items()}
        folds = np.array(split.repeats, np.int32) if split else None
        return cls(identities, population.labels, population.follow_up, folds)

    def to_bytes(self) -> bytes:
        follow_up = vars(self.follow_up) if self.follow_up else {}
        arrays = {name: follow_up.get(name) for name in FollowUp.__dataclass_fields__}
        arrays |= self.identities | {"labels": self.labels, "folds": self.folds}
        return _saved({name: array for name, array in arrays.items() if array is not None})

    @classmethod
    def from_bytes(cls, content: bytes) -> "PopulationRows":
        arrays, follow_up = _loaded(content), None
        if "time" in arrays:
            time, status, horizon, is_survival = map(arrays.pop, ("time", "status", "horizon", "is_survival"))
            follow_up = FollowUp(time, status, float(horizon), arrays.pop("traits", None), bool(is_survival))
        labels, folds = arrays.pop("labels"), arrays.pop("folds", None)
        return cls(arrays, labels, follow_up, folds)


def _plain(column: np.ndarray) -> np.ndarray:
    """Return ids that are Python objects as integers or text, which can be stored without pickle."""
    if column.dtype != object:
        return column
    is_whole = all(isinstance(one, int) and abs(one) < 2**63 for one in column.tolist())
    return column.astype(np.int64 if is_whole else str)


def _saved(arrays: Mapping[str, np.ndarray]) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def _loaded(content: bytes) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(content), allow_pickle=False))
