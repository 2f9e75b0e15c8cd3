"""Writes performance.md from the results that are kept."""
import math
import re
import statistics
import textwrap
from collections.abc import Iterator
from pathlib import Path

from . import plots
from .contenders import TUNING
from .load import PROBE_RATE
from .results import Figure, Result
from .scenario import RATE, Scenario
from .summary import HEADLINES

TEMPLATE = Path(__file__).with_name("page.md")


def number(value: float) -> str:
    if math.isinf(value):
        return "never"
    if abs(value) >= 100 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def cell(runs: list[float]) -> str:
    if not runs:
        return ""
    least, most = number(min(runs)), number(max(runs))
    return number(statistics.median(runs)) + (f" ({least} to {most})" if least != most else "")


def heading(figure: Figure) -> str:
    return figure.label if figure.unit in ("ratio", "count") else f"{figure.label} ({figure.unit})"


def table(rows: list[list[str]], alignment: list[str]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (rows[0], alignment, *rows[1:]))


def link(scenario: Scenario, words: str) -> str:
    anchor = re.sub(r"[^\w -]", "", scenario.title.lower()).replace(" ", "-")
    return f"[{words}](#{anchor})"


def summary(results: list[tuple[Scenario, Result]]) -> str:
    figures = {(scenario.name, figure.label): (scenario, figure)
               for scenario, result in results for figure in result.figures}
    names = ["Ebb", "Valkey", "Redis"]
    rows = [["", "Unit", "Better", *names]]
    for headline in HEADLINES:
        if found := figures.get((headline.scenario, headline.label)):
            scenario, figure = found
            rows.append([link(scenario, headline.words), figure.unit, figure.better,
                         *(number(statistics.median(figure.runs[name])) if figure.runs.get(name) else ""
                           for name in names)])
    return table(rows, ["---"] * 3 + ["---:"] * len(names))


def losses(scenario: Scenario, result: Result) -> Iterator[list[str]]:
    """A row for each figure in which a peer's median is better than Ebb's, as the tables round them."""
    ebb = result.contenders[0]
    for figure in result.figures:
        sign = {"lower": 1, "higher": -1, "": 0}[figure.better]
        medians = {name: statistics.median(runs) for name, runs in figure.runs.items()}
        peers = [name for name in medians if not name.startswith("Ebb")]
        if ebb not in medians or not peers:
            continue
        best = min(peers, key=lambda name: sign * medians[name])
        if sign * medians[best] < sign * medians[ebb] and number(medians[best]) != number(medians[ebb]):
            yield [link(scenario, scenario.title), heading(figure),
                   cell(figure.runs[ebb]), f"{best}: {cell(figure.runs[best])}"]


def ratio(figure: Figure, ours: str, theirs: str) -> str:
    if ours not in figure.runs or theirs not in figure.runs or not figure.better:
        return ""
    above, below = (statistics.median(figure.runs[name]) for name in (ours, theirs))
    if not below or math.isinf(below):
        return ""
    return number(above / below) if above / below >= 0.1 else f"{above / below:.3f}"


def section(scenario: Scenario, result: Result, directory: Path) -> str:
    names = result.contenders
    counts = [max((len(figure.runs.get(name, [])) for figure in result.figures), default=0) for name in names]
    rows = [["", *(f"{name}, {count} runs" if count > 1 else name for name, count in zip(names, counts))]]
    rows += [[heading(figure), *(cell(figure.runs.get(name, [])) for name in names)] for figure in result.figures]
    peer = next((name for name in names if not name.startswith("Ebb")), None)
    if peer:
        rows[0].append(f"{names[0]} ÷ {peer}")
        for row, figure in zip(rows[1:], result.figures):
            row.append(ratio(figure, names[0], peer))
    method = " ".join(scenario.method.split()) + f" Run: `./dev bench {scenario.name}`."
    if result.stolen_percent is not None:
        method += f" Stolen time: {result.stolen_percent}%."
    parts = [f"## {scenario.title}", textwrap.fill(method, 120, break_on_hyphens=False),
             table(rows, ["---"] + ["---:"] * (len(rows[0]) - 1))]
    parts += [f"A run failed. {failure}" for failure in result.failures]
    if scenario.plot and result.figures:
        plots.draw(scenario.plot, result, directory / f"plots/{scenario.name}.svg")
        parts.append(f"![{scenario.title}](plots/{scenario.name}.svg)")
    return "\n\n".join(parts)


def write(results: list[tuple[Scenario, Result]], directory: Path) -> Path:
    lost = [row for scenario, result in results for row in losses(scenario, result)]
    text = TEMPLATE.read_text().format(
        machines="; ".join(dict.fromkeys(result.machine for _, result in results)),
        versions=", ".join(dict.fromkeys(version for _, result in results for version in result.versions)),
        tuning=", ".join(f"`{name[2:]} {value}`" for name, value in zip(TUNING[::2], TUNING[1::2])),
        probe_rate=f"{PROBE_RATE:,}",
        rate=RATE,
        summary=summary(results),
        loss_count=len(lost),
        contents=",\n".join(link(scenario, scenario.title) for scenario, _ in results),
        losses=table([["Scenario", "Figure", "Ebb", "Best peer"], *lost], ["---", "---", "---:", "---:"])
        if lost else "There is none in these results.",
        sections="\n\n".join(section(scenario, result, directory) for scenario, result in results))
    path = directory / "performance.md"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
