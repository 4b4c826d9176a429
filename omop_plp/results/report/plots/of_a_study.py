"""The plots over all of a study's models."""

from functools import partial
from typing import Any

from omop_plp.results.report.plots.of_a_model import decision
from omop_plp.results.report.plots.parts import (
    GUIDE,
    NARROW,
    ROWS,
    Spec,
    axis,
    by,
    guide,
    heat_map,
    intervals,
    layer,
    plot,
)
from omop_plp.results.tables import AGREEMENTS
from omop_plp.study.model_key import DEFAULT_NAME, PROBLEM

_SAMPLER_ROWS: dict[str, Any] = {
    "y": {"field": "sampler", "type": "nominal", "title": None, "sort": None},
    "yOffset": {"field": "learner"},
}


def _changes(metric: str, title: str, split: str) -> list[Spec]:
    x, ends = axis(f"{metric}_change", title), (f"{metric}_change_lower", f"{metric}_change_upper")
    own = {"filter": f"datum.split == '{split}'"}
    return [
        guide("x", 0),
        *intervals("sampling_summary", x, ends, own, **_SAMPLER_ROWS, **by("sampling_summary", "learner", "shape")),
    ]


def _by_events() -> list[Spec]:
    x, y = (
        axis("events", "Events in the population", type="log", nice=False, padding=10),
        axis("auroc_change", "Change in test AUROC"),
    )
    own = {"filter": "datum.split == 'test' && datum.events > 0"}
    return [
        guide("y", 0),
        layer(
            "sampling_changes",
            {"type": "point", "size": 25},
            own,
            x=x,
            y=y,
            **by("sampling_changes", "learner", "shape"),
        ),
    ]


def _corrections() -> list[Spec]:
    x = axis("value", "Observed/expected", type="log") | {
        "axis": {"values": [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3], "format": "~f"}
    }
    steps = [
        {"filter": "datum.split == 'test' && datum.observed_expected > 0"},
        {"calculate": "datum.observed_expected_uncorrected", "as": "before"},
        {"calculate": "datum.observed_expected", "as": "value"},
    ]
    return [
        guide("x", 1),
        *intervals(
            "sampling_summary",
            x,
            ("before", "value"),
            *steps,
            **_SAMPLER_ROWS,
            **by("sampling_summary", "learner", "shape"),
        ),
    ]


def _by_sampler(value: str, title: str, ends: tuple[str, str], *guides: Spec) -> Spec:
    x, y = axis(value, title, zero=False), _SAMPLER_ROWS["y"]
    return plot(f"{title}, by sampler", [*guides, *intervals("sampling_ranks", x, ends, y=y)], **NARROW)


def _remedies(metric: str, title: str) -> Spec:
    rows: Spec = {
        "y": _SAMPLER_ROWS["y"] | {"field": "model", "axis": {"labelLimit": 260}},
        "yOffset": {"field": "group"},
    }
    x, ends = axis(metric, title, zero=False), (f"{metric}_lower", f"{metric}_upper")
    return plot(
        f"{title} before and after the change",
        intervals("remedies", x, ends, **rows, **by("remedies", "group", "shape")),
        **ROWS,
    )


def _comparisons(part: str) -> Spec:
    others = (name for name in PROBLEM if name not in ("outcome", part))
    named = [f"(datum.{name} == '{DEFAULT_NAME}' ? '' : ', ' + datum.{name})" for name in others]
    steps: list[Spec] = [
        {"filter": f"datum.differs_in == '{part}'"},
        {"calculate": "datum.compared + ' against ' + datum.against", "as": "pair"},
        {"calculate": f"datum.outcome + {' + '.join(named)}", "as": "problem"},
    ]
    pair = {"field": "pair", "type": "nominal", "legend": {"columns": 1, "labelLimit": 300}}
    x, y = (
        axis("value", "Difference in test AUROC"),
        _SAMPLER_ROWS["y"] | {"field": "problem", "axis": {"labelLimit": 260}},
    )
    points = layer("comparisons", {"type": "point", "size": 25}, *steps, x=x, y=y, color=pair, shape=pair)
    return plot(f"Paired comparisons of {part.replace('_', ' ')}s", [guide("x", 0), points])


PLOTS = {
    "decision_existing": plot(
        "Decision curves beside the existing models",
        decision("existing_curves", partial(by, "existing_curves", "model"), {"color": {"value": GUIDE}}),
    ),
    "covariate_sets": _comparisons("covariate_set"),
    "learners": _comparisons("learner"),
    "sampling_test": plot("Sampling and the test AUROC", _changes("auroc", "Change in test AUROC", "test"), **ROWS),
    "sampling_external": plot(
        "Sampling and the external AUROC", _changes("auroc", "Change in external AUROC", "external"), **ROWS
    ),
    "sampling_max_f1": plot(
        "Sampling and the maximum F1", _changes("max_f1", "Change in test maximum F1", "test"), **ROWS
    ),
    "sampling_by_events": plot("Sampling by the number of events", _by_events()),
    "sampling_calibration": plot("Calibration before and after the correction", _corrections(), **ROWS),
    "sampling_ranks": _by_sampler("mean_rank", "Mean rank", ("lower", "upper")),
    "sampling_gains": _by_sampler("gain", "AUROC gained over no sampling", ("least_gain", "most_gain"), guide("x", 0)),
    "sampling_wins": heat_map("Data sets on which the row beat the column", "sampling_wins", "wins", "~f"),
    "sampling_nemenyi": heat_map("Nemenyi\u2019s p-values between samplers", "sampling_wins", "nemenyi_p", ".2f"),
    "sampling_pairs": heat_map("Paired tests that the row won", "sampling_pairs", "wins", "d"),
    **{
        f"sampling_{measure}": heat_map(
            f"Agreement of the selected covariates ({measure.capitalize()})", "sampling_agreement", measure, ".2f"
        )
        for measure in AGREEMENTS
    },
    "remedies_auroc": _remedies("auroc", "AUROC"),
    "remedies_auprc": _remedies("auprc", "AUPRC"),
    "remedies_observed_expected": _remedies("observed_expected", "Observed/expected"),
}
