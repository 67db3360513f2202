"""Fast embeddings of heterogeneous graphs over meta-paths, guided by a ranking task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathemb.errors import PathembError
    from pathemb.graph import Graph
    from pathemb.io import convert, load, write
    from pathemb.model import Model

__all__ = ["Graph", "Model", "PathembError", "convert", "load", "write"]

# Names load on first use, so that `pathemb --help` imports no numerical library.
_MODULES = {"Graph": "graph", "Model": "model", "PathembError": "errors", "convert": "io", "load": "io", "write": "io"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pathemb' has no attribute {name!r}")
    return getattr(import_module(f"pathemb.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
