"""Whether those who have the event sooner were given the higher risk."""

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.follow_up import COMPETING, EVENT, FollowUp
from omop_plp.evaluation.estimate import NotEstimable


def concordance(follow_up: FollowUp, scores: np.ndarray, allows_for_censoring: bool) -> tuple[float, np.ndarray]:
    """Return Uno's C, or else Harrell's, and each row's influence on it.

    An event is set against everyone who outlasts it, and against those with an earlier competing event (Wolbers et al.
    2014). Uno weights each pair by the inverse of its chance of being seen.
    """
    is_event, rank = follow_up.status == EVENT, np.unique(scores, return_inverse=True)[1]
    # At one time, events come first, and are not set against each other.
    moment = 2 * np.unique(follow_up.time, return_inverse=True)[1] + ~is_event
    inverse = 1 / follow_up.chance_uncensored if allows_for_censoring else np.ones(len(scores))
    both = _pairs(moment, rank, is_event * inverse**2, np.ones(len(scores)))
    if (is_competing := follow_up.status == COMPETING).any():
        both += _pairs(-moment, rank, is_event * inverse, is_competing * inverse)
    agreeing, pairs = both
    if not pairs.any():
        raise NotEstimable("no event comes before the end of another's follow-up")
    value = agreeing.sum() / pairs.sum()
    return float(value), (agreeing - value * pairs) / (pairs.sum() / 2)


def _pairs(moment: np.ndarray, rank: np.ndarray, as_earlier: np.ndarray, as_later: np.ndarray) -> np.ndarray:
    """Return, for each row, the weight of its concordant pairs and the weight of all its pairs."""
    order = np.argsort(moment)
    with_later = _weight_below(order[::-1].copy(), moment, rank, as_later)
    with_earlier = _weight_below(order, moment, rank.max() - rank, as_earlier)
    return as_earlier * with_later + as_later * with_earlier


@kernel
def _weight_below(order: np.ndarray, moment: np.ndarray, rank: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each row, the weight of the rows before it that have a lower rank, and of all rows before it.

    Tied ranks count half.
    """
    size = rank.max() + 1
    found, tree, at_rank = np.zeros((2, len(order))), np.zeros(size + 1), np.zeros(size)  # Fenwick's tree
    total, added = 0.0, 0
    for row in order:
        while moment[order[added]] != moment[row]:
            passed = order[added]
            place = rank[passed] + 1
            while place <= size:
                tree[place] += weights[passed]
                place += place & -place
            at_rank[rank[passed]] += weights[passed]
            total, added = total + weights[passed], added + 1
        place, below = rank[row], at_rank[rank[row]] / 2
        while place > 0:
            below += tree[place]
            place -= place & -place
        found[0, row], found[1, row] = below, total
    return found
