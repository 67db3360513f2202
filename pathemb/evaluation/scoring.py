"""Scoring a model on links that it was not trained on, beside the baselines or another model."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Array, row_counts
from pathemb.errors import PathembError, checked_count
from pathemb.evaluation.exam import Exam, listed_exam, read_exam
from pathemb.evaluation.labels import evaluate_labels
from pathemb.history import Comparison
from pathemb.model import Model
from pathemb.ranking.method import VECTORS
from pathemb.ranking.ranker import Ranker
from pathemb.tasks.listed import ListedItems
from pathemb.tasks.measures import DEPTH, compared, measures, summary
from pathemb.threads import ThreadPool

MODEL = "the model"
OTHER_MODEL = "the other model"
_ITEMS_AT_ONCE = 8192
_SPARE = 20  # Places beyond the last that counts, so that false targets tied with a true one count against it.


class _Marks:
    """One system's measures for each item of an exam."""

    def __init__(self, ranker: Ranker, exam: Exam, system: str | None, ks: tuple[int, ...]) -> None:
        known: list[dict[str, Array]] = []
        every: list[dict[str, Array]] = []
        count = len(exam.unknown)
        with ThreadPool() as threads:
            for rows in np.array_split(np.arange(count), 1 + count // _ITEMS_AT_ONCE):
                part = exam.take(rows)
                scores = ranker.top(part.items, max(DEPTH, *ks) + _SPARE, threads, system=system)
                known.append(measures(scores, part.answers, ks))
                every.append(measures(scores, part.answers, ks, part.unknown))
        self.of_known_targets = _joined(known)
        self.of_all_targets = _joined(every)


def evaluate(
    model: Model,
    source: Any,
    *,
    k: int | tuple[int, ...] = (3, 10),
    vectors_only: bool = False,
    against: Model | None = None,
    **options: Any,
) -> dict[str, Any]:
    """MAP, recall, nDCG and MRR on the links of a source that the model was not trained on, as JSON.

    The links are those of the source's test files, if it has any. Otherwise they are all that the model has not seen,
    so a model that was trained with `before` can be evaluated on its own source.

    Under ``among`` are the figures among all targets and, if the source lists them, among candidates. They count the
    targets that the model knows, and ``with_unknown_targets`` counts the others as misses. ``groups`` sets the model
    beside the baselines, for new items and for known ones. ``against`` sets it beside the other model.

    Args:
        model: A model with a task.
        source: Anything that `load` takes.
        k: The cut-offs. Systems are compared by MAP at the last.
        vectors_only: Score as Cypher does, without the path evidence.
        against: Another model of the same question.
        **options: Options of `load` and of the source's adapter, where they differ from the model's.
    """
    if model.labels:
        if against or vectors_only:
            raise PathembError("--against and --vectors-only are for rankings. Evaluate each label model by itself.")
        return evaluate_labels(model.graph, model.labels, source, **options)
    ks = _cut_offs(k)
    if against is not None:
        _check_same_question(model, against)
    system = VECTORS if vectors_only else None
    exam = read_exam(model, source, options)
    marks = _Marks(model.ranker, exam, system, ks)
    facts = _facts(model.ranker, exam, marks, system, ks)
    facts["groups"] = {
        group: asdict(found) for group, found in _beside_baselines(model.ranker, exam, marks, ks).items()
    }
    if against is not None:
        other_exam = read_exam(against, source, options)
        other_marks = _Marks(against.ranker, other_exam, system, ks)
        facts["against"] = asdict(_beside_other(exam, marks, other_exam, other_marks, f"map@{ks[-1]}"))
    return facts


def score_items(
    model: Model, listed: ListedItems, seen: Array, k: int | tuple[int, ...], *, vectors_only: bool
) -> dict[str, Any]:
    """As `evaluate` without the baselines, for the listed items that the mask `seen` does not mark."""
    ks = _cut_offs(k)
    system = VECTORS if vectors_only else None
    exam = listed_exam(listed, seen)
    return _facts(model.ranker, exam, _Marks(model.ranker, exam, system, ks), system, ks)


def score_candidates(ranker: Ranker, listed: ListedItems, *, vectors_only: bool) -> pl.DataFrame:
    """The columns `item`, `target`, `label` and `score`, for each line of the target file."""
    lines = listed.candidates
    assert lines is not None and listed.pairs is not None
    with ThreadPool() as threads:
        items = listed.task.without_targets()
        scores = ranker.score(items, listed.pairs, threads, system=VECTORS if vectors_only else None)
    labels = lines["value"].cast(pl.Int64) if (lines["value"] % 1 == 0).all() else lines["value"]
    found = scores[lines["row"].to_numpy(), lines["column"].to_numpy()]
    return lines.select(item="id", target="node", label=labels, score=found)


def _cut_offs(k: int | tuple[int, ...]) -> tuple[int, ...]:
    ks = (k,) if isinstance(k, int) else tuple(k)
    checked_count(min(ks, default=0))
    return ks


def _facts(ranker: Ranker, exam: Exam, marks: _Marks, system: str | None, ks: tuple[int, ...]) -> dict[str, Any]:
    rows = np.flatnonzero(row_counts(exam.answers))
    among = {}
    if exam.candidates is not None:
        with ThreadPool() as threads:
            scores = ranker.score(exam.items, exam.candidates, threads, system=system)
        among["candidates"] = _as_json(measures(scores, exam.answers, ks))
    among["all"] = _as_json({name: values[rows] for name, values in marks.of_known_targets.items()})
    return {
        "items": len(rows),
        "trained_items_left_out": exam.trained_items,
        "skipped_features": exam.skipped_features,
        "missing_relations": list(exam.missing_relations),
        "among": among,
        "with_unknown_targets": {
            "items": len(exam.unknown),
            "unknown_targets": int(exam.unknown.sum()),
            "measures": _as_json(marks.of_all_targets),
        },
    }


def _beside_baselines(ranker: Ranker, exam: Exam, marks: _Marks, ks: tuple[int, ...]) -> dict[str, Comparison]:
    has_answers = row_counts(exam.answers) > 0
    groups = {}
    for group, every_row in (("new", exam.items.unlabelled), ("known", exam.items.labelled)):
        if len(rows := every_row[has_answers[every_row]]):
            part = exam.take(rows)
            baselines = ranker.baselines.fitting(part.items)
            values = {name: _Marks(ranker, part, name, ks).of_known_targets for name in baselines}
            values[MODEL] = {name: each[rows] for name, each in marks.of_known_targets.items()}
            groups[group] = compared(values, MODEL, baselines, f"map@{ks[-1]}", np.arange(len(rows)))
    return groups


def _check_same_question(model: Model, other: Model) -> None:
    if not isinstance(other, Model):
        raise PathembError(f"`against` is a {type(other).__name__}. Pass a model, as from pathemb.Model.load.")
    tasks = model.ranker.task, other.ranker.task
    questions = [f"{task.item_type or 'item'}-{task.target_type}" for task in tasks]
    if questions[0].lower() != questions[1].lower():
        raise PathembError(f"One model predicts {questions[0]} and the other {questions[1]}. Compare like with like.")


def _beside_other(exam: Exam, marks: _Marks, other_exam: Exam, other_marks: _Marks, measure: str) -> Comparison:
    """On the items for which both have the same links to find. A target that a model does not know is a miss."""
    found = other_exam.items.items.match(exam.items.items)
    links = row_counts(exam.answers) + exam.unknown
    other_links = row_counts(other_exam.answers) + other_exam.unknown
    rows = np.flatnonzero((found >= 0) & (links == other_links[found]))
    if not len(rows):
        raise PathembError(
            "The source has no item whose links are new to both models alike. Train both with the same --before."
        )
    values = {
        MODEL: marks.of_all_targets,
        OTHER_MODEL: {name: each[found] for name, each in other_marks.of_all_targets.items()},
    }
    return compared(values, MODEL, [OTHER_MODEL], measure, rows)


def _joined(parts: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _as_json(values: Mapping[str, Array]) -> dict[str, dict[str, float]]:
    return {name: asdict(interval) for name, interval in summary(dict(values)).items()}
