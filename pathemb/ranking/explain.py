"""A ranking for one item, with the evidence for each target in words."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pathemb.arrays import Array, best_first, columns_of
from pathemb.machine import Crew
from pathemb.ranking.ranker import Ranker
from pathemb.task import Task

_NAMED = 3


class Prediction(NamedTuple):
    key: Hashable
    score: float
    why: str


@dataclass(frozen=True)
class Ranking(Sequence[Prediction]):
    """The best targets, first to last, and the item's features by type: those `used`, and those `unknown`.

    It is empty if no feature could be used.
    """

    predictions: list[Prediction]
    used: dict[str, list[Hashable]]
    unknown: dict[str, list[Hashable]]

    def __getitem__(self, place: Any) -> Any:
        return self.predictions[place]

    def __len__(self) -> int:
        return len(self.predictions)


def predictions(ranker: Ranker, item: Task, k: int, crew: Crew, *, vectors_only: bool = False) -> list[Prediction]:
    scores, targets = ranker.top(item, k, crew, vectors_only=vectors_only), ranker.graph.nodes[item.target_type]
    cells = best_first(scores, k)[0]
    best = scores.indices[cells]
    return list(map(Prediction, targets.take(best), scores.data[cells].tolist(), reasons(ranker, item, 0 * best, best)))


def reasons(ranker: Ranker, items: Task, rows: Array, targets: Array) -> list[str]:
    """For each pair of an item's row and a target."""
    usable = ranker.encoder.usable(items.features)
    features = {row: {kind: columns_of(matrix, [row]) for kind, matrix in usable.items()} for row in set(rows)}
    return ["; ".join(_reasons(ranker, features[row], target)) for row, target in zip(rows, targets, strict=True)]


def _reasons(ranker: Ranker, features: Mapping[str, Array], target: int) -> Iterator[str]:
    graph, item_type = ranker.graph, ranker.task.item_type
    items, linked, shared = ranker.evidence.facts(features, target)
    if linked:
        links = [relation.name for relation in graph.relations if relation.source == relation.target == item_type]
        verb = links[0].lower().replace("_", " ") if len(links) == 1 else "links to"
        yield f"{verb} {linked} of their {items} {_noun(str(item_type), items)}"
    for kind, nodes in shared.items():
        if kind == item_type:
            yield f"shares links to {len(nodes)} {_noun(kind, len(nodes))}"
        else:
            *others, last = map(str, graph.nodes[kind].take(nodes[:_NAMED]))
            yield f"shares the {_noun(kind, len(nodes))} {', '.join(others)}{' and ' * bool(others)}{last}"


def _noun(kind: str, count: int) -> str:
    return kind.lower() + "s" * (count != 1 and not kind.endswith("s"))
