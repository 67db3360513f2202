"""The commands that only read and write graphs."""

import re
import shlex
from typing import Annotated, Any

from typer import Argument, Context

from pathemb.cli import options as o
from pathemb.errors import is_secret


def inspect(
    context: Context,
    sources: o.Sources,
    predict: o.Predict = None,
    dim: o.Dim = None,
    text: o.Text = None,
    category: o.Category = None,
    number: o.Number = None,
    vector: o.Vector = None,
    encoder: o.Encoder = None,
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
    """Show how a source is understood, what training would take, and a command that suits it."""
    from pathemb.cli.terminal import show, working
    from pathemb.graph.properties import names_property
    from pathemb.io.advice import suggested_options
    from pathemb.io.loading import load
    from pathemb.machine import free_memory
    from pathemb.report.reading import reading_sections, understood
    from pathemb.report.sections import sections
    from pathemb.settings import Settings
    from pathemb.training.classification import LabelRun
    from pathemb.training.defaults import resolve
    from pathemb.training.estimate import estimate
    from pathemb.training.partitioned.sizing import estimate_cluster

    with working("Reading the graph"):
        options = o.reading_options(context) | o.adapter_options(context)
        options.pop("encoder", None)  # Encoding takes long, and changes little of what is shown.
        if names_property(predict):
            options["label"] = predict
        graph = load(o.one_source(sources), all_properties=True, **options)
    facts: dict[str, Any] = {"graph": graph.describe(), "messages": []}
    if names_property(predict):
        known = LabelRun(graph, Settings(predict=predict, dim=dim)).known
        sizes = f"{len(known.labels):,} labels, known for {len(known.nodes):,} nodes"
        facts["messages"].append(f"Task: predict {known.spec}, which has {sizes}.")
    elif graph.edge_count or predict:
        task, settings = resolve(graph, Settings(predict=predict, dim=dim))
        facts["estimate"] = vars(estimate(graph, task, settings))
        if task:
            facts["messages"].append(f"Task: rank {task.target_type} for {len(task.labelled):,} items.")
        cluster = estimate_cluster(graph, task, settings)
        facts["cluster"] = vars(cluster)
        if facts["estimate"]["bytes"] > free_memory():
            facts["messages"].append(f"That is more memory than this machine has free. {cluster}")
    else:
        facts["messages"].append("The graph has no edges yet. A table of links, --text or --vector gives it some.")
    facts["fields"] = [vars(field) for field in understood(graph)]
    facts["skipped"] = [vars(skipped) for skipped in graph.provenance.skipped]
    facts["command"] = _train_command(context, suggested_options(graph, has_task=bool(predict)))
    facts["messages"] += ["To train on it:", f"  {facts['command']}"]
    show(facts, as_json, [*reading_sections(graph), *sections(facts)])


def _train_command(context: Context, more: list[str]) -> str:
    """The command's own sources and options, without any password, and some `more`."""
    words = ["pathemb", "train", *(re.sub(r"(://[^/:@]*):.*@", r"\1@", source) for source in context.params["sources"])]
    for parameter in context.command.params:
        if parameter.name not in ("sources", "as_json") and (given := context.params[str(parameter.name)]):
            for value in given if isinstance(given, list | tuple) else [given]:
                if not is_secret(str(value)):
                    words += [parameter.opts[0], str(value)]
    return shlex.join([*words, *more])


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
