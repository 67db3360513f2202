"""What the graph says about pairs of an item and a target: walks along meta-paths, counts, and times."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    best_only,
    column_counts,
    compact,
    empty,
    from_cells,
    one_cell_each,
    reciprocal,
    row_counts,
    row_numbers,
    values_at,
    with_data,
)
from pathemb.kernels.walks import MEASURES, Edges, Frontier, compare
from pathemb.ranking.associations import Associations
from pathemb.ranking.overlaps import Overlaps
from pathemb.ranking.paths import Path, Schema, Step, preparation
from pathemb.ranking.similarity import Similarity
from pathemb.ranking.triangles import Triangles
from pathemb.ranking.walks import Walker, frontier_of, in_units, rows_as_edges
from pathemb.tasks.exclusions import Exclusions, own_nodes
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

BEAM = 128
_FIRST_BEAM = 256
_NOMINEES_OF_A_PATH = 64
_MOST_DEGREES = 8
_TIME_STEPS = 16  # A gap in time is counted in such parts of the span of the known links.


class Evidence:
    """A question's graph, ready to be walked. Each index is built on first use."""

    def __init__(self, question: Question, overlaps: Overlaps | None = None) -> None:
        self.question = question
        self.overlaps = overlaps
        self.schema = Schema(question)
        self.similarity = Similarity(question)
        self.associations = Associations(self.schema)
        self.triangles = Triangles(self.schema.links) if question.is_symmetric else None
        self.most_nodes = max(map(len, question.graph.nodes.values()))

    def prepare(self, paths: Sequence[Path], threads: ThreadPool) -> None:
        """Builds the indexes of these paths and of the other signals side by side, before threads share them."""
        jobs = self.overlaps.preparation() if self.overlaps else []
        threads.do([*jobs, *preparation(paths)])
        self.similarity.prepare()
        self.target_signals  # noqa: B018

    @cached_property
    def target_signals(self) -> dict[str, Array]:
        """By name, what is known of each target whatever the item."""
        question = self.question
        links = question.links
        counts = column_counts(links)
        signals = {"links": np.log1p(counts), "no link": counts == 0, "one link": counts == 1}
        if (recency := question.link_recency) is not None:
            latest = np.zeros(len(counts), np.float32)
            np.maximum.at(latest, links.indices, recency)
            signals["latest link"] = latest
            signals["recent links"] = np.log1p(np.bincount(links.indices, recency, len(counts)))
            signals["very recent links"] = np.log1p(np.bincount(links.indices, recency**3, len(counts)))
        if (times := question.graph.node_times(question.target_type)) is not None and len(question.timeline):
            signals["age"] = question.age(times)
        steps = [step for step in self.schema.steps.values() if step.start == question.target_type]
        for step in [step for step in steps if step is not self.schema.links_back][:_MOST_DEGREES]:
            signals[f"edges of {step.name}"] = np.log1p(row_counts(step.matrix))
        for each in question.graph.dense:
            if each.node_type == question.target_type and not each.is_embedding:
                signals |= {f"{each.spec} {column}": values for column, values in enumerate(each.vectors.T)}
        return {name: values.astype(np.float32) for name, values in signals.items()}

    @cached_property
    def has_links(self) -> Array:
        return row_counts(self.question.links) > 0

    @cached_property
    def link_recency(self) -> Matrix | None:
        recency = self.question.link_recency
        return None if recency is None else with_data(self.question.links, recency)


