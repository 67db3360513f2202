"""Choosing meta-paths by their effect on the task, as Chen and Sun do: each alone, then greedily together."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from pathemb.arrays import Array
from pathemb.graph.metapath import Hops, hops_from, pattern, reverse
from pathemb.machine import ThreadPool
from pathemb.sampling import EmptyPathError
from pathemb.settings import MetaPath, Settings
from pathemb.training.trainer import Progress, Reporter, Trainer
from pathemb.training.validation import Split, gains

_MOST_CANDIDATES = 40
_SEEDS = 2
_TRIAL_PASSES = 12
_STANDARD_ERRORS = 3  # More than the usual two, since the best of many candidates is tested.


def candidates(split: Split) -> list[MetaPath]:
    """Paths of one hop from a type that the task uses, and of two hops between such types; the target's first."""
    graph, used = split.graph, dict.fromkeys([split.task.target_type, *split.task.features])
    short: list[Hops] = [(hop,) for kind in used for hop in hops_from(graph, kind)]
    longer = (path + (hop,) for path in short for hop in hops_from(graph, path[0].end) if hop.end in used)  # noqa: RUF005
    found: dict[str, None] = {}
    for path in (*short, *longer):
        if pattern(reverse(path)) not in found:
            found[pattern(path)] = None
    return [MetaPath(pattern=text) for text in list(found)[:_MOST_CANDIDATES]]


def trial(split: Split, settings: Settings) -> Array | None:
    """The rank gain of each held-out item, or None if a path has no instance."""
    with ThreadPool(settings.threads) as crew:
        try:
            trainer = Trainer(split.graph, split.task, settings, crew)
        except EmptyPathError:
            return None
        trainer.initialise()
        while not trainer.finished:
            trainer.advance("")
        return gains(trainer.ranker(), split.held, crew)


def search(split: Split, settings: Settings, executor: Executor | None, report: Reporter) -> dict[str, Any]:
    """The candidates are the settings' paths or, if there are none, those of the schema."""
    offered = list(settings.paths or candidates(split))
    settings = settings.filled(passes=_TRIAL_PASSES).changed(**({"threads": 1} if executor else {}))

    def scores(sets: list[list[MetaPath]]) -> Iterator[Array | None]:
        trials = [settings.changed(paths=paths, seed=settings.seed + n) for paths in sets for n in range(_SEEDS)]
        results = iter((executor.map if executor else map)(partial(trial, split), trials))
        for _ in sets:
            found = [result for result in [next(results) for _ in range(_SEEDS)] if result is not None]
            yield np.mean(found, axis=0) if found else None

    alone = []
    for result in scores([[], *([path] for path in offered)]):
        alone.append(result)
        report(Progress("Trying each path", len(alone), len(offered) + 1))
    best = baseline = alone[0]
    assert best is not None and baseline is not None
    tried = [(path, result) for path, result in zip(offered, alone[1:], strict=True) if result is not None]
    chosen: list[MetaPath] = []
    rows = []
    for path, result in sorted(tried, key=lambda pair: -pair[1].mean()):
        row: dict[str, Any] = {"path": path.pattern, "alone": _gain(result, baseline), "added": None, "kept": False}
        if row["alone"]["mean"] > row["alone"]["margin"]:
            together = next(scores([[*chosen, path]])) if chosen else result
            assert together is not None
            row["added"] = _gain(together, best)
            if row["added"]["mean"] > row["added"]["margin"]:
                row["kept"], best = True, together
                chosen.append(path)
        rows.append(row)
        report(Progress("Adding paths", len(rows), len(tried)))
    return {"baseline": float(baseline.mean()), "rows": rows, "paths": [path.model_dump() for path in chosen]}


def _gain(result: Array, over: Array) -> dict[str, float]:
    """Paired by item, which takes out the large differences between easy and hard items."""
    change = result - over
    return {"mean": float(change.mean()), "margin": float(_STANDARD_ERRORS * change.std() / np.sqrt(len(change) - 1))}
