"""A throwaway Neo4j on loopback, from its Maven artifact. The tests and the benchmarks share it."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import neo4j

VERSION = os.environ.get("PATHEMB_TEST_NEO4J_VERSION", "5.26.30")
NEWEST = "2026.08.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pathemb-tests"
OPENED = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")


def java_for(version):
    """A Java that runs a version of Neo4j: that of JAVA_HOME or the PATH, or else one that the system has."""
    homes = [os.environ[name] for name in ("JAVA_HOME", "PATHEMB_TEST_JAVA_HOME") if name in os.environ]
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parent.parent)
    homes += sorted(Path("/usr/lib/jvm").glob("*"))
    suitable = (17, 21) if version.startswith("5.") else (21, 25)
    for home in map(Path, homes):
        release = (home / "release").read_text() if (home / "release").exists() else ""
        if (major := re.search(r'JAVA_VERSION="(\d+)', release)) and int(major[1]) in suitable:
            return home / "bin" / "java"
    return None


def missing_tool(version=VERSION):
    if not java_for(version):
        return f"No Java for Neo4j {version} is installed"
    return None if (CACHE / version).exists() or shutil.which("mvn") else "Maven is not installed"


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
    def __init__(self, home, settings=None, heap="1g", lib=None, version=VERSION):
        self.home = Path(home)
        self.heap = heap
        self.version = version
        self.lib = lib or jars([f"org.neo4j:neo4j:{version}"], CACHE / version)
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.url = f"neo4j://neo4j:{self.password}@127.0.0.1:{self.port}"
        self.process = None
        self._configure(settings or {})
        self.admin("dbms", "set-initial-password", "--", self.password)

    @property
    def is_version_5(self):
        return self.version.startswith("5.")

    def _configure(self, settings):
        # Without these the server would report its use over the internet.
        off = ["dbms.usage_report.enabled", "client.allow_telemetry", "server.http.enabled", "server.https.enabled"]
        if not self.is_version_5:
            off += ["server.fleet_discovery.enabled", "dbms.fleet_manager.enabled"]
        configuration = {
            **dict.fromkeys(off, "false"),
            "db.tx_log.preallocate": "false",
            "server.default_listen_address": "127.0.0.1",
            "server.bolt.listen_address": f"127.0.0.1:{self.port}",
            "server.bolt.advertised_address": f"127.0.0.1:{self.port}",
            "dbms.security.auth_enabled": "true",
            "server.memory.pagecache.size": "512m",
            **settings,
        }
        (self.home / "conf").mkdir(parents=True, exist_ok=True)
        lines = (f"{name}={value}\n" for name, value in configuration.items())
        (self.home / "conf/neo4j.conf").write_text("".join(lines))

    def _java(self, *arguments):
        options = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        options += ["--enable-native-access=ALL-UNNAMED", "-Dio.netty.tryReflectionSetAccessible=true"]
        options += ["-Dfile.encoding=UTF-8", f"-Xmx{self.heap}"]
        if not self.is_version_5:
            options += ["-Dsun.misc.unsafe.memory.access=allow", "--add-modules=jdk.incubator.vector"]
        command = [java_for(self.version), *options, "-cp", f"{self.lib}/*", *arguments]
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
        main = "CommunityEntryPoint" if self.is_version_5 else "Neo4jCommunity"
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
        self.url = url
        self.password = parts.password
        self.address = f"{parts.scheme}://{parts.hostname}:{parts.port}"
        auth = parts.username, parts.password
        self.driver = neo4j.GraphDatabase.driver(self.address, auth=auth, notifications_min_severity="OFF")

    def __call__(self, query, **parameters):
        with self.driver.session() as session:
            return [tuple(record) for record in session.run(query, parameters)]

    def value(self, query, **parameters):
        return self(query, **parameters)[0][0]

    def empty(self):
        for (name,) in self("SHOW CONSTRAINTS YIELD name"):
            self("DROP CONSTRAINT $name", name=name)
        for (name,) in self("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' RETURN name"):
            self("DROP INDEX $name", name=name)
        self("MATCH (n) CALL { WITH n DETACH DELETE n } IN TRANSACTIONS")

    def snapshot(self):
        """Something that changes with any node, relationship or index."""
        return (
            self("MATCH (n) RETURN labels(n), properties(n) ORDER BY id(n)"),
            self("MATCH ()-[r]->() RETURN type(r), properties(r) ORDER BY id(r)"),
            self("SHOW INDEXES YIELD name, id RETURN name, id ORDER BY name"),
        )

    def vector_indexes(self):
        """The dimensions of each vector index, by its name."""
        query = "SHOW VECTOR INDEXES YIELD name, options RETURN name, options.indexConfig['vector.dimensions']"
        return dict(self(query))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.close()
