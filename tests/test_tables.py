import gzip
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from tests.graphs import contents, edges_of

PAPERS = 'paper,year,venue,title\n007,2020,VIS,"Graphs, drawn"\nNA,2021,,Trees drawn\n1e5,2021,Vis,\n'
WROTE = "paper,author,weight\n007,null,1.5\n007,Ada Byron,\nNA,null,2\n"
VARIANTS = {
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";").replace("; ", ", ").replace("1.5", "1,5"),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", "),
    "title": lambda text: "Export of paper data\n\n" + text,
    "excel": lambda text: "sep=,\n" + text + ",,\n\n",
    "comments": lambda text: "# made, by hand\n" + text + "# the end\n",
    "upper case": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "padding": lambda text: text.replace(",", ", ").replace(",  ", ", "),
}


def load(papers=PAPERS, wrote=WROTE, **options):
    Path("papers.csv").write_bytes(papers.encode())
    Path("wrote.csv").write_bytes(wrote.encode())
    return pathemb.load(
        ["papers.csv:paper=Paper", "wrote.csv:paper=Paper,author=Author"],
        text="Paper.title",
        category=["Paper.venue", "Paper.year"],
        **options,
    )


def test_the_clean_tables():
    nodes, edges = contents(load())
    assert nodes == {
        "Paper": {"007", "NA", "1e5"},
        "Author": {"null", "Ada Byron"},
        "Word": {"graphs", "drawn", "trees"},
        "Venue": {"vis"},
        "Year": {2020, 2021},
    }
    assert {key[3:]: w for key, w in edges.items() if key[1] == "wrote"} == {
        ("007", "null"): 1.5,
        ("007", "Ada Byron"): 1,
        ("NA", "null"): 2,
    }


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant):
    assert contents(load(VARIANTS[variant](PAPERS), VARIANTS[variant](WROTE))) == contents(load())


def test_gzip_parquet_and_data_frames():
    columns = {"paper": [1, 1, 2], "author": ["a", "b", "a"], "n": [1.0, None, 3.0]}
    expected = {("Paper", "wrote", "Author", *pair): w for pair, w in {(1, "a"): 1, (1, "b"): 1, (2, "a"): 3}.items()}
    pl.DataFrame(columns).write_parquet("wrote.parquet")
    keys = ":paper=Paper,author=Author"
    for source in (
        "wrote.parquet" + keys,
        {"wrote" + keys: pl.DataFrame(columns)},
        {"wrote" + keys: pd.DataFrame(columns)},
    ):
        assert edges_of(pathemb.load(source, weight="n")) == expected
    Path("links.tsv.gz").write_bytes(gzip.compress(b"source\ttarget\na\tb\n"))
    assert edges_of(pathemb.load("links.tsv.gz")) == {("Node", "LINK", "Node", "a", "b"): 1}


def test_choosing_types_and_relations():
    assert {relation.name for relation in load(types="Paper").relations} == {"title", "venue", "year"}
    with pytest.raises(PathembError, match="Did you mean 'wrote'"):
        load(relations="write")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"papers": PAPERS + "NA,2022,VIS,Again\n"}, "Several Paper nodes share one key: 'NA'"),
        ({"wrote": WROTE + "\nNA,,1\n"}, "wrote.csv, line 6: author is empty"),
        ({"wrote": WROTE + "NA,Byron, Ada,1\n"}, "wrote.csv, line 5: more fields"),
        ({"wrote": WROTE + 'NA,"Ada,1\n'}, "wrote.csv, line 5: .*quotes"),
        *(({"wrote": WROTE + f"NA,x,{bad}\n"}, "wrote.csv, line 5: the weight") for bad in ("-1", "NaN", "inf", "abc")),
        ({"wrote": WROTE.replace("author", "autor")}, "Did you mean 'autor'"),
        ({"wrote": ""}, "wrote.csv is empty"),
        ({"papers": PAPERS.replace("title", "name")}, "no Paper property 'title'"),
    ],
)
def test_bad_tables(changed, message):
    with pytest.raises(PathembError, match=message):
        load(**changed)


def test_text_stays_text_in_a_spreadsheet_and_comes_back():
    graph = pathemb.load({"to:a=N,b=N": pl.DataFrame({"a": ["=1+1", "-5"], "b": ["@cmd", "'=x"]})})
    pathemb.convert(graph, "graph.csv")
    pathemb.write(pathemb.train(graph, dim=2, samples=100), "vectors.csv")
    assert all(
        ",=" not in (text := Path(name).read_text()) and "'@cmd" in text for name in ("graph.csv", "vectors.csv")
    )
    assert contents(pathemb.load("graph.csv")) == contents(graph)
