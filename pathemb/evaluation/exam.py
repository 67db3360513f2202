"""The links of a source that a model has not seen, as questions to put to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathemb.arrays import Array, Matrix, compact, keep_cells, ones_like, row_counts, row_numbers, values_at
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.io.items import KeepsTestItems, read_items
from pathemb.io.loading import load_like
from pathemb.io.registry import open_adapter
from pathemb.model import Model
from pathemb.tasks.later import as_known, later_items, preferring, with_what_is_known
from pathemb.tasks.listed import ListedItems
from pathemb.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Exam:
    """Items with links to find.

    Attributes:
        items: With the targets that the model was trained on as their known ones.
        answers: Their other targets, among the model's nodes.
        unknown: For each item, how many more links it has, where the model knows nothing of one end.
        candidates: The targets to choose among, if the source lists some.
        trained_items: How many items were left out, since the model was trained on all their links.
        skipped_features: How many links lead to features that the model has no node for.
        missing_relations: The relations of the model's features that the source lacks.
    """

    items: Task
    answers: Matrix
    unknown: Array
    candidates: Matrix | None = None
    trained_items: int = 0
    skipped_features: int = 0
    missing_relations: tuple[str, ...] = ()

    def take(self, rows: Array) -> "Exam":
        """The exam of some of the items."""
        return replace(
            self,
            items=self.items.take(rows),
            answers=compact(self.answers[rows]),
            unknown=self.unknown[rows],
            candidates=None if self.candidates is None else compact(self.candidates[rows]),
        )


def read_exam(model: Model, source: Any, options: dict[str, Any]) -> Exam:
    """From a source's test files or, if it has none, from its graph."""
    task = model.ranker.task
    adapter = None if isinstance(source, Graph) else open_adapter(source, options)
    if isinstance(adapter, KeepsTestItems) and (files := adapter.test_files(source)):
        listed = read_items(model.graph, task, *files)
        return listed_exam(listed, task.items.take(task.labelled).match(listed.task.items) >= 0)

    graph = load_like(model.graph, source, **options)
    later = later_items(graph, model.graph, task, model.settings.predict, model.settings.features)
    if model.settings.predict in later.missing:
        raise PathembError(f"The source has no {model.settings.predict}, so there is nothing to evaluate on.")
    known = as_known(later.task, task)
    links = later.task.labels
    unseen = ones_like(keep_cells(links, values_at(known.labels, links) == 0))
    # A known item is asked about as the model knows it, since its later features may follow from the answers.
    items = preferring(known, with_what_is_known(later.task, task), row_counts(known.labels) > 0)
    items = replace(items, labels=known.labels)
    # A cut-off in time leaves later nodes without edges, which the model knows no better than absent ones.
    is_described = model.question.describes(items, task)[row_numbers(unseen)]
    answers = keep_cells(unseen, is_described & np.isfinite(model.ranker.scoring.target_bias[unseen.indices]))
    unknown = later.unknown_targets + row_counts(unseen) - row_counts(answers)
    has_answers = row_counts(answers) + unknown > 0
    exam = Exam(
        items=items,
        answers=answers,
        unknown=unknown,
        trained_items=int(np.sum((row_counts(links) > 0) & ~has_answers)),
        skipped_features=later.unknown_features,
        missing_relations=later.missing,
    )
    return _checked(exam.take(np.flatnonzero(has_answers)))


def listed_exam(listed: ListedItems, is_seen: Array) -> Exam:
    """The listed items that have a true target, but for those that the model `is_seen` to have been trained on."""
    task = listed.task
    is_labelled = row_counts(task.labels) > 0
    exam = Exam(
        items=task.without_targets(),
        answers=task.labels,
        unknown=np.zeros(len(task.items), int),
        candidates=listed.pairs,
        trained_items=int(np.sum(is_labelled & is_seen)),
        skipped_features=listed.skipped_features,
    )
    return _checked(exam.take(np.flatnonzero(is_labelled & ~is_seen)))


def _checked(exam: Exam) -> Exam:
    if not exam.answers.nnz:
        raise PathembError(
            "There is nothing to evaluate on: the source has no link to a known target that the model was not trained "
            "on. Name a source with later links or a folder with test files, or train with --before."
        )
    return exam
