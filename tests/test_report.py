import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb.plugin import Keys
from pathemb.report.projection import project
from tests.conftest import skip_unless_in_ci

MARKUP = "</script><img src=x onerror=document.title='broken'><!-- $title"


@pytest.fixture(scope="module")
def marked_up():
    graph = pathemb.load("demo://400", text="Paper.title")
    graph = replace(
        graph, nodes={**graph.nodes, "Author": Keys([f"{name} {MARKUP}" for name in graph.nodes["Author"]])}
    )
    graph = replace(graph, relations=(replace(graph.relations[0], name=MARKUP), *graph.relations[1:]))
    return pathemb.train(graph, predict="Paper-Author", dim=16, search=True, passes=2, samples=1000)


def test_the_map_keeps_clusters_apart():
    random, group = np.random.default_rng(0), np.arange(600) % 6
    places = project((random.normal(size=(6, 20))[group] + random.normal(0, 0.4, (600, 20))).astype("f4"))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(600)
    assert (group[distances.argmin(axis=1)] == group).mean() > 0.97


def test_notebooks_get_escaped_tables(marked_up):
    for html in (marked_up._repr_html_(), marked_up.graph._repr_html_()):
        assert "<table" in html and "&lt;img" in html and "<img" not in html


def test_the_page_works_offline_in_a_browser_with_markup_in_names(cli, marked_up, tmp_path):
    marked_up.save("m")
    cli("report", "m", "-o", "page.html")
    page = Path("page.html").read_text()
    assert not re.search("https?:", page) and all(
        title in page for title in ("Schema", "Loss: task", "each path", "MAP@10")
    )
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        skip_unless_in_ci("Chromium is not installed")
    typing = "byId('search').value = 'ONERROR'; byId('search').dispatchEvent(new Event('input'));"
    Path("page.html").write_text(page.replace("</body>", f"<script>{typing}</script></body>"))
    quiet = "headless disable-gpu disable-quic no-first-run "
    quiet += "disable-background-networking disable-component-update disable-sync"
    flags = [f"--{flag}" for flag in quiet.split()] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>m · pathemb</title>" in shown and "<img" not in shown
    assert len(re.findall(r"<li [^>]*>[^<]*&lt;img src=x", shown)) == len(marked_up.vectors("Author")[0])
