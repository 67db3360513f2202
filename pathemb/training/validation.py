"""Training without the held-out links, and scoring the result on them beside the baselines."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, best_first, columns_of, compact, row_counts, values_at
from pathemb.history import Comparison, Example, Guess, Validation
from pathemb.machine import release_memory
from pathemb.ranking.answers import shown
from pathemb.ranking.baselines import BASELINES
from pathemb.ranking.calibration import fit_calibration
from pathemb.ranking.method import BLENDED, VECTORS, Choice, Method
from pathemb.ranking.ranker import SHORTLIST, Ranker
from pathemb.ranking.trend import TREND_WEIGHTS, has_trend, with_trend
from pathemb.settings import ResolvedSettings
from pathemb.tasks.building import question_of
from pathemb.tasks.measures import DEPTH, compared, measures, rank_gain
from pathemb.tasks.split import LEAST_ASKED, Split
from pathemb.threads import ThreadPool
from pathemb.training.blending import fit_blend
from pathemb.training.catching_up import Learned
from pathemb.training.checkpoint import Checkpoint
from pathemb.training.defaults import most_passes
from pathemb.training.objectives.choice import MakeObjectives, objectives_for
from pathemb.training.trainer import Progress, Reporter, Trainer

_LEAST_BETWEEN_CHECKS = 4  # In passes. Later checks lie further apart, since the gains grow smaller.
_MOST_CHECKED = 1000
_PATIENCE = 2  # Checks without a gain, before training stops.
_EXAMPLES = 3
_CUT_OFF = 10
_MEASURE = f"map@{_CUT_OFF}"


class Trial:
    """A trainer on what a split leaves, whose vectors can be scored on what it holds out."""

    def __init__(
        self, split: Split, settings: ResolvedSettings, threads: ThreadPool, make: MakeObjectives = objectives_for
    ) -> None:
        objectives = make(split.graph, split.task, settings)
        assert objectives.ranking
        self._split = split
        self._ranking = objectives.ranking
        self._question = question_of(split.graph, split.task, settings.predict, settings.features)
        self._trend_weight = 0.0
        self.trainer = Trainer(objectives.every, settings, threads)
        self.trainer.initialise()

    def ranker(self) -> Ranker:
        trainer = self.trainer
        placed = self._ranking.place_cold_targets(trainer.table, trainer.trained, trainer.threads)
        scoring = with_trend(self._ranking.scoring(trainer.table, placed), self._question, self._trend_weight)
        return Ranker(
            self._split.graph, self._split.task, trainer.settings, trainer.table, scoring, built=self._question
        )

    def gains(self, most: int | None = None) -> Array:
        """The rank gain of each item that chooses, or of at `most` so many, by the vectors as they are now."""
        rows = choosing_rows(self._split)
        if most and len(rows) > most:
            rows = rows[np.arange(most) * len(rows) // most]
        scores = self.ranker().top(self._split.asked.take(rows), DEPTH + 1, self.trainer.threads)
        return rank_gain(scores, compact(self._split.answers[rows]))

    def choose_trend(self) -> None:
        """From now on, the ranker favours recent links as much as serves the held-out items best."""
        settings = self.trainer.settings
        if not (settings.objective == "default" and settings.recency and has_trend(self._question)):
            return
        gains = {}
        for weight in TREND_WEIGHTS:
            self._trend_weight = weight
            gains[weight] = self.gains(_MOST_CHECKED).mean()
        self._trend_weight = max(gains, key=gains.__getitem__)


def choosing_rows(split: Split) -> Array:
    """The asked items that choose the paths and the number of passes: each item once."""
    return np.unique(split.asked.items.unique().find(split.asked.items), return_index=True)[1]


class _EarlyStopping:
    """Checks the held-out items every few passes, and says when they have stopped gaining."""

    def __init__(self, trial: Trial, checks: list[float]) -> None:
        self._trial = trial
        self._checks = checks

    @property
    def passes_done(self) -> int:
        trainer = self._trial.trainer
        return trainer.settings.passes * trainer.record.chunk // trainer.chunk_count

    def should_stop(self) -> bool:
        checks = self._checks
        if self.passes_done >= _passes_at_check(len(checks)):
            checks.append(float(self._trial.gains(_MOST_CHECKED).mean()))
        return bool(checks) and len(checks) - int(np.argmax(checks)) > _PATIENCE


def _passes_at_check(number: int) -> int:
    """4, 8, 12, 18, 27, 40 and so on."""
    passes = 0
    for _ in range(number + 1):
        passes += max(passes // 2, _LEAST_BETWEEN_CHECKS)
    return passes


def validate(
    split: Split,
    settings: ResolvedSettings,
    fixed_passes: int | None,
    checkpoint: Checkpoint,
    threads: ThreadPool,
    report: Reporter,
    make: MakeObjectives = objectives_for,
) -> tuple[Validation, Method | None, Learned]:
    """The figures on the held-out links; what did best there, if the settings allow evidence; and the vectors."""
    chooses_passes = fixed_passes is None and settings.passes > 0
    if chooses_passes:
        settings = settings.changed(passes=most_passes(split.task))
    trial = Trial(split, settings, threads, make)
    checks = checkpoint.follow("validation", trial.trainer).checks
    stopping = _EarlyStopping(trial, checks)
    if chooses_passes and not settings.paths:  # Paths have a falling rate, so a run means little until it ends.
        trial.trainer.run("Validating", report, stopping.should_stop)
    else:
        trial.trainer.run("Validating", report)
    passes = stopping.passes_done

    report(Progress("Scoring held-out items", 0, 1))
    trial.choose_trend()
    ranker = trial.ranker()
    trainer = trial.trainer
    learned = Learned(trainer.table, trainer.trained, trainer.parameters, trainer.record)
    del trial, trainer, stopping  # The objectives make room for the evidence.
    release_memory()
    groups, method, scores = _judge(ranker, split, threads)
    first = next(iter(groups.values()))
    validation = Validation(
        items=first.items,
        order=split.order,
        systems=first.systems,
        examples=_examples(ranker, split, scores[first.used], first.items, threads),
        passes=passes,
        checks=checks,
        groups=groups,
        restating=[repr(each.relation) for each in split.restated],
        trend_weight=ranker.scoring.trend_weight,
    )
    report(Progress("Scoring held-out items", 1, 1))
    return validation, method, learned


def _judge(
    ranker: Ranker, split: Split, threads: ThreadPool
) -> tuple[dict[str, Comparison], Method | None, dict[str, Matrix]]:
    """The comparison for each group of items, the method that follows from those, and each system's scores."""
    asked = split.asked
    systems = [*ranker.baselines.fitting(asked), VECTORS]
    scores = {system: ranker.top(asked, SHORTLIST, threads, system=system) for system in systems}
    may_choose = ranker.settings.evidence and ranker.settings.objective == "default"
    blend = None
    if may_choose:
        blend, scores[BLENDED] = fit_blend(ranker, split, scores[VECTORS], threads)
    results = dict(zip(scores, threads.map(partial(_marked, split.answers), scores.values()), strict=True))
    values = {system: result.measures for system, result in results.items()}

    groups = {}
    rows_of = _groups(split)
    for group, rows in rows_of.items():
        baselines = ranker.baselines.fitting(asked.take(rows))
        own = [system for system in scores if system in baselines or system not in BASELINES]
        used = _best({system: results[system] for system in own}, rows) if may_choose else VECTORS
        groups[group] = compared({system: values[system] for system in own}, used, baselines, _MEASURE, rows)
    if not may_choose:
        return groups, None, scores

    def choice(group: str) -> Choice:
        return Choice(groups[group].used, _calibration(scores[groups[group].used], split, rows_of[group]))

    choices = dict(zip(groups, threads.map(choice, groups), strict=True))
    # A group that could not be judged follows the other, unless that uses a baseline, which may not fit it.
    other = next(iter(choices.values()))
    if other.system in BASELINES:
        other = Choice(VECTORS, _calibration(scores[VECTORS], split, np.arange(len(asked.items))))
    is_needed = any(choice.system == BLENDED for choice in choices.values())
    return groups, Method(choices.get("new", other), choices.get("known", other), blend if is_needed else None), scores


