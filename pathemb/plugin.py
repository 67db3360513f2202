"""Everything that an adapter needs from the core. The built-in adapters import nothing else from it."""

from pathemb.adapters import Adapter, Selection, Written
from pathemb.arrays import Array, Matrix, from_cells, ranges
from pathemb.errors import PathembError, choose, examples, unknown
from pathemb.files import as_typed, check_writable, replacing, spreadsheet_safe
from pathemb.graph import DEFAULT_RELATION, DEFAULT_TYPE, Graph, check_keys, property_column, split_property
from pathemb.io import load_like
from pathemb.kernels.compiler import helper, kernel
from pathemb.kernels.lanes import prefetch
from pathemb.keys import Keys
from pathemb.machine import Crew
from pathemb.model import Model
from pathemb.relation import Relation, check_weights
from pathemb.task import Task

__all__ = [
    "DEFAULT_RELATION",
    "DEFAULT_TYPE",
    "Adapter",
    "Array",
    "Crew",
    "Graph",
    "Keys",
    "Matrix",
    "Model",
    "PathembError",
    "Relation",
    "Selection",
    "Task",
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
    "unknown",
]
