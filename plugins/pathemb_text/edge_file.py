"""One file of edges whose columns nobody has named.

It is read as the original's ``source target [weight] [edge_type]``, unless its columns are plainly something else.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import DEFAULT_TYPE, File, Graph, PathembError, Selection
from pathemb_text import conventions, delimited, original
from pathemb_text.formats import Format, format_of, header_among
from pathemb_text.grouping import occurring
from pathemb_text.headings import Row, body, is_numeral, plain, starts_with_header
from pathemb_text.naming import RELATION, WEIGHT, NamedTable, TableOptions, command, ending
from pathemb_text.numerals import numbers
from pathemb_text.records import read_records
from pathemb_text.scanner import Records

_SAMPLE = 10_000
_ENDS = {"1": DEFAULT_TYPE, "2": DEFAULT_TYPE}
_TRIPLES = {"1": DEFAULT_TYPE, "2": RELATION, "3": DEFAULT_TYPE}
_OTHER_FORMATS = {
    r"\A%%MatrixMarket": ("Matrix Market", ".mtx"),
    r"(?im)^\*vertices\s+\d+": ("Pajek", ".net"),
    r"\A(<\?xml[^>]*>\s*)?(?s:<!--.*?-->\s*)?<graphml": ("GraphML", ".graphml"),
    r"\A(<\?xml[^>]*>\s*)?<gexf": ("GEXF", ".gexf"),
    r"(?m)^graph\s*\[": ("GML", ".gml"),
    r"(?m)^\S+ \S+ \{('.*': .*)?\}$": ("NetworkX's edge list", ".edgelist"),
}


class _Doubt(NamedTuple):
    """Why the columns seem to be others, with the roles and the flags that would read them so."""

    cause: str
    roles: dict[str, str]
    flags: tuple[str, ...] = ()
    is_certain: bool = False


def read_edge_file(file: File, selection: Selection, options: TableOptions) -> Graph | NamedTable:
    """The graph or, if the file is rather a table, the name to read it by."""
    named = NamedTable(str(file.path))
    if format_of(file) != Format.DELIMITED:
        return named
    start = "".join(file.first_lines(10))
    for pattern, (name, its_ending) in _OTHER_FORMATS.items():
        if re.search(pattern, start):
            raise PathembError(f"{file.path} is in the format of {name}. Give it a name that ends in {its_ending}.")
    rows = delimited.first_rows(file)
    if _is_table(rows, named, options):
        return named
    asks_for_columns = selection.weight not in (None, "weight", "3") or (selection.time and "." not in selection.time)
    if asks_for_columns or selection.edge_time(named.stem) or options != TableOptions():
        third_cells = [row.cells[2] for row in body(rows)[1:] or body(rows) if len(row.cells) > 2]
        has_weights = bool(third_cells) and all(map(is_numeral, third_cells)) and not _are_times(pl.Series(third_cells))
        is_free = selection.weight is None and (selection.time or "").rpartition(".")[2] != "3"
        return named.with_roles({**_ENDS, "3": WEIGHT} if has_weights and is_free else _ENDS)

    try:
        found = read_records(file, original.EDGES, lambda records: _doubt(records) or original.network_of(records))
    except PathembError:
        third_cells = [row.cells[2] for row in body(rows) if len(row.cells) > 2]
        if len(third_cells) > len(body(rows)) / 2 and not any(map(is_numeral, third_cells)):
            return named  # It never was a list of weighted edges, and a table's error says how to name the columns.
        raise
    if isinstance(found, Graph):
        return found
    advised = named.with_roles(found.roles)
    if found.is_certain:
        return advised
    raise PathembError(f"{file.path}: {found.cause} {command([advised], options, *found.flags)}")


def _is_table(rows: list[Row], named: NamedTable, options: TableOptions) -> bool:
    """Whether it has a header that the original's order of columns does not explain."""
    header = header_among(rows, named, options)
    if ending(named.name) in (".csv", ".tsv"):
        return header is None or header.is_present
    if header is None or not header.is_present:
        return False
    if not conventions.is_known_header(header.names):
        return len(header.names) > original.EDGES.most_fields and starts_with_header(body(rows))
    names = list(map(plain, header.names))
    is_in_order = conventions.end_names(names) == tuple(names[:2]) and not set(names[2:3]) & {
        *conventions.RELATION_NAMES
    }
    is_above_the_data = header.lines_before_data <= body(rows)[0].end
    return is_above_the_data and not is_in_order


