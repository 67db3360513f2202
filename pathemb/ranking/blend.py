"""The blend of a pair's signals into one score, and fitting it on held-out links.

It is a small network: a linear term plus one layer of rectified units. Its loss is a softmax over all targets, in
which a few random ones stand for those off the shortlist. The items are dealt into folds, and a network is fitted
without each. So every item can be scored by a network that never saw it, and the blend is the mean of them all.
"""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, aligned, reciprocal, row_counts, row_numbers
from pathemb.kernels.blend import Lists, Network, add_gradients, find_logits
from pathemb.threads import ThreadPool

FOLDS = 4
_UNITS = 32
_STEPS = 200
_ITEMS_PER_STEP = 32
_RATE = 0.01
_LEAST_DECAY = 0.01
_DECAYS_OF_ONE_ITEM = (25.0, 100.0)  # The fewer items there are to learn from, the more the weights are held back.
_PLENTY = 2500  # With so many items, the weakest decay is enough.
_LEAST_SPREAD = 0.05  # A signal that is nearly always zero must not be blown up.
_ROWS_AT_ONCE = 32_768


@dataclass(frozen=True, eq=False)
class Blend:
    """A network over named signals.

    Attributes:
        paths: The steps of each meta-path. Their measures are the first signals.
        signals: The names of those that follow. Then come zeros, and in the last column a one.
        linear, hidden, output: The network's weights.
    """

    paths: tuple[tuple[str, ...], ...]
    signals: tuple[str, ...]
    linear: Array
    hidden: Array
    output: Array

    def logits(self, signals: Array) -> Array:
        weights = (np.require(part, requirements="W") for part in (self.linear, self.hidden, self.output))
        return _logits(Network(*weights), signals)


def fit_network(
    signals: Array, labelled: Matrix, offsets: Array, folds: Array, seed: int, threads: ThreadPool
) -> tuple[Network, Array]:
    """The network, and each pair's logit from a part of it that was fitted without the pair's item.

    Args:
        signals: A row for each pair, with ones in the last column. They are standardised in place.
        labelled: A cell for each pair, which is 1 for a true one and else 0.
        offsets: The log of how many targets each pair stands for.
        folds: The fold of each row.
    """
    means, scales = _standardise(signals, threads)
    true_counts = labelled.sum(axis=1)
    wanted = labelled.data * reciprocal(true_counts)[row_numbers(labelled)]
    lists = Lists(labelled.indptr, signals, wanted.astype(np.float32), offsets)
    decays = _DECAYS_OF_ONE_ITEM if len(folds) < _PLENTY else _DECAYS_OF_ONE_ITEM[:1]
    networks: dict[tuple[int, int], Network] = {}
    logits = np.empty((len(decays), labelled.nnz), np.float32)

    def fit(job: int) -> None:
        trial, fold = divmod(job, FOLDS)
        others = np.flatnonzero((folds != fold) & (true_counts > 0))
        items = others if len(others) else np.arange(len(folds))
        networks[trial, fold] = _descend(lists, items, max(decays[trial] / len(items), _LEAST_DECAY), [seed, fold])
        is_own = np.repeat(folds == fold, row_counts(labelled))
        logits[trial, is_own] = _logits(networks[trial, fold], signals[is_own])

    threads.run(fit, len(decays) * FOLDS)
    best = int(np.argmin([_loss(lists, row_numbers(labelled), each) for each in logits]))
    parts = [networks[best, fold] for fold in range(FOLDS)]
    hidden = np.hstack([part.hidden for part in parts]) * scales[:, None]
    hidden[-1] -= means @ hidden
    linear = np.mean([part.linear for part in parts], axis=0) * scales
    return Network(linear, hidden, np.concatenate([part.output for part in parts]) / FOLDS), logits[best]


def _logits(network: Network, signals: Array) -> Array:
    out = np.empty(len(signals), np.float32)
    find_logits(network, signals, aligned(len(network.output)), out)
    return out


def _loss(lists: Lists, rows: Array, logits: Array) -> float:
    odds = np.exp(np.clip(logits + lists.offsets, -300, 300, dtype=np.float64))
    return float(-np.sum(lists.wanted * np.log(odds / np.bincount(rows, odds)[rows])))


def _standardise(signals: Array, threads: ThreadPool) -> tuple[Array, Array]:
    """Returns what was taken from each column, and what it was then multiplied by: zero if it never varies."""
    sample = signals[:: len(signals) // _ROWS_AT_ONCE + 1]
    means = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    scales = np.where(np.ptp(sample, axis=0) > 0, 1 / np.maximum(sample.std(axis=0), _LEAST_SPREAD), 0)
    scales = scales.astype(np.float32)
    means[-1] = 0
    scales[-1] = 1

    def standardise(start: int, end: int) -> None:
        signals[start:end] -= means
        signals[start:end] *= scales

    threads.split(standardise, len(signals), 2048)
    return means, scales


def _descend(lists: Lists, items: Array, decay: float, seed: list[int]) -> Network:
    """Adam, with weight decay and a rate that falls to zero."""
    random = np.random.default_rng(seed)
    width = lists.signals.shape[1]
    weights, network = _flat_network(width)
    gradient, gradients = _flat_network(width)
    network.hidden[:] = random.normal(0, 0.5 / np.sqrt(width), network.hidden.shape)
    network.output[:] = random.normal(0, 0.1, _UNITS)
    longest = int(np.diff(lists.indptr).max())
    units = aligned(longest, _UNITS)
    odds = aligned(longest)
    momentum = np.zeros_like(weights)
    squares = np.zeros_like(weights)
    for step, batch in enumerate(random.choice(items, (_STEPS, _ITEMS_PER_STEP)), 1):
        gradient[:] = _ITEMS_PER_STEP * decay * weights
        add_gradients(network, lists, batch, units, odds, gradients)
        momentum += 0.1 * (gradient - momentum)
        squares += 0.01 * (gradient * gradient - squares)
        rate = _RATE * (1 - step / _STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * momentum / (np.sqrt(squares) + 1e-6)
    return network


def _flat_network(width: int) -> tuple[Array, Network]:
    """Zeros, and a network whose weights lie in them."""
    flat = aligned(width + width * _UNITS + _UNITS)
    return flat, Network(flat[:width], flat[width:-_UNITS].reshape(width, _UNITS), flat[-_UNITS:])
