"""Vectors for targets that have no links yet, from their own features.

Each feature stands for the mean direction of the linked targets that have it. A target without links is the sum of its
features, weighted by their idf, as an item is.
"""

import numpy as np

from pathemb.arrays import Array, compact, keep_cells, ones_like, reciprocal, row_counts, row_norms, unit_rows
from pathemb.features.pooling import add_neighbours
from pathemb.storage.scratch import pieces, zeros_beside
from pathemb.tasks.question import Question
from pathemb.threads import ThreadPool


def place_cold_targets(question: Question, vectors: Array, is_warm: Array, is_cold: Array, threads: ThreadPool) -> None:
    """Writes the `vectors` of the cold targets, at the usual length. One that shares no feature gets zeros."""
    cold = np.flatnonzero(is_cold)
    lengths = row_norms(vectors)
    to_unit = np.where(is_warm, reciprocal(lengths), np.float32(0))
    centre = np.einsum("i,ij->j", to_unit, vectors) / np.float32(is_warm.sum())
    placed = zeros_beside(vectors, len(cold), vectors.shape[1])
    hops = question.target_features()
    if question.is_within_type and len(question.path) == 1:
        hops.append(question.path[0])
    for hop in hops:
        features = ones_like(compact(hop.matrix[cold]))
        used = np.unique(features.indices)
        havers = ones_like(compact(hop.reversed().matrix[used]))
        havers = keep_cells(havers, is_warm[havers.indices])
        counts = row_counts(havers).astype(np.float32)
        directions = zeros_beside(vectors, len(used), vectors.shape[1])
        add_neighbours(havers, to_unit, vectors, directions, threads)
        for piece in pieces(*directions.shape):
            directions[piece] -= counts[piece, None] * centre
        weights = np.log1p(len(vectors) / (1 + counts)) / (1 + counts)
        add_neighbours(compact(features[:, used]), weights, directions, placed, threads)
    usual_length = lengths[is_warm].mean()
    for piece in pieces(*placed.shape):
        vectors[cold[piece]] = unit_rows(placed[piece]) * usual_length
