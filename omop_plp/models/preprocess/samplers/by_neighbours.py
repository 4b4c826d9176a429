"""Samplers that go by the distances between rows, from imbalanced-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.errors import Unworkable
from omop_plp.data.sparse import SparseRows
from omop_plp.models.preprocess.sample import MOST_SVM_ROWS, Sample, Summary
from omop_plp.models.preprocess.samplers.base import RatioSampler, Sampler
from omop_plp.study.choices import Listed

_ONLY_FLAGS = "{} interpolates, and every covariate is a flag. Use oversample, which is what it would come to"


class ByNeighbours(Sampler):
    is_random: ClassVar[bool] = False
    libraries: ClassVar[tuple[str, ...]] = ("imblearn.under_sampling", "imblearn.over_sampling")

    def resample(self, sample: Sample, minority: bool, seed: int) -> Sample:
        resampling = _Resampling(sample, minority)
        if self.makes_rows and resampling.summary.is_flag.all():
            raise Unworkable(_ONLY_FLAGS.format(self.label))
        if np.bincount(sample.labels, minlength=2).min() <= self.space.get("k", (0,))[0]:
            raise Unworkable(f"{self.label} has too few rows of the rarer class for its neighbourhood. Lower 'k'")
        for step in self.steps(sample.labels == minority, seed):
            resampling.take(step, self.label)
        return resampling.sample

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        """Return imbalanced-learn's samplers, for labels in which 1 is the minority. Only the first may make rows."""
        raise NotImplementedError


class _Cleaner(ByNeighbours):
    def is_needed(self, events: int, rows: int) -> bool:
        return True


class NearMiss(RatioSampler, ByNeighbours):
    known_as: ClassVar[str] = "near_miss"
    wording: ClassVar[str] = "NearMiss"
    k: Listed[PositiveInt] = (3,)

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import NearMiss

        return [NearMiss(sampling_strategy=self.majority_kept(is_minority), n_neighbors=self.k[0])]


class EditedNeighbours(_Cleaner):
    known_as: ClassVar[str] = "edited_neighbours"
    wording: ClassVar[str] = "edited nearest neighbours"
    shorthand: ClassVar[str | None] = "k"

    k: Listed[PositiveInt] = (3,)

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import EditedNearestNeighbours

        return [EditedNearestNeighbours(sampling_strategy=[0], n_neighbors=self.k[0])]


class AllKnn(EditedNeighbours):
    known_as: ClassVar[str] = "all_knn"
    wording: ClassVar[str] = "All-kNN"

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import AllKNN

        return [AllKNN(sampling_strategy=[0], n_neighbors=self.k[0])]


class TomekLinks(_Cleaner):
    known_as: ClassVar[str] = "tomek_links"
    wording: ClassVar[str] = "the removal of Tomek links"

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import TomekLinks

        return [TomekLinks(sampling_strategy=[0])]


class Smote(RatioSampler, ByNeighbours):
    known_as: ClassVar[str] = "smote"
    wording: ClassVar[str] = "SMOTE"
    makes_rows: ClassVar[bool] = True

    k: Listed[PositiveInt] = (5,)

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.over_sampling import SMOTE

        return [SMOTE(sampling_strategy=self.minority_wanted(is_minority), k_neighbors=self.k[0], random_state=seed)]


class SvmSmote(Smote):
    known_as: ClassVar[str] = "svm_smote"
    wording: ClassVar[str] = "SVM-SMOTE"

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.over_sampling import SVMSMOTE

        if len(is_minority) > MOST_SVM_ROWS:
            raise Unworkable(f"svm_smote takes at most {MOST_SVM_ROWS:,} training rows. Use smote")
        return [SVMSMOTE(sampling_strategy=self.minority_wanted(is_minority), k_neighbors=self.k[0], random_state=seed)]


