"""The commands that train."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from pathemb.cli import options as o
from pathemb.errors import PathembError


def train(
    context: Context,
    sources: o.Sources,
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="[default: a new file]")] = None,
    predict: o.Predict = None,
    paths: Annotated[
        list[str] | None, Option("--path", metavar="PATH", help="A meta-path: Author-Paper-Venue.")
    ] = None,
    search: Annotated[bool, Option("--search", help="Choose meta-paths by the task, and save the choice.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Train, or search, on this Dask cluster.")] = None,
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
    all_items: o.AllItems = False,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    queries: o.Queries = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Train a model, and report how well it does. After Ctrl-C or a kill, the same command resumes."""
    from pathemb.cli.terminal import live_progress, of_written, show
    from pathemb.report.labels import label_verdict
    from pathemb.report.reading import reading_summary
    from pathemb.settings import read_settings, respelled
    from pathemb.storage.outputs import check_not_input
    from pathemb.training.workflow import Stopped, train_and_save

    if not write and (unused := o.given(context, ("property", "dry_run", "predictions", "all_items"))):
        raise PathembError(f"--{next(iter(unused)).replace('_', '-')} is about writing. Add --write DESTINATION.")
    for file in filter(None, (output, write)):
        check_not_input(str(file), [settings_file])
    settings = read_settings(settings_file) if settings_file else {}
    options = settings.pop("load", {}) | o.reading_options(context) | o.adapter_options(context)
    settings |= o.given(context, ("predict", "paths", "dim", "objective", "threads", "seed"))
    settings |= respelled(o.values_from(assigned))
    try:
        with live_progress() as progress:
            saved = train_and_save(
                o.one_source(sources),
                output,
                settings=settings,
                options=options,
                start=start,
                search=search,
                scheduler=scheduler,
                write=write,
                overwrite=overwrite,
                progress=progress,
            )
    except Stopped as stop:
        print(f"Stopped. The same command resumes from {stop.checkpoint}.", file=sys.stderr)
        raise KeyboardInterrupt from None

    model = saved.model
    messages = reading_summary(model.graph)
    if model.history.update:
        messages.append(model.history.update.summary)
    if model.labels:
        messages.append(label_verdict(model.labels.describe()))
    messages.append(f"Saved the model as {saved.path}.")
    if model.labels:
        messages.append(f"List the labels with: pathemb classify {shlex.quote(str(saved.path))}")
    if saved.paths_file:
        messages.append(f"Reuse the chosen paths with --settings {saved.paths_file}.")
    if model.task and model.settings.validation and not model.history.validation:
        messages.append("The task has too few items to hold some out, so the model's quality is unmeasured.")
    facts = model.describe() | {"model": str(saved.path), "messages": messages}
    show(facts | of_written(saved.written, *messages) if saved.written else facts, as_json)


def classic(context: Context) -> None:
    """Run with the original C++ program's flags, files and defaults."""
    from pathemb.cli.classic import run

    run(context.args)
