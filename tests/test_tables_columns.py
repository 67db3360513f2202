"""What the columns of a table mean: keys, weights, times, properties, lists and nested fields."""

import json

import pandas as pd
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.storage import text as text_files
from tests.graphs import edges_of
from tests.tables import advised, counts, pairs, roles, saved, skipped


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1,2\n2,1\n", {}),
        ("buyer,ware\n1,2\n2,1\n", {}),
        ("Ratings of May\n\n1::2\n2::1\n", {}),
        ("# 2 edges\n1 2\n2\t1\n", {}),
        ("0,1\n1,2\n2,1\n", {"header": True}),
    ],
)
def test_columns_by_position_with_or_without_a_header(text, options):
    assert pairs(pathemb.load(saved("t.dat:1=A,2=B", text), **options)) == {("1", "2"): 1, ("2", "1"): 1}


def test_a_header_that_lacks_the_name_of_the_first_column_gets_advice_by_position():
    table = saved("t.csv:from=A,to=B", '"from" "to"\n"1" "a" "b"\n"2" "a" "c"\n')
    assert pairs(advised(table)) == {("a", "b"): 1, ("a", "c"): 1}


def test_any_column_can_have_any_role():
    text = "n:x,when,is (a),b[0],of\n2,2020,KNOWS,7,Pet\n3,2021,OWNS,7,Car\n"
    table = saved("t.csv:when=Year,b[0]=Thing,of=@type,is (a)=@relation,n:x=@weight", text)
    assert edges_of(pathemb.load(table)) == {
        ("Year", "KNOWS", "Pet", "2020", "7"): 2,
        ("Year", "OWNS", "Car", "2021", "7"): 3,
    }


def test_a_key_that_has_two_types_cannot_be_named_without_one():
    tables = [saved("n.csv:id=Thing,is=@type", "id,is\n1,Pet\n1,Car\n"), saved("e.csv:a=Thing,b=Thing", "a,b\n1,1\n")]
    with pytest.raises(PathembError, match="several types have the key '1'"):
        pathemb.load(tables)


@pytest.mark.parametrize("time", ["RATED.at", "at", "3"])
def test_edges_have_times(time):
    graph = pathemb.load(saved("RATED.csv:u=U,m=M", "u,m,at\na,x,2021-01-01\nb,x,2020-01-01\n"), time=time)
    assert graph.relations[0].times.tolist() == [2021, 2020]


def test_only_the_named_one_of_a_columns_relations_has_times():
    graph = pathemb.load(saved("t.csv", "source,type,target,at\na,R,b,5\na,S,b,6\n"), time="S.at")
    assert [relation.times is not None for relation in graph.relations] == [False, True]


RATINGS = "user,movie,stars\nann,up,5\nbob,up,3\n"


def test_other_columns_of_an_edge_table_are_the_edges_though_a_key_is_unique():
    graph = pathemb.load(saved("r.csv:user=User,movie=Movie", RATINGS), all_properties=True)
    assert not graph.properties["User"]
    assert roles(graph) == {"user": "key of User", "movie": "key of Movie", "stars": "ignored"}


def test_a_column_of_an_edge_table_is_a_property_if_it_is_named_as_one():
    graph = pathemb.load(saved("r.csv:user=User,movie=Movie", RATINGS), category="User.stars")
    assert pairs(graph, "stars") == {("ann", 5): 1, ("bob", 3): 1}


def test_a_column_that_differs_between_a_nodes_rows_is_no_property():
    with pytest.raises(PathembError, match="Movie 'up' has several values of stars"):
        pathemb.load(saved("r.csv:user=User,movie=Movie", RATINGS), category="Movie.stars")


def test_what_is_left_out_is_counted():
    text = "Export\nuser,movie,weight\n# note\nann,up,0\nbob,,1\ncy,up,1\n"
    graph = pathemb.load(saved("r.csv:user=User,movie=Movie", text))
    assert skipped(graph) == {
        "lines above the table": 1,
        "comment lines": 1,
        "rows with an empty movie": 1,
        "edges of weight 0": 1,
    }
    assert list(graph.nodes["User"]) == ["ann", "bob", "cy"]


@pytest.mark.parametrize("columns", ["", ":source=User,target=Item"])
def test_files_whose_names_start_alike_are_different_relations(columns):
    tables = [saved(f"shop.{name}.csv{columns}", "source,target\na,b\n") for name in ("likes", "returns")]
    assert counts(pathemb.load(tables))[1] == {"shop.likes": 1, "shop.returns": 1}


