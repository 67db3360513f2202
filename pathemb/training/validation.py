"""Training without the held-out items, and scoring the result on them beside the baselines."""

import numpy as np

from pathemb.arrays import Array, Matrix, best_first, columns_of, compact, from_cells, keep_cells
from pathemb.evaluation import baselines
from pathemb.history import Example, Guess, Validation
from pathemb.machine import release_memory
from pathemb.ranking.blend import RANDOM_TARGETS, Blend, Shortlist, fit_blend
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.explain import reasons
from pathemb.ranking.ranker import SHORTLIST, Ranker
from pathemb.settings import ResolvedSettings
from pathemb.tasks.measures import DEPTH, measures, rank_gain, summary
from pathemb.tasks.split import Split
from pathemb.threads import ThreadPool
from pathemb.training.checkpoint import Checkpoint
from pathemb.training.defaults import most_passes
from pathemb.training.objectives.choice import objectives_for
from pathemb.training.trainer import Progress, Reporter, Trainer

_PASSES_PER_CHECK = 4
_PATIENCE = 2  # Checks without a gain, before training stops.
_EXAMPLES = 3


class Trial:
    """A trainer on what a split leaves, whose vectors can be scored on what it holds out."""

    def __init__(self, split: Split, settings: ResolvedSettings, threads: ThreadPool) -> None:
        objectives = objectives_for(split.graph, split.task, settings)
        assert objectives.ranking
        self._split = split
        self._ranking = objectives.ranking
        self.trainer = Trainer(objectives.every, settings, threads)
        self.trainer.initialise()

    def ranker(self) -> Ranker:
        scoring = self._ranking.scoring(self.trainer.table, self.trainer.trained)
        return Ranker(self._split.graph, self._split.task, self.trainer.table, scoring)

    def gains(self) -> Array:
        """The rank gain of each held-out item, by the vectors as they are now."""
        held = self._split.held
        return rank_gain(self.ranker().top(held, DEPTH + 1, self.trainer.threads, vectors_only=True), held.labels)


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
        if self.passes_done >= _PASSES_PER_CHECK * (len(checks) + 1):
            checks.append(float(self._trial.gains().mean()))
        return bool(checks) and len(checks) - int(np.argmax(checks)) > _PATIENCE


def validate(
    split: Split,
    settings: ResolvedSettings,
    fixed_passes: int | None,
    checkpoint: Checkpoint,
    threads: ThreadPool,
    report: Reporter,
) -> tuple[Validation, Blend | None]:
    """The figures on the held-out items, and the blend if it beats the vectors alone there."""
    chooses_passes = fixed_passes is None and settings.passes > 0
    if chooses_passes:
        settings = settings.changed(passes=most_passes(split.task))
    trial = Trial(split, settings, threads)
    checks = checkpoint.follow("validation", trial.trainer).checks
    stopping = _EarlyStopping(trial, checks)
    if chooses_passes and not settings.paths:  # Paths have a falling rate, so a run means little until it ends.
        trial.trainer.run("Validating", report, stopping.should_stop)
    else:
        trial.trainer.run("Validating", report)
    passes = stopping.passes_done

    report(Progress("Scoring held-out items", 0, 1))
    ranker = trial.ranker()
    checkpoint.state.stage = None
    del trial, stopping  # The objectives make room for the shortlist, and then the vectors for the evidence.
    release_memory()
    shortlist = _shortlist(ranker, split, settings.seed, threads)
    del ranker

    held = split.held
    evidence = Evidence(split.graph, split.task)
    best = keep_cells(shortlist.scores, shortlist.listed)
    scores = {
        "popularity": baselines.popularity(split.task, held, SHORTLIST),
        "tf-idf": baselines.tfidf(split.graph, split.task, held, SHORTLIST),
        "vectors": best,
    }
    blend = None
    if settings.evidence and settings.objective == "default":
        fitted, blended = fit_blend(evidence, shortlist, held.labels, threads)
        if rank_gain(blended, held.labels).mean() > rank_gain(best, held.labels).mean():
            blend = fitted
            best = scores["vectors and evidence"] = blended
    systems = {name: summary(measures(found, held.labels, (10,))) for name, found in scores.items()}
    examples = _examples(split, evidence, shortlist, best)
    report(Progress("Scoring held-out items", 1, 1))
    return Validation(len(held.items), split.order, systems, examples, passes, checks), blend


def _shortlist(ranker: Ranker, split: Split, seed: int, threads: ThreadPool) -> Shortlist:
    """With each item's true targets, and with random ones that stand for all the rest."""
    held = split.held
    count = len(held.items)
    rankable = np.flatnonzero(np.isfinite(ranker.scoring.target_bias))
    drawn = np.random.default_rng(seed).choice(rankable, count * RANDOM_TARGETS)
    random = from_cells(np.repeat(np.arange(count), RANDOM_TARGETS), drawn, None, held.labels.shape)
    queries = ranker.encoder.encode(held.features, count, threads)
    return ranker.shortlist(held.features, queries, compact(random + held.labels), threads)


def _examples(split: Split, evidence: Evidence, shortlist: Shortlist, scores: Matrix) -> list[Example]:
    held = split.held
    examples = []
    for row in np.linspace(0, len(held.items) - 1, _EXAMPLES).astype(int):
        found = scores[[row]]
        cells, _ = best_first(found, 3)
        targets = found.indices[cells]
        names = split.graph.nodes[held.target_type].take(targets).texts()
        is_true = np.isin(targets, columns_of(held.labels, [row])).tolist()
        whys = reasons(evidence, shortlist.features, np.full_like(targets, row), targets)
        examples.append(Example(str(held.items[row]), list(map(Guess, names, is_true, whys))))
    return examples
