"""Holding links out, so that nothing that is built from the rest has seen them.

Edges of the question's first hop are hidden: the latest if anything orders them, and otherwise random ones. Then all
that would give them away goes too. An item that has no link left is asked about as a new item, and any other as a
known one. Where few are known, new items are asked about a second time, with some of their links given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from pathemb.arrays import Array, Matrix, compact, keep_cells, ones_like, row_counts, row_numbers, values_at, with_data
from pathemb.graph import Graph, Relation
from pathemb.graph.metapath import Hop
from pathemb.tasks.chronology import estimated_order, weigh_by_recency
from pathemb.tasks.exclusions import usual_exclusions
from pathemb.tasks.question import Question, listed_question
from pathemb.tasks.restating import Restatement, is_mirrored, origin, restatements
from pathemb.tasks.task import Task, with_task

Order: TypeAlias = Literal["time", "links", "random"]

LEAST_ASKED = 20
_SHARE = 0.15
_MOST_NEW = 1500
_MOST_KNOWN = 3000
_MOST_ASKED_AGAIN = 500
_FEW = 200
_MOST_NODES = 10_000
_MOST_EDGES = 200_000


@dataclass(frozen=True, eq=False)
class Split:
    """What is left to train on, and what to ask of the result.

    Attributes:
        graph, task: They keep every node's position, but no held-out link.
        asked: The items to ask about, with the targets that are still known. An item may be there twice.
        answers: Their held-out targets.
        order: What chose those.
        restated: The relations that said the same as the links.
    """

    graph: Graph
    task: Task
    asked: Task
    answers: Matrix
    order: Order
    restated: Sequence[Restatement]


@dataclass(frozen=True, eq=False)
class _Hidden:
    """What does not exist yet.

    Attributes:
        edges: Marks stored edges of the first hop's relation.
        new_items: Marks items that keep only their features.
        nodes: By type, marks nodes that lose every edge.
        cutoff: Edges of any relation go if their own time is this or later.
        askable: Marks the items that may be asked about, if not all may.
    """

    order: Order
    edges: Array | None = None
    new_items: Array | None = None
    nodes: Mapping[str, Array] = field(default_factory=dict)
    cutoff: float | None = None
    askable: Array | None = None


def hold_out(graph: Graph, task: Task, question: Question | None, *, seed: int, recency: float) -> Split | None:
    """The split of a task, or None if too few items could be scored.

    Args:
        question: What the task was built from, or None if it came as lists.
        seed: Chooses among links of one age.
        recency: How much more the later of the remaining items weigh.
    """
    random = np.random.default_rng(seed)
    whole = question or listed_question(graph, task)
    positions = whole.graph.nodes[whole.item_type].find(task.items)
    restated = restatements(whole)
    derived = [each for each in restated if all(each.relation is not hop.relation for hop in whole.features)]
    source = whole
    if question and (route := origin(whole, restated)):
        source = replace(whole, path=route)
        derived.insert(0, Restatement(whole.path[0].relation, route))

    order = None
    if source is whole and not len(whole.timeline) and (estimate := estimated_order(graph, task)) is not None:
        order = np.full(whole.links.shape[0], np.nan)
        order[positions] = estimate
    hidden = _choose(source, order, random, whole_items_only=question is None)
    changed = _without(source, hidden)
    for each in derived:
        changed[each.relation] = each.pruned(changed)
    rest = whole.with_relations(changed)

    if question:
        graph, rest_task = rest.graph, rest.task()
    else:
        graph, rest_task = _listed_rest(graph, task, rest, hidden, changed)
    rest_task = weigh_by_recency(graph, rest_task, recency)
    answers = _answers(whole, rest, rest_task, positions)
    if hidden.new_items is not None and whole.is_within_type:
        # Links to the new items were lost for no reason of their own, and would all be easy to find.
        is_new = hidden.new_items
        answers = keep_cells(answers, is_new[positions][row_numbers(answers)] | ~is_new[answers.indices])
    if hidden.askable is not None:
        answers = keep_cells(answers, hidden.askable[positions][row_numbers(answers)])
    # The ends of a path come in groups, such as one paper's authors, so some of them would give the others away.
    may_repeat = len(source.path) == 1
    asked, answers = _asked(rest_task, answers, rest.describes(rest_task, rest_task), random, may_repeat=may_repeat)
    if len(asked.items.unique()) < LEAST_ASKED:
        return None
    return Split(graph, rest_task, asked, answers, hidden.order, derived)


def _choose(question: Question, order: Array | None, random: np.random.Generator, *, whole_items_only: bool) -> _Hidden:
    first = question.path[0]
    items, ends = _ends(first)
    item_times = question.graph.node_times(first.start)
    end_times = question.graph.node_times(first.end)
    is_middle = len(question.path) > 1 and first.end not in (question.item_type, question.target_type)
    item_count, end_count = first.matrix.shape

    if first.relation.times is not None and not np.isnan(first.relation.times).all():
        edges = _latest(np.arange(len(items)), len(items), first.relation.times, _MOST_EDGES, random)
        return _Hidden("time", edges, cutoff=np.nanmin(first.relation.times[edges], initial=np.inf))
    if item_times is not None or order is not None:
        linked = np.flatnonzero(row_counts(question.links))
        latest = _latest(linked, item_count, order if item_times is None else item_times, _MOST_NEW, random)
        return _Hidden("links" if item_times is None else "time", new_items=latest)
    if is_middle:
        latest = _latest(np.unique(ends), end_count, end_times, _MOST_NODES, random)
        return _Hidden("random" if end_times is None else "time", nodes={first.end: latest})
    if end_times is not None and question.target_features():
        return _Hidden("time", _latest(np.unique(ends), end_count, end_times, _MOST_NODES, random)[ends])

    linked = random.permutation(np.flatnonzero(row_counts(first.matrix)))
    new_count = min(round(len(linked) * _SHARE), _MOST_NEW) if question.features else 0
    new_items = _marked(linked[:new_count], item_count)
    if whole_items_only:
        return _Hidden("random", new_items=new_items)
    # With features, more of the rest must stay whole, or little would be left to learn from.
    share = _SHARE / 2 if new_count else _SHARE
    known_items = _marked(linked[new_count : new_count + 2 * _MOST_KNOWN], item_count)
    is_open = known_items[items] | known_items[ends] if first.either_way else known_items[items]
    if is_mirrored(first.relation):
        share /= 2  # Each edge has two chances, and takes its mirror with it.
    edges = is_open & (random.random(len(items)) < share)
    return _Hidden("random", edges, new_items, askable=known_items | new_items)


def _has_mirrors(hop: Hop) -> bool:
    """Whether an edge that is stored the other way round is the same link."""
    return (hop.either_way and hop.relation.directed) or is_mirrored(hop.relation)


def _ends(hop: Hop) -> tuple[Array, Array]:
    """Where each stored edge of its relation starts and ends, when it is walked as the hop."""
    sources, targets, _ = hop.relation.edges()
    return (targets, sources) if hop.backwards else (sources, targets)


def _latest(among: Array, count: int, times: Array | None, most: int, random: np.random.Generator) -> Array:
    """A mask of `count` places that marks the latest share of those `among`. One without a time is the oldest."""
    shuffled = random.permutation(among)
    if times is not None:
        shuffled = shuffled[np.argsort(-times[shuffled], kind="stable")]
    return _marked(shuffled[: min(round(len(among) * _SHARE), most)], count)


def _marked(places: Array, count: int) -> Array:
    mask = np.zeros(count, bool)
    mask[places] = True
    return mask


def _without(question: Question, hidden: _Hidden) -> dict[Relation, Relation]:
    """The relations that lose edges, each with what is left of it."""
    changed = {}
    for relation in question.graph.relations:
        goes = _at_nodes(relation, hidden.nodes)
        if relation is question.path[0].relation and hidden.edges is not None:
            goes |= hidden.edges
            if _has_mirrors(question.path[0]):
                goes |= values_at(compact(with_data(relation.matrix, goes).T), relation.matrix) > 0
        elif relation.times is not None and hidden.cutoff is not None:
            goes |= relation.times >= hidden.cutoff
        if hidden.new_items is not None:
            goes |= _of_new_items(question, relation, hidden.new_items)
        if goes.any():
            changed[relation] = relation.with_edges(~goes)
    return changed


def _at_nodes(relation: Relation, nodes: Mapping[str, Array]) -> Array:
    """Marks the edges that touch a marked node."""
    touches = np.zeros(len(relation), bool)
    if relation.source in nodes:
        touches |= np.repeat(nodes[relation.source], row_counts(relation.matrix))
    if relation.target in nodes:
        touches |= nodes[relation.target][relation.matrix.indices]
    return touches


def _of_new_items(question: Question, relation: Relation, new_items: Array) -> Array:
    """Marks the edges that new items would not have yet: all but their own features."""
    hop = next((hop for hop in question.features if hop.relation is relation), None)
    if hop is None:
        return _at_nodes(relation, {question.item_type: new_items})
    if hop.end != question.item_type or hop.either_way:
        return np.zeros(len(relation), bool)
    return np.asarray(new_items[_ends(hop)[1]])


def _listed_rest(
    graph: Graph, task: Task, rest: Question, hidden: _Hidden, changed: Mapping[Relation, Relation]
) -> tuple[Graph, Task]:
    """What is left of a task that came as lists, and of its graph, where held-out items keep no edge at all."""
    assert hidden.new_items is not None
    nodes = {rest.item_type: hidden.new_items[: len(graph.nodes.get(rest.item_type, ()))]}
    by_name = {old.signature: new for old, new in changed.items() if rest.item_type not in (old.source, old.target)}
    relations = (by_name.get(each.signature) or each.with_edges(~_at_nodes(each, nodes)) for each in graph.relations)
    positions = rest.graph.nodes[rest.item_type].find(task.items)

    def left(matrix: Matrix, node_type: str) -> Matrix:
        return keep_cells(matrix, ~nodes[node_type][matrix.indices]) if node_type in nodes else matrix

    task = task.mapped(left)
    labels = keep_cells(task.labels, ~hidden.new_items[positions][row_numbers(task.labels)])
    return with_task(replace(graph, relations=tuple(relations)), None), replace(task, labels=labels)


def _answers(whole: Question, rest: Question, task: Task, positions: Array) -> Matrix:
    """The held-out links that a ranking could hold, each with a number that grows with its time."""
    links = with_data(whole.links, np.ones(whole.links.nnz) if whole.link_recency is None else whole.link_recency)
    lost = keep_cells(links, values_at(rest.links, links) == 0)
    answers = compact(lost[positions][:, : task.labels.shape[1]])
    can_be_ranked = rest.rankable()[answers.indices] & usual_exclusions(rest, task).permits(answers)
    return keep_cells(answers, can_be_ranked)


def _asked(
    task: Task, answers: Matrix, is_described: Array, random: np.random.Generator, *, may_repeat: bool
) -> tuple[Task, Matrix]:
    """A bounded number of the items that have answers, with the targets that they are given, and their answers."""

    def some(mask: Array, most: int) -> Array:
        return np.sort(random.permutation(np.flatnonzero(mask))[:most])

    is_new = row_counts(task.labels) == 0
    has_answers = row_counts(answers) > 0
    new = some(has_answers & is_new & is_described, _MOST_NEW)
    known = some(has_answers & ~is_new, _MOST_KNOWN)
    again = some(is_new & (row_counts(answers) > 1), _MOST_ASKED_AGAIN if may_repeat and len(known) < _FEW else 0)
    given, left = _divided(compact(answers[again]), random)
    once = np.concatenate([new, known])
    asked = task.take(np.concatenate([once, again]))
    labels = compact(sparse.vstack([task.labels[once], ones_like(given)]))
    return replace(asked, labels=labels), ones_like(compact(sparse.vstack([answers[once], left])))


def _divided(links: Matrix, random: np.random.Generator) -> tuple[Matrix, Matrix]:
    """The earlier and the later links of each row, cut at a random place that leaves some of both."""
    rows = row_numbers(links)
    order = np.lexsort((random.random(links.nnz), links.data, rows))
    is_early = np.zeros(links.nnz, bool)
    is_early[order] = np.arange(links.nnz) - links.indptr[rows] < random.integers(1, row_counts(links))[rows]
    return keep_cells(links, is_early), keep_cells(links, ~is_early)
