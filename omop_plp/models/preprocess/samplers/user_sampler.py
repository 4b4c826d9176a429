"""Any imbalanced-learn sampler, through the API."""

from typing import Any, ClassVar, Self

import numpy as np

from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.samplers.by_neighbours import ByNeighbours
from omop_plp.models.training.user_object import Own


class OwnSampler(Own, ByNeighbours):
    known_as: ClassVar[str] = "own"
    wording: ClassVar[str] = "a sampler of our own"
    method: ClassVar[str] = "fit_resample"

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> list[Self]:
        return [cls.model_validate({**options, "name": name})]

    def is_needed(self, events: int, rows: int) -> bool:
        return True

    def resample(self, sample: Sample, minority: bool, seed: int) -> Sample:
        """Return the sample as the user's object resamples it.

        Its settings may name the classes, so 1 stays the event.
        """
        return super().resample(sample, True, seed)

    def steps(self, is_minority: np.ndarray, seed: int) -> list[Any]:
        return [self.fresh(seed)]
