"""How users name a table and its columns, as in ``cites.csv:citing=Paper,cited=Paper``, and say how to read it."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pathemb.plugin import PathembError

RELATION = "@relation"
TYPE = "@type"
WEIGHT = "@weight"
_PAIR = re.compile(r"(.+?)=([^=,]+)(?:,|\Z)", re.DOTALL)
_COMPRESSED = re.compile(r"\.gz$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class NamedTable:
    """A file or a data frame. `roles` has a node type, or one of RELATION, TYPE and WEIGHT, for some of its columns."""

    name: str
    roles: Mapping[str, str] = field(default_factory=dict)
    frame: Any = None

    @property
    def stem(self) -> str:
        """What its relation is called."""
        return self.name if self.frame is not None else Path(_COMPRESSED.sub("", self.name)).stem

    def with_roles(self, roles: Mapping[str, str]) -> "NamedTable":
        return replace(self, roles=roles)

    def __str__(self) -> str:
        pairs = ",".join(f"{column}={role}" for column, role in self.roles.items())
        return f"{self.name}:{pairs}" if pairs else self.name


@dataclass(frozen=True)
class TableOptions:
    """See `TableAdapter`. `missing` and `header` are None if the user has not said."""

    split: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] | None = None
    header: bool | None = None
    sheet: str | None = None

    def to_repeat(self) -> dict[str, Any]:
        """The options that also suit later files from the same tool."""
        options: dict[str, Any] = {"split": dict(self.split)} if self.split else {}
        if self.missing is not None:
            options["missing"] = list(self.missing)
        return options


def ending(path: str | os.PathLike[str]) -> str:
    """Such as ``.csv``, also for ``A.CSV.gz``."""
    return Path(_COMPRESSED.sub("", os.fspath(path))).suffix.lower()


def named_tables(source: Any) -> list[NamedTable]:
    """From one name or frame, a list of those, or a mapping from names to frames."""
    if isinstance(source, Mapping):
        return [replace(_parsed(str(name)), frame=frame) for name, frame in source.items()]
    return [
        _parsed(os.fspath(item)) if isinstance(item, str | os.PathLike) else NamedTable("frame", frame=item)
        for item in (source if isinstance(source, list | tuple) else [source])
    ]


def _parsed(text: str) -> NamedTable:
    """Names of files and of columns may both have colons, so the columns start after the first file that exists."""
    colons = [found.start() for found in re.finditer(r":(?![\\/])(?=.*=)", text, re.DOTALL)]
    if not colons or os.path.exists(text):  # noqa: PTH110 (pathlib raises for a long name)
        return NamedTable(text)
    colon = next((place for place in colons if os.path.exists(text[:place])), colons[0])  # noqa: PTH110
    name = text[:colon]
    if rest := _PAIR.sub("", text[colon + 1 :]):
        raise PathembError(f"{text}: {rest!r} has no node type. Name columns as in {name}:paper=Paper,author=Author")
    roles: dict[str, str] = {}
    for column, role in _PAIR.findall(text[colon + 1 :]):
        if column.strip() in roles:
            raise PathembError(f"{text} names the column {column!r} twice. Give each column one role.")
        if role.strip().startswith("@") and role.strip() not in (RELATION, TYPE, WEIGHT):
            raise PathembError(f"{text}: {role} is not a role. Write a node type, {RELATION}, {TYPE} or {WEIGHT}.")
        roles[column.strip()] = role.strip()
    return NamedTable(name, roles)


def command(tables: Sequence[NamedTable], options: TableOptions, *flags: str) -> str:
    """The command, or for data frames the call, that reads the tables with these options."""
    if any(table.frame is not None for table in tables):
        arguments = ["{" + ", ".join(f"{str(table)!r}: frame" for table in tables) + "}"]
        if options.split:
            arguments.append(f"split={dict(options.split)!r}")
        if options.missing is not None:
            arguments.append(f"missing={list(options.missing)!r}")
        return f"pathemb.load({', '.join(arguments)})"
    words = ["pathemb", "inspect", *map(str, tables), *flags]
    for column, separator in options.split.items():
        words += ["--split", f"{column}={separator}"]
    if options.missing is not None:
        words += ["--option", f"missing={json.dumps(options.missing)}"]
    if options.header is not None:
        words += ["--option", f"header={str(options.header).lower()}"]
    if options.sheet is not None:
        words += ["--option", f"sheet={options.sheet}"]
    return shlex.join(words)
