"""Which thread owns which rows when.

Rows are split into twice as many parts as there are threads. In each round a thread owns two parts, and trains the
pairs that join them. No row has two owners at once, so the result does not depend on timing.
"""

import numpy as np

from pathemb.arrays import Array


def tournament(threads: int) -> Array:
    """For each round and thread, the two parts that it owns. Every two parts meet once, by the circle method."""
    rounds = 2 * threads - 1
    turn, seat = np.ogrid[:rounds, :threads]
    return np.stack([(turn + seat) % rounds, np.where(seat == 0, rounds, (turn - seat) % rounds)], axis=-1)


def cells_of(rounds: Array) -> Array:
    """The cell of the pairs between any two parts: one for each meeting, and then one for each part with itself."""
    meetings = rounds.reshape(-1, 2).T
    cells = np.diag(np.arange(rounds.max() + 1) + meetings.shape[1])
    cells[tuple(meetings)] = cells[tuple(meetings[::-1])] = np.arange(meetings.shape[1])
    return cells.astype(np.int32)


def share_out(bounds: Array, rounds: Array) -> tuple[Array, Array]:
    """For each round and thread, the starts and ends of its pairs, given those of each run's cells in `bounds`.

    Pairs within one part can be trained in any round. They fill the time that a thread would otherwise spend waiting
    for the one that owns a hub.
    """
    meetings, sizes = rounds.size // 2, np.diff(bounds).sum(axis=0)
    loads, inner = sizes[:meetings].reshape(rounds.shape[:2]), np.maximum(sizes[meetings:], 1)
    turns, owners = np.arange(len(rounds))[:, None], np.argsort(rounds.reshape(len(rounds), -1), axis=1) // 2
    shares = np.full(owners.shape, 1 / len(rounds))
    for _ in range(4):  # Each part moves some of its pairs to the rounds in which its owner is less busy.
        busy = loads + (shares * inner)[turns[:, :, None], rounds].sum(axis=2)
        shares *= np.clip(busy.mean(axis=1, keepdims=True) / busy, 0.8, 1.25)[turns, owners] ** 8
        shares /= shares.sum(axis=0)
    done = np.minimum(np.cumsum(shares, axis=0), 1)
    done = np.vstack([np.zeros(len(inner)), done[:-1], np.ones(len(inner))])
    cuts = bounds.T[meetings:-1] + (done[:, :, None] * np.diff(bounds).T[meetings:]).astype(np.int64)

    def spans(later: int) -> Array:
        between = bounds.T[later : meetings + later].reshape(*rounds.shape[:2], -1)
        within = cuts[np.arange(len(rounds))[:, None, None] + later, rounds]
        return np.concatenate([between, within.reshape(*rounds.shape[:2], -1)], axis=-1)

    return np.ascontiguousarray(spans(0)), np.ascontiguousarray(spans(1))
