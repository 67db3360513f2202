"""Fast embeddings of heterogeneous graphs over meta-paths, guided by a ranking task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathemb.errors import PathembError
    from pathemb.evaluation import evaluate
    from pathemb.graph import Graph
    from pathemb.io import convert, load, write
    from pathemb.model import Model
    from pathemb.settings import MetaPath
    from pathemb.training.run import train

__all__ = ["Graph", "MetaPath", "Model", "PathembError", "convert", "evaluate", "load", "train", "write"]

# Names load on first use, so that `pathemb --help` imports no numerical library.
_MODULES = {
    "Graph": "graph",
    "MetaPath": "settings",
    "Model": "model",
    "PathembError": "errors",
    "convert": "io",
    "evaluate": "evaluation",
    "load": "io",
    "train": "training.run",
    "write": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pathemb' has no attribute {name!r}")
    return getattr(import_module(f"pathemb.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