class SmoteEnn(Smote):
    known_as: ClassVar[str] = "smote_enn"
    wording: ClassVar[str] = "SMOTE with edited nearest neighbours"
    n: Listed[PositiveInt] = Field((3,), description="The neighbourhood for editing.")

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import EditedNearestNeighbours

        editor = EditedNearestNeighbours(sampling_strategy="all", n_neighbors=self.n[0])
        return [*super().steps(is_minority, seed), editor]


class SmoteTomek(Smote):
    known_as: ClassVar[str] = "smote_tomek"
    wording: ClassVar[str] = "SMOTE with the removal of Tomek links"

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        from imblearn.under_sampling import TomekLinks

        return [*super().steps(is_minority, seed), TomekLinks(sampling_strategy="all")]


@dataclass
class _Resampling:
    """A sample, and the matrix in which imbalanced-learn measures its distances."""

    sample: Sample
    minority: bool

    def __post_init__(self) -> None:
        cells = self.sample.cells()
        self.summary, self._is_dense = Summary.of(self.sample, cells), cells.is_dense
        # XGBoost tells a stored zero from an absent one, so made rows must store what real ones do.
        self._usually_stored = 2 * np.bincount(cells.indices, minlength=cells.width) > cells.height

    def take(self, step: Any, name: str) -> None:
        cells, sample = self.sample.cells().scaled(self.summary.scales), self.sample
        matrix = cells.to_dense() if self._is_dense else cells.to_scipy(np.float64)
        resampled, classes = step.fit_resample(matrix, (sample.labels == self.minority).astype(np.int8))
        if len(np.unique(classes)) < 2:
            raise Unworkable(f"{name} removed every row of one class. Use a smaller neighbourhood, or another sampler")
        labels = (classes == 1) == self.minority
        origins = getattr(step, "sample_indices_", None)
        origins = _origins(resampled, labels, matrix, sample.labels) if origins is None else origins
        kept, copies = np.unique(origins[origins >= 0], return_counts=True)
        if (is_made := origins < 0).any():
            if self.summary.is_flag.all():
                raise Unworkable(_ONLY_FLAGS.format(name))
            sample = sample.with_synthetic(self._with_whole_flags(resampled[is_made]), labels[is_made])
        made = np.arange(len(self.sample.labels), len(sample.labels))
        self.sample = sample.only_rows(np.r_[kept, made]).drawn_again(np.r_[copies, np.ones_like(made)])

    def _with_whole_flags(self, made: Any) -> SparseRows:
        """Return synthetic rows on the columns' own scale, with each flag at the nearer of its two values.

        So a row takes every flag and category from the nearer of its two parents.
        """
        cells = SparseRows.from_dense(made, self._usually_stored) if self._is_dense else SparseRows.from_scipy(made)
        summary, column = self.summary, cells.indices
        values, lowest, highest = cells.stored * summary.scales[column], summary.lowest[column], summary.highest[column]
        values = np.where(summary.is_flag[column], np.where(2 * values > lowest + highest, highest, lowest), values)
        is_stored = (values != 0) | self._usually_stored[column]
        starts = np.r_[0, np.cumsum(is_stored)][cells.starts]
        return SparseRows(starts, column[is_stored], values[is_stored], cells.width)


def _origins(resampled: Any, labels: np.ndarray, matrix: Any, given_labels: np.ndarray) -> np.ndarray:
    """Return the real row that each resampled row is, or -1. An oversampler puts the real rows first."""
    if (extra := len(labels) - len(given_labels)) >= 0 and not (resampled[: len(given_labels)] != matrix).sum():
        return np.r_[np.arange(len(given_labels)), np.full(extra, -1)]

    def contents(rows: Any, classes: np.ndarray) -> Iterator[tuple[bool, bytes]]:
        for label, row in zip(classes.tolist(), rows, strict=True):
            yield label, row.tobytes() if isinstance(row, np.ndarray) else row.indices.tobytes() + row.data.tobytes()

    place = {content: number for number, content in enumerate(contents(matrix, given_labels))}
    return np.array([place.get(content, -1) for content in contents(resampled, labels)])
