"""A model's vectors in the shape in which a database gets them: by node, aligned with what is stored, in each form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pathemb.plugin import Array, Model, Task
from pathemb_neo4j.properties import Form
from pathemb_neo4j.writing.alignment import Alignment, have_moved
from pathemb_neo4j.writing.destination import rows_among
from pathemb_neo4j.writing.holdings import Holdings
from pathemb_neo4j.writing.ranking_form import RankingForm

_SAMPLE_PER_DIMENSION = 16
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class _Column:
    """One form of one label's vectors. `rows` has each node's row in `vectors`, or -1."""

    rows: Array
    vectors: Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """The form in which the targets and their biases are written. If it is a new one, no stored target can stay."""

    form: RankingForm
    biases: Array
    is_as_stored: bool

    @property
    def bias_spread(self) -> float:
        """The standard deviation of the biases, as they are stored."""
        return float(self.biases.std()) / self.form.lever / self.form.radius


class ModelVectors:
    """The vectors of a model and of its task's `items`, for the nodes of `holdings`.

    Attributes:
        width: The number of entries of a node's own vector.
        related: For each label, the nodes whose stored vectors come from this model, or another of its lineage.
        alignment: How the model's vectors are turned to meet the stored ones.
    """

    def __init__(self, holdings: Holdings, model: Model, items: Task | None) -> None:
        self._holdings = holdings
        self._model = model
        self.width = holdings.width_for(model.dim)
        self.related = {
            label: stored.stamped(
                lambda stamp: stamp.lineage == model.lineage or stamp.fingerprint == model.fingerprint
            )
            for label, stored in holdings.stored.items()
        }
        self._columns: dict[tuple[str, Form], _Column] = {}
        for label, forms in holdings.forms.items():
            for form in forms:
                if form is Form.OWN:
                    keys, vectors = model.vectors(label)
                elif form is Form.TARGET:
                    keys, vectors, _ = model.target_vectors()
                else:
                    keys, vectors = model.query_vectors(items or model.items())
                self._columns[label, form] = _Column(rows_among(keys, holdings.stored[label].nodes), vectors)
        self.alignment = self._align(model.dim)

    @cached_property
    def ranking(self) -> Ranking:
        """An update keeps the stored constants, unless its targets have outgrown them."""
        _, vectors, biases = self._model.target_vectors()
        fresh = RankingForm.for_targets(vectors, biases)
        stored = self._stored_ranking_form(vectors, biases, fresh.lever)
        if stored and stored.has_room_for(vectors, biases):
            return Ranking(stored, biases, is_as_stored=True)
        return Ranking(fresh, biases, is_as_stored=False)

    def has(self, label: str, form: Form) -> Array:
        """The nodes for which the model has a vector of a form."""
        if (label, form) not in self._columns:
            return np.zeros(len(self._holdings.stored[label].nodes), bool)
        return self._columns[label, form].rows >= 0

    def of(self, label: str, form: Form, nodes: Array) -> Array:
        column = self._columns[label, form]
        rows = column.rows[nodes]
        vectors = self.alignment.apply(column.vectors[rows])
        if form is Form.TARGET:
            return self.ranking.form.targets(vectors, self.ranking.biases[rows])
        if form is Form.QUERY:
            return self.ranking.form.queries(vectors)
        return vectors

    def differ(self, label: str, form: Form, nodes: Array, tolerance: float) -> Array:
        """Which of some nodes' stored vectors are out of date.

        A vector may be off by `tolerance` times its length, and a bias by that times the biases' standard deviation.
        """
        new = self.of(label, form, nodes)
        stored = self._holdings.stored[label].fetch(form, nodes, form.size(self.width))
        differ = have_moved(stored[:, : self.width], new[:, : self.width], tolerance + _ROUNDING)
        if form is Form.TARGET:
            differ |= np.abs(new - stored)[:, self.width] > tolerance * self.ranking.bias_spread + _ROUNDING
        if form is Form.QUERY:
            differ |= ~np.isclose(new[:, self.width], stored[:, self.width])
        return differ

    def _align(self, dim: int) -> Alignment:
        new = [np.empty((0, dim), np.float32)]
        stored = [np.empty((0, self.width), np.float32)]
        for label in self._holdings.forms:
            rows, vectors = self._sample(label, Form.OWN, self._holdings.stored[label].has(Form.OWN))
            new.append(self._columns[label, Form.OWN].vectors[rows])
            stored.append(vectors)
        return Alignment.fit(np.concatenate(new), np.concatenate(stored))

    def _stored_ranking_form(self, vectors: Array, biases: Array, lever: float) -> RankingForm | None:
        """The constants of the related targets that are stored, if any are. Only a stored query shows the `lever`."""
        task = self._model.items()
        if task.item_type in self._holdings.forms:
            _, queries = self._sample(task.item_type, Form.QUERY, self.related[task.item_type], most=1)
            lever = float(queries[0, self.width]) if len(queries) else lever
        if task.target_type not in self._holdings.forms:
            return None
        rows, targets = self._sample(task.target_type, Form.TARGET, self.related[task.target_type])
        return RankingForm.as_stored(vectors[rows], biases[rows], targets, lever) if len(rows) else None

    def _sample(self, label: str, form: Form, among: Array, most: int | None = None) -> tuple[Array, Array]:
        """The model's rows and the stored vectors of some evenly spread nodes that have both."""
        stored = self._holdings.stored[label]
        nodes = np.flatnonzero(among & stored.has(form) & self.has(label, form))
        count = min(len(nodes), most or _SAMPLE_PER_DIMENSION * self.width)
        nodes = nodes[np.linspace(0, len(nodes) - 1, count).astype(int)]
        vectors = stored.fetch(form, nodes, form.size(self.width))
        is_usable = np.linalg.norm(vectors[:, : self.width], axis=1) > 0
        return self._columns[label, form].rows[nodes[is_usable]], vectors[is_usable]
