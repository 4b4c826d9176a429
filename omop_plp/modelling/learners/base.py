"""What a learner is given, and what it gives back."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from omop_plp.arrays import changes
from omop_plp.cores import Cores
from omop_plp.dataset.sparse import SparseRows
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.modelling.predictors import Predictor
from omop_plp.modelling.preprocessing import Inputs
from omop_plp.study.base import Component, Text

Candidate = dict[str, Any]


@dataclass(frozen=True)
class Sample:
    """Some rows and columns of the shared matrix. They are copied only while a learner needs them."""

    source: SparseRows
    rows: np.ndarray
    inputs: Inputs
    labels: np.ndarray
    weights: np.ndarray  # whole numbers: how often each row counts
    subject_ids: np.ndarray  # ascending
    min_leaf_persons: int

    def cells(self) -> SparseRows:
        return self.inputs.read(self.source, self.rows)

    def most_in_a_small_leaf(self, amounts: np.ndarray) -> float:
        """The largest total of an amount for each row that too few persons for a leaf could have between them."""
        by_person = np.add.reduceat(amounts, np.flatnonzero(changes(self.subject_ids)))
        return float(np.sort(by_person)[::-1][: self.min_leaf_persons - 1].sum())


class Fold(NamedTuple):
    training: Sample
    held_out: Sample


@dataclass(frozen=True)
class Problem:
    folds: list[Fold]
    whole: Sample
    # Takes log-odds from the sampled event rate back to the true one.
    shift: float
    exhaustive: bool
    seed: int
    cores: Cores

    @property
    def held_out_labels(self) -> np.ndarray:
        return np.concatenate([fold.held_out.labels for fold in self.folds])

    def pooled_auroc(self, scores: np.ndarray) -> float:
        return Ranking(self.held_out_labels, scores).auroc()


class Tuned(NamedTuple):
    predictor: Predictor
    chosen: Candidate
    held_out_scores: np.ndarray  # fold after fold
    trials: list[tuple[Candidate, float | None]]  # pooled AUROC; None for a candidate that was dropped


class Learner(Component):
    # Whether sampling moves only the intercept, so that a shift of the log-odds undoes it.
    is_linear: ClassVar[bool] = False

    called: Text | None = None

    @property
    def label(self) -> str:
        return self.called or self.name

    def check_installed(self) -> None:
        """Raise InputError if an extra is missing."""

    def rows_of_tree(self, sample: Sample, seed: int, chosen: Candidate, number: int) -> np.ndarray | slice:
        """The rows of the sample that a tree was grown on."""
        return slice(None)

    def tune(self, problem: Problem) -> Tuned:
        raise NotImplementedError
