"""One rule matches keys and relations between a model and any later source."""

from datetime import date, datetime

import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.plugin import Keys, load_like, property_column
from tests.graphs import DEMO, edges_of

WROTE = pl.DataFrame({"paper": [1, 2, 3], "author": ["a", "b", "a"]})
CITES = pl.DataFrame({"citing": [2, 3], "cited": [1, 1]})
KNOWN = {"wrote:paper=Paper,author=Author": WROTE, "cites:citing=Paper,cited=Paper": CITES}


@pytest.mark.parametrize(
    ("known", "wanted", "expected"),
    [
        (["7", "007", "x"], [7, 8], [0, -1]),
        ([7, 8], ["8", "007", "7.5", "x"], [1, -1, -1, -1]),
        (["7", "8"], [8.0, 7.5], [1, -1]),
        ([7, "7"], ["7", 7], [1, 0]),
        ([7], [7, "7"], [0, -1]),
        ([(1, 2), "(1, 2)", date(2020, 1, 31)], ["(1, 2)", "2020-01-31"], [1, 2]),
    ],
)
def test_keys_match_their_equal_or_else_the_one_that_is_spelled_alike(known, wanted, expected):
    assert Keys(known).match(wanted).tolist() == expected


@pytest.mark.parametrize(
    "later",
    [
        {name: frame.cast(pl.String) for name, frame in KNOWN.items()},
        {"wrote:paper=paper,author=AUTHOR": WROTE, "CITES:citing=paper,cited=paper": CITES},
        {"authorships:author=Author,paper=Paper": WROTE, "cites_2024:citing=Paper,cited=Paper": CITES},
        {"wrote:paper=Paper,author=Author": WROTE, "cited_by:cited=Paper,citing=Paper": CITES},
        {
            "wrote:paper=Paper,author=Author": WROTE,
            "cites:citing=Paper,cited=Paper": CITES[:1],
            "cites-2024:citing=Paper,cited=Paper": CITES[1:],
        },
    ],
)
def test_the_same_rows_under_other_names_are_the_same_graph(later):
    known = pathemb.load(KNOWN)
    assert edges_of(load_like(known, later)) == edges_of(known)


def test_relations_that_cannot_be_told_apart_are_refused_by_name():
    later = {"read:paper=Paper,author=Author": WROTE, "reviewed:paper=Paper,author=Author": WROTE}
    with pytest.raises(PathembError, match=r"\[read\].*\[reviewed\].*\[wrote\]"):
        load_like(pathemb.load(KNOWN), later)


def test_a_score_does_not_depend_on_the_format_or_the_file_names():
    graph = pathemb.load("demo://600", all_properties=True)
    number = pl.all().str.strip_prefix("P").cast(pl.Int64)
    links = pl.DataFrame([key[1:2] + key[3:] for key in edges_of(graph)], ["name", "a", "b"], orient="row")
    wrote = links.filter(name="WROTE").select("a", paper=pl.col("b").str.strip_prefix("P").cast(pl.Int64))
    cites = links.filter(name="CITES").drop("name").select(number)
    wrote.filter(pl.col("paper") < 500).write_csv("wrote.csv")
    cites.filter(pl.col("a") < 500).write_csv("cites.csv")
    model = pathemb.train(
        ["wrote.csv:paper=Paper,a=Author", "cites.csv:a=Paper,b=Paper"], predict="Paper-Author", dim=16
    )
    wrote.write_csv("wrote.csv")
    cites.write_csv("cites.csv")
    wrote.write_parquet("all.parquet")
    cites.write_parquet("cites_2024.parquet")
    same = pathemb.evaluate(model, ["wrote.csv:paper=Paper,a=Author", "cites.csv:a=Paper,b=Paper"])
    other = pathemb.evaluate(model, ["all.parquet:paper=Paper,a=Author", "cites_2024.parquet:a=Paper,b=Paper"])
    assert other["items"] == same["items"] <= 101
    assert other["among"] == same["among"]


def test_before_leaves_out_what_is_later_and_counts_it():
    graph = pathemb.load("demo://", **DEMO, before=2015)
    assert graph.node_times("Paper").max() == 2014
    assert [skipped.count for skipped in graph.provenance.skipped] == [1000]


@pytest.mark.parametrize(
    "values",
    [[[1], [1.5], None], [[date(2020, 1, 31)], []], [2**62, None], [datetime(2020, 1, 31, 12), None], [True, False]],
)
def test_values_survive_as_a_column(values):
    assert property_column(values).to_list() == values


def test_dates_as_keys_are_saved():
    days = [date(2020, 1, 31), datetime(2020, 1, 31, 12)]
    pathemb.convert([tuple(days)], "g.pathemb")
    assert list(pathemb.load("g.pathemb").nodes["Node"]) == days
