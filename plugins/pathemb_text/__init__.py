"""Files and data frames: tables, the original program's format, and vector files.

A table goes through `formats` (to data frames), `layout` (what its columns mean), `rows` (to word numbers) and
`builder` (to a graph). The original's files go through `scanner`, `records` and `original`.
"""

from pathemb_text.adapters import NumpyAdapter, TableAdapter, TextAdapter

__all__ = ["NumpyAdapter", "TableAdapter", "TextAdapter"]
