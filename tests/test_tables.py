"""Tables as people save them: their separators, quotes, headers, encodings and formats."""

import csv
import gzip
import os
import threading
from datetime import date
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pathemb
from pathemb import PathembError
from pathemb.storage import text as text_files
from tests.graphs import contents, edges_of
from tests.tables import pairs, property_of, saved, skipped, workbook

PAPERS = 'paper,year,venue,title\n007,2020,VIS,"Graphs, drawn"\nNA,2021,,Trees drawn\n1e5,2021,Vis,\n'
WROTE = "paper,author,weight\n007,null,1.5\n007,Zoë Byron,\nNA,null,2\n"
VARIANTS = {
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";").replace("; ", ", ").replace("1.5", "1,5"),
    "tabs": lambda text: text.replace(",", "\t").replace("\t ", ", "),
    "double colons": lambda text: text.replace(",", "::").replace(":: ", ", "),
    "title": lambda text: 'Export of "paper data\n\n' + text,
    "excel": lambda text: "sep=,\n" + text + ",,\n\n",
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "comments": lambda text: "# made, by hand\n" + text + "# the end\n",
    "markdown": lambda text: "```csv\n" + text + "```\n",
    "total": lambda text: text + ("Total,6062\n" if "year" in text else "Total,,3.5\n"),
    "upper case": lambda text: text.split("\n", 1)[0].upper() + "\n" + text.split("\n", 1)[1],
    "repeated header": lambda text: text + text.split("\n", 1)[0],
    "padding": lambda text: text.replace(",", ", ").replace(",  ", ", "),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def load(papers=PAPERS, wrote=WROTE, **options):
    tables = [saved("papers.csv:paper=Paper", papers), saved("wrote.csv:paper=Paper,author=Author", wrote)]
    return pathemb.load(tables, text="Paper.title", category=["Paper.venue", "Paper.year"], **options)


def test_the_clean_tables_give_their_nodes():
    assert contents(load())[0] == {
        "Paper": {"007", "NA", "1e5"},
        "Author": {"null", "Zoë Byron"},
        "Word": {"graphs", "drawn", "trees"},
        "Venue": {"vis"},
        "Year": {2020, 2021},
    }


def test_the_clean_tables_give_their_weights():
    assert pairs(load(), "wrote") == {("007", "null"): 1.5, ("007", "Zoë Byron"): 1, ("NA", "null"): 2}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(variant):
    assert contents(load(VARIANTS[variant](PAPERS), VARIANTS[variant](WROTE))) == contents(load())


COLUMNS = {"paper": [1, 1, 2], "author": ["a", "b", "a"], "n": [1.0, None, 3.0]}
WRITERS = {
    "wrote.parquet": pl.DataFrame.write_parquet,
    "wrote.pq": pl.DataFrame.write_parquet,
    "wrote.arrow": pl.DataFrame.write_ipc,
    "wrote.jsonl": pl.DataFrame.write_ndjson,
    "wrote.dump": pl.DataFrame.write_json,
    "wrote.xlsx": lambda frame, name: workbook(name, Data=[["Title"], [], frame.columns, *frame.rows()]),
}
EXPECTED = {(1, "a"): 1, (1, "b"): 1, (2, "a"): 3}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_that_know_numbers_keep_integer_keys(name):
    WRITERS[name](pl.DataFrame(COLUMNS), name)
    assert pairs(pathemb.load(f"{name}:paper=Paper,author=Author", weight="n"), "wrote") == EXPECTED


@pytest.mark.parametrize(
    "frame", [pl.DataFrame(COLUMNS), pl.LazyFrame(COLUMNS), pd.DataFrame(COLUMNS).set_index("paper")], ids=type
)
def test_data_frames(frame):
    assert pairs(pathemb.load({"wrote:paper=Paper,author=Author": frame}, weight="n"), "wrote") == EXPECTED


def test_a_parquet_table_in_parts():
    Path("wrote.parquet").mkdir()
    for number, part in enumerate(pl.DataFrame(COLUMNS).iter_slices(2)):
        part.write_parquet(f"wrote.parquet/part-{number}.parquet")
    assert pairs(pathemb.load("wrote.parquet:paper=Paper,author=Author", weight="n")) == EXPECTED


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("name", ["pipe", "pipe:1=Node,2=Node"])
def test_a_pipe_is_read_once(name):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=["a b\nb c\n"], daemon=True).start()
    assert pairs(pathemb.load(name)) == {("a", "b"): 1, ("b", "c"): 1}


def test_text_among_a_sheets_weights_is_an_error():
    workbook("b.xlsx", Data=[["a", "b", "weight"], ["x", "y", 2], ["x", "z", "n/a"]])
    with pytest.raises(PathembError, match="row 3: the weight 'n/a'"):
        pathemb.load("b.xlsx:a=A,b=B")


