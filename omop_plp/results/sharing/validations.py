"""Finds, in the aggregates that sites send, the validations from which a combined model takes its slope."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from omop_plp._utils.grouping import grouped
from omop_plp.models.across_sites.scaling import Validations
from omop_plp.models.assessment.description import model_row
from omop_plp.models.model import Model
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.study.model_key import ModelKey

log = logging.getLogger(__name__)

_SLOPE, _INTERCEPT = "calibration_slope", "calibration_intercept"


class SentValidations:
    def __init__(self, sent: Iterable[Aggregates]) -> None:
        # By model and site, the model's fit and its rows of the tables `metrics` and `absent`.
        self._found: dict[tuple[ModelKey, str], tuple[str, list[Any], list[Any]]] = {}
        for one in sent:
            fits = {ModelKey.of(row): row["fit"] for row in one.tables["models"].to_dict("records")}
            metrics, absent = one.tables["metrics"], one.tables["absent"]
            is_wanted = (metrics.split == "external") & metrics.metric.isin([_SLOPE, _INTERCEPT])
            estimates, lacked = (
                grouped(table.to_dict("records"), lambda row: (ModelKey.of(row), row["evaluated_on"]))
                for table in (metrics[is_wanted], absent[absent.covariate_id.notna()])
            )
            for (key, site), rows in estimates.items():
                self._found[key, site] = fits.get(key, ""), rows, lacked.get((key, site), [])

    def of(self, parts: Sequence[Model], without: Mapping[str, Model]) -> Validations:
        """Return what each part's site found in the model `without` it, or else in the other parts.

        No other site's results are used, so the model rests only on rows that it can recognise.
        """
        slopes, intercepts, absent = dict[str, tuple[float, float]](), [], {}
        fits = {one.key: str(model_row(one)["fit"]) for one in (*parts, *without.values())} if self._found else {}
        for site in (one.key.developed_on for one in parts if fits):
            direct = self._at(site, [without[site].key] if site in without else [], fits)
            found = direct or self._at(site, [one.key for one in parts], fits)
            if slope := _mean_estimate([row for rows, _ in found for row in rows], _SLOPE):
                (slopes[site],) = slope
            intercepts += _mean_estimate([row for rows, _ in direct for row in rows], _INTERCEPT)
            absent[site] = {int(row["covariate_id"]) for _, rows in found for row in rows}
        return Validations(slopes, intercepts, absent)

    def _at(self, site: str, keys: list[ModelKey], fits: Mapping[ModelKey, str]) -> list[tuple[list[Any], list[Any]]]:
        found = []
        for key in (key for key in keys if (key, site) in self._found):
            fit, estimates, absent = self._found[key, site]
            # A site may send only the start of a checksum.
            if fit and fits[key].startswith(fit):
                found.append((estimates, absent))
            else:
                log.warning(f"'{site}' validated another version of '{key}', so that validation is not used.")
        return found


def _mean_estimate(rows: list[Any], metric: str) -> list[tuple[float, float]]:
    """Return one site's estimate and its error, if it has one. Its models share their rows, so they count as one."""
    pairs = [(row["value"], row["standard_error"]) for row in rows if row["metric"] == metric]
    weights = [(value, error**-2) for value, error in pairs if error > 0 and abs(value) < float("inf")]
    if not (total := sum(weight for _, weight in weights)):
        return []
    return [(sum(value * weight for value, weight in weights) / total, (len(weights) / total) ** 0.5)]
