"""Writing a model's vectors while queries go on, and taking them off again.

Indexes stay online, and a node's vectors change together with its stamp, in batches that are safe to repeat. A node
keeps the vectors of a related model while they are near enough. alignment.py explains how those of an unrelated model
are replaced.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pathemb.plugin import Array, Model, Task
from pathemb_neo4j.database import in_batches
from pathemb_neo4j.properties import Form, Stamp
from pathemb_neo4j.writing.alignment import halfway
from pathemb_neo4j.writing.holdings import Holdings, task_digest
from pathemb_neo4j.writing.indexes import VectorIndex, create_indexes, drop_index
from pathemb_neo4j.writing.model_vectors import ModelVectors
from pathemb_neo4j.writing.ownership import groups
from pathemb_neo4j.writing.report import Report
from pathemb_neo4j.writing.stored import FLOATS_AT_ONCE

_NO_MODEL = "0" * 16
_BATCHES_COMPARED_AT_ONCE = 30


class VectorWriter:
    """Works out what has to change for the database to hold a model. Nothing changes until `write`.

    Args:
        holdings: What the database holds, which has passed its check.
        model: The model.
        items: The task's items, if they are others than the model's own.
        tolerance: How far a stored vector may be from the model's, as a share of its length.
    """

    def __init__(self, holdings: Holdings, model: Model, items: Task | None, tolerance: float) -> None:
        self.vectors = ModelVectors(holdings, model, items)
        self._holdings = holdings
        self._dim = model.dim
        self._tolerance = tolerance
        self._stamp = Stamp(model.fingerprint, model.lineage, task_digest(model.settings.predict))
        self._outdated = {label: self._find_outdated(label) for label in holdings.forms}
        self._removal = Removal(
            holdings,
            {label: self._find_leftovers(label) for label in holdings.stored},
            holdings.indexes_to_drop(self.vectors.width),
        )

    def describe(self, report: Report) -> None:
        holdings = self._holdings
        width = self.vectors.width
        for label, forms in holdings.forms.items():
            for form in forms:
                has = self.vectors.has(label, form)
                written = np.count_nonzero(has & self._outdated[label])
                name = holdings.properties.name(form)
                line = f"{written:,} {label} nodes: the property {name}, {form.size(width)} floats"
                if current := np.count_nonzero(has) - written:
                    line += f"; {current:,} more are up to date"
                report.written.append(line)
            ownership = holdings.stored[label].ownership
            in_the_way = {name: ownership.theirs[name] for name in holdings.names_written_to(label)}
            ownership.describe_overwriting(in_the_way, report)
        kept = {index.name for index in holdings.our_indexes if index not in self._removal.indexes}
        new_indexes = (index for index in holdings.wanted_indexes(width) if index.name not in kept)
        report.written += [f"The vector index {index.name!r}" for index in new_indexes]
        self._removal.describe(report)
        if self.vectors.alignment.is_rotated:
            report.notes.append(
                "The vectors are rotated to meet those that were stored. Their cosines are the model's."
            )
        if width > self._dim:
            report.notes.append(
                f"The model's {self._dim} dimensions are stored as {width}, so that the indexes stay in use. "
                "To make them narrower, run `pathemb export` with --remove first."
            )

    def write(self) -> None:
        self._removal.carry_out()
        if not self.vectors.alignment.is_close:
            for label, outdated in self._outdated.items():
                unrelated = self._holdings.stored[label].has(Form.OWN) & ~self.vectors.related[label]
                self._write_label(label, outdated & unrelated, only_halfway=True)
        for label, outdated in self._outdated.items():
            self._write_label(label, outdated, only_halfway=False)
        # Building an index afterwards is quicker than keeping it up to date.
        create_indexes(self._holdings.database, self._holdings.wanted_indexes(self.vectors.width))

    def _find_outdated(self, label: str) -> Array:
        """The nodes of a label whose vectors have to be written."""
        stored = self._holdings.stored[label]
        forms = self._holdings.forms[label]
        outdated = ~self.vectors.related[label]
        if Form.TARGET in forms and not self.vectors.ranking.is_as_stored:
            outdated[:] = True
        for form in Form:
            outdated |= stored.has(form) != self.vectors.has(label, form)
        by_this_model = stored.stamped(lambda stamp: stamp.fingerprint == self._stamp.fingerprint)
        nodes_at_once = _BATCHES_COMPARED_AT_ONCE * FLOATS_AT_ONCE // self.vectors.width
        for form in forms:
            in_doubt = self.vectors.has(label, form) & ~outdated
            if form is not Form.QUERY:  # That one follows the item's links, which may have changed.
                in_doubt &= ~by_this_model
            nodes = np.flatnonzero(in_doubt)
            for start in range(0, len(nodes), nodes_at_once):
                batch = nodes[start : start + nodes_at_once]
                outdated[batch] = self.vectors.differ(label, form, batch, self._tolerance)
        return outdated

    def _find_leftovers(self, label: str) -> dict[str, Array]:
        """For each property, the nodes that have it and get no new value."""
        properties = self._holdings.properties
        ownership = self._holdings.stored[label].ownership
        renewed = {properties.name(form): self.vectors.has(label, form) for form in Form}
        renewed[properties.stamp] = np.any(list(renewed.values()), axis=0)
        leftovers = {name: ownership.ours[name] & ~renewed[name] for name in properties.names}
        for name in self._holdings.names_written_to(label):
            leftovers[name] |= ownership.theirs[name] & ~renewed[name]
        return leftovers

    def _write_label(self, label: str, chosen: Array, *, only_halfway: bool) -> None:
        for forms, nodes in groups({form: chosen & self.vectors.has(label, form) for form in Form}):
            self._write_group(label, forms, nodes, only_halfway=only_halfway)

    def _write_group(self, label: str, forms: list[Form], nodes: Array, *, only_halfway: bool) -> None:
        stored = self._holdings.stored[label]
        width = self.vectors.width
        stamp = replace(self._stamp, fingerprint=_NO_MODEL, lineage=_NO_MODEL) if only_halfway else self._stamp

        def write_batch(batch: slice) -> None:
            vectors = {form: self.vectors.of(label, form, nodes[batch]) for form in forms}
            if only_halfway:
                for form in forms:
                    vectors[form] = halfway(stored.fetch(form, nodes[batch], form.size(width)), vectors[form], width)
            stored.set(nodes[batch], vectors, stamp)

        in_batches(write_batch, len(nodes), FLOATS_AT_ONCE // (width * len(forms)))


class Removal:
    """Some indexes to drop and, for each label and property, the nodes to remove it from."""

    def __init__(
        self, holdings: Holdings, masks: Mapping[str, Mapping[str, Array]], indexes: Sequence[VectorIndex]
    ) -> None:
        self.indexes = indexes
        self._holdings = holdings
        self._masks = masks

    @classmethod
    def of_everything(cls, holdings: Holdings) -> "Removal":
        """Of all that pathemb wrote under the stem, and nothing else."""
        masks = {label: stored.ownership.ours for label, stored in holdings.stored.items()}
        return cls(holdings, masks, holdings.our_indexes)

    def describe(self, report: Report) -> None:
        for label, masks in self._masks.items():
            self._holdings.stored[label].ownership.describe_removal(masks, report)
        report.removed += [f"The vector index {index.name!r}" for index in self.indexes]

    def carry_out(self) -> None:
        for index in self.indexes:
            drop_index(self._holdings.database, index)
        for label, masks in self._masks.items():
            self._holdings.stored[label].ownership.remove(self._holdings.database, masks)
