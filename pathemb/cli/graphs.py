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
    name: o.Name = None,
    time: o.Time = None,
    before: o.Before = None,
    types: o.Types = None,
    relations: o.Relations = None,
    weight: o.Weight = None,
    split: o.Split = None,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Show a graph's schema and sizes, and what training it would take."""
    from pathemb.cli.terminal import show, working
    from pathemb.io.loading import load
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
    show({"graph": graph.describe(), "estimate": vars(estimate(graph, task, settings)), "messages": messages}, as_json)


def convert(
    context: Context,
    sources: o.Sources,
    destination: Annotated[str, Argument(help="An empty Neo4j, a new folder, or a table, NetworkX or .pathemb file.")],
    overwrite: o.Overwrite = False,
    time: o.Time = None,
    before: o.Before = None,
    text: o.Text = None,
    category: o.Category = None,
    types: o.Types = None,
    relations: o.Relations = None,
    weight: o.Weight = None,
    split: o.Split = None,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Write a graph in another format."""
    import pathemb
    from pathemb.cli.terminal import of_written, show, working

    with working("Converting"):
        written = pathemb.convert(
            o.one_source(sources),
            destination,
            overwrite=overwrite,
            **o.reading_options(context),
            **o.adapter_options(context),
        )
    show(of_written(written), as_json)
