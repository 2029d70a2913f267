"""What the package raises."""

from typing import Any


class Error(RuntimeError):
    """A failure because of a file, a script, the data or the machine."""


class ArgumentError(Error, ValueError):
    """An unknown option or a bad value, or an array of the wrong name, type or shape."""


class EntryError(ArgumentError):
    """Some entries could not be read. `answers` has the others' answers, and {"error": message} in their places."""

    answers: list[dict[str, Any]]
