"""Finds development rows among other rows by their marks.

Independent people can hold the same values, so equal marks count only where there are more of them than chance gives.
Rows are compared in several ways, from the most exact to the least, and each comparison is of the rows still unmatched.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.hashing import seeded_hash
from omop_plp.models.unseen.marks import HISTORY, NEW, NO_LABEL, OMOP_FIELDS, Marks

_ALPHA, _ALPHA_OF_A_TIE = 1e-5, 1e-3
# Another site's rows may be this many times as likely to match by chance as rows from the same distribution.
_CONCENTRATION = 10
# The fields are dealt into this many groups. A row is still found if the values of one group were revised.
_GROUPS = 4
# Marks identify rows if a smaller share of the development rows than this repeat another's.
_FEW_REPEATS = 0.001
_NEARLY_ALL = 0.99
_ROWS_FOR_CHI_SQUARE = 10
# Rows with no more distinct contents than this cannot be told apart, so their outcomes must agree too.
_FEW_CONTENTS = 4


class _View(NamedTuple):
    """One way to compare rows. Each item has an entry for each row."""

    content: np.ndarray
    key: np.ndarray | None  # of the id, the day and the days observed, as far as they are compared too

    def marks(self, rows: np.ndarray) -> np.ndarray:
        return self.content[rows] if self.key is None else _joined(self.content[rows], self.key[rows])


def match(known: Marks, here: Marks) -> np.ndarray:
    """Return, for each row of `here`, the role of the row of `known` that it is, or NEW."""
    roles, is_found = np.full(len(here.label), NEW, np.int8), np.zeros(len(known.label), bool)
    # Among equal rows, the fitted ones are paired first, and with the earliest rows here.
    known_order = np.argsort(-known.role, kind="stable")
    here_order = np.argsort(here.day, kind="stable") if len(here.day) else np.arange(len(roles))
    groups = _coarse_groups(here)
    for theirs, ours, is_by_id in _views(known, here):
        left, new = known_order[~is_found[known_order]], here_order[roles[here_order] == NEW]
        if not len(left) or not len(new):
            break
        old_marks, new_marks = theirs.marks(left), ours.marks(new)
        if not _common_count(old_marks, new_marks):
            continue
        labelled = _joined(old_marks, known.label[left]), _joined(new_marks, here.label[new])
        if ours.key is not None:
            decoys = _Decoys(ours.content[new], ours.key[new], new if is_by_id else here.day[new])
            has_few_contents = distinct_count(theirs.content[left]) <= _FEW_CONTENTS
            if not (
                decoys.are_beaten_on_outcomes(labelled[0], here.label[new])
                if has_few_contents
                else decoys.are_beaten_on_content(old_marks, groups[new])
            ):
                continue
        with_outcomes = labelled[1][here.label[new] != NO_LABEL]
        if not (is_by_id or _share_rare_marks(old_marks, new_marks) or _have_like_counts(labelled[0], with_outcomes)):
            continue
        partner = _partners(old_marks, new_marks, *labelled)
        is_paired = partner >= 0
        roles[new[is_paired]], is_found[left[partner[is_paired]]] = known.role[left[partner[is_paired]]], True
    return roles


def _views(known: Marks, here: Marks) -> Iterator[tuple[_View, _View, bool]]:
    """Yield the views of both sides, and whether their key is the id."""
    shared = np.intersect1d(known.fields, here.fields)
    groups = min(len(shared), _GROUPS) if len(shared) > 2 else 0
    subsets = [shared, *(np.delete(shared, slice(group, None, groups)) for group in range(groups))]
    has_ids, has_days = (all(len(getattr(side, name)) for side in (known, here)) for name in ("person", "day"))
    history = HISTORY if {*shared} == {*OMOP_FIELDS} else ""
    contents = [[side.content(fields[fields != history]) for side in (known, here)] for fields in subsets]
    for by_day, (fields, content) in product(
        (True, False) if has_days else (False,), zip(subsets, contents, strict=True)
    ):
        for by_id in (True, False) if has_ids else (False,):
            keys = [_key(side, by_id, by_day, bool(history) and history in fields) for side in (known, here)]
            yield _View(content[0], keys[0]), _View(content[1], keys[1]), by_id


def _coarse_groups(marks: Marks) -> np.ndarray:
    """Return a hash of the fields, such as sex, that together have too few values for their agreement to count."""
    groups = marks.content(marks.fields[[distinct_count(hashes) <= _FEW_CONTENTS for hashes in marks.hashes.T]])
    return groups if distinct_count(groups) <= _FEW_CONTENTS else np.zeros_like(groups)


def _key(marks: Marks, by_id: bool, by_day: bool, by_history: bool) -> np.ndarray | None:
    """Return a hash of what unrelated sites may share. The days observed often follow from the index date."""
    parts = [part for part, is_used in ((marks.person, by_id), (marks.day, by_day)) if is_used]
    if by_history:
        parts.append(marks.content(np.array([HISTORY])).view(np.int64))
    return np.sum([seeded_hash(part, place, "key") for place, part in enumerate(parts)], axis=0) if parts else None


def _joined(marks: np.ndarray, values: np.ndarray) -> np.ndarray:
    return marks + seeded_hash(values, 0, "joined")


class _Decoys(NamedTuple):
    """The new rows, each with its own key and with the values of a nearby row.

    Unrelated sites often have the same ids and days, such as 1 to N or one row a day. The decoys have them too, so only
    the matches beyond theirs are evidence.
    """

    content: np.ndarray
    key: np.ndarray
    place: np.ndarray  # in the file or in time, so that any trend is kept

    def are_beaten_on_content(self, old: np.ndarray, groups: np.ndarray) -> bool:
        """Return whether more rows match with their own content than with that of a neighbour in their group."""
        from scipy.special import bdtrc

        # So few matches would be no evidence even if no decoy matched, and the decoys take long to make.
        if 0.5 ** (real := _common_count(old, _joined(self.content, self.key))) >= _ALPHA:
            return False
        decoys = _common_count(old, _joined(self._moved(self.content, groups), self.key))
        return bool(bdtrc(real - 1, real + decoys, 0.5) < _ALPHA)

    def are_beaten_on_outcomes(self, old_labelled: np.ndarray, labels: np.ndarray) -> bool:
        """Return whether more rows match with their own outcome than with that of a neighbour of equal content."""
        marks, counts = np.unique(old_labelled, return_counts=True)

        def matches(outcomes: np.ndarray) -> np.ndarray:
            new = np.sort(_joined(_joined(self.content, self.key), outcomes))
            return np.minimum(counts, np.searchsorted(new, marks, "right") - np.searchsorted(new, marks))

        gains = 1.0 * matches(labels) - matches(self._moved(labels, self.content))
        # Hoeffding's bound, since without shared rows each gain is as likely to be a loss.
        return bool(gains.sum() > np.sqrt(-2 * np.log(_ALPHA) * (gains @ gains)))

    def _moved(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return the values moved on by as many rows as the commonest key has."""
        order = np.lexsort((seeded_hash(np.arange(len(values)), 0, "decoy"), self.place, groups))
        moved = np.empty_like(values)
        moved[order] = np.roll(values[order], np.unique(self.key, return_counts=True)[1].max())
        return moved