@pytest.mark.parametrize("mark", ["NULL", "\\N", "NA", "nan", "null"])
def test_a_mark_for_no_key_is_refused_with_a_command_that_skips_it(mark):
    table = saved("t.csv:a=A,b=B", f"a,b\n1,2\n1,{mark}\n")
    with pytest.raises(PathembError, match="line 3: the key"):
        pathemb.load(table)
    assert pairs(advised(table)) == {("1", "2"): 1}
    assert ("1", mark) in pairs(pathemb.load(table, missing=[]))


@pytest.mark.parametrize("cells", [["a;b", "c;d;e", "f"], ["a|b", "b|c"], ["A B::C", "D"], ["A., B., C.", "D., E."]])
def test_keys_that_look_like_lists_are_refused_with_a_command_that_splits_them(cells):
    pl.DataFrame({"p": range(len(cells)), "a": cells}).write_csv("t.csv")
    assert all(key.strip("ABCDEabcdef. ") == "" for key in advised("t.csv:p=P,a=A").nodes["A"])
    assert list(pathemb.load("t.csv:p=P,a=A", split="a=").nodes["A"]) == cells


@pytest.mark.parametrize("cells", [["Wang, Wei", "Wang, Li", "Plato"], ["Gene::1", "Gene::2"], ["a|1", "a|2", "b|1"]])
def test_names_that_only_have_a_separator_in_them_stay_whole(cells):
    graph = pathemb.load({"t:p=P,a=A": pl.DataFrame({"p": range(len(cells)), "a": cells})})
    assert list(graph.nodes["A"]) == cells


def test_lists_as_python_writes_them_need_no_option():
    pd.DataFrame({"p": ["x", "y"], "a": [["Wang, Wei", "O'Neil"], []]}).to_csv("t.csv")
    assert pairs(pathemb.load("t.csv:p=P,a=A")) == {("x", "Wang, Wei"): 1, ("x", "O'Neil"): 1}


def test_how_to_split_is_remembered_for_later_tables():
    graph = pathemb.load(saved("t.csv:p=P,a=A", "p,a\nx,b;c\n"), split=["a=;"])
    assert graph.provenance.options == {"split": {"a": ";"}}


WORKS = [
    {"id": "W1", "year": 2020, "index": {f"w{n}": [n] for n in range(300)}, "refs": ["W2"], "authorships": [
        {"author": {"id": "A1", "name": "Ann"}, "places": [{"id": "I1"}, {"id": "I2"}], "share": 3},
        {"author": {"id": "A2", "name": "Bo"}, "places": [{"id": "I3"}], "share": 0.5},
    ]},
    {"id": "W2", "refs": [], "authorships": [{"author": {"id": None}}, {"author": {"id": "A1", "name": "Ann"}}]},
    {"id": "W3", "year": "unknown"},
]  # fmt: skip
JSON_FORMS = {
    "lines": "".join(json.dumps(work) + "\n\n" for work in WORKS),
    "list": json.dumps(WORKS, indent=1),
    "answer": json.dumps({"meta": {"count": 3}, "groups": [{"n": n} for n in range(9)], "results": WORKS}),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_a_field_inside_lists_and_records(form):
    table = saved("works.jsonl:id=Paper,authorships.author.id=Author", JSON_FORMS[form])
    graph = pathemb.load(table, weight="authorships.share")
    assert pairs(graph) == {("W1", "A1"): 3, ("W1", "A2"): 0.5, ("W2", "A1"): 1}
    assert list(graph.nodes["Paper"]) == ["W1", "W2", "W3"]


def test_fields_of_one_list_stay_together():
    table = saved("w.jsonl:authorships.author.id=Author,authorships.places.id=Place", JSON_FORMS["lines"])
    assert set(pairs(pathemb.load(table))) == {("A1", "I1"), ("A1", "I2"), ("A2", "I3")}


def test_fields_inside_lists_can_be_properties(monkeypatch):
    table = saved("w.jsonl:id=Paper,authorships.author.id=Author", JSON_FORMS["lines"])
    monkeypatch.setattr(text_files, "_PIECE", 8)  # Later pieces then lack fields.
    graph = pathemb.load(table, category=["Author.name", "Paper.authorships.places.id"])
    assert set(pairs(graph, "name")) == {("A1", "ann"), ("A2", "bo")}
    assert set(pairs(graph, "authorships.places.id")) == {("W1", "i1"), ("W1", "i2"), ("W1", "i3")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1}\n{"id": 2,}\n', "line 2: this is not JSON"),
        ('{"id": 1}\n{"id": 2}\n[3]\n', "line 3: this is not a JSON object"),
        ('{"id": ' + "[" * 100_000 + "]" * 100_000 + "}", "deeper than the limit"),
        ("[]", "has no rows"),
        ('{"id": {"a": 1}}', "Did you mean 'id.a'"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json(text, message):
    with pytest.raises(PathembError, match=message):
        pathemb.load(saved("w.jsonl:id=Paper", text))
