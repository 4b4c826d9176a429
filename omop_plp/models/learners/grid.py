"""Tuning over a grid, with candidates that can share a fit fitted once."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from omop_plp._utils.cores import Cores
from omop_plp._utils.grouping import grouped
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.base import Learner
from omop_plp.models.predictors import Predictor, Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.support import people_in_the_smallest_leaf
from omop_plp.models.training.tuning_task import Candidate, Fitted, Trial, Tuned, TuningTask
from omop_plp.study.base import combinations_of

Share = Annotated[float, Field(gt=0, le=1)]
# A fold's training rows in the learner's own form, and its held-out cells.
PreparedFold = tuple[Any, SparseRows]
# On more rows than this, each tree is so well determined that half as many, at twice the rate, fit about as well.
_MANY_ROWS = 100_000


class GridLearner(Learner):
    """Each of its own settings is a list of values to try."""

    def candidates(self) -> list[Candidate]:
        return combinations_of({name: list(dict.fromkeys(values)) for name, values in self.space.items()})

    def prepare(self, sample: Sample) -> Any:
        return sample

    def prepare_for(self, task: TuningTask, sample: Sample) -> Any:
        """Return a training sample of this task in the learner's own form."""
        return self.prepare(sample)

    def shared_fit(self, candidate: Candidate) -> Hashable:
        """Return a key. Candidates with equal keys are passed to `fit` together."""
        return None

    def fit(self, prepared: Any, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        raise NotImplementedError

    def rows_of_tree(self, sample: Sample, seed: int, chosen: Candidate, number: int) -> np.ndarray:
        """Return the rows of the sample that a tree was grown on."""
        return np.arange(len(sample.labels))

    def shortlist(self, task: TuningTask, folds: list[PreparedFold]) -> list[Candidate]:
        """Return the candidates that the fast search fits in full."""
        return self.candidates()

    def tune(self, task: TuningTask) -> Tuned:
        folds = task.cores.map(lambda fold: (self.prepare_for(task, fold.training), fold.held_out.cells()), task.folds)
        everyone = self.candidates()
        kept = everyone if task.exhaustive or len(everyone) == 1 else self.shortlist(task, folds)
        tried = [candidate for candidate in everyone if candidate in kept]
        scores = self.held_out_scores(task, folds, tried)
        trials = list(map(task.trial, tried, scores))
        best = int(np.argmax([trial.tuning_score for trial in trials]))
        listed = [trials[tried.index(one)] if one in tried else Trial(one) for one in everyone]
        return Tuned(trials[best], scores[best], listed, partial(self._refit, task, tried[best]))

    def _refit(self, task: TuningTask, chosen: Candidate) -> Fitted:
        (predictor,) = self.fit(self.prepare_for(task, task.whole), [chosen], task.seed, task.cores)
        return Fitted(predictor, self.smallest_part(predictor, task, chosen))

    def smallest_part(self, predictor: Predictor, task: TuningTask, chosen: Candidate) -> int | None:
        """Return the people behind the model's smallest part, or None if it has no part smaller than a column."""
        if not isinstance(predictor, Trees):
            return None
        rows_of_tree = partial(self.rows_of_tree, task.whole, task.seed, chosen)
        return people_in_the_smallest_leaf(predictor, task.whole, rows_of_tree, task.cores)

    def held_out_scores(self, task: TuningTask, folds: list[PreparedFold], tried: list[Candidate]) -> list[np.ndarray]:
        groups = grouped(range(len(tried)), lambda number: self.shared_fit(tried[number]))

        def score(job: tuple[list[int], PreparedFold]) -> list[np.ndarray]:
            numbers, (training, held_out) = job
            predictors = self.fit(training, [tried[number] for number in numbers], task.seed, task.cores)
            distinct = {id(predictor): predictor for predictor in predictors}
            scores = {key: predictor.log_odds(held_out) for key, predictor in distinct.items()}
            return [scores[id(predictor)] for predictor in predictors]

        jobs = list(product(groups.values(), folds))
        by_candidate: list[list[np.ndarray]] = [[] for _ in tried]
        for (numbers, _), results in zip(jobs, task.cores.map(score, jobs), strict=True):
            for number, scores in zip(numbers, results, strict=True):
                by_candidate[number].append(scores)
        return [np.concatenate(by_fold) for by_fold in by_candidate]


class BoostingLearner(GridLearner):
    """Candidates that differ only in `n_estimators` take the first trees of one fit."""

    def boost(self, prepared: Any, count: int, settings: Candidate, seed: int) -> Trees:
        """Return `count` trees. `settings` has all of a candidate's settings but `n_estimators`."""
        raise NotImplementedError

    def lighter_for(self, rows: int) -> Self:
        if rows <= _MANY_ROWS:
            return self
        counts = tuple((count + 1) // 2 for count in self.space["n_estimators"])
        rates = tuple(min(2 * rate, 1.0) for rate in self.space["learning_rate"])
        return self.model_copy(update={"n_estimators": counts, "learning_rate": rates})

    def shared_fit(self, candidate: Candidate) -> tuple[tuple[str, Any], ...]:
        return tuple(pair for pair in candidate.items() if pair[0] != "n_estimators")

    def fit(self, prepared: Any, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        counts = [one["n_estimators"] for one in candidates]
        trees = self.boost(prepared, max(counts), dict(self.shared_fit(candidates[0])), seed)
        return [replace(trees, roots=trees.roots[:count]) for count in counts]
