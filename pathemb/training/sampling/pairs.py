"""Drawing a chunk's pairs and negatives, dealt into the cells that threads will own."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from pathemb.arrays import Array, ranges
from pathemb.kernels import draws
from pathemb.kernels.deal import deal

_LONGEST_RUN = 32_768


class Sampler(Protocol):
    """A source of pairs of nodes, such as a `PathSampler`."""

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        """Fills `starts` and `ends` with one of several `pieces` of the pairs for a seed."""


class Direction(NamedTuple):
    """One way along one path. For its source and target, `firsts` has the first row and `masks` groups the rows."""

    sampler: Sampler
    reverse: bool
    negatives: Array
    targets: int
    firsts: Array
    masks: Array


class Pairs:
    """Runs of samples, each of one direction. They are there once all of `jobs` have run, in any order.

    `rows` has the runs' pairs, and after them their negatives, as pairs of a row with itself. `bounds` and
    `negative_bounds` say where each run's cells lie in it.
    """

    def __init__(
        self,
        directions: list[Direction],
        counts: Array,
        negative_share: float,
        cells: Array,
        random: np.random.Generator,
    ) -> None:
        pieces = -(-counts // _LONGEST_RUN)
        runs = np.repeat(np.arange(len(counts)), pieces)
        piece = ranges(np.zeros_like(pieces), pieces)
        order = random.permutation(len(runs))
        self.runs, piece = runs[order], piece[order]
        lengths = (counts[self.runs] + piece) // pieces[self.runs]
        self._lengths = np.stack([lengths, np.ceil(lengths * negative_share).astype(np.int64)])
        self._offsets = np.cumsum(self._lengths).reshape(2, -1) - self._lengths
        self._cells = cells
        self.salt, *seeds = random.integers(2**62, size=1 + len(counts)).tolist()
        self.rows = np.empty((self._lengths.sum(), 2), np.int32)
        self.bounds, self.negative_bounds = np.empty((2, len(runs), cells.max() + 2), np.int64)
        self._draws = [
            (run, directions[number], seeds[number], int(piece[run]), int(pieces[number]))
            for run, number in enumerate(self.runs)
        ]

    @property
    def jobs(self) -> list[Callable[[], object]]:
        return [partial(self._draw, *arguments) for arguments in self._draws]

    def _draw(self, run: int, direction: Direction, seed: int, piece: int, pieces: int) -> None:
        sampler, reverse, table, targets, firsts, masks = direction
        ends, negatives = (np.empty((3, length), np.int32) for length in self._lengths[:, run])
        sampler.draw(seed, ends[int(reverse)], ends[int(not reverse)], piece, pieces)
        deal(ends, firsts, masks, self._cells, self.salt, self._offsets[0, run], self.rows, self.bounds[run])
        draws.draw_negatives(table, targets, seed - 1 - piece, negatives[0])
        negatives[1], firsts, masks = negatives[0], firsts[[1, 1]], masks[[1, 1]]
        deal(
            negatives,
            firsts,
            masks,
            self._cells,
            self.salt,
            self._offsets[1, run],
            self.rows,
            self.negative_bounds[run],
        )
