"""A ranking for one item, with the evidence for each target in words.

A reason describes walks that really join the pair. The nodes on them are found by going back from the target through
the frontiers of the item's walks, so a number in a reason is never too high.
"""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, compact, from_cells, ranges, row_numbers
from pathemb.graph import Graph
from pathemb.graph.metapath import pattern
from pathemb.kernels.walks import MEASURES
from pathemb.ranking.evidence import Evidence, Walks
from pathemb.ranking.paths import Path, Step
from pathemb.tasks.task import Task

_MOST_NAMED = 3
_MOST_REASONS = 3
_LONGEST_NAME = 40
_ITEMS_AT_ONCE = 256
_VERB = re.compile(r"[a-z]+(?<!ion)(?<!ence)s( [a-z]+)?")  # "cites" is one, and "citations" is not.


class Prediction(NamedTuple):
    """A target's key, its score, and the evidence for it in words."""

    key: Hashable
    score: float
    why: str


@dataclass(frozen=True)
class Ranking(Sequence[Prediction]):
    """The best targets, first to last, and the item's features by type: those `used`, and those `unknown`.

    It is empty if nothing that was given could be used.
    """

    predictions: list[Prediction]
    used: dict[str, list[Hashable]]
    unknown: dict[str, list[Hashable]]

    def __getitem__(self, place: Any) -> Any:
        return self.predictions[place]

    def __len__(self) -> int:
        return len(self.predictions)


def reasons(evidence: Evidence, paths: Sequence[Path], items: Task, rows: Array, targets: Array) -> list[str]:
    """For each pair of a row of `items` and a target, its shortest and strongest paths. No pair may come twice."""
    hidden = evidence.question.graph.anchor_types
    paths = [path for path in paths if not any(step.end in hidden for step in path)]
    pairs = from_cells(rows, targets, None, items.labels.shape)
    found: dict[tuple[int, int], str] = {}
    for first in range(0, len(items.items), _ITEMS_AT_ONCE):
        some = np.arange(first, min(first + _ITEMS_AT_ONCE, len(items.items)))
        own = compact(pairs[some])
        texts = _of_pairs(evidence, paths, items.take(some), own)
        found.update(zip(zip(some[row_numbers(own)], own.indices, strict=True), texts, strict=True))
    return [found[pair] for pair in zip(rows, targets, strict=True)]


def _of_pairs(evidence: Evidence, paths: Sequence[Path], items: Task, pairs: Matrix) -> list[str]:
    walks = Walks(evidence, items)
    measures = np.zeros((pairs.nnz, len(paths) * len(MEASURES)), np.float32)
    walks.measure(paths, pairs, np.ones(pairs.nnz, bool), measures)
    strengths = measures[:, MEASURES.index("absolute chance") :: len(MEASURES)]
    texts = []
    for row, target, own in zip(row_numbers(pairs), pairs.indices.tolist(), strengths, strict=True):
        best: dict[Step, Path] = {}
        for number in sorted(np.flatnonzero(own).tolist(), key=lambda number: (len(paths[number]), -own[number])):
            best.setdefault(paths[number][0], paths[number])
        chosen = list(best.values())[:_MOST_REASONS]
        chosen = [path for path in chosen if len(path) <= len(chosen[0]) + 1]
        graph = evidence.question.graph
        texts.append("; ".join(_sentence(graph, path, _stops(walks, path, row, target)) for path in chosen))
    return texts


def _stops(walks: Walks, path: Path, row: int, target: int) -> list[Array]:
    """After each step but the last, the nodes that walks from the item to the target pass, the strongest first."""
    stops = [np.array([target])]
    for length in range(len(path) - 1, 0, -1):
        frontier = walks.frontier(path[:length], path[length])
        own = slice(frontier.indptr[row], frontier.indptr[row + 1])
        nodes = frontier.nodes[own][np.argsort(-frontier.overlaps[own], kind="stable")]
        edges = path[length].edges
        starts = edges.indptr[nodes]
        ends = edges.indptr[nodes + 1]
        leads_on = np.isin(edges.indices[ranges(starts, ends)], stops[0])
        stops.insert(0, nodes[np.unique(np.repeat(np.arange(len(nodes)), ends - starts)[leads_on])])
    return stops[:-1]


def _sentence(graph: Graph, path: Path, stops: list[Array]) -> str:
    """Such as: shares the word mesh (title) with 2 papers linked to it by WROTE."""
    first = path[0]
    if len(path) == 1:
        return _opening(first, "it")
    ends = [*(_counted(step.end, len(nodes)) for step, nodes in zip(path, stops, strict=False)), "it"]
    names = _listed(graph, first.end, stops[0])
    if first.start != first.end and path[1].hops == (first.hops[0].reversed(),):
        text = f"shares the {_noun(first.end, len(stops[0]))} {names}"
        if _relation(first).lower() != first.end.lower():
            text += f" ({_relation(first)})"
        if len(path) == 2:
            return text
        text += f" with {ends[1]}"
        said = 2
    else:
        text = _opening(first, f"{ends[0]} ({names})")
        said = 1
    return f"{text} {', in turn '.join(map(_clause, path[said:], ends[said:]))}"


def _opening(step: Step, end: str) -> str:
    """What the item does in its first step."""
    if shared := _shared(step):
        return f"shares {shared} with {end}"
    name = _relation(step)
    verb = name.lower().replace("_", " ")
    direction = _direction(step)
    if direction == "linking to":
        return f"{verb} {end}" if _VERB.fullmatch(verb) else f"links to {end} by {name}"
    return f"is {direction} {end} by {name}"


def _clause(step: Step, end: str) -> str:
    """What the nodes before a later step do."""
    shared = _shared(step)
    return f"sharing {shared} with {end}" if shared else f"{_direction(step)} {end} by {_relation(step)}"


def _shared(step: Step) -> str | None:
    """What the ends of a step there and back have in common, such as: a paper (WROTE)."""
    first, *others = step.hops
    if others != [first.reversed()]:
        return None
    noun = _noun(first.end, 1)
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun} ({first.relation.name})"


def _direction(step: Step) -> str:
    """It needs saying only within one type."""
    hop, *more = step.hops
    if more or hop.either_way or hop.start != hop.end:
        return "linked to"
    return "linked from" if hop.backwards else "linking to"


def _relation(step: Step) -> str:
    """The name of a step's relation, or the pattern of its path."""
    if step.source == "features":
        return " or ".join(hop.relation.name for hop in step.question.features if hop.end == step.end)
    return step.hops[0].relation.name if len(step.hops) == 1 else pattern(step.hops)


def _listed(graph: Graph, node_type: str, nodes: Array) -> str:
    names = graph.display_names(node_type)
    texts = []
    for node in nodes[:_MOST_NAMED]:
        name = None if names is None or node >= len(names) else names[int(node)]
        text = name or str(graph.nodes[node_type][node])
        texts.append(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "...")
    if len(nodes) > _MOST_NAMED:
        texts.append(f"{len(nodes) - _MOST_NAMED} more")
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last


def _counted(node_type: str, count: int) -> str:
    return f"{count} {_noun(node_type, count)}"


def _noun(node_type: str, count: int) -> str:
    noun = node_type.lower()
    if count == 1 or noun.endswith("s"):
        return noun
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
