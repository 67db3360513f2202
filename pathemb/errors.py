"""The one error that users see, and the wording that its messages share."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice

# A URL that was taken for a path has lost one of its slashes.
_URL_PASSWORD = re.compile(r"(?P<start>[a-zA-Z]{2}[\w+]*:[/\\]{1,2}[^/\\:@\s]*:)(?P<secret>.+)@")
_SECRET_OPTION = re.compile(
    r"(?:auth=(?:[^:,]*[:,]\W?\W?)?|(?:pass\w*|pwd|secret|token)=)(?P<secret>.+?)[\"'\])]*$", re.IGNORECASE
)


class PathembError(Exception):
    """Something that the user can put right. The message names the place, the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def without_passwords(text: str, arguments: Iterable[str] = ()) -> str:
    """The text with stars for the password of any URL in it, and for any secret among a command's `arguments`."""
    for argument in arguments:
        if found := _URL_PASSWORD.search(argument) or _SECRET_OPTION.search(argument):
            for spelling in {found["secret"], repr(found["secret"])[1:-1], re.sub("/+", "/", found["secret"])}:
                text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_]|://)", "***", text)
    return _URL_PASSWORD.sub(r"\g<start>***@", text)


def is_secret(option: str) -> bool:
    """Whether a text such as ``auth=user:password`` holds a secret."""
    return bool(_SECRET_OPTION.match(option))


def examples(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def unknown(what: str, name: object, choices: Iterable[object]) -> PathembError:
    """The error for a name that is not among the choices, with the nearest one as a suggestion."""
    names = [str(choice) for choice in choices]
    by_lower = {choice.lower(): choice for choice in names}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    return PathembError(f"There is no {what} {name!r}.{hint} Choices: {examples(names, 12) or 'none'}.")


def choose(what: str, name: str, choices: Collection[str]) -> str:
    """The choice that `name` means, which may be in another letter case."""
    matches = [name] if name in choices else list({choice for choice in choices if choice.lower() == name.lower()})
    if len(matches) != 1:
        raise unknown(what, name, choices)
    return matches[0]


def checked_count(k: int) -> int:
    """A number of results, or an error if it is below one."""
    if k < 1:
        raise PathembError(f"k is {k}. Ask for at least one result.")
    return k
