"""The report's charts. Each is a Plotly figure as JSON, in the element where the page's script draws it."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from pathemb.graph import Graph
from pathemb.history import Interval, PathSearch
from pathemb.report.colours import MODEL_COLOUR, QUIET_COLOUR, colour
from pathemb.report.verdict import Scoreboard

_LONGEST_LABEL = 44  # What fits across a phone. The tables have the whole text.
_ROW_HEIGHT = 30


class _Bar(NamedTuple):
    label: str
    interval: Interval
    is_highlighted: bool


def scores(scoreboard: Scoreboard) -> str:
    """The model's scores beside the baselines'."""
    bars = [
        _Bar(f"{'Model' if score.is_model else 'Baseline'}: {score.name}", score.interval, score.is_model)
        for score in scoreboard.scores
    ]
    bars.sort(key=lambda bar: -bar.interval.mean)
    return _bars(f"{scoreboard.caption}, with 95% intervals", bars)


def path_gains(search: PathSearch) -> str:
    bars = [_Bar(f"Kept: {row.path}" if row.kept else row.path, row.alone, row.kept) for row in search.rows]
    return _bars("What each path gains alone", bars)


def losses(curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    """A small chart for each objective."""
    return "".join(_loss(name, curve) for name, curve in curves.items() if curve)


def schema(graph: Graph) -> str:
    """A row for each node type, so that any number of them fit, and an arc for each pair that a relation joins."""
    row_of = {node_type: row for row, node_type in enumerate(graph.nodes)}
    pairs = sorted({tuple(sorted((row_of[each.source], row_of[each.target]))) for each in graph.relations})
    arcs = []
    for upper, lower in pairs:
        reach = 0.25 + (lower - upper) / len(row_of)
        spread = 0.9 if upper == lower else 0  # A relation within one type is a loop.
        path = f"M0,{upper} C{-reach},{upper - spread} {-reach},{lower + spread} 0,{lower}"
        arcs.append({"type": "path", "path": path, "layer": "below", "line": {"color": QUIET_COLOUR, "width": 1.5}})
    dots = {
        "type": "scatter",
        "mode": "markers+text",
        "x": [0] * len(row_of),
        "y": list(row_of.values()),
        "text": [f" {_label(node_type, 22)} ({len(keys):,})" for node_type, keys in graph.nodes.items()],
        "textposition": "middle right",
        "marker": {"size": 16, "color": [colour(row) for row in row_of.values()]},
    }
    layout = {
        "xaxis": {"visible": False, "range": [-1, 2.2]},
        "yaxis": {"visible": False, "range": [len(row_of) - 0.5, -0.5]},
        "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
        "shapes": arcs,
    }
    return _figure("Schema", dots, layout, _ROW_HEIGHT * len(row_of))


def _loss(name: str, curve: Sequence[Sequence[float]]) -> str:
    samples, values = zip(*curve, strict=True)
    line = {
        "type": "scatter",
        "mode": "lines" if len(curve) > 1 else "markers",
        "x": samples,
        "y": values,
        "marker": {"color": MODEL_COLOUR},
    }
    layout = {
        "xaxis": {
            "title": {"text": "samples", "standoff": 2, "font": {"size": 12}},
            "nticks": 4,
            "rangemode": "tozero",
        },
        "yaxis": {"nticks": 4, "automargin": True, "zeroline": False},
        "margin": {"l": 36, "r": 12, "t": 6, "b": 40},
    }
    return _figure(f"Loss: {name}", line, layout, 150)


def _bars(caption: str, bars: Sequence[_Bar]) -> str:
    """Each label stands above its bar, where it has the page's whole width."""
    if not bars:
        return ""
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [bar.interval.mean for bar in bars],
        "y": list(range(len(bars))),
        "width": 0.36,
        "error_x": {"array": [bar.interval.margin for bar in bars], "thickness": 1.5, "width": 3},
        "marker": {"color": [MODEL_COLOUR if bar.is_highlighted else QUIET_COLOUR for bar in bars]},
    }
    above = {"xref": "paper", "showarrow": False, "yshift": 18}
    names = [{"text": _label(bar.label), "x": 0, "y": row, **above} for row, bar in enumerate(bars)]
    values = [{"text": f"{bar.interval.mean:.3f}", "x": 1, "y": row, **above} for row, bar in enumerate(bars)]
    layout = {
        "xaxis": {"showgrid": False, "nticks": 6},
        "yaxis": {"visible": False, "range": [len(bars) - 0.7, -0.7]},
        "margin": {"l": 6, "r": 6, "t": 0, "b": 24},
        "annotations": [*names, *values],
    }
    return _figure(caption, trace, layout, 24 + 44 * len(bars))


def _label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Plotly reads tags and entities in its texts, so they are escaped."""
    return escape(text if len(text) <= longest else text[: longest - 1] + "…", quote=False)


def _figure(caption: str, trace: Mapping[str, Any], layout: Mapping[str, Any], height: int) -> str:
    # JavaScript reads no NaN in JSON, and Plotly leaves a gap for null.
    figure = json.loads(json.dumps({"data": [trace], "layout": layout}), parse_constant=lambda _: None)
    return (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<div data-chart="{escape(json.dumps(figure))}" style="height:{height}px"></div></figure>'
    )
