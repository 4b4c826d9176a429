"""Adds what a survival model's plots need: the horizon and its unit on the axes, and the numbers at risk."""

import json

from omop_plp.results.report.plots.parts import Spec, axis, by, layer

_HORIZON = "data('horizons')[0]"
_LENGTH = f"({_HORIZON} ? {_HORIZON}['length'] : 1)"
# The axes of each plot whose values depend on the horizon. A plot that is not listed has it on its y axis.
_AXES = {
    **dict.fromkeys(("calibration", "calibration_uncorrected", "decision", "instability"), "xy"),
    **dict.fromkeys(("risk_distribution", "forest_auroc", "forest_observed_expected", "forest_calibration_slope"), "x"),
    **dict.fromkeys(("survival", "overlap"), ""),
}
_LINE_HEIGHT, _FIRST_LINE = 12, 50


def with_horizon(name: str, spec: Spec) -> Spec:
    """Return the plot with titles that name the horizon, if its model has a row in the table `horizons`."""

    def titled(channel: str, encoding: Spec) -> Spec:
        if not encoding.get("title"):
            return encoding
        title = json.dumps(encoding["title"])
        if channel in _AXES.get(name, "y"):
            timed: Spec = {"title": {"expr": f"{_HORIZON} ? [{title}, {_HORIZON}.by] : {title}"}}
        elif (name, channel) == ("survival", "x"):
            # The ticks are at the times of the numbers at risk.
            ticks = {"expr": f"sequence(0, 1.1 * {_LENGTH}, {_LENGTH} / 4)"}
            timed = {"title": {"expr": f"{_HORIZON} ? {_HORIZON}.time : {title}"}, "values": ticks, "format": ",.4~r"}
        else:
            return encoding
        return encoding | {"axis": encoding.get("axis", {}) | timed}

    layers = [
        one | {"encoding": {channel: titled(channel, own) for channel, own in one.get("encoding", {}).items()}}
        for one in [*spec["layer"], *(_at_risk() if name == "survival" else ())]
    ]
    # A table is given to a plot only if one of its layers reads it.
    reading = layer("horizons", "text", {"filter": "false"})
    # The numbers at risk take the place under the axis.
    legend = {"legend": spec["config"]["legend"] | {"orient": "top"}} if name == "survival" else {}
    return spec | {"config": spec["config"] | legend, "layer": [*layers, reading]}


def _at_risk() -> list[Spec]:
    """Return the numbers at risk under the axis: at the start, and at up to four times that lie well apart."""
    curve: Spec = {"groupby": ["evaluated_on", "group"]}
    placed: list[Spec] = [
        {"window": [{"op": "dense_rank", "as": "site"}], "sort": [{"field": "evaluated_on"}]},
        {"calculate": "3 * (datum.site - 1)", "as": "heading"},
        {"calculate": "datum.heading + (datum.group == 'high risk' ? 1 : 2)", "as": "line"},
    ]
    spaced: list[Spec] = [
        {"window": [{"op": "lead", "field": "time", "as": "next"}], "sort": [{"field": "time"}]} | curve,
        {"calculate": f"round(12 * datum.time / {_LENGTH})", "as": "step"},
        {"calculate": f"isValid(datum.next) ? round(12 * datum.next / {_LENGTH}) : 99", "as": "next"},
        # A shared curve lacks some times, so the last one before a missing quarter stands in for it.
        {"filter": "datum.step % 3 == 0 || (datum.step > 1 && datum.next > 3 * ceil(datum.step / 3))"},
        {"filter": "isValid(datum.at_risk)"},
    ]
    once: Spec = {"aggregate": [], "groupby": ["evaluated_on", "group", "rows", "heading", "line"]}
    per_site: Spec = {"aggregate": [], "groupby": ["evaluated_on", "heading"]}
    text, colour = {"type": "text", "fontSize": 10}, by("survival_curves", "group")

    def at(line: str) -> Spec:
        return {"value": {"expr": f"height + {_FIRST_LINE} + {_LINE_HEIGHT} * datum.{line}"}}

    def number(field: str) -> Spec:
        return {"text": {"field": field, "type": "quantitative", "format": ","}, "y": at("line"), **colour}

    heading = {"value": {"expr": "'At risk in ' + datum.evaluated_on"}}
    left = text | {"align": "left", "limit": 270}
    return [
        layer("survival_curves", left, *placed, per_site, x={"value": -14}, y=at("heading"), text=heading),
        layer("survival_curves", text, *placed, once, x={"value": 0}, **number("rows")),
        layer(
            "survival_curves",
            text,
            *placed,
            *spaced,
            x=axis("time", "Time"),
            **number("at_risk"),
        ),
    ]
