"""The command line. Commands import what they need when they run, so that help and completion are instant."""

import atexit
import gc
import io
import os
import re
import signal
import sys
from typing import Annotated, NoReturn

import typer

import pathemb
from pathemb.cli import classify, demo, graphs, ranking, results, training
from pathemb.errors import PathembError, without_passwords

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"max_content_width": 110},
)
app.command()(demo.demo)
app.command()(graphs.inspect)
app.command()(training.train)
app.command()(ranking.rank)
app.command()(classify.classify)
app.command()(ranking.similar)
app.command()(ranking.evaluate)
app.command()(results.export)
app.command()(results.report)
app.command()(graphs.convert)
_ANY_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(context_settings=_ANY_FLAGS, add_help_option=False)(training.classic)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(pathemb.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Find a graph's missing links and labels, and a vector for each node. Start with: pathemb demo"""


def main() -> None:
    """Runs a command, and turns whatever the user can put right into one line on stderr."""
    gc.set_threshold(50_000)  # At the usual 700, a tenth of the imports' time goes to searching for garbage.
    atexit.register(gc.freeze)  # The last search for garbage takes a fifth of a second, and frees nothing that matters.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Results that are redirected are UTF-8, as pathemb's files are.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        sys.exit(app(standalone_mode=False, prog_name="pathemb"))
    except PathembError as error:
        _fail(str(error))
    except typer.TyperException as error:
        if not sys.argv[1:]:
            print(error.format_message())
            return
        _fail(f"{error.format_message()} See --help.", 2)
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or the final flush fails once more.
        sys.exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        _fail("Out of memory. `pathemb inspect` says what training needs; use fewer types, relations or dimensions.")


def _fail(message: str, status: int = 1) -> NoReturn:
    message = without_passwords(message, sys.argv)
    print("Error:", re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", message), file=sys.stderr)
    sys.exit(status)
