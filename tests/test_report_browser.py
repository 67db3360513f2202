"""The HTML report in a real browser. Tests of one page stand together, since opening another takes a while."""

import re
from dataclasses import replace
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from selenium.webdriver import Keys as Key

import pathemb
from pathemb.plugin import Keys
from pathemb.report.colours import colour
from tests.browser import chromium, find_programs
from tests.conftest import skip_unless_in_ci
from tests.graphs import build

pytestmark = pytest.mark.slow

MARKUP = "</script><img src=x onerror=document.title='broken'><b>&amp;<!-- $title"
AUTHORS = ["Anna Bell", "Joann Wei", "Ann", "Tamara_Munzner", "M. Eduard Gröller", MARKUP]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not find_programs():
        skip_unless_in_ci("Chromium and its driver are not installed")
    with chromium(tmp_path_factory.mktemp("profile")) as report:
        yield report


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    def write(model, title="model"):
        path = tmp_path_factory.mktemp("report") / "page.html"
        model.report(path, title=title)
        return path

    return write


@pytest.fixture(scope="module")
def library():
    """A model that ranks authors, with markup in a key, a name, a relation and a category."""
    graph = pathemb.load("demo://400", all_properties=True)
    papers = dict(graph.properties["Paper"])
    papers["title"] = papers["title"].scatter(0, f"On {MARKUP}")
    papers["venue"] = papers["venue"].replace(papers["venue"][0], MARKUP)
    graph = replace(
        graph,
        nodes={**graph.nodes, "Author": Keys([*AUTHORS, *list(graph.nodes["Author"])[len(AUTHORS) :]])},
        relations=(replace(graph.relations[0], name=MARKUP), *graph.relations[1:]),
        properties={"Paper": papers},
    )
    graph = pathemb.load(graph, text="Paper.title", category="Paper.venue", name="Paper.title")
    return pathemb.train(graph, predict="Paper-Author", dim=16, search=True, passes=2, samples=1000)


@pytest.fixture(scope="module")
def library_page(library, written):
    return written(library, MARKUP)


@pytest.fixture
def page(browser, library_page):
    yield browser.open(library_page)
    assert not browser.errors()


def lone_dot(page):
    """The dot that is farthest from any other."""
    dots = page.dots()
    return dots[np.sort(np.linalg.norm(dots[:, None] - dots, axis=2), axis=1)[:, 1].argmax()]


def test_the_page_opens_with_the_task_and_who_wins(page, library):
    verdict = page.text("h1 + p")
    assert verdict.startswith("This model ranks Author nodes for each Paper")
    for comparison in library.history.validation.groups.values():
        assert comparison.rival in verdict
        assert f"{comparison.systems[comparison.used][comparison.measure].mean:.3f}" in verdict


def test_bars_say_which_are_the_model(page):
    labels = page.texts("#verdict ~ .cards figure:first-child .annotation-text")
    assert {"Model: vectors", "Baseline: popularity"} <= {label.removesuffix(" (in use)") for label in labels}
    assert sum(label.endswith("(in use)") for label in labels) == 1


def test_the_page_loads_nothing(page):
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_markup_stays_text(page):
    page.search(MARKUP)
    page.press(Key.ENTER)
    assert page.driver.title == f"{MARKUP} · pathemb"
    assert page.text("#chosen-name") == MARKUP
    assert page.texts("#map .annotation-text")[0] == f"{MARKUP[:27]}…"
    assert any(MARKUP[:20] in label for label in page.texts("figure .annotation-text"))
    assert not page.texts("main img, main script, main b:not(#tip b)")


def test_pointing_at_each_dot_names_its_own_node(page):
    names = page.run("return [...map.nodes].reverse().map((node) => node.name)")
    sweep = """return arguments[0].map(([clientX, clientY]) => {
        byId("map").dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
        return byId("tip").firstChild.textContent;
    })"""
    assert page.run(sweep, page.dots().round().tolist()) == names


def test_the_mouse_names_a_dot_and_chooses_it(page):
    place = lone_dot(page)
    page.mouse("mouseMoved", place)
    name = page.settle().text("#tip b")
    for event in ("mousePressed", "mouseReleased"):
        page.mouse(event, place, button="left", clickCount=1)
    assert page.settle().text("#chosen-name") == name
    assert np.allclose(page.dots("chosen"), [place], atol=1)


def test_a_chosen_node_has_the_models_own_neighbours_listed_and_marked(page, library):
    page.search("Ann")
    page.press(Key.ENTER)
    similar = library.similar("Author", "Ann")
    assert page.texts("#neighbours .name") == [key for key, _ in similar]
    assert np.allclose(list(map(float, page.texts("#neighbours small"))), [cosine for _, cosine in similar], atol=0.006)
    places = page.run("return arguments[0].map((key) => mapped.find((node) => node.key === key).x)", [*dict(similar)])
    assert page.run("return byId('map').data.find((trace) => trace.name === 'marked').x") == places
    assert "Distances on the map are rough" in page.text("main")


