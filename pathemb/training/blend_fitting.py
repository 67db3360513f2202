"""Fitting the blend's network to lists of pairs, by a softmax over each item's list.

The items are dealt into folds, and a network is fitted without each. So every item can be scored by a network that
never saw it, and the blend is the mean of them all.
"""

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

    def fit(fold: int) -> Network:
        others = np.flatnonzero((folds != fold) & has_answer)
        items = others if len(others) else np.arange(len(folds))
        own = _new_workspace(lists)
        network = _descend(lists, items, max(decay_of_one_item / len(items), _LEAST_DECAY), [seed, fold], own)
        score_lists(network, lists, np.flatnonzero(folds == fold), own, logits)
        return network

    networks = threads.map(fit, range(FOLDS))
    return _mean_of(networks, lists), logits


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


def _descend(lists: Lists, items: Array, decay: float, seed: list[int], own: Workspace) -> Network:
    """Adam, with weight decay and a rate that falls to zero."""
    random = np.random.default_rng(seed)
    width = len(lists.scales)
    weights, network = _flat_network(width)
    gradient, gradients = _flat_network(width)
    network.hidden[:] = as_tiles(random.normal(0, 0.5 / np.sqrt(width), (width, _UNITS)))
    network.output[:] = random.normal(0, 0.1, _UNITS)
    momentum = np.zeros_like(weights)
    squares = np.zeros_like(weights)
    for step, batch in enumerate(random.choice(items, (_STEPS, _ITEMS_PER_STEP)), 1):
        gradient[:] = _ITEMS_PER_STEP * decay * weights
        add_gradients(network, lists, batch, own, gradients)
        momentum += 0.1 * (gradient - momentum)
        squares += 0.01 * (gradient * gradient - squares)
        rate = _RATE * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * momentum / (np.sqrt(squares) + 1e-6)
    return network


def _flat_network(width: int) -> tuple[Array, Network]:
    """Zeros, and a network whose weights lie in them."""
    flat = aligned(width + width * _UNITS + _UNITS)
    return flat, Network(flat[:width], flat[width:-_UNITS], flat[-_UNITS:])
