"""How a source was read and understood, so that it can be reported, and read the same way again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

IGNORED = "ignored"


@dataclass(frozen=True)
class Reading:
    """What the user asked of `pathemb.load`, whose docstring explains each field."""

    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    vector: tuple[str, ...] = ()
    encoder: str | None = None
    label: str | None = None
    name: tuple[str, ...] = ()
    time: str | None = None
    before: str | None = None
    types: tuple[str, ...] | None = None
    relations: tuple[str, ...] | None = None
    weight: str | None = None


@dataclass(frozen=True)
class Field:
    """One column or property of a source, and how it was understood.

    Attributes:
        place: The file, label or relationship type that has it.
        name: Its name there.
        role: A short phrase such as ``key of Paper``, or `IGNORED`.
        count: How many values it has, if that is known.
    """

    place: str
    name: str
    role: str
    count: int | None = None


@dataclass(frozen=True)
class Skipped:
    """A part of a source that was left out, as in ``Skipped("wrote.csv", "rows with an empty author", 3)``."""

    place: str
    what: str
    count: int


@dataclass(frozen=True)
class Provenance:
    """Where a graph came from. It is saved with models, so it never holds a secret.

    Attributes:
        reading: What `load` was asked. The core sets it.
        adapter: The class name of the adapter that read the source. The core sets it.
        key_properties: For each node type, the properties or columns that make its key; none if its nodes have no
            lasting key.
        options: The adapter's options that a later read of such a source should use again.
        fields: Each column or property that the adapter saw.
        skipped: What the adapter or the core left out.
    """

    reading: Reading = Reading()
    adapter: str = ""
    key_properties: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    fields: tuple[Field, ...] = ()
    skipped: tuple[Skipped, ...] = ()
