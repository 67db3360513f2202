"""The words and tables that report a label task. They are made from the JSON of `LabelModel.describe`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pathemb.errors import examples
from pathemb.report.section import Section

_MOST_LABELS = 20
_MOST_SOURCES = 8


def label_verdict(facts: Mapping[str, Any]) -> str:
    """One sentence on what is predicted, and on whether the model beats its best baseline."""
    task = f"Predicts {facts['property']} for {facts['unlabelled']:,} nodes from {facts['labelled']:,} that have it"
    if not facts["assessment"]:
        return f"{task}; its quality is unmeasured."
    model, *baselines = facts["assessment"]["systems"]
    best = max(baselines, key=lambda baseline: baseline["micro_f1"])
    gain = model["micro_f1"] - best["micro_f1"]
    margin = max(model["margin"], best["margin"])
    comparison = "about the same as"
    if abs(gain) > margin:
        comparison = "better than" if gain > 0 else "worse than"
    measure = "Micro-F1" if facts["several"] else "accuracy"
    return (
        f"{task}, with {measure} {model['micro_f1']:.3f} and Macro-F1 {model['macro_f1']:.3f}: {comparison} the best "
        f"baseline ({best['system'].lower()}, {best['micro_f1']:.3f} and {best['macro_f1']:.3f})."
    )


def label_sections(facts: Mapping[str, Any]) -> Iterator[Section]:
    sources = [(source["description"], f"{source['share']:.0%}") for source in facts["sources"][:_MOST_SOURCES]]
    if sources:
        note = f"The strongest of {len(facts['sources'])} paths and properties."
        if facts["threshold"] is not None:
            note += f" A node gets its likeliest label, and any other with a chance above {facts['threshold']:.2f}."
        if facts["respelled"]:
            note += f" These were taken for other spellings of a label: {examples(facts['respelled'])}."
        if facts["blanks"]:
            note += f" These were taken to mean unknown: {examples(facts['blanks'])}."
        yield Section("Evidence", ("Drawn from", "Share"), sources, (1,), note)
    if facts["assessment"]:
        yield from _assessment_sections(facts, facts["assessment"])


def predictions_section(
    node_type: str, name: str, rows: Iterable[tuple[str, object, float, str | None]], left_out: int
) -> Section:
    """From rows of a node, a label, its chance and the reason."""
    cells = [(node, str(label), f"{chance:.3f}", why or "") for node, label, chance, why in rows]
    note = f"And {left_out:,} more. Write them all with -o FILE." if left_out else ""
    return Section("Predicted labels", (node_type, name, "Chance", "Why"), cells, (2,), note)


def _assessment_sections(facts: Mapping[str, Any], assessment: Mapping[str, Any]) -> Iterator[Section]:
    labels = [
        (str(each["label"]), f"{each['nodes']:,}", f"{each['precision']:.3f}", f"{each['recall']:.3f}")
        for each in assessment["labels"]
    ]
    note = f"The {_MOST_LABELS} most common of {len(labels):,}." if len(labels) > _MOST_LABELS else ""
    yield Section("Labels", ("Label", "Nodes", "Precision", "Recall"), labels[:_MOST_LABELS], (1, 2, 3), note)

    confusions = [
        (str(each["true"]), str(each["predicted"]), f"{each['nodes']:,}") for each in assessment["confusions"]
    ]
    if confusions:
        yield Section("Confusions", ("True label", "Predicted instead", "Nodes"), confusions, (2,))

    systems = [
        (
            each["system"],
            f"{each['accuracy']:.3f} ±{each['margin']:.3f}",
            f"{each['macro_f1']:.3f}",
            f"{each['micro_f1']:.3f}",
        )
        for each in assessment["systems"]
    ]
    which = "that have since been labelled" if facts["is_evaluation"] else "with their own labels hidden"
    note = (
        f"{assessment['nodes']:,} nodes {which}; 95% intervals. "
        f"The stated chances are off by {assessment['calibration_error']:.3f} on average."
    )
    accuracy = "All labels right" if facts["several"] else "Accuracy"
    title = "Evaluation" if facts["is_evaluation"] else "Validation"
    yield Section(title, ("System", accuracy, "Macro-F1", "Micro-F1"), systems, (1, 2, 3), note)
