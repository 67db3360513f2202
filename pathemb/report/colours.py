"""Colours that differ from each other, and that stand out on a white page and on a dark one alike."""

import colorsys

_FIRST = (
    *("#2b7bd6", "#e06c00", "#199a5b", "#d6409f", "#8f62e0", "#a08c00"),
    *("#00a0b4", "#d93a35", "#97693f", "#7b8794", "#5f7d1c", "#c279c9"),
)
_GOLDEN_TURN = 0.381966  # Steps of this size round the colour wheel never come back to an earlier hue.
_LUMINANCES = (0.15, 0.27, 0.2)  # From 0.12 to 0.3, the contrast with both backgrounds is at least 3 to 1.
_SATURATIONS = (0.9, 0.45)

MODEL_COLOUR = _FIRST[0]
QUIET_COLOUR = "#8a8f98"


def colour(number: int) -> str:
    """The colour of the nth node type or label."""
    if number < len(_FIRST):
        return _FIRST[number]
    hue = number * _GOLDEN_TURN % 1
    saturation = _SATURATIONS[number % len(_SATURATIONS)]
    wanted = _LUMINANCES[number % len(_LUMINANCES)]
    shades = (colorsys.hls_to_rgb(hue, lightness / 100, saturation) for lightness in range(100))
    shade = min(shades, key=lambda shade: abs(_luminance(*shade) - wanted))
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in shade)


def _luminance(red: float, green: float, blue: float) -> float:
    return float(0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2)
