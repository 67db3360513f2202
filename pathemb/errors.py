"""The one error that users see, and the wording that its messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class PathembError(Exception):
    """Something that the user can put right. The message names the place, the cause and the remedy."""


def examples(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def unknown(kind: str, name: object, choices: Iterable[object]) -> PathembError:
    """The error for a name that is not among the choices, with the nearest one as a suggestion."""
    names = [str(choice) for choice in choices]
    by_lower = {choice.lower(): choice for choice in names}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return PathembError(f"There is no {kind} {name!r}.{hint} Choices: {examples(names, 12) or 'none'}.")


def choose(kind: str, name: str, choices: Collection[str]) -> str:
    """The choice that `name` means, which may be in another letter case."""
    matches = [name] if name in choices else list({choice for choice in choices if choice.lower() == name.lower()})
    if len(matches) != 1:
        raise unknown(kind, name, choices)
    return matches[0]


def checked_count(k: int) -> int:
    if k < 1:
        raise PathembError(f"k is {k}. Ask for at least one result.")
    return k