def _common_count(old: np.ndarray, new: np.ndarray) -> int:
    return int(np.minimum(*_counts(old, new)).sum())


def _counts(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how often each distinct mark occurs on either side."""
    # The lowest bit is given over to the side, so that one sort does it all.
    pooled = np.sort(np.r_[old << np.uint64(1), new << np.uint64(1) | np.uint64(1)])
    starts = np.flatnonzero(np.r_[True, np.diff(pooled >> np.uint64(1)) != 0])
    in_new = np.add.reduceat((pooled & np.uint64(1)).astype(np.int64), starts)
    return np.diff(starts, append=len(pooled)) - in_new, in_new


def _share_rare_marks(old: np.ndarray, new: np.ndarray) -> bool:
    """Return whether more rare marks are on both sides than the repeats within each side can account for."""
    from scipy.special import pdtrc

    in_old, in_new = _counts(old, new)

    def pairs(is_pair: np.ndarray) -> float:
        return float(np.sqrt(is_pair.sum()) + 1) ** 2  # an upper confidence limit

    # By Cauchy and Schwarz, this bounds the mean for independent samples of any two distributions.
    bound = 2 * np.sqrt(pairs((in_old == 2) & (in_new == 0)) * pairs((in_old == 0) & (in_new == 2)))
    # Good and Turing's estimate is the sharper one where one side is far smaller.
    tests = [((in_old == 1) & (in_new == 1), bound)] + [
        ((one == 1) & (other > 0), _CONCENTRATION * 2 * pairs(one == 2) * other.sum() / one.sum())
        for one, other in ((in_old, in_new), (in_new, in_old))
    ]
    return any(found.any() and pdtrc(found.sum() - 1, expected) < _ALPHA for found, expected in tests)


def _have_like_counts(old: np.ndarray, new: np.ndarray) -> bool:
    """Return whether the marks are more equally frequent than in two independent samples: the lower tail of chi-
    square."""
    from scipy.special import chdtr

    in_old, in_new = _counts(old, new)
    total, share = in_old + in_new, len(old) / (len(old) + len(new))
    variance = total * share * (1 - share)
    is_common = 4 * variance >= _ROWS_FOR_CHI_SQUARE
    if (in_old == in_new).all():
        # Each mark but the commonest, whose count follows from the rest, ties with at most this probability.
        return bool(-np.log(np.pi * np.sort(in_old)[:-1]).sum() / 2 < np.log(_ALPHA_OF_A_TIE))
    # Counts are whole numbers, so an exact tie is not as unlikely as the continuous distribution says.
    statistic = (np.maximum((in_old - total * share)[is_common] ** 2, 1 / 12) / variance[is_common]).sum()
    return bool(is_common.sum() > 1 and chdtr(is_common.sum() - 1, statistic) < _ALPHA)


def _partners(old: np.ndarray, new: np.ndarray, old_labelled: np.ndarray, new_labelled: np.ndarray) -> np.ndarray:
    """Return the place in `old` of each new row's partner, or -1, where the two sides are known to share rows.

    If marks repeat and all the old rows are here, rows with equal marks and outcomes are interchangeable, so
    they are paired one to one. Otherwise every row with a known mark is paired, whatever its outcome, since choosing by
    the outcome would bias the rows that remain.
    """
    do_repeat = distinct_count(old) < (1 - _FEW_REPEATS) * len(old)
    rank = np.zeros(len(new), np.int64)
    if do_repeat and _common_count(old_labelled, new_labelled) >= _NEARLY_ALL * len(old):
        old, new = old_labelled, new_labelled
        order = np.argsort(new, kind="stable")
        rank[order] = np.arange(len(new)) - np.searchsorted(new[order], new[order])
    order = np.argsort(old, kind="stable")
    place = np.searchsorted(old[order], new) + rank
    partner = order[np.minimum(place, len(old) - 1)]
    return np.where((place < len(old)) & (old[partner] == new), partner, -1)
