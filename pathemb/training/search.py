"""Choosing meta-paths by their effect on the task, as Chen and Sun do: each alone, then greedily together."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial

import numpy as np

from pathemb.arrays import Array
from pathemb.graph.metapath import Hops, hops_from, pattern, reverse
from pathemb.history import Interval, PathSearch, PathTrial
from pathemb.settings import MetaPath, ResolvedSettings
from pathemb.tasks.split import Split
from pathemb.threads import ThreadPool
from pathemb.training.sampling.paths import EmptyPathError
from pathemb.training.trainer import Progress, Reporter
from pathemb.training.validation import Trial

_MOST_CANDIDATES = 40
_SEEDS = 2
_TRIAL_PASSES = 12
_STANDARD_ERRORS = 3  # More than the usual two, since the best of many candidates is tested.


def search_paths(
    split: Split,
    settings: ResolvedSettings,
    fixed_passes: int | None,
    executor: Executor | None,
    finished: dict[str, Array | None],
    report: Reporter,
) -> PathSearch:
    """The candidates are the settings' paths or, if there are none, those of the schema.

    `finished` has the trials that need not be run again, and gains each new one.
    """
    offered = list(settings.paths or candidates(split))
    settings = settings.changed(passes=_TRIAL_PASSES if fixed_passes is None else fixed_passes)
    if executor:
        settings = settings.changed(threads=1)
    scores = partial(_mean_gains, split, settings, executor, finished)

    results = []
    for result in scores([[], *([path] for path in offered)]):
        results.append(result)
        report(Progress("Trying each path", len(results), len(offered) + 1))
    baseline, *each_alone = results
    assert baseline is not None
    tried = [(path, gains) for path, gains in zip(offered, each_alone, strict=True) if gains is not None]
    tried.sort(key=lambda pair: -pair[1].mean())

    best = baseline
    chosen: list[MetaPath] = []
    rows = []
    for path, gains in tried:
        alone = _change(gains, baseline)
        added = None
        if _is_gain(alone):
            together = next(scores([[*chosen, path]]))
            assert together is not None
            added = _change(together, best)
            if _is_gain(added):
                best = together
                chosen.append(path)
        rows.append(PathTrial(path.pattern, alone, added, kept=path in chosen))
        report(Progress("Adding paths", len(rows), len(tried)))
    return PathSearch(float(baseline.mean()), rows, chosen)


def candidates(split: Split) -> list[MetaPath]:
    """Paths of one hop from a type that the task uses, and of two hops between such types; the target's first."""
    graph = split.graph
    used = dict.fromkeys([split.task.target_type, *split.task.features])
    hops = [hop for node_type in used for hop in hops_from(graph, node_type)]
    paths: list[Hops] = [(hop,) for hop in hops]
    paths += [(first, second) for first in hops for second in hops_from(graph, first.end) if second.end in used]
    found: dict[str, None] = {}
    for path in paths:
        if pattern(reverse(path)) not in found:
            found[pattern(path)] = None
    return [MetaPath(pattern=text) for text in list(found)[:_MOST_CANDIDATES]]


def run_trial(split: Split, settings: ResolvedSettings) -> Array | None:
    """The rank gain of each held-out item, or None if a path has no instance."""
    with ThreadPool(settings.threads) as threads:
        try:
            trial = Trial(split, settings, threads)
        except EmptyPathError:
            return None
        trial.trainer.run("", lambda _: None)
        return trial.gains()


def _mean_gains(
    split: Split,
    settings: ResolvedSettings,
    executor: Executor | None,
    finished: dict[str, Array | None],
    path_sets: list[list[MetaPath]],
) -> Iterator[Array | None]:
    """For each set of paths, the held-out items' rank gains, as the mean of a few seeds."""
    groups = [[settings.changed(paths=paths, seed=settings.seed + n) for n in range(_SEEDS)] for paths in path_sets]
    waiting = {_name(trial): trial for group in groups for trial in group if _name(trial) not in finished}
    results = iter((executor.map if executor else map)(partial(run_trial, split), waiting.values()))
    for group in groups:
        for name in map(_name, group):
            if name not in finished:
                finished[name] = next(results)
        found = [gains for trial in group if (gains := finished[_name(trial)]) is not None]
        yield np.mean(found, axis=0) if found else None


def _name(trial: ResolvedSettings) -> str:
    return trial.model_dump_json(include={"seed", "paths"})


def _change(gains: Array, before: Array) -> Interval:
    """Paired by item, which takes out the large differences between easy and hard items."""
    change = gains - before
    return Interval(float(change.mean()), float(_STANDARD_ERRORS * change.std() / np.sqrt(len(change) - 1)))


def _is_gain(change: Interval) -> bool:
    return change.mean > change.margin
