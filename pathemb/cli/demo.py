"""The command that shows what pathemb does, on a generated bibliography."""

from typing import TYPE_CHECKING

from pathemb.cli import options as o

if TYPE_CHECKING:
    import polars as pl

    from pathemb.graph import Graph

_PAPER = "P1900"
_MESSAGES = (
    "This bibliography is generated: its papers and people are not real. The first job again, with a model to keep:",
    "  pathemb train demo:// --predict Paper-Author --text Paper.title --category Paper.venue --time Paper.year",
)


def demo(as_json: o.Json = False) -> None:
    """Find authors, citations and labels in a small generated bibliography. Needs no files, server or network."""
    import pathemb
    from pathemb.cli.terminal import live_progress, show
    from pathemb.report.section import Section
    from pathemb.report.sections import sections

    graph = pathemb.load("demo://", text="Paper.title", category="Paper.venue", time="Paper.year")
    with live_progress() as progress:
        authors = pathemb.train(graph, predict="Paper-Author", dim=64, progress=progress)
        citations = pathemb.train(graph, predict="Paper-Paper", dim=64, progress=progress)
        venues = pathemb.train(_without_a_venue(), predict="Paper.venue", progress=progress)

    def links(model: pathemb.Model) -> "pl.DataFrame":
        return model.predict(model.items(keys=[_PAPER]), 3, explain=True).select("target", "score", "why")

    answers = {
        "Who could review it?": links(authors),
        "What else should it cite?": links(citations),
        "Which venue is it from?": venues.classify(explain=True).select("label", "chance", "why"),
    }
    rows = [
        ("" if place else question, answer, f"{chance:.2f}", why)
        for question, found in answers.items()
        for place, (answer, chance, why) in enumerate(found.rows())
    ]
    title = graph.properties["Paper"]["title"][int(graph.nodes["Paper"].find([_PAPER])[0])]
    questions = Section(f"About {_PAPER}, {title!r}", ("Question", "Answer", "Chance", "Why"), rows, (2,))
    facts = authors.describe() | {"messages": _MESSAGES}
    facts["questions"] = {question: found.to_dicts() for question, found in answers.items()}
    show(facts, as_json, [*sections(facts), questions])


def _without_a_venue() -> "Graph":
    """The bibliography, in which one paper has lost its venue."""
    from dataclasses import replace

    import pathemb

    graph = pathemb.load("demo://", text="Paper.title")
    columns = dict(graph.properties["Paper"])
    columns["venue"] = columns["venue"].clone().scatter(graph.nodes["Paper"].find([_PAPER]), None)
    return replace(graph, properties={"Paper": columns})
