"""The adapter for graphs in .pathemb files."""

from pathlib import Path
from typing import Any

from pathemb.graph import Graph
from pathemb.io.adapter import Adapter, Selection, Written
from pathemb.model import Model
from pathemb.storage.archive import content_of
from pathemb.storage.records import load_record, save_record
from pathemb.tasks.task import with_task


class SavedGraphAdapter(Adapter):
    """A graph in a .pathemb file, which opens without parsing. A model's file holds its graph too."""

    def read(self, source: Any, selection: Selection) -> Graph:
        if content_of(Path(source)) == "model":
            model = Model.load(source)
            return with_task(model.graph, model.task)
        graph, _ = load_record(source, "graph", Graph)
        return graph

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        save_record(destination, "graph", graph, overwrite=True)  # The core has applied the rule for outputs.
        return Written([f"Wrote the graph to {destination}."])
