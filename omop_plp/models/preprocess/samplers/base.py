"""What every sampler can do."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from omop_plp.models.preprocess.sample import Sample
from omop_plp.study.base import ListedStep
from omop_plp.study.choices import Listed, label_of


class Sampler(ListedStep):
    """No sampling."""

    known_as: ClassVar[str] = "none"
    # Whether it picks rows by their class alone. Only then does a shift of the log-odds undo it.
    is_random: ClassVar[bool] = True
    makes_rows: ClassVar[bool] = False

    @property
    def label(self) -> str:
        """Return the name, with the settings that are not the defaults."""
        changed = [name for name, values in self.space.items() if self._is_shown(name, values)]
        parts = [("" if name == "ratio" else f"{name[0]}=") + label_of(self.space[name]) for name in changed]
        return ":".join([self.name, *parts])

    def is_needed(self, events: int, rows: int) -> bool:
        return False

    def copies(self, labels: np.ndarray, minority: bool, seed: int) -> np.ndarray:
        """Return how often each row of one fold is drawn."""
        return np.ones(len(labels), np.int64)

    def resample(self, sample: Sample, minority: bool, seed: int) -> Sample:
        """Return a whole training set, resampled."""
        return sample

    def _is_shown(self, name: str, values: tuple) -> bool:
        return values != type(self).model_fields[name].default


class RatioSampler(Sampler):
    shorthand: ClassVar[str | None] = "ratio"

    ratio: Listed[Annotated[float, Field(ge=1)]] = Field((1.0,), description="Majority rows per minority row.")

    def is_needed(self, events: int, rows: int) -> bool:
        few, many = sorted((events, rows - events))
        return many > min(self.ratio) * few

    def majority_kept(self, is_minority: np.ndarray) -> dict[int, int]:
        """Return the majority rows to keep, in imbalanced-learn's form, for labels in which 1 is the minority."""
        return {0: min(int((~is_minority).sum()), int(is_minority.sum() * self.ratio[0]))}

    def minority_wanted(self, is_minority: np.ndarray) -> dict[int, int]:
        return {1: max(int(is_minority.sum()), int((~is_minority).sum() / self.ratio[0]))}
