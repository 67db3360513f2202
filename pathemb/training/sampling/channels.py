"""A meta-path of a graph as the network objective takes it: a channel for each way along it."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.metapath import Hops, build_matrices, parse
from pathemb.kernels.lanes import LANES
from pathemb.settings import MetaPath, ResolvedSettings
from pathemb.threads import ThreadPool
from pathemb.training.sampling.pairs import Direction
from pathemb.training.sampling.paths import negatives_table, path_sampler, sharing

# Hardware prefetching runs on into the next rows, and would take them from their owner. So neighbouring rows go
# together, except in small types, whose rows are too busy to lump.
_GROUP = 16
_LEAST_GROUPED = 4096


class _End(NamedTuple):
    """One end of a path: its rows, which of them the path reaches, its negatives, and its row of the scales."""

    rows: slice
    reached: Array
    negatives: Array
    scale: int

    @property
    def mask(self) -> int:
        return -_GROUP if len(self.reached) >= _LEAST_GROUPED else -1


class Record(NamedTuple):
    """What the kernel knows of a channel, as `kernels.network.CHANNEL` describes."""

    path: int
    source_scale: int
    target_scale: int
    block: int
    source_mask: int
    target_mask: int


class Channel(NamedTuple):
    """One way along one path. `crowding` is the chance that two of its pairs share a node, at the worse end."""

    direction: Direction
    record: Record
    log_share: float
    crowding: float


def path_channels(
    graph: Graph, settings: ResolvedSettings, number: int, shared: Callable[[Array], Array], reached: Array
) -> Iterator[Channel]:
    """The channels of the active path with this `number`. The nodes that they train are marked in `reached`."""
    path = settings.active_paths[number]
    return _channels(graph, settings, number, path, parse(graph, path.pattern), shared, reached)


def _channels(
    graph: Graph,
    settings: ResolvedSettings,
    number: int,
    path: MetaPath,
    hops: Hops,
    shared: Callable[[Array], Array],
    reached: Array,
) -> Iterator[Channel]:
    layout = Layout(graph)
    sampler, (starts, ends) = path_sampler(hops, path.row_power, shared)
    start_rows = layout[hops[0].start]
    end_rows = layout[hops[-1].end]

    def negatives(degrees: Array) -> Array:
        return shared(negatives_table(degrees, path.base_degree, path.noise_power))

    if start_rows == end_rows:  # A node's degree counts both ends, which share their negatives and scales.
        start = _End(start_rows, starts > 0, negatives(starts + ends), 2 * number)
        end = start._replace(reached=ends > 0)
    else:
        start = _End(start_rows, starts > 0, negatives(starts), 2 * number)
        end = _End(end_rows, ends > 0, negatives(ends), 2 * number + 1)

    ways = {"both": (False, True), "forward": (False,), "reverse": (True,)}[path.direction]
    log_share = np.log(path.weight / len(ways))
    if not settings.normalize_paths:
        log_share += sampler.log_weight
    crowding = max(np.square(starts).sum(), np.square(ends).sum())
    for is_reverse in ways:
        source, target = (end, start) if is_reverse else (start, end)
        reached[source.rows][source.reached] = True
        first_target = target.rows.start
        if path.context:
            first_target += layout.size
        else:
            reached[target.rows][target.reached] = True
        firsts = np.array([source.rows.start, first_target])
        masks = np.array([source.mask, target.mask])
        direction = Direction(sampler, is_reverse, target.negatives, len(target.reached), firsts, masks)
        record = Record(number, source.scale, target.scale, LANES, source.mask, target.mask)
        yield Channel(direction, record, log_share, crowding)


def all_channels(graph: Graph, settings: ResolvedSettings, reached: Array) -> list[Channel]:
    """As `path_channels`, for every active path."""
    shared = sharing()
    paths = settings.active_paths
    hops = [parse(graph, path.pattern) for path in paths]

    def set_up(number: int) -> list[Channel]:
        return list(_channels(graph, settings, number, paths[number], hops[number], shared, reached))

    with ThreadPool(settings.threads) as threads:
        build_matrices(chain.from_iterable(hops), threads)
        found = threads.map(set_up, range(len(paths)))
    return [channel for channels in found for channel in channels]
