"""Remedies for drift: Kagerbauer et al.'s three remedies, and recalibration."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from omop_plp.study.base import ListedStep, Registry, kinds_in


class Remedy(ListedStep):
    """The remedy that changes nothing. Each method takes the index days of the training rows."""

    known_as: ClassVar[str] = "none"

    @property
    def label(self) -> str:
        return ":".join(str(value) for _, value in self)

    @property
    def is_needed(self) -> bool:
        return self.name != "none"

    @property
    def in_full(self) -> str:
        """Its wording, with its settings filled in."""
        return self.wording.format_map(dict(self))

    def weights(self, days: np.ndarray) -> np.ndarray:
        """Return each row's weight. A row of weight 0 is left out."""
        return np.ones(len(days))

    def recalibrated_on(self, days: np.ndarray) -> np.ndarray | None:
        return None

    @property
    def standardising_period(self) -> str | None:
        return None


class RecentWeights(Remedy):
    known_as: ClassVar[str] = "recent_weights"
    wording: ClassVar[str] = "higher weights for recent rows"

    def weights(self, days: np.ndarray) -> np.ndarray:
        """Return weights in which day n counts n times as much as the first day."""
        weights = days - days.min() + 1.0
        return weights / weights.mean()


class _OfRecentDays(Remedy):
    shorthand: ClassVar[str | None] = "days"

    days: PositiveInt = 183

    def _is_recent(self, days: np.ndarray) -> np.ndarray:
        return days > days.max() - self.days


class RecentWindow(_OfRecentDays):
    known_as: ClassVar[str] = "recent_window"
    wording: ClassVar[str] = "training on the last {days} days alone"

    def weights(self, days: np.ndarray) -> np.ndarray:
        return 1.0 * self._is_recent(days)


class Recalibrate(_OfRecentDays):
    known_as: ClassVar[str] = "recalibrate"
    wording: ClassVar[str] = "recalibration on the last {days} days of the training rows"

    def recalibrated_on(self, days: np.ndarray) -> np.ndarray | None:
        return self._is_recent(days)


class Standardise(Remedy):
    known_as: ClassVar[str] = "standardise"
    wording: ClassVar[str] = "standardising measured values within each {by}, also in the rows that are scored"
    shorthand: ClassVar[str | None] = "by"

    by: Literal["training", "month", "quarter", "year"] = "training"

    @property
    def is_needed(self) -> bool:
        """Return whether this changes anything. Learners already standardise by their training rows."""
        return self.by != "training"

    @property
    def standardising_period(self) -> str | None:
        return self.by if self.is_needed else None


NO_REMEDY = Remedy(name="none")

REGISTRY = Registry(kinds=kinds_in(__name__, Remedy), default=["none"])
