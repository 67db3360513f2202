"""The original program's files, as people save them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pathemb
from pathemb import PathembError
from pathemb.plugin import task_of
from pathemb_text import scanner
from tests.graphs import contents, edges_of
from tests.tables import pairs, roles, saved, skipped

NETWORK = "NA\t007\t1.5\tby\nNA\tnull\t2\tby\np2\t1e5\t1\tby\np2\tNA\t1\tcites\np3\t007\t1\tby\n"
TYPES = "NA\tpaper\np2\tpaper\np3\tpaper\n007\tauthor\nnull\tauthor\n1e5\tauthor\n"
TARGETS = "NA\t007\t1\nNA\t1e5\t0\np2\t1e5\t1\nNA\tnull\t1\n"
FEATURES = "NA\tp3\t2.5\np2\tNA\t1\np2\tp3\t1\n"
FILES = {"network": NETWORK, "node_type": TYPES, "train_target": TARGETS, "train_feature": FEATURES}
HEADERS = {
    "network": "Source\tTarget\tWeight\tType",
    "node_type": "node\ttype",
    "train_target": "id\ttarget\tlabel",
    "train_feature": "ID\tFeature\tweight",
}


def quoted(text, separator):
    return "".join(separator.join(f'"{field}"' for field in line.split("\t")) + "\n" for line in text.splitlines())


VARIANTS = {
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "cr": lambda text, _: text.replace("\n", "\r"),
    "bom": lambda text, _: "\ufeff" + text,
    "utf-16": lambda text, _: text.encode("utf-16"),
    "no last newline": lambda text, _: text.rstrip(),
    "blank lines": lambda text, _: "\n" + text.replace("\n", "\n \t\n\n"),
    "comments": lambda text, _: "# made in 2024\n#by hand, twice over\n" + text.replace("\n", "\n% note\n", 1),
    "spaces": lambda text, _: text.replace("\t", "   "),
    "mixed": lambda text, _: text.replace("\t", " ", 3).replace("\n", " \n "),
    "header": lambda text, header: f"{header}\n{text}",
    "title": lambda text, _: f"My export\n{text}",
    "title and header": lambda text, header: f"Citations of 2024\n\n{header}\n{text}".replace("\t", " "),
    "commas": lambda text, header: f"{header}\n{text},,,\n".replace("\t", ","),
    "commas and spaces": lambda text, _: text.replace("\t", ", "),
    "semicolons": lambda text, _: text.replace("\t", ";").replace(".5", ",5"),
    "decimal commas": lambda text, _: text.replace(".5", ",5"),
    "quotes": lambda text, _: quoted(text, ","),
    "quotes and spaces": lambda text, _: quoted(text, " "),
}


def load(folder="data", **changed):
    Path(folder).mkdir(exist_ok=True)
    for name, text in (FILES | changed).items():
        if text is not None:
            Path(folder, f"{name}.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return pathemb.load(folder)


def everything(graph):
    task = task_of(graph)
    return (
        contents(graph),
        list(task.items),
        [m.toarray().tolist() for m in (task.labels, task.negatives, *task.features.values())],
    )


def edge_file(text):
    return pairs(pathemb.load(saved("edges.txt", text)))


def test_the_clean_folder():
    graph = load()
    assert {key[1:2] + key[3:]: weight for key, weight in edges_of(graph).items()} == {
        ("by", "NA", "007"): 1.5, ("by", "NA", "null"): 2, ("by", "p2", "1e5"): 1,
        ("by", "p3", "007"): 1, ("cites", "p2", "NA"): 1,
    }  # fmt: skip
    assert (task_of(graph).item_type, task_of(graph).target_type) == ("paper", "author")
    assert everything(graph)[1:] == (
        ["NA", "p2"],
        [[[1, 1, 0], [0, 0, 1]], [[0, 0, 1], [0, 0, 0]], [[0, 0, 2.5], [1, 0, 1]]],
    )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", FILES)
def test_a_variant_gives_the_clean_result(name, variant):
    assert everything(load(**{name: VARIANTS[variant](FILES[name], HEADERS[name])})) == everything(load("clean"))


def test_gzip_and_other_file_names():
    clean = everything(load())
    Path("data/NETWORK.TXT.gz").write_bytes(gzip.compress(NETWORK.encode()))
    Path("data/network.txt").unlink()
    Path("data/node_type.txt").rename("data/node.txt")
    Path("data/test_target.txt").write_bytes(b"\xff never read")
    assert everything(pathemb.load("data")) == clean


def test_the_forms_that_the_original_only_promised():
    compact = load(train_target="NA 007:1 1e5:0 null:1\np2 1e5:1\n", train_feature="NA p3:2.5\np2 NA:1 p3:1\n")
    assert everything(compact) == everything(load("clean"))
    assert task_of(
        load(train_target="x 007 1\nx null -3\nx 1e5 0\n", train_feature="x p3\n")
    ).negatives.toarray().tolist() == [[0, 3, 1]]


def test_no_weight_column_and_names_with_spaces():
    assert edge_file("source target\na b\nb c\na b\n") == {("a", "b"): 2, ("b", "c"): 1}
    assert (
        edge_file("Wei Wang\t12\t2\nAda Byron\t13\t1\n")
        == edge_file('"Wei Wang" 12 2\n"Ada Byron" 13 1\n')
        == {("Wei Wang", "12"): 2, ("Ada Byron", "13"): 1}
    )
    assert len(edges_of(load(network="NA 007 by\np2 NA cites\n"))) == 2


def test_windows_1252():
    assert edge_file("Müller Zoë 1\n".encode("cp1252")) == {("Müller", "Zoë"): 1}


def test_a_first_edge_above_numbered_names_is_kept():
    assert ("alice", "bob") in edge_file("alice bob\nn1 n2\nn2 n3\nn3 n4\nn4 n5\n")


def test_the_original_program_takes_any_columns_for_its_own():
    graph = pathemb.load(saved("edges.txt", "1 2 900000000 900000001\n2 3 900000000 900000002\n"), original=True)
    assert [relation.name for relation in graph.relations] == ["900000001", "900000002"]


def test_how_the_file_was_read_is_reported():
    graph = pathemb.load(saved("edges.txt", "# note\nsource target weight type\nb c 0 t\na b 1 t x\n"))
    assert roles(graph) == {"1": "source", "2": "target", "3": "weight", "4": "relation", "5 and later": "ignored"}
    assert skipped(graph) == {"comment lines": 1, "lines above the table": 1, "edges of weight 0": 1}


def test_a_time_column_can_be_named_in_an_edge_file():
    (relation,) = pathemb.load(saved("edges.txt", "a b 2 1999\n"), time="4").relations
    assert relation.times.tolist() == [1999]
    assert relation.matrix.data.tolist() == [2]


NAMES = st.text(st.sampled_from(list("ab1.,;|#%:'\"\\é图\x00")), min_size=1, max_size=4)


@given(
    st.lists(
        st.tuples(NAMES, NAMES, st.sampled_from(["1", "0.5", "2e0", "0"]), st.sampled_from([" ", "\t", " \t"])),
        min_size=1,
        max_size=8,
    )
)
@example([("#tag", '"x', "1", " "), ("a,b", "#", "1", " "), ("#", "a;b", "1", " "), ("source", "target", "1", " ")])
def test_what_the_original_reads_gives_the_same_edges(lines):
    lines = [
        *lines,
        *((b, a, weight, gap) for a, b, weight, gap in lines),
        ("plain", "line", "1", " "),
        ("one", "more", "1", " "),
    ]
    expected = {}
    for a, b, weight, _ in lines:
        expected[a, b] = expected.get((a, b), 0) + float(weight)
    found = edge_file("".join(f"{a}{gap}{b}{gap}{weight}\n" for a, b, weight, gap in lines))
    assert found == {pair: weight for pair, weight in expected.items() if weight}


@given(
    st.sampled_from(list(FILES)),
    st.lists(
        st.tuples(st.integers(0, 60), st.sampled_from([*(bytes([c]) for c in b'\n\r\t ,;"#:-\xff\x00'), b""])),
        max_size=6,
    ),
)
def test_a_mangled_file_is_read_or_gets_an_error_that_names_a_file(name, changes):
    data = bytearray(FILES[name].encode())
    for place, byte in changes:
        data[place : place + 1] = byte
    try:
        assert load(**{name: bytes(data)}).node_count
    except PathembError as error:
        assert ".txt" in str(error)


def test_a_file_of_many_pieces(monkeypatch):
    monkeypatch.setattr(scanner, "_PIECE", 64)
    ends = np.unique(np.random.default_rng(0).integers(5000, size=(3000, 2)), axis=0)
    text = "".join(f"n{a} n{b} 1\r\n" for a, b in ends)
    assert edge_file(text) == {(f"n{a}", f"n{b}"): 1 for a, b in ends}
    with pytest.raises(PathembError, match=f"line {len(ends) + 1}:"):
        edge_file(text + "short\n")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("network", NETWORK + "p2\n", "network.txt, line 6: 1 field"),
        ("network", "x y about 1.5 by\n" + NETWORK.replace("\t", " "), "network.txt, line 1: the weight"),
        ("network", "NA\t007\n" + NETWORK, "network.txt, line 1: 2 fields"),
        *(
            ("network", NETWORK.replace("\t2\t", f"\t{bad}\t"), "network.txt, line 2: the weight")
            for bad in ("-1", "NaN", "inf", "abc")
        ),
        ("network", NETWORK.replace("1.5", "abc"), "network.txt, line 1: the weight 'abc'"),
        ("network", NETWORK.replace("1.5", "1,500"), "line 1: the comma in '1,500'"),
        ("network", NETWORK + "p2\tstranger\t1\tby\n", "line 6: the node 'stranger' has no type"),
        ("network", "\n# nothing\n", "network.txt is empty"),
        ("network", NETWORK.encode() + b"p2 \x81 1 by\n", "network.txt is not text"),
        (
            "node_type",
            TYPES.replace("null\tauthor", "null\teditor"),
            "line 2: the edge type 'by' joins three node types",
        ),
        ("node_type", TYPES + "NA\tauthor\n", "node_type.txt, line 7: 'NA' has the type author here"),
        ("train_target", TARGETS + "p2\tstranger\t1\n", "train_target.txt, line 5: 'stranger' is not a node"),
        ("train_target", TARGETS + "p2\tp3\t1\n", "line 5: 'p3' is not of the first"),
        ("train_feature", FEATURES + "p2\tp3\n", "train_feature.txt, line 4: a value is missing"),
        ("train_feature", None, "needs train_feature.txt"),
    ],
)
def test_bad_input_names_the_file_the_line_and_the_cause(name, text, message):
    with pytest.raises(PathembError, match=message):
        load(**{name: text})
