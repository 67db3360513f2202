"""A whole run: choose paths, validate, train on everything, and finish the vectors."""

from concurrent.futures import Executor
from functools import partial

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.history import History
from pathemb.machine import release_memory
from pathemb.model import Model, fingerprint_of
from pathemb.ranking.queries import Scoring
from pathemb.ranking.trend import with_trend
from pathemb.settings import Settings
from pathemb.storage.files import FilePath
from pathemb.tasks.building import question_of
from pathemb.tasks.chronology import weigh_by_recency
from pathemb.tasks.split import Split, hold_out
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool, cached
from pathemb.training.catching_up import Learned, plan_catch_up
from pathemb.training.checkpoint import Checkpoint, Stage, input_digests
from pathemb.training.defaults import resolve
from pathemb.training.estimate import check_memory
from pathemb.training.objectives.choice import MakeObjectives, objectives_for, ranking_objective
from pathemb.training.objectives.ranking import RankingObjective
from pathemb.training.search import search_paths
from pathemb.training.smoothing import Smoother, fill, revive
from pathemb.training.start import Start
from pathemb.training.trainer import Progress, Reporter, Trainer, uninterrupted
from pathemb.training.validation import validate


class Run:
    """Checks a job when it is made, and does it in `complete`.

    Args:
        graph: What to learn from.
        requested: The settings as the user gave them.
        start: Where the vectors start, if not at random.
        search: Whether to choose the paths by the task; on an executor, if it is one.
        checkpoint: A file that the run is saved to as it goes, and resumed from.
        overwrite: Whether a checkpoint of another job may be dropped.
        elsewhere: Makes objectives that train on other machines, and keep their vectors out of this one's memory.
    """

    def __init__(
        self,
        graph: Graph,
        requested: Settings,
        *,
        start: Start | None = None,
        search: bool | Executor = False,
        checkpoint: FilePath | None = None,
        overwrite: bool = False,
        elsewhere: MakeObjectives | None = None,
    ) -> None:
        self.graph = graph
        self.task, self.settings = resolve(graph, requested)
        self._requested = requested
        self._start = start or Start()
        self._search = search
        self._report: Reporter = lambda _: None
        self._learned: Learned | None = None
        self._objectives = elsewhere or objectives_for
        if not elsewhere:
            check_memory(graph, self.task, self.settings)
        job = input_digests(graph, self.task) if checkpoint else {}
        job |= {"starting model": self._start.digest, "choice of --search": str(bool(search))}
        job |= {"value of passes": str(requested.passes)}
        self.checkpoint = Checkpoint(checkpoint, job, self.settings)
        self.checkpoint.resume(overwrite=overwrite)

    def complete(self, report: Reporter | None = None) -> Model:
        """The trained model. The checkpoint stays, for the caller to remove once the model is safe."""
        self._report = report or self._report
        with ThreadPool(self.settings.threads) as threads:
            try:
                self._choose(threads)
                return self._train(threads)
            except KeyboardInterrupt:
                with uninterrupted():
                    self.checkpoint.save()
                raise

    def _on_progress(self, progress: Progress) -> None:
        self.checkpoint.save_if_due()
        self._report(progress)

    @property
    def _recency(self) -> float:
        return self.settings.recency if ranking_objective(self.settings).trains_in_passes else 0.0

    def _choose(self, threads: ThreadPool) -> None:
        """Everything that is decided on held-out items: the paths, the number of passes, and the blend."""
        state = self.checkpoint.state
        if state.catch_up and not self.checkpoint.holds("final"):  # The vectors to go on from must be found again.
            state.validation = None
        must_search = bool(self._search) and not state.search
        must_validate = self.settings.validation and not state.validation
        split = self._split(threads) if must_search or must_validate else None
        if must_search:
            if not split:
                raise PathembError("A path search needs a task (--predict) with a few hundred items to hold some out.")
            executor = self._search if isinstance(self._search, Executor) else None
            passes = self._requested.passes
            state.search = search_paths(split, self.settings, passes, executor, state.trials, self._on_progress)
        if state.search:
            self.settings = self.settings.changed(paths=state.search.paths)
        if split and must_validate:
            self._validate(split, threads)
        if state.validation and self.settings.passes:
            self.settings = self.settings.changed(passes=state.validation.passes)

    def _validate(self, split: Split, threads: ThreadPool) -> None:
        assert self.task
        settings = self.settings
        state = self.checkpoint.state
        state.validation, state.method, learned = validate(
            split, settings, self._requested.passes, self.checkpoint, threads, self._on_progress, self._objectives
        )
        # Paths have a falling rate, so a run with them cannot go on once it has ended.
        can_go_on = ranking_objective(settings).trains_in_passes and not settings.active_paths
        if can_go_on and self._start.is_random:
            state.catch_up = plan_catch_up(self.task, split.task, state.validation.passes, learned.record)
            self._learned = learned
        else:
            state.stage = None

    def _split(self, threads: ThreadPool) -> Split | None:
        """Meanwhile, another thread weighs the whole task's items."""
        task = self.task
        if not task:
            return None
        settings = self.settings
        question = question_of(self.graph, task, settings.predict, settings.features) if settings.predict else None
        splitting = partial(hold_out, self.graph, task, question, seed=settings.seed, recency=self._recency)
        split, _ = threads.both(splitting, lambda: self._weighed_task)
        return split

    @cached
    def _weighed_task(self) -> Task | None:
        return weigh_by_recency(self.graph, self.task, self._recency) if self.task else None

    def _train(self, threads: ThreadPool) -> Model:
        graph = self.graph
        task = self._weighed_task
        state = self.checkpoint.state
        trainer, ranking = self._final_trainer(task, threads)
        stage = self.checkpoint.follow("final", trainer)
        trainer.run("Training", self._on_progress)

        trainer.objectives = []  # Their tables make room for smoothing.
        if self.settings.objective == "default" and not task:
            revive(trainer.table[: len(trainer.trained), : self.settings.dim], trainer.trained, self.settings.seed)
        if self.settings.smoothing and self._start.smooths:
            self._smooth(trainer, stage)
        state.stage = None  # What follows changes the table in ways that cannot be resumed.
        scoring = None
        if ranking:
            trainer.trained = ranking.place_cold_targets(trainer.table, trainer.trained, threads)
            scoring = self._with_trend(ranking.scoring(trainer.table, trainer.trained), ranking.task)
        if self.settings.objective == "default":
            fill(graph, trainer.table, trainer.trained, threads)
        release_memory()

        record = state.catch_up.whole_record(trainer.record) if state.catch_up else trainer.record
        type_weights = ranking.type_weights() if ranking else {}
        model = Model(
            graph=graph.for_model(),
            settings=self.settings,
            requested=self._requested,
            table=trainer.table,
            trained=trainer.trained,
            parameters=trainer.parameters,
            history=History(record, state.validation, state.search, type_weights=type_weights),
            lineage=fingerprint_of(trainer.table),
            task=task,
            scoring=scoring,
            method=state.method,
        )
        return self._start.finish(model)

    def _with_trend(self, scoring: Scoring, task: Task) -> Scoring:
        weight = (self.checkpoint.state.validation or self._start).trend_weight
        if not weight:
            return scoring
        return with_trend(scoring, question_of(self.graph, task, self.settings.predict, self.settings.features), weight)

    def _final_trainer(self, task: Task | None, threads: ThreadPool) -> tuple[Trainer, RankingObjective | None]:
        state = self.checkpoint.state
        settings = self.settings.changed(passes=state.catch_up.passes) if state.catch_up else self.settings
        objectives = self._objectives(self.graph, task, settings)
        ranking = objectives.ranking
        learned, self._learned = self._learned, None
        trainer = Trainer(objectives.every, settings, threads, learned.table if learned else None)
        if ranking and state.catch_up:
            ranking.focus(ranking.task.item_weights * state.catch_up.draws)
        if ranking and learned:
            state.stage = None  # Its table is about to change.
            learned.copy_parameters(trainer.parameters, Layout(self.graph)[ranking.task.target_type])
            # A target that had no links yet, and shared no feature, was left with zeros.
            revive(trainer.table[:, : settings.dim], trainer.trained & ~learned.trained, settings.seed)
            trainer.initialise(learned.trained)
        else:
            self._start.initialise(self.graph, trainer, ranking)
        return trainer, ranking

    def _smooth(self, trainer: Trainer, stage: Stage) -> None:
        most_rounds = self.settings.smoothing
        smoother = Smoother(self.graph, trainer.table, trainer.trained, trainer.threads)
        if stage.signs is None:
            with uninterrupted():
                stage.signs = smoother.begin()
        while smoother.wants_round(stage.record.smoothing_rounds, most_rounds):
            with uninterrupted():
                smoother.average(stage.signs)
                stage.record.smoothing_rounds += 1
            self._on_progress(Progress("Smoothing", stage.record.smoothing_rounds, most_rounds))
        with uninterrupted():
            smoother.finish(stage.signs)
            self.checkpoint.state.stage = None
        self._report(Progress("Smoothing", 1, 1))
