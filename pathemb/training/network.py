"""Feeding the network kernel: what to draw, and the rounds that train it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pathemb.arrays import Array
from pathemb.graph import Graph
from pathemb.graph.metapath import parse
from pathemb.kernels import network
from pathemb.kernels.lanes import LANES
from pathemb.machine import ThreadPool
from pathemb.sampling import noise_table, path_sampler, sharing
from pathemb.settings import MetaPath, Settings
from pathemb.table import Layout, aligned
from pathemb.training.pairs import Direction, Pairs
from pathemb.training.schedule import cells_of, share_out, tournament

_LEAST_SHARE = 8192  # A thread with fewer samples in a chunk costs more than it gives.
# Hardware prefetching runs on into the next rows, and would take them from their owner. So neighbouring rows go
# together, except in small types, whose rows are too busy to lump.
_GROUP, _LEAST_GROUPED = 16, 4096
_SHARED_BATCH = 100  # Every sample of a path pulls on its bias and scales, so they step by the mean of so many.


class NetworkTask:
    """Trains a table on meta-paths, a chunk at a time: `plan` its pairs, run their jobs, then `train` on them.

    A path that uses context vectors takes its targets from the second half of the table.
    """

    def __init__(self, graph: Graph, paths: list[MetaPath], settings: Settings, width: int, chunk: int) -> None:
        self.paths, self._settings = paths, settings
        layout = Layout(graph)
        self.reached = np.zeros(layout.size, bool)
        shared = sharing()
        self._directions: list[Direction] = []
        channels, shares, crowding = [], [], []
        for number, path in enumerate(paths):
            hops = parse(graph, path.pattern)
            sampler, degrees = path_sampler(hops, path.row_power, shared)
            sides = layout[hops[0].start], layout[hops[-1].end]
            # Within one type, a node's degree counts both ends, and both directions share noise and scales.
            kinds = [degrees[0] + degrees[1]] if sides[0] == sides[1] else degrees
            noise = [shared(noise_table(each, path.base_degree, path.noise_power)) for each in kinds]
            reached = [each > 0 for each in degrees]
            origins = {"both": (0, 1), "forward": (0,), "reverse": (1,)}[path.direction]
            crowding += [max(np.square(each).sum() for each in degrees)] * len(origins)
            for source, target in ((origin, 1 - origin) for origin in origins):
                self.reached[sides[source]] |= reached[source]
                self.reached[sides[target]] |= reached[target] & (not path.context)
                firsts = np.array([sides[source].start, sides[target].start + layout.size * path.context])
                masks = np.array([-_GROUP if len(reached[end]) >= _LEAST_GROUPED else -1 for end in (source, target)])
                near, far = (source, target) if len(noise) == 2 else (0, 0)
                self._directions.append(
                    Direction(sampler, source == 1, noise[far], len(reached[target]), firsts, masks)
                )
                channels.append((number, 2 * number + near, 2 * number + far, LANES, *masks))
                shares.append(np.log(path.weight / len(origins)) + sampler.log_weight * (not settings.normalize_paths))
        self._channels = np.array(channels, network.CHANNEL)
        self._crowding = np.array(crowding)  # The chance that two pairs share a node, at the worse end.
        self._shares = np.exp(np.array(shares) - np.logaddexp.reduce(shares))

        self.threads = max(1, min(settings.threads or 1, chunk // _LEAST_SHARE))
        self._rounds = tournament(self.threads)
        self._cells = cells_of(self._rounds)

        self.biases, self.scales = aligned(len(paths)), aligned(2 * len(paths), width)
        self.scales += 1
        most = settings.negatives * self.threads + 2
        self._spaces = [
            network.Workspace(
                biases=aligned(len(paths)),
                scales=aligned(*self.scales.shape),
                losses=aligned(len(paths), 2),
                sources=aligned(LANES * width),
                pulls=aligned(LANES * width),
                slopes=aligned(most + 1, LANES),
                weights=aligned(most + 1, LANES),
                ends=aligned(2, LANES).view(np.int32),
                noise=aligned(2, most).view(np.int32),
            )
            for _ in range(self.threads)
        ]

    def plan(self, samples: int, random: np.random.Generator) -> Pairs:
        counts = random.multinomial(samples, self._shares)
        return Pairs(self._directions, counts, self._settings.negatives / LANES, self._cells, random)

    def _spans(self, pairs: Pairs) -> Array:
        """What each thread trains in each round."""
        starts, ends = share_out(pairs.bounds, self._rounds)
        spans, runs = np.empty(starts.shape, network.SPAN), np.arange(starts.shape[-1]) % len(pairs.runs)
        spans["channel"], spans["start"], spans["end"] = self._channels[pairs.runs[runs]], starts, ends
        owned, sizes = (runs[:, None], np.diag(self._cells)[self._rounds][:, :, None]), np.diff(pairs.noise_bounds)
        spans["noise_starts"], spans["noise_sizes"] = pairs.noise_bounds[owned], sizes[owned]
        # A thread owns only a share of the noise, and makes up for it by taking that many times more.
        spans["noise_share"] = self._settings.negatives * self.threads / np.maximum(sizes.sum(axis=1), 1)[runs]
        return spans

    def train(
        self, table: Array, pairs: Pairs, decay: float, crew: ThreadPool, spare: Sequence[Callable[[], object]] = ()
    ) -> dict[str, float]:
        """Returns each path's mean loss. Threads do the `spare` jobs while they would wait for each other."""
        settings = self._settings
        rate = max(decay * (settings.network_rate or 0.0), 1e-20)
        bias_rate = decay * (settings.path_bias_rate or 0.0) / _SHARED_BATCH
        scale_rate = decay * settings.scale_rate / _SHARED_BATCH
        # A block's gradients are all taken before any is applied. That overshoots at a high rate, and sooner where
        # its pairs keep meeting the same few nodes, so such blocks are made shorter.
        self._channels["block"] = np.clip(2 / (rate * (1 + 20 * self._crowding)), 1, LANES)
        hinge = settings.network_loss == "hinge"
        l2, spans = settings.network_l2 or 0.0, self._spans(pairs)
        step = network.Step(rate, bias_rate, scale_rate, l2, hinge, settings.negatives, self.threads)
        for space in self._spaces:
            space.losses[:] = 0

        def train_cell(turn: int, thread: int) -> None:
            seed, space = pairs.salt + turn * self.threads + thread, self._spaces[thread]
            space.biases[:] = self.biases
            if scale_rate:
                space.scales[:] = self.scales
            network.train_spans(table, pairs.rows, pairs.rows.ravel(), spans[turn, thread], seed, step, space)

        for turn in range(len(spans)):
            cells = (partial(train_cell, turn, thread) for thread in range(self.threads))
            crew.do([*cells, *spare[turn :: len(spans)]])
            self.biases[:] = sum(space.biases for space in self._spaces) / self.threads
            if scale_rate:
                self.scales[:] = sum(space.scales for space in self._spaces) / self.threads
        measured = zip(self.paths, np.sum([space.losses for space in self._spaces], axis=0).tolist(), strict=True)
        return {path.pattern: loss / count for path, (loss, count) in measured if count}
