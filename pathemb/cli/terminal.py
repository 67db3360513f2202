"""Results on stdout and progress on stderr: styled in a terminal, plain and quiet when piped."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich import progress as bars
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from pathemb.report.sections import Section, sections

if TYPE_CHECKING:
    from pathemb.io.adapter import Written
    from pathemb.training.trainer import Progress, Reporter

_LIVE_LOSSES = 8


def literal(text: str, style: str = "") -> Text:
    """Users' text is never markup, and never a terminal's control sequence."""
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", "\ufffd", text), style)


def print_sections(shown: Iterable[Section], console: Console | None = None) -> None:
    console = console or Console(width=None if sys.stdout.isatty() else 240)
    for section in shown:
        table = Table(box=box.SIMPLE_HEAD if console.is_terminal else None, show_edge=False, pad_edge=False)
        for number, column in enumerate(section.columns):
            table.add_column(literal(column), justify="right" if number in section.figures else "left", overflow="fold")
        for row in section.rows:
            table.add_row(*(literal(cell, "green" if cell.endswith(" *") else "") for cell in row))
        console.print(literal(section.title, "bold cyan"), table)
        console.print(literal(section.note, "dim"), end="\n\n" if section.note else "\n")


def show(facts: Mapping[str, Any], as_json: bool, shown: Iterable[Section] | None = None) -> None:
    """Prints facts as JSON or as a report. Under `messages` they may have plain lines, and under `queries` Cypher."""
    if as_json:
        print(json.dumps(facts, indent=2, default=str, ensure_ascii=False))
        return
    print_sections(sections(facts) if shown is None else shown)
    for line in facts.get("messages", ()):
        print(literal(line).plain)
    for title, query in facts.get("queries", {}).items():
        print(f"\n// {literal(title).plain}", *(literal(line).plain for line in query.split("\n")), sep="\n")


def of_written(written: "Written", *earlier: str) -> dict[str, Any]:
    return {"messages": [*earlier, *written.lines], "queries": dict(written.queries)}


@contextmanager
def working(text: str) -> Iterator[None]:
    """Shows a spinner in a terminal while the block runs."""
    with Console(stderr=True, quiet=not sys.stderr.isatty()).status(literal(text)):
        yield


class _Dashboard(bars.Progress):
    losses: Mapping[str, float] = {}

    def get_renderable(self) -> RenderableType:
        shown = list(self.losses.items())[:_LIVE_LOSSES]
        return Group(*self.get_renderables(), *(literal(f"  loss {loss:7.3f}  {name}", "dim") for name, loss in shown))


@contextmanager
def live_progress() -> Iterator["Reporter"]:
    """Yields what shows progress in a terminal, and nothing anywhere else."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    columns = "{task.description}", bars.BarColumn(), "{task.fields[rate]}", bars.TimeRemainingColumn(), "left"
    stages: dict[str, bars.TaskID] = {}
    with _Dashboard(*columns, console=Console(stderr=True), transient=True) as board:

        def report(progress: "Progress") -> None:
            if progress.stage not in stages:
                for earlier in stages.values():
                    board.update(earlier, visible=False)
                stages[progress.stage] = board.add_task(progress.stage, rate="")
            rate = f"{progress.samples_per_second:,.0f} samples/s" if progress.samples_per_second else ""
            board.update(stages[progress.stage], completed=progress.done, total=progress.total or None, rate=rate)
            board.losses = progress.losses

        stages["start"] = board.add_task("Preparing (the first run also compiles)", total=None, rate="")
        yield report
