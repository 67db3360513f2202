"""Cypher that leaves out of an answer what the model does: known targets, the item itself, and whatever is later."""

from dataclasses import dataclass

from pathemb.plugin import Model, split_property
from pathemb_neo4j.cypher import node_pattern, readable
from pathemb_neo4j.writing.holdings import Holdings

_SORTABLE_DATE = "[0-9]{4}(-[0-9]{2}.*)?"
_REMEDY = "Relationships from --predictions do."


@dataclass(frozen=True)
class Exclusions:
    """Cypher about the nodes `item` and `node`.

    Attributes:
        known: A subquery that returns the item's known targets, if there can be one.
        conditions: What must hold of an answer, given the list `known`.
        notes: Sentences on what Cypher cannot leave out.
    """

    known: str | None
    conditions: list[str]
    notes: list[str]


def exclusions_for(holdings: Holdings, model: Model) -> Exclusions:
    question = model.question
    conditions = []
    notes = []
    known = _known_targets(holdings, model)
    if known:
        conditions.append("NOT node IN known")
    else:
        notes.append(f"The printed query cannot leave out known targets, since their path is not stored. {_REMEDY}")
    if question.is_within_type:
        conditions.append("node <> item")
    if question.looks_back:
        time = readable(split_property(str(model.graph.provenance.reading.time))[1])
        if _can_compare(holdings, question.item_type, time):
            conditions.append(f"NOT coalesce(node.{time} > item.{time}, false)")
        else:
            notes.append(f"The printed query cannot leave out later nodes, since their times are text. {_REMEDY}")
    return Exclusions(known, conditions, notes)


def _known_targets(holdings: Holdings, model: Model) -> str | None:
    """Each hop has a MATCH of its own, since a path may walk one relationship twice."""
    stored_types = holdings.database.relationship_types()
    queried = model.graph.provenance.options.get("queries", ())
    matches = []
    start = "item"
    for number, hop in enumerate(model.question.path, 1):
        name = hop.relation.name
        if name not in stored_types or name in queried or hop.end not in holdings.forms:
            return None
        link = f"-[:{readable(name)}]-"
        if hop.relation.directed and not hop.either_way:
            link = f"<{link}" if hop.backwards else f"{link}>"
        end = f"step{number}"
        matches.append(f"MATCH ({start}){link}{node_pattern(end, hop.end)}")
        start = end
    return f"{' '.join(matches)} RETURN DISTINCT {start}"


def _can_compare(holdings: Holdings, label: str, time: str) -> bool:
    """Whether Cypher puts the times in order: it does for numbers and dates, but for few texts."""
    is_other_text = f"n.{time} IS :: STRING NOT NULL AND NOT n.{time} =~ '{_SORTABLE_DATE}'"
    return not holdings.database.run(f"MATCH {node_pattern('n', label)} WHERE {is_other_text} RETURN 1 LIMIT 1")
