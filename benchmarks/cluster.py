"""Training in partitions, on a real Dask scheduler with worker processes on this machine.

python -m benchmarks.cluster quality DATA         # against one machine, on any folder of the data
python -m benchmarks.cluster rate                 # two workers of one thread against one process with two
python -m benchmarks.cluster rate --link 1gbit    # each worker in a network namespace; needs root
python -m benchmarks.cluster memory               # a table of three times a worker's memory limit
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import psutil
from distributed import Client

import pathemb
from benchmarks.graphs import skewed
from benchmarks.harness import PATHEMB, command, timed
from benchmarks.links import arguments_of, figures, inside, ranked
from benchmarks.scoring import macro_f1, ranking
from benchmarks.workers import cluster
from pathemb.plugin import Graph, Keys, Relation
from pathemb.training.trainer import Progress

# With these, glibc keeps what a process frees, and does not hand it back to the system.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33), "MALLOC_ARENA_MAX": "1"}
_TEAM = 4


def quality(work: Path, data: Path, seeds: int, worker_counts: list[int]) -> None:
    """Through the command line. No workers stand for one machine."""
    model = work / "model.pathemb"
    source = arguments_of(data) if (data / "arguments.txt").exists() else [data]
    for workers in worker_counts:
        runs = []
        with cluster(work, workers) if workers else nullcontext() as client, inside(data):
            where = ["--scheduler", client.scheduler.address] if client else []
            for seed in range(seeds):
                seconds, _ = command(PATHEMB, "train", *source, "--seed", seed, "-o", model, *where)
                runs.append(_scores(model, data) | {"seconds": seconds})
        means = ", ".join(f"{name} {np.mean([run[name] for run in runs]):.4g}" for name in runs[0])
        print(f"{f'{workers} workers' if workers else 'One machine'}: {means}", flush=True)


def _scores(file: Path, data: Path) -> dict[str, float]:
    if (data / "answers.csv").exists():
        return dict(zip(("MAP@10", "Recall@20", "nDCG@20"), figures(ranked(file), data), strict=True))
    model = pathemb.Model.load(file)
    if model.task:
        return {"MAP@10": ranking(model, data)[1], "by vectors alone": ranking(model, data, vectors_only=True)[1]}
    return {"Macro-F1": macro_f1(model.graph, model.table, data)}


def rate(work: Path, edges: int, link: str | None, predict: str | None, limit: int, *, warm: bool) -> None:
    graph = skewed(edges)
    job = {"predict": predict, "passes": 2, "validation": False} if predict else {}
    first_job = job or {"samples": 100_000, "smoothing": 1}  # Loads the kernels.
    pathemb.train(skewed(20_000), **first_job)
    seconds, alone = timed(lambda: pathemb.train(graph, threads=2, **job).history.training)
    print(f"One process: {alone.samples / alone.seconds:,.0f} samples a second, {seconds:.1f} s in all")

    os.environ |= _KEEP_MEMORY if warm else {}
    with cluster(work, 2, str(limit), link) as client:
        sent = {}

        def count(progress: Progress) -> None:
            sent[progress.stage] = _sent(client)

        def train(source: Graph, settings: dict[str, object]) -> pathemb.Model:
            options = {"settings": settings | {"threads": 1}, "scheduler": client, "progress": count}
            return pathemb.train_and_save(source, work / "model.pathemb", **options).model

        train(graph if warm else skewed(20_000), job if warm else first_job)
        before = _sent(client)
        seconds, record = timed(lambda: train(graph, job).history.training)
    share = (record.samples / record.seconds) / (alone.samples / alone.seconds)
    print(
        f"Two workers: {record.samples / record.seconds:,.0f} samples a second ({share:.0%}), {seconds:.1f} s in all; "
        f"{record.samples:,} samples in {record.chunk} chunks, and {record.smoothing_rounds} rounds of smoothing; "
        f"workers sent {(sent['Training'] - before) / record.samples:,.1f} bytes for each sample"
    )


def help_desk(nodes: int) -> Graph:
    """Half of the nodes are tickets. Each has two of a team's tags, and goes to one of that team's engineers."""
    random = np.random.default_rng(0)
    teams = -(-nodes // (4 * _TEAM))
    sizes = {"Ticket": 2 * _TEAM * teams, "Engineer": _TEAM * teams, "Tag": _TEAM * teams}

    def relation(name: str, target: str, each: int) -> Relation:
        tickets = np.arange(sizes["Ticket"]).repeat(each)
        ends = tickets % teams + teams * random.integers(_TEAM, size=len(tickets))
        return Relation.from_edges("Ticket", name, target, tickets, ends, shape=(sizes["Ticket"], sizes[target]))

    keys = {node_type: Keys(np.arange(size)) for node_type, size in sizes.items()}
    return Graph(keys, (relation("ASSIGNED", "Engineer", 1), relation("TAGGED", "Tag", 2)))


def memory(work: Path, limit: int, ratio: float, dim: int, *, has_task: bool) -> None:
    source = work / "graph.pathemb"
    model = work / "model.pathemb"
    nodes = round(ratio * limit / (4 * dim))
    pathemb.convert(help_desk(nodes) if has_task else skewed(10 * nodes + 100), source)
    task = ("--predict", "Ticket-Engineer", "--set", "passes=1") if has_task else ()
    with cluster(work, 1, str(limit)) as client:
        (before,) = client.nthreads()
        _show_peak("train", source, "-o", model, "--dim", dim, *task, "--scheduler", client.scheduler.address)
        assert list(client.nthreads()) == [before], "The worker was restarted."
        (worker_peak,) = client.run(_peak_bytes).values()
    opened = pathemb.Model.load(model)
    print(f"Table {opened.table.nbytes / 1e6:,.0f} MB, limit {limit / 1e6:,.0f} MB, worker {worker_peak / 1e6:.0f} MB")
    if validation := opened.history.validation:
        print("Held-out MAP@10:", {name: round(each["map@10"].mean, 3) for name, each in validation.systems.items()})
        _show_peak("rank", model, *(part for ticket in range(500) for part in ("--item", ticket)))
    _show_peak("similar", model, "Ticket:1" if has_task else "p1")
    _show_peak("export", model, work / "vectors.parquet")


def _show_peak(step: str, *arguments: object) -> None:
    """A command's peak memory, without the pages of mapped files, which the system can take back at any time."""
    peak = 0
    began = time.perf_counter()
    with psutil.Popen([PATHEMB, step, *map(str, arguments)], stdout=subprocess.DEVNULL) as running:
        while running.poll() is None:
            memory = running.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    assert running.returncode == 0
    print(f"{step}: {peak / 1e6:.0f} MB, {time.perf_counter() - began:.0f} s", flush=True)


