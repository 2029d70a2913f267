"""Keyword arguments and paths, as the library takes them."""

import ctypes as c
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ._errors import ArgumentError

AnyPath = str | os.PathLike[str]
Value = bool | float | AnyPath
Flag = Value | Sequence[str] | Mapping[str, Value] | None


def encode(text: AnyPath) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a NUL")
    return encoded


def _spell(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Real | str | os.PathLike):
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    raise ArgumentError(f"{name} takes a number, a string, a path, True or False, and not {value!r}")


def _spell_flag(name: str, value: Flag) -> Iterator[str]:
    flag = name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        yield from (f"{flag}={key}={_spell(key, each)}" for key, each in value.items())
    elif isinstance(value, list | tuple):
        yield from (f"{flag}={_spell(name, each)}" for each in value)
    elif value is not None and value is not False:
        yield f"{flag}={_spell(name, value)}"


def encode_flags(flags: Mapping[str, Flag]) -> "c.Array[c.c_char_p]":
    """A list that ends with NULL. A list or a mapping repeats its flag, and None or False leaves it out."""
    options = [encode(option) for name, value in flags.items() for option in _spell_flag(name, value)]
    return (c.c_char_p * (len(options) + 1))(*options)
