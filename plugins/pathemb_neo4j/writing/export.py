"""One export of a model that ranks or embeds: its vectors, its indexes and its predictions."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from pathemb.plugin import Graph, Model, PathembError, Task, Written, task_of
from pathemb_neo4j.cypher import PREDICTED
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import Properties
from pathemb_neo4j.reading.catalogue import Key
from pathemb_neo4j.writing.claim import claimed
from pathemb_neo4j.writing.holdings import Holdings
from pathemb_neo4j.writing.indexes import check_server
from pathemb_neo4j.writing.predictions import Predictions, StoredPredictions
from pathemb_neo4j.writing.queries import QueryPrinter
from pathemb_neo4j.writing.report import Report
from pathemb_neo4j.writing.vectors import Removal, VectorWriter


@dataclass(frozen=True)
class Export:
    """How to write. The fields are the options of `Neo4jAdapter`."""

    properties: Properties
    keys: Mapping[str, Key]
    predictions: int | None
    tolerance: float
    overwrite: bool
    dry_run: bool

    def check(self, database: Database, graph: Graph, dim: int) -> None:
        """Raises before training what `write` would raise after it."""
        check_server(database)
        self._checked_holdings(database, graph, task_of(graph), None, dim)

    def write(self, database: Database, model: Model, items: Task | None) -> Written:
        """`items` are those of the model's task, as the database has them now."""
        check_server(database)
        report = Report()
        with self._alone(database) as ours:
            holdings = self._checked_holdings(ours, model.graph, model.task, model.settings.predict, model.dim)
            writer = VectorWriter(holdings, model, items, self.tolerance)
            writer.describe(report)
            stored = StoredPredictions(ours, self.properties.stem)
            predictions = self._predict(holdings, model, items, stored)
            _describe_predictions(stored, predictions, report)
            queries = QueryPrinter(holdings, writer.vectors).queries(items, has_predictions=bool(predictions))
            if not self.dry_run:
                writer.write()
                stored.replace(predictions)
        return Written(report.lines(dry_run=self.dry_run), queries)

    def remove(self, database: Database, model: Model) -> Written:
        report = Report()
        with self._alone(database) as ours:
            holdings = Holdings(ours, self.properties, self.keys, model.graph, model.task, model.settings.predict)
            if not self.overwrite:
                holdings.check_no_other_results_go()
            removal = Removal.of_everything(holdings)
            removal.describe(report)
            stored = StoredPredictions(ours, self.properties.stem)
            _describe_predictions(stored, None, report)
            if not self.dry_run:
                stored.replace(None)
                removal.carry_out()
        nothing = f"pathemb has written nothing under the name {self.properties.stem!r}. Check --property."
        return Written(report.lines(dry_run=self.dry_run) or [nothing])

    def _alone(self, database: Database) -> AbstractContextManager[Database]:
        return nullcontext(database) if self.dry_run else claimed(database, self.properties.stem)

    def _checked_holdings(
        self, database: Database, graph: Graph, task: Task | None, predict: str | None, dim: int
    ) -> Holdings:
        holdings = Holdings(database, self.properties, self.keys, graph, task, predict)
        if self.predictions and not _joins_two_labels(task, holdings):
            raise PathembError(f"{PREDICTED} relationships need a task between two labels. Train with --predict.")
        holdings.check(dim, overwrite=self.overwrite)
        return holdings

    def _predict(
        self, holdings: Holdings, model: Model, items: Task | None, stored: StoredPredictions
    ) -> Predictions | None:
        """Those that were asked for. Otherwise the task's earlier ones are renewed, since queries rely on them."""
        k = self.predictions
        if k is None and not holdings.other_results():
            k = stored.k
        if not k or not items or not _joins_two_labels(items, holdings):
            return None
        return Predictions.between(
            holdings.stored[str(items.item_type)].nodes,
            holdings.stored[items.target_type].nodes,
            model.predict(items.take(items.unlabelled), k),
        )


def _joins_two_labels(task: Task | None, holdings: Holdings) -> bool:
    return task is not None and task.item_type in holdings.forms and task.target_type in holdings.forms


def _describe_predictions(stored: StoredPredictions, new: Predictions | None, report: Report) -> None:
    if new is not None:
        items = f"{new.item_nodes.label} nodes that have no {new.target_nodes.label}"
        report.written.append(f"{len(new):,} {PREDICTED} relationships, from {items}")
    if stored.count():
        report.removed.append(f"{stored.count():,} earlier {PREDICTED} relationships")
