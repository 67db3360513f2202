"""What a report says, as titled tables of plain text. The terminal, notebooks and the HTML page all show these."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from pathemb.report.comparisons import label, of_comparison, of_group
from pathemb.report.labels import label_sections
from pathemb.report.section import Section as Section

_ORDERS = {"time": "the latest", "links": "the latest, judged by their links", "random": "drawn at random"}
_MOST_ROWS = 30


def sections(facts: Mapping[str, Any]) -> Iterator[Section]:
    """From the JSON that describes a graph, a model or an evaluation."""
    if graph := facts.get("graph"):
        yield _graph(graph)
    if labels := facts.get("labels"):
        yield from label_sections(labels)
    if estimate := facts.get("estimate"):
        row = f"{estimate['bytes'] / 1e6:,.0f} MB", f"{max(estimate['seconds'], 1):,.0f} s"
        yield Section("Training would take about", ("Memory", "Time"), [row], (0, 1))
    if search := facts.get("search"):
        yield _search(search)
    if "training" in facts:
        yield _training(facts)
    if weights := facts.get("type_weights"):
        rows = [(node_type, f"{weight:.2f}") for node_type, weight in weights.items()]
        yield Section("Type weights", ("Feature", "Weight"), rows, (1,))
    if validation := facts.get("validation"):
        yield from _validation(validation)
    if "among" in facts:
        yield from _evaluation(facts)


def _graph(graph: Mapping[str, Any]) -> Section:
    rows: list[tuple[str, ...]] = [(node_type, f"{count:,}") for node_type, count in graph["nodes"].items()]
    rows += _cut([(relation["pattern"], f"{relation['edges']:,}") for relation in graph["relations"]])
    return Section("Graph", ("Nodes and relations", "Count"), rows, (1,))


def _search(search: Mapping[str, Any]) -> Section:
    rows = [
        (row["path"], _gain(row["alone"]), _gain(row["added"]), "kept" if row["kept"] else "") for row in search["rows"]
    ]
    note = f"Change in rank gain from {search['baseline']:.3f} without paths, ± three standard errors."
    return Section("Path search", ("Path", "Alone", "Added", ""), rows, (1, 2), note)


def _training(facts: Mapping[str, Any]) -> Section:
    training = facts["training"]
    rows = [(name, f"{curve[0][1]:.3f}", f"{curve[-1][1]:.3f}") for name, curve in training["losses"].items()]
    note = f"{training['samples']:,} samples in {training['seconds']:.1f} s, {facts['settings']['dim']} dimensions."
    if untrained := ", ".join(f"{count:,} {node_type}" for node_type, count in facts["untrained"].items()):
        note += f" Untrained, so without a vector: {untrained}."
    return Section("Training", ("Loss", "First", "Last"), _cut(rows), (1, 2), note)


def _validation(validation: Mapping[str, Any]) -> Iterator[Section]:
    order = _ORDERS[validation["order"]]
    if not validation["groups"]:  # A model of file format 1 has none.
        note = f"{validation['items']:,} held-out items ({order}), among all targets; 95% intervals."
        yield _systems("Validation", validation["systems"], note)
    for group, comparison in validation["groups"].items():
        note = f"Held-out links ({order}) of {comparison['items']:,} {group} items, among all targets; 95% intervals. "
        yield _systems(f"Validation: {group} items", comparison["systems"], note + of_group(group, comparison))
    note = "* is correct."
    if restating := validation["restating"]:
        note += f" What follows from the held-out links was held out with them, in {', '.join(restating)}."
    yield Section("Examples", ("Held-out item", "Predicted", "Why"), list(_examples(validation)), (), note)


def _evaluation(facts: Mapping[str, Any]) -> Iterator[Section]:
    columns = {f"Among {name}": found for name, found in facts["among"].items()}
    notes = [f"{facts['items']:,} items with unseen links; 95% intervals."]
    if count := facts["with_unknown_targets"]["unknown_targets"]:
        columns["Unknown targets as misses"] = facts["with_unknown_targets"]["measures"]
        notes.append(f"{count:,} links have an end that the model knows nothing of.")
    if count := facts["trained_items_left_out"]:
        notes.append(f"Left out {count:,} training items.")
    if count := facts["skipped_features"]:
        notes.append(f"Skipped {count:,} unknown features.")
    if missing := facts["missing_relations"]:
        notes.append(f"The source lacks {', '.join(missing)}.")
    rows = [(label(name), *(_interval(each[name]) for each in columns.values())) for name in facts["among"]["all"]]
    yield Section("Evaluation", ("Measure", *columns), rows, (1, 2, 3), " ".join(notes))
    for group, comparison in facts.get("groups", {}).items():
        note = f"{comparison['items']:,} items, among all targets. {of_group(group, comparison)}"
        yield _systems(f"Beside the baselines: {group} items", _at_last_cut_off(comparison), note)
    if comparison := facts.get("against"):
        note = f"On {comparison['items']:,} items, with unknown targets as misses, "
        note += of_comparison(comparison, comparison["rival"])
        yield _systems("Beside the other model", _at_last_cut_off(comparison), note)


def _at_last_cut_off(comparison: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    _, at, k = comparison["measure"].partition("@")
    return {
        system: {name: value for name, value in found.items() if name.endswith(at + k) or at not in name}
        for system, found in comparison["systems"].items()
    }


def _cut(rows: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    if len(rows) <= _MOST_ROWS:
        return list(rows)
    blanks = [""] * (len(rows[0]) - 1)
    return [*rows[:_MOST_ROWS], (f"and {len(rows) - _MOST_ROWS} more", *blanks)]


def _systems(title: str, systems: Mapping[str, Any], note: str) -> Section:
    names = list(next(iter(systems.values())))
    rows = [(system, *(_interval(found[name]) for name in names)) for system, found in systems.items()]
    return Section(title, ("System", *map(label, names)), rows, range(1, len(names) + 1), note)


def _examples(validation: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    for example in validation["examples"]:
        for place, found in enumerate(example["predicted"]):
            target = f"{found['target']} *" if found["true"] else found["target"]
            yield "" if place else example["item"], target, found["why"]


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
