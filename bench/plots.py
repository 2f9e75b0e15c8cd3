"""The page's SVG plots."""
import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas

from .results import Result
from .scenario import Bars, Curves

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = {"Ebb": "#0072b2", "Ebb adaptive": "#0072b2", "Ebb LRU": "#56b4e9", "Valkey": "#e69f00",
           "Valkey LRU": "#e69f00", "Valkey tuned": "#d55e00", "Valkey LFU": "#d55e00", "Redis": "#cc79a7",
           "Redis tuned": "#555555", "memcached": "#009e73"}
# Text stays text, and the same results give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ebb", "font.size": 9, "axes.spines.top": False,
         "axes.spines.right": False, "axes.axisbelow": True, "grid.color": "#e4e4e4",
         "axes.formatter.min_exponent": 6}


def draw_bars(plot: Bars, result: Result) -> Any:
    figures = [figure for figure in result.figures if figure.unit == plot.unit]
    # Where some figures have a peer's beside them, those are enough for a picture.
    figures = [figure for figure in figures if len(figure.runs) > 1] or figures
    count = len(result.contenders)
    axes = Canvas(figsize=(7.5, 1.1 + 0.13 * (count + 1) * len(figures)), layout="constrained").subplots()
    for place, name in enumerate(result.contenders):
        rows = {row + (place - (count - 1) / 2) / (count + 1): figure.runs[name]
                for row, figure in enumerate(figures) if name in figure.runs}
        medians = [statistics.median(runs) for runs in rows.values()]
        if plot.logarithmic:  # on such a scale, the length of a bar would mean nothing
            axes.plot(medians, list(rows), "o", label=name, color=COLOURS.get(name))
        else:
            axes.barh(list(rows), medians, 1 / (count + 1), label=name, color=COLOURS.get(name))
        for height, runs in rows.items():
            axes.hlines(height, min(runs), max(runs), "black", linewidth=0.8)
    axes.set_yticks(range(len(figures)), [figure.label for figure in figures])
    axes.set(xlabel=plot.axis, xscale="log" if plot.logarithmic else "linear", ylim=(len(figures) - 0.5, -0.5))
    axes.set_yticks([row + 0.5 for row in range(len(figures) - 1)], minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(axis="x")
    axes.grid(axis="y", which="minor")
    return axes


def draw_curves(plot: Curves, result: Result) -> Any:
    axes = Canvas(figsize=(7.5, 3), layout="constrained").subplots()
    for place, (name, points) in enumerate(result.curves.items()):
        axes.plot(*zip(*points), label=name, color=COLOURS.get(name), linewidth=1.4, zorder=20 - place)
    axes.set(xlabel=plot.x_axis, ylabel=plot.y_axis, yscale="log" if plot.logarithmic else "linear")
    if not plot.logarithmic:
        axes.set_ylim(bottom=0)
    axes.grid()
    return axes


def draw(plot: Bars | Curves, result: Result, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        axes = draw_bars(plot, result) if isinstance(plot, Bars) else draw_curves(plot, result)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        path.parent.mkdir(parents=True, exist_ok=True)
        axes.figure.savefig(path, metadata={"Date": None, "Creator": None})
