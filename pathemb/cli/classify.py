"""The command that lists a model's predicted labels."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pathemb.cli import options as o

if TYPE_CHECKING:
    import polars as pl

    from pathemb.model import Model

_MOST_SHOWN = 40


def classify(
    model_file: o.ModelFile,
    items: Annotated[list[str] | None, Option("--item", metavar="KEY", help="Only this node.")] = None,
    k: Annotated[int | None, Option("-k", min=1, metavar="N", help="The N likeliest labels, however unlikely.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add the reason to each line of a file or a pipe.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    overwrite: o.Overwrite = False,
    as_json: o.Json = False,
) -> None:
    """List the predicted labels of the nodes that have none, with their chances and reasons."""
    import polars as pl

    from pathemb.cli.terminal import show
    from pathemb.graph import Keys
    from pathemb.model import Model
    from pathemb.storage.outputs import check_not_input
    from pathemb.storage.results import check_results, tabbed_lines, write_results

    if output:
        check_not_input(output, [model_file])
        check_results(output, "labels", overwrite=overwrite)
    model = Model.load(model_file)
    for_reading = not output and (as_json or bool(items) or sys.stdout.isatty())
    frame = model.classify(items or None, k=k, explain=explain or for_reading)
    frame = frame.with_columns(pl.col("chance").cast(pl.Float64).round(4))
    if frame["node"].dtype == pl.Object:
        frame = frame.with_columns(node=Keys(frame["node"]).texts())
    if frame.is_empty():
        print(f"Every node has {model.settings.predict} already, so there is nothing to predict.", file=sys.stderr)

    if output:
        write_results(frame, output, "labels", overwrite=overwrite)
        message = f"Wrote {len(frame):,} labels of {frame['node'].n_unique():,} nodes to {output}."
        show({"output": str(output), "lines": len(frame), "messages": [message]}, as_json)
    elif as_json:
        show({"predictions": frame.to_dicts()}, as_json)
    elif for_reading:
        _show_table(model, frame, len(frame) if items else _MOST_SHOWN)
    else:
        print(tabbed_lines(frame), end="")


def _show_table(model: "Model", frame: "pl.DataFrame", most: int) -> None:
    from pathemb.cli.terminal import show
    from pathemb.report.labels import predictions_section

    assert model.labels is not None
    node_type = model.labels.known.node_type
    shown = frame.head(most)
    nodes = [str(key) for key in shown["node"]]
    names = model.graph.display_names(node_type)
    if names is not None:
        found = names.gather(model.graph.nodes[node_type].match(shown["node"]))
        nodes = [key if name is None else f"{key} ({name})" for key, name in zip(nodes, found, strict=True)]
    rows = zip(nodes, shown["label"], shown["chance"], shown["why"], strict=True)
    show({}, False, [predictions_section(node_type, model.labels.known.name, rows, len(frame) - len(shown))])
