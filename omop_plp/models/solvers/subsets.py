"""The best few predictors of a logistic regression, for each number of them, by a floating forward search.

Each step adds the candidate that gains most beside those already chosen. It then drops any that the newcomer has made
redundant, if that gives a better smaller model than was known.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.calibration import logit
from omop_plp.models.solvers.candidates import Candidates
from omop_plp.models.solvers.small_logistic import LogisticFit, fit_logistic, prior_precisions

# So many of the candidates that look best alone get a score test that allows for the chosen ones.
_SHORTLIST = 40
# Of those, up to so many are fitted, if their estimated gain is this close to the best.
_FITTED, _CLOSE = 3, 0.85
# The log-likelihood that a term must gain, as in Akaike's criterion.
_COST_OF_A_TERM = 1.0
_ADDITIONS_FOR_EACH_SIZE = 3


class Subset(NamedTuple):
    chosen: np.ndarray  # candidates, in the order in which they entered
    terms: np.ndarray
    fit: LogisticFit

    @property
    def criterion(self) -> float:
        return self.fit.loss + _COST_OF_A_TERM * len(self.terms)


@dataclass(frozen=True)
class SubsetSearch:
    candidates: Candidates
    labels: np.ndarray
    weights: np.ndarray
    precision: float  # of the normal prior on each coefficient
    # Every subset holds at least one candidate of each of these lists, which do not overlap.
    required: Sequence[np.ndarray] = ()

    def path(self, most: int) -> list[Subset]:
        """Return the best subset that was found of each size, from that of the required candidates up to `most`.

        The list is shorter if no further candidate earns its place.
        """
        current = self._fitted(np.arange(0), np.array([logit(np.average(self.labels, weights=self.weights))]))
        for options in self.required:
            current = self._with_best_of(current, options)
        best = {len(current.chosen): current}
        for _ in range(_ADDITIONS_FOR_EACH_SIZE * (most + 1)):
            # Going one past the largest size lets that size exchange a predictor too.
            if len(current.chosen) > most or not len(options := self._shortlist(current)):
                break
            if (larger := self._with_best_of(current, options)).criterion >= current.criterion:
                break
            current = larger
            if (size := len(current.chosen)) not in best or current.criterion < best[size].criterion:
                best[size] = current
            while smaller := self._without_weakest(current, best.get(len(current.chosen) - 1)):
                best[len(smaller.chosen)] = current = smaller
        return [best[size] for size in sorted(best) if size <= most]

    def _fitted(self, chosen: np.ndarray, start: np.ndarray) -> Subset:
        terms = self.candidates.terms_of(chosen)
        design = self.candidates.design(terms)
        return Subset(chosen, terms, fit_logistic(design, self.labels, self.weights, self.precision, start))

    def _residuals_and_curvature(self, fit: LogisticFit) -> tuple[np.ndarray, np.ndarray]:
        return self.weights * (self.labels - fit.risks), self.weights * fit.risks * (1 - fit.risks)

    def _shortlist(self, current: Subset) -> np.ndarray:
        """Return the candidates that gain most if only the intercept is fitted again, in ascending order."""
        if not len(self.candidates):
            return np.arange(0)
        scores, sums, squares = self.candidates.sums(*self._residuals_and_curvature(current.fit))
        total = max(current.fit.information[0, 0], 1e-100)
        variances = np.maximum(squares - sums**2 / total, 0) + self.precision
        gains, _ = _gains(scores, variances, self._skews(current, self.candidates.is_flag, sums))
        gains = np.add.reduceat(gains, self.candidates.first_terms[:-1])
        gains[current.chosen] = -np.inf
        strongest = np.sort(np.argpartition(-gains, min(_SHORTLIST, len(gains) - 1))[:_SHORTLIST])
        return strongest[gains[strongest] > -np.inf]

    def _with_best_of(self, current: Subset, options: np.ndarray) -> Subset:
        gains, start_for = self._score_tests(current, options)
        # Copies of one column, such as nested codes, are fitted once.
        _, distinct = np.unique(-gains.round(7), return_index=True)
        least = gains.max() - (1 - _CLOSE) * abs(gains.max())
        tried = [place for place in distinct[:_FITTED].tolist() if gains[place].round(7) >= least - 1e-7]
        fits = [self._fitted(np.append(current.chosen, options[place]), start_for(place)) for place in sorted(tried)]
        return min(fits, key=lambda subset: round(subset.criterion, 5))

    def _score_tests(self, current: Subset, options: np.ndarray) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
        """Return each option's estimated gain beside the chosen ones, and a function for its fit's start."""
        candidates, fit = self.candidates, current.fit
        terms, (residuals, curvature) = candidates.terms_of(options), self._residuals_and_curvature(fit)
        products = candidates.products(terms, candidates.design(current.terms), residuals, curvature)
        crossed, precisions = products[:, 2:], prior_precisions(len(fit.coefficients), self.precision)
        # The projection leaves the prior out. Otherwise a copy of a chosen column would gain by sharing its penalty.
        projections = np.linalg.solve(fit.information + np.diag(1e-6 * precisions), crossed.T).T
        scores = products[:, 0] - projections @ (precisions * fit.coefficients)
        variances = np.maximum(products[:, 1] - (projections * crossed).sum(axis=1), 0) + self.precision
        gains, moves = _gains(scores, variances, self._skews(current, candidates.is_flag[terms], crossed[:, 0]))
        counts = candidates.term_counts[options]
        firsts = np.cumsum(counts) - counts
        for place in np.flatnonzero(counts > 1):
            own = slice(firsts[place], firsts[place] + counts[place])
            dense = candidates.design(terms[own])[:, 1:]
            variance = dense.T @ (curvature[:, None] * dense) - projections[own] @ crossed[own].T
            moves[own] = np.linalg.solve(variance + self.precision * np.eye(len(variance)), scores[own])
            gains[own] = moves[own] * scores[own] / 2

        def start_for(place: int) -> np.ndarray:
            own = slice(firsts[place], firsts[place] + counts[place])
            return np.concatenate([fit.coefficients - moves[own] @ projections[own], moves[own]])

        return np.add.reduceat(gains, firsts) - _COST_OF_A_TERM * (counts - 1), start_for

    def _skews(self, current: Subset, is_flag: np.ndarray, curvature_sums: np.ndarray) -> np.ndarray:
        """Return about the ratio of the loss's third derivative to its second, for flags. It is near 1 if the flag and
        the outcome are both rare."""
        risks, total = current.fit.risks, max(current.fit.information[0, 0], 1e-100)
        of_outcome = 1 - 2 * (self.weights * risks**2) @ (1 - risks) / total
        return is_flag * of_outcome * (1 - 2 * curvature_sums / total)

    def _without_weakest(self, current: Subset, rival: Subset | None) -> Subset | None:
        """Return the subset without its weakest candidate, if that beats the rival, which has one candidate fewer."""
        if rival is None:
            return None
        coefficients, counts = current.fit.coefficients, self.candidates.term_counts[current.chosen]
        covariance = np.linalg.inv(
            current.fit.information + np.diag(prior_precisions(len(coefficients), self.precision))
        )
        firsts, moves = 1 + np.cumsum(counts) - counts, coefficients / covariance.diagonal()
        for place in np.flatnonzero(counts > 1):
            own = slice(firsts[place], firsts[place] + counts[place])
            moves[own] = np.linalg.solve(covariance[own, own], coefficients[own])
        losses = np.add.reduceat(moves * coefficients / 2, firsts) - _COST_OF_A_TERM * counts
        for options in self.required:
            if (is_option := np.isin(current.chosen, options)).sum() == 1:
                losses[is_option] = np.inf
        if (lost := losses[place := losses.argmin()]) == np.inf:
            return None
        own = slice(firsts[place], firsts[place] + counts[place])
        chosen = np.delete(current.chosen, place)
        # Wald's test only estimates what is lost, so it gets the benefit of the doubt.
        if {*chosen} == {*rival.chosen} or current.criterion + lost - (1 - _CLOSE) * abs(lost) > rival.criterion:
            return None
        smaller = self._fitted(chosen, np.delete(coefficients - covariance[:, own] @ moves[own], own))
        return smaller if smaller.criterion < rival.criterion - 1e-4 else None


def _gains(scores: np.ndarray, variances: np.ndarray, skews: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood that each term would gain, and the coefficient that gains it.

    The score test alone overrates a rare flag with a few events many times over. With the skew, the estimate follows
    the likelihood of a Poisson count.
    """
    newton = scores / variances
    bend = np.maximum(skews * newton, -0.99)
    bend = np.where(np.abs(bend) < 1e-4, 1e-4, bend)
    logs = np.log1p(bend)
    return scores * newton * ((1 + bend) * logs - bend) / bend**2, newton * logs / bend
