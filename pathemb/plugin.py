"""Everything that an adapter needs from the core. The built-in adapters import nothing else from it."""

from pathemb.arrays import Array, Matrix, from_cells, ranges
from pathemb.errors import PathembError, choose, examples, unknown
from pathemb.graph.graph import DEFAULT_RELATION, DEFAULT_TYPE, Graph
from pathemb.graph.keys import Keys, check_keys
from pathemb.graph.properties import property_column, split_property
from pathemb.graph.provenance import IGNORED, Field, Provenance, Skipped
from pathemb.graph.relation import Relation, check_weights
from pathemb.io.adapter import Adapter, Selection, Written
from pathemb.io.loading import load_like
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch
from pathemb.model import Model
from pathemb.storage.files import check_writable, replacing
from pathemb.storage.outputs import KNOWN_ENDINGS
from pathemb.storage.results import as_typed, spreadsheet_safe
from pathemb.storage.text import LONGEST_LINE, File, TextPiece
from pathemb.tasks.listed import Links, task_from_links
from pathemb.tasks.task import GraphWithTask, Task, task_of
from pathemb.threads import ThreadPool

__all__ = [
    "DEFAULT_RELATION",
    "DEFAULT_TYPE",
    "IGNORED",
    "KNOWN_ENDINGS",
    "LONGEST_LINE",
    "Adapter",
    "Array",
    "Field",
    "File",
    "Graph",
    "GraphWithTask",
    "Keys",
    "Links",
    "Matrix",
    "Model",
    "PathembError",
    "Provenance",
    "Relation",
    "Selection",
    "Skipped",
    "Task",
    "TextPiece",
    "ThreadPool",
    "Written",
    "as_typed",
    "check_keys",
    "check_weights",
    "check_writable",
    "choose",
    "examples",
    "from_cells",
    "helper",
    "kernel",
    "load_like",
    "prefetch",
    "property_column",
    "ranges",
    "replacing",
    "split_property",
    "spreadsheet_safe",
    "task_from_links",
    "task_of",
    "unknown",
]