def _sent(client: Client) -> int:
    """The bytes that workers have sent, to each other and to the client."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["quality", "rate", "memory"])
    parser.add_argument("data", type=Path, nargs="?", help="for quality: a folder such as aminer_labels")
    parser.add_argument("--seeds", type=int, default=3, help="for quality")
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2, 4], help="for quality: 0 is one machine")
    parser.add_argument("--edges", type=float, default=1e7, help="for rate: ten for each node")
    parser.add_argument("--link", help="for rate: each worker's bandwidth, as tc spells it")
    parser.add_argument("--predict", help="for rate: a task, such as Paper-Author")
    parser.add_argument("--warm", action="store_true", help="for rate: a second run, on workers that keep their memory")
    parser.add_argument("--limit", type=float, help="a worker's memory in bytes: 8e9 for rate, and 1e9 for memory")
    parser.add_argument("--ratio", type=float, default=3, help="for memory: the table's size over that limit")
    parser.add_argument("--dim", type=int, default=1024, help="for memory")
    parser.add_argument("--no-task", action="store_true", help="for memory")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if given.part == "quality":
            quality(Path(work), given.data.resolve(), given.seeds, given.workers)
        elif given.part == "rate":
            rate(Path(work), int(given.edges), given.link, given.predict, int(given.limit or 8e9), warm=given.warm)
        else:
            memory(Path(work), int(given.limit or 1e9), given.ratio, given.dim, has_task=not given.no_task)


if __name__ == "__main__":
    main()
