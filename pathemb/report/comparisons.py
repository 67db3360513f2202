"""Whether a model beats its rival, in words."""

from collections.abc import Mapping
from typing import Any

LEARNED = ("vectors", "vectors and evidence", "the model")
_MEASURES = {"map": "MAP", "recall": "Recall", "ndcg": "nDCG", "mrr": "MRR"}


def is_baseline(system: str) -> bool:
    """Whether a scored system is mere counting, and not the model."""
    return system not in LEARNED


def label(measure: str) -> str:
    """``map@10`` as ``MAP@10``."""
    name, at, k = measure.partition("@")
    return _MEASURES[name] + at + k


def of_group(group: str, comparison: Mapping[str, Any]) -> str:
    """How the model fares against the best baseline, on new items or on known ones."""
    rival = comparison["rival"]
    if is_baseline(comparison["used"]):
        figures = f"{label(comparison['measure'])} {_mean(comparison, rival):.3f}"
        return f"On {group} items, nothing that was learned beats {rival} ({figures}), so the model ranks by that."
    return f"On {group} items, {of_comparison(comparison, f'the best baseline, {rival}')}"


def of_comparison(comparison: Mapping[str, Any], rival: str) -> str:
    """It starts in lower case. A difference counts if its 95% interval leaves out zero."""
    lead = comparison["lead"]
    if abs(lead["mean"]) <= lead["margin"]:
        verb = "cannot be told apart from"
    else:
        verb = "beats" if lead["mean"] > 0 else "loses to"
    own = _mean(comparison, comparison["used"])
    other = _mean(comparison, comparison["rival"])
    return (
        f"the model {verb} {rival}: {label(comparison['measure'])} {own:.3f} against {other:.3f}, "
        f"a difference of {lead['mean']:+.3f} ±{lead['margin']:.3f}."
    )


def _mean(comparison: Mapping[str, Any], system: str) -> float:
    return float(comparison["systems"][system][comparison["measure"]]["mean"])
