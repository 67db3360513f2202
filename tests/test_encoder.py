"""The sentence encoder, with a real model from the hub."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.features import encoder as encoding
from pathemb.graph import Graph, Keys, Relation
from pathemb.io.loading import load_like
from pathemb.threads import ThreadPool

NAME = "Xenova/all-MiniLM-L6-v2"
TITLES = {
    "cook": ["Baking sourdough bread", "Roasting vegetables", "Quick pasta sauces", "Grilling fish", "Spicy soups"],
    "astronomer": ["Orbits of comets", "Black holes", "Moons around Jupiter", "Distant galaxies", "Solar flares"],
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)


@pytest.fixture(scope="module")
def encoder():
    return encoding.open_encoder(NAME)


def papers(titles):
    return Graph({"Paper": Keys(np.arange(len(titles)))}, (), {"Paper": {"title": pl.Series(titles)}})


def library(*new_titles):
    graph = papers([*TITLES["cook"], *TITLES["astronomer"], *new_titles])
    wrote = Relation.from_edges("Paper", "BY", "Author", range(10), np.arange(10) // 5, shape=(10 + len(new_titles), 2))
    return replace(graph, nodes={**graph.nodes, "Author": Keys(TITLES)}, relations=(wrote,))


def test_vectors_agree_with_the_models_published_example(encoder):
    # The cosines in the documentation of Sentence Transformers, from the model before it was quantised.
    texts = pl.Series(["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."])
    vectors = encoder.encode(texts, ThreadPool(2))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(vectors[0] @ vectors[1:].T, [0.6660, 0.1046], atol=0.03)


def test_no_text_is_encoded_twice(encoder, monkeypatch):
    first = encoder.encode(pl.Series(["one", "two"]), ThreadPool(1))
    encoded = []
    encode_one = encoder._encode_one
    monkeypatch.setattr(encoder, "_encode_one", lambda text: encoded.append(text) or encode_one(text))
    second = encoder.encode(pl.Series(["two", "three", None, "three", "one"]), ThreadPool(1))
    assert encoded == ["three"]
    np.testing.assert_array_equal(second[[4, 0]], first)
    assert np.isnan(second[2]).all()


def test_encoding_works_without_a_cache(encoder, tmp_path):
    (tmp_path / "cache").write_text("A file is in the way.")
    assert np.isfinite(encoder.encode(pl.Series(["word " * 5000]), ThreadPool(1))).all()


def test_training_reports_the_encoding():
    stages = []
    pathemb.train(library(), text="Paper.title", encoder=NAME, dim=8, progress=stages.append)
    assert [(each.done, each.total) for each in stages if each.stage == "Encoding text"] == [(0, 10), (10, 10)]


def test_titles_with_no_known_word_are_ranked_by_their_meaning():
    graph = library("Frying onions", "Telescopes and nebulae")
    model = pathemb.train(graph, text="Paper.title", encoder=NAME, predict="Paper-Author", dim=16)
    assert model.predict(k=1)["target"].to_list() == ["cook", "astronomer"]


def test_a_saved_model_encodes_a_new_items_text(cli):
    pathemb.train(library(), text="Paper.title", encoder=NAME, predict="Paper-Author", dim=16).save("m.pathemb")
    ranked = cli("rank", "m.pathemb", "-f", "title=Telescopes and nebulae", "--json").json()["predictions"]
    assert ranked[0]["target"] == "astronomer"


def test_a_folder_serves_as_the_encoder_until_it_changes(encoder):
    folder = Path(shutil.copytree(encoding._download(NAME), "encoder"))
    graph = pathemb.load(papers(TITLES["cook"]), text="Paper.title", encoder="encoder")
    assert graph.provenance.reading.encoder == str(folder.resolve())
    with (folder / "tokenizer.json").open("a") as file:
        file.write(" ")
    encoding.open_encoder.cache_clear()
    with pytest.raises(PathembError, match="has changed since"):
        load_like(graph, papers(["Stews"]))


def test_a_folder_with_a_broken_model_is_refused():
    Path("broken").mkdir()
    for name in ("tokenizer.json", "model.onnx"):
        Path("broken", name).write_text("{}")
    with pytest.raises(PathembError, match="cannot be run"):
        pathemb.load(papers(["a"]), text="Paper.title", encoder="broken")


def test_a_model_that_cannot_be_fetched_is_refused_before_the_source_is_read(monkeypatch):
    def fail(name):
        raise ConnectionError("No route")

    monkeypatch.setattr("huggingface_hub.list_repo_files", fail)
    with pytest.raises(PathembError, match=r"cannot be fetched.*No route"):
        pathemb.load("absent.csv", text="Paper.title", encoder="someone/some-model")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(encoding, "find_spec", lambda name: None)
    with pytest.raises(PathembError, match="extra called text"):
        pathemb.load(papers(["a"]), text="Paper.title", encoder="someone/some-model")


def test_an_encoder_needs_a_text():
    with pytest.raises(PathembError, match="--text"):
        pathemb.load(papers(["a"]), encoder=NAME)


def test_without_an_encoder_none_of_its_libraries_is_imported(python):
    code = "import pathemb, sys; pathemb.load('demo://50', text='Paper.title'); print('huggingface_hub' in sys.modules)"
    assert python(code).strip() == "False"
