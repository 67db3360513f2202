"""A file that is written is what its name says."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb_text import TextAdapter, vectors
from pathemb_text.spelling import vector_lines
from tests.graphs import build, contents
from tests.tables import saved


@pytest.fixture(scope="module")
def small():
    """The node a3 has no edge, and so no vector."""
    return pathemb.train(build({"A": 4, "B": 2}, to=("A", "B", [0, 1, 2], [0, 1, 1])), dim=5, samples=500)


def expected_vectors(model):
    return {key: vector.tolist() for name in "AB" for key, vector in zip(*model.vectors(name), strict=True)}


def read_vectors(name):
    if name.endswith(".npz"):
        with np.load(name) as archive:
            return archive["keys"], archive["vectors"]
    if name.endswith(".parquet"):
        frame = pl.read_parquet(name)
        return frame["key"], frame["vector"].to_numpy()
    if ".csv" in name:
        frame = pl.read_csv(name)
        return frame["key"], frame.drop("type", "key").to_numpy().astype(np.float32)
    return TextAdapter().read_vectors(name)


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.txt.gz", "v.bin.gz", "v.csv", "v.csv.gz", "v.parquet", "v.npz"])
def test_vectors_come_back_exactly_when_written_in_many_pieces(small, name, monkeypatch):
    monkeypatch.setattr(vectors, "_NUMBERS_AT_ONCE", 10)
    pathemb.write(small, name)
    keys, rows = read_vectors(name)
    assert dict(zip(keys, rows.tolist(), strict=True)) == expected_vectors(small)


def test_every_kind_of_float32_comes_back_from_text():
    any_bits = np.random.default_rng(0).integers(2**32, size=50_000, dtype=np.uint32).view(np.float32)
    tens = (10.0 ** np.arange(-45, 39)).astype(np.float32)
    twos = (2.0 ** np.arange(-149, 128)).astype(np.float32)
    values = np.concatenate([any_bits[np.isfinite(any_bits)], tens, np.nextafter(tens, 0), -twos, np.zeros(1, "f4")])
    name, *texts = bytes(vector_lines(pl.Series(["é"]), values[None], " ")).decode().split()
    assert name == "é"
    np.testing.assert_array_equal(np.array(texts, np.float32), values)


def test_keys_with_separators_and_quotes_come_back_from_csv():
    keys = ["Wang, Wei", 'say "hi"', "two\nlines"]
    graph = pathemb.load({"to:a=N,b=N": pl.DataFrame({"a": keys, "b": keys[::-1]})})
    pathemb.write(pathemb.train(graph, dim=2, samples=100), "v.csv")
    assert read_vectors("v.csv")[0].to_list() == keys


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.csv"])
def test_a_zipped_file_holds_the_plain_one(small, name):
    pathemb.write(small, name)
    pathemb.write(small, f"{name}.gz")
    assert gzip.decompress(Path(f"{name}.gz").read_bytes()) == Path(name).read_bytes()


@pytest.mark.parametrize("name", ["v.npy", "my.db", "v.xlsx", "v.txt.bz2", "v.npz.gz", "v.parquet.gz"])
def test_an_ending_that_is_not_written_is_refused(small, name):
    with pytest.raises(PathembError, match="ends in"):
        pathemb.write(small, name)
    assert not Path(name).exists()


def test_the_original_program_writes_word2vec_under_any_name(small):
    TextAdapter(original=True).write_vectors(small, "v.npy")
    assert Path("v.npy").read_text().startswith("5 5\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["v.parquet", "v.csv", "v.txt", "v.txt.gz", "v.npz"])
def test_a_full_disk_gives_one_message(small, name):
    Path(name).symlink_to("/dev/full")
    with pytest.raises(PathembError, match=f"Cannot write {name}: .*space"):
        pathemb.write(small, name)


def test_text_stays_text_in_a_spreadsheet_and_comes_back():
    graph = pathemb.load({"to:a=N,b=N": pl.DataFrame({"a": ["=1+1", "-5"], "b": ["@cmd", "'=x"]})})
    pathemb.convert(graph, "graph.csv")
    pathemb.write(pathemb.train(graph, dim=2, samples=100), "vectors.csv")
    for name in ("graph.csv", "vectors.csv"):
        assert ",=" not in Path(name).read_text()
        assert "'@cmd" in Path(name).read_text()
    assert contents(pathemb.load("graph.csv")) == contents(graph)


@pytest.mark.parametrize("name", ["g.csv", "g.tsv.gz", "g.parquet"])
def test_a_whole_graph_keeps_keys_that_other_tables_would_have_to_explain(name):
    table = saved("t.csv:a=A,b=B", "a,b\nNULL,x;y\n1.0,y;x\n")
    graph = pathemb.load(table, missing=[], split="b=")
    pathemb.convert(graph, name)
    assert contents(pathemb.load(name)) == contents(graph)


@pytest.mark.parametrize("name", ["g.csv", "g.parquet"])
def test_a_whole_graph_keeps_its_edge_times(name):
    pathemb.convert(pathemb.load(saved("t.csv:a=A,b=B", "a,b,at\nx,y,5\nx,z,\n"), time="at"), name)
    np.testing.assert_array_equal(pathemb.load(name, time="time").relations[0].times, [5, np.nan])
