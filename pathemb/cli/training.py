"""The commands that train."""

import dataclasses
import re
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from pathemb.cli import options as o
from pathemb.errors import PathembError


def demo(as_json: o.Json = False) -> None:
    """Run the whole job on a small generated bibliography. Needs no files, server or network."""
    import pathemb
    from pathemb.cli.terminal import live_progress, show

    graph = pathemb.load("demo://", text="Paper.title", category="Paper.venue", time="Paper.year")
    with live_progress() as progress:
        model = pathemb.train(graph, predict="Paper-Author", progress=progress)
    messages = [
        "This bibliography is generated: its papers and people are not real. The same job, with a model to keep:",
        "  pathemb train demo:// --predict Paper-Author --text Paper.title --category Paper.venue --time Paper.year",
    ]
    show(model.describe() | {"messages": messages}, as_json)


def train(
    context: Context,
    sources: o.Sources,
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="[default: a new file]")] = None,
    predict: o.Predict = None,
    paths: Annotated[
        list[str] | None, Option("--path", metavar="PATH", help="A meta-path: Author-Paper-Venue.")
    ] = None,
    search: Annotated[bool, Option("--search", help="Choose meta-paths by the task, and save the choice.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the search on this Dask cluster.")] = None,
    text: o.Text = None,
    category: o.Category = None,
    time: o.Time = None,
    types: o.Types = None,
    relations: o.Relations = None,
    weight: o.Weight = None,
    dim: o.Dim = None,
    objective: Annotated[str | None, Option(metavar="NAME", help="default, or original for Chen and Sun's.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="[default: all that this process may use]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="[default: 0]")] = None,
    settings_file: Annotated[Path | None, Option("--settings", metavar="FILE", help="Settings in TOML.")] = None,
    assigned: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting.")] = None,
    start: Annotated[Path | None, Option(metavar="MODEL", help="Let new nodes and edges join this model.")] = None,
    write: Annotated[str | None, Option(metavar="DESTINATION", help="Write the vectors to Neo4j or a file.")] = None,
    property: o.Property = None,
    overwrite: o.Overwrite = False,
    dry_run: o.DryRun = False,
    predictions: o.Predictions = None,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Train a model, and report how well it does. After Ctrl-C, the same command resumes."""
    import pathemb
    from pathemb import io
    from pathemb.cli.terminal import live_progress, of_written, show, working
    from pathemb.files import check_writable, replacing
    from pathemb.settings import Settings, read_settings, respelled, to_toml
    from pathemb.training.checkpoint import uninterrupted
    from pathemb.training.defaults import resolve

    settings = read_settings(settings_file) if settings_file else {}
    loading = settings.pop("load", {}) | o.reading_options(context)
    settings |= o.given(context, ("predict", "paths", "dim", "objective", "threads", "seed"))
    settings |= respelled(o.values_from(assigned))
    Settings(**settings)
    source, output = o.one_source(sources), output or _new_file(sources[0])
    reading, *writing = io.share_options(o.adapter_options(context), source, *filter(None, [write]))
    writer = io.open_adapter(write, writing[0]) if write else None
    if not write and (unused := o.given(context, ("property", "overwrite", "dry_run", "predictions"))):
        raise PathembError(f"--{next(iter(unused)).replace('_', '-')} is about writing. Add --write DESTINATION.")
    check_writable(output)
    o.check_not_input(output, sources)
    if write and writer and not writer.adds_to_destination:
        o.check_not_input(write, sources)
        if Path(write).resolve() == output.resolve():
            raise PathembError(f"The vectors would replace the model in {output}. Name two files.")

    earlier = pathemb.Model.load(start) if start else None
    with working("Reading the graph"):
        graph = (
            io.load_like(earlier.graph, source, **loading, **reading)
            if earlier
            else io.load(source, **loading, **reading)
        )
    if writer:
        task, chosen = resolve(graph, Settings(**(dict(earlier.settings) if earlier else {}) | settings))
        writer.check_vectors(dataclasses.replace(graph, task=task), chosen.dim or 0, write)
    checkpoint = output.with_name(output.name + ".checkpoint")
    try:
        with ExitStack() as stack:
            executor = stack.enter_context(_dask_client(scheduler)).get_executor() if scheduler else search
            progress = stack.enter_context(live_progress())
            model = pathemb.train(
                graph, start=earlier, search=executor, checkpoint=checkpoint, progress=progress, **settings
            )
    except KeyboardInterrupt:
        print(
            f"Stopped. The same command resumes from {checkpoint}." if checkpoint.exists() else "Stopped.",
            file=sys.stderr,
        )
        raise
    with uninterrupted():
        model.save(output)
    facts: dict[str, Any] = model.describe() | {"model": str(output), "messages": [f"Saved the model as {output}."]}
    if "search" in facts:
        with replacing(choice := output.with_name(output.name + ".paths.toml")) as temporary:
            temporary.write_text(to_toml({"paths": facts["search"]["paths"]}), encoding="utf-8")
        facts["messages"].append(f"Reuse the chosen paths with --settings {choice}.")
    if model.graph.task and model.settings.validation and "validation" not in facts:
        facts["messages"].append("The task has too few items to hold some out, so the model's quality is unmeasured.")
    if writer:
        try:
            with working("Writing the vectors"):
                facts |= of_written(writer.write_vectors(model, write), *facts["messages"])
        except PathembError as error:
            raise PathembError(
                f"{error} The model is safe in {output}: `pathemb export` writes its vectors."
            ) from error
    show(facts, as_json)


def classic(context: Context) -> None:
    """Run with the original C++ program's flags, files and defaults."""
    from pathemb.cli.classic import run

    run(context.args)


def _new_file(source: str) -> Path:
    name = source.partition("://")[0] if "://" in source else Path(re.sub(r":[^/\\]*=.*", "", source)).resolve().name
    stem = name.partition(".")[0] or "model"
    return next(path for n in count(1) if not (path := Path(f"{stem}{f'-{n}' * (n > 1)}.pathemb")).exists())


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise PathembError("--scheduler needs Dask. Install pathemb with its extra called dask.") from None
    return Client(address)
