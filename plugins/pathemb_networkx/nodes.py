"""The nodes of a NetworkX graph: their types, keys and properties."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import (
    DEFAULT_TYPE,
    Field,
    Keys,
    PathembError,
    Selection,
    check_keys,
    examples,
    property_column,
    unknown,
)
from pathemb_networkx import notes
from pathemb_networkx.source import Options, Source

_LIBRARIES = ("numpy", "pandas", "torch", "decimal")


@dataclass(frozen=True)
class TypedNodes:
    """The nodes of one type, with their attributes and keys in the same order."""

    node_type: str
    members: list[Hashable]
    attributes: list[dict[Any, Any]]
    keys: Keys
    key_attribute: str | None


class Nodes:
    """A graph's nodes, grouped by type."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        attributes_of = dict(source.network.nodes(data=True))
        present = set(chain.from_iterable(attributes_of.values()))
        if options.key_attribute and options.key_attribute not in present:
            raise unknown("node attribute", options.key_attribute, present)
        self.type_attribute = source.type_attribute(options.type_attribute, present)
        self.groups = [
            _typed(node_type, members, [attributes_of[node] for node in members], options.key_attribute)
            for node_type, members in self._members_by_type(attributes_of).items()
        ]

    def _members_by_type(self, attributes_of: dict[Hashable, dict[Any, Any]]) -> dict[str, list[Hashable]]:
        if self.type_attribute is None:
            return {DEFAULT_TYPE: list(attributes_of)} if attributes_of else {}
        members: dict[str, list[Hashable]] = {}
        untyped = []
        for node, attributes in attributes_of.items():
            node_type = attributes.get(self.type_attribute)
            if node_type is None:
                untyped.append(node)
            else:
                members.setdefault(str(node_type), []).append(node)
        # In a script, a node without a type is a slip that is easily mended. Gephi and Neo4j allow such nodes.
        if untyped and members and self._source.file is None:
            raise PathembError(
                f"The nodes {examples(untyped)} have no {self.type_attribute!r}, and others do. Give every node a "
                'type, or pass type_attribute="" to use none.'
            )
        if untyped:
            members.setdefault(DEFAULT_TYPE, []).extend(untyped)
        return members

    def key_name(self, group: TypedNodes) -> str:
        return group.key_attribute or (self._source.file.key_name if self._source.file else "id")

    def properties(self, group: TypedNodes, selection: Selection) -> dict[str, pl.Series]:
        """The properties that are wanted, or all if one of those is missing, so that the error can list the choices."""
        asked = [name for owner, name in selection.properties or () if owner.lower() == group.node_type.lower()]
        if selection.properties is not None and not asked:
            return {}
        attribute_of = self._property_attributes(group)
        if selection.properties is None:
            own = {self.type_attribute, notes.OWN_KEY, *notes.written_attributes(self._source.network)}
            asked = [name for name, attribute in attribute_of.items() if attribute not in own]
        elif not attribute_of.keys() >= set(asked):
            asked = list(attribute_of)
        return {name: column([each.get(attribute_of[name]) for each in group.attributes]) for name in asked}

    def _property_attributes(self, group: TypedNodes) -> dict[str, Hashable]:
        """For each property's name, the attribute that holds it."""
        attributes = dict.fromkeys(chain.from_iterable(group.attributes))
        renamed = notes.renamed_properties(self._source.network)
        plain = {str(attribute): attribute for attribute in attributes if attribute not in renamed}
        return plain | {name: attribute for attribute, name in renamed.items() if attribute in attributes}

    def fields(self) -> Iterator[Field]:
        place = self._source.name
        written = notes.written_attributes(self._source.network)
        renamed = notes.renamed_properties(self._source.network)
        for group in self.groups:
            yield Field(place, self.key_name(group), f"key of {group.node_type}", len(group.members))
            for attribute, count in Counter(chain.from_iterable(group.attributes)).items():
                if attribute == self.type_attribute:
                    yield Field(place, attribute, f"node type {group.node_type}", count)
                elif attribute in written:
                    yield Field(place, attribute, f"pathemb's results for {group.node_type}", count)
                elif attribute != group.key_attribute:
                    yield Field(place, renamed.get(attribute, str(attribute)), f"property of {group.node_type}", count)


def _typed(node_type: str, members: list[Hashable], attributes: list[dict[Any, Any]], named: str | None) -> TypedNodes:
    key_attribute = named or (notes.OWN_KEY if notes.OWN_KEY in attributes[0] else None)
    if key_attribute is None:
        return TypedNodes(node_type, members, attributes, Keys(members), None)
    values = [each.get(key_attribute) for each in attributes]
    remedy = "Choose a key_attribute that tells them apart, or none."
    if not all(isinstance(value, Hashable) for value in values):
        raise PathembError(f"The {key_attribute!r} of {node_type} nodes holds lists or records. {remedy}")
    keys = Keys(values)
    check_keys(node_type, keys, remedy)
    return TypedNodes(node_type, members, attributes, keys, key_attribute)


def column(values: list[Any]) -> pl.Series:
    """The values of an attribute. The dates and tensors of NumPy, pandas and torch count as Python's own."""
    foreign = {each for each in set(map(type, values)) if each.__module__.partition(".")[0] in _LIBRARIES}
    return property_column([_plain(value) if type(value) in foreign else value for value in values])


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if str(value) in ("NaT", "<NA>"):
        return None
    return value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value
