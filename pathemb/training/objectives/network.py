"""The network objective: skip-gram or a hinge on the two ends of meta-paths."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from pathemb.arrays import Array, aligned, width_of
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.history import Parameter
from pathemb.kernels import blocks, network
from pathemb.kernels.lanes import LANES
from pathemb.settings import ResolvedSettings
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Objective, Pacing
from pathemb.training.sampling.channels import Channel, all_channels
from pathemb.training.sampling.pairs import Pairs, busiest_rows
from pathemb.training.sampling.schedule import Schedule

_STREAM = 0
_LEAST_SHARE = 8192  # A thread costs more than it gives with fewer samples in a chunk,
_LEAST_SHIFT = 1024  # or with fewer in a round.
_LEAST_RUN = 1024  # Drawing fewer samples of a channel at once would cost more than training them.
_MANY_CHANNELS = 64
_SHARED_BATCH = 100  # Every sample of a path pulls on its bias and scales, so they step by the mean of so many.
_TRIAL = 1024  # To find the hubs, so many pairs are drawn for each thread.
_HUB_SHARE = 1 / 32  # A hub has this share of a thread's pairs,
_HUB_STEPS = 2000  # and each of its copies gets at least so many in a run, so that averaging loses nothing.


class ChannelObjective(Objective):
    """Trains on the pairs of some channels, by the plan of `Schedule`.

    A path that uses context vectors takes its targets from the second half of the table.
    """

    rate_setting = "network_rate"

    def __init__(self, channels: Sequence[Channel], settings: ResolvedSettings, samples: int) -> None:
        self._settings = settings
        self._paths = settings.active_paths
        self.samples = samples
        self.pacing = _pacing(samples, len(channels))
        self.tables = 2 if any(path.context for path in self._paths) else 1

        self._directions = [channel.direction for channel in channels]
        self._records = np.array([channel.record for channel in channels], network.CHANNEL)
        self._crowding = np.array([channel.crowding for channel in channels])
        log_shares = np.array([channel.log_share for channel in channels])
        self._shares = np.exp(log_shares - np.logaddexp.reduce(log_shares))

        self._biases = aligned(len(self._paths))
        self._scales = aligned(2 * len(self._paths), width_of(settings.dim))
        self._scales += 1
        self.parameters = {
            "path_biases": Parameter(self._biases, "path"),
            "path_scales": Parameter(self._scales, "path"),
        }
        self._schedule: Schedule | None = None
        self._copies: list[network.Copies] = []
        self._workspaces: list[network.Workspace] = []
        self.drawn: dict[int, Pairs] = {}

    def schedule(self, chunk: Chunk) -> Schedule:
        """For as many threads as a chunk has work for."""
        shift = max(_LEAST_SHIFT, 4 * len(self._directions))
        samples = self.samples // chunk.count
        most_threads = min(math.isqrt(samples // shift // 2), samples // _LEAST_SHARE)
        threads = min(max(most_threads, 1), self._settings.threads)
        if self._schedule is None or self._schedule.threads != threads:
            self._schedule = Schedule(threads, self._hubs(threads))
            self._copies = []
        return self._schedule

    def prepare(self, chunk: Chunk) -> list[Job]:
        random = chunk.random(_STREAM)
        counts = random.multinomial(chunk.share_of(self.samples), self._shares)
        pairs = Pairs(self._directions, counts, self._settings.negatives, self.schedule(chunk), random)
        self.drawn[chunk.number] = pairs
        return pairs.jobs

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        pairs = self.drawn.pop(chunk.number)
        schedule = self.schedule(chunk)
        step = self._step(chunk, schedule.threads)
        if not self._copies:
            self._allocate(schedule)
        # A block's gradients are all taken before any is applied. That overshoots at a high rate, and sooner where
        # its pairs keep meeting the same few nodes, so such blocks are made shorter.
        self._records["block"] = np.clip(2 / (step.rate * (1 + 20 * self._crowding)), 1, LANES)
        shifts = schedule.shifts(pairs.cell_sizes())
        kernel = network.shift_kernel(table.shape[1], step)
        dealt = pairs.dealt
        most_spans = 3 * len(dealt.channels) + len(dealt.pairs) // blocks.LONGEST_SPAN
        spans = np.empty((schedule.threads, most_spans), blocks.SPAN)

        def train_shift(turn: int, thread: int) -> None:
            copies = self._copies[thread]
            if turn == 0:
                self._refresh(copies, table[schedule.hubs])
            seed = pairs.partition.salt + turn * schedule.threads + thread
            own = self._workspaces[thread]
            kernel(table, copies, step, self._records, dealt, shifts[turn, thread], seed, own, spans[thread])

        # A few spare jobs would only make each round wait for them. Many fill the time that threads would be idle.
        takes_spare = len(spare) >= shifts.size
        for turn in range(len(shifts)):
            if takes_spare:
                own_jobs = [partial(train_shift, turn, thread) for thread in range(schedule.threads)]
                threads.do([*own_jobs, *spare[turn :: len(shifts)]])
            else:
                threads.run(partial(train_shift, turn), schedule.threads)
        if takes_spare:
            spare.clear()
        return self._merge(table, schedule)

    def _hubs(self, threads: int) -> Array:
        if threads == 1:
            return np.empty(0, np.int64)
        share = max(_HUB_SHARE / threads, _HUB_STEPS * threads / self.samples)
        counts = np.random.default_rng(0).multinomial(_TRIAL * threads, self._shares)
        return busiest_rows(self._directions, counts, share * counts.sum())

    def _allocate(self, schedule: Schedule) -> None:
        width = self._scales.shape[1]
        self._workspaces = [network.new_workspace(self._settings.negatives, width) for _ in range(schedule.threads)]
        self._copies = [
            network.Copies(
                hubs=aligned(len(schedule.hubs), width),
                biases=aligned(*self._biases.shape),
                scales=aligned(*self._scales.shape) if self._settings.scale_rate else self._scales,
                losses=aligned(len(self._paths), 2),
            )
            for _ in range(schedule.threads)
        ]

    def _refresh(self, copies: network.Copies, hubs: Array) -> None:
        copies.hubs[:] = hubs
        copies.biases[:] = self._biases
        copies.losses[:] = 0
        if self._settings.scale_rate:
            copies.scales[:] = self._scales

    def _merge(self, table: Array, schedule: Schedule) -> dict[str, float]:
        """Averages the threads' copies, and returns the mean loss of each path."""
        with np.errstate(over="ignore", invalid="ignore"):  # The trainer reports divergence.
            table[schedule.hubs] = sum(copies.hubs for copies in self._copies) / schedule.threads
            self._biases[:] = sum(copies.biases for copies in self._copies) / schedule.threads
            if self._settings.scale_rate:
                self._scales[:] = sum(copies.scales for copies in self._copies) / schedule.threads
            measured = np.sum([copies.losses for copies in self._copies], axis=0).tolist()
        return {path.pattern: loss / count for path, (loss, count) in zip(self._paths, measured, strict=True) if count}

    def _step(self, chunk: Chunk, threads: int) -> network.Step:
        settings = self._settings
        shared_rate = chunk.decay * min(threads / _SHARED_BATCH, 1)  # Averaging the copies divides it by the threads.
        return network.Step(
            rate=max(chunk.decay * settings.network_rate, 1e-20),
            bias_rate=shared_rate * settings.path_bias_rate,
            scale_rate=shared_rate * settings.scale_rate,
            l2=settings.network_l2,
            hinge=settings.network_loss == "hinge",
            negatives=settings.negatives,
            threads=threads,
        )


class NetworkObjective(ChannelObjective):
    """Trains on the meta-paths of a graph."""

    def __init__(self, graph: Graph, settings: ResolvedSettings, samples: int) -> None:
        self.reached = np.zeros(Layout(graph).size, bool)
        super().__init__(all_channels(graph, settings, self.reached), settings, samples)


def _pacing(samples: int, channels: int) -> Pacing:
    """Each channel has a cost in each chunk, so many channels get few and long chunks."""
    if channels <= _MANY_CHANNELS:
        return Pacing()
    least_work = _LEAST_RUN * channels
    return Pacing(least_work=4 * least_work, least_chunks=min(max(samples // least_work, 8), 32))
