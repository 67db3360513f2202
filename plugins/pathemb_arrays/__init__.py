"""Graphs that are lists of edges, arrays or sparse matrices, and Matrix Market files."""

from pathemb_arrays.adapter import ArrayAdapter

__all__ = ["ArrayAdapter"]
