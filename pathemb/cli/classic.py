"""The original program's flags, translated into the one trainer's settings."""

import argparse
import re
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from pathemb.cli.terminal import live_progress, show
from pathemb.errors import PathembError, unknown
from pathemb.evaluation.scoring import score_candidates, score_items
from pathemb.graph import Graph
from pathemb.graph.metapath import forwards
from pathemb.io.adapter import Selection
from pathemb.io.items import read_items
from pathemb.io.loading import load
from pathemb.io.registry import open_adapter
from pathemb.model import Model
from pathemb.settings import MetaPath, Settings
from pathemb.storage.files import check_writable
from pathemb.storage.outputs import check_not_input, check_replaceable, output
from pathemb.storage.results import check_results, write_results
from pathemb.tasks.task import task_of, with_task
from pathemb.training.run import Run
from pathemb.training.start import FromModel, FromVectors, Start

_FILES = "network node2type train train_f test test_f path_conf_file path_file input output pred"
_NUMBERS: dict[str, float | None] = {
    **dict.fromkeys("omega lr_net_emb lr_supf_emb lr_net_etype_bias lr_supf_ntype_w lr_supf_nbias".split()),  # noqa: SIM905
    "reg_net_emb": None,
    "reg_supf_emb": None,
    "reg_emb": 0,
    "lr_emb": 0.025,
    "lr_net_w": 0,
    "size": 32,
    "negative": 5,
    "samples": 1,
    "threads": 1,
    "train_threads": 0,
    "map_topk": 10,
    "train_percent": 1,
    "net_loss": 0,
    "path_normalization": 1,
    "row_reweighting": 0,
    "row_reweighting_power": 0.75,
    "path_line": 0,
    "supf_loss": 0,
    "supf_negative_by_sampling": 1,
    "supf_neg_sampling_pow": 0,
    "supf_neg_base_deg": 1,
    "supf_dropout": 0,
    "supf_ignore_feat_weight": 0,
    "binary": 0,
    "seed": 0,
}
_SHARES = ("omega", "train_percent", "supf_negative_by_sampling")
_SAME = {
    "dim": "size",
    "negatives": "negative",
    "seed": "seed",
    "normalize_paths": "path_normalization",
    "network_rate": "lr_net_emb",
    "path_bias_rate": "lr_net_etype_bias",
    "scale_rate": "lr_net_w",
    "network_l2": "reg_net_emb",
    "task_rate": "lr_supf_emb",
    "type_rate": "lr_supf_ntype_w",
    "target_bias_rate": "lr_supf_nbias",
    "task_l2": "reg_supf_emb",
    "dropout": "supf_dropout",
    "task_noise_power": "supf_neg_sampling_pow",
    "task_base_degree": "supf_neg_base_deg",
    "ignore_feature_weights": "supf_ignore_feat_weight",
}
_DIRECTIONS = {"normal": "forward", "reverse": "reverse", "bidirection": "both"}
_CONFIGURATION = "edge_type weight normal|reverse|bidirection single|context sampling_power base_degree"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PathembError(f"{message[0].upper()}{message[1:]}. See pathemb classic --help.")


