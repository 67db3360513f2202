"""The commands that ask a trained model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from pathemb.cli import options as o
from pathemb.errors import PathembError

if TYPE_CHECKING:
    import polars as pl

    from pathemb.model import Model


def rank(
    context: Context,
    model_file: o.ModelFile,
    items: Annotated[Path | None, Option(metavar="FILE", help="New items' features: id feature weight.")] = None,
    candidates: Annotated[Path | None, Option(metavar="FILE", help="Score just these: id target label.")] = None,
    features: Annotated[
        list[str] | None, Option("--feature", "-f", metavar="NAME=VALUE", help="One new item: title='Graph layout'.")
    ] = None,
    item_keys: Annotated[list[str] | None, Option("--item", metavar="KEY", help="An item in the graph.")] = None,
    sources: Annotated[list[str] | None, Option("--source", help="A later graph.  [default: the model's]")] = None,
    k: o.Count = 10,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    overwrite: o.Overwrite = False,
    vectors_only: o.VectorsOnly = False,
    database: o.Database = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Rank the targets of new items. With no items named, those of the graph that have no targets."""
    import numpy as np
    import polars as pl

    from pathemb.cli.terminal import show
    from pathemb.evaluation.scoring import score_candidates
    from pathemb.io.items import read_items
    from pathemb.io.loading import load_like
    from pathemb.model import Model
    from pathemb.report.sections import Section
    from pathemb.storage.outputs import check_not_input
    from pathemb.storage.results import check_results, tabbed_lines, write_results

    if sum(map(bool, (items, features, item_keys or sources))) > 1 or (candidates and not items):
        raise PathembError("Choose one of --items (perhaps with --candidates), --feature, or --item and --source.")
    if output:
        check_not_input(output, [model_file, items, candidates, sources])
        check_results(output, "ranking", overwrite=overwrite)
    model, messages = Model.load(model_file), list[str]()
    if features:
        frame = _rank_one(model, features, k, vectors_only, messages)
    else:
        if items:
            listed = read_items(model.graph, model.ranker.task, items, candidates)
            task = listed.task
            messages += [f"Skipped {listed.skipped_features:,} unknown features."] * bool(listed.skipped_features)
        else:
            task = model.items(
                load_like(model.graph, o.one_source(sources), **o.adapter_options(context)) if sources else None
            )
            rows = task.items.match(item_keys) if item_keys else task.unlabelled
            if item_keys and rows.min() < 0:
                raise task.items.missing(task.item_type or "item", item_keys[int(np.argmin(rows))])
            if not len(rows):
                raise PathembError("Every item of the graph has targets. Name some with --item, --items or --feature.")
            task = task.take(rows)
        if candidates:
            frame = score_candidates(model.ranker, listed, vectors_only=vectors_only)
        else:
            frame = model.predict(task, k, vectors_only=vectors_only, explain=not output and len(task.items) <= 20)
            frame = frame.drop("rank").with_columns(_as_text(frame["item"]), _as_text(frame["target"]))
            if unranked := len(task.items) - frame["item"].n_unique():
                messages.append(f"{unranked:,} items have no feature that the model knows, and so no ranking.")

    for message in messages * (not as_json):
        print(message, file=sys.stderr)
    if output:
        write_results(frame.drop("why", strict=False), output, "ranking", overwrite=overwrite)
        show({"output": str(output), "lines": len(frame), "messages": messages * as_json}, as_json)
    elif as_json:
        show(
            {
                "predictions": frame.with_columns(pl.col("score").replace(-np.inf, None)).to_dicts(),
                "messages": messages,
            },
            True,
        )
    elif "why" in frame.columns:
        lines = [(item, target, f"{score:.3f}", why) for item, target, score, why in frame.iter_rows()]
        show({}, False, [Section("Ranking", ("Item", model.ranker.task.target_type, "Score", "Why"), lines, (2,))])
    else:
        print(tabbed_lines(frame), end="")


def _as_text(keys: "pl.Series") -> "pl.Series":
    from pathemb.graph.keys import Keys

    return Keys(keys).texts().alias(keys.name)


def _rank_one(model: "Model", features: list[str], k: int, vectors_only: bool, messages: list[str]) -> "pl.DataFrame":
    import polars as pl

    given: dict[str, list[Any]] = {}
    for name, value in o.assignments(features):
        given.setdefault(name, []).append(value)
    ranking = model.rank(given, k, vectors_only=vectors_only)
    for verb, found in (("Used", ranking.used), ("Unknown to the model:", ranking.unknown)):
        if found:
            messages.append(
                f"{verb} {'; '.join(name + ' ' + ', '.join(map(repr, keys)) for name, keys in found.items())}."
            )
    if not ranking:
        raise PathembError(" ".join(["The model knows none of the item's features, so it cannot rank.", *messages]))
    return pl.DataFrame(
        [("new", str(key), score, why) for key, score, why in ranking], ["item", "target", "score", "why"], orient="row"
    )


def similar(
    model_file: o.ModelFile,
    node: Annotated[str, Argument(help="A key, or Type:key.")],
    k: o.Count = 10,
    among: Annotated[str | None, Option(metavar="TYPE", help="[default: the node's own type]")] = None,
    as_json: o.Json = False,
) -> None:
    """List the nodes nearest to one, by cosine."""
    from pathemb.cli.terminal import show
    from pathemb.model import Model
    from pathemb.report.sections import Section

    model = Model.load(model_file)
    node_type, key = model.graph.find_node(node)
    found = model.similar(node_type, key, k, among=among)
    table = Section(
        f"Nearest to {key}",
        (among or node_type, "Cosine"),
        [(str(key), f"{cosine:.3f}") for key, cosine in found],
        (1,),
    )
    show(
        {"type": node_type, "key": key, "similar": [{"key": key, "cosine": cosine} for key, cosine in found]},
        as_json,
        [table],
    )


def evaluate(
    context: Context,
    model_file: o.ModelFile,
    sources: o.Sources,
    k: Annotated[list[int] | None, Option("-k", min=1, metavar="N", help="Cut-offs.  [default: 3 and 10]")] = None,
    vectors_only: o.VectorsOnly = False,
    database: o.Database = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Score a model on a source's items that it was not trained on."""
    import pathemb
    from pathemb.cli.terminal import show, working

    with working("Evaluating"):
        model, source, options = pathemb.Model.load(model_file), o.one_source(sources), o.adapter_options(context)
        facts = pathemb.evaluate(model, source, k=tuple(k or (3, 10)), vectors_only=vectors_only, **options)
    show(facts, as_json)
