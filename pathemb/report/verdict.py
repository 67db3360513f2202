"""The report's opening: what the model is for, and whether it beats what counting achieves."""

from dataclasses import dataclass

from pathemb.graph import Graph
from pathemb.history import Interval, Validation
from pathemb.tasks.task import Task

_RANKING_MEASURE = "map@10"


@dataclass(frozen=True)
class Score:
    """How one system did. One that is not the model, or a part of it, is a baseline."""

    name: str
    interval: Interval
    is_model: bool


@dataclass(frozen=True)
class Verdict:
    """A task, and how the model and the baselines did on it.

    Attributes:
        task: Completes "This model", as in ``ranks the Author nodes of each Paper``.
        measure: What the scores are.
        held_out: What they were measured on, as in ``200 held-out items``.
        scores: The last that is the model is the one that answers. There are none if nothing was held out.
    """

    task: str
    measure: str = ""
    held_out: str = ""
    scores: tuple[Score, ...] = ()

    @property
    def sentence(self) -> str:
        if not self.scores:
            return f"This model {self.task}. Nothing was held out, so there is no score for it."
        model = [score for score in self.scores if score.is_model][-1].interval
        best = max((score for score in self.scores if not score.is_model), key=lambda score: score.interval.mean)
        baseline = best.interval
        lead = round(model.mean, 3) - round(baseline.mean, 3)
        is_clear = abs(lead) > model.margin + baseline.margin
        if lead == 0:
            outcome = "ties with"
        elif is_clear:
            outcome = "beats" if lead > 0 else "loses to"
        else:
            outcome = "is ahead of" if lead > 0 else "is behind"
        figures = f"{self.measure} is {model.mean:.3f} against {baseline.mean:.3f} on {self.held_out}"
        caution = "" if is_clear or lead == 0 else ", though their intervals overlap"
        return f"This model {self.task}, and it {outcome} the best baseline, {best.name}: {figures}{caution}."


def embedding_verdict(graph: Graph, dim: int) -> Verdict:
    return Verdict(f"has no task: it embeds a graph of {graph.node_count:,} nodes in {dim} dimensions")


def ranking_verdict(task: Task, validation: Validation | None) -> Verdict:
    question = f"ranks {task.target_type} nodes for each {task.item_type or 'item'}"
    if validation is None:
        return Verdict(question)
    scores = tuple(
        Score(name, measures[_RANKING_MEASURE], is_model=name.startswith("vectors"))
        for name, measures in validation.systems.items()
    )
    return Verdict(question, _RANKING_MEASURE.upper(), f"{validation.items:,} held-out items", scores)
