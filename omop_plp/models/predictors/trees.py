"""Trees, whichever library grew them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, bounded_log_odds, is_shaped
from omop_plp.models.predictors.tree_walks import LEAF, walk

_NO_LEAVES = np.empty((0, 0), np.int32)


@dataclass(frozen=True)
class Trees(Predictor):
    """Boosted trees, whose leaves add up to a log-odds. All trees' nodes share one set of arrays."""

    kind: ClassVar[str] = "boosted_trees"
    measure: ClassVar[str] = "share of gain"

    intercept: float
    width: int
    roots: np.ndarray
    column: np.ndarray  # LEAF at a leaf
    threshold: np.ndarray  # a stored value goes left if, as a float32, it is at most this
    left: np.ndarray
    right: np.ndarray
    absent: np.ndarray  # the child for a row that lacks the column
    value: np.ndarray
    gain: np.ndarray

    @classmethod
    def joined(cls, intercept: float, width: int, trees: Sequence[dict[str, np.ndarray]]) -> Self:
        """Return one model from trees that each number their nodes from 0, and have `absent_left` for `absent`."""
        sizes = [len(tree["left"]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
        left, right = (nodes[side] + np.repeat(roots, sizes) for side in ("left", "right"))
        return cls(
            intercept,
            width,
            roots.astype(np.int32),
            np.where(nodes["left"] < 0, LEAF, nodes["column"]).astype(np.int32),
            nodes["threshold"].astype(np.float64),
            left.astype(np.int32),
            right.astype(np.int32),
            np.where(nodes["absent_left"], left, right).astype(np.int32),
            nodes["value"].astype(np.float64),
            nodes["gain"].astype(np.float64),
        )

    @property
    def nodes(self) -> tuple[np.ndarray, ...]:
        return self.column, self.threshold, self.left, self.right, self.absent, self.value

    def leaf_sums(self, cells: SparseRows) -> np.ndarray:
        return walk(cells, self.width, self.roots, self.nodes, _NO_LEAVES)

    def leaves(self, cells: SparseRows, trees: slice) -> np.ndarray:
        """Return the leaf of each row in each of these trees."""
        leaves = np.empty((len(self.roots[trees]), cells.height), np.int32)
        walk(cells, self.width, self.roots[trees], self.nodes, leaves)
        return leaves

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.link(self.leaf_sums(cells))

    def link(self, leaf_sums: np.ndarray) -> np.ndarray:
        return self.intercept + leaf_sums

    @property
    def importance(self) -> np.ndarray:
        """Return each column's share of the gain of all splits."""
        splits = self.column != LEAF
        return np.bincount(self.column[splits], self.gain[splits], self.width) / max(self.gain[splits].sum(), 1e-300)

    def narrowed(self) -> tuple[Self, np.ndarray]:
        used = np.flatnonzero(np.bincount(self.column[self.column != LEAF], minlength=self.width))
        column = np.where(self.column == LEAF, LEAF, np.searchsorted(used, self.column)).astype(np.int32)
        return replace(self, column=column, width=len(used)), used

    def is_sound(self, width: int) -> bool:
        """Return whether every index is in bounds and leads towards a leaf. Scoring does not check that."""
        size, children = self.column.size, (self.left, self.right, self.absent)
        if not (
            isinstance(self.width, int)
            and self.width == width
            and np.isfinite(self.intercept)
            and self.roots.size > 0
            and is_shaped(self.roots, self.roots.size, dtype=np.int32)
            and all(is_shaped(array, size, dtype=np.int32) for array in (self.column, *children))
            and all(is_shaped(array, size) for array in (self.threshold, self.value, self.gain))
        ):
            return False
        splits = np.flatnonzero(self.column != LEAF)
        return bool(
            ((self.roots >= 0) & (self.roots < size)).all()
            and ((self.column >= LEAF) & (self.column < width)).all()
            and all(((child[splits] > splits) & (child[splits] < size)).all() for child in children)
            and ((self.absent == self.left) | (self.absent == self.right))[splits].all()
        )


class Forest(Trees):
    """Trees whose leaves are risks, averaged."""

    kind: ClassVar[str] = "forest"

    def link(self, leaf_sums: np.ndarray) -> np.ndarray:
        return bounded_log_odds(leaf_sums / len(self.roots))
