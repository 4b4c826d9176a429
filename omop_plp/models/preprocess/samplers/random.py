"""Samplers that go by class alone. They change only how often a row counts."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.samplers.base import RatioSampler


class _Random(RatioSampler):
    libraries: ClassVar[tuple[str, ...]] = ("imblearn.under_sampling", "imblearn.over_sampling")

    def copies(self, labels: np.ndarray, minority: bool, seed: int) -> np.ndarray:
        is_minority = labels == minority
        sampler = self._imblearn(is_minority, seed)
        sampler.fit_resample(np.arange(len(labels))[:, None], is_minority.astype(np.int8))
        return np.bincount(sampler.sample_indices_, minlength=len(labels))

    def _is_shown(self, name: str, values: tuple) -> bool:
        return True

    def _imblearn(self, is_minority: np.ndarray, seed: int) -> Any:
        raise NotImplementedError


class Undersample(_Random):
    known_as: ClassVar[str] = "undersample"
    wording: ClassVar[str] = "random undersampling"

    def _imblearn(self, is_minority: np.ndarray, seed: int) -> Any:
        from imblearn.under_sampling import RandomUnderSampler

        return RandomUnderSampler(sampling_strategy=self.majority_kept(is_minority), random_state=seed)


class Oversample(_Random):
    known_as: ClassVar[str] = "oversample"
    wording: ClassVar[str] = "random oversampling"

    def _imblearn(self, is_minority: np.ndarray, seed: int) -> Any:
        from imblearn.over_sampling import RandomOverSampler

        return RandomOverSampler(sampling_strategy=self.minority_wanted(is_minority), random_state=seed)


class ClassWeights(RatioSampler):
    known_as: ClassVar[str] = "class_weights"
    wording: ClassVar[str] = "class weights"

    def resample(self, sample: Sample, minority: bool, seed: int) -> Sample:
        """Return the sample with its total weight unchanged, so that a penalty means the same."""
        is_minority = sample.labels == minority
        boost = sample.weights[~is_minority].sum() / sample.weights[is_minority].sum() / self.ratio[0]
        weights = sample.weights * np.where(is_minority, max(boost, 1), 1)
        return replace(sample, weights=weights * sample.weights.sum() / weights.sum())
