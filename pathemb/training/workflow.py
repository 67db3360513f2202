"""The two ways to train: `train` returns a model, and `train_and_save` does all that ``pathemb train`` does."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import filelock

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.properties import names_property
from pathemb.io.adapter import Written
from pathemb.io.loading import READING_OPTIONS, load, load_like
from pathemb.io.registry import share_options
from pathemb.io.writing import Destination
from pathemb.model import Model
from pathemb.settings import MetaPath, Settings, to_toml
from pathemb.storage.files import FilePath, check_writable, replacing
from pathemb.storage.outputs import check_not_input, check_replaceable, output
from pathemb.storage.records import check_archive
from pathemb.tasks.task import task_of, with_task
from pathemb.training.classification import LabelRun
from pathemb.training.effects import check_effects
from pathemb.training.run import Run
from pathemb.training.start import Start
from pathemb.training.trainer import Progress, Reporter, uninterrupted
from pathemb.training.update import Plan, plan_update


class Stopped(KeyboardInterrupt):
    """An interrupt, after which the same job resumes from the file or folder `checkpoint`."""

    def __init__(self, checkpoint: Path) -> None:
        super().__init__()
        self.checkpoint = checkpoint


@dataclass(frozen=True)
class Saved:
    """What `train_and_save` made: the model, its file, the file with the paths that a search chose, and the write."""

    model: Model
    path: Path
    paths_file: Path | None
    written: Written | None


def train(
    graph: Any,
    *,
    predict: str | None = None,
    paths: str | MetaPath | Sequence[str | MetaPath | Mapping[str, Any]] | None = None,
    dim: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    start: Model | None = None,
    search: bool | Executor = False,
    checkpoint: FilePath | None = None,
    progress: Reporter | None = None,
    **settings: Any,
) -> Model:
    """Train a vector for each node of a graph.

    Args:
        graph: A `Graph`, or any source that `load` takes. Options of `load`, such as `text`, may be given too.
        predict: The task, as in ``Paper-Author``: given a paper, rank authors. Or a property to learn from the nodes
            that have it, as in ``Author.area``.
        paths: Meta-paths to train on, as in ``Author-Paper-Venue``.
        dim: The length of the vectors. The default is 256 with a task, and otherwise 128.
        seed: Decides every random choice. The default is 0.
        threads: How many threads to use. The default is every processor that the process may use.
        start: A model that the graph's new nodes and edges join. The graph may be whole, or only what is new.
        search: Choose meta-paths by their effect on the task; on an executor, if it is one.
        checkpoint: A file that the run is saved to as it goes, and that the same call resumes from.
        progress: A function that is called with a `Progress` after each chunk of work.
        **settings: The rarer settings, which are the fields of `Settings`.

    Example:
        >>> import pathemb
        >>> pathemb.train("demo://200", text="Paper.title", predict="Paper-Author", dim=16).dim
        16
    """
    named = {"predict": predict, "paths": paths, "dim": dim, "seed": seed, "threads": threads}
    settings |= {name: value for name, value in named.items() if value is not None}
    options = {name: settings.pop(name) for name in READING_OPTIONS if name in settings}
    graph = _read(graph, start, options, settings.get("predict"), progress)
    run = _run_for(graph, settings, start, search=search, checkpoint=checkpoint)
    model = run.complete(progress)
    run.checkpoint.remove()
    return model


def train_and_save(
    source: Any,
    path: FilePath | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    start: FilePath | None = None,
    search: bool | Executor = False,
    scheduler: Any = None,
    write: Any = None,
    overwrite: bool = False,
    progress: Reporter | None = None,
) -> Saved:
    """Read a source, train, save the model and write its vectors. All that can be checked is checked before training.

    The run is saved beside the model's file as it goes, so the same call resumes after an interrupt or a kill.

    Args:
        source: Anything that `load` takes.
        path: The model's file. The default is a new one, named after the source.
        settings: The settings of `train`, such as ``{"predict": "Paper-Author"}``.
        options: Options of `load`, and of the adapters of the source and of `write`.
        start: The file of a model that the source's new nodes and edges join.
        search: Choose meta-paths by the task, and save the choice beside the model.
        scheduler: The address of a Dask scheduler, or a client of one. Its cluster trains the table in partitions;
            with `search`, it runs the trials instead.
        write: A destination for the vectors.
        overwrite: Replace files, properties and indexes that pathemb did not write.
        progress: A function that is called with a `Progress` after each chunk of work.

    Example:
        >>> import pathemb
        >>> pathemb.train_and_save("demo://100", settings={"dim": 8}, write="vectors.csv").path.name
        'demo.pathemb'
    """
    settings = settings or {}
    Settings(**settings)
    report = progress or (lambda _: None)
    reading, destination = _share_out(options or {}, source, write, overwrite=overwrite)
    if scheduler and start and not search:
        raise PathembError("A cluster cannot update a model. Leave out either --start or --scheduler.")
    with _claimed(path, source) as path, _connected(scheduler) as client:
        paths_file = path.with_name(f"{path.name}.paths.toml") if search else None
        _check_files(source, path, paths_file, destination, overwrite=overwrite)
        report(Progress("Reading the graph", 0, 0))
        earlier = Model.load(start) if start else None
        checkpoint = path.with_name(f"{path.name}.checkpoint")
        graph = _read(source, earlier, reading, settings.get("predict"), report)
        report(Progress("Preparing (the first run also compiles)", 0, 0))
        is_partitioned = client and not search
        if is_partitioned:
            run = _partitioned_run(graph, settings, client, path, overwrite=overwrite)
            checkpoint = run.checkpoint.path
        else:
            search = client.get_executor() if client else search
            run = _run_for(graph, settings, earlier, search=search, checkpoint=checkpoint, overwrite=overwrite)
        if reading.get("time") and not (run.task or reading.get("before")):
            raise PathembError("--time has no effect on this job: it applies only with --predict or --before.")
        if destination:
            destination.check_vectors(with_task(run.graph, run.task), run.settings.dim)
        try:
            model = run.complete(report)
        except KeyboardInterrupt as interrupt:
            raise Stopped(checkpoint) if checkpoint.exists() else interrupt from None
        if not is_partitioned:  # A table in partitions is whole only in its file, so that run has saved it.
            with uninterrupted():
                model.save(path, overwrite=overwrite)
                run.checkpoint.remove()
    if paths_file:
        with output(paths_file, "settings", overwrite=overwrite), replacing(paths_file) as temporary:
            temporary.write_text(to_toml(model.settings.model_dump(include={"paths"})), encoding="utf-8")
    if not destination:
        return Saved(model, path, paths_file, None)
    report(Progress("Writing the vectors", 0, 0))
    try:
        return Saved(model, path, paths_file, destination.write_vectors(model))
    except PathembError as error:
        raise PathembError(f"{error} The model is safe in {path}: `pathemb export` writes its vectors.") from error


def _read(
    source: Any, start: Model | None, options: Mapping[str, Any], predict: str | None, report: Reporter | None
) -> Graph:
    def on_encoding(done: int, total: int) -> None:
        if report:
            report(Progress("Encoding text", done, total))

    if start:
        return load_like(start.graph, source, progress=on_encoding, **options)
    if isinstance(source, Graph) and not options:
        return source
    if names_property(predict):
        options = {**options, "label": predict}
    return load(source, progress=on_encoding, **options)


def _run_for(
    graph: Graph,
    settings: Mapping[str, Any],
    start: Model | None,
    *,
    search: bool | Executor,
    checkpoint: FilePath | None,
    overwrite: bool = False,
) -> Run | LabelRun:
    if names_property(settings.get("predict")) or (start and start.labels):
        return LabelRun(graph, Settings(**settings), updates=bool(start), searches=bool(search))
    plan = plan_update(start, graph, settings) if start else Plan(graph, Settings(**settings), Start())
    run = Run(plan.graph, plan.settings, start=plan.start, search=search, checkpoint=checkpoint, overwrite=overwrite)
    check_effects(run.graph, run.task, run.settings, settings, searches=bool(search))
    return run


def _connected(scheduler: Any) -> AbstractContextManager[Any]:
    """A Dask client, or None. Dask is slow to import, and need not be installed."""
    if not scheduler:
        return nullcontext()
    if not find_spec("distributed"):
        raise PathembError("--scheduler needs Dask. Install pathemb with its extra called dask.")
    from pathemb.training.partitioned.cluster import connect

    return connect(scheduler)


def _partitioned_run(graph: Graph, settings: Mapping[str, Any], client: Any, path: Path, *, overwrite: bool) -> Any:
    from pathemb.training.partitioned.run import PartitionedRun
    from pathemb.training.partitioned.task_run import TaskRun

    if names_property(settings.get("predict")):
        raise PathembError("A cluster cannot learn a property. Leave out --scheduler.")
    kind = TaskRun if settings.get("predict") or task_of(graph) else PartitionedRun
    run = kind(graph, Settings(**settings), client, path, overwrite=overwrite)
    check_effects(run.graph, run.task, run.settings, settings, searches=False)
    return run


def _share_out(
    options: Mapping[str, Any], source: Any, write: Any, *, overwrite: bool
) -> tuple[dict[str, Any], Destination | None]:
    """The options for reading the source, and the destination with its own."""
    reading = {name: value for name, value in options.items() if name in READING_OPTIONS}
    rest = {name: value for name, value in options.items() if name not in READING_OPTIONS}
    if write is None:
        return reading | rest, None
    if isinstance(source, Graph):
        return reading, Destination(write, rest, overwrite=overwrite)
    for_source, for_destination = share_options(rest, source, write)
    return reading | for_source, Destination(write, for_destination, overwrite=overwrite)


def _check_files(
    source: Any, path: Path, paths_file: Path | None, destination: Destination | None, *, overwrite: bool
) -> None:
    check_not_input(path, [source])
    check_archive(path, "model", overwrite=overwrite)
    if paths_file:
        check_replaceable(paths_file, "settings", overwrite=overwrite)
    if destination and destination.is_replaced_by_vectors:
        check_not_input(destination.place, [source])
    if destination and destination.is_file and Path(destination.place).resolve() == path.resolve():
        raise PathembError(f"The vectors would replace the model in {path}. Name two files.")


@contextmanager
def _claimed(path: FilePath | None, source: Any) -> Iterator[Path]:
    """The model's file, which no other run may use meanwhile. A lock ends with its process, however that ends."""
    with ExitStack() as stack:
        for candidate in _new_names(source) if path is None else [Path(path)]:
            check_writable(candidate)
            lock_file = candidate.with_name(f".{candidate.name}.lock")
            with suppress(filelock.Timeout):
                if not candidate.exists() or candidate.is_file():  # A device needs no lock.
                    stack.enter_context(filelock.FileLock(lock_file, blocking=False))
                    stack.callback(_remove, lock_file)
                if path is not None or not candidate.exists():
                    break
        else:
            raise PathembError(f"Another run is training {path}. Wait for it, or name another file.")
        yield candidate


def _remove(lock_file: Path) -> None:
    with suppress(OSError):
        lock_file.unlink()


def _new_names(source: Any) -> Iterator[Path]:
    first = source[0] if isinstance(source, list | tuple) and source else source
    name = os.fspath(first) if isinstance(first, str | os.PathLike) else "model"
    name = name.partition("://")[0] if "://" in name else Path(re.sub(r"(?<=..):[^/\\]*=.*", "", name)).resolve().name
    stem = name.partition(".")[0] or "model"
    paths = (Path(f"{stem}-{number}.pathemb" if number > 1 else f"{stem}.pathemb") for number in count(1))
    return (path for path in paths if not path.exists())