def _doubt(records: Records) -> _Doubt | None:
    sample = records.take(slice(None, None, len(records) // _SAMPLE + 1))
    if _is_adjacency_list(records, sample):
        return _Doubt(
            "this looks like an adjacency list. If it is, give it a name that ends in .adjlist. To read only the first "
            "two columns:",
            _ENDS,
        )
    width = int(sample.counts.min())
    if width < 3:
        return None
    columns = [records.words.gather(sample.column(number)) for number in range(min(width, 4))]
    if sample.counts.max() == 3 and (doubt := _triples(*columns)):
        return doubt
    if _are_times(columns[2]):
        cause = (
            "column 3 looks like times, not weights. If it holds weights, name it with 3=@weight. To read it as times:"
        )
        return _Doubt(cause, _ENDS, ("--time", "3"))
    if width == 3 or numbers(columns[2]).has_nulls():
        return None
    advice = "Name the columns; give the first two one type if they name the same nodes, and 4=@relation for types:"
    roles = {"1": "User", "2": "Item", "3": WEIGHT} if numbers(columns[2]).ge(0).all() else {"1": "User", "2": "Item"}
    if _are_times(columns[3]):
        return _Doubt(f"column 4 looks like times, not edge types. {advice}", roles, ("--time", "4"))
    if _are_measures(columns[3]):
        return _Doubt(f"column 4 looks like measures, not edge types. {advice}", roles)
    return None


def _is_adjacency_list(records: Records, sample: Records) -> bool:
    """Each line starts with another node, no line repeats one, and the later fields are nodes too."""
    if len(sample) < 3 or (sample.counts.max() < 4 and sample.counts.min() == sample.counts.max()):
        return False
    is_node = occurring(records.column(0), len(records.words))
    if np.count_nonzero(is_node) < len(records):
        return False
    is_node |= occurring(records.column(1), len(records.words))
    lines = [sample.texts(record) for record in range(min(len(sample), 100))]
    later = pl.Series([name for line in lines for name in line[2:]], dtype=pl.String).unique()
    share_of_nodes = later.is_in(records.words.filter(is_node).implode()).sum() / max(len(later), 1)
    return all(len(set(line)) == len(line) for line in lines) and len(later) > 2 and share_of_nodes > 0.6


def _triples(first: pl.Series, second: pl.Series, third: pl.Series) -> _Doubt | None:
    """A column of relations has few names, and none that the other columns have."""

    def names_relations(column: pl.Series, other: pl.Series) -> bool:
        is_apart = not column.is_in(pl.concat([first, other]).implode()).any()
        return is_apart and not numbers(column).count() and column.n_unique() <= min(other.n_unique(), len(column) - 1)

    tails_are_heads = third.is_in(first.implode()).any()
    has_weights = numbers(third).count() > len(third) / 2 and not third.str.contains(r"^0\d").any()
    if names_relations(second, third) and not has_weights:
        cause = "these look like triples of a head, a relation and a tail. To read them so:"
        return _Doubt(cause, _TRIPLES, is_certain=tails_are_heads)
    # Ratings and counts are mostly small. Numbered tails are spread like the heads.
    heads = first.cast(pl.Int64, strict=False)
    tails = third.cast(pl.Int64, strict=False)
    are_numbered_alike = not heads.has_nulls() and not tails.has_nulls() and 4 * tails.median() >= heads.median()  # type: ignore[operator]
    if names_relations(second, third) and are_numbered_alike and third.n_unique() > second.n_unique():
        cause = "these look like triples of a head, a relation and a tail. If column 3 holds weights, write"
        return _Doubt(f"{cause} 1=Node,2=Node,3=@weight. To read them as triples:", _TRIPLES)
    if not numbers(third).count() and len(third) > 1 and names_relations(third, second):
        return _Doubt("column 3 holds names, not weights. To read them as relations:", {**_ENDS, "3": RELATION})
    return None


def _are_times(texts: pl.Series) -> bool:
    """Dates, years, or seconds or milliseconds since 1970."""
    return texts.str.contains(r"^((19|20)\d\d|\d{9,10}(\.\d+)?|\d{12,13}|\d{1,4}[-/]\d\d?[-/]\d{1,4}\b.*)$").all()


def _are_measures(texts: pl.Series) -> bool:
    """Edge types may be numbered, but then they come again and again."""
    values = numbers(texts)
    if values.has_nulls():
        return False
    return not (values == values.round()).all() or texts.n_unique() > max(len(texts) // 2, 20)
