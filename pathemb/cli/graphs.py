"""The commands that only read and write graphs."""

from typing import Annotated

from typer import Argument, Context

from pathemb.cli import options as o


def inspect(
    context: Context,
    sources: o.Sources,
    predict: o.Predict = None,
    dim: o.Dim = None,
    text: o.Text = None,
    category: o.Category = None,
    time: o.Time = None,
    types: o.Types = None,
    relations: o.Relations = None,
    weight: o.Weight = None,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Show a graph's schema and sizes, and what training it would take."""
    from pathemb.cli.terminal import show, working
    from pathemb.io import load
    from pathemb.settings import Settings
    from pathemb.training.defaults import resolve
    from pathemb.training.estimate import estimate

    with working("Reading the graph"):
        graph = load(o.one_source(sources), **o.reading_options(context), **o.adapter_options(context))
    task, settings = resolve(graph, Settings(predict=predict, dim=dim))
    messages = (
        [f"Task: rank {task.target_type} for {len(task.labelled):,} items, by {', '.join(task.features)}."]
        if task
        else []
    )
    show({"graph": graph.describe(), "estimate": estimate(graph, task, settings), "messages": messages}, as_json)


def convert(
    context: Context,
    sources: o.Sources,
    destination: Annotated[str, Argument(help="An empty Neo4j, a new folder, or a table, NetworkX or .pathemb file.")],
    text: o.Text = None,
    category: o.Category = None,
    types: o.Types = None,
    relations: o.Relations = None,
    weight: o.Weight = None,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Write a graph in another format."""
    from pathemb import io
    from pathemb.cli.terminal import of_written, show, working

    o.check_not_input(destination, sources)
    with working("Converting"):
        written = io.convert(
            o.one_source(sources), destination, **o.reading_options(context), **o.adapter_options(context)
        )
    show(of_written(written), as_json)
