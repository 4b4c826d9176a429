"""The plots of one model."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import Any

from omop_plp.evaluation.metrics import METRICS
from omop_plp.results.report.plots.parts import (
    GUIDE,
    NARROW,
    Spec,
    axis,
    by,
    diagonal,
    guide,
    heat_map,
    intervals,
    layer,
    plot,
)

_WHERE = {"calculate": "datum.evaluated_on + (datum.split == 'test' ? ' (test set)' : '')", "as": "where"}


def _by_site(*channels: str, table: str = "curves") -> Spec:
    label = f"datum.label + (datum.value == data('{table}')[0].developed_on ? ' (test set)' : '')"
    return by(table, "evaluated_on", *channels, labelExpr=label)


def _roc() -> list[Spec]:
    x, y = axis("x", "False positive rate", True, domain=[0, 1]), axis("y", "Sensitivity", True, domain=[0, 1])
    from_origin: list[Spec] = [
        {"window": [{"op": "rank", "as": "n"}], "sort": [{"field": "flagged"}], "groupby": ["evaluated_on"]},
        {"calculate": "datum.n == 1 ? [0, 1 - datum.specificity] : [1 - datum.specificity]", "as": "x"},
        {"calculate": "datum.n == 1 ? [0, datum.sensitivity] : [datum.sensitivity]", "as": "y"},
        {"flatten": ["x", "y"]},
    ]
    return [
        diagonal("curves", "1", x, y),
        layer("curves", "line", *from_origin, x=x, y=y, **_by_site("strokeDash")),
    ]


def _precision_recall() -> list[Spec]:
    x, y = axis("sensitivity", "Sensitivity (recall)", True, domain=[0, 1]), axis("ppv", "Precision", True)
    chance = {"type": "rule", "strokeDash": [2, 3]}
    return [
        layer("curves", "line", x=x, y=y, **_by_site()),
        layer("curves", {"type": "point", "filled": True, "opacity": 1}, x=x, y=y, **_by_site("shape")),
        layer("curves", chance, {"filter": "datum.risk_from == 0"}, y=y, **_by_site()),
    ]


def _risk_distribution() -> list[Spec]:
    """Two histograms back to back. The first and the last group have one cut, so they are drawn around their means."""
    within: Spec = {"groupby": ["evaluated_on"]}
    heights: list[Spec] = [
        {"calculate": "datum.rows - datum.events", "as": "others"},
        {"joinaggregate": [{"op": "sum", "field": name, "as": f"all_{name}"} for name in ("events", "others")]}
        | within,
        {"window": [{"op": "lead", "field": "risk_from", "as": "next"}], "sort": [{"field": "risk_from"}]} | within,
        {
            "calculate": "datum.next || clamp(2 * datum.predicted - datum.risk_from, 1.05 * datum.risk_from, 1)",
            "as": "to",
        },
        {
            "calculate": "datum.risk_from || clamp(2 * datum.predicted - datum.to, 0, 0.95 * datum.to)",
            "as": "risk_from",
        },
        {"fold": ["events", "others"]},
        {"calculate": "datum.value / datum['all_' + datum.key] / (datum.to - datum.risk_from)", "as": "density"},
        {"calculate": "datum.key == 'events' ? datum.density : -datum.density", "as": "density"},
    ]
    x, y = axis("risk_from", "Predicted risk", True), axis("density", "Density without | with the outcome")
    y["axis"] = {"labelExpr": "abs(datum.value)"}
    ends: Spec = {"x": x, "x2": {"field": "to"}, "y": y}
    return [
        layer("curves", {"type": "rect", "opacity": 0.2}, *heights, **ends, y2={"datum": 0}, **_by_site()),
        layer("curves", {"type": "rule", "strokeWidth": 1.5}, *heights, **ends, **_by_site()),
        guide("y", 0),
    ]


def _instability() -> list[Spec]:
    x, y = axis("predicted", "The model\u2019s risk", True), axis("lower", "Risk by the bootstrap refits", True)
    return [
        layer("instability_groups", {"type": "area", "opacity": 0.15}, x=x, y=y, y2={"field": "upper"}),
        layer("instability_groups", {"type": "rule", "color": "#0072b2"}, x=x, y=y, y2={"field": "upper"}),
        diagonal("instability_groups", "datum.upper", x, y),
    ]


def _calibration(predicted: str) -> list[Spec]:
    x, y = axis(predicted, "Predicted risk", True), axis("observed", "Observed risk", True)
    by_site = partial(_by_site, table="calibration_groups")
    layers = [
        diagonal("calibration_groups", f"max(datum.{predicted}, datum.upper)", x, y),
        layer(
            "calibration_groups",
            {"type": "rule", "opacity": 0.35},
            x=x,
            y=y | {"field": "lower"},
            y2={"field": "upper"},
            **by_site(),
        ),
        layer("calibration_groups", {"type": "point", "filled": True, "opacity": 1}, x=x, y=y, **by_site("shape")),
    ]
    smooth = layer("smooth_calibration", {"type": "line", "strokeWidth": 1.2}, x=x, y=y, **by_site())
    return [*layers, smooth] if predicted == "predicted" else layers


def decision(table: str, lines: Callable[..., Spec], everyone_by: Spec) -> list[Spec]:
    """Return the layers of a decision curve. `lines` gives the channels that tell the curves apart."""
    x, y = axis("risk_from", "Threshold risk", True), axis("net_benefit", "Net benefit")
    # Flagging everyone is a straight line in the odds, so it is cut where it crosses zero.
    everyone: list[Spec] = [
        {"joinaggregate": [{"op": "max", "field": "net_benefit_all", "as": "rate"}], "groupby": ["evaluated_on"]},
        {"calculate": "min(datum.risk_from, datum.rate)", "as": "risk_from"},
        {"calculate": "max(datum.net_benefit_all, 0)", "as": "net_benefit"},
    ]
    own = {"filter": "datum.risk_from > 0"}
    return [
        guide("y", 0),
        layer(table, {"type": "line", "strokeWidth": 1, "strokeDash": [2, 3]}, *everyone, x=x, y=y, **everyone_by),
        layer(table, "line", own, x=x, y=y, **lines()),
        layer(table, {"type": "point", "filled": True, "opacity": 1}, own, x=x, y=y, **lines("shape")),
    ]


def _forest(metric: str, title: str, **scale: Any) -> list[Spec]:
    best = METRICS[metric].best
    x, y = (
        axis("value", title, **scale or {"zero": False}),
        {"field": "where", "type": "nominal", "title": None, "sort": None},
    )
    own = {"filter": f"datum.metric == '{metric}' && datum.split != 'cv' && datum.value > {0 if scale else '-1e9'}"}
    pooled, new_site = ({"calculate": f"'{label}'", "as": "where"} for label in ("Pooled validations", "A new site"))
    predicted = {"filter": "isValid(datum.prediction_lower)"}
    return [
        *([guide("x", best)] if best is not None and isfinite(best) else []),
        *intervals("metrics", x, ("lower", "upper"), own, _WHERE, y=y),
        *intervals("pooled", x, ("lower", "upper"), own, pooled, symbol="diamond", y=y),
        intervals("pooled", x, ("prediction_lower", "prediction_upper"), own, predicted, new_site, y=y)[0],
    ]


def _learning() -> list[Spec]:
    x, y = axis("training_events", "Training events"), axis("auroc", "Test AUROC", zero=False)
    band = layer("learning", {"type": "area", "opacity": 0.15}, x=x, y=y | {"field": "lower"}, y2={"field": "upper"})
    return [band, layer("learning", {"type": "line", "point": True}, x=x, y=y)]


def _model_sizes() -> list[Spec]:
    x = axis("predictors", "Predictors", zero=False, nice=False, padding=8)
    x["axis"] = {"tickMinStep": 1, "format": "d"}
    y, full = axis("cv_auroc", "Cross-validated AUROC", zero=False, padding=14), {"field": "full_auroc"}
    once: list[Spec] = [
        {"filter": "isValid(datum.full_auroc)"},
        {"aggregate": [{"op": "count", "as": "n"}], "groupby": ["full_model", "full_auroc"]},
    ]
    label = {"type": "text", "align": "left", "dy": -7, "x": 4, "limit": 250}
    chosen = {"filter": "datum.chosen === true || datum.chosen === 'True'"}
    return [
        layer("model_sizes", {"type": "line", "point": True}, x=x, y=y),
        layer("model_sizes", {"type": "point", "size": 170, "opacity": 1}, chosen, x=x, y=y),
        layer("model_sizes", {"type": "rule", "color": GUIDE, "strokeDash": [4, 3]}, *once, y=y | full),
        layer("model_sizes", label, *once, y=y | full, text={"field": "full_model"}),
    ]


def _survival() -> list[Spec]:
    x, y = axis("time", "Time"), axis("risk", "Observed risk so far", True)
    from_origin: list[Spec] = [
        {"window": [{"op": "rank", "as": "n"}], "sort": [{"field": "time"}], "groupby": ["evaluated_on", "group"]},
        *({"calculate": f"datum.n == 1 ? [0, datum.{name}] : [datum.{name}]", "as": name} for name in ("time", "risk")),
        {"flatten": ["time", "risk"]},
    ]
    styles = by("survival_curves", "group") | {
        "strokeDash": {"field": "evaluated_on", "type": "nominal", "legend": {"symbolType": "stroke"}}
    }
    return [layer("survival_curves", "line", *from_origin, x=x, y=y, **styles)]


# The alert that tests each plotted measure. None tests the event rate.
_ALERTS = {"auroc": "discrimination", "observed_expected": "calibration", "mean_risk": "mean risk"}


def _over_time(metric: str, title: str, percent: bool = False) -> Spec:
    x = {"field": "period", "type": "ordinal", "title": None, "axis": {"labelOverlap": True, "labelAngle": -45}}
    y, known = axis(metric, title, percent, zero=False), f"isValid(datum.{metric}) && datum.state"
    own, usual = ({"filter": f"{known} {test} 'baseline'"} for test in ("!=", "=="))
    site = by("periods", "evaluated_on")
    alerting = {"filter": f"indexof(split(datum.alerts || '', ', '), '{_ALERTS.get(metric)}') >= 0"}
    alert = {"type": "point", "shape": "triangle-down", "filled": True, "color": "#b00020", "opacity": 1, "size": 110}
    return plot(
        f"{title} over time",
        [
            layer("periods", {"type": "rule", "color": GUIDE, "strokeDash": [4, 3]}, usual, y=y),
            layer(
                "periods", "rule", own, x=x, y=y | {"field": f"{metric}_lower"}, y2={"field": f"{metric}_upper"}, **site
            ),
            layer("periods", {"type": "line", "point": True}, own, x=x, y=y, **site),
            layer("periods", alert, alerting, x=x, y={"value": 0}),
        ],
        width=270,
    )


PLOTS = {
    "roc": plot("ROC curve", _roc()),
    "precision_recall": plot("Precision and recall", _precision_recall()),
    "risk_distribution": plot("Distribution of the predicted risks", _risk_distribution()),
    "instability": plot("Prediction instability", _instability()),
    "calibration": plot("Calibration", _calibration("predicted")),
    "calibration_uncorrected": plot(
        "Calibration before the correction for sampling", _calibration("predicted_uncorrected")
    ),
    "decision": plot("Decision curve", decision("curves", _by_site, _by_site())),
    "forest_auroc": plot("AUROC in each database", _forest("auroc", "AUROC"), **NARROW),
    "forest_observed_expected": plot(
        "Observed/expected in each database",
        _forest("observed_expected", "Observed/expected", type="log", nice=False, padding=10),
        **NARROW,
    ),
    "forest_calibration_slope": plot(
        "Calibration slope in each database", _forest("calibration_slope", "Calibration slope"), **NARROW
    ),
    "learning": plot("Learning curve", _learning()),
    "model_sizes": plot("AUROC by the number of predictors", _model_sizes()),
    "survival": plot("Observed risk over follow-up", _survival()),
    "overlap": heat_map("Strongest covariates that two families share", "overlap", "shared", "d", "family"),
    "drift_auroc": _over_time("auroc", "AUROC"),
    "drift_observed_expected": _over_time("observed_expected", "Observed/expected"),
    "drift_event_rate": _over_time("event_rate", "Event rate", True),
    "drift_mean_risk": _over_time("mean_risk", "Mean predicted risk", True),
}
