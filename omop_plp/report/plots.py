"""Each plot as a Vega-Lite specification over named tables. The report draws them in the browser, and `Plot` draws the
same ones in Python."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from omop_plp.errors import InputError, suggest
from omop_plp.results import MODEL
from omop_plp.study.cohort import json_values

Spec = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers tell apart. Dashes and shapes survive a grey printer.
_CONFIG = {
    "font": "sans-serif",
    "aria": False,  # each plot has one label, and its numbers are in a table
    "range": {"category": ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]},
    "view": {"stroke": None, "continuousWidth": 270, "continuousHeight": 220, "step": 22},
    "axis": {
        "gridColor": "#eceff2",
        "tickCount": 5,
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {"orient": "bottom", "title": None, "columns": 2, "symbolOpacity": 1, "labelFontSize": 11},
}
_GUIDE = "#8a949e"
_WHERE = {"calculate": "datum.evaluated_on + (datum.split == 'test' ? ' (test set)' : '')", "as": "where"}


def _axis(name: str, title: str, percent: bool = False, **scale: Any) -> Spec:
    return {"field": name, "type": "quantitative", "title": title, "scale": scale} | (
        {"axis": {"format": "~%"}} if percent else {}
    )


def _by(table: str, name: str, *channels: str, **legend: str) -> Spec:
    """Only channels with the very same domain share a legend."""
    scale = {"domain": {"expr": f"pluck(data('{table}'), '{name}')"}}
    return {one: {"field": name, "type": "nominal", "scale": scale, "legend": legend} for one in ("color", *channels)}


def _by_site(*channels: str) -> Spec:
    label = "datum.label + (datum.value == data('curves')[0].developed_on ? ' (test set)' : '')"
    return _by("curves", "evaluated_on", *channels, labelExpr=label)


def _layer(table: str, mark: str | Spec, *transform: Spec, **encoding: Spec) -> Spec:
    return {"data": {"name": table}, "transform": list(transform), "mark": mark, "encoding": encoding}


def _guide(axis: str, value: float) -> Spec:
    return {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": _GUIDE},
        "encoding": {axis: {"datum": value, "type": "quantitative"}},
    }


def _diagonal(table: str, reach: str, x: Spec, y: Spec) -> Spec:
    ends: list[Spec] = [{"calculate": reach, "as": "r"}, {"aggregate": [{"op": "max", "field": "r", "as": "r"}]}]
    ends += [{"calculate": "[0, datum.r]", "as": "r"}, {"flatten": ["r"]}]
    return _layer(
        table, {"type": "line", "color": _GUIDE, "strokeWidth": 1}, *ends, x=x | {"field": "r"}, y=y | {"field": "r"}
    )


def _roc() -> list[Spec]:
    x, y = _axis("x", "False positive rate", True, domain=[0, 1]), _axis("y", "Sensitivity", True, domain=[0, 1])
    from_origin: list[Spec] = [
        {"window": [{"op": "rank", "as": "n"}], "sort": [{"field": "flagged"}], "groupby": ["evaluated_on"]},
        {"calculate": "datum.n == 1 ? [0, 1 - datum.specificity] : [1 - datum.specificity]", "as": "x"},
        {"calculate": "datum.n == 1 ? [0, datum.sensitivity] : [datum.sensitivity]", "as": "y"},
        {"flatten": ["x", "y"]},
    ]
    return [
        _diagonal("curves", "1", x, y),
        _layer("curves", "line", *from_origin, x=x, y=y, **_by_site("strokeDash")),
    ]


def _calibration(predicted: str) -> list[Spec]:
    x, y = _axis(predicted, "Predicted risk", True), _axis("observed", "Observed risk", True)
    layers = [
        _diagonal("curves", f"max(datum.{predicted}, datum.upper)", x, y),
        _layer(
            "curves",
            {"type": "rule", "opacity": 0.35},
            x=x,
            y=y | {"field": "lower"},
            y2={"field": "upper"},
            **_by_site(),
        ),
        _layer("curves", {"type": "point", "filled": True, "opacity": 1}, x=x, y=y, **_by_site("shape")),
    ]
    smooth = _layer("smooth_calibration", {"type": "line", "strokeWidth": 1.2}, x=x, y=y, **_by_site())
    return [*layers, smooth] if predicted == "predicted" else layers


def _decision() -> list[Spec]:
    x, y = _axis("risk_from", "Threshold risk", True), _axis("net_benefit", "Net benefit")
    # Flagging everyone is a straight line in the odds, so it is cut where it crosses zero.
    everyone: list[Spec] = [
        {"joinaggregate": [{"op": "max", "field": "net_benefit_all", "as": "rate"}], "groupby": ["evaluated_on"]},
        {"calculate": "min(datum.risk_from, datum.rate)", "as": "risk_from"},
        {"calculate": "max(datum.net_benefit_all, 0)", "as": "net_benefit"},
    ]
    own = {"filter": "datum.risk_from > 0"}
    return [
        _guide("y", 0),
        _layer(
            "curves",
            {"type": "line", "strokeWidth": 1, "strokeDash": [2, 3]},
            *everyone,
            x=x,
            y=y,
            **_by_site(),
        ),
        _layer("curves", "line", own, x=x, y=y, **_by_site()),
        _layer("curves", {"type": "point", "filled": True, "opacity": 1}, own, x=x, y=y, **_by_site("shape")),
    ]


def _intervals(
    table: str, x: Spec, ends: tuple[str, str], *transform: Spec, symbol: str = "circle", **encoding: Spec
) -> list[Spec]:
    bars = {channel: one for channel, one in encoding.items() if channel != "shape"}
    return [
        _layer(table, "rule", *transform, x=x | {"field": ends[0]}, x2={"field": ends[1]}, **bars),
        _layer(
            table,
            {"type": "point", "filled": True, "opacity": 1, "size": 55, "shape": symbol},
            *transform,
            x=x,
            **encoding,
        ),
    ]


def _forest(metric: str, title: str, reference: float | None, **scale: Any) -> list[Spec]:
    x, y = (
        _axis("value", title, **scale or {"zero": False}),
        {"field": "where", "type": "nominal", "title": None, "sort": None},
    )
    own = {"filter": f"datum.metric == '{metric}' && datum.split != 'cv' && datum.value > {0 if scale else '-1e9'}"}
    pooled, new_site = ({"calculate": f"'{label}'", "as": "where"} for label in ("Pooled validations", "A new site"))
    predicted = {"filter": "isValid(datum.prediction_lower)"}
    return [
        *([] if reference is None else [_guide("x", reference)]),
        *_intervals("metrics", x, ("lower", "upper"), own, _WHERE, y=y),
        *_intervals("pooled", x, ("lower", "upper"), own, pooled, symbol="diamond", y=y),
        _intervals("pooled", x, ("prediction_lower", "prediction_upper"), own, predicted, new_site, y=y)[0],
    ]


def _learning() -> list[Spec]:
    x, y = _axis("training_events", "Training events"), _axis("auroc", "Test AUROC", zero=False)
    band = _layer("learning", {"type": "area", "opacity": 0.15}, x=x, y=y | {"field": "lower"}, y2={"field": "upper"})
    return [band, _layer("learning", {"type": "line", "point": True}, x=x, y=y)]


_SAMPLER_ROWS: dict[str, Any] = {
    "y": {"field": "sampler", "type": "nominal", "title": None, "sort": None},
    "yOffset": {"field": "learner"},
}


def _changes(metric: str, title: str, split: str) -> list[Spec]:
    x, ends = _axis(f"{metric}_change", title), (f"{metric}_change_lower", f"{metric}_change_upper")
    own = {"filter": f"datum.split == '{split}'"}
    return [
        _guide("x", 0),
        *_intervals("sampling_summary", x, ends, own, **_SAMPLER_ROWS, **_by("sampling_summary", "learner", "shape")),
    ]


def _by_events() -> list[Spec]:
    x, y = (
        _axis("events", "Events in the population", type="log", nice=False, padding=10),
        _axis("auroc_change", "Change in test AUROC"),
    )
    own = {"filter": "datum.split == 'test' && datum.events > 0"}
    return [
        _guide("y", 0),
        _layer(
            "sampling_changes",
            {"type": "point", "size": 25},
            own,
            x=x,
            y=y,
            **_by("sampling_changes", "learner", "shape"),
        ),
    ]


def _corrections() -> list[Spec]:
    x = _axis("value", "Observed/expected", type="log") | {
        "axis": {"values": [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3], "format": "~f"}
    }
    steps = [
        {"filter": "datum.split == 'test' && datum.observed_expected > 0"},
        {"calculate": "datum.observed_expected_uncorrected", "as": "before"},
        {"calculate": "datum.observed_expected", "as": "value"},
    ]
    return [
        _guide("x", 1),
        *_intervals(
            "sampling_summary",
            x,
            ("before", "value"),
            *steps,
            **_SAMPLER_ROWS,
            **_by("sampling_summary", "learner", "shape"),
        ),
    ]


_LAYERS = {
    "roc": _roc(),
    "calibration": _calibration("predicted"),
    "calibration_uncorrected": _calibration("predicted_uncorrected"),
    "decision": _decision(),
    "forest_auroc": _forest("auroc", "AUROC", None),
    "forest_observed_expected": _forest(
        "observed_expected", "Observed/expected", 1, type="log", nice=False, padding=10
    ),
    "forest_calibration_slope": _forest("calibration_slope", "Calibration slope", 1),
    "learning": _learning(),
    "sampling_test": _changes("auroc", "Change in test AUROC", "test"),
    "sampling_external": _changes("auroc", "Change in external AUROC", "external"),
    "sampling_max_f1": _changes("max_f1", "Change in test maximum F1", "test"),
    "sampling_by_events": _by_events(),
    "sampling_calibration": _corrections(),
}
_NARROW = ("forest", "sampling_test", "sampling_external", "sampling_max", "sampling_cal")
PLOTS = {
    name: {"layer": layers, "config": _CONFIG, "background": "white"}
    | ({"width": 210} if name.startswith(_NARROW) else {})
    | ({"height": {"step": 10}} if name.startswith(_NARROW[1:]) else {})
    for name, layers in _LAYERS.items()
}


def tables_of(spec: Spec) -> list[str]:
    return list(dict.fromkeys(json_values(spec["layer"], "name")))


@dataclass(frozen=True)
class Plot:
    """It shows in a notebook. `spec` is Vega-Lite, with its data."""

    spec: Spec = field(repr=False)

    @classmethod
    def of(cls, tables: Mapping[str, pd.DataFrame], name: str, where: Mapping[str, str]) -> "Plot":
        if name not in PLOTS:
            raise InputError(f"There is no plot '{name}'. {suggest(name, PLOTS)}")
        models = tables["models"]
        for key, value in where.items():
            if key not in MODEL:
                raise InputError(f"A model cannot be picked by '{key}'. {suggest(key, MODEL)}")
            if value not in set(models[key]):
                raise InputError(f"No model has the {key} '{value}'. {suggest(value, set(models[key]))}")
            models = models[models[key] == value]
        if len(models) > 1 and not name.startswith("sampling"):
            keys = [f"{key}='{models[key].iloc[0]}'" for key in MODEL if models[key].nunique() > 1]
            raise InputError(f"This plot is of one model, and {len(models)} match. Pick one, as in {', '.join(keys)}.")
        if "sampling_summary" in tables_of(PLOTS[name]) and where.keys() - {"learner", "sampler"}:
            raise InputError(
                "This plot is of medians over all outcomes and databases. Pick by learner or sampler only."
            )
        datasets = {}
        for table in tables_of(PLOTS[name]):
            keys = [key for key in MODEL if key in tables[table]]
            datasets[table] = json.loads(tables[table].merge(models[keys].drop_duplicates()).to_json(orient="records"))
        return cls(PLOTS[name] | {"datasets": datasets})

    def save(self, path: str | os.PathLike[str]) -> Path:
        """As SVG, PDF or PNG, by the name's ending."""
        import vl_convert

        file = Path(path)
        makers = {".svg": lambda spec: self._repr_svg_().encode(), ".pdf": vl_convert.vegalite_to_pdf}
        makers[".png"] = lambda spec: vl_convert.vegalite_to_png(spec, scale=3)
        if file.suffix.lower() not in makers:
            raise InputError(f"Cannot tell what to save {file} as. End its name in {', '.join(makers)}.")
        file.write_bytes(makers[file.suffix.lower()](self.spec))
        return file

    def _repr_svg_(self) -> str:
        import vl_convert

        return vl_convert.vegalite_to_svg(self.spec)
