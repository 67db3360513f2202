"""NetworkX graphs, and the files that NetworkX reads."""

from pathemb_networkx.adapter import NetworkXAdapter

__all__ = ["NetworkXAdapter"]
