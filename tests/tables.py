"""Helpers for the tests of tables and text files."""

import json
import shlex
import zipfile
from collections import Counter
from pathlib import Path
from xml.sax.saxutils import escape

import pytest

import pathemb
from tests.graphs import edges_of


def saved(name, content):
    """Writes the file of a source such as ``t.csv:a=A``, and returns that source."""
    Path(name.partition(":")[0]).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def pairs(graph, relation=None):
    return {edge[3:]: weight for edge, weight in edges_of(graph).items() if relation in (None, edge[1])}


def counts(graph):
    """The nodes of each type, and the edges of each relation name."""
    edges = Counter()
    for relation in graph.relations:
        edges[relation.name] += len(relation)
    return {node_type: len(keys) for node_type, keys in graph.nodes.items()}, dict(edges)


def roles(graph):
    return {field.name: field.role for field in graph.provenance.fields}


def skipped(graph):
    return {part.what: part.count for part in graph.provenance.skipped}


def advised(source, **options):
    """Expects a refusal, and loads what the command at its end says."""
    with pytest.raises(pathemb.PathembError, match="pathemb inspect") as refusal:
        pathemb.load(source, **options)
    words = iter(shlex.split(str(refusal.value).rpartition("pathemb inspect")[2]))
    sources = []
    for word in words:
        if word == "--split":
            options["split"] = [*options.get("split", []), next(words)]
        elif word == "--option":
            name, _, value = next(words).partition("=")
            options[name] = json.loads(value)
        elif word.startswith("--"):
            options[word.removeprefix("--")] = next(words)
        else:
            sources.append(word)
    return pathemb.load(sources, **options)


def workbook(path, **sheets):
    """The least that makes an .xlsx file, with a list of rows for each sheet."""

    def cell(column, row, value):
        place = f'r="{chr(ord("A") + column)}{row}"'
        if isinstance(value, str):
            return f'<c {place} t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None else f"<c {place}><v>{value}</v></c>"

    with zipfile.ZipFile(path, "w") as archive:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        links = "".join(
            f'<Relationship Id="{name}" Type="/worksheet" Target="worksheets/{name}.xml"/>' for name in sheets
        )
        main = 'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument"'
        archive.writestr(
            "_rels/.rels", f'<Relationships><Relationship {main} Target="xl/workbook.xml"/></Relationships>'
        )
        archive.writestr("xl/workbook.xml", f'<workbook xmlns:r="r"><sheets>{listed}</sheets></workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            body = "".join(
                f'<row r="{number}">{"".join(cell(column, number, value) for column, value in enumerate(row))}</row>'
                for number, row in enumerate(rows, 1)
            )
            archive.writestr(f"xl/worksheets/{name}.xml", f"<worksheet><sheetData>{body}</sheetData></worksheet>")


def property_of(graph, node_type, name):
    return graph.properties[node_type][name].to_list()