def test_reset_restores_the_opening_view_after_a_drag_and_a_zoom(page):
    opening = page.view()
    start = lone_dot(page)
    page.mouse("mousePressed", start, button="left", clickCount=1)
    page.mouse("mouseMoved", start + 40, button="left", buttons=1)
    page.mouse("mouseReleased", start + 40, button="left", clickCount=1)
    assert np.allclose(lone_dot(page.settle()), start + 40, atol=1)
    assert not page.find("#chosen").is_displayed()
    page.click("#zoom-in")
    page.click("#reset")
    assert np.allclose(page.view(), opening, atol=1e-3)


def test_the_wheel_scrolls_the_page_and_zooms_only_with_ctrl(page):
    opening = page.view()
    place = page.dots().mean(axis=0)
    top = page.run("return scrollY")
    page.mouse("mouseWheel", place, deltaX=0, deltaY=100)
    page.wait_until(f"return scrollY > {top}")
    assert np.array_equal(page.view(), opening)
    page.mouse("mouseWheel", page.dots().mean(axis=0), deltaX=0, deltaY=-100, modifiers=2)
    assert np.ptp(page.settle().view()[1]) < 0.9 * np.ptp(opening[1])


def test_hiding_a_type_takes_it_out_of_the_map_the_search_and_the_choice(page, library):
    page.search("Munzner")
    page.press(Key.ENTER)
    before = len(page.dots())
    box = f"#types label:nth-of-type({list(library.graph.nodes).index('Author') + 1}) input"
    page.click(box)
    assert len(page.dots()) == before - library.vector_count("Author")
    assert not page.texts("#found li")
    assert "Hidden types have 1 match." in page.text("#match-count")
    assert not len(page.dots("chosen"))
    page.click(box)
    assert page.texts("#found .name") == ["Tamara_Munzner"]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Tamara Munzner", "Tamara_Munzner"),
        ("munzner, t", "Tamara_Munzner"),
        ("Groller", "M. Eduard Gröller"),
        ("Groeller", "M. Eduard Gröller"),
    ],
)
def test_names_are_found_as_people_type_them(page, typed, name):
    assert page.search(typed) == [name]


def test_finding_nothing_says_so(page):
    assert page.search("qqq") == []
    assert "No node matches “qqq”." in page.text("#match-count")


def test_the_exact_match_is_first(page):
    assert [name for name in page.search("ann") if name in AUTHORS] == ["Ann", "Anna Bell", "Joann Wei"]
    assert page.texts("#found .name")[0] == "Ann"


def test_a_long_list_of_matches_says_where_it_stops_and_goes_on(page):
    assert len(page.search("p")) == 50
    count = int(re.match(r"(\d+) matches\. The best 50 are listed\.", page.text("#match-count"))[1])
    assert count >= 400
    page.click("#more")
    assert len(page.texts("#found li")) == 100


def test_a_node_is_found_by_its_key_and_shown_by_its_name(page, library):
    title = library.graph.display_names("Paper")[int(library.graph.nodes["Paper"].find(["P7"])[0])]
    assert page.search("P7")[0] == title
    page.press(Key.ENTER)
    assert page.text("#chosen-details").startswith("Paper P7")


def test_colouring_by_a_category(page, library):
    page.find("#colouring").send_keys("Venue")
    venues = page.settle().texts("#groups li")
    keys, colours = page.run("return [[...map.nodes].reverse().map((n) => n.key), byId('map').data[0].marker.color]")
    page.find("#colouring").send_keys(Key.HOME)
    colour_of = dict(zip(keys, colours, strict=True))
    (relation,) = (each for each in library.graph.relations if each.target == "Venue")
    for paper, venue, _ in zip(*relation.edges(), strict=True):
        assert colour_of[library.graph.nodes["Paper"][paper]] == colour(
            venues.index(library.graph.nodes["Venue"][venue])
        )


def test_the_keyboard_finds_a_node_and_walks_to_its_neighbour(page, library):
    page.run("document.querySelector('h1').tabIndex = -1; document.querySelector('h1').focus()")
    page.press(Key.TAB, "Munzner", Key.ARROW_DOWN, Key.ENTER)
    page.press(Key.TAB, Key.ENTER)
    assert page.text("#chosen-name") == library.similar("Author", "Tamara_Munzner")[0][0]
    assert page.driver.switch_to.active_element == page.find("#chosen-name")


