"""A ranking for one item, with the evidence for each target in words.

A reason describes walks that really join the pair. The nodes on them are found by going back from the target through
the frontiers of the item's walks, so a number in a reason is never too high.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, compact, from_cells, row_numbers
from pathemb.kernels.walks import MEASURES
from pathemb.ranking.evidence import Evidence, Walks
from pathemb.ranking.paths import Path, Step, preparation
from pathemb.ranking.wording import sentence
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

_MOST_REASONS = 2
_LONGEST_PLAIN = 3  # A longer path is a reason only if there is no other.
_ITEMS_AT_ONCE = 256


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


def reasons(
    evidence: Evidence, paths: Sequence[Path], items: Task, rows: Array, targets: Array, threads: ThreadPool
) -> list[str]:
    """For each pair of a row of `items` and a target, its shortest and strongest paths. No pair may come twice."""
    hidden = evidence.question.graph.anchor_types
    paths = [path for path in paths if not any(step.end in hidden for step in path)]
    threads.do(preparation([path for path in paths if len(path) <= _LONGEST_PLAIN]))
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
    chosen = _strongest(walks, [path for path in paths if len(path) <= _LONGEST_PLAIN], pairs, _MOST_REASONS)
    if not all(chosen):
        others = _strongest(walks, [path for path in paths if len(path) > _LONGEST_PLAIN], pairs, 1)
        chosen = [plain or other for plain, other in zip(chosen, others, strict=True)]
    return [
        "; ".join(sentence(path, walks.stops(path, row, target)) for path in own)
        for row, target, own in zip(row_numbers(pairs).tolist(), pairs.indices.tolist(), chosen, strict=True)
    ]


def _strongest(walks: Walks, paths: Sequence[Path], pairs: Matrix, most: int) -> list[list[Path]]:
    """For each pair, the shortest and strongest of the paths that join it, no two with the same first step."""
    measures = np.zeros((pairs.nnz, len(paths) * len(MEASURES)), np.float32)
    walks.measure(paths, pairs, np.ones(pairs.nnz, bool), measures)
    chosen = []
    for own in measures[:, MEASURES.index("absolute chance") :: len(MEASURES)]:
        best: dict[Step, Path] = {}
        for number in sorted(np.flatnonzero(own).tolist(), key=lambda number: (len(paths[number]), -own[number])):
            best.setdefault(paths[number][0], paths[number])
        chosen.append(list(best.values())[:most])
    return chosen