class _Marks(NamedTuple):
    """One system's measures and rank gain, for each asked item."""

    measures: dict[str, Array]
    gains: Array


def _marked(answers: Matrix, scores: Matrix) -> _Marks:
    return _Marks(measures(scores, answers, (_CUT_OFF,)), rank_gain(scores, answers))


def _groups(split: Split) -> dict[str, Array]:
    """The rows of the new items and of the known ones. A small group counts only if it is the larger."""
    groups = {"new": split.asked.unlabelled, "known": split.asked.labelled}
    least = min(LEAST_ASKED, max(map(len, groups.values())))
    return {group: rows for group, rows in groups.items() if len(rows) >= least}


def _best(results: Mapping[str, _Marks], rows: Array) -> str:
    """The blend if it ranks better than the vectors, and a baseline only if it beats them both."""
    means = {system: marks.measures[_MEASURE][rows].mean() for system, marks in results.items()}
    best_baseline = max(mean for system, mean in means.items() if system in BASELINES)
    learned = [system for system in (VECTORS, BLENDED) if means[system] >= best_baseline]
    if not learned:
        return max(means, key=means.__getitem__)
    return max(learned, key=lambda system: results[system].gains[rows].mean())


def _calibration(logits: Matrix, split: Split, rows: Array) -> Array:
    own = compact(logits[rows])
    is_true = values_at(compact(split.answers[rows]), own) > 0
    return fit_calibration(own, np.ones(own.nnz, bool), row_counts(split.asked.labels)[rows], is_true)


def _examples(ranker: Ranker, split: Split, scores: Matrix, count: int, threads: ThreadPool) -> list[Example]:
    """For a few items of the first group."""
    rows = next(iter(_groups(split).values()))[np.linspace(0, count - 1, _EXAMPLES).astype(int)]
    examples = []
    for row in rows:
        found = scores[[row]]
        targets = found.indices[best_first(found, 3)[0]]
        item = split.asked.take(np.array([row]))
        keys = split.graph.nodes[item.target_type].take(targets)
        is_true = np.isin(targets, columns_of(split.answers, [row])).tolist()
        whys = ranker.explain(item, np.zeros_like(targets), targets, threads)
        guesses = map(Guess, shown(split.graph, item.target_type, keys), is_true, whys)
        examples.append(Example(shown(split.graph, item.item_type, item.items)[0], list(guesses)))
    return examples
