"""Feeding the network kernel: what to draw, and the rounds that train it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.graph import Graph
from pathemb.kernels import network
from pathemb.kernels.lanes import LANES
from pathemb.machine import Crew
from pathemb.metapath import parse
from pathemb.sampling import PathSampler, noise_table, path_sampler
from pathemb.settings import MetaPath, Settings
from pathemb.table import Layout, aligned
from pathemb.training.schedule import cells_of, share_out, tournament

_LONGEST_RUN = 32_768
_LEAST_SHARE = 8192  # A thread with fewer samples in a chunk costs more than it gives.
# Hardware prefetching runs on into the next rows, and would take them from their owner. So neighbouring rows go
# together, except in small types, whose rows are too busy to lump.
_GROUP, _LEAST_GROUPED = 16, 4096
_SHARED_BATCH = 100  # Every sample of a path pulls on its bias and scales, so they step by the mean of so many.


class _Direction(NamedTuple):
    sampler: PathSampler
    reverse: bool
    firsts: Array
    masks: Array
    crowding: float  # The chance that two pairs share a node, at the worse end.


class NetworkTask:
    """Trains a table on meta-paths, a chunk at a time: `plan`, its jobs, then `train`.

    A path that uses context vectors takes its targets from the second half of the table.
    """

    def __init__(self, graph: Graph, paths: list[MetaPath], settings: Settings, width: int, chunk: int) -> None:
        self.paths, self._settings = paths, settings
        layout = Layout(graph)
        self.reached = np.zeros(layout.size, bool)
        known: dict[int, Array] = {}
        self._directions: list[_Direction] = []
        channels, shares, tables, noise_size = [], [], [], 0
        for number, path in enumerate(paths):
            hops = parse(graph, path.pattern)
            sampler, degrees = path_sampler(hops, path.row_power, known)
            sides = layout[hops[0].start], layout[hops[-1].end]
            # Within one type, a node's degree counts both ends, and both directions share noise and scales.
            kinds = [degrees[0] + degrees[1]] if sides[0] == sides[1] else degrees
            noise = [noise_table(each, path.base_degree, path.noise_power) for each in kinds]
            reached, crowding = [each > 0 for each in degrees], max(np.square(each).sum() for each in degrees)
            origins = {"both": (0, 1), "forward": (0,), "reverse": (1,)}[path.direction]
            for source, target in ((origin, 1 - origin) for origin in origins):
                self.reached[sides[source]] |= reached[source]
                self.reached[sides[target]] |= reached[target] & (not path.context)
                firsts = np.array([sides[source].start, sides[target].start + layout.size * path.context])
                masks = np.array([-_GROUP if len(reached[end]) >= _LEAST_GROUPED else -1 for end in (source, target)])
                self._directions.append(_Direction(sampler, source == 1, firsts, masks, crowding))
                near, far = (source, target) if len(noise) == 2 else (0, 0)
                drawn = noise_size + far * len(noise[0]), len(noise[far]), firsts[1], len(reached[target])
                channels.append((*drawn, number, 2 * number + near, 2 * number + far, LANES, *masks))
                shares.append(np.log(path.weight / len(origins)) + sampler.log_weight * (not settings.normalize_paths))
            tables += noise
            noise_size += sum(map(len, noise))
        self._channels, self._noise = np.array(channels, network.CHANNEL), np.concatenate(tables)
        self._crowding = np.array([direction.crowding for direction in self._directions])
        self._shares = np.exp(np.array(shares) - np.logaddexp.reduce(shares))

        self.threads = max(1, min(settings.threads or 1, chunk // _LEAST_SHARE))
        self._rounds = tournament(self.threads)
        self._cells = cells_of(self._rounds)
        self._pairs = np.empty((0, 2), np.int32)

        self.biases, self.scales = aligned(len(paths)), aligned(2 * len(paths), width)
        self.scales += 1
        draws = settings.negatives * self.threads
        self._spaces = [
            network.Workspace(
                biases=aligned(len(paths)),
                scales=aligned(*self.scales.shape),
                losses=aligned(len(paths), 2),
                sources=aligned(LANES * width),
                pulls=aligned(LANES * width),
                slopes=aligned(draws + 1, LANES),
                weights=aligned(draws + 1, LANES),
                ends=aligned(2, LANES).view(np.int32),
                noise=aligned(2, draws).view(np.int32),
            )
            for _ in range(self.threads)
        ]

    def plan(self, samples: int, random: np.random.Generator) -> list[Callable[[], None]]:
        """Splits a chunk into runs, each of one direction of one path. Returns the jobs that draw them."""
        if samples > len(self._pairs):
            self._pairs = np.empty((samples + 1, 2), np.int32)
        counts = random.multinomial(samples, self._shares)
        pieces = -(-counts // (_LONGEST_RUN * self.threads))
        channels = np.repeat(np.arange(len(counts)), pieces)
        piece = np.arange(len(channels)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        order = random.permutation(len(channels))
        self._runs = channels[order]
        self._lengths = ((counts[channels] + piece) // pieces[channels])[order]
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self._bounds = np.empty((len(order), self._cells.max() + 2), np.int64)
        self._salt, self._seeds = int(random.integers(2**62)), random.integers(2**62, size=len(order)).tolist()
        return [partial(self._draw, run) for run in range(len(order))]

    def _draw(self, run: int) -> None:
        sampler, reverse, firsts, masks, _ = self._directions[self._runs[run]]
        ends = np.empty((3, self._lengths[run]), np.int32)
        sampler.draw(self._seeds[run], ends[int(reverse)], ends[int(not reverse)])
        network.deal(ends, firsts, masks, self._cells, self._salt, self._offsets[run], self._pairs, self._bounds[run])

    def train(self, table: Array, decay: float, crew: Crew) -> dict[str, float]:
        """Returns each path's mean loss."""
        settings = self._settings
        rate = max(decay * (settings.network_rate or 0.0), 1e-20)
        bias_rate = decay * (settings.path_bias_rate or 0.0) / _SHARED_BATCH
        scale_rate = decay * settings.scale_rate / _SHARED_BATCH
        # A block's gradients are all taken before any is applied. That overshoots at a high rate, and sooner where
        # its pairs keep meeting the same few nodes, so such blocks are made shorter.
        self._channels["block"] = np.clip(2 / (rate * (1 + 20 * self._crowding)), 1, LANES)
        hinge = settings.network_loss == "hinge"
        step = network.Step(rate, bias_rate, scale_rate, settings.network_l2 or 0.0, hinge, settings.negatives)
        runs, (starts, ends) = np.tile(self._channels[self._runs], 3), share_out(self._bounds, self._rounds)
        for space in self._spaces:
            space.losses[:] = 0

        def train_cell(thread: int) -> None:
            cell, space = turn * self.threads + thread, self._spaces[thread]
            owned = np.zeros(2 * self.threads, np.uint8)
            owned[self._rounds[turn, thread]] = 1
            space.biases[:] = self.biases
            if scale_rate:
                space.scales[:] = self.scales
            pairs = self._pairs, self._pairs.ravel(), runs, starts[turn, thread], ends[turn, thread]
            network.train_cell(table, *pairs, self._noise, owned, self._salt, self._salt + cell, step, space)

        for turn in range(len(self._rounds)):  # noqa: B007
            crew.run(train_cell, self.threads)
            self.biases[:] = sum(space.biases for space in self._spaces) / self.threads
            if scale_rate:
                self.scales[:] = sum(space.scales for space in self._spaces) / self.threads
        measured = zip(self.paths, np.sum([space.losses for space in self._spaces], axis=0).tolist(), strict=True)
        return {path.pattern: loss / count for path, (loss, count) in measured if count}
