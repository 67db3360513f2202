"""Finding the adapter for a source or destination, through the entry points that packages declare."""

import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pathemb.errors import PathembError, unknown
from pathemb.io.adapter import Adapter

GROUP = "pathemb.adapters"


def open_adapter(place: object, options: Mapping[str, Any]) -> Adapter:
    """The adapter for a place, with its options."""
    (accepted,) = share_options(options, place)
    return find_adapter(place)(**accepted)


def share_options(options: Mapping[str, Any], *places: object) -> list[dict[str, Any]]:
    """For each place, the options that its adapter takes. One that none takes is an error."""
    accepted = [option_names(place) for place in places]
    choices = sorted({name for names in accepted for name in names})
    for name in options:
        if name not in choices:
            raise unknown("option for this source or destination called", name, choices)
    return [{name: value for name, value in options.items() if name in names} for names in accepted]


def option_names(place: object) -> list[str]:
    """The options that a place's adapter takes."""
    return list(inspect.signature(find_adapter(place)).parameters)


def find_adapter(place: object) -> type[Adapter]:
    """Imports only the adapter that claims `place`, so a broken plugin spoils nothing else."""
    installed = {entry.name: entry for entry in entry_points(group=GROUP)}
    claims = list(_claims(place))
    for claim in claims:
        if claim in installed and (adapter := _imported(installed[claim])).recognizes(place):
            return adapter
    family, _, name = claims[0].partition(".")
    choices = [other.partition(".")[2] for other in installed if other.startswith(f"{family}.")]
    raise unknown("adapter for the URL scheme" if family == "url" else "adapter for objects of", name, choices)


def _imported(entry: EntryPoint) -> type[Adapter]:
    try:
        adapter: type[Adapter] = entry.load()
    except Exception as error:
        raise PathembError(f"The adapter {entry.value} failed to load: {error}. Reinstall its package.") from error
    return adapter


def _claims(place: object) -> Iterator[str]:
    """The entry-point names that could handle `place`, best first."""
    if isinstance(place, list | tuple) and place and not isinstance(place[0], list | tuple):
        if len(place) > 1 and isinstance(place[0], str | os.PathLike):
            _check_several(place)
        yield from _claims(place[0])
    elif isinstance(place, Mapping) and place:
        yield from _claims(next(iter(place.values())))
    elif not isinstance(place, str | os.PathLike):
        yield from (f"object.{base.__module__.partition('.')[0]}" for base in type(place).__mro__)
    elif scheme := re.match(r"([a-z][a-z0-9]+)[+a-z]*://", os.fspath(place).lower()):
        yield f"url.{scheme[1]}"
    else:
        # A table's columns follow its name, as in citations.csv:citing=Paper,cited=Paper.
        endings = re.findall(r"\.(\w+)(?:\.gz)?(?=:|$)", os.fspath(place).lower())
        yield from (f"file.{ending}" for ending in endings)
        yield "file"


def _check_several(places: Sequence[object]) -> None:
    """Only tables add up to one graph."""
    for name in map(str, places):
        if name.lower().endswith(".pathemb"):
            raise PathembError(
                f"{name} is one of several sources. Name it alone or, to compare models, with --against."
            )
        if "://" in name:
            raise PathembError(f"{name} is one of several sources, and only tables can be. Name it alone.")
