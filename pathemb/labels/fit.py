"""Learning a property from the nodes that have it.

Every view scores the labelled nodes with their own labels hidden, a fold at a time. Those scores show how far each view
can be trusted, and a stack is fitted to them. Then every view learns from all the labels, and the stack weighs its
scores of the other nodes into chances.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from pathemb.arrays import Array, reciprocal
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.labels.folds import deal_folds, final_scores, held_out_scores
from pathemb.labels.known import KnownLabels
from pathemb.labels.measures import Assessment, assess, best_threshold, decide, majority_baseline, quality
from pathemb.labels.model import LabelModel
from pathemb.labels.paths import choose_paths, named_paths
from pathemb.labels.reasons import NO_WITNESS, StrongestViews, find_witnesses, source_of
from pathemb.labels.scorers import scorer_for
from pathemb.labels.stacking import Stack, cross_validated_chances, fit_stack
from pathemb.labels.views import View, build_views
from pathemb.threads import ThreadPool

Report = Callable[[str, int, int], None]  # Takes a stage's name, how much of it is done, and how much there is.
Result = TypeVar("Result")

_PRIOR_NODES = 10
_MOST_KEPT_BYTES = 2**29  # Of weights that are kept for finding reasons. Larger ones are learned again.


def fit_labels(
    graph: Graph,
    known: KnownLabels,
    threads: ThreadPool,
    *,
    paths: Sequence[str] | None = None,
    seed: int = 0,
    validate: bool = True,
    report: Report | None = None,
) -> LabelModel:
    """Learn a property, and predict it for the nodes that lack it.

    Args:
        graph: The graph.
        known: The labels that some of its nodes have.
        threads: The threads to work on. Their number does not change the result.
        paths: The meta-paths to draw on. By default they are chosen.
        seed: Decides the folds and the random projections.
        validate: Whether to measure the model, and its baselines, by cross-validation.
        report: Is told of progress.
    """
    random = np.random.default_rng(seed)
    folds = deal_folds(known, random)
    views = _views(graph.uncached(), known, paths, folds.count * len(known.labels), random)
    work = _Work(views, known, seed, threads, report)

    truth = known.truth[folds.held_out]
    scores = np.empty((len(truth), len(views), len(known.labels)), np.float32)
    for number, found in work.each("Scoring paths", lambda view: held_out_scores(work.scorer(view), known, folds)):
        scores[:, number] = found
    stack = fit_stack(scores, truth, known.several)
    threshold = best_threshold(stack.chances(stack.log_odds(scores))) if known.several else None
    validation = _validate(views, known, scores, truth, threshold, threads) if validate else None

    chances, strongest = work.chances(stack)
    _fall_back_on_shares(chances, views, known)
    predicted = decide(chances, threshold)
    predicted[known.nodes] = False
    chances[known.nodes] = known.truth
    nodes, labels = np.nonzero(predicted)
    sources = strongest[nodes, labels]
    shares = _shares(stack, scores)
    return LabelModel(
        known=known,
        chances=chances,
        threshold=threshold,
        sources=tuple(source_of(graph, known.node_type, *pair) for pair in zip(views, shares, strict=True)),
        predicted_nodes=nodes.astype(np.int32),
        predicted_labels=labels.astype(np.int32),
        reason_sources=sources,
        reason_witnesses=work.witnesses(stack, nodes, labels, sources),
        validation=validation,
    )


def _views(
    graph: Graph, known: KnownLabels, patterns: Sequence[str] | None, columns: int, random: np.random.Generator
) -> list[View]:
    paths = choose_paths(graph, known, columns) if patterns is None else named_paths(graph, known.node_type, patterns)
    views = build_views(graph, known.node_type, paths, random)
    if not views:
        raise PathembError(
            f"The {known.node_type} nodes with and without {known.spec} have no links or features in common to learn "
            "from. Add a relation, or name other properties with --text, --category, --number or --vector."
        )
    return views


class _Work:
    """The steps that go through every view."""

    def __init__(
        self, views: list[View], known: KnownLabels, seed: int, threads: ThreadPool, report: Report | None
    ) -> None:
        self._views = views
        self._known = known
        self._threads = threads
        self._report = report
        self._end_scores: dict[int, Array] = {}
        self._scorers = dict(self.each("Pooling", lambda view: scorer_for(views[view], known.nodes, seed)))
        self.scorer = self._scorers.__getitem__

    def each(
        self, stage: str, job: Callable[[int], Result], numbers: Sequence[int] | None = None
    ) -> Iterator[tuple[int, Result]]:
        """The job's result for each view's number, in order. Only one result for each thread is held at a time."""
        numbers = range(len(self._views)) if numbers is None else numbers
        for start in range(0, len(numbers), self._threads.size):
            batch = numbers[start : start + self._threads.size]
            yield from zip(batch, self._threads.map(job, batch), strict=True)
            if self._report:
                self._report(stage, start + len(batch), len(numbers))

    def chances(self, stack: Stack) -> tuple[Array, Array]:
        """For every node and label, the chance, and the number of the view that spoke most for it."""

        def contribution(view: int) -> Array:
            scores = final_scores(self.scorer(view), self._known)
            if scores.ends.nbytes * len(self._views) <= _MOST_KEPT_BYTES:
                self._end_scores[view] = scores.ends
            return stack.contribution(view, scores.nodes)

        log_odds = np.tile(stack.bias, (len(self._views[0].reach), 1))
        strongest = StrongestViews(log_odds.shape)
        for view, added in self.each("Classifying", contribution):
            log_odds += added
            strongest.offer(view, self._views[view], added)
        return stack.chances(log_odds), strongest.views

    def witnesses(self, stack: Stack, nodes: Array, labels: Array, sources: Array) -> Array:
        """For each prediction, a node at the end of the view that is its source."""

        def find(view: int) -> Array:
            ends = self._end_scores.get(view)
            if ends is None:
                ends = final_scores(self.scorer(view), self._known).ends
            end_scores = stack.contribution(view, ends)
            return find_witnesses(self._views[view], end_scores, nodes[sources == view], labels[sources == view])

        named = [view for view in np.unique(sources[sources >= 0]) if self._views[view].subject != "values"]
        witnesses = np.full(len(nodes), NO_WITNESS, np.int32)
        for view, found in self.each("Finding reasons", find, named):
            witnesses[sources == view] = found
        return witnesses


def _validate(
    views: list[View], known: KnownLabels, scores: Array, truth: Array, threshold: float | None, threads: ThreadPool
) -> Assessment:
    baselines = []
    own = [view.is_own for view in views]
    if any(own):
        own_chances = cross_validated_chances(scores[:, own], truth, known.several, threads)
        baselines.append(quality("Own features", decide(own_chances, threshold), truth))
    baselines.append(majority_baseline(known.truth.mean(axis=0), threshold, truth))
    chances = cross_validated_chances(scores, truth, known.several, threads)
    return assess(known.labels, chances, decide(chances, threshold), truth, baselines)


def _fall_back_on_shares(chances: Array, views: list[View], known: KnownLabels) -> None:
    """A node that sees nothing at all gets each label's share among the labelled nodes that are like it in that.

    Such nodes may be few or none, so all the labelled nodes together count as a few more of them.
    """
    sees_nothing = ~reduce(np.logical_or, (view.reach for view in views))
    alike = known.truth[sees_nothing[known.nodes]]
    chances[sees_nothing] = (alike.sum(axis=0) + _PRIOR_NODES * known.truth.mean(axis=0)) / (len(alike) + _PRIOR_NODES)


def _shares(stack: Stack, scores: Array) -> list[float]:
    sizes = np.array([np.abs(stack.contribution(view, scores[:, view])).mean() for view in range(scores.shape[1])])
    return list((sizes * reciprocal(sizes.sum(keepdims=True))).tolist())
