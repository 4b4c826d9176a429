"""Class-imbalance samplers. Random sampling only changes how often a row counts, so it gives weights."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from omop_plp.study.base import Component, Menu, as_list


class Sampler(Component):
    """No sampling."""

    def is_needed(self, events: int, rows: int) -> bool:
        return False

    def weights(self, labels: np.ndarray, minority: bool, seed: int) -> np.ndarray:
        return np.ones(len(labels))


class RatioSampler(Sampler):
    shorthand: ClassVar[str | None] = "ratio"
    libraries: ClassVar[tuple[str, ...]] = ("imblearn.under_sampling", "imblearn.over_sampling")

    ratio: float = Field(1, ge=1, description="Majority rows per minority row after sampling.")

    @classmethod
    def from_entry(cls, name: str, options: dict[str, Any]) -> list[Self]:
        ratios = as_list(options.get("ratio", 1))
        if not ratios:
            raise ValueError("the list of ratios is empty. Add one, such as 10")
        return [cls.model_validate({**options, "name": name, "ratio": ratio}) for ratio in ratios]

    @property
    def label(self) -> str:
        return f"{self.name}:{self.ratio:g}"

    def is_needed(self, events: int, rows: int) -> bool:
        few, many = sorted((events, rows - events))
        return many > self.ratio * few

    def weights(self, labels: np.ndarray, minority: bool, seed: int) -> np.ndarray:
        is_minority = labels == minority
        sampler = self._imblearn(int(is_minority.sum()), int((~is_minority).sum()), seed)
        sampler.fit_resample(np.arange(len(labels))[:, None], is_minority.astype(np.int8))
        return np.bincount(sampler.sample_indices_, minlength=len(labels)).astype(np.float64)

    def _imblearn(self, few: int, many: int, seed: int) -> Any:
        """A sampler for labels in which 1 is the minority."""
        raise NotImplementedError


class Undersample(RatioSampler):
    def _imblearn(self, few: int, many: int, seed: int) -> Any:
        from imblearn.under_sampling import RandomUnderSampler

        return RandomUnderSampler(sampling_strategy={0: min(many, int(few * self.ratio))}, random_state=seed)


class Oversample(RatioSampler):
    def _imblearn(self, few: int, many: int, seed: int) -> Any:
        from imblearn.over_sampling import RandomOverSampler

        return RandomOverSampler(sampling_strategy={1: max(few, int(many / self.ratio))}, random_state=seed)


NO_SAMPLING = Sampler(name="none")

MENU = Menu(kinds={"none": Sampler, "undersample": Undersample, "oversample": Oversample}, default=["none"])
