"""NetworkX graphs, and graph files: GraphML, GEXF, GML, JSON, Pajek, and adjacency and edge lists."""

from pathemb_networkx.adapter import NetworkXAdapter

__all__ = ["NetworkXAdapter"]
