"""The vectors that the nodes of a label hold: whose they are, and reading and setting them."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from pathemb.plugin import Array
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.properties import NOT_A_STAMP, Form, Properties, Stamp
from pathemb_neo4j.reading.nodes import Nodes
from pathemb_neo4j.writing.ownership import Ownership

FLOATS_AT_ONCE = 128_000


class StoredVectors:
    """What some nodes held when they were read with the `columns`. Each mask has an entry for each node."""

    def __init__(self, database: Database, nodes: Nodes, properties: Properties) -> None:
        self.nodes = nodes
        self._database = database
        self._properties = properties
        self._stamps = pl.Series(nodes.columns[properties.stamp], dtype=pl.String)
        ours = {}
        theirs = {}
        for name in map(properties.name, Form):
            is_ours = pl.Series(nodes.columns[name], dtype=pl.Boolean)
            ours[name] = is_ours.fill_null(False).to_numpy()
            theirs[name] = (~is_ours).fill_null(False).to_numpy()
        ours[properties.stamp] = ~self._stamps.is_in(["", NOT_A_STAMP]).to_numpy()
        theirs[properties.stamp] = (self._stamps == NOT_A_STAMP).to_numpy()
        self.ownership = Ownership(nodes, ours, theirs)

    @staticmethod
    def columns(properties: Properties) -> dict[str, str]:
        vectors = {properties.name(form): properties.is_ours(form) for form in Form}
        return vectors | {properties.stamp: properties.read_stamp()}

    def has(self, form: Form) -> Array:
        """The nodes that have a vector of a form from pathemb."""
        return self.ownership.ours[self._properties.name(form)]

    def stamped(self, condition: Callable[[Stamp], bool]) -> Array:
        """The nodes that have a stamp which meets a condition."""
        distinct = self._stamps.filter(self.ownership.ours[self._properties.stamp]).unique()
        return self._stamps.is_in([text for text in distinct if condition(Stamp.parse(text))]).to_numpy()

    def fetch(self, form: Form, rows: Array, size: int) -> Array:
        """The vectors of some nodes. A row is NaN where the node has none of that size."""
        vector = self._properties.vector(form)
        query = f"""{self.nodes.each("n")} AND {vector} IS :: LIST<FLOAT NOT NULL>
            WITH i, {vector} AS vector WHERE size(vector) = $size RETURN collect(i), collect(vector)"""
        vectors = np.full((len(rows), size), np.nan, np.float32)

        def fetch_batch(batch: slice) -> None:
            ((found, values),) = self._database.run(query, size=size, **self.nodes.parameters("n", rows[batch]))
            if found:
                vectors[batch][found] = values

        in_batches(fetch_batch, len(rows), FLOATS_AT_ONCE // size)
        return vectors

    def set(self, rows: Array, vectors: Mapping[Form, Array], stamp: Stamp) -> None:
        """Gives some nodes their vectors and their stamp, in one transaction."""
        calls = (f"CALL db.create.setNodeVectorProperty(n, $names[{n}], $vectors[{n}][i])" for n in range(len(vectors)))
        self._database.run(
            f"{self.nodes.each('n')} {' '.join(calls)} {self._properties.set_stamp(list(vectors))}",
            write=True,
            names=[self._properties.name(form) for form in vectors],
            # The driver packs arrays six times as fast as lists, and those of float64 fastest.
            vectors=[values.astype(np.float64) for values in vectors.values()],
            stamp=str(stamp),
            **self.nodes.parameters("n", rows),
        )