def test_a_node_can_be_called_total():
    assert ("Total", "oil") in pairs(pathemb.load(saved("t.csv:a=A,b=B", "a,b\nBP,oil\nShell,gas\nTotal,oil\n")))


def test_the_sheet_with_the_named_columns_is_read_and_the_others_are_reported():
    workbook("b.xlsx", Notes=[["Read me"]], Old=[["a", "b"], ["x", "y"]], New=[["a", "b"], ["x", "z"]])
    assert skipped(pathemb.load("b.xlsx:a=A,b=B")) == {"sheets other than Old": 2}
    assert pairs(pathemb.load("b.xlsx:a=A,b=B", sheet="new")) == {("x", "z"): 1}


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"papers": PAPERS + "NA,2022,VIS,Again\n"}, "Several Paper nodes share one key: 'NA'"),
        ({"papers": PAPERS + ",2022,VIS,Nameless\n"}, "papers.csv, line 5: paper is empty"),
        ({"wrote": WROTE + "\n,x,1\n"}, "wrote.csv, line 6: paper is empty"),
        ({"wrote": WROTE + "NA,Byron, Ada,1\n"}, "wrote.csv, line 5: more fields"),
        ({"wrote": WROTE + 'NA,"Ada,1\n'}, "wrote.csv, line 5: .*quotes"),
        *(({"wrote": WROTE + f"NA,x,{bad}\n"}, "wrote.csv, line 5: the weight") for bad in ("-1", "NaN", "inf", "abc")),
        ({"wrote": WROTE.replace("author", "autor")}, "Did you mean 'autor'"),
        ({"wrote": WROTE.replace("weight", "author")}, "two columns are called 'author'"),
        ({"wrote": ""}, "wrote.csv is empty"),
        ({"wrote": "paper,author\n"}, "wrote.csv has no rows"),
        ({"wrote": b"PAR1\x15 cut short"}, "wrote.csv is not a whole table"),
        ({"wrote": b"PK\x03\x04 cut short"}, "wrote.csv is not a workbook"),
        ({"wrote": b"paper,author\n\x81,\x8d\n"}, "wrote.csv is not text"),
        ({"wrote": gzip.compress(WROTE.encode())[:-9]}, "Cannot read wrote.csv"),
        ({"papers": PAPERS.replace("title", "name")}, "no Paper property 'title'"),
        ({"weight": "wieght"}, "Did you mean 'weight'"),
        ({"split": "autor=;"}, "Did you mean 'author'"),
        ({"split": "author"}, "does not say where to split"),
    ],
)
def test_bad_tables(changed, message):
    with pytest.raises(PathembError, match=message):
        load(**changed)


@settings(max_examples=30)
@given(
    titles=st.lists(st.text('ab ,;\t"\n#', max_size=8).map(lambda text: f"x{text}x"), min_size=1, max_size=20),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_quoted_cells_come_back_wherever_the_pieces_are_cut(titles, separator, ending, quoting):
    assume(separator != "\t" or not any("\t" in title and "\n" in title for title in titles))

    def write(*extra):
        with Path("t.csv").open("w", newline=ending) as file:
            writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
            writer.writerows([("id", "title"), *enumerate(titles), *extra])

    with mock.patch.object(text_files, "_PIECE", 64):
        write()
        assert property_of(pathemb.load("t.csv:id=Paper"), "Paper", "title") == titles
        write(("", "no id"))
        with pytest.raises(PathembError, match=f"line {len(titles) + ''.join(titles).count(chr(10)) + 2}: id is empty"):
            pathemb.load("t.csv:id=Paper")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ('song,year\n"# 1 hit",1\n" a",2\na,3\n"a ",4\n', ["# 1 hit", " a", "a", "a "]),
        ('song,year\n"# 1 hit",1\n" a", 2\n a ,3\n', ["# 1 hit", " a", "a"]),
        ('song,"first\nyear"\na,1\nb,2\n', ["a", "b"]),
        ('song,year\n12" mix,1\nb,2\n7" mix,3\n', ['12" mix', "b", '7" mix']),
        ('song\tyear\n"Hello\t1\nb\t2\n12"\t3\n"Quoted"\t4\n', ['"Hello', "b", '12"', "Quoted"]),
        ('year\tsong\n1\t"Hello\n2\tb\n3\t12"\n', ['"Hello', "b", '12"']),
        ('year\tsong\n1\t"Hello\nagain"\n2\tb\n', ["Hello\nagain", "b"]),
        ("song,year\nx^2,1\n#tag,2\n", ["x^2", "#tag"]),
        ('"song" "note" "year"\n"a b" "" 1\n"c"  "d" 2\n', ["a b", "c"]),
    ],
)
def test_cells_are_read_as_rfc_4180_and_plain_tsv_say(text, keys):
    assert list(pathemb.load(saved("t.txt:song=Song", text)).nodes["Song"]) == keys