def test_the_keyboard_moves_the_map(page):
    opening = page.view()
    page.run("byId('zoom-in').focus()")
    page.find("#zoom-in").send_keys(Key.SHIFT, Key.TAB)
    page.press("+", Key.ARROW_RIGHT, Key.ENTER)
    assert np.ptp(page.view()[0]) < np.ptp(opening[0])
    assert page.view()[0].mean() > opening[0].mean()
    assert page.find("#chosen").is_displayed()
    page.press(Key.HOME)
    assert np.allclose(page.view(), opening, atol=1e-3)


@pytest.fixture
def phone(browser, library_page):
    """In dark mode and without WebGL, so that one page serves for all three."""
    yield browser.open(library_page, phone=True, dark=True, webgl=False)
    assert not browser.errors()


def test_on_a_phone_nothing_overflows_and_the_map_is_wide(phone):
    phone.search(MARKUP)
    phone.press(Key.ENTER)
    assert phone.run("return [innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    assert phone.find("#map").size["width"] > 340


def test_a_tap_chooses_a_dot_and_a_finger_moves_the_map(phone):
    place = lone_dot(phone)
    phone.touch(place)
    assert np.allclose(phone.dots("chosen"), [place], atol=1)
    middle = phone.dots().mean(axis=0)
    phone.touch(middle, middle + 20, middle + 40)
    assert np.allclose(phone.dots("chosen"), [place + 40], atol=1)


def luminance(css_colour):
    channels = np.array(re.findall(r"[\d.]+", css_colour)[:3], float) / 255
    linear = np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def least_contrast_of_dots(page):
    """As WCAG defines it, which asks 3 of a graphic."""
    styles = page.run(
        "return [...document.querySelectorAll('#map .point')].map(getComputedStyle).map((s) => [s.fill, s.opacity])"
    )
    assert {opacity for _, opacity in styles} == {"1"}
    background = luminance(page.run("return getComputedStyle(document.body).backgroundColor")) + 0.05
    ratios = np.array([(luminance(fill) + 0.05) / background for fill, _ in styles])
    return np.maximum(ratios, 1 / ratios).min()


def test_dots_stand_out_in_dark_mode(phone):
    assert luminance(phone.run("return getComputedStyle(document.body).backgroundColor")) < 0.05
    assert least_contrast_of_dots(phone) >= 3


@pytest.fixture(scope="module")
def crowded_page(written):
    """No task, 14 node types, and 20 paths."""
    types = [f"{letter}_type_with_a_long_name" for letter in "ABCDEFGHIJKLMN"]
    pairs = [(types[number % 14], types[(number + 1 + number // 14) % 14]) for number in range(20)]
    relations = {f"r{number}": (*pair, [0, 1, 2, 2], [0, 1, 2, 0]) for number, pair in enumerate(pairs)}
    paths = [f"{source}-{target}" for source, target in pairs]
    return written(pathemb.train(build(dict.fromkeys(types, 3), **relations), paths=paths, dim=8, samples=4000))


@pytest.fixture
def crowded(browser, crowded_page):
    yield browser.open(crowded_page, phone=True, webgl=False)
    assert not browser.errors()


def test_a_model_without_a_task_says_so(crowded):
    assert "has no task" in crowded.text("#verdict")


def test_many_types_have_colours_of_their_own_that_stand_out(crowded):
    assert len(set(crowded.run("return byId('map').data[0].marker.color"))) == 14
    assert least_contrast_of_dots(crowded) >= 3


def test_many_types_do_not_overlap_in_the_schema(crowded):
    boxes = crowded.boxes("figure .textpoint")
    assert len(boxes) == 14
    assert all(upper[3] <= lower[1] for upper, lower in combinations(boxes, 2))
    assert boxes[:, 2].max() <= crowded.boxes("figure")[0, 2]


def test_every_curve_is_drawn(crowded):
    assert len(crowded.texts(".small figure:has(.js-line, .point) figcaption")) == 20


def test_a_label_model_opens_with_its_verdict_and_is_coloured_by_label(browser, written):
    network = nx.karate_club_graph()
    del network.nodes[16]["club"]
    page = browser.open(written(pathemb.train(network, predict="Node.club")), webgl=False)
    assert "Node.club" in page.text("#verdict")
    assert "Baseline: Majority class" in page.texts("figure .annotation-text")
    keys, colours = page.run("return [[...map.nodes].reverse().map((n) => n.key), byId('map').data[0].marker.color]")
    clubs = page.texts("#groups li")
    assert colours == [colour(clubs.index(nx.karate_club_graph().nodes[int(key)]["club"])) for key in keys]
    page.search("16")
    page.press(Key.ENTER)
    assert "club, predicted: Mr. Hi" in page.text("#chosen-details")
    assert not page.errors()
