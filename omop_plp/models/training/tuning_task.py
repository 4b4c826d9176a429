"""What a learner is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp.evaluation.calibration import calibration_intercept, log_loss, logit
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.models.calibration.correction import calibrated
from omop_plp.models.predictors import Predictor
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.study.settings import Training

Candidate = dict[str, Any]


class Trial(NamedTuple):
    """A candidate that was dropped has no AUROC."""

    settings: Candidate
    tuning_score: float = -np.inf  # higher is better
    auroc: float | None = None


@dataclass(frozen=True)
class Scorer:
    """Scores held-out predictions, which come fold after fold and repeat after repeat."""

    labels: np.ndarray
    weights: np.ndarray | None  # for censoring
    parts: list[slice]  # each is scored alone, and the scores are averaged
    metric: str

    def auroc(self, scores: np.ndarray) -> float:
        return self._mean(scores, lambda *part: Ranking(*part).auroc())

    def tuning_score(self, scores: np.ndarray, as_log_odds: Callable[[np.ndarray], np.ndarray]) -> float:
        if self.metric == "log_loss":
            return -self._mean(as_log_odds(scores), log_loss)
        return (
            self.auroc(scores) if self.metric == "auroc" else self._mean(scores, lambda *part: Ranking(*part).auprc())
        )

    def _mean(self, scores: np.ndarray, measure: Callable[..., float]) -> float:
        return sum(
            measure(self.labels[part], scores[part], None if self.weights is None else self.weights[part])
            for part in self.parts
        ) / len(self.parts)


@dataclass(frozen=True)
class TuningTask:
    folds: list[Fold]
    repeats: int
    make_whole: Callable[[], Sample]  # most candidates are never refitted
    event_rate: float  # before sampling
    scorer: Scorer
    is_calibrated: bool  # afterwards, on the held-out scores; otherwise the shift corrects them
    rules: Training
    min_persons: int  # who must have a covariate for it to enter the final model
    seed: int
    cores: Cores
    has_no_level: bool = False  # Cox's scores, which leave the intercept open

    @cached_property
    def whole(self) -> Sample:
        return self.make_whole()

    @cached_property
    def shift(self) -> float:
        """Return the shift that takes log-odds from the sampled event rate back to the true one."""
        shift = logit(self.event_rate) - logit(self.whole.event_rate)
        return shift if abs(shift) > 1e-12 else 0.0

    @property
    def exhaustive(self) -> bool:
        return self.rules.search == "exhaustive"

    @property
    def near_tie(self) -> float:
        """Return the gap between two candidates' scores that is too small to drop either early."""
        if self.rules.metric != "log_loss":
            return 0.005
        rate = self.event_rate
        return -0.002 * float(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))

    def tuning_score(self, scores: np.ndarray) -> float:
        return self.scorer.tuning_score(scores, self._corrected)

    def trial(self, settings: Candidate, scores: np.ndarray) -> Trial:
        if self.scorer.metric == "auroc":
            return Trial(settings, auroc := self.tuning_score(scores), auroc)
        return Trial(settings, *self.cores.call(lambda: self.tuning_score(scores), lambda: self.scorer.auroc(scores)))

    def _corrected(self, scores: np.ndarray) -> np.ndarray:
        if self.is_calibrated:
            return calibrated(self.scorer.labels, scores, self.scorer.weights).apply(scores)
        if self.has_no_level:
            return scores + calibration_intercept(self.scorer.labels, scores, self.scorer.weights)
        return scores + self.shift


class Fitted(NamedTuple):
    predictor: Predictor
    smallest_part: int | None = None  # in people: a leaf, or a class within a column


class Tuned(NamedTuple):
    best: Trial
    held_out_scores: np.ndarray
    trials: list[Trial]
    refit: Callable[[], Fitted]  # on all training rows
    # For an automatic search: the strongest columns of each family's best model.
    strongest: dict[str, np.ndarray] | None = None
    task: TuningTask | None = None