@pytest.mark.parametrize("cell", ['"never closed', '"a "b" c"'])
def test_faulty_quotes_in_a_long_table(monkeypatch, cell):
    monkeypatch.setattr(text_files, "_PIECE", 64)
    rows = [f"{n},{cell if n == 20 else 'plain'}\n" for n in range(100)]
    with pytest.raises(PathembError, match=r"line 22: .*Close the quotes"):
        pathemb.load(saved("t.csv:id=Paper", "id,title\n" + "".join(rows)))


def test_a_stray_quote_does_not_move_the_cuts_into_quoted_cells(monkeypatch):
    monkeypatch.setattr(text_files, "_PIECE", 64)
    rows = "".join(f'{n},"two\nlines"\n' for n in range(1, 40))
    graph = pathemb.load(saved("t.csv:id=Song", f'id,title\n0,12" mix\n{rows}'))
    assert property_of(graph, "Song", "title") == ['12" mix', *["two\nlines"] * 39]


@pytest.mark.parametrize("start", ["\n\n", ",\n", "x^,b\n"])
def test_lines_are_counted_whatever_a_piece_starts_with(start):
    with pytest.raises(PathembError, match=f"line {start.count(chr(10)) + 3}: a is empty"):
        pathemb.load(saved("t.csv:a=A,b=B", f"a,b\n{start}c,d\n,e\n"))


def test_a_long_shuffled_table_gives_each_relation_its_edges(monkeypatch):
    monkeypatch.setattr(text_files, "_PIECE", 4096)
    rows = np.unique(np.random.default_rng(0).integers(300, size=(3000, 3)), axis=0)
    text = "".join(f"n{a},r{r},n{b}\n" for a, r, b in rows)
    expected = {("Node", f"r{r}", "Node", f"n{a}", f"n{b}"): 1 for a, r, b in rows}
    assert edges_of(pathemb.load(saved("t.csv", "source,relation,target\n" + text))) == expected


@pytest.mark.parametrize("holder", ["parquet", "pandas"])
def test_vectors_numbers_and_dates_stay_properties(holder):
    vectors = np.array([[0.5, 1], [2, 3]], np.float32)
    columns = {"id": ["a", "b"], "size": [1.5, 2.0], "day": [date(2020, 1, 2), date(2021, 3, 4)]}
    pl.DataFrame({**columns, "vector": vectors}).write_parquet("n.parquet")
    tables = "n.parquet:id=N" if holder == "parquet" else {"n:id=N": pd.DataFrame({**columns, "vector": list(vectors)})}
    found = {name: values.to_list() for name, values in pathemb.load(tables).properties["N"].items()}
    assert found == {"size": columns["size"], "day": columns["day"], "vector": vectors.tolist()}


def test_text_becomes_numbers_where_nothing_is_lost():
    text = "id;zip;count;size;vector\na;007;1;1,5;0.5 1e-3\nb;123;NA;2;2 3\n"
    properties = pathemb.load(saved("n.csv:id=N", text), split="vector= ").properties["N"]
    found = {name: values.to_list() for name, values in properties.items()}
    assert found == {"zip": ["007", "123"], "count": [1, None], "size": [1.5, 2], "vector": [[0.5, 0.001], [2, 3]]}


def test_binary_keys_come_back_as_bytes():
    pl.DataFrame({"a": [b"\xff\0"], "b": [b"\xfe"]}).write_parquet("t.parquet")
    assert pairs(pathemb.load("t.parquet:a=A,b=B")) == {(b"\xff\0", b"\xfe"): 1}


def test_an_integer_key_matches_the_same_key_in_text():
    pl.DataFrame({"id": [7, 8]}).write_parquet("n.parquet")
    graph = pathemb.load(["n.parquet:id=N", saved("e.csv:a=N,b=N", "a,b\n7,8\n")])
    assert list(graph.nodes["N"]) == ["7", "8"]


@pytest.mark.parametrize("name", ["t.txt.gz", "t.csv.gz:a=A,b=B"])
def test_a_gzip_bomb_is_refused(monkeypatch, name):
    monkeypatch.setattr(text_files, "_ALWAYS_UNZIPPED", 1000)
    with pytest.raises(PathembError, match="more than 100 times its size"):
        pathemb.load(saved(name, gzip.compress(b"a b\n" * 1_000_000)))


@pytest.mark.parametrize("name", ["t.txt", "t.csv:a=A,b=B"])
def test_a_line_beyond_the_limit_is_refused(name):
    with pytest.raises(PathembError, match="line 3: the line is longer than the limit of 16 MB"):
        pathemb.load(saved(name, "a b\nc d\n" + "x " * (9 << 20)))
