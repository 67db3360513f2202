"""A ranking for one item, with the evidence for each target in words."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pathemb.arrays import Array, Matrix, columns_of
from pathemb.ranking.evidence import Evidence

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


def reasons(evidence: Evidence, features: Mapping[str, Matrix], rows: Array, targets: Array) -> list[str]:
    """For each pair of a row of `features` and a target."""
    of_row = {
        row: {node_type: columns_of(matrix, [row]) for node_type, matrix in features.items()} for row in set(rows)
    }
    return ["; ".join(_reasons(evidence, of_row[row], target)) for row, target in zip(rows, targets, strict=True)]


def _reasons(evidence: Evidence, features: Mapping[str, Array], target: int) -> Iterator[str]:
    graph, item_type = evidence.graph, evidence.task.item_type
    items, linked, shared = evidence.facts(features, target)
    if linked:
        links = [relation.name for relation in graph.relations if relation.source == relation.target == item_type]
        verb = links[0].lower().replace("_", " ") if len(links) == 1 else "links to"
        verb = (
            verb if re.fullmatch(r"[a-z]+(?<!ion)(?<!ence)s( [a-z]+)?", verb) else "links to"
        )  # "citations" is no verb.
        yield f"{verb} {linked} of their {items} {_noun(str(item_type), items)}"
    for node_type, nodes in shared.items():
        if node_type == item_type:
            yield f"shares links to {len(nodes)} {_noun(node_type, len(nodes))}"
        else:
            *others, last = map(str, graph.nodes[node_type].take(nodes[:_NAMED]))
            yield f"shares the {_noun(node_type, len(nodes))} {', '.join(others)}{' and ' * bool(others)}{last}"


def _noun(node_type: str, count: int) -> str:
    return node_type.lower() + "s" * (count != 1 and not node_type.endswith("s"))
