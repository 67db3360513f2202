"""The command line. Commands import what they need when they run, so that help and completion are instant."""

import os
import re
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

import typer

from pathemb.cli import graphs, ranking, results, training
from pathemb.errors import PathembError

app = typer.Typer(
    help="Embed heterogeneous graphs over meta-paths, guided by a ranking task. Start with: pathemb demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"max_content_width": 110},
)
_COMMANDS: list[Callable[..., None]] = [training.demo, graphs.inspect, training.train, ranking.rank, ranking.similar]
_COMMANDS += [ranking.evaluate, results.export, results.report, graphs.convert]
for command in _COMMANDS:
    app.command()(command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)(
    training.classic
)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
        _fail("Out of memory. Use a smaller --dim, or fewer types and relations.")


def _fail(message: str, status: int = 1) -> NoReturn:
    message = re.sub(r"(://[^/:@\s]*):\S*@", r"\1:***@", message)
    print("Error:", re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", message), file=sys.stderr)
    sys.exit(status)
