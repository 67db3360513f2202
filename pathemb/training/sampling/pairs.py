"""Drawing a chunk's pairs and negatives, dealt into the cells that threads will own."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from pathemb.arrays import Array, ranges
from pathemb.kernels import deal
from pathemb.kernels.blocks import Dealt
from pathemb.kernels.deal import SOURCE, TARGET
from pathemb.kernels.lanes import LANES
from pathemb.threads import Job
from pathemb.training.sampling.schedule import Schedule

_RUN = 32_768  # Pairs that one job draws, or half as many if that would leave threads without jobs,
_RUN_PER_CELL = 32  # or more, where there are many cells to fill.


class Sampler(Protocol):
    """A source of pairs of nodes, such as a `PathSampler`."""

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        """Fills `starts` and `ends` with one of several `pieces` of the pairs for a seed."""


class Direction(NamedTuple):
    """One way along one path.

    Attributes:
        sampler: Draws the path's two ends.
        reverse: Whether the path's end is the source.
        negatives: The table to draw false targets from.
        targets: How many nodes the targets' type has.
        firsts: The first row of the sources' type, and of the targets'.
        masks: For the sources and for the targets, what maps a row to the first of its group.
    """

    sampler: Sampler
    reverse: bool
    negatives: Array
    targets: int
    firsts: Array
    masks: Array

    def draw(self, seed: int, count: int, piece: int = 0, pieces: int = 1) -> Array:
        """A column for each pair, with its source, its target, and room for its cell."""
        drawn = np.empty((3, count), np.int32)
        start, end = (TARGET, SOURCE) if self.reverse else (SOURCE, TARGET)
        self.sampler.draw(seed, drawn[start], drawn[end], piece, pieces)
        return drawn


class _Run(NamedTuple):
    """One of several `pieces` of a channel's samples, and where its pairs and its negatives go."""

    channel: int
    seed: int
    piece: int
    pieces: int
    first_pair: int
    pairs: int
    first_negative: int
    negatives: int


class Pairs:
    """So many `counts` of pairs for each of the `directions`. They are `dealt` once all `jobs` have run."""

    def __init__(
        self,
        directions: Sequence[Direction],
        counts: Array,
        negatives: int,
        schedule: Schedule,
        random: np.random.Generator,
    ) -> None:
        self._directions = directions
        self.partition = schedule.partition(int(random.integers(2**62)))
        usual = _RUN if counts.sum() >= 4 * schedule.threads * _RUN else _RUN // 2
        longest = max(usual, _RUN_PER_CELL * schedule.cell_count)
        pieces = -(-counts // longest)
        channels = np.repeat(np.arange(len(counts)), pieces)
        piece = ranges(np.zeros_like(pieces), pieces)
        sizes = (counts[channels] + piece) // pieces[channels]
        negative_sizes = -(-sizes * negatives // LANES)
        first_pairs = np.cumsum(sizes) - sizes
        first_negatives = np.cumsum(negative_sizes) - negative_sizes
        seeds = random.integers(2**62, size=len(counts))[channels]
        columns = channels, seeds, piece, pieces[channels], first_pairs, sizes, first_negatives, negative_sizes
        self._runs = np.column_stack(columns)
        self.dealt = Dealt(
            channels=channels,
            pairs=np.empty((sizes.sum(), 2), np.int32),
            bounds=np.empty((len(channels), schedule.cell_count + 1), np.int32),
            negatives=np.empty(negative_sizes.sum(), np.int32),
            negative_bounds=np.empty((len(channels), len(schedule.cells) + 2), np.int32),
        )
        # Short runs share a job.
        self._job_starts = np.unique(first_pairs // (longest // 2), return_index=True)[1].tolist()

    @property
    def jobs(self) -> list[Job]:
        """They may run in any order."""
        return [partial(self._draw, range(*ends)) for ends in pairwise([*self._job_starts, len(self._runs)])]

    def cell_sizes(self) -> Array:
        return np.asarray(np.diff(self.dealt.bounds.sum(axis=0)))

    def _draw(self, numbers: range) -> None:
        dealt = self.dealt
        for number in numbers:
            run = _Run(*self._runs[number].tolist())
            way = self._directions[run.channel]
            drawn = way.draw(run.seed, run.pairs, run.piece, run.pieces)
            deal.deal_pairs(
                drawn, way.firsts, way.masks, self.partition, run.first_pair, dealt.pairs, dealt.bounds[number]
            )
            deal.deal_negatives(
                way.negatives,
                way.targets,
                run.seed - 1 - run.piece,
                np.empty((3, run.negatives), np.int32),
                way.firsts[TARGET],
                way.masks[TARGET],
                self.partition,
                run.first_negative,
                dealt.negatives,
                dealt.negative_bounds[number],
            )


def busiest_rows(directions: Sequence[Direction], counts: Array, least: float) -> Array:
    """The rows that occur at `least` so often in a trial draw of `counts` pairs, busiest first."""
    ends = []
    for number in np.flatnonzero(counts).tolist():
        way = directions[number]
        ends.append((way.draw(number << 32, counts[number])[: TARGET + 1] + way.firsts[:, None]).ravel())
    rows, times = np.unique(np.concatenate(ends), return_counts=True)
    is_busy = times >= least
    return np.asarray(rows[is_busy][np.argsort(-times[is_busy], kind="stable")])
