"""Trained models that answer text."""

import datetime
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _library as library
from ._calls import Resource, call, open_handle, take_text
from ._errors import ArgumentError, EntryError
from ._options import AnyPath, Flag, encode, encode_flags

Entry = str | Mapping[str, Any]


def _to_json(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


def _line_of(number: int, entry: object) -> bytes:
    """A text goes inside an object, so that it is one entry whatever it holds."""
    try:
        if not isinstance(entry, str | Mapping):
            raise TypeError(f"it is {entry!r:.60}, and must be a string or a dict")
        fields = {"text": entry} if isinstance(entry, str) else entry
        return json.dumps(fields, ensure_ascii=False, default=_to_json).encode() + b"\n"
    except (TypeError, ValueError, RecursionError) as refusal:
        raise ArgumentError(f"entry {number}: {refusal}") from None


def _check_answers(answers: list[dict[str, Any]]) -> None:
    faults = [answer["error"] for answer in answers if answer.keys() == {"error"}]
    if faults:
        error = EntryError(faults[0] + (f" (and {len(faults) - 1} more cannot be read)" if faults[1:] else ""))
        error.answers = answers
        raise error


class Model(Resource):
    """A model folder, open for answers."""

    def predict(self, entries: Iterable[Entry]) -> list[dict[str, Any]]:
        """An answer for each text, or for each dict in a form of docs/forms.md. Messages number them from 1."""
        if isinstance(entries, str | bytes | Mapping) or hasattr(entries, "columns"):
            raise ArgumentError(f"predict takes a list of strings or dicts, and not one {type(entries).__name__}")
        handle = self._handle
        text = b"".join(_line_of(number, entry) for number, entry in enumerate(entries, 1))
        lines = handle.listener.run_interruptibly(lambda: take_text(call(library.predict, handle, text, None)))
        answers = [json.loads(line) for line in lines.split("\n")[:-1]]  # splitlines would also split a text
        _check_answers(answers)
        return answers

    def score(self, path: AnyPath, *, report: AnyPath | None = None) -> dict[str, Any]:
        """The scores on a labelled file, as `moonfuse eval --json` gives them. `report` is a page to write."""
        handle, arguments = self._handle, (encode(path), encode_flags({"report": report}), None)
        scores = handle.listener.run_interruptibly(lambda: take_text(call(library.score, handle, *arguments)))
        return dict(json.loads(scores))


def load(folder: AnyPath, /, **flags: Flag) -> Model:
    """Opens a model folder. `flags` are those of `moonfuse predict`, such as threads=1 or threshold=0.8."""
    return Model(open_handle(library.open, library.close_model, encode(folder), encode_flags(flags)))
