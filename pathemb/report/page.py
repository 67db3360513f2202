"""One HTML file with a model's tables, pictures and map. It loads nothing from anywhere."""

import json
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, Protocol

import numpy as np

from pathemb.arrays import Array
from pathemb.graph import Graph, Keys
from pathemb.graph.layout import Layout, degrees
from pathemb.report import figures
from pathemb.report.projection import project
from pathemb.report.sections import as_html, sections
from pathemb.settings import to_toml
from pathemb.storage.files import FilePath, replacing
from pathemb.storage.outputs import check_ending, output

_MOST_POINTS = 20_000


class Embedding(Protocol):
    """What the page needs of a model."""

    @property
    def graph(self) -> Graph: ...

    def vectors(self, node_type: str) -> tuple[Keys, Array]: ...

    def describe(self) -> dict[str, Any]: ...


def write_page(model: Embedding, path: FilePath, title: str, *, overwrite: bool) -> None:
    """Write the page, under the rule for outputs."""
    check_ending(path, "report", [".html", ".htm"])
    with output(path, "report", overwrite=overwrite), replacing(path) as temporary:
        temporary.write_text(page(model, title), encoding="utf-8")


def page(model: Embedding, title: str) -> str:
    facts = model.describe()
    pictures = figures.schema(facts["graph"])
    if validation := facts.get("validation"):
        scores = {name: found["map@10"] for name, found in validation["systems"].items()}
        pictures += figures.bars("MAP@10 on held-out items, with 95% intervals", scores)
    if search := facts.get("search"):
        pictures += figures.bars("What each path gains alone", {row["path"]: row["alone"] for row in search["rows"]})
    assets = {name: (files(__package__) / f"page.{name}").read_text(encoding="utf-8") for name in ("html", "css", "js")}
    return Template(assets["html"]).substitute(
        title=escape(title),
        style=assets["css"],
        script=assets["js"],
        pictures=pictures + figures.losses(facts["training"]["losses"]),
        tables=as_html(sections(facts)),
        settings=escape(to_toml(facts["settings"])),
        data=json.dumps(_map(model)).replace("<", "\\u003c"),
    )


def _map(model: Embedding) -> dict[str, Any]:
    """The best-linked nodes of each type, in proportion to its size."""
    graph, layout, linked = model.graph, Layout(model.graph), degrees(model.graph)
    types, vectors = [], []
    for number, (kind, nodes) in enumerate(graph.nodes.items()):
        keys, found = model.vectors(kind)
        share = max(_MOST_POINTS * len(nodes) // graph.node_count, 100)
        chosen = np.argsort(-linked[layout[kind]][nodes.find(keys)], kind="stable")[:share]
        types.append({"name": kind, "colour": figures.colour(number), "keys": keys.take(chosen).texts().to_list()})
        vectors.append(found[chosen])
    return {"types": types, "places": project(np.concatenate(vectors)).round(4).tolist(), "total": graph.node_count}
