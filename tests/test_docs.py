"""The manual's commands and snippets, the examples, and the script that Docker runs."""

import doctest
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import pathemb
from pathemb.settings import MetaPath, Settings, tomllib
from tests.graphs import write_folder, write_vispubdata

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run(*command, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, env=os.environ | {"PATH": path} | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def connected(database, monkeypatch):
    monkeypatch.setenv("NEO4J_URI", database.address)
    monkeypatch.setenv("NEO4J_PASSWORD", database.password)
    return database


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_works_as_written(page, request, bibliography):
    """Blocks marked sh, python and cypher run in order, in one folder. Those marked bash install or benchmark."""
    text, names = page.read_text(encoding="utf-8"), {}
    blocks = re.findall(r"```(sh|python|cypher)\n(.*?)```", text, re.DOTALL)
    database = request.getfixturevalue("connected") if any("neo4j://" in code for _, code in blocks) else None
    write_folder(bibliography, "data")
    if page.name == "tutorial.md":
        write_vispubdata(bibliography, papers=800)
    for language, code in blocks:
        code = code.replace("neo4j://localhost", database.address) if database else code
        if language == "sh":
            run("sh", "-ec", code)
        elif language == "python":
            exec(code, names)
        else:
            assert database(code)
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./]+)[)#]", text))


@pytest.mark.parametrize("name", [name for name in pathemb.__all__ if ">>>" in getattr(pathemb, name).__doc__])
def test_the_example_in_a_docstring_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(pathemb, name).__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_every_setting_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/settings.md").read_text(encoding="utf-8")))
    assert not (Settings.model_fields.keys() | MetaPath.model_fields.keys()) - documented


def test_the_docker_script_can_run_twice(connected):
    for _ in range(2):
        assert "queryNodes" in run("sh", ROOT / "docker/demo.sh")
    assert connected.value("MATCH (p:Paper) RETURN count(p.embedding_query)") == 2000


def test_the_neo4j_examples(connected):
    pathemb.convert("demo://", connected.url)
    assert "queryNodes" in run("python", ROOT / "examples/neo4j_train.py")
    assert len(run("python", ROOT / "examples/neo4j_query.py").splitlines()) == 10


def test_the_networkx_example():
    assert "Theresa Anderson" in run("python", ROOT / "examples/networkx_graph.py")


def test_the_ieee_vis_example_on_generated_files_of_the_same_form(bibliography):
    write_vispubdata(bibliography)
    assert float(re.search(r"later papers: (\S+)", run("python", ROOT / "examples/ieee_vis.py", "."))[1]) > 0.2


def test_the_outside_adapter(tmp_path):
    package = ROOT / "examples/adapter"
    ((name, target),) = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"][
        "pathemb.adapters"
    ].items()
    (installed := Path("pathemb_sqlite-0.dist-info")).mkdir()
    (installed / "METADATA").write_text("Name: pathemb-sqlite\n")
    (installed / "entry_points.txt").write_text(f"[pathemb.adapters]\n{name} = {target}\n")
    with closing(sqlite3.connect("g.sqlite", isolation_level=None)) as database:
        database.execute("CREATE TABLE edges AS SELECT 1 AS source, 'b' AS target, 2 AS weight UNION SELECT 1, 3, NULL")
        command = "pathemb train g.sqlite --write g.sqlite --dim 4 --option node_type=Person"
        assert "Person" in run(*command.split(), PYTHONPATH=f"{package}{os.pathsep}{tmp_path}")
        assert set(database.execute("SELECT key, length(vector) FROM vectors")) == {(1, 16), ("b", 16), (3, 16)}
