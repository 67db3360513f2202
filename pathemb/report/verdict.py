"""The report's opening: what the model is for, and whether it beats what counting achieves."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import hypot

from pathemb.graph import Graph
from pathemb.history import Comparison, Interval, Validation
from pathemb.labels.model import LabelModel
from pathemb.report.comparisons import is_baseline, label, of_group
from pathemb.report.labels import label_verdict
from pathemb.tasks.task import Task


@dataclass(frozen=True)
class Score:
    """How one system did. One that is not the model, or a part of it, is a baseline."""

    name: str
    interval: Interval
    is_model: bool


@dataclass(frozen=True)
class Scoreboard:
    """The model and the baselines, on the same held-out items."""

    caption: str
    scores: tuple[Score, ...]


@dataclass(frozen=True)
class Verdict:
    text: str
    scoreboards: tuple[Scoreboard, ...] = ()


def of_embedding(graph: Graph, dim: int) -> Verdict:
    return Verdict(
        f"This model has no task, and so no score. It embeds {graph.node_count:,} nodes in {dim} dimensions."
    )


def of_ranking(task: Task, predict: str | None, validation: Validation | None) -> Verdict:
    """`predict` is the task's path. A task that came from files has none."""
    purpose = f"This model ranks {task.target_type} nodes for each {task.item_type or 'item'}"
    purpose += f", to predict {predict}." if predict else "."
    if validation is None:
        return Verdict(f"{purpose} Nothing was held out, so it has no score.")
    groups = validation.groups or {"new": _unpaired_comparison(validation)}
    outcomes = (of_group(group, asdict(comparison)) for group, comparison in groups.items())
    return Verdict(" ".join([purpose, *outcomes]), tuple(map(_ranking_scoreboard, groups, groups.values())))


def of_labels(labels: LabelModel) -> Verdict:
    text = label_verdict(labels.describe())
    if labels.validation is None:
        return Verdict(text)
    systems = labels.validation.systems
    scores = tuple(Score(each.system, Interval(each.accuracy, each.margin), each is systems[0]) for each in systems)
    measure = "All labels right" if labels.known.several else "Accuracy"
    caption = f"{measure} on {labels.validation.nodes:,} nodes with their labels hidden"
    return Verdict(text, (Scoreboard(caption, scores),))


def _ranking_scoreboard(group: str, comparison: Comparison) -> Scoreboard:
    scores = tuple(
        Score(f"{name} (in use)" if name == comparison.used else name, interval, not is_baseline(name))
        for name, interval in _by_measure(comparison.systems, comparison.measure).items()
    )
    return Scoreboard(f"{label(comparison.measure)} on {comparison.items:,} {group} items", scores)


def _unpaired_comparison(validation: Validation) -> Comparison:
    """A model of file format 1 has only each system's own interval. It ranks by the last system."""
    measure = "map@10"
    scores = _by_measure(validation.systems, measure)
    used = list(scores)[-1]
    rival = max(filter(is_baseline, scores), key=lambda name: scores[name].mean)
    lead = Interval(scores[used].mean - scores[rival].mean, hypot(scores[used].margin, scores[rival].margin))
    return Comparison(validation.items, validation.systems, used, rival, measure, lead)


def _by_measure(systems: Mapping[str, Mapping[str, Interval]], measure: str) -> dict[str, Interval]:
    return {name: measures[measure] for name, measures in systems.items()}
