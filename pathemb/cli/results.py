"""The commands that write out what a model holds."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from pathemb.cli import options as o


def export(
    context: Context,
    model_file: o.ModelFile,
    destination: Annotated[str, Argument(help="A Neo4j URL, or a .txt, .bin, .parquet, .csv, .npz or NetworkX file.")],
    property: o.Property = None,
    overwrite: o.Overwrite = False,
    dry_run: o.DryRun = False,
    predictions: o.Predictions = None,
    all_items: o.AllItems = False,
    remove: Annotated[bool, Option("--remove", help="Take out of Neo4j what pathemb wrote for this task.")] = False,
    database: o.Database = None,
    keys: o.KeyProperties = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Write a model's vectors. In Neo4j, items added since training get their query vectors too."""
    import pathemb
    from pathemb.cli.terminal import of_written, show, working
    from pathemb.storage.outputs import check_not_input

    check_not_input(destination, [model_file])
    with working("Writing the vectors"):
        model = pathemb.Model.load(model_file)
        written = pathemb.write(model, destination, **{"overwrite": overwrite} | o.adapter_options(context))
    show(of_written(written), as_json)


def report(
    model_file: o.ModelFile,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write a page with pictures.")] = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """Show a model's report again, or write it as one HTML file that works offline."""
    from pathemb.cli.terminal import show, working
    from pathemb.model import Model
    from pathemb.storage.outputs import check_not_input

    model = Model.load(model_file)
    if not output:
        show(model.describe(), as_json)
        return
    check_not_input(output, [model_file])
    with working("Drawing the map"):
        model.report(output, title=model_file.name, overwrite=overwrite)
    show({"output": str(output), "messages": [f"Wrote {output}."]}, as_json)
