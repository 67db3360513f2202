"""Scores for pairs of an item and a target.

Items go through in batches, side by side. Each item gets a shortlist, and its scores are set against that list. Any
other pairs, such as those that a user's filters call for, are scored beside it without changing it. So a pair has the
same score however it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import sparse

from pathemb.arrays import (
    Array,
    Matrix,
    best_only,
    compact,
    empty,
    keep_cells,
    one_cell_each,
    ones_like,
    row_counts,
    row_numbers,
    unit_rows,
    values_at,
    with_data,
)
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.ranking.baselines import BASELINES, Baselines, BaselineScorer
from pathemb.ranking.calibration import chances
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.explain import reasons
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.linear_blend import LinearBlend, LinearScorer
from pathemb.ranking.method import BLENDED, VECTORS, Method
from pathemb.ranking.mixture import Mixture, forecasts_groups
from pathemb.ranking.overlaps import Overlaps
from pathemb.ranking.paths import Path
from pathemb.ranking.queries import QueryEncoder, Scoring
from pathemb.ranking.scorers import BlendScorer, Scorer, SignalFinder, VectorScorer, WithColdTargets
from pathemb.settings import ResolvedSettings
from pathemb.tasks.building import question_of
from pathemb.tasks.exclusions import Filters
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

Result = TypeVar("Result")

SHORTLIST = 120
USUAL = Filters()
_MOST_IN_BATCH = 256
_LEAST_IN_BATCH = 32
_PAIRS_AT_ONCE = 100_000


def in_batches(count: int, job: Callable[[Array, ThreadPool], Result], threads: ThreadPool, most: int) -> list[Result]:
    """Cuts `count` items into batches of at `most` so many. Calls `job` with each one's rows and its threads."""
    size = min(max(-(-count // threads.size), _LEAST_IN_BATCH), most)
    batches = np.array_split(np.arange(count), max(-(-count // size), 1))
    if len(batches) == 1:
        return [job(batches[0], threads)]

    def run(rows: Array) -> Result:
        with ThreadPool(1) as own_thread:
            return job(rows, own_thread)

    return threads.map(run, batches)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    """The rows of each part, one part after another."""
    return compact(sparse.vstack(parts)) if len(parts) > 1 else parts[0]


def with_added(listed: Matrix, added: Matrix) -> tuple[Matrix, Array]:
    """The cells of both, and a mask of those that are `listed`."""
    pairs = compact(ones_like(listed) + 2 * ones_like(added))
    pairs.sort_indices()
    return pairs, pairs.data != 2


@dataclass(frozen=True, eq=False)
class Ranker:
    """A task's targets, with the vectors and the evidence that score them. Without a `method`, vectors alone do.

    `built` is the task's question, if that is at hand.
    """

    graph: Graph
    task: Task
    settings: ResolvedSettings
    table: Array
    scoring: Scoring
    method: Method | LinearBlend | None = None
    built: Question | None = None

    @cached_property
    def question(self) -> Question:
        return self.built or question_of(self.graph, self.task, self.settings.predict, self.settings.features)

    @cached_property
    def encoder(self) -> QueryEncoder:
        return QueryEncoder(self.table, Layout(self.graph), self.scoring)

    @cached_property
    def index(self) -> ExactIndex:
        targets = self.table[self.encoder.layout[self.task.target_type]]
        return ExactIndex(targets, self.scoring.target_scale, self.scoring.target_bias)

    @cached_property
    def evidence(self) -> Evidence:
        has_profiles = self.task.features and not self.question.is_within_type
        question = replace(self.question, follows_latest=True) if self.blends_by_mixture else self.question
        return Evidence(question, self._overlaps if has_profiles else None)

    @property
    def blends_by_mixture(self) -> bool:
        """Whether its blend is a `Mixture`, or would be one if it were fitted now."""
        if isinstance(self.method, Method) and self.method.blend:
            return isinstance(self.method.blend, Mixture)
        return forecasts_groups(self.question)

    @cached_property
    def baselines(self) -> Baselines:
        return Baselines(self.question)

    def item_vectors(self, nodes: Array, threads: ThreadPool) -> Array:
        """For some nodes of the items' type. A row only says what a link to the item means, so its query is added."""
        item_type = str(self.task.item_type)
        rows = self.table[self.encoder.layout[item_type]]
        has_item = self._item_of_node[nodes] >= 0
        items = self.task.take(self._item_of_node[nodes[has_item]])
        features = dict(items.features)
        if item_type in features:
            features[item_type] = compact(features[item_type] + one_cell_each(nodes[has_item], len(rows)))
        vectors = np.zeros((len(nodes), rows.shape[1]), np.float32)
        vectors[has_item] = self.encoder.encode(replace(items, features=features), threads)
        is_bare = ~vectors.any(axis=1)
        vectors[is_bare] = rows[nodes[is_bare]]
        return unit_rows(vectors)

    def top(
        self, items: Task, k: int, threads: ThreadPool, *, system: str | None = None, filters: Filters = USUAL
    ) -> Matrix:
        """The scores of each item's k best targets. An item of which nothing usable is known has none.

        Args:
            system: VECTORS or a baseline, to have its plain scores in place of the model's own.
        """

        def rank(some: Task, _: Array, scorer: Scorer, calibration: Array | None) -> Matrix:
            exclusions = filters.exclusions(self.question, some)
            if calibration is None and not isinstance(scorer, LinearScorer):
                pairs = scorer.shortlist(exclusions, k)
                return best_only(self._scores(some, scorer, None, pairs, empty(*pairs.shape)), k)
            listed = scorer.shortlist(USUAL.exclusions(self.question, some), SHORTLIST)
            needs_more = k > SHORTLIST or not filters.are_usual
            added = scorer.shortlist(exclusions, max(k, SHORTLIST)) if needs_more else empty(*listed.shape)
            scores = self._scores(some, scorer, calibration, listed, added)
            return best_only(keep_cells(scores, exclusions.permits(scores)), k)

        return self._by_system(items, system, rank, threads, k)

    def score(self, items: Task, pairs: Matrix, threads: ThreadPool, *, system: str | None = None) -> Matrix:
        """The score of each stored cell of `pairs`: -inf where the target or all about the item is unknown."""

        def rank(some: Task, rows: Array, scorer: Scorer, calibration: Array | None) -> Matrix:
            wanted = compact(pairs[rows])
            is_plain = calibration is None and not isinstance(scorer, LinearScorer)
            listed = scorer.shortlist(USUAL.exclusions(self.question, some), 1 if is_plain else SHORTLIST)
            return with_data(wanted, values_at(self._scores(some, scorer, calibration, listed, wanted), wanted))

        return self._by_system(items, system, rank, threads, pairs.nnz // max(pairs.shape[0], 1))

    def explain(self, items: Task, rows: Array, targets: Array, threads: ThreadPool) -> list[str]:
        """The evidence in words, for each pair of a row of `items` and a target."""
        return reasons(self.evidence, self._explaining_paths, items, rows, targets, threads)

    def vector_scorer(self, items: Task, threads: ThreadPool) -> VectorScorer:
        return VectorScorer(self.index, self.encoder.encode(items, threads), threads)

    def _scorer(self, system: str, items: Task, threads: ThreadPool) -> Scorer:
        if system in BASELINES:
            return BaselineScorer(self.baselines, system, items)
        vectors = self.vector_scorer(items, threads)
        if system == VECTORS:
            return vectors
        if isinstance(self.method, LinearBlend):
            return LinearScorer(vectors, self._overlaps, self.encoder.usable(items.features), self.method, threads)
        assert self.method and self.method.blend
        return BlendScorer(SignalFinder(vectors, self.evidence, self._blend_paths, items), self.method.blend)

    def _scores(self, items: Task, scorer: Scorer, calibration: Array | None, listed: Matrix, added: Matrix) -> Matrix:
        pairs, is_listed = with_added(listed, added)
        can_be_scored = np.isfinite(self.scoring.target_bias[pairs.indices])
        can_be_scored &= (row_counts(listed) > 0)[row_numbers(pairs)]
        logits = with_data(pairs, np.where(can_be_scored, scorer.logits(pairs, is_listed), -np.inf))
        if calibration is None:
            return logits
        return with_data(pairs, chances(logits, is_listed, row_counts(items.labels), calibration))

    def _by_system(
        self,
        items: Task,
        system: str | None,
        rank: Callable[[Task, Array, Scorer, Array | None], Matrix],
        threads: ThreadPool,
        pairs_each: int,
    ) -> Matrix:
        """Ranks new items and known ones, each by the system that was chosen for them."""

        def ranked(rows: Array, system: str, calibration: Array | None) -> Matrix:
            def batch(places: Array, threads: ThreadPool) -> Matrix:
                some = items.take(rows[places])
                scorer = self._scorer(system, some, threads)
                if system in BASELINES and calibration is not None and self._is_cold.any():
                    scorer = WithColdTargets(scorer, self.vector_scorer(some, threads), self._is_cold)
                return rank(some, rows[places], scorer, calibration)

            self._prepare(system, threads)
            most = min(max(_PAIRS_AT_ONCE // (pairs_each + 1), 1), _MOST_IN_BATCH)
            return stacked(in_batches(len(rows), batch, threads, most))

        if not len(items.items):
            return empty(*items.labels.shape)
        if system or not isinstance(self.method, Method):
            return ranked(np.arange(len(items.items)), system or (BLENDED if self.method else VECTORS), None)
        groups = [(items.unlabelled, self.method.for_new), (items.labelled, self.method.for_known)]
        parts = [ranked(rows, choice.system, choice.calibration) for rows, choice in groups if len(rows)]
        order = np.argsort(np.concatenate([items.unlabelled, items.labelled]))
        return compact(stacked(parts)[order]) if len(parts) > 1 else parts[0]

    def _prepare(self, system: str, threads: ThreadPool) -> None:
        """Builds what the batches will share, so that they do not each build it."""
        self.question.looks_back  # noqa: B018
        if system in BASELINES:
            self.baselines.count(system, threads)
        elif system == BLENDED and isinstance(self.method, Method):
            self.evidence.prepare([path for path in self._blend_paths if path is not None], threads)

    @cached_property
    def _item_of_node(self) -> Array:
        return self.task.items.find(self.graph.nodes[str(self.task.item_type)])

    @cached_property
    def _blend_paths(self) -> list[Path | None]:
        blend = self.method.blend if isinstance(self.method, Method) else None
        return [self.evidence.schema.find(name) for name in blend.paths] if blend else []

    @cached_property
    def _is_cold(self) -> Array:
        """Marks the targets that can be ranked, and have no links."""
        return np.asarray(self.index.is_findable & (self.baselines.counts == 0))

    @cached_property
    def _explaining_paths(self) -> list[Path]:
        return [path for path in self._blend_paths if path is not None] or self.evidence.schema.paths()

    @cached_property
    def _overlaps(self) -> Overlaps:
        return Overlaps(self.graph, self.task)
