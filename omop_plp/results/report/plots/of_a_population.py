"""The figures that describe who took part."""

from omop_plp.results.report.plots.parts import Spec, layer, plot

_INK = "#1c2530"
_LINE_HEIGHT, _BOX_HEIGHT, _MAIN_WIDTH, _SIDE_LEFT, _WIDTH = 36, 42, 330, 360, 540


def _at(pixels: str) -> Spec:
    return {"value": {"expr": pixels}}


def _flow() -> Spec:
    y: Spec = {"field": "line", "type": "ordinal", "axis": None}
    y["scale"] = {
        "type": "point",
        "padding": 0.7,
        "domain": {"expr": "sequence(extent(pluck(data('flow'), 'line'))[1] + 1)"},
    }
    left, right = f"(datum.column ? {_SIDE_LEFT} : 1)", f"(datum.column ? {_WIDTH} : {_MAIN_WIDTH})"
    middle, stem = _at(f"({left} + {right}) / 2"), {"value": (1 + _MAIN_WIDTH) / 2}
    aside, below = ({"filter": f"isValid(datum.follows) && datum.line % 2 == {odd}"} for odd in (1, 0))
    # A box to the side of the last line is reached from the line above it.
    branch = {"calculate": "datum.line - (datum.line % 2 ? 0 : 1)", "as": "branch"}
    at_branch, line = y | {"field": "branch"}, {"type": "rule", "color": _INK}
    arrow = {"type": "point", "filled": True, "opacity": 1, "color": _INK, "size": 50}
    box = {"type": "rect", "height": _BOX_HEIGHT, "fill": "white", "stroke": _INK, "strokeWidth": 1}
    text = {"type": "text", "fontSize": 12, "color": _INK, "limit": _MAIN_WIDTH - 12}
    layers = [
        layer("flow", line, below, x=stem, y=y, y2={"field": "follows"}, opacity=_at("datum.column ? 0 : 1")),
        layer("flow", line, {"filter": "datum.column"}, branch, x=stem, x2=middle, y=at_branch),
        layer("flow", line, below, branch, x=middle, y=y, y2={"field": "branch"}),
        layer("flow", box, x=_at(left), x2=_at(right), y=y),
        layer("flow", arrow | {"shape": "triangle-down", "yOffset": -_BOX_HEIGHT / 2 - 3}, below, x=middle, y=y),
        layer("flow", arrow | {"shape": "triangle-right"}, aside, x={"value": _SIDE_LEFT - 3}, y=y),
        layer("flow", text | {"dy": -8, "fontWeight": "bold"}, x=middle, y=y, text={"field": "title"}),
        layer("flow", text | {"dy": 9}, x=middle, y=y, text={"field": "counts"}),
    ]
    return plot("Flow of participants", layers, width=_WIDTH, height={"step": _LINE_HEIGHT})


def _table_one() -> Spec:
    titles = {"all": "All", "with_outcome": "With outcome", "without_outcome": "Without outcome", "difference": "SMD"}
    y = {"field": "line", "type": "ordinal", "axis": None}
    heads = {"orient": "top", "labelAngle": 0, "ticks": False, "labelFontWeight": "bold", "labelLimit": 105}
    heads |= {"labelExpr": "split(datum.value, '\\t')", "labelPadding": 20, "domain": False}
    x = {"field": "head", "type": "nominal", "sort": None, "title": None, "axis": heads}
    folded: list[Spec] = [
        {"fold": list(titles)},
        {"calculate": f"datum.database + '\\t' + {titles}[datum.key]", "as": "head"},
    ]
    label = {"type": "text", "align": "left", "limit": 270}
    rules = [
        {
            "data": {"values": [{}]},
            "mark": "rule",
            "encoding": {"x": {"value": -290}, "x2": {"value": "width"}, "y": at},
        }
        for at in ({"value": -38}, {"value": -1}, {"value": "height"})
    ]
    once = {"aggregate": [], "groupby": ["line", "label", "indent"]}
    layers = [
        layer("table_one_printed", "text", *folded, x=x, y=y, text={"field": "value"}),
        layer("table_one_printed", label, once, x=_at("datum.indent * 14 - 290"), y=y, text={"field": "label"}),
    ]
    return plot("Characteristics of the participants", [*layers, *rules], width={"step": 105}, height={"step": 18})


PLOTS = {"flow": _flow(), "table_one": _table_one()}