class Walks:
    """The walks from some items, for one thread. Paths that begin alike share their first steps."""

    def __init__(self, evidence: Evidence, items: Task) -> None:
        self._evidence = evidence
        self._items = items
        self._walker = Walker(evidence.most_nodes)
        self._own = own_nodes(evidence.question, items)
        self._no_nodes = empty(len(items.items), 0)
        self._own_rows = frontier_of(one_cell_each(np.arange(len(items.items)), len(items.items)))
        self._frontiers: dict[tuple[Path, bool], Frontier] = {}
        self._first_steps: dict[Step, tuple[Frontier, Edges]] = {}

    def nominees(self, paths: Sequence[Path], exclusions: Exclusions, count: int) -> Matrix:
        """For each item, the `count` targets that the paths favour most, with each path having an equal say."""
        shape = exclusions.pairs.shape
        reached = [self._walker.advance(*self._before_last(path), exclusions, _NOMINEES_OF_A_PATH) for path in paths]
        if not reached:
            return empty(*shape)
        # Each pair of a path and an item is a ballot, whose votes are scaled to unit length.
        sizes = np.concatenate([np.diff(each.indptr) for each in reached])
        ballots = np.repeat(np.arange(len(sizes)), sizes)
        squares = np.concatenate([each.overlaps.astype(np.float64) * each.chances for each in reached])
        votes = np.sqrt(squares * reciprocal(np.bincount(ballots, squares))[ballots])
        targets = np.concatenate([each.nodes for each in reached])
        return best_only(from_cells(ballots % shape[0], targets, votes, shape), count)

    def measure(self, paths: Sequence[Path | None], pairs: Matrix, is_listed: Array, out: Array) -> None:
        """Fills the first columns of `out` with each path's measures, for each stored cell of `pairs`."""
        for number, path in enumerate(paths):
            if path is not None:
                self._walker.arrive(*self._before_last(path), pairs, out, number * len(MEASURES))
        compare(pairs.indptr, is_listed, len(paths), np.empty(out.shape[1], np.float32), out)

    def other_signals(self, pairs: Matrix, is_listed: Array) -> dict[str, Array]:
        """By name, the signals of each stored cell of `pairs` beside the measures of the paths."""
        question = self._evidence.question
        rows = row_numbers(pairs)
        signals = {name: values[pairs.indices] for name, values in self._evidence.target_signals.items()}
        known = row_counts(self._items.labels)
        signals["known targets"] = np.log1p(known)[rows]
        signals["new item"] = (known == 0)[rows]
        strongest = self._evidence.associations.strongest(self._items.labels, pairs, self._walker)
        signals["strongest rule"] = np.sqrt(strongest)
        if triangles := self._evidence.triangles:
            links = self._evidence.schema.links
            activities = self._walker.bring(*self._before_last((links, links)), pairs, "activity")
            signals |= triangles.signals(pairs, is_listed, activities)
        times = question.graph.node_times(question.target_type)
        if times is not None and question.is_within_type and len(question.timeline):
            own_times = np.full(len(known), np.nan) if self._items.times is None else self._items.times
            own_times = np.nan_to_num(own_times, nan=question.timeline[-1])
            gaps = np.nan_to_num(own_times[rows] - times[pairs.indices], nan=np.ptp(question.timeline) / 2)
            gaps *= _TIME_STEPS / (np.ptp(question.timeline) or 1)
            signals["time between"] = np.arcsinh(gaps)
            signals["same time"] = gaps == 0
        if overlaps := self._evidence.overlaps:
            with ThreadPool(1) as thread:
                found = overlaps.direct(self._items.features, pairs, thread)
            signals |= dict(zip((f"tf-idf {name}" for name in found.names), found.values.T, strict=True))
        return signals | self._evidence.similarity.signals(self._items, self._own, pairs)

    def stops(self, path: Path, row: int, target: int) -> list[Array]:
        """After each step but the last, the nodes that walks from an item to a target pass, the strongest first."""
        stops = [np.array([target], np.int32)]
        for length in range(len(path) - 1, 0, -1):
            frontier = self.frontier(path[:length], path[length])
            own = slice(frontier.indptr[row], frontier.indptr[row + 1])
            nodes = frontier.nodes[own][np.argsort(-frontier.overlaps[own], kind="stable")]
            stops.insert(0, self._walker.leading(nodes, path[length].edges, stops[0]))
        return stops[:-1]

    def frontier(self, path: Path, following: Step) -> Frontier:
        """Where the walks along a path have come, on their way to the `following` step."""
        evidence = self._evidence
        needs_links = following is evidence.schema.links
        if (path, needs_links) not in self._frontiers:
            # A walk does not pass through its own item, and keeps no place for a node that leads nowhere.
            own = self._own if path[-1].end == evidence.question.item_type else self._no_nodes
            exclusions = Exclusions(own, evidence.has_links if needs_links else None)
            beam = _FIRST_BEAM if len(path) == 1 else BEAM
            self._frontiers[path, needs_links] = self._walker.advance(*self._before_last(path), exclusions, beam)
        return self._frontiers[path, needs_links]

    def _before_last(self, path: Path) -> tuple[Frontier, Edges]:
        last = path[-1]
        if len(path) > 1:
            return self.frontier(path[:-1], last), last.edges
        if last not in self._first_steps:
            self._first_steps[last] = self._first_step(last)
        return self._first_steps[last]

    def _first_step(self, step: Step) -> tuple[Frontier, Edges]:
        """Features and known targets are the items' own rows, since an item need not be in the graph."""
        if step.source == "graph":
            return frontier_of(self._own), step.edges
        recency = None
        if step.source == "features":
            rows = self._items.features.get(step.end, self._no_nodes)
        else:
            rows = self._items.labels
            if (stored := self._evidence.link_recency) is not None:
                recency = values_at(compact(self._own @ stored), rows)
                recency[recency == 0] = 1  # A target that came with the question is as recent as can be.
        edges = rows_as_edges(
            in_units(rows, step.unit), recency, step.entering, follows_latest=step.question.follows_latest
        )
        return self._own_rows, edges
