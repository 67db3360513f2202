import pytest
from hypothesis import given
from hypothesis import strategies as st

from pathemb import PathembError
from pathemb.graph.metapath import hops_from, parse, pattern
from tests.graphs import build

ONE = [0], [0]
GRAPH = build(
    {"Author": 1, "Paper": 1, "Venue": 1, "Research `Lab`": 1},
    WROTE=("Author", "Paper", *ONE),
    REVIEWED=("Author", "Paper", *ONE),
    AT=("Paper", "Venue", *ONE),
    CITES=("Paper", "Paper", *ONE),
    **{"WORKS-AT": ("Author", "Research `Lab`", *ONE)},
)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("venue - paper", "(Venue)<-[AT]-(Paper)"),
        ("(a:Author)-[:wrote]->(:Paper)-->(Venue)", "(Author)-[WROTE]->(Paper)-[AT]->(Venue)"),
        ("Paper<-Paper->Paper-Paper", "(Paper)<-[CITES]-(Paper)-[CITES]->(Paper)-[CITES]-(Paper)"),
        ("Author-`Research ``Lab```", "(Author)-[`WORKS-AT`]->(`Research ``Lab```)"),
    ],
)
def test_notations(text, meaning):
    assert pattern(parse(GRAPH, text)) == meaning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Venue-Paper-Author", r"Hop 2 .* Several relations .*WROTE.*REVIEWED"),
        ("Autor-Paper", r"Hop 1 .*Did you mean 'Author'"),
        ("Author-Venue", r"Hop 1 .*No relation joins .*WROTE"),
        ("(Author)-[WRITE]->(Paper)", "Did you mean 'WROTE'"),
        ("(Author)<-[WROTE]-(Paper)", "wrong way"),
        ("Author", "Cannot read"),
        ("Paper-Venue-", "character 13"),
    ],
)
def test_errors_name_the_hop_and_the_choices(text, message):
    with pytest.raises(PathembError, match=message):
        parse(GRAPH, text)


@given(st.sampled_from(list(GRAPH.nodes)), st.lists(st.integers(0, 9), min_size=1, max_size=6))
def test_a_printed_path_reads_back(kind, turns):
    hops = []
    for turn in turns:
        choices = list(hops_from(GRAPH, hops[-1].end if hops else kind))
        hops.append(choices[turn % len(choices)])
    assert parse(GRAPH, pattern(hops)) == tuple(hops)


@given(
    st.lists(st.sampled_from([*"()[]<>-`: ", "Paper", "Venue", "AT", "-", "Paper-"]) | st.text(max_size=2), max_size=12)
)
def test_any_text_is_a_path_or_one_clear_error(pieces):
    try:
        hops = parse(GRAPH, "".join(pieces))
    except PathembError as error:
        assert repr("".join(pieces)) in str(error)
    else:
        assert parse(GRAPH, pattern(hops)) == hops
