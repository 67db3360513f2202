import tempfile
import tracemalloc

import numpy as np
import pytest

import pathemb
from pathemb.storage import archive, scratch
from tests.shops import shop


def copies(model):
    return [
        model.vectors("User")[1],
        model.target_vectors()[1],
        model.query_vectors(model.items())[1],
    ]


@pytest.fixture(scope="module")
def graph():
    return shop(3000, 3000, each=2, unsold=1000)


@pytest.fixture(scope="module")
def trained(graph):
    return pathemb.train(graph, predict="User-Product", passes=1, dim=1024, validation=False)


@pytest.fixture
def mapped(trained, monkeypatch):
    """The same model, as if it were too large for memory."""
    monkeypatch.setattr(archive, "LARGEST_COPY", 0)
    monkeypatch.setattr(scratch, "LARGEST_IN_MEMORY", 0)
    monkeypatch.setattr(scratch, "BYTES_AT_ONCE", 200_000)
    trained.save("m.pathemb")
    return pathemb.Model.load("m.pathemb")


def test_what_is_worked_out_from_a_mapped_table_takes_little_memory(trained, mapped):
    expected = copies(trained)
    tracemalloc.start()
    found = copies(mapped)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert all(map(np.array_equal, found, expected))
    assert peak < min(each.nbytes for each in found) / 3


def test_memory_serves_where_there_is_no_room_for_a_temporary_file(trained, mapped, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")
    assert all(map(np.array_equal, copies(mapped), copies(trained)))


def test_filling_in_small_pieces_gives_the_same_vectors(graph, trained, monkeypatch):
    monkeypatch.setattr(scratch, "BYTES_AT_ONCE", 200_000)
    again = pathemb.train(graph, predict="User-Product", passes=1, dim=1024, validation=False)
    assert np.array_equal(again.table, trained.table)
