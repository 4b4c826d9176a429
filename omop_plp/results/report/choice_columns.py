"""Lays out one problem's candidates by site, with the range that rounding leaves each figure in."""

import math
from collections.abc import Sequence
from operator import attrgetter
from statistics import fmean, stdev
from typing import Any, NamedTuple

from omop_plp._utils.grouping import grouped
from omop_plp.evaluation.across_models.choosing import OTHERS, OWN, is_one_sites
from omop_plp.results.report.overview import Score


class Cell(NamedTuple):
    """One kind of model at one site. Only the other sites' models can be several."""

    auroc: Score  # their mean
    ratios: list[Score]  # the lowest observed/expected, and the highest if there are several


class Column(NamedTuple):
    """One kind of model at every site."""

    cells: dict[str, Cell]

    @property
    def mean(self) -> Score:
        return _mean([cell.auroc for cell in self.cells.values()])

    @property
    def spread(self) -> float:
        """The standard deviation of the AUROC between sites."""
        known = [cell.auroc.value for cell in self.cells.values() if cell.auroc.is_known]
        return stdev(known) if len(known) > 1 else math.nan

    @property
    def ratios(self) -> list[Score]:
        return _extremes([one for cell in self.cells.values() for one in cell.ratios])


def columns_of(rows: Sequence[Any]) -> dict[str, Column]:
    """Return a column for each kind of model in these rows of `choice_scores`."""
    by_kind = grouped(rows, lambda row: OTHERS if is_one_sites(row.model) else row.model)
    return {
        kind: Column({site: _cell(own) for site, own in grouped(by_kind[kind], attrgetter("site")).items()})
        for kind in ("combined", "pooled", OWN, OTHERS)
        if kind in by_kind
    }


def _cell(rows: Sequence[Any]) -> Cell:
    def scores(metric: str) -> list[Score]:
        figures = attrgetter(metric, f"{metric}_least", f"{metric}_most", "note")
        return [
            Score(value, note=note, value_least=least, value_most=most)
            for value, least, most, note in map(figures, rows)
        ]

    return Cell(_mean(scores("auroc")), _extremes(scores("observed_expected")))


def _mean(scores: Sequence[Score]) -> Score:
    """Return the mean of those that are known, or else the first with its reason."""
    if not (known := [one for one in scores if one.is_known]):
        return scores[0]
    mean = Score(fmean(one.value for one in known))
    if not any(one.is_rounded for one in known):
        return mean
    least, most = map(fmean, zip(*(one.ends for one in known), strict=True))
    return mean._replace(value_least=least, value_most=most)


def _extremes(scores: Sequence[Score]) -> list[Score]:
    known = sorted((one for one in scores if one.is_known), key=attrgetter("value"))
    return [known[0], known[-1]] if len(known) > 1 else known
