"""The report's pictures, as inline SVG."""

import cmath
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f", "#8c564b")
_MOST_CURVES = 12


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def _figure(caption: str, width: int, height: int, parts: Sequence[str]) -> str:
    picture = f'<svg viewBox="0 0 {width} {height}" width="{width}" role="img">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{escape(caption)}</figcaption>{picture}</figure>"


def schema(graph: Mapping[str, Any]) -> str:
    """Node types on a circle, joined where there is a relation."""
    kinds = list(graph["nodes"])
    at = {kind: 200 + 135j + cmath.rect(85, 2 * cmath.pi * n / len(kinds) - 2.4) for n, kind in enumerate(kinds)}
    parts = []
    for source, target in dict.fromkeys((relation["source"], relation["target"]) for relation in graph["relations"]):
        a, b = at[source], at[target]
        shape = "c-70,-35 -70,35 0,0" if source == target else f"L{b.real:.0f},{b.imag:.0f}"
        parts.append(f'<path d="M{a.real:.0f},{a.imag:.0f} {shape}" class="axis"/>')
    for number, (kind, place) in enumerate(at.items()):
        parts.append(f'<circle cx="{place.real:.0f}" cy="{place.imag:.0f}" r="13" fill="{colour(number)}"/>')
        parts.append(
            _text(place.real, place.imag + (30 if place.imag > 135 else -22), f"{kind} ({graph['nodes'][kind]:,})")
        )
    return _figure("Schema", 400, 270, parts)


def losses(curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    figures = []
    for name, curve in list(curves.items())[:_MOST_CURVES]:
        samples, values = zip(*curve, strict=True)
        low, span = min(values), max(values) - min(values) or 1
        points = " ".join(f"{50 + 260 * x / samples[-1]:.1f},{125 - 110 * (y - low) / span:.1f}" for x, y in curve)
        parts = ['<path d="M50,10 V130 H315" class="axis"/>', f'<polyline points="{points}" class="curve"/>']
        parts += [_text(45, 20, f"{max(values):.2f}", "end"), _text(45, 128, f"{low:.2f}", "end")]
        figures.append(_figure(f"Loss: {name}", 330, 155, [*parts, _text(315, 148, f"{samples[-1]:,} samples", "end")]))
    return "".join(figures)


def bars(caption: str, values: Mapping[str, Mapping[str, float]]) -> str:
    """A bar with its interval for each name."""
    low = min([0, *(value["mean"] - value["margin"] for value in values.values())])
    span = max([0, *(value["mean"] + value["margin"] for value in values.values())]) - low or 1
    parts = []
    for row, (name, value) in enumerate(values.items()):
        zero, mean, left, right = (
            5 + 400 * (x - low) / span
            for x in (0, value["mean"], value["mean"] - value["margin"], value["mean"] + value["margin"])
        )
        top = 42 * row + 20
        parts += [_text(5, top - 5, name, "start"), _text(465, top + 12, f"{value['mean']:.3f}", "end")]
        parts.append(
            f'<rect x="{min(zero, mean):.0f}" y="{top}" width="{abs(mean - zero):.0f}" height="14" class="bar"/>'
        )
        parts.append(f'<path d="M{left:.0f},{top + 7} H{right:.0f}" class="interval"/>')
    return _figure(caption, 470, 42 * len(values) + 5, parts)
