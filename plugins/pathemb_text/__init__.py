"""Files: the original program's format, tables, and vector files."""

from pathemb_text.folder import TextAdapter
from pathemb_text.tables import TableAdapter
from pathemb_text.vectors import NumpyAdapter

__all__ = ["NumpyAdapter", "TableAdapter", "TextAdapter"]
