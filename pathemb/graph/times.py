"""Times as numbers. A number stays as it is, and a date becomes a year with a fraction: 2 July 2023 is about 2023.5.

So years and dates can be compared with each other, and with the cut-off of ``--before 2022``.
"""

from datetime import date

import numpy as np
import polars as pl

from pathemb.arrays import Array
from pathemb.errors import PathembError

_CLOCK = (
    r"(?i)(?:T|,?\s+(?:at\s+)?)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[ap])?(?:\.?m\.?)?"
    r"\s*(?:Z|UTC|GMT)?\s*(?:(?<sign>[+-])(?<zone_hours>\d\d):?(?<zone_minutes>\d\d)?)?(?:\[[^\]]+\])?$"
)
_THREE_NUMBERS = r"^(?<first>\d\d?)(?<mark>[-/.])\s?(?<second>\d\d?)[-/.]\s?(?<third>\d{4}|\d\d)$"
_MONTH_AND_YEAR = r"^(0?[1-9]|1[0-2])[-/.]([12]\d{3})$"
_PLAIN_FORMATS = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%B %Y", "%Y %B %d", "%Y %B")
_YEARS_AHEAD = 5  # A year of two digits is the latest such year that is no further than this in the future.
_REMEDY = "Write dates as 2024-12-31."


def parse_times(values: pl.Series, what: str) -> Array:
    """A float for each value that grows with time, or NaN where the value is missing.

    Args:
        values: Numbers, dates, or texts that spell either.
        what: Names the values in an error, as in ``Paper.year``.
    """
    if values.dtype.is_nested() or values.dtype in (pl.Object, pl.Binary, pl.Boolean):
        raise PathembError(f"The time {what} holds values of type {values.dtype}. Name a number or a date.")
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        texts = values.cast(pl.String).str.strip_chars().replace("", None)
        distinct = texts.drop_nulls().unique(maintain_order=True)
        values = texts.replace_strict(distinct, _from_texts(distinct, what), default=None, return_dtype=pl.Float64)
    elif values.dtype in (pl.Date, pl.Datetime):
        values = _as_years(values)
    elif values.dtype.is_temporal():
        values = values.to_physical()
    return values.cast(pl.Float64).to_numpy()


def _as_years(moments: pl.Series) -> pl.Series:
    moments = moments.cast(pl.Datetime("us"))
    elapsed = (moments - moments.dt.truncate("1y")).dt.total_microseconds()
    days_in_year = 365 + moments.dt.is_leap_year().cast(pl.Int32)
    return moments.dt.year() + elapsed / 86_400e6 / days_in_year


def _from_texts(texts: pl.Series, what: str) -> pl.Series:
    numbers = texts.cast(pl.Float64, strict=False)
    if not numbers.has_nulls() and not texts.str.contains(_MONTH_AND_YEAR).all():
        return numbers
    days = texts.str.replace(_CLOCK, "")
    dates = _plain_dates(days).fill_null(_numeric_dates(days, what))
    if dates.has_nulls():
        unread = texts.filter(dates.is_null())[0]
        raise PathembError(f"The time {what} has the value {unread!r}, which is not a number or a date. {_REMEDY}")
    return _as_years(dates.cast(pl.Datetime("us")) + _time_of_day(texts))


def _time_of_day(texts: pl.Series) -> pl.Series:
    """How long after midnight in UTC each text's clock time is."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = number("hour")
    hour = pl.when(half == "p").then(hour % 12 + 12).when(half == "a").then(hour % 12).otherwise(hour)
    offset = 3600 * number("zone_hours") + 60 * number("zone_minutes")
    offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    seconds = 3600 * hour + 60 * number("minute") + number("second") - offset
    clocks = texts.str.extract_groups(_CLOCK).struct.unnest()
    return clocks.select(pl.duration(microseconds=(1e6 * seconds).round().cast(pl.Int64))).to_series()


def _plain_dates(days: pl.Series) -> pl.Series:
    """The dates that only one reading fits, since they start with a full year or name their month."""
    words = (
        days.str.replace(_MONTH_AND_YEAR, "$2-$1")
        .str.replace(r"^(\d{4})(\.0)?$", "$1-01")
        .str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", "")
        .str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bsept\b", "Sep")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.strip_chars()
        .str.replace(r"^(\d{4} \d\d?)$", "$1 1")
    )
    # Spreadsheets write 31-Dec-99.
    short = words.str.extract_groups(r"^(?<day>\d\d? [A-Za-z]+) (?<year>\d\d)$").struct.unnest()
    lengthened = short["day"] + " " + _full_years(short["year"].cast(pl.Int32)).cast(pl.String)
    text = pl.lit(lengthened.fill_null(words))
    readings = [text.str.to_date(form, strict=False) for form in _PLAIN_FORMATS]
    return pl.select(pl.coalesce(pl.when(dates.dt.year() >= 100).then(dates) for dates in readings)).to_series()


def _numeric_dates(days: pl.Series, what: str) -> pl.Series:
    """Dates such as 3/4/21, in the one order of day, month and year that fits all of them."""
    parts = days.str.extract_groups(_THREE_NUMBERS).struct.unnest()
    marks = set(parts["mark"].drop_nulls())
    orders = [("third", "second", "first")]
    if marks != {"."}:  # Those who write points put the day first.
        orders.append(("third", "first", "second"))
    if marks == {"-"}:
        orders.append(("first", "second", "third"))

    readings = []
    for year, month, day in orders:
        texts = _full_years(parts[year].cast(pl.Int32)).cast(pl.String) + "-" + parts[month] + "-" + parts[day]
        readings.append(texts.str.to_date("%Y-%m-%d", strict=False))
    fitting = [dates for dates in readings if dates.count() == parts["mark"].count()]
    if not fitting:
        return max(readings, key=pl.Series.count)  # The caller reports a value that it leaves unread.
    for other in fitting[1:]:
        if len(unclear := days.filter(other != fitting[0])):
            cause = "could have the day or the month first"
            raise PathembError(f"The time {what} has the value {unclear[0]!r}, which {cause}. {_REMEDY}")
    return fitting[0]


def _full_years(years: pl.Series) -> pl.Series:
    latest = date.today().year + _YEARS_AHEAD
    return years.zip_with(years >= 100, latest - (latest - years) % 100)


def earliest_of_each(cells: Array, times: Array, count: int) -> Array:
    """For each of `count` cells, the earliest of the `times` that fall in it; NaN if none is known."""
    earliest = np.full(count, np.nan)
    np.fmin.at(earliest, cells, times)
    return earliest
