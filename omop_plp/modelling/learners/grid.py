"""Tuning over a grid, with candidates that can share a fit fitted once."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np

from omop_plp.cores import Cores
from omop_plp.dataset.sparse import SparseRows
from omop_plp.modelling.learners.base import Candidate, Learner, Problem, Sample, Tuned
from omop_plp.modelling.predictors import Predictor

# A fold's training rows in the learner's own form, and its held-out cells.
PreparedFold = tuple[Any, SparseRows]


class GridLearner(Learner):
    """Each of its own settings is a list of values to try."""

    def candidates(self) -> list[Candidate]:
        grid = {name: dict.fromkeys(values) for name, values in self if name not in Learner.model_fields}
        return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    def prepare(self, sample: Sample) -> Any:
        raise NotImplementedError

    def shared_fit(self, candidate: Candidate) -> Hashable:
        """Candidates for which this is equal are passed to `fit` together."""
        raise NotImplementedError

    def fit(self, prepared: Any, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        raise NotImplementedError

    def shortlist(self, problem: Problem, folds: list[PreparedFold]) -> list[Candidate]:
        """The candidates that the fast search fits in full."""
        return self.candidates()

    def tune(self, problem: Problem) -> Tuned:
        folds = problem.cores.map(lambda fold: (self.prepare(fold.training), fold.held_out.cells()), problem.folds)
        everyone = self.candidates()
        kept = everyone if problem.exhaustive or len(everyone) == 1 else self.shortlist(problem, folds)
        tried = [candidate for candidate in everyone if candidate in kept]
        scores = self.held_out_scores(problem, folds, tried)
        del folds
        aurocs = [problem.pooled_auroc(pooled) for pooled in scores]
        best = int(np.argmax(aurocs))
        (predictor,) = self.fit(self.prepare(problem.whole), [tried[best]], problem.seed, problem.cores)
        trials = [(one, aurocs[tried.index(one)] if one in tried else None) for one in everyone]
        return Tuned(predictor, tried[best], scores[best], trials)

    def held_out_scores(self, problem: Problem, folds: list[PreparedFold], tried: list[Candidate]) -> list[np.ndarray]:
        groups = defaultdict(list)
        for number, candidate in enumerate(tried):
            groups[self.shared_fit(candidate)].append(number)

        def score(job: tuple[list[int], PreparedFold]) -> list[np.ndarray]:
            numbers, (training, held_out) = job
            predictors = self.fit(training, [tried[number] for number in numbers], problem.seed, problem.cores)
            return [predictor.log_odds(held_out) for predictor in predictors]

        jobs = list(product(groups.values(), folds))
        by_candidate: list[list[np.ndarray]] = [[] for _ in tried]
        for (numbers, _), results in zip(jobs, problem.cores.map(score, jobs), strict=True):
            for number, scores in zip(numbers, results, strict=True):
                by_candidate[number].append(scores)
        return [np.concatenate(by_fold) for by_fold in by_candidate]
