"""What GraphML and GEXF share: XML trees that are written back as they were read, and typed attributes."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeAlias

from lxml import etree

from pathemb_networkx.formats.base import FormatError, as_text, parse_json, parse_number

Element: TypeAlias = etree._Element
Parser: TypeAlias = Callable[[str], Any]

_NUMBER_TYPES = {"byte", "short", "int", "integer", "long", "biginteger", "float", "double", "bigdecimal"}


def parse(content: bytes, root_name: str, *, keep_comments: bool) -> Element:
    """The root element. libxml2 refuses nesting beyond 256 levels and entities that swell, and fetches nothing."""
    parser = etree.XMLParser(resolve_entities="internal", strip_cdata=False, remove_comments=not keep_comments)
    try:
        root = etree.fromstring(content.strip(b" \t\r\n") if content[:1].isspace() else content, parser)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r",? (use|try) XML_PARSE_HUGE( option)?\s*", "", error.msg)
        raise FormatError(cause) from error
    found = etree.QName(root).localname
    if found != root_name:
        raise FormatError(f"it begins with <{found}>, not <{root_name}>")
    return root


def serialize(root: Element) -> bytes:
    """The whole document, in the encoding that it had."""
    tree = root.getroottree()
    return etree.tostring(tree, encoding=tree.docinfo.encoding, xml_declaration=True)


def first_graph(root: Element) -> Element:
    graph = root.find("{*}graph")
    if graph is None:
        raise FormatError("it has no <graph> element")
    return graph


def required(element: Element, attribute: str) -> str:
    value = element.get(attribute)
    if value is None:
        raise FormatError(f"the <{etree.QName(element).localname}> on line {element.sourceline} has no {attribute}")
    return value


def add_child(
    parent: Element, name: str, attributes: dict[str, str] | None = None, *, before: Element | None = None
) -> Element:
    """A new element in its parent's namespace: the last child, unless it goes `before` another."""
    child = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name), attributes)
    if before is not None:
        before.addprevious(child)
    return child


def node_elements(parent: Element, nodes: Sequence[Hashable]) -> list[Element]:
    """The element of each node, at any depth. A node that only edges mention gets one."""
    declared = {element.get("id"): element for element in parent.iter("{*}node")}
    for name in map(str, nodes):
        if name not in declared:
            declared[name] = add_child(parent, "node", {"id": name})
    return [declared[str(name)] for name in nodes]


def remove(elements: Iterable[Element]) -> None:
    for element in list(elements):
        parent = element.getparent()
        assert parent is not None
        parent.remove(element)


def free_ids(declarations: Iterable[Element]) -> Iterator[str]:
    taken = {declaration.get("id") for declaration in declarations}
    candidates = (f"pathemb{number}" for number in count())
    return (candidate for candidate in candidates if candidate not in taken)


def type_name(value: Any) -> str:
    """What both formats call the type of a value. A list is ``liststring``, and is written as JSON."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int):
        return "long"
    if isinstance(value, float):
        return "double"
    return "liststring" if isinstance(value, list) else "string"


def value_text(value: Any) -> str:
    """As `as_text`, but with infinity spelled so that Java's tools read it too."""
    return as_text(value).replace("inf", "Infinity") if isinstance(value, float) else as_text(value)


def parser_for(declared_type: str) -> Parser:
    """What turns the text of an attribute into its value. A type that is not known stays text."""
    declared_type = declared_type.lower()
    if declared_type in _NUMBER_TYPES:
        return parse_number
    if declared_type == "boolean":
        return lambda text: text.strip().lower() in ("true", "1")
    listed = re.fullmatch(r"(?:list|vector_)(\w+)", declared_type)
    if listed:
        parse_part = parser_for(listed[1])
        return lambda text: _parse_list(text, parse_part)
    return str


def _parse_list(text: str, parse_part: Parser) -> list[Any]:
    """Lists are written ``["a", "b"]``, ``[a, b]`` or ``a|b``."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        with suppress(json.JSONDecodeError):
            return list(parse_json(text))
        parts = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text[1:-1])
        return [parse_part(part.strip().strip("\"'")) for part in parts]
    separator = next((mark for mark in "|;" if mark in text), ",")
    return [parse_part(part.strip()) for part in text.split(separator) if part.strip()]
