"""Refusing a table that could be read in several ways, with the command that reads it in the likeliest."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from pathemb.plugin import DEFAULT_TYPE, PathembError, examples
from pathemb_text import lists
from pathemb_text.naming import WEIGHT, NamedTable, TableOptions, command
from pathemb_text.numerals import numbers
from pathemb_text.table import Table

_KNOWN_EXPORTS = (
    {"EID": "Paper", "Author(s) ID": "Author"},  # Scopus
    {"UT": "Paper", "AU": "Author"},  # Web of Science
    {"UT (Unique WOS ID)": "Paper", "Authors": "Author"},
    {"id": "Paper", "authorships.author.id": "Author"},  # OpenAlex
)
_ID_ENDING = re.compile(r"(?:^|[\s_.-])(?:id|Id|ID)$|(?<=[a-z])(?:Id|ID)$")


def unnamed_columns_error(
    named: Sequence[NamedTable], unclear: Mapping[NamedTable, Table], options: TableOptions
) -> PathembError:
    """For tables whose key columns the user has not named, and that do not describe themselves."""
    advised = {one: one.with_roles(_likely_roles(table)) for one, table in unclear.items()}
    split = dict(options.split)
    for one, table in unclear.items():
        for column in advised[one].roles:
            if column in table.columns and (separator := likely_separator(table.sample[column])):
                split.setdefault(column, separator)
    first = next(iter(unclear.values()))
    has_names = first.header is None or first.header.is_present
    columns = f"Its columns are {examples(first.columns, 8)}." if has_names else "It has no header."
    example = command([advised.get(one, one) for one in named], replace(options, split=split))
    return PathembError(f"{first.name}: give each key column a node type. {columns} For example: {example}")


def _likely_roles(table: Table) -> dict[str, str]:
    for roles in _KNOWN_EXPORTS:
        if all(column in table.paths for column in roles):
            return roles
    filled = [
        column.name
        for column in table.sample
        if not column.has_nulls() and not column.dtype.is_nested() and "=" not in column.name
    ]
    if not filled:
        return {next(iter(table.paths)): DEFAULT_TYPE}
    ids = [column for column in filled if _ID_ENDING.search(column)]
    columns = list(dict.fromkeys(ids + filled))
    is_unique = table.sample[columns[0]].is_unique().all()
    if is_unique and len(ids) > 2:  # The first only numbers the rows.
        columns = columns[1:3]
    elif is_unique and (len(ids) == 1 or (not ids and len(table.columns) > 3)):
        columns = columns[:1]
    else:
        columns = columns[:2]
    roles = {column: _type_name(column) for column in columns}
    if list(roles) == ["1", "2"] and filled == ["1", "2", "3"] and _could_be_weights(table.sample["3"]):
        roles["3"] = WEIGHT
    return roles


def _type_name(column: str) -> str:
    name = re.sub(r"\W+", "", _ID_ENDING.sub("", column).title())
    return name if name[:1].isalpha() else DEFAULT_TYPE


def _could_be_weights(texts: pl.Series) -> bool:
    return numbers(texts.cast(pl.String)).is_between(0, 1000).all(ignore_nulls=False) is True


def likely_separator(values: pl.Series) -> str | None:
    if values.dtype != pl.String or lists.is_bracketed(values):
        return None
    return lists.likely_separator(values.drop_nulls().unique(maintain_order=True))


def short_header_error(
    named: Sequence[NamedTable], one: NamedTable, table: Table, options: TableOptions
) -> PathembError:
    """R writes no name for its column of row names."""
    assert table.header and table.header.lacks_a_name
    header = table.header.lacks_a_name
    positions = {name.lower(): str(position) for position, name in enumerate(header.cells, 2)}
    advised = one.with_roles({positions.get(name.lower(), name): role for name, role in one.roles.items()})
    example = command([advised if other is one else other for other in named], options)
    return PathembError(
        f"{table.name}, line {header.end + 1}: more fields than the header's {header.width}. Put quotes round a value "
        f"that contains {header.separator!r}. If the first column has no name, name columns by position: {example}"
    )


def unclear_keys_error(
    named: Sequence[NamedTable],
    options: TableOptions,
    place: str,
    separators: Mapping[str, str],
    marks: Collection[str],
) -> PathembError:
    """For columns that seem to hold lists, and for keys that seem to stand for no key."""
    causes = []
    if separators:
        remedy = f"Split them, or keep them whole with --split '{next(iter(separators))}='."
        causes.append(f"the cells of {examples(separators)} look like lists. {remedy}")
        options = replace(options, split={**options.split, **separators})
    if marks:
        causes.append(
            f"the key {examples(marks)} seems to mean no key. Skip it, or keep it with --option 'missing=[]'."
        )
        options = replace(options, missing=tuple(marks))
    return PathembError(f"{place}: {' Also, '.join(causes)} For example: {command(named, options)}")
