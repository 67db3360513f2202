import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks.ceiling import ceiling, large_ceiling
from benchmarks.database import database
from benchmarks.harness import Bench, in_child
from benchmarks.labels import label_growth, labels, titles, unlabelled_vectors
from benchmarks.quality import classification, equal_samples, races, ranking
from benchmarks.steps import sizes
from benchmarks.threads import thread_quality, threads
from benchmarks.throughput import cliffs, relations, throughput
from benchmarks.waits import interfaces

_SPEED = throughput, threads, ceiling, large_ceiling, relations, cliffs, interfaces, database
_QUALITY = ranking, classification, unlabelled_vectors, labels, titles, thread_quality, equal_samples, races
PARTS = {part.__name__: part for part in (*_SPEED, *_QUALITY, label_growth, sizes)}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Prints a Markdown table; fails on a missed bound."
    )
    parser.add_argument("data", type=Path, help="a folder with the data sets that docs/benchmarks.md lists")
    parser.add_argument("--original", type=Path, help="the original program's binary, with tables of 10^7 entries")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--largest", type=float, default=1e8, help="edges in the largest generated graph")
    parser.add_argument("--work", type=Path, help="where temporary files go; 100M edges need 40 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        bench = Bench(
            arguments.data, Path(work), arguments.original and arguments.original.resolve(), int(arguments.largest)
        )
        print("| Measure | Result | Bound | |\n|---|---|---|---|", flush=True)
        misses = []
        for name in arguments.only:
            try:
                misses += in_child(bench.run, PARTS[name])
            except Exception:  # A peer that is missing or fails should not cost the rest of a long run.
                traceback.print_exc()
                misses.append(f"the part {name}, which failed")
    sys.exit(f"Missed: {'; '.join(misses)}" if misses else 0)


if __name__ == "__main__":
    main()
