"""Each step that a user waits for, from Python and from the command line, at each size."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np

import pathemb
from benchmarks.harness import PATHEMB, Bench, command, in_child, timed

SIZES = 10**4, 10**6, 10**7, 10**8
DIM = 128
TRAINING = ("Train without a task", "Validate and train with a task")
_FORMATS = {"text": "", "CSV": ".csv", "Parquet": ".parquet", "a saved graph": ".pathemb"}
_LONG_PATH = "Author-Paper-Word-Paper-Author"


class Step(NamedTuple):
    """`prepare` is not timed, and returns the job that is. The command's time includes reading and saving."""

    prepare: Callable[[], Callable[[], object]]
    arguments: tuple = ()
    largest: float = np.inf


def steps(saved: Path) -> dict[str, Step]:
    """In order: a step may read the model that an earlier one left beside the `saved` graph."""
    work = saved.parent
    file = saved.with_stem(f"{saved.stem}-model")
    graph = partial(pathemb.load, saved)
    model = partial(pathemb.Model.load, file)

    def training(largest: float = np.inf, search: bool = False, **settings: object) -> Step:
        options = [f"--set={name}={value}" for name, value in settings.items()]
        if search:
            options.append("--search")
        arguments = "train", saved, "-o", file, *options
        return Step(lambda: partial(pathemb.train, graph(), search=search, **settings), arguments, largest)

    def filled(network: nx.Graph) -> nx.Graph:
        pathemb.convert(graph(), network)
        return network

    def many_items() -> Callable[[], object]:
        opened = model()
        items = opened.items().take(np.arange(500))
        lines = (f"{row}\tw{word}\t1\n" for row, word in zip(*items.features["Word"].nonzero(), strict=True))
        (work / "items.txt").write_text("".join(lines))
        return partial(opened.predict, items)

    found = {}
    for name, suffix in _FORMATS.items():
        old = saved.with_suffix(suffix)
        new = work / f"written{suffix}"
        found[f"Write {name}"] = Step(lambda new=new: partial(pathemb.convert, graph(), new), ("convert", saved, new))
        found[f"Read {name}"] = Step(lambda old=old: partial(pathemb.load, old), ("inspect", old))
    found["Write NetworkX"] = Step(lambda: partial(pathemb.convert, graph(), nx.MultiDiGraph()), (), 10**6)
    found["Read NetworkX"] = Step(lambda: partial(pathemb.load, filled(nx.MultiDiGraph())), (), 10**6)
    original = {"objective": "original", "samples": 10**7}
    task = {"predict": "Paper-Author", "dim": DIM}
    found |= {
        "Set up a sampler of four hops": training(paths=_LONG_PATH, samples=1, dim=16),
        "10M samples of that path": training(paths=_LONG_PATH, **original),
        "10M skip-gram samples": training(**original),
        "10M hinge samples": training(network_loss="hinge", **original),
        "10M joint samples, the original's objective": training(validation=False, **task, **original),
        "One softmax pass": training(validation=False, passes=1, **task),
        "Search for paths, and train": training(10**6, search=True, **task),
        TRAINING[0]: training(),
        TRAINING[1]: training(**task),
        "Open the model": Step(lambda: model),
        "Save the model": Step(lambda: partial(model().save, work / "written.pathemb")),
        "Similar nodes": Step(lambda: partial(model().similar, "Word", "w1"), ("similar", file, "w1")),
        "Rank one item": Step(lambda: partial(model().rank, {"Word": "w1"}), ("rank", file, "-f", "Word=w1")),
        "Rank 500 items": Step(many_items, ("rank", file, "--items", work / "items.txt", "-o", work / "ranked.txt")),
    }
    for name, new in (("Parquet", work / "written.parquet"), ("text", work / "written.txt")):
        found[f"Export {name}"] = Step(lambda new=new: partial(pathemb.write, model(), new), ("export", file, new))
    return found


def _from_python(name: str, *files: Path) -> float:
    """The step's seconds on the last graph. The smallest goes before it, to load the kernels and modules."""
    for saved in files:
        seconds, _ = timed(steps(saved)[name].prepare())
        _tidy(saved.parent)
    return seconds


def _from_command(step: Step, work: Path) -> tuple[float, int]:
    found = command(PATHEMB, *step.arguments)
    _tidy(work)
    return found


def _tidy(work: Path) -> None:
    for path in work.glob("written*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def sizes(bench: Bench) -> None:
    found = {}
    smallest = bench.generated(SIZES[0], ".pathemb")
    for edges in (size for size in SIZES if size <= bench.largest):
        saved = [bench.generated(edges, suffix) for suffix in _FORMATS.values()][-1]
        for name, step in steps(saved).items():
            if edges > step.largest:
                continue
            text = f"{in_child(_from_python, name, smallest, saved):.2f} s"
            if step.arguments:
                seconds, peak = found[edges, name] = _from_command(step, bench.work)
                text += f" / {seconds:.2f} s, {peak / 1e9:.2f} GB"
            bench.note(f"{name}, {edges:,} edges", text)
    _check_growth(bench, found)


def _check_growth(bench: Bench, found: dict[tuple[int, str], tuple[float, int]]) -> None:
    _, idle = found[SIZES[0], TRAINING[0]]
    totals = []
    for edges in (size for size in SIZES[-2:] if size <= bench.largest):
        for name in TRAINING:
            beyond = (found[edges, name][1] - idle - edges / 10 * DIM * 4) / edges
            bench.check(f"{name}, {edges:,} edges: memory beyond the vectors", beyond, " B an edge", 32, at_most=True)
        seconds, peaks = zip(*(found[edges, name] for name in ("Read text", *TRAINING, "Rank one item")), strict=True)
        totals.append((sum(seconds), max(peaks)))
    if len(totals) == 2:
        for name, small, large in zip(("Time", "Memory"), *totals, strict=True):
            bench.check(f"{name} to read, train and rank, from 10M to 100M edges", large / small, "x", 12, at_most=True)
