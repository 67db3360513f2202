"""One HTML file with a model's verdict, charts, map and tables. It loads nothing from anywhere."""

import json
from dataclasses import asdict
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, Protocol

from pathemb.arrays import Array
from pathemb.graph import Graph, Keys
from pathemb.history import History
from pathemb.labels.model import LabelModel
from pathemb.report import charts, verdict
from pathemb.report.node_map import node_map
from pathemb.report.sections import Section, as_html, sections
from pathemb.settings import ResolvedSettings, to_toml
from pathemb.storage.files import FilePath, replacing
from pathemb.storage.outputs import check_ending, output
from pathemb.tasks.task import Task

_SCRIPTS = ("charts.js", "search.js", "map.js", "explorer.js")
_VECTOR_MAP = "Nodes with similar vectors tend to lie together."
_LABEL_MAP = "They are placed by their chances of each label, so the clusters do not show that the labels are right."


class Embedding(Protocol):
    """What the page needs of a model."""

    @property
    def graph(self) -> Graph: ...

    @property
    def history(self) -> History: ...

    @property
    def task(self) -> Task | None: ...

    @property
    def labels(self) -> LabelModel | None: ...

    @property
    def settings(self) -> ResolvedSettings: ...

    def vectors(self, node_type: str) -> tuple[Keys, Array]: ...

    def describe(self) -> dict[str, Any]: ...


def write_page(model: Embedding, path: FilePath, title: str, *, overwrite: bool) -> None:
    """Write the page, under the rule for outputs."""
    check_ending(path, "report", [".html", ".htm"])
    with output(path, "report", overwrite=overwrite), replacing(path) as temporary:
        temporary.write_text(page(model, title), encoding="utf-8")


def page(model: Embedding, title: str) -> str:
    facts = model.describe()
    history = model.history
    opening = _verdict(model)
    nodes = node_map(model.graph, model.vectors, model.labels)
    details = [charts.path_gains(history.search)] if history.search else []
    return Template(_asset("page.html")).substitute(
        title=escape(title),
        verdict=escape(opening.text),
        results="".join(map(charts.scores, opening.scoreboards)) + charts.schema(model.graph),
        coverage=f"{nodes.coverage} {_LABEL_MAP if model.labels else _VECTOR_MAP}",
        details="".join([*details, *map(_table, sections(facts))]),
        curves=charts.losses(history.training.losses),
        settings=escape(to_toml(facts["settings"])),
        # Inside a script element, a "<" could begin the tag that ends it.
        data=json.dumps(asdict(nodes), separators=(",", ":")).replace("<", "\\u003c"),
        style=_asset("page.css"),
        plotly=_plotly_script(),
        script="\n".join(map(_asset, _SCRIPTS)),
    )


def _verdict(model: Embedding) -> verdict.Verdict:
    if model.labels:
        return verdict.of_labels(model.labels)
    if model.task:
        return verdict.of_ranking(model.task, model.settings.predict, model.history.validation)
    return verdict.of_embedding(model.graph, model.settings.dim)


def _table(section: Section) -> str:
    """A table that is wider than the screen scrolls by itself."""
    return f'<div class="scrolls">{as_html(iter([section]))}</div>'


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _plotly_script() -> str:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]  # Only a report pays for this import.

    return str(get_plotlyjs())
