"""A throwaway Neo4j on loopback, from its Maven artifact. The tests and the benchmarks share it."""

import os
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import neo4j

VERSION = os.environ.get("PATHEMB_TEST_NEO4J_VERSION", "5.26.30")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pathemb-tests"
JAVA = Path(os.environ["JAVA_HOME"], "bin", "java") if "JAVA_HOME" in os.environ else shutil.which("java")
OPENED = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")


def missing_tool():
    if not JAVA:
        return "Java is not installed"
    return None if (CACHE / VERSION).exists() or shutil.which("mvn") else "Maven is not installed"


def jars(artifacts, folder):
    """The folder with the jars of some Maven artifacts, fetched on first use."""
    if not folder.exists():
        work = folder.with_name(f"{folder.name}.{secrets.token_hex(4)}")
        work.mkdir(parents=True)
        entry = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
        needed = "".join(f"<dependency>{entry.format(*artifact.split(':'))}</dependency>" for artifact in artifacts)
        pom = f"<modelVersion>4.0.0</modelVersion>{entry.format('x', 'x', 1)}<dependencies>{needed}</dependencies>"
        (work / "pom.xml").write_text(f"<project>{pom}</project>")
        command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=."]
        subprocess.run(command, cwd=work, check=True)
        work.rename(folder)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, home, settings=None, heap="1g", lib=None):
        self.home, self.heap, self.port, self.password = Path(home), heap, free_port(), secrets.token_hex(8)
        self.lib = lib or jars([f"org.neo4j:neo4j:{VERSION}"], CACHE / VERSION)
        self.url = f"neo4j://neo4j:{self.password}@127.0.0.1:{self.port}"
        self.modern, self.process = not VERSION.startswith("5."), None
        # Without these the server would report its use over the internet.
        quiet = ["dbms.usage_report.enabled", "client.allow_telemetry", "server.http.enabled", "server.https.enabled"]
        quiet += ["server.fleet_discovery.enabled", "dbms.fleet_manager.enabled"] * self.modern
        configuration = {
            **dict.fromkeys([*quiet, "db.tx_log.preallocate"], "false"),
            "server.default_listen_address": "127.0.0.1",
            "server.bolt.listen_address": f"127.0.0.1:{self.port}",
            "server.bolt.advertised_address": f"127.0.0.1:{self.port}",
            "dbms.security.auth_enabled": "true",
            "server.memory.pagecache.size": "512m",
            **(settings or {}),
        }
        (self.home / "conf").mkdir(parents=True, exist_ok=True)
        (self.home / "conf/neo4j.conf").write_text(
            "".join(f"{name}={value}\n" for name, value in configuration.items())
        )
        self.admin("dbms", "set-initial-password", self.password)

    def _java(self, *arguments):
        options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        options += ["--enable-native-access=ALL-UNNAMED", "-Dio.netty.tryReflectionSetAccessible=true"]
        options += ["--sun-misc-unsafe-memory-access=allow", "--add-modules=jdk.incubator.vector"] * self.modern
        command = [JAVA, *options, "-Dfile.encoding=UTF-8", f"-Xmx{self.heap}", "-cp", f"{self.lib}/*", *arguments]
        environment = os.environ | {"NEO4J_HOME": str(self.home), "NEO4J_CONF": str(self.home / "conf")}
        with (self.home / "output.log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.home, env=environment, stdout=log, stderr=log, stdin=subprocess.DEVNULL
            )

    def admin(self, *arguments):
        if self._java("org.neo4j.cli.AdminTool", *arguments).wait():
            raise RuntimeError((self.home / "output.log").read_text())

    def start(self):
        (self.home / "output.log").write_text("")
        main = "Neo4jCommunity" if self.modern else "CommunityEntryPoint"
        folders = f"--home-dir={self.home}", f"--config-dir={self.home / 'conf'}"
        self.process = self._java(f"org.neo4j.server.{main}", *folders, "--console-mode")
        deadline = time.monotonic() + 180
        while "Started." not in (log := (self.home / "output.log").read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(log)
            time.sleep(0.1)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Client:
    """Plain Cypher, with none of pathemb's own code in the way. Calling it returns the rows as tuples."""

    def __init__(self, url):
        parts = urlsplit(url)
        self.url, self.password, self.address = url, parts.password, f"{parts.scheme}://{parts.hostname}:{parts.port}"
        auth = parts.username, parts.password
        self.driver = neo4j.GraphDatabase.driver(self.address, auth=auth, notifications_min_severity="OFF")

    def __call__(self, query, **parameters):
        with self.driver.session() as session:
            return [tuple(record) for record in session.run(query, parameters)]

    def value(self, query, **parameters):
        return self(query, **parameters)[0][0]

    def empty(self):
        for kind, shown in (
            ("CONSTRAINT", "CONSTRAINTS YIELD name"),
            ("INDEX", "INDEXES YIELD name, type WHERE type <> 'LOOKUP'"),
        ):
            for name, *_ in self(f"SHOW {shown}"):
                self(f"DROP {kind} $name", name=name)
        self("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.close()
