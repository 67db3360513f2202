import csv
import gzip
from pathlib import Path
from unittest import mock

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pathemb
from pathemb import PathembError
from pathemb_text import scanner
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


@given(
    titles=st.lists(st.text('ab ,;\t"\n', max_size=12).map(lambda text: f"x{text}x"), min_size=1, max_size=30),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_quoted_cells_come_back_wherever_the_pieces_are_cut(titles, separator, ending, quoting):
    def write(*extra):
        with Path("t.csv").open("w", newline=ending) as file:
            writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
            writer.writerows([("id", "title"), *enumerate(titles), *extra])

    with mock.patch.object(scanner, "_CHUNK", 32):
        write()
        assert pathemb.load("t.csv:id=Paper").properties["Paper"]["title"].to_list() == titles
        write(("", "no id"))
        with pytest.raises(PathembError, match=f"line {len(titles) + ''.join(titles).count(chr(10)) + 2}: id is empty"):
            pathemb.load("t.csv:id=Paper")


def test_empty_quotes_hold_their_place_between_spaces():
    Path("t.csv").write_text('"id" "venue" "year"\n"a" "" 2020\n"b" "VIS" 2021\n')
    assert pathemb.load("t.csv:id=Paper").properties["Paper"]["venue"].to_list() == [None, "VIS"]


@pytest.mark.parametrize("cell", ['"never closed', '"a "b" c"'])
def test_faulty_quotes_in_a_long_table(monkeypatch, cell):
    monkeypatch.setattr(scanner, "_CHUNK", 32)
    rows = [f"{n},{cell if n == 20 else 'plain'}\n" for n in range(100)]
    Path("t.csv").write_text("id,title\n" + "".join(rows))
    with pytest.raises(PathembError, match=r"line 22: .*Close the quotes"):
        pathemb.load("t.csv:id=Paper")


def test_text_stays_text_in_a_spreadsheet_and_comes_back():
    graph = pathemb.load({"to:a=N,b=N": pl.DataFrame({"a": ["=1+1", "-5"], "b": ["@cmd", "'=x"]})})
    pathemb.convert(graph, "graph.csv")
    pathemb.write(pathemb.train(graph, dim=2, samples=100), "vectors.csv")
    assert all(
        ",=" not in (text := Path(name).read_text()) and "'@cmd" in text for name in ("graph.csv", "vectors.csv")
    )
    assert contents(pathemb.load("graph.csv")) == contents(graph)
