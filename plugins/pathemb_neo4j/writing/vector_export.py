"""One export of a model that ranks or embeds: its vectors, its indexes and its predictions."""

from pathemb.plugin import Graph, Model, PathembError, Task, Written, load_like, task_of
from pathemb_neo4j.cypher import PREDICTED
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import Properties
from pathemb_neo4j.writing.destination import keys_in_neo4j
from pathemb_neo4j.writing.holdings import Holdings
from pathemb_neo4j.writing.indexes import check_server
from pathemb_neo4j.writing.options import WriteOptions
from pathemb_neo4j.writing.predictions import Predictions, StoredPredictions
from pathemb_neo4j.writing.queries import QueryPrinter
from pathemb_neo4j.writing.report import Report
from pathemb_neo4j.writing.vectors import Removal, VectorWriter

_DEFAULT_STEM = "embedding"


class VectorExport:
    """Checks, writes or removes the results under one stem."""

    def __init__(self, options: WriteOptions) -> None:
        self._options = options
        self._stem = options.stem or _DEFAULT_STEM

    def check(self, database: Database, graph: Graph, dim: int) -> None:
        """Raises before training what `write` would raise after it."""
        check_server(database)
        task = task_of(graph)
        self._check(self._holdings(database, graph, task, task.predict if task else ""), task, dim)

    def write(self, database: Database, model: Model) -> Written:
        check_server(database)
        options = self._options
        report = Report()
        with options.alone(database, self._stem) as ours:
            holdings = self._holdings(ours, model.graph, model.task, model.settings.predict)
            self._check(holdings, model.task, model.dim)
            items = _current_items(database, model)
            writer = VectorWriter(holdings, model, items, options.tolerance)
            writer.describe(report)
            stored = StoredPredictions(ours, self._stem)
            predictions = self._predict(holdings, model, items, stored)
            _describe_predictions(stored, predictions, report)
            printer = QueryPrinter(holdings, writer.vectors, model)
            queries = printer.queries(items, has_predictions=bool(predictions))
            report.notes += printer.notes
            if not options.dry_run:
                writer.write()
                stored.replace(predictions)
        return Written(report.lines(dry_run=options.dry_run), queries)

    def remove(self, database: Database, model: Model) -> Written:
        options = self._options
        report = Report()
        with options.alone(database, self._stem) as ours:
            holdings = self._holdings(ours, model.graph, model.task, model.settings.predict)
            if not options.overwrite:
                holdings.check_no_other_results_go()
            removal = Removal.of_everything(holdings)
            removal.describe(report)
            stored = StoredPredictions(ours, self._stem)
            _describe_predictions(stored, None, report)
            if not options.dry_run:
                stored.replace(None)
                removal.carry_out()
        return Written(report.lines(dry_run=options.dry_run))

    def _holdings(self, database: Database, graph: Graph, task: Task | None, predict: str) -> Holdings:
        return Holdings(database, Properties(self._stem), self._options.keys, graph, task, predict)

    def _check(self, holdings: Holdings, task: Task | None, dim: int) -> None:
        if self._options.predictions and not _joins_two_labels(task, holdings):
            raise PathembError(f"{PREDICTED} relationships need a task between two labels. Train with --predict.")
        holdings.check(dim, overwrite=self._options.overwrite)

    def _predict(
        self, holdings: Holdings, model: Model, items: Task | None, stored: StoredPredictions
    ) -> Predictions | None:
        """Those that were asked for. Otherwise the task's earlier ones are renewed, since queries rely on them."""
        is_renewal = self._options.predictions is None and not holdings.other_results()
        k = stored.k if is_renewal else self._options.predictions
        if not k or not items or not _joins_two_labels(items, holdings):
            return None
        # Where items have no features, one without targets cannot be ranked for.
        all_items = self._options.all_items or (is_renewal and stored.all_items) or not items.features
        return Predictions.between(
            holdings.stored[str(items.item_type)].nodes,
            holdings.stored[items.target_type].nodes,
            model.predict(items if all_items else items.take(items.unlabelled), k),
            all_items=all_items,
        )


def _current_items(database: Database, model: Model) -> Task | None:
    """The task's items as the database has them now, if the model was trained on one, so that later ones count."""
    earlier_keys = keys_in_neo4j(model.graph)
    if model.task is None or not earlier_keys:
        return model.task
    time = model.graph.provenance.reading.time if model.question.looks_back else None
    graph = load_like(model.graph, database.driver, database=database.name, earlier_keys=earlier_keys, time=time)
    return model.items(graph)


def _joins_two_labels(task: Task | None, holdings: Holdings) -> bool:
    return task is not None and task.item_type in holdings.forms and task.target_type in holdings.forms


def _describe_predictions(stored: StoredPredictions, new: Predictions | None, report: Report) -> None:
    if new is not None:
        items = f"{new.item_nodes.label} nodes"
        if not new.all_items:
            items += f" that have no {new.target_nodes.label} (--all adds the others)"
        report.written.append(f"{len(new):,} {PREDICTED} relationships, from {items}")
    if stored.count:
        report.removed.append(f"{stored.count:,} earlier {PREDICTED} relationships")
