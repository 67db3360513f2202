"""Times as people write them, against Python's own dates."""

from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.graph.times import parse_times
from pathemb.plugin import Relation
from tests.graphs import build

DAYS = [datetime(1999, 12, 31), datetime(2020, 1, 15), datetime(2020, 2, 1), datetime(1965, 7, 4)]
MOMENTS = [datetime(2020, 1, 15, hour, minute) for hour, minute in [(0, 5), (9, 30), (12, 0), (13, 1), (23, 59)]]


def as_year(moment):
    start = datetime(moment.year, 1, 1)
    return moment.year + (moment - start) / (datetime(moment.year + 1, 1, 1) - start)


def assert_read_as(texts, moments):
    np.testing.assert_allclose(
        parse_times(pl.Series(texts), "t"), [as_year(each) for each in moments], rtol=0, atol=1e-9
    )


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y",
     "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", " %Y-%m-%d 00:00:00 "],
)  # fmt: skip
def test_days(form):
    assert_read_as([day.strftime(form) for day in DAYS], DAYS)
    assert_read_as([day.strftime(form).upper() for day in DAYS], DAYS)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y, %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f"]
)
def test_times_within_one_day(form):
    assert_read_as([moment.strftime(form) for moment in MOMENTS], MOMENTS)


def test_time_zones_are_brought_to_utc():
    zones = [timezone(timedelta(hours=hours)) for hours in (-8, 5.5, 0, 1, -3)]
    local = [moment.replace(tzinfo=timezone.utc).astimezone(zone) for moment, zone in zip(MOMENTS, zones, strict=True)]
    assert_read_as([moment.isoformat() for moment in local], MOMENTS)


def test_months_and_years_among_days():
    assert_read_as(
        ["2020", "2020-03", "Sept. 2019", "March 3rd, 2020"],
        [datetime(*parts) for parts in [(2020, 1, 1), (2020, 3, 1), (2019, 9, 1), (2020, 3, 3)]],
    )
    assert_read_as(["11.2019", "3.2020"], [datetime(2019, 11, 1), datetime(2020, 3, 1)])


def test_typed_values_and_missing_ones():
    assert_read_as([date(2020, 2, 1)], [datetime(2020, 2, 1)])
    np.testing.assert_array_equal(parse_times(pl.Series(["2020", "", None]), "t"), [2020, np.nan, np.nan])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day or the month first"),
        (["2024-01-31", "soon"], "'soon'"),
        (["13/01/2024", "01/13/2024"], "not a number or a date"),
        ([[2020]], "Name a number or a date"),
    ],
)
def test_what_is_unclear_is_named(texts, message):
    with pytest.raises(PathembError, match=message):
        parse_times(pl.Series(texts), "t")


def test_parallel_edges_have_their_earliest_time_and_keep_it_when_reversed():
    times = pl.Series([5, 3, 1, None, 7])
    relation = Relation.from_edges(
        "A", "to", "B", [1, 1, 1, 0, 0], [0, 0, 0, 1, 2], [1, 1, 0, 1, 1], shape=(2, 3), times=times
    )
    np.testing.assert_array_equal(relation.times, [np.nan, 7, 3])
    np.testing.assert_array_equal(relation.reversed().times, [3, np.nan, 7])


def shop_with_a_fashion():
    """Early purchases are of the first half of the products, and the fewer late ones of the second half."""
    random = np.random.default_rng(0)
    times = random.random(6000)
    products = random.integers(100, size=6000) + 100 * (times > 0.7)
    edges = random.integers(500, size=6000), products
    bought = Relation.from_edges("User", "BOUGHT", "Product", *edges, shape=(500, 200), times=pl.Series(times))
    return replace(build({"User": 500, "Product": 200}), relations=(bought,))


@pytest.mark.parametrize(("settings", "follows"), [({}, True), ({"recency": 0}, False)])
def test_the_vectors_favour_the_targets_that_are_in_fashion(settings, follows):
    model = pathemb.train(shop_with_a_fashion(), predict="User-Product", dim=16, passes=4, **settings)
    found = model.predict(model.items(), vectors_only=True)["target"]
    assert (np.mean(model.graph.nodes["Product"].find(found) >= 100) > 0.95) == follows
