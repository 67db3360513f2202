"""Fitting the blend's network to lists of pairs, by a softmax over each item's list.

The items are dealt into folds, and a network is fitted without each. So every item can be scored by a network that
never saw it, and the blend is the mean of them all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned, ranges
from pathemb.kernels.blend import STEPS_PER_UNIT, Lists, Network, Workspace, add_gradients, score_lists
from pathemb.kernels.lanes import LANES
from pathemb.ranking.blend import as_tiles, from_tiles
from pathemb.threads import ThreadPool

FOLDS = 4
_UNITS = 32
_STEPS = 128
_ITEMS_PER_STEP = 32
_SLICES = (8, 4, 2, 1)  # The ways to divide those among threads.
_RATE = 0.02
_LEAST_DECAY = 0.01
_DECAY_OF_A_SIGNAL = 0.6  # The more signals and the fewer items there are, the more the weights are held back.
_LEAST_SPREAD = 0.05  # A signal that is nearly always zero must not be blown up.
_SAMPLED_ITEMS = 64


class Weights(NamedTuple):
    """A network's weights, as a `Blend` holds them."""

    linear: Array
    hidden: Array
    output: Array


def standardised(starts: Array, ends: Array, signals: Array, wanted: Array, is_used: Array) -> Lists:
    """Lists whose last column is all ones. A column has no effect if it never varies, or if `is_used` lacks it."""
    some = slice(None, None, len(starts) // _SAMPLED_ITEMS + 1)
    sample = signals[ranges(starts[some], ends[some])].astype(np.float32)
    means = sample.mean(axis=0)
    spreads = np.maximum(sample.std(axis=0), _LEAST_SPREAD * STEPS_PER_UNIT)
    scales = np.where(is_used & (np.ptp(sample, axis=0) > 0), 1 / spreads, np.float32(0))
    means[-1] = 0
    scales[-1] = 1 / STEPS_PER_UNIT
    return Lists(starts, ends, signals, means, scales, wanted)


def fit_network(lists: Lists, folds: Array, doubt: float, seed: int, threads: ThreadPool) -> tuple[Weights, Array]:
    """The network, and for each row of the lists a logit from a part of it that never saw the row's item.

    Args:
        lists: What to learn from.
        folds: The fold of each item.
        doubt: How many times more than usual the weights are held back.
    """
    summed = np.append(0, np.cumsum(lists.wanted, dtype=np.float64))
    has_answer = summed[lists.ends] > summed[lists.starts]
    decay_of_one_item = doubt * _DECAY_OF_A_SIGNAL * np.count_nonzero(lists.scales)
    logits = np.zeros(len(lists.wanted), np.float32)

    slices = next(count for count in _SLICES if count == 1 or count * FOLDS <= threads.size)

    def start(fold: int) -> _Descent:
        others = np.flatnonzero((folds != fold) & has_answer)
        items = others if len(others) else np.arange(len(folds))
        return _Descent(lists, items, max(decay_of_one_item / len(items), _LEAST_DECAY), [seed, fold], slices)

    descents = threads.map(start, range(FOLDS))
    finding = [partial(descent.find_gradient, number) for descent in descents for number in range(slices)]
    stepping = [descent.step for descent in descents]
    for _ in range(_STEPS):
        threads.do(finding)
        threads.do(stepping)

    def score(fold: int) -> None:
        score_lists(descents[fold].network, lists, np.flatnonzero(folds == fold), _new_workspace(lists), logits)

    threads.run(score, FOLDS)
    return _mean_of([descent.network for descent in descents], lists), logits


def _mean_of(parts: list[Network], lists: Lists) -> Weights:
    """One network with the units of all, which takes signals as they are before packing and standardising."""
    hidden = np.hstack([from_tiles(part.hidden, len(lists.scales)) for part in parts]) * lists.scales[:, None]
    shifts = lists.means @ hidden
    hidden *= STEPS_PER_UNIT
    hidden[-1] -= shifts
    linear = np.mean([part.linear for part in parts], axis=0) * lists.scales * STEPS_PER_UNIT
    return Weights(linear, hidden, np.concatenate([part.output for part in parts]) / len(parts))


def _new_workspace(lists: Lists) -> Workspace:
    longest = int(np.max(lists.ends - lists.starts))
    width = len(lists.scales)
    return Workspace(
        signals=aligned(longest, width),
        units=aligned(longest, _UNITS),
        slopes=aligned(longest, LANES),
        odds=aligned(longest + LANES),
        block=aligned(LANES * width),
    )


class _Descent:
    """Adam, with weight decay and a rate that falls to zero. A step's gradient is found in `slices`, side by side."""

    def __init__(self, lists: Lists, items: Array, decay: float, seed: list[int], slices: int) -> None:
        random = np.random.default_rng(seed)
        width = len(lists.scales)
        self._lists = lists
        self._decay = decay
        self._weights, self.network = _flat_network(width)
        self.network.hidden[:] = as_tiles(random.normal(0, 0.5 / np.sqrt(width), (width, _UNITS)))
        self.network.output[:] = random.normal(0, 0.1, _UNITS)
        self._batches = random.choice(items, (_STEPS, slices, _ITEMS_PER_STEP // slices))
        self._gradients = [_flat_network(width) for _ in range(slices)]
        self._workspaces = [_new_workspace(lists) for _ in range(slices)]
        self._momentum = np.zeros_like(self._weights)
        self._squares = np.zeros_like(self._weights)
        self._done = 0

    def find_gradient(self, number: int) -> None:
        flat, parts = self._gradients[number]
        flat.fill(0)
        add_gradients(self.network, self._lists, self._batches[self._done, number], self._workspaces[number], parts)

    def step(self) -> None:
        self._done += 1
        done = self._done
        gradient = _ITEMS_PER_STEP * self._decay * self._weights
        for flat, _ in self._gradients:
            gradient += flat
        self._momentum += 0.1 * (gradient - self._momentum)
        self._squares += 0.01 * (gradient * gradient - self._squares)
        rate = _RATE * (1 - done / _STEPS) * (1 - 0.99**done) ** 0.5 / (1 - 0.9**done)
        self._weights -= rate * self._momentum / (np.sqrt(self._squares) + 1e-6)


def _flat_network(width: int) -> tuple[Array, Network]:
    """Zeros, and a network whose weights lie in them."""
    flat = aligned(width + width * _UNITS + _UNITS)
    return flat, Network(flat[:width], flat[width:-_UNITS], flat[-_UNITS:])
