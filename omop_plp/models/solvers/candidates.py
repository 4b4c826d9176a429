"""The predictors that a subset is chosen from, stored by column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omop_plp._utils.jit import kernel


@dataclass(frozen=True)
class Candidates:
    """A candidate is one term of the regression, or several that enter together, as a spline's do.

    A term is a stretch of the cells. Stretches may overlap, so all the cut-points of a sorted column share its cells.
    """

    height: int
    rows: np.ndarray  # of each cell
    values: np.ndarray  # of each cell; empty where every cell is 1
    firsts: np.ndarray  # of each term: its first cell, and the cell after its last
    ends: np.ndarray
    is_flag: np.ndarray  # of each term
    first_terms: np.ndarray  # of each candidate, and then the number of terms

    def __len__(self) -> int:
        return len(self.first_terms) - 1

    @cached_property
    def term_counts(self) -> np.ndarray:
        return np.diff(self.first_terms)

    def terms_of(self, candidates: np.ndarray) -> np.ndarray:
        counts = self.term_counts[candidates]
        return np.repeat(self.first_terms[candidates] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())

    def design(self, terms: np.ndarray) -> np.ndarray:
        """Return a column of ones, and then these terms as dense columns."""
        design = np.zeros((self.height, 1 + len(terms)))
        design[:, 0] = 1
        for place, term in enumerate(terms.tolist(), start=1):
            cells = slice(self.firsts[term], self.ends[term])
            design[self.rows[cells], place] = self.values[cells] if len(self.values) else 1
        return design

    def sums(self, residuals: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Return three rows: each term times the residuals, times the curvature, and squared times the curvature."""
        edges, first_edge, last_edge = self._edges
        running = _running_sums(edges, self.rows, self.values, np.column_stack([residuals, curvature]))
        return (running[last_edge] - running[first_edge]).T

    def products(
        self, terms: np.ndarray, design: np.ndarray, residuals: np.ndarray, curvature: np.ndarray
    ) -> np.ndarray:
        """Return a row for each term: its product with the residuals, and then, weighted by the curvature, with itself
        and with each column of the design."""
        return _products(self.firsts[terms], self.ends[terms], self.rows, self.values, design, residuals, curvature)

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges, places = np.unique(np.r_[self.firsts, self.ends], return_inverse=True)
        return edges, places[: len(self.firsts)], places[len(self.firsts) :]


@kernel
def _running_sums(edges: np.ndarray, rows: np.ndarray, values: np.ndarray, by_row: np.ndarray) -> np.ndarray:
    running = np.zeros((len(edges), 3))
    for stretch in range(len(edges) - 1):
        score = weight = square = 0.0
        for cell in range(np.uint64(edges[stretch]), np.uint64(edges[stretch + 1])):
            row, value = np.uint32(rows[cell]), values[cell] if len(values) else 1.0
            score += value * by_row[row, 0]
            weight += value * by_row[row, 1]
            square += value * value * by_row[row, 1]
        running[stretch + 1, 0] = running[stretch, 0] + score
        running[stretch + 1, 1] = running[stretch, 1] + weight
        running[stretch + 1, 2] = running[stretch, 2] + square
    return running


@kernel
def _products(
    firsts: np.ndarray,
    ends: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    design: np.ndarray,
    residuals: np.ndarray,
    curvature: np.ndarray,
) -> np.ndarray:
    products = np.zeros((len(firsts), 2 + design.shape[1]))
    for term in range(len(firsts)):
        for cell in range(np.uint64(firsts[term]), np.uint64(ends[term])):
            row, value = np.uint32(rows[cell]), values[cell] if len(values) else 1.0
            weighted = value * curvature[row]
            products[term, 0] += value * residuals[row]
            products[term, 1] += value * weighted
            for column in range(design.shape[1]):
                products[term, 2 + column] += weighted * design[row, column]
    return products
