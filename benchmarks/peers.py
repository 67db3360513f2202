"""The other tools, each run as its own documentation suggests."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.harness import timed
from pathemb import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.metapath import hops_from


def original_flags(folder: Path, *flags: object, task: bool = False) -> list[object]:
    files = {"-network": "network.txt", "-node2type": "node_type.txt"}
    if task:
        files |= {"-train": "train_target.txt", "-train_f": "train_feature.txt"}
        files |= {"-test": "test_target.txt", "-test_f": "test_feature.txt"}
    inputs = (part for flag, name in files.items() if (folder / name).exists() for part in (flag, folder / name))
    output = () if "-output" in flags else ("-output", "/dev/null")
    return ["-threads", 2, "-size", 128, *inputs, *flags, *output]


def original(binary: Path, folder: Path, *flags: object, task: bool = False) -> dict[str, float]:
    """Seconds for reading and for training, from when it prints its lines. Setting up counts as neither."""
    arguments = ["stdbuf", "-oL", binary, *original_flags(folder, *flags, task=task)]
    began = time.perf_counter()
    found = {}
    progress = []
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith("network loaded"):
                found["reading"] = time.perf_counter() - began
            if done := re.match(r"Prog: ([\d.]+)%", line):
                progress.append((float(done[1]) / 100, time.perf_counter()))
    if len(progress) > 1:
        found["training"] = (progress[-1][1] - progress[0][1]) / (progress[-1][0] - progress[0][0])
    return found


def adjacency(graph: Graph) -> sparse.csr_array:
    """Of all nodes, in the order of the table's rows, and undirected."""
    layout = Layout(graph)
    cells = []
    for hop in (hop for kind in graph.nodes for hop in hops_from(graph, kind)):
        part = hop.matrix.tocoo()
        cells.append((part.row + layout[hop.start].start, part.col + layout[hop.end].start))
    rows, columns = map(np.concatenate, zip(*cells, strict=True))
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(layout.size,) * 2)


def gensim_walks(graph: Graph, walks: int = 10, length: int = 80, window: int = 5) -> tuple[float, float, np.ndarray]:
    """Skip-gram on walks from each node of the first type. Returns its training seconds, its pairs, and the vectors."""
    from gensim.models import Word2Vec

    matrix = adjacency(graph)
    random = np.random.default_rng(0)
    degrees = np.diff(matrix.indptr)
    steps = [np.tile(np.flatnonzero(degrees[: len(next(iter(graph.nodes.values())))]), walks)]
    while len(steps) < length:
        steps.append(matrix.indices[matrix.indptr[steps[-1]] + random.integers(degrees[steps[-1]])])
    corpus = random.permutation(np.column_stack(steps)).astype(str).tolist()
    # A full window and no subsampling, so that the number of pairs is known.
    model = Word2Vec(
        vector_size=128, window=window, shrink_windows=False, sample=0, sg=1, negative=5, min_count=0, workers=2
    )
    model.build_vocab(corpus)
    seconds, _ = timed(lambda: model.train(corpus, total_examples=len(corpus), epochs=1))
    vectors = np.zeros((graph.node_count, 128), np.float32)
    vectors[list(map(int, model.wv.index_to_key))] = model.wv.vectors
    return seconds, len(corpus) * (2 * window * length - window * (window + 1)), vectors


def cleora(graph: Graph) -> tuple[float, np.ndarray]:
    import pycleora

    edges = sparse.triu(adjacency(graph)).tocoo()
    matrix = pycleora.SparseMatrix.from_iterator(
        (f"{a} {b}" for a, b in zip(*edges.coords, strict=True)), "complex::reflexive::node"
    )
    seconds, found = timed(lambda: pycleora.embed(matrix, 128, 40))
    vectors = np.zeros((graph.node_count, 128), np.float32)
    vectors[list(map(int, matrix.entity_ids))] = found
    return seconds, vectors


def lightfm(
    train_features: sparse.csr_array, labels: sparse.csr_array, test_features: sparse.csr_array
) -> tuple[float, np.ndarray]:
    """WARP, with the items as users that have features. Returns the seconds and every test score."""
    from lightfm import LightFM

    model = LightFM(no_components=128, loss="warp", max_sampled=100, random_state=0)
    features = sparse.csr_matrix(train_features)
    seconds, _ = timed(lambda: model.fit(sparse.coo_matrix(labels), user_features=features, epochs=30, num_threads=2))
    biases, vectors = model.get_item_representations()
    return seconds, model.get_user_representations(sparse.csr_matrix(test_features))[1] @ vectors.T + biases
