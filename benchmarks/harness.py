"""Timing, and the table of results."""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pathemb
from benchmarks.graphs import skewed

PATHEMB = Path(sys.executable).with_name("pathemb")
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def fastest(job: Callable[[], Any], repeats: int = 3) -> float:
    return min(timed(job)[0] for _ in range(repeats))


def in_child(job: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, so that no job runs short of memory for another's sake."""
    with ProcessPoolExecutor(1, get_context("spawn")) as child:
        return child.submit(job, *arguments).result()


def command(*arguments: object) -> tuple[float, int]:
    """Seconds and peak bytes of a program. A small process starts it, since a child inherits its parent's peak."""
    launched = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    seconds, peak = launched.stdout.split()
    return float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)


@dataclass
class Bench:
    data: Path
    work: Path
    original: Path | None
    largest: int
    misses: list[str] = field(default_factory=list)

    def generated(self, edges: int, suffix: str = "") -> Path:
        """A generated graph in the format of `suffix`; with none, as a folder of text."""
        path = self.work / f"skewed{edges}{suffix}"
        if path.exists():
            return path
        if suffix == ".pathemb":
            pathemb.convert(skewed(edges), path)
        else:
            command(PATHEMB, "convert", self.generated(edges, ".pathemb"), path)
        return path

    def run(self, part: Callable[["Bench"], None]) -> list[str]:
        part(self)
        return self.misses

    def note(self, name: str, text: str) -> None:
        print(f"| {name} | {text} | | |", flush=True)

    def check(
        self, name: str, value: float, unit: str, must: float, detail: str = "", *, at_most: bool = False
    ) -> None:
        met = value <= must if at_most else value >= must
        if not met:
            self.misses.append(name)
        result = f"{value:.3g}{unit} ({detail})" if detail else f"{value:.3g}{unit}"
        bound = f"{'≤' if at_most else '≥'} {must:g}{unit}"
        print(f"| {name} | {result} | {bound} | {'met' if met else 'MISSED'} |", flush=True)
