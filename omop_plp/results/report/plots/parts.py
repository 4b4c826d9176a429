"""The pieces of Vega-Lite that every plot is built from."""

from typing import Any

Spec = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers tell apart. Dashes and shapes survive a grey printer.
CONFIG = {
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
    "title": {"anchor": "start", "fontSize": 13, "subtitleFontSize": 11, "offset": 10},
    "legend": {"orient": "bottom", "title": None, "columns": 2, "symbolOpacity": 1, "labelFontSize": 11},
}
GUIDE = "#8a949e"


def axis(name: str, title: str, percent: bool = False, **scale: Any) -> Spec:
    return {"field": name, "type": "quantitative", "title": title, "scale": scale} | (
        {"axis": {"format": "~%"}} if percent else {}
    )


def by(table: str, name: str, *channels: str, **legend: str) -> Spec:
    """Only channels with the very same domain share a legend."""
    scale = {"domain": {"expr": f"pluck(data('{table}'), '{name}')"}}
    return {one: {"field": name, "type": "nominal", "scale": scale, "legend": legend} for one in ("color", *channels)}


def layer(table: str, mark: str | Spec, *transform: Spec, **encoding: Spec) -> Spec:
    return {"data": {"name": table}, "transform": list(transform), "mark": mark, "encoding": encoding}


def guide(channel: str, value: float) -> Spec:
    return {
        "data": {"values": [{}]},
        "mark": {"type": "rule", "color": GUIDE},
        "encoding": {channel: {"datum": value, "type": "quantitative"}},
    }


def diagonal(table: str, reach: str, x: Spec, y: Spec) -> Spec:
    ends: list[Spec] = [{"calculate": reach, "as": "r"}, {"aggregate": [{"op": "max", "field": "r", "as": "r"}]}]
    ends += [{"calculate": "[0, datum.r]", "as": "r"}, {"flatten": ["r"]}]
    return layer(
        table, {"type": "line", "color": GUIDE, "strokeWidth": 1}, *ends, x=x | {"field": "r"}, y=y | {"field": "r"}
    )


def intervals(
    table: str, x: Spec, ends: tuple[str, str], *transform: Spec, symbol: str = "circle", **encoding: Spec
) -> list[Spec]:
    bars = {channel: one for channel, one in encoding.items() if channel != "shape"}
    return [
        layer(table, "rule", *transform, x=x | {"field": ends[0]}, x2={"field": ends[1]}, **bars),
        layer(
            table,
            {"type": "point", "filled": True, "opacity": 1, "size": 55, "shape": symbol},
            *transform,
            x=x,
            **encoding,
        ),
    ]


def heat_map(title: str, table: str, value: str, form: str, rows: str = "sampler") -> Spec:
    """Each row against each column."""
    names = {"type": "nominal", "title": None, "axis": {"labelLimit": 150}}
    place = {"y": names | {"field": rows}, "x": names | {"field": "against"}}
    shade = {"field": value, "type": "quantitative", "legend": None, "scale": {"range": ["#f7fbff", "#6baed6"]}}
    text = {"field": value, "type": "quantitative", "format": form}
    layers = [
        layer(table, "rect", color=shade, **place),
        layer(table, {"type": "text", "fontSize": 10}, text=text, **place),
    ]
    return plot(title, layers, width={"step": 27}, height={"step": 18})


def plot(title: str, layers: list[Spec], **size: Any) -> Spec:
    return {"title": title, "layer": layers, "config": CONFIG, "background": "white", **size}


NARROW: Spec = {"width": 210}
ROWS: Spec = NARROW | {"height": {"step": 10}}
