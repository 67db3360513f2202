"""The typed graph: keys, relations and meta-paths. It knows no task, model or report."""

from pathemb.graph.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.relation import Relation

__all__ = ["Graph", "Keys", "Relation"]
