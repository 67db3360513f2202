"""What a database holds under the names that a model is written to, and whether the model may replace it."""

from collections.abc import Mapping

import xxhash

from pathemb.plugin import Graph, PathembError, Task
from pathemb_neo4j.cypher import UNLABELLED
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import NO_TASK, Form, Properties
from pathemb_neo4j.reading.catalogue import Key
from pathemb_neo4j.writing.destination import check_may_write, check_nodes_match, find_nodes
from pathemb_neo4j.writing.indexes import MOST_DIMENSIONS, VectorIndex, check_may_create, list_indexes
from pathemb_neo4j.writing.ownership import OTHER_NAME
from pathemb_neo4j.writing.stored import StoredVectors

_INDEXED = (Form.OWN, Form.TARGET)


def task_digest(predict: str) -> str:
    return xxhash.xxh32_hexdigest(predict.encode()) if predict else NO_TASK


class Holdings:
    """A fresh look at the vectors and indexes under one stem.

    Args:
        database: The database.
        properties: The names to look under.
        keys: The user's choice of key for some labels.
        graph: The model's graph.
        task: The model's task, if it has one.
        predict: The task as the model's settings spell it, or nothing if its source listed the items.

    Attributes:
        stored: What each of the model's labels holds, and each other label that has an index of pathemb's.
        forms: For each of the model's labels, the forms of vector that it gets.
    """

    def __init__(
        self,
        database: Database,
        properties: Properties,
        keys: Mapping[str, Key],
        graph: Graph,
        task: Task | None,
        predict: str,
    ) -> None:
        self.database = database
        self.properties = properties
        self._graph = graph
        self._predict = predict
        self._indexes = [index for index in list_indexes(database) if index.property in properties.names]
        self.our_indexes = [index for index in self._indexes if self._is_ours(index)]
        indexed_labels = list(dict.fromkeys(index.label for index in self.our_indexes))
        nodes = find_nodes(database, graph, keys, StoredVectors.columns(properties), indexed_labels)
        self.stored = {label: StoredVectors(database, each, properties) for label, each in nodes.items()}
        self.forms = {label: _forms_of(label, task) for label in nodes if label in graph.nodes.keys() - graph.derived}

    def check(self, dim: int, *, overwrite: bool) -> None:
        """Raises whatever would stop a model of `dim` dimensions from being written."""
        for label in self.forms:
            check_nodes_match(self._graph, self.stored[label].nodes, self.properties.names)
        indexes = self.wanted_indexes(self.width_for(dim))
        if any((index.dimensions or 0) > MOST_DIMENSIONS for index in indexes):
            raise PathembError(f"A vector index holds at most {MOST_DIMENSIONS} dimensions. Use a smaller --dim.")
        if not overwrite:
            self._check_nothing_of_the_users_goes()
            self.check_no_other_results_go()
            self._check_fits_the_indexes(dim)
        check_may_write(self.database, [self.stored[label].nodes for label in self.forms])
        covered = {(index.label, index.property) for index in self._indexes}
        for index in indexes:
            if (index.label, index.property) not in covered:
                check_may_create(self.database, index)

    def check_no_other_results_go(self) -> None:
        if found := self.other_results():
            raise PathembError(
                f"The database holds {found}, which would go. Each model keeps its results under a name of its own. "
                f"{OTHER_NAME}"
            )

    def other_results(self) -> str | None:
        """Describes what pathemb wrote here that this model would not renew, if there is any."""
        for label, stored in self.stored.items():
            for form in Form:
                if form not in self.forms.get(label, ()) and stored.has(form).any():
                    return f"another model's {label}.{self.properties.name(form)}"
        tasks = (NO_TASK, task_digest(self._predict))
        for label, stored in self.stored.items():
            if self._predict and stored.stamped(lambda stamp: stamp.task not in tasks).any():
                return f"the results of another task than {self._predict} in {label}.{self.properties.stem}"
        return None

    def width_for(self, dim: int) -> int:
        """How many entries the vectors get. Those of a narrower model fill the indexes that are in use."""
        width = self._width_in_use()
        return dim if width is None or dim > width or self.other_results() else width

    def wanted_indexes(self, width: int) -> list[VectorIndex]:
        return [
            VectorIndex(self.properties.index_name(label, form), label, self.properties.name(form), form.size(width))
            for label, forms in self.forms.items()
            for form in forms
            if form in _INDEXED and label != UNLABELLED
        ]

    def indexes_to_drop(self, width: int) -> list[VectorIndex]:
        """The user's own in the way, and those of ours that are broken, of another width, or about to be emptied."""
        wanted = {index.name for index in self.wanted_indexes(width)}
        doomed = self._indexes_in_the_way()
        for index in self.our_indexes:
            form = Form(index.property.removeprefix(self.properties.stem))
            is_emptied = index.name not in wanted and self._is_in_use(index)
            if is_emptied or index.state == "FAILED" or index.dimensions != form.size(width):
                doomed.append(index)
        return doomed

    def names_written_to(self, label: str) -> list[str]:
        forms = self.forms.get(label)
        return [*map(self.properties.name, forms), self.properties.stamp] if forms else []

    def _check_nothing_of_the_users_goes(self) -> None:
        for label, stored in self.stored.items():
            stored.ownership.check_none_is_theirs(self.names_written_to(label))
        if in_the_way := self._indexes_in_the_way():
            index = in_the_way[0]
            raise PathembError(
                f"The vector index {index.name!r} already covers {index.label}.{index.property}. {OTHER_NAME}"
            )

    def _check_fits_the_indexes(self, dim: int) -> None:
        width = self._width_in_use()
        if width is not None and dim > width:
            raise PathembError(
                f"The indexes of {self.properties.stem!r} hold {width} dimensions, and the model has {dim}. Queries "
                f"would fail while the indexes are rebuilt. {OTHER_NAME}"
            )

    def _width_in_use(self) -> int | None:
        in_use = (index for index in self.our_indexes if index.property == self.properties.stem)
        return next((index.dimensions for index in in_use if self._is_in_use(index)), None)

    def _is_in_use(self, index: VectorIndex) -> bool:
        return index.label in self.stored and bool(self.stored[index.label].ownership.ours[index.property].any())

    def _is_ours(self, index: VectorIndex) -> bool:
        return any(
            index.name == self.properties.index_name(index.label, form) and index.property == self.properties.name(form)
            for form in _INDEXED
        )

    def _indexes_in_the_way(self) -> list[VectorIndex]:
        theirs = (index for index in self._indexes if index not in self.our_indexes)
        return [index for index in theirs if index.property in self.names_written_to(index.label)]


def _forms_of(label: str, task: Task | None) -> list[Form]:
    forms = [Form.OWN]
    if task and label == task.target_type:
        forms.append(Form.TARGET)
    if task and label == task.item_type:
        forms.append(Form.QUERY)
    return forms
