"""Which thread owns which rows when, so that threads never collide and a run is repeatable.

The rows of the table are split into twice as many parts as there are threads. The parts then play a round-robin
tournament: in each round, every thread owns two parts and trains the pairs that join them, which are called a cell.
After the last round every two parts have met, so every pair has been trained, and no row had two owners at once.

A hub is in so many pairs that its owner would keep the others waiting. So it lies in no part: each thread trains a
copy of it, and the copies are averaged after the last round.
"""

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.blocks import SHIFT
from pathemb.kernels.deal import HUB_SLOTS, SLOT_CODE, SLOT_ROW, Partition

_BALANCING_STEPS = 3


class Schedule:
    """The tournament for so many `threads`.

    Args:
        threads: How many threads there are.
        hubs: The rows of the hubs, busiest first.

    Attributes:
        rounds: For each round and thread, the two parts that it owns.
        cells: The cell of the pairs between any two parts: one for each meeting, and then one within each part.
        hubs: The rows that are treated as hubs.
    """

    def __init__(self, threads: int, hubs: Array) -> None:
        self.threads = threads
        self.rounds = tournament(threads)
        self.cells = _cells_of(self.rounds)
        self.cell_count = int(self.cells.max()) + 1
        self._owners = np.argsort(self.rounds.reshape(len(self.rounds), -1), axis=1) // 2
        slots, first_in_slot = np.unique(hubs % HUB_SLOTS, return_index=True)
        self.hubs = hubs[first_in_slot]
        self._hub_table = np.full((HUB_SLOTS if len(hubs) else 0, 2), -1, np.int32)
        self._hub_table[slots, SLOT_ROW] = self.hubs
        self._hub_table[slots, SLOT_CODE] = ~np.arange(len(slots))

    def partition(self, salt: int) -> Partition:
        """One of many ways to split the rows."""
        return Partition(salt, self.cells, self._hub_table)

    def shifts(self, cell_sizes: Array) -> Array:
        """What each thread trains in each round, given how many pairs each cell has."""
        shape = self.rounds.shape[:2]
        meetings = self.rounds.size // 2
        shares = self._inner_shares(cell_sizes[:meetings].reshape(shape), np.maximum(cell_sizes[meetings:], 1))
        done = np.ones((len(shares) + 1, shares.shape[1]))
        done[0] = 0
        done[1:-1] = np.minimum(np.cumsum(shares[:-1], axis=0), 1)
        each_round = np.arange(len(self.rounds))[:, None, None]
        shifts = np.empty(shape, SHIFT)
        shifts["cell"] = np.arange(meetings).reshape(shape)
        shifts["parts"] = self.rounds
        shifts["starts"] = done[each_round, self.rounds]
        shifts["ends"] = done[each_round + 1, self.rounds]
        return shifts

    def _inner_shares(self, meeting_sizes: Array, inner_sizes: Array) -> Array:
        """For each round and part, the share of the pairs within that part to train then.

        Such pairs can be trained in any round, so they go to the rounds in which their owner has the least else to do.
        """
        each_round = np.arange(len(self.rounds))[:, None]
        shares = np.full(self._owners.shape, 1 / len(self.rounds))
        for _ in range(_BALANCING_STEPS):
            movable = (shares * inner_sizes)[each_round[:, :, None], self.rounds].sum(axis=2)
            busy = meeting_sizes + movable
            idle = busy.mean(axis=1, keepdims=True) - busy
            shares *= np.clip(1 + idle / movable, 0.2, 5)[each_round, self._owners]
            shares /= shares.sum(axis=0)
        return shares


def tournament(threads: int) -> Array:
    """For each round and thread, the two parts that it owns. Every two parts meet once, by the circle method."""
    rounds = 2 * threads - 1
    turn, seat = np.ogrid[:rounds, :threads]
    return np.stack([(turn + seat) % rounds, np.where(seat == 0, rounds, (turn - seat) % rounds)], axis=-1)


def _cells_of(rounds: Array) -> Array:
    first, second = rounds.reshape(-1, 2).T
    meetings = np.arange(len(first))
    cells = np.diag(len(meetings) + np.arange(rounds.max() + 1))
    cells[first, second] = meetings
    cells[second, first] = meetings
    return cells.astype(np.int32)
