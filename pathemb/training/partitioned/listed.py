"""The network objective on pairs and negatives that have been drawn already, as rows of a bucket's table."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.kernels.blocks import Dealt
from pathemb.kernels.deal import Partition
from pathemb.settings import ResolvedSettings
from pathemb.threads import Job
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.network import ChannelObjective
from pathemb.training.sampling.channels import Channel, Record
from pathemb.training.sampling.pairs import Direction, Pairs

_SAMPLES_PER_THREAD = 1 << 20  # In a chunk, whose pairs are copied.
_LEAST_RUN = 4096  # Each channel has a cost in each chunk.
_SALT_STREAM = 0


class Listed(NamedTuple):
    """A bucket's part of one channel. `crowding` is as in `Channel`."""

    record: Record
    pairs: Array
    negatives: Array
    crowding: float

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        """As a sampler, it hands its pairs out in order, and then starts again."""
        first = piece * len(starts)
        pairs = self.pairs[first : first + len(starts)]
        if len(pairs) < len(starts):
            pairs = self.pairs.take(np.arange(first, first + len(starts)), axis=0, mode="wrap")
        starts[:], ends[:] = pairs.T

    def channel(self) -> Channel:
        masks = np.array([self.record.source_mask, self.record.target_mask])
        direction = Direction(self, False, self.negatives[:, None], 0, np.zeros(2, np.int64), masks)
        return Channel(direction, self.record, math.log(len(self.pairs)), self.crowding)


class ListedObjective(ChannelObjective):
    """Trains all of some `lists` in this `chunk`."""

    def __init__(self, lists: Sequence[Listed], settings: ResolvedSettings, chunk: Chunk) -> None:
        super().__init__([each.channel() for each in lists], settings, sample_count(lists) * chunk.count)
        self._lists = lists

    def prepare(self, chunk: Chunk) -> list[Job]:
        schedule = self.schedule(chunk)
        if schedule.threads > 1:
            return super().prepare(chunk)
        salt = int(chunk.random(_SALT_STREAM).integers(2**62))
        self.drawn[chunk.number] = _Undealt(self._lists, schedule.partition(salt))
        return []


class _Undealt(Pairs):
    """A single thread owns every row, so its pairs all go in the first cell, and its negatives in the first part."""

    def __init__(self, lists: Sequence[Listed], partition: Partition) -> None:
        self.partition = partition
        pairs, bounds = _joined([each.pairs for each in lists])
        negatives, negative_bounds = _joined([each.negatives for each in lists])
        self.dealt = Dealt(np.arange(len(lists)), pairs, bounds, negatives, negative_bounds)


def _joined(runs: Sequence[Array]) -> tuple[Array, Array]:
    """Some runs end to end, and for each the bounds of three stretches, of which the first has all of it."""
    lengths = np.array([len(run) for run in runs])
    ends = np.cumsum(lengths)
    return np.concatenate(runs), np.column_stack([ends - lengths, ends, ends, ends]).astype(np.int32)


def sample_count(lists: Sequence[Listed]) -> int:
    return sum(len(each.pairs) for each in lists)


def portions(lists: Sequence[Listed], threads: int) -> list[list[Listed]]:
    """Cuts all the lists into equal portions, of which each makes a chunk for so many threads."""
    count = math.ceil(sample_count(lists) / max(_SAMPLES_PER_THREAD * threads, _LEAST_RUN * len(lists)))
    found: list[list[Listed]] = [[] for _ in range(count)]
    for each in lists:
        cuts = min(count, len(each.pairs), len(each.negatives))
        cut = zip(found, np.array_split(each.pairs, cuts), np.array_split(each.negatives, cuts), strict=False)
        for portion, pairs, negatives in cut:
            portion.append(each._replace(pairs=pairs, negatives=negatives))
    return list(filter(None, found))
