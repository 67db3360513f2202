"""How a source was understood, in words: in full for ``inspect``, and in short for ``train``."""

from collections.abc import Iterator
from dataclasses import replace

from pathemb.graph import Graph
from pathemb.graph.provenance import IGNORED, Field
from pathemb.report.sections import Section

_UNUSED = "property, not used"
_MOST_NAMED = 8


def understood(graph: Graph) -> list[Field]:
    """Each column or property, with the role that the adapter and the user's options gave it."""
    reading = graph.provenance.reading
    uses: dict[str, list[str]] = {}
    for role, given in vars(reading).items():
        for spec in (given,) if isinstance(given, str) else given or ():
            uses.setdefault(spec.lower(), []).append(role)

    def role_of(node_type: str, name: str) -> str:
        roles = uses.get(f"{node_type}.{name}".lower())
        return f"{' and '.join(roles)} of {node_type}" if roles else f"{_UNUSED}, of {node_type}"

    fields = []
    seen = set()
    for field in graph.provenance.fields:
        if (node_type := field.role.removeprefix("property of ")) in graph.nodes:
            seen.add((node_type, field.name))
            field = replace(field, role=role_of(node_type, field.name.removeprefix(f"{node_type}.")))
        fields.append(field)
    return fields + [
        Field(node_type, name, role_of(node_type, name), values.count())
        for node_type, columns in graph.properties.items()
        for name, values in columns.items()
        if not {(node_type, name), (node_type, f"{node_type}.{name}")} & seen
    ]


def reading_sections(graph: Graph) -> Iterator[Section]:
    """The long form."""
    if fields := understood(graph):
        rows = [(each.place, each.name, each.role, "" if each.count is None else f"{each.count:,}") for each in fields]
        yield Section("How the source was read", ("Place", "Column or property", "Role", "Values"), rows, (3,))
    if skipped := graph.provenance.skipped:
        lines = [(each.place, each.what, f"{each.count:,}") for each in skipped]
        yield Section("Left out", ("Place", "What", "Count"), lines, (2,))


def reading_summary(graph: Graph) -> list[str]:
    """The short form: only what was left out or taken for something else."""
    lines = [f"Left out of {each.place}: {each.count:,} {each.what}." for each in graph.provenance.skipped]
    fields = understood(graph)
    lines += [f"Took {each.name} for {each.role}." for each in fields if each.role.startswith("the model's")]
    unused = list(dict.fromkeys(each.name for each in fields if each.role.startswith((IGNORED, _UNUSED))))
    if unused:
        more = f" and {len(unused) - _MOST_NAMED} more" if len(unused) > _MOST_NAMED else ""
        lines.append(f"Not used: {', '.join(unused[:_MOST_NAMED])}{more}. `pathemb inspect` says how to use them.")
    return lines
