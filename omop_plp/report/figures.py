"""Plots as inline SVG. Each panel is its own image, so that panels can wrap on a narrow screen."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, cycle
from typing import NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from omop_plp.report.curves import Lines
from omop_plp.report.sampling import UNSAMPLED, Effect

# Blue against orange survives every common colour blindness, and the dashes survive a grey printer.
_FAMILIES = (("Blues", (4, 1.5)), ("Oranges", (1.2, 1.2)), ("Purples", (5, 1.5, 1, 1.5)))
_INK, _GUIDE, _INTERNAL, _EXTERNAL = "#1c2530", "#aab2bb", "#0072b2", "#d55e00"
_WIDTH = 3.3  # inches


class Stroke(NamedTuple):
    colour: str
    dashes: tuple[float, ...] = ()


class Artist:
    """Draws the plots of one page, with one look for each sampler throughout."""

    def __init__(self, samplers: Iterable[str]) -> None:
        self.strokes = _strokes(samplers)
        self._serial = count()

    def roc(self, lines: Lines) -> Markup:
        with self._style():
            axes = self._square(lines, (1, 1), "False positive rate", "Sensitivity", marker="")
            return _svg(axes, "ROC curves")

    def calibration(self, lines: Lines) -> Markup:
        predicted, observed = np.minimum(1.08 * np.vstack(list(lines.values())).max(axis=0), 1)
        highest = max(predicted, observed) or 1
        # On equal scales, a gross overestimate would lie flat along the bottom.
        limits = (highest, observed if 0 < observed < predicted / 5 else highest)
        with self._style():
            axes = self._square(lines, limits, "Predicted risk", "Observed risk", marker="o")
            if limits[1] < highest:
                axes.text(0.05, 0.96, "Unequal scales", transform=axes.transAxes, weight="bold", zorder=5)
            return _svg(axes, "Observed against predicted risk")

    def differences(self, effects: dict[str, dict[str, Effect]], learner: str) -> Markup:
        """Every learner gets the same scale, so that they can be compared by eye."""
        everything = [
            x for row in effects.values() for effect in row.values() for x in effect.internal + effect.external
        ]
        reach = 1.15 * max([0.01, *map(abs, everything)])
        applied = {sampler: effect for sampler, effect in effects[learner].items() if effect.was_applied}
        height = 0.6 + 0.32 * len(applied)
        with self._style():
            axes = Figure((_WIDTH, height)).add_axes((0.36, 0.5 / height, 0.6, 1 - 0.55 / height))
            axes.axvline(0, color=_GUIDE, linewidth=0.8)
            for row, effect in enumerate(applied.values()):
                offset = 0.15 * bool(effect.external)
                for values, y, marker, colour in (
                    (effect.internal, row - offset, "o", _INTERNAL),
                    (effect.external, row + offset, "^", _EXTERNAL),
                ):
                    alpha = 0.85 if len(values) < 10 else 0.3
                    axes.plot(values, [y] * len(values), marker, color=colour, markersize=5, alpha=alpha, mew=0)
            axes.set_yticks(range(len(applied)), list(applied))
            axes.set(xlim=(-reach, reach), ylim=(len(applied) - 0.5, -0.5), xlabel="AUROC difference")
            axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
            return _svg(axes, "Each sampler's AUROC minus the unsampled model's")

    def _square(self, lines: Lines, limits: tuple[float, float], across: str, up: str, marker: str) -> Axes:
        axes = Figure((_WIDTH, 2.9)).add_axes((0.23, 0.15, 0.7, 0.81))
        # Given places spare matplotlib from measuring every label, which is most of a small plot's cost.
        places = (0.5, -0.11), (-0.26, 0.5)
        for axis, limit, label, place in zip((axes.xaxis, axes.yaxis), limits, (across, up), places, strict=True):
            ticks = [tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, limit) if tick <= limit]
            axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
            axis.set_label_text(label)
            axis.set_label_coords(*place)
        axes.set(xlim=(0, limits[0]), ylim=(0, limits[1]))
        axes.plot([0, min(limits)], [0, min(limits)], color=_GUIDE, linewidth=0.8)
        for sampler, points in lines.items():
            colour, dashes = self.strokes[sampler]
            layer = 4 if sampler == UNSAMPLED else 3
            axes.plot(*points.T, color=colour, dashes=dashes, marker=marker, zorder=layer, clip_on=False)
        return axes

    @contextmanager
    def _style(self) -> Iterator[None]:
        with matplotlib.rc_context():
            matplotlib.rcdefaults()  # the user's own settings must not change the report
            matplotlib.rcParams.update(
                {
                    "svg.fonttype": "none",
                    "svg.hashsalt": str(next(self._serial)),  # ids that repeat between runs, but not within a page
                    "text.parse_math": False,
                    "font.size": 9,
                    "font.sans-serif": ["DejaVu Sans"],
                    "lines.linewidth": 1.3,
                    "lines.markersize": 2.5,
                    "axes.titley": 1,
                    "axes.edgecolor": "#66707b",
                    "axes.spines.top": False,
                    "axes.spines.right": False,
                }
            )
            yield


def _strokes(samplers: Iterable[str]) -> dict[str, Stroke]:
    """One hue for each kind of sampler, darker with each further ratio."""
    families: dict[str, list[str]] = {}
    for sampler in dict.fromkeys(samplers):
        if sampler != UNSAMPLED:
            families.setdefault(sampler.partition(":")[0], []).append(sampler)
    strokes = {UNSAMPLED: Stroke(_INK)}
    for members, (hue, dashes) in zip(families.values(), cycle(_FAMILIES)):
        shades = np.linspace(0.38, 0.88, len(members)) if len(members) > 1 else [0.68]
        for sampler, shade in zip(members, shades, strict=True):
            strokes[sampler] = Stroke(matplotlib.colors.to_hex(matplotlib.colormaps[hue](shade)), dashes)
    return strokes


def _svg(axes: Axes, description: str) -> Markup:
    figure = axes.figure
    assert isinstance(figure, Figure)
    FigureCanvasSVG(figure).print_svg(
        text := io.StringIO(), metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    # Matplotlib escapes text, so these patterns can match only its own tags.
    body = re.sub(r'<g id="[^"]*"', "<g", text.getvalue().partition("</defs>")[2])
    body = re.sub(r"\s*\n\s*", " ", body)
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">').format(width, height, description)
    return opening + Markup(body)
