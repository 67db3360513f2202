"""Fast embeddings of heterogeneous graphs over meta-paths, guided by a ranking task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathemb.errors import PathembError
    from pathemb.evaluation.scoring import evaluate
    from pathemb.graph import Graph
    from pathemb.io.loading import load
    from pathemb.io.writing import convert, write
    from pathemb.model import Model
    from pathemb.settings import MetaPath, Settings
    from pathemb.training.workflow import train, train_and_save

__version__ = "0.2.0"
__all__ = [
    "Graph",
    "MetaPath",
    "Model",
    "PathembError",
    "Settings",
    "convert",
    "evaluate",
    "load",
    "train",
    "train_and_save",
    "write",
]

# Names load on first use, so that `pathemb --help` imports no numerical library.
_MODULES = {
    "Graph": "graph",
    "MetaPath": "settings",
    "Model": "model",
    "PathembError": "errors",
    "Settings": "settings",
    "convert": "io.writing",
    "evaluate": "evaluation.scoring",
    "load": "io.loading",
    "train": "training.workflow",
    "train_and_save": "training.workflow",
    "write": "io.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pathemb' has no attribute {name!r}")
    return getattr(import_module(f"pathemb.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
