"""A walk from an item to a target, as a sentence whose subject is the item."""

import re
from collections.abc import Sequence

from pathemb.arrays import Array
from pathemb.graph import Graph
from pathemb.graph.metapath import reverse
from pathemb.ranking.paths import Path, Step

_MOST_NAMED = 3
_LONGEST_NAME = 40
_VERB = re.compile(r"[a-z]+(?<!ion)(?<!ence)s( [a-z]+)?")  # "cites" is one, and "citations" is not.


def sentence(path: Path, stops: Sequence[Array]) -> str:
    """Such as: cites 1 of their papers (P17). `stops` has the nodes passed after each step but the last."""
    first = path[0]
    if len(path) == 1:
        return _opening(first, "it")
    names = _listed(first.question.graph, first.end, stops[0])
    if _turns_back(path):
        return _shared_neighbours(path, stops, names)
    if len(path) == 2 and _ends_at_its_items(path):
        return _opening(first, f"{len(stops[0])} of their {_noun(first.end, 2)} ({names}){_if_unclear(path[1])}")
    return f"{_opening(first, f'{_counted(first.end, len(stops[0]))} ({names})')} {_clauses(path[1:], stops)}"


def _turns_back(path: Path) -> bool:
    """Whether the second step undoes the first, and direction needs no saying."""
    first, second = path[:2]
    return second.hops == reverse(first.hops) and (first.start != first.end or second.hops == first.hops)


def _shared_neighbours(path: Path, stops: Sequence[Array], names: str) -> str:
    """For a path that goes to the item's neighbours and back to what else has them."""
    first = path[0]
    count = len(stops[0])
    if first.start == first.end:
        text = f"has {_counted(first.end, count)} ({names}) in common, by {_shared(first) or _relation(first)},"
    else:
        is_plain = first.source == "features" and first.end in first.question.graph.derived
        text = f"shares the {_noun(first.end, count)} {names}"
        text += _if_unclear(first) if is_plain else f" ({_relation(first)})"
    if len(path) == 2:
        return text.removesuffix(",")
    if len(path) > 3 or not _ends_at_its_items(path):
        return f"{text} with {_counted(first.start, len(stops[1]))} {_clauses(path[2:], stops[1:])}"
    if first.source == "features":
        return text + _if_unclear(path[2])
    return f"{text} with {len(stops[1])} of its {_noun(first.start, 2)}"


def _ends_at_its_items(path: Path) -> bool:
    """Whether the last step is a known link between two types, so that it starts at one of the target's own items."""
    last = path[-1]
    return last.source == "known targets" and last.start != last.end


def _if_unclear(step: Step) -> str:
    """The step's relation in brackets, if another joins the same types."""
    types = {step.start, step.end}
    rivals = sum({each.source, each.target} == types for each in step.question.graph.relations)
    return f" ({_relation(step)})" if rivals != 1 else ""


def _opening(step: Step, end: str) -> str:
    """What the item does in its first step."""
    if shared := _shared(step):
        return f"shares {shared} with {end}"
    direction = _direction(step)
    if direction == "linking to":
        return f"{verb} {end}" if (verb := _verb(step)) else f"links by {_relation(step)} to {end}"
    return f"is linked by {_relation(step)} {'from' if direction == 'linked from' else 'to'} {end}"


def _clauses(steps: Sequence[Step], stops: Sequence[Array]) -> str:
    """What the nodes at each stop do in the step after it."""
    ends = [*(_counted(step.end, len(nodes)) for step, nodes in zip(steps, stops[1:], strict=False)), "it"]
    return ", in turn ".join(map(_clause, steps, ends))


def _clause(step: Step, end: str) -> str:
    if shared := _shared(step):
        return f"sharing {shared} with {end}"
    verb = _verb(step)
    if verb and end == "it" and _direction(step) == "linked from":
        return f"that it {verb}"
    if verb and _direction(step) == "linking to" and (participle := _participle(verb)):
        return f"{participle} {end}"
    return f"{_direction(step)} {end} by {_relation(step)}"


def _verb(step: Step) -> str | None:
    """The relation's name as a verb, such as: depends on."""
    words = _relation(step).lower().replace("_", " ")
    return words if _VERB.fullmatch(words) else None


def _participle(verb: str) -> str | None:
    """``cites`` gives ``citing``. There is none where the spelling is in doubt, as for ``tags``."""
    word, space, rest = verb.partition(" ")
    found = re.fullmatch(r"(.*[^aeiou])es|(.*(?:[^aeiou]{2}|[wy]))s", word)
    return f"{found[1] or found[2]}ing{space}{rest}" if found else None


def _shared(step: Step) -> str | None:
    """What the ends of a step there and back have in common, such as: a paper (WROTE)."""
    first, *others = step.hops
    if others != [first.reversed()]:
        return None
    noun = _noun(first.end, 1)
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun} ({first.relation.name})"


def _direction(step: Step) -> str:
    """It needs saying only within one type."""
    hop, *more = step.hops
    if more or hop.either_way or hop.start != hop.end:
        return "linked to"
    return "linked from" if hop.backwards else "linking to"


def _relation(step: Step) -> str:
    """The name of a step's relation, or of each on its path."""
    if step.source == "features":
        return " or ".join(hop.relation.name for hop in step.question.features if hop.end == step.end)
    return step.hops[0].relation.name if len(step.hops) == 1 else " and ".join(hop.relation.name for hop in step.hops)


def _listed(graph: Graph, node_type: str, nodes: Array) -> str:
    names = graph.display_names(node_type)
    texts = []
    for node in nodes[:_MOST_NAMED]:
        name = None if names is None or node >= len(names) else names[int(node)]
        text = name or str(graph.nodes[node_type][node])
        texts.append(text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "...")
    if len(nodes) > _MOST_NAMED:
        texts.append(f"{len(nodes) - _MOST_NAMED} more")
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last


def _counted(node_type: str, count: int) -> str:
    return f"{count} {_noun(node_type, count)}"


def _noun(node_type: str, count: int) -> str:
    noun = node_type.lower()
    if count == 1 or noun.endswith("s"):
        return noun
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"
