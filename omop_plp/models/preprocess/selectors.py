"""Selectors: each ranks the columns of a training set, and the best few are kept."""

from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.hashing import derive_seed
from omop_plp.models.preprocess.sample import Sample, Summary
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import PathSolver
from omop_plp.models.trees.growing import TreeBuilder
from omop_plp.study.base import ListedStep, Registry, kinds_in
from omop_plp.study.choices import Listed, label_of

# A ranking goes at least this far, so that one serves every usual number kept.
_LEAST_DEPTH = 64
_EXTRA_TREES = 100


class Selector(ListedStep):
    """Keeps every column."""

    known_as: ClassVar[str] = "none"


class Ranker(Selector):
    shorthand: ClassVar[str | None] = "keep"

    keep: Listed[PositiveInt] = Field(description="How many columns.")
    when: Literal["after_sampling", "before_sampling"] = "after_sampling"

    @property
    def label(self) -> str:
        return f"{self.name}:{label_of(self.keep)}" + ":before" * (self.when == "before_sampling")

    @property
    def depth(self) -> int:
        return max(*self.keep, _LEAST_DEPTH)

    def ranking(self, sample: Sample, seed: int) -> np.ndarray:
        """Return the first `depth` columns, best first."""
        return np.argsort(-self.scores(sample, seed), kind="stable")[: self.depth]

    def scores(self, sample: Sample, seed: int) -> np.ndarray:
        summary = Summary.of(sample, sample.cells())
        # On the scale of the column's spread, with a floor: within one class, a column may not vary at all.
        return self._contrast(summary.differences**2, summary.variances / summary.spreads**2 + 1e-12, summary.sizes)

    def _contrast(self, squared_gap: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Anova(Ranker):
    known_as: ClassVar[str] = "anova"
    wording: ClassVar[str] = "analysis of variance"

    def _contrast(self, squared_gap: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return squared_gap / (sizes * variances).sum(axis=0)


class TTest(Ranker):
    """Welch's. With pooled variances it would rank as ANOVA does."""

    known_as: ClassVar[str] = "t_test"
    wording: ClassVar[str] = "Welch's t-test"

    def _contrast(self, squared_gap: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return squared_gap / (variances / np.maximum(sizes - 1, 1)).sum(axis=0)


class Bhattacharyya(Ranker):
    """The distance between the two classes, taken as normal."""

    known_as: ClassVar[str] = "bhattacharyya"
    wording: ClassVar[str] = "the Bhattacharyya distance"

    def _contrast(self, squared_gap: np.ndarray, variances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        # A flag that no event happens to have would otherwise be infinitely far.
        variances = np.maximum(variances, variances.max(axis=0) / sizes.min())
        total = variances.sum(axis=0)
        return squared_gap / (4 * total) + np.log(total / (2 * np.sqrt(variances.prod(axis=0)))) / 2


class ExtraTrees(Ranker):
    known_as: ClassVar[str] = "extra_trees"
    wording: ClassVar[str] = "their importance in extremely randomised trees"

    def scores(self, sample: Sample, seed: int) -> np.ndarray:
        grow = partial(TreeBuilder(sample).tree, max_features="sqrt", has_random_thresholds=True)
        trees = (grow(1.0 * sample.labels, sample.weights, derive_seed(seed, one))[0] for one in range(_EXTRA_TREES))
        return np.mean([tree.importance(sample.width) for tree in trees], axis=0)


class LassoOrder(Anova):
    """The order in which columns enter the lasso's path. Those that never do follow, as ANOVA ranks them."""

    known_as: ClassVar[str] = "lasso"
    wording: ClassVar[str] = "their order of entry into a lasso"

    def ranking(self, sample: Sample, seed: int) -> np.ndarray:
        scales, loss = scales_of(cells := sample.cells(), sample.scaling), LogisticLoss(sample.labels, sample.weights)
        solver = PathSolver(ColumnMatrix.of(cells), loss, 1, 1e-6, scales=scales)
        entered: dict[int, None] = {}
        for solution in solver.path(solver.penalties(50, 1e-2)):
            sizes = np.abs(solution.coefficients) * solver.spread[solution.columns]
            entered |= dict.fromkeys(solution.columns[np.argsort(-sizes, kind="stable")].tolist())
            if len(entered) >= min(self.depth, sample.width):
                break
        else:
            entered |= dict.fromkeys(super().ranking(sample, seed).tolist())
        return np.array(list(entered)[: self.depth], np.int64)


NO_SELECTION = Selector(name="none")

REGISTRY = Registry(kinds=kinds_in(__name__, Selector), default=["none"])
