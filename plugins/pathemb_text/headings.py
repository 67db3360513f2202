"""Finding the header among a table's first rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

_HEADING = re.compile(
    r"(src|dst|dest(ination)?|source|target|from|to|start|end|head|tail|subject|object|predicate|node|vertex|name|id|"
    r"key|item|feature|weight|value|count|label|score|edge|relation|type|kind|class|col(umn)?|field|entity|user|"
    r"customer|product|movie|paper|author|citing|cited|follower|followee|sender|receiver|recipient|parent|child|gene|"
    r"protein|rating|time(stamp)?|date|year|[_ -]|(?<=.)[\dab]$)+|[\w ]+[_ ]id",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?")
_TITLE_LINES = 30


class Row(NamedTuple):
    """A row as it would be read with one separator.

    `width` also counts the empty cells at its end. `start` counts the lines before it, and `end` its own too.
    """

    cells: list[str]
    width: int
    start: int
    end: int
    separator: str = ""
    is_comment: bool = False


class Header(NamedTuple):
    """How a table starts. Without a header, or with one that `lacks_a_name`, the columns are named by position."""

    names: list[str]
    lines_before_data: int
    separator: str
    is_present: bool
    titles: int = 0
    lacks_a_name: Row | None = None


class _Regularity(NamedTuple):
    """How well a separator fits, with what counts most first."""

    share_of_long_rows: float
    is_visible: bool
    share_of_usual_rows: float
    width: int


HeaderTest = Callable[[Row], bool]


def plain(name: str) -> str:
    """A column's name without what people vary: letter case, padding, and the mark between words."""
    return re.sub(r"[\s_-]+", "_", name.lstrip("#%").strip().lower())


def is_heading(text: str) -> bool:
    """Whether the text is made of words that people name columns by."""
    return len(text) <= 40 and bool(_HEADING.fullmatch(text))


def is_numeral(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def trimmed(cells: Sequence[str | None]) -> list[str]:
    """Without padding, and without the empty cells that spreadsheets add to short rows."""
    texts = [(cell or "").strip() for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    return texts


def find_header(rows: Sequence[Row], is_header: HeaderTest, has_header: Callable[[list[Row]], bool]) -> Header | None:
    """The first row that `is_header` or else the top of the table's body, if that `has_header`. None if it is empty."""
    top = _named_header(rows, is_header)
    if top is None:
        table = body(rows)
        if not table:
            return None
        top = table[0]
        if not has_header(table):
            names = _by_position(max(row.width for row in table))
            return Header(names, top.start, top.separator, is_present=False, titles=_filled_before(rows, top))
    below = [row for row in rows if row.separator == top.separator and row.start >= top.end and row.cells]
    header = Header(column_names(top.cells), top.end, top.separator, is_present=True, titles=_filled_before(rows, top))
    if 2 * sum(len(row.cells) == top.width + 1 for row in below) > len(below):
        return header._replace(names=_by_position(top.width + 1), lacks_a_name=top)
    widest = min(top.width, max((len(row.cells) for row in below), default=0))
    return header._replace(names=header.names + _by_position(widest)[len(header.names) :])


def _by_position(count: int) -> list[str]:
    return [str(position) for position in range(1, count + 1)]


def is_column_name(text: str) -> bool:
    """To polars, ^...$ is a pattern."""
    return bool(text) and not (text.startswith("^") and text.endswith("$"))


def column_names(cells: Sequence[str]) -> list[str]:
    """A column is called by its position if it has no usable name, and by both if its name is taken."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell if is_column_name(cell) else str(position)
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def _filled_before(rows: Sequence[Row], top: Row) -> int:
    return sum(row.separator == top.separator and row.start < top.start and bool(row.cells) for row in rows)


def _named_header(rows: Sequence[Row], is_header: HeaderTest) -> Row | None:
    """The first row that passes the test. A title can name the columns too, but with spaces between them, or alone."""
    fitting = [row for row in rows if row.start < _TITLE_LINES and is_header(row)]
    return min(fitting, key=lambda row: (row.separator == " ", len(row.cells) == 1, row.start), default=None)


def body(rows: Sequence[Row]) -> list[Row]:
    """The rows from the first that is as wide as most, in the separator that gives the most regular table."""
    by_separator: dict[str, list[Row]] = {}
    for row in rows:
        if row.cells and not row.is_comment:
            by_separator.setdefault(row.separator, []).append(row)
    best = max(by_separator.values(), key=_regularity, default=[])
    width = usual_width(best)
    for number, row in enumerate(best):
        is_short_header = len(row.cells) == width - 1 > 2 and not any(map(is_numeral, row.cells))
        is_short_record = len(row.cells) > 1 and is_numeral(row.cells[0])
        if len(row.cells) >= width or is_short_header or is_short_record:
            return best[number:]
    return best


def usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: Sequence[Row]) -> _Regularity:
    width = usual_width(rows)
    is_spaced = rows[0].separator == " "
    exact = sum(width > 1 and width in (len(row.cells), row.width) for row in rows) / len(rows)
    rough = sum(len(row.cells) > max(width // 2, 1) for row in rows) / len(rows)  # The last cells may be empty.
    return _Regularity(round(exact if is_spaced else rough, 1), not is_spaced, round(exact, 1), width)


def starts_with_data(rows: Sequence[Row]) -> bool:
    """Whether the first row is plainly no header: it has a number, or a value that comes again."""
    first = rows[0].cells
    if any(map(is_numeral, first)):
        return True
    later = {cell for row in rows[1:] if row.cells != first for cell in row.cells if cell}
    return any(cell in later for cell in first) and not _heads_numbers(rows)


def starts_with_header(rows: Sequence[Row]) -> bool:
    """Whether the first row is plainly a header: by its words, or by being text above numbers."""
    first = rows[0].cells
    return not starts_with_data(rows) and (_heads_numbers(rows) or 2 * sum(map(is_heading, first)) > len(first))


def _heads_numbers(rows: Sequence[Row]) -> bool:
    """Whether a cell of the first row is text above a column of numbers, or has no digit above names that all do."""
    for number, name in enumerate(rows[0].cells):
        below = [row.cells[number] for row in rows[1:] if number < len(row.cells) and row.cells[number]]
        if not name or not below:
            continue
        if all(map(is_numeral, below)):
            return True
        if len(below) > 2 and not re.search(r"\d", name) and all(re.search(r"\d", cell) for cell in below):
            return True
    return False
