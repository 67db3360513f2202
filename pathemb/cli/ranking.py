"""The commands that ask a trained model."""

import gc
import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from pathemb.cli import options as o
from pathemb.errors import PathembError

if TYPE_CHECKING:
    import polars as pl

    from pathemb.model import Model
    from pathemb.tasks.task import Task

Exclude = Annotated[list[str] | None, Option(metavar="PATH", help="Leave out whatever this path reaches.")]
Only = Annotated[list[str] | None, Option(metavar="KEY", help="Choose among these nodes.")]
OnlyFrom = Annotated[Path | None, Option(metavar="FILE", help="Choose among the nodes in a file: a key a line.")]

_MOST_EXPLAINED = 20
_NAMES = ("item_name", "target_name")


def rank(
    context: Context,
    model_file: o.ModelFile,
    item_keys: Annotated[list[str] | None, Option("--item", metavar="KEY", help="An item in the graph.")] = None,
    every_item: Annotated[bool, Option("--all", help="Every item of the graph.")] = False,
    sources: Annotated[list[str] | None, Option("--source", help="A later graph.  [default: the model's]")] = None,
    features: Annotated[
        list[str] | None, Option("--feature", "-f", metavar="NAME=VALUE", help="One new item: title='Graph layout'.")
    ] = None,
    items: Annotated[Path | None, Option(metavar="FILE", help="New items' features: id feature weight.")] = None,
    candidates: Annotated[Path | None, Option(metavar="FILE", help="Score just these: id target label.")] = None,
    k: o.Count = 10,
    include_known: Annotated[bool, Option("--include-known", help="Keep the targets that an item has.")] = False,
    exclude: Exclude = None,
    only: Only = None,
    only_from: OnlyFrom = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")] = None,
    overwrite: o.Overwrite = False,
    vectors_only: o.VectorsOnly = False,
    database: o.Database = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Rank the missing targets of items. With no items named, those of the graph that have no targets."""
    _import_core()
    from pathemb.evaluation.scoring import score_candidates
    from pathemb.io.items import read_items
    from pathemb.model import Model
    from pathemb.storage.outputs import check_not_input
    from pathemb.storage.results import check_results

    ways = items, features, item_keys or every_item or sources
    if sum(map(bool, ways)) > 1 or (candidates and not items) or (item_keys and every_item):
        raise PathembError(
            "Choose one of --item or --all (perhaps with --source), --feature, or --items (perhaps with --candidates)."
        )
    if candidates and (exclude or only or only_from or include_known):
        raise PathembError("--candidates scores every listed pair, so it takes no filter. Leave out one or the other.")
    if output:
        check_not_input(output, [model_file, items, candidates, sources, only_from])
        check_results(output, "ranking", overwrite=overwrite)
    model = Model.load(model_file)
    choices: dict[str, Any] = {
        "vectors_only": vectors_only,
        "include_known": include_known,
        "exclude": exclude or (),
        "only": _keys_given(only, only_from),
    }
    messages: list[str] = []
    if features:
        frame = _rank_one(model, features, k, choices, messages)
    elif items:
        if not model.ranker.task.features:
            raise PathembError("This model ranks by links alone. List new items' links in a table, and pass --source.")
        listed = read_items(model.graph, model.ranker.task, items, candidates)
        if listed.skipped_features:
            messages.append(f"Skipped {listed.skipped_features:,} unknown features.")
        if candidates:
            frame = score_candidates(model.ranker, listed, vectors_only=vectors_only)
        else:
            frame = _rank_many(model, listed.task, k, choices, messages, may_explain=not output)
    else:
        task = _items_of_graph(context, model, sources, item_keys, every_item=every_item)
        frame = _rank_many(model, task, k, choices, messages, may_explain=not output)
    _deliver(frame, model, messages, output, overwrite=overwrite, as_json=as_json)


def _import_core() -> None:
    """Imports make many objects that last, and searching those for garbage took a quarter of a short command."""
    if "pathemb.model" not in sys.modules:
        gc.disable()
        importlib.import_module("pathemb.model")
        gc.freeze()
        gc.enable()


def _keys_given(keys: list[str] | None, file: Path | None) -> list[str] | None:
    if file is None:
        return keys or None
    lines = file.read_text(encoding="utf-8-sig").splitlines()
    return [*(keys or ()), *filter(None, map(str.strip, lines))]


def _items_of_graph(
    context: Context, model: "Model", sources: list[str] | None, keys: list[str] | None, *, every_item: bool
) -> "Task":
    from pathemb.io.loading import load_like

    later = load_like(model.graph, o.one_source(sources), **o.adapter_options(context)) if sources else None
    task = model.items(later, keys=keys or None)
    if keys or every_item:
        return task
    if not len(task.unlabelled):
        raise PathembError("Every item of the graph has targets. Ask for --all, or name some with --item or --feature.")
    return task.take(task.unlabelled)


def _rank_many(
    model: "Model", items: "Task", k: int, choices: dict[str, Any], messages: list[str], *, may_explain: bool
) -> "pl.DataFrame":
    from pathemb.graph.keys import Keys

    frame = model.predict(items, k, explain=may_explain and len(items.items) <= _MOST_EXPLAINED, **choices)
    frame = frame.drop("rank").with_columns(Keys(frame[name]).texts().alias(name) for name in ("item", "target"))
    if unranked := len(items.items) - frame["item"].n_unique():
        cause = "no feature that the model knows"
        if choices["only"] or choices["exclude"]:
            cause += " or no target left to choose"
        messages.append(f"{unranked:,} items have {cause}, and so no ranking.")
    return frame


def _rank_one(
    model: "Model", features: list[str], k: int, choices: dict[str, Any], messages: list[str]
) -> "pl.DataFrame":
    import polars as pl

    given: dict[str, list[Any]] = {}
    for name, value in o.assignments(features):
        given.setdefault(name, []).append(value)
    ranking = model.rank(given, k, **choices)
    for opening, found in (("Used", ranking.used), ("Unknown to the model:", ranking.unknown)):
        if found:
            lists = (f"{node_type} {', '.join(map(repr, keys))}" for node_type, keys in found.items())
            messages.append(f"{opening} {'; '.join(lists)}.")
    if not ranking:
        cause = "No target is left to choose." if ranking.used else "The model knows none of the item's features."
        raise PathembError(" ".join([cause, *messages]))
    rows = [("new", str(key), score, why) for key, score, why in ranking]
    frame = pl.DataFrame(rows, ["item", "target", "score", "why"], orient="row")
    names = model.names(model.question.target_type, [each.key for each in ranking])
    return frame.with_columns(target_name=pl.Series(names, dtype=pl.String)) if any(names) else frame


def _deliver(
    frame: "pl.DataFrame", model: "Model", messages: list[str], output: Path | None, *, overwrite: bool, as_json: bool
) -> None:
    """Lines with tabs have no header, so they keep to their fixed fields. Every other form has the names too."""
    import polars as pl

    from pathemb.cli.terminal import show
    from pathemb.ranking.answers import beside
    from pathemb.report.sections import Section
    from pathemb.storage.results import tabbed_lines, write_results

    if not as_json:
        for message in messages:
            print(message, file=sys.stderr)
    if output:
        has_header = {".csv", ".parquet", ".json", ".jsonl"} & {ending.lower() for ending in output.suffixes[-2:]}
        written = frame.drop("why", *(() if has_header else _NAMES), strict=False)
        write_results(written, output, "ranking", overwrite=overwrite)
        show({"output": str(output), "lines": len(frame), "messages": messages if as_json else []}, as_json)
    elif as_json:
        rows = frame.with_columns(pl.col("score").replace(-float("inf"), None)).to_dicts()
        show({"predictions": rows, "messages": messages}, as_json)
    elif "why" in frame.columns:
        lines = [
            (
                beside(row["item"], row.get("item_name")),
                beside(row["target"], row.get("target_name")),
                f"{row['score']:.3f}",
                row["why"],
            )
            for row in frame.to_dicts()
        ]
        show({}, as_json, [Section("Ranking", ("Item", model.question.target_type, "Score", "Why"), lines, (2,))])
    else:
        print(tabbed_lines(frame.drop(_NAMES, strict=False)), end="")


def similar(
    model_file: o.ModelFile,
    node: Annotated[str, Argument(help="A key, or Type:key.")],
    k: o.Count = 10,
    among: Annotated[str | None, Option(metavar="TYPE", help="[default: the node's own type]")] = None,
    exclude: Exclude = None,
    only: Only = None,
    only_from: OnlyFrom = None,
    as_json: o.Json = False,
) -> None:
    """List the nodes nearest to one, by cosine."""
    _import_core()
    from pathemb.cli.terminal import show
    from pathemb.model import Model
    from pathemb.ranking.answers import beside
    from pathemb.report.sections import Section

    model = Model.load(model_file)
    node_type, key = model.graph.find_node(node)
    found = model.similar(node_type, key, k, among=among, exclude=exclude or (), only=_keys_given(only, only_from))
    names = model.names(among or node_type, [other for other, _ in found])
    entries = []
    rows = []
    for (other, cosine), name in zip(found, names, strict=True):
        entries.append({"key": other, "cosine": cosine} | ({"name": name} if name else {}))
        rows.append((beside(other, name), f"{cosine:.3f}"))
    title = f"Nearest to {beside(key, model.names(node_type, [key])[0])}"
    table = Section(title, (among or node_type, "Cosine"), rows, (1,))
    show({"type": node_type, "key": key, "similar": entries}, as_json, [table])


def evaluate(
    context: Context,
    model_file: o.ModelFile,
    sources: o.Sources,
    k: Annotated[list[int] | None, Option("-k", min=1, metavar="N", help="Cut-offs.  [default: 3 and 10]")] = None,
    against: Annotated[Path | None, Option(metavar="OTHER_MODEL", help="Compare with another model.")] = None,
    vectors_only: o.VectorsOnly = False,
    database: o.Database = None,
    extra: o.Extra = None,
    as_json: o.Json = False,
) -> None:
    """Score a model on the links of a source that it was not trained on, beside the baselines."""
    import pathemb
    from pathemb.cli.terminal import show, working

    with working("Evaluating"):
        facts = pathemb.evaluate(
            pathemb.Model.load(model_file),
            o.one_source(sources),
            k=tuple(k or (3, 10)),
            vectors_only=vectors_only,
            against=pathemb.Model.load(against) if against else None,
            **o.adapter_options(context),
        )
    show(facts, as_json)
