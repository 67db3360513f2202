import json
import os
import subprocess
import sys
from dataclasses import dataclass

import hypothesis
import pytest

import pathemb
from pathemb import cli as command_line
from tests import neo4j_server
from tests.graphs import DEMO

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("quick")
for variable in [name for name in os.environ if name.startswith("NEO4J_")]:
    del os.environ[variable]  # The tests must never reach a user's own database.


def pytest_collection_modifyitems(items):
    for item in items:
        is_on_a_server = {"server_url", "new_server", "browser", "client"} & set(item.fixturenames)
        if is_on_a_server or "neo4j" in item.name or item.path.name == "test_docs.py":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """The receipts for outputs stay out of the user's own folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def bibliography():
    return pathemb.load("demo://", **DEMO)


@pytest.fixture(scope="session")
def model(bibliography):
    return pathemb.train(bibliography, predict="Paper-Author", dim=64)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def fails_with(self, *words):
        """One line on stderr, with all the words, and nothing on stdout."""
        assert self.status in (1, 2) and not self.out, self
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1, self.err
        return all(word in self.err for word in words) or pytest.fail(self.err)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pathemb", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            command_line.main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def python():
    """Runs code in a new process, and returns what it printed."""

    def run(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def client():
    """Of a real Dask scheduler with two worker processes."""
    from tests.clusters import two_workers

    with two_workers() as client:
        yield client


def skip_unless_in_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def new_server(tmp_path_factory):
    def make(settings, **options):
        if reason := neo4j_server.missing_tool():
            skip_unless_in_ci(reason)
        return neo4j_server.Server(tmp_path_factory.mktemp("neo4j"), settings, **options)

    return make


@pytest.fixture(scope="session")
def server_url(request):
    """PATHEMB_TEST_NEO4J_URL may name a server to use instead, with its password. The tests empty it."""
    if url := os.environ.get("PATHEMB_TEST_NEO4J_URL"):
        yield url
        return
    # Every test thereby also shows that the default database need not be called neo4j.
    with request.getfixturevalue("new_server")({"initial.dbms.default_database": "library"}) as server:
        yield server.url


@pytest.fixture
def database(server_url):
    with neo4j_server.Client(server_url) as client:
        client.empty()
        yield client