def parse_flags(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser("pathemb classic", description="The flags of Chen and Sun's program; see docs/classic.md.")
    for name in _FILES.split():
        parser.add_argument(f"-{name}", type=Path, metavar="FILE", required=name == "network")
    for name, default in _NUMBERS.items():
        spellings = [f"-{name}", *["-supf_negative_by_sample"] * (name == "supf_negative_by_sampling")]
        parser.add_argument(
            *spellings, type=float, default=default, metavar="N", help=(default and f"[{default}]") or None
        )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--overwrite", action="store_true", help="replace files that pathemb did not write")
    for word in (word for word in arguments if re.fullmatch(r"-[a-zA-Z]\w+", word)):
        if word not in parser._option_string_actions:
            raise unknown("flag", word, parser._option_string_actions)
    flags = parser.parse_args(arguments)
    for name in _NUMBERS:
        value, most = getattr(flags, name), {"net_loss": 1, "supf_loss": 2, **dict.fromkeys(_SHARES, 1)}.get(name, 1e12)
        if name == "omega" and value == -1:  # The original's own way to say that it is not given.
            flags.omega = None
        elif value is not None and not 0 <= value <= most:
            raise PathembError(f"-{name} is {value:g}. Use a number from 0 to {most:g}.")
    for first, second in (("train", "train_f"), ("test", "test_f")):
        if bool(getattr(flags, first)) != bool(getattr(flags, second)):
            raise PathembError(f"-{first} and -{second} go together. Give both or neither.")
    if flags.path_file and flags.path_conf_file:
        raise PathembError("-path_file and -path_conf_file exclude each other. Give one.")
    if (flags.pred and not flags.test) or (flags.test and not flags.train):
        raise PathembError("-pred needs -test, and -test needs -train. Give those files too.")
    return flags


def settings_of(flags: argparse.Namespace, paths: list[MetaPath]) -> Settings:
    values = vars(flags)
    for general in ("lr", "reg"):
        for name in (f"{general}_net_emb", f"{general}_supf_emb"):
            values[name] = values[f"{general}_emb"] if values[name] is None else values[name]
    threads, share = int(flags.threads), flags.omega
    if share is None:
        threads += int(flags.train_threads)
        share = flags.threads / max(threads, 1) if flags.train_threads else 0.5
    try:
        return Settings(
            **{name: values[flag] for name, flag in _SAME.items()},
            objective="original",
            paths=tuple(paths),
            validation=False,
            threads=threads,
            samples=round(flags.samples * 1e6),
            network_share=share if flags.train_percent else 1,
            network_loss=("skipgram", "hinge")[int(flags.net_loss)],
            task_loss=("hinge", "bpr", "logistic")[int(flags.supf_loss)],
            listed_negative_share=1 - flags.supf_negative_by_sampling,
        )
    except PathembError as error:
        raise PathembError(re.sub(r"^The setting (\w+)", lambda m: f"-{_SAME.get(m[1], m[1])}", str(error))) from None


def paths_of(flags: argparse.Namespace, graph: Graph) -> list[MetaPath]:
    names = dict.fromkeys(relation.name for relation in graph.relations)
    chosen: dict[str, dict[str, Any]] = {name: {} for name in names}
    if file := flags.path_conf_file or flags.path_file:
        lines = list(enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1))
        if flags.path_file and flags.path_line >= len(lines):
            raise PathembError(f"{file} has {len(lines)} lines, so -path_line, which counts from 0, is too large.")
        chosen = {}
        for number, line in [lines[int(flags.path_line)]] if flags.path_file else lines:
            try:
                chosen |= _edge_types(line.split(), names, configured=not flags.path_file)
            except PathembError as error:
                raise PathembError(f"{file}, line {number}: {error}") from None
        if not chosen:
            raise PathembError(f"{file} chooses no edge type. Name at least one.")
    # One edge type may hold edges in both directions between its node types. They share its weight.
    totals = {name: sum(r.matrix.sum(dtype=float) for r in graph.relations if r.name == name) for name in chosen}
    paths = []
    for relation in (relation for relation in graph.relations if relation.name in chosen):
        values = {
            "weight": 1.0,
            **chosen[relation.name],
            "row_power": flags.row_reweighting_power * bool(flags.row_reweighting),
        }
        share = relation.matrix.sum(dtype=float) / totals[relation.name]
        values["weight"] = values["weight"] * share if flags.path_normalization else 1.0
        paths.append(MetaPath(pattern=str(forwards(relation)), **values))
    return paths


