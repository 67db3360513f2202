"""What a report says, as titled tables of plain text. The terminal, notebooks and the HTML page all show these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

_ORDERS = {"time": "the latest", "links": "the latest, judged by their links", "random": "drawn at random"}
_MEASURES = {"map": "MAP", "recall": "Recall", "ndcg": "nDCG", "mrr": "MRR"}
_MOST_ROWS = 30


@dataclass(frozen=True)
class Section:
    """`figures` lists the columns that hold numbers."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[int] = ()
    note: str = ""


def sections(facts: Mapping[str, Any]) -> Iterator[Section]:
    """From the JSON that describes a graph, a model or an evaluation."""
    rows: list[tuple[str, ...]]
    if graph := facts.get("graph"):
        rows = [(kind, f"{count:,}") for kind, count in graph["nodes"].items()]
        rows += _cut([(relation["pattern"], f"{relation['edges']:,}") for relation in graph["relations"]])
        yield Section("Graph", ("Nodes and relations", "Count"), rows, (1,))
    if estimate := facts.get("estimate"):
        row = f"{estimate['bytes'] / 1e6:,.0f} MB", f"{max(estimate['seconds'], 1):,.0f} s"
        yield Section("Training would take about", ("Memory", "Time"), [row], (0, 1))
    if search := facts.get("search"):
        paths = [
            (row["path"], _gain(row["alone"]), _gain(row["added"]), "kept" * row["kept"]) for row in search["rows"]
        ]
        note = f"Change in rank gain from {search['baseline']:.3f} without paths, ± three standard errors."
        yield Section("Path search", ("Path", "Alone", "Added", ""), paths, (1, 2), note)
    if training := facts.get("training"):
        losses = _cut(
            [(name, f"{curve[0][1]:.3f}", f"{curve[-1][1]:.3f}") for name, curve in training["losses"].items()]
        )
        samples, seconds, dim = training["samples"], training["seconds"], facts["settings"]["dim"]
        note = f"{samples:,} samples in {seconds:.1f} s, {dim} dimensions."
        if untrained := ", ".join(f"{count:,} {kind}" for kind, count in facts["untrained"].items()):
            note += f" Untrained, so without a vector: {untrained}."
        yield Section("Training", ("Loss", "First", "Last"), losses, (1, 2), note)
    if weights := facts.get("type_weights"):
        yield Section("Type weights", ("Feature", "Weight"), [(kind, f"{w:.2f}") for kind, w in weights.items()], (1,))
    if validation := facts.get("validation"):
        count, order = validation["items"], _ORDERS[validation["order"]]
        note = f"{count:,} held-out items ({order}), among all targets; 95% intervals."
        yield _measures("Validation", "System", validation["systems"], note)
        yield Section(
            "Examples", ("Held-out item", "Predicted", "Why"), list(_examples(validation)), (), "* is correct."
        )
    if among := facts.get("among"):
        note = f"{facts['items']:,} unseen items; 95% intervals."
        note += f" Left out {facts['trained_items_left_out']:,} training items." * bool(facts["trained_items_left_out"])
        note += f" Skipped {facts['skipped_features']:,} unknown features." * bool(facts["skipped_features"])
        rows = [(_label(name), *(_interval(each[name]) for each in among.values())) for name in among["all"]]
        yield Section("Evaluation", ("Measure", *(f"Among {name}" for name in among)), rows, (1, 2), note)


def _cut(rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    more = [(f"and {len(rows) - _MOST_ROWS} more", *[""] * (len(rows[0]) - 1))] if len(rows) > _MOST_ROWS else []
    return [*rows[:_MOST_ROWS], *more]


def _measures(title: str, heading: str, systems: Mapping[str, Any], note: str) -> Section:
    names = list(next(iter(systems.values())))
    rows = [(system, *(_interval(found[name]) for name in names)) for system, found in systems.items()]
    return Section(title, (heading, *map(_label, names)), rows, range(1, len(names) + 1), note)


def _examples(validation: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    for example in validation["examples"]:
        for place, found in enumerate(example["predicted"]):
            yield "" if place else example["item"], found["target"] + " *" * found["true"], found["why"]


def _label(measure: str) -> str:
    name, at, k = measure.partition("@")
    return _MEASURES[name] + at + k


def _interval(value: Mapping[str, float]) -> str:
    return f"{value['mean']:.3f} ±{value['margin']:.3f}"


def _gain(value: Mapping[str, float] | None) -> str:
    return f"{value['mean']:+.3f} ±{value['margin']:.3f}" if value else ""


def as_html(shown: Iterator[Section]) -> str:
    def cells(tag: str, row: Sequence[str], section: Section) -> str:
        sides = ("right" if number in section.figures else "left" for number in range(len(row)))
        return "".join(
            f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for text, side in zip(row, sides, strict=True)
        )

    return "".join(
        f"<section><h3>{escape(section.title)}</h3><table><tr>{cells('th', section.columns, section)}</tr>"
        + "".join(f"<tr>{cells('td', row, section)}</tr>" for row in section.rows)
        + f"</table><p>{escape(section.note)}</p></section>"
        for section in shown
    )
