"""The network objective: skip-gram or a hinge on the two ends of meta-paths."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from pathemb.arrays import Array, aligned, width_of
from pathemb.graph import Graph
from pathemb.history import Parameter
from pathemb.kernels import network
from pathemb.kernels.lanes import LANES
from pathemb.settings import ResolvedSettings
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Objective, Pacing
from pathemb.training.sampling.channels import Channel, path_channels
from pathemb.training.sampling.pairs import Pairs
from pathemb.training.sampling.paths import sharing
from pathemb.training.sampling.schedule import cells_of, share_out, tournament

_STREAM = 0
_LEAST_SHARE = 8192  # A thread with fewer samples in a chunk costs more than it gives.
_SHARED_BATCH = 100  # Every sample of a path pulls on its bias and scales, so they step by the mean of so many.


class Schedule:
    """Which thread owns which rows in each round, and each thread's memory."""

    def __init__(self, threads: int, negatives: int, paths: int, width: int) -> None:
        self.threads = threads
        self.rounds = tournament(threads)
        self._most_negatives = negatives * threads + 2
        self.workspaces = [self._workspace(paths, width) for _ in range(threads)]

    @cached_property
    def cells(self) -> Array:
        return cells_of(self.rounds)

    def _workspace(self, paths: int, width: int) -> network.Workspace:
        return network.Workspace(
            biases=aligned(paths),
            scales=aligned(2 * paths, width),
            losses=aligned(paths, 2),
            sources=aligned(LANES * width),
            pulls=aligned(LANES * width),
            slopes=aligned(self._most_negatives + 1, LANES),
            weights=aligned(self._most_negatives + 1, LANES),
            ends=aligned(2, LANES).view(np.int32),
            negatives=aligned(2, self._most_negatives).view(np.int32),
        )


class ChannelObjective(Objective):
    """Trains on the pairs of some channels. With context vectors, targets come from the second half of the table."""

    rate_setting = "network_rate"

    def __init__(self, channels: Sequence[Channel], settings: ResolvedSettings, samples: int) -> None:
        self._settings = settings
        self._paths = settings.active_paths
        self.samples = samples
        self.pacing = Pacing(least_work=4096 * len(self._paths))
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
        self.drawn: dict[int, Pairs] = {}

    def schedule(self, chunk: Chunk) -> Schedule:
        """For as many threads as a chunk has work for."""
        threads = int(np.clip(-(-self.samples // chunk.count) // _LEAST_SHARE, 1, self._settings.threads))
        if self._schedule is None or self._schedule.threads != threads:
            self._schedule = Schedule(threads, self._settings.negatives, len(self._paths), self._scales.shape[1])
        return self._schedule

    def prepare(self, chunk: Chunk) -> list[Job]:
        random = chunk.random(_STREAM)
        counts = random.multinomial(chunk.share_of(self.samples), self._shares)
        pairs = Pairs(self._directions, counts, self._settings.negatives / LANES, self.schedule(chunk).cells, random)
        self.drawn[chunk.number] = pairs
        return pairs.jobs

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        pairs = self.drawn.pop(chunk.number)
        schedule = self.schedule(chunk)
        workspaces = schedule.workspaces
        step = self._step(chunk, schedule)
        # A block's gradients are all taken before any is applied. That overshoots at a high rate, and sooner where
        # its pairs keep meeting the same few nodes, so such blocks are made shorter.
        self._records["block"] = np.clip(2 / (step.rate * (1 + 20 * self._crowding)), 1, LANES)
        spans = self.spans(pairs, schedule)
        for workspace in workspaces:
            workspace.losses[:] = 0

        def train_cell(turn: int, thread: int) -> None:
            workspace = workspaces[thread]
            workspace.biases[:] = self._biases
            if step.scale_rate:
                workspace.scales[:] = self._scales
            seed = pairs.salt + turn * schedule.threads + thread
            network.train_spans(table, pairs.rows, pairs.rows.ravel(), spans[turn, thread], seed, step, workspace)

        for turn in range(len(spans)):
            cells = (partial(train_cell, turn, thread) for thread in range(schedule.threads))
            threads.do([*cells, *spare[turn :: len(spans)]])
            self._biases[:] = sum(workspace.biases for workspace in workspaces) / schedule.threads
            if step.scale_rate:
                self._scales[:] = sum(workspace.scales for workspace in workspaces) / schedule.threads
        spare.clear()
        measured = np.sum([workspace.losses for workspace in workspaces], axis=0).tolist()
        return {path.pattern: loss / count for path, (loss, count) in zip(self._paths, measured, strict=True) if count}

    def spans(self, pairs: Pairs, schedule: Schedule) -> Array:
        """What each thread trains in each round."""
        starts, ends = share_out(pairs.bounds, schedule.rounds)
        runs = np.arange(starts.shape[-1]) % len(pairs.runs)
        spans = np.empty(starts.shape, network.SPAN)
        spans["channel"] = self._records[pairs.runs[runs]]
        spans["start"] = starts
        spans["end"] = ends
        own_cells = np.diag(schedule.cells)[schedule.rounds][:, :, None]
        sizes = np.diff(pairs.negative_bounds)
        spans["negative_starts"] = pairs.negative_bounds[runs[:, None], own_cells]
        spans["negative_sizes"] = sizes[runs[:, None], own_cells]
        # A thread owns only a share of the negatives, and makes up for it by taking that many times more.
        spans["negative_share"] = self._settings.negatives * schedule.threads / np.maximum(sizes.sum(axis=1), 1)[runs]
        return spans

    def _step(self, chunk: Chunk, schedule: Schedule) -> network.Step:
        settings = self._settings
        return network.Step(
            rate=max(chunk.decay * settings.network_rate, 1e-20),
            bias_rate=chunk.decay * settings.path_bias_rate / _SHARED_BATCH,
            scale_rate=chunk.decay * settings.scale_rate / _SHARED_BATCH,
            l2=settings.network_l2,
            hinge=settings.network_loss == "hinge",
            negatives=settings.negatives,
            threads=schedule.threads,
        )


class NetworkObjective(ChannelObjective):
    """Trains on all the active paths of a graph."""

    def __init__(self, graph: Graph, settings: ResolvedSettings, samples: int) -> None:
        self.reached = np.zeros(graph.node_count, bool)
        shared = sharing()
        channels = [
            channel
            for number in range(len(settings.active_paths))
            for channel in path_channels(graph, settings, number, shared, self.reached)
        ]
        super().__init__(channels, settings, samples)