def _edge_types(words: list[str], names: dict[str, None], *, configured: bool) -> dict[str, dict[str, Any]]:
    if not words or (words[0].startswith("#") and words[0] not in names):
        return {}
    if configured and words[0] not in names and words[0].lower() in ("edge_type", "type", "path"):
        return {}  # A header.
    for name in words[:1] if configured else words:
        if name not in names:
            raise unknown("edge type", name, names)
    if not configured:
        return {name: {} for name in words}
    if len(words) != 6 or words[2].lower() not in _DIRECTIONS or words[3].lower() not in ("single", "context"):
        raise PathembError(f"a line is: {_CONFIGURATION}")
    how: dict[str, Any] = {"direction": _DIRECTIONS[words[2].lower()], "context": words[3].lower() == "context"}
    how |= {name: words[at].replace(",", ".") for name, at in (("weight", 1), ("noise_power", 4), ("base_degree", 5))}
    path = MetaPath(pattern=words[0], **how)
    return {words[0]: path.model_dump(exclude={"pattern"})}


def _start(path: Path) -> Start:
    if path.suffix == ".pathemb":
        return FromModel(Model.load(path))
    return FromVectors(*_text_adapter().read_vectors(path))


def _text_adapter(**options: Any) -> Any:
    """The original's files are text whatever their names end in."""
    return open_adapter("", {"original": True, **options})


def _whole_model_file(flags: argparse.Namespace) -> Path | None:
    """Where the whole model goes, unless -output is a device or a link to one."""
    vectors: Path | None = flags.output
    if vectors is None or vectors.is_symlink() or (vectors.exists() and not vectors.is_file()):
        return None
    return vectors.with_name(f"{vectors.name}.pathemb")


def _check_outputs(flags: argparse.Namespace) -> None:
    """-input is not among the inputs: a run may go on from its own output."""
    inputs = [getattr(flags, name) for name in _FILES.split() if name not in ("input", "output", "pred")]
    for path in filter(None, (flags.output, flags.pred)):
        check_writable(path)
        check_not_input(path, inputs)
    if flags.output:
        check_replaceable(flags.output, "vectors", overwrite=flags.overwrite)
    if model_file := _whole_model_file(flags):
        check_replaceable(model_file, "model", overwrite=flags.overwrite)
    if flags.pred:
        check_results(flags.pred, "ranking", overwrite=flags.overwrite)


def run(arguments: list[str]) -> None:
    """Do what the original does with these arguments."""
    flags = parse_flags(arguments)
    settings_of(flags, [])
    _check_outputs(flags)
    reader = _text_adapter(node_types=flags.node2type, train_features=flags.train_f, train_targets=flags.train)
    writer = _text_adapter(binary=bool(flags.binary))
    graph = load(reader.read(flags.network, Selection()))
    task = task_of(graph)
    if flags.output:
        writer.check_vectors(graph, int(flags.size), flags.output)
    listed = read_items(graph, task, flags.test_f, flags.test) if task and flags.test else None
    if task and 0 < flags.train_percent < 1:
        keep = np.random.default_rng(int(flags.seed)).random(len(task.items)) < flags.train_percent
        graph = with_task(graph, task.take(np.flatnonzero(keep)))
    start = _start(flags.input) if flags.input else None
    with live_progress() as progress:
        model = Run(graph, settings_of(flags, paths_of(flags, graph)), start=start).complete(progress)

    facts: dict[str, Any] = model.describe() | {"messages": []}
    if flags.output:
        with output(flags.output, "vectors", overwrite=flags.overwrite):
            facts["messages"] += writer.write_vectors(model, flags.output).lines
    if model_file := _whole_model_file(flags):
        model.save(model_file, overwrite=flags.overwrite)
        facts["messages"].append(f"Saved the whole model as {model_file}, for -input and pathemb rank.")
    if listed and flags.pred:
        scores = score_candidates(model.ranker, listed, vectors_only=True)
        write_results(scores, flags.pred, "ranking", overwrite=flags.overwrite)
    if listed and listed.task.labels.nnz:
        seen = np.zeros(len(listed.task.items), bool)
        facts |= score_items(model, listed, seen, int(flags.map_topk), vectors_only=True)
    show(facts, flags.json)
