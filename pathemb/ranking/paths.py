"""The meta-paths from an item to a target that a schema offers as evidence.

A path starts at something that is known about the item: its features, its known targets, or its other edges in the
graph. It goes on along any relation, and along the predicted links, for up to four steps.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from pathemb.arrays import Array, Matrix, compact, with_data
from pathemb.graph.metapath import Hops, pattern, reverse
from pathemb.kernels.walks import Edges
from pathemb.ranking.walks import Weights, damped_edges, end_damping, in_units, mean_weight
from pathemb.tasks.question import Question
from pathemb.tasks.restating import Restatement, both_ways, is_mirrored, largest_hops
from pathemb.threads import Job, cached

PathName: TypeAlias = tuple[str, ...]

FANOUT = 512
_LONGEST = 4
_MOST_PATHS = 48
_MOST_FROM_ONE_START = 10
_MOST_TRIED = 2000
_CROWDED = 100  # A long path says little once it has passed a type whose nodes have so many edges on average.


@dataclass(frozen=True, eq=False)
class Step:
    """A matrix from the nodes of one type to those of another.

    Attributes:
        name: Its pattern, by which a saved blend refers to it.
        hops: What it stands for: one hop, or the whole of the predicted path.
        source: As a first step, where an item's row comes from.
        is_reversed: Whether it leads back along the known links.
    """

    name: str
    hops: Hops
    source: Literal["features", "known targets", "graph"]
    question: Question
    is_reversed: bool = False

    @cached
    def start(self) -> str:
        return self.hops[0].start

    @cached
    def end(self) -> str:
        return self.hops[-1].end

    @cached
    def matrix(self) -> Matrix:
        if self.source == "features":
            return self.question.feature_matrices()[self.end]
        if self.source == "known targets":
            return self.question.links
        is_plain_hop = len(self.hops) == 1 and not self.hops[0].either_way
        return compact(self.question.links.T) if self.is_reversed and not is_plain_hop else self.hops[0].matrix

    @cached
    def recency(self) -> Array | None:
        """From 1 for the latest edges towards 0 for the oldest, or None if they have no order."""
        if self.source == "features":
            return None
        if self.source == "graph" and not self.is_reversed:
            return self.question.recency(self.hops[0], self.matrix)
        recency = self.question.link_recency
        if recency is None or not self.is_reversed:
            return recency
        return np.asarray(with_data(self.question.links, recency).T.tocsr().data)

    @cached
    def unit(self) -> np.float32:
        return mean_weight(self.matrix)

    @cached
    def weights(self) -> Weights:
        return in_units(self.matrix, self.unit)

    @cached
    def entering(self) -> Array:
        """The damping at each end node. A first step from an item's own row needs no more than this."""
        return end_damping(self.weights)

    @cached
    def edges(self) -> Edges:
        follows_latest = self.question.follows_latest
        return damped_edges(self.weights, self.recency, self.entering, FANOUT, follows_latest=follows_latest)


Path: TypeAlias = tuple[Step, ...]


def name_of(path: Path) -> PathName:
    return tuple(step.name for step in path)


def preparation(paths: Sequence[Path]) -> list[Job]:
    """Jobs that build what is still missing to walk these paths, the longest first."""
    steps = list(dict.fromkeys(step for path in paths for step in path))
    steps.sort(key=lambda step: (step.source == "features", -len(step.hops[0].relation), not step.hops[0].backwards))
    needed = [(step, "entering" if step.source == "features" else "edges") for step in steps]
    return [partial(getattr, step, name) for step, name in needed if name not in vars(step)]


class Schema:
    """The steps that a question's graph offers. `starts` are the first ones, and `links` leads along known links."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.links = Step(pattern(question.path), question.path, "known targets", question)
        self.links_back = self.links
        if not question.is_symmetric:
            back = reverse(question.path)
            self.links_back = Step(f"back along {self.links.name}", back, "graph", question, is_reversed=True)
        predicted = question.path[0].relation if len(question.path) == 1 else None
        featured = [hop for feature in question.features[:_MOST_PATHS] for hop in both_ways(feature.relation)]
        on_path = [hop for each in question.path for hop in both_ways(each.relation)]
        hops = dict.fromkeys(hop for hop in (*featured, *on_path, *largest_hops(question.graph)))
        steps = [self.links, self.links_back]
        steps += [Step(str(hop), (hop,), "graph", question) for hop in hops if hop.relation is not predicted]
        self.steps = {step.name: step for step in steps}

        starts = []
        for node_type in dict.fromkeys(hop.end for hop in question.features):
            own = tuple(hop for hop in question.features if hop.end == node_type)
            starts.append(Step(" or ".join(map(str, own)), own[:1], "features", question))
        features = {str(hop) for hop in question.features}
        starts += [
            step for step in self.steps.values() if step.start == question.item_type and step.name not in features
        ]
        self.starts = {step.name: step for step in starts}

    def find(self, name: PathName) -> Path | None:
        """The path of that name, if the graph still has its steps."""
        first, *others = name
        if first not in self.starts or any(other not in self.steps for other in others):
            return None
        return self.starts[first], *(self.steps[other] for other in others)

    def paths(self, restated: Sequence[Restatement] = ()) -> list[Path]:
        """A bounded number of paths, the shortest first, with some from each start."""
        copies = {each.relation for each in restated if not each.adds_edges}
        giveaways = {each.relation for each in restated}

        def is_useful(step: Step) -> bool:
            relation = step.hops[0].relation
            is_mirror = (step.is_reversed or step.hops[0].backwards) and is_mirrored(relation)
            return step is self.links or not (relation in copies or is_mirror or not len(relation))

        steps = [step for step in self.steps.values() if is_useful(step)]
        found: list[Path] = []
        for start in filter(is_useful, self.starts.values()):
            paths = self._from(start, steps)
            paths = (
                path
                for path in paths
                if len(path) > 1 or not (start is self.links or start.hops[0].relation in giveaways)
            )
            found += islice(paths, _MOST_FROM_ONE_START)
        return sorted(found, key=len)[:_MOST_PATHS]

    def _from(self, start: Step, steps: Sequence[Step]) -> Iterator[Path]:
        begun: list[Path] = [(start,)]
        for length in range(1, _LONGEST + 1):
            arrived = [path for path in begun if path[-1].end == self.question.target_type]
            # A path that mixes relations says more than one that goes to and fro along the same one.
            yield from sorted(arrived, key=lambda path: -len({step.hops[0].relation for step in path}))
            if length == _LONGEST:
                return
            longer = ((*path, step) for path in begun for step in steps if step.start == path[-1].end)
            begun = list(islice(filter(self._is_promising, longer), _MOST_TRIED))

    def _is_promising(self, path: Path) -> bool:
        predicted = self.question.path
        if len(predicted) > 1 and tuple(step.hops for step in path[-len(predicted) :]) == tuple(
            (hop,) for hop in predicted
        ):
            return False  # The step along the known links stands for that.
        graph = self.question.graph
        if sum(step.end in graph.derived for step in path[:-1]) > 1:
            return False
        crowded = (len(step.hops[0].relation) > _CROWDED * len(graph.nodes[step.end]) for step in path[:-1])
        return len(path) < _LONGEST or not any(crowded)
