"""moonfuse.h, as ctypes declares it. ctypes releases the GIL for the length of every call."""

import ctypes as c
import os
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "lib"  # the package is an installation's prefix

MAX_RANK = 8
FLOAT32, INT32 = 0, 1  # of moonfuse_type
BAD_ARGUMENT = 2  # of moonfuse_status
EPOCH_DONE = 2  # of moonfuse_event


class Failure(c.Structure):
    _fields_ = [("status", c.c_int), ("message", c.c_char * 4096)]


class Progress(c.Structure):
    _fields_ = [
        ("event", c.c_int),
        ("done", c.c_int64),
        ("total", c.c_int64),
        ("file", c.c_char_p),
        ("epoch", c.c_int64),
        ("epochs", c.c_int64),
        ("loss", c.c_double),
        ("seconds_left", c.c_double),
        ("may_end_early", c.c_bool),
        ("is_best", c.c_bool),
        ("score", c.c_double),
        ("seconds", c.c_double),
        ("dev_loss", c.c_double),
        ("replayed", c.c_double),
        ("metric_count", c.c_int),
        ("metric_names", c.POINTER(c.c_char_p)),
        ("metric_values", c.POINTER(c.c_double)),
    ]


OnNote = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)
OnProgress = c.CFUNCTYPE(None, c.c_void_p, c.POINTER(Progress))
ShouldStop = c.CFUNCTYPE(c.c_bool, c.c_void_p)


class Callbacks(c.Structure):
    _fields_ = [
        ("context", c.c_void_p),
        ("note", OnNote),
        ("progress", OnProgress),
        ("should_stop", ShouldStop),
        ("deadline", c.c_void_p),
    ]


class Tensor(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("type", c.c_int),
        ("rank", c.c_int),
        ("shape", c.c_int64 * MAX_RANK),
        ("data", c.c_void_p),
    ]


def _open_library() -> c.CDLL:
    for path in FOLDER.glob("libmoonfuse.so.*"):
        return c.CDLL(os.fspath(path))
    raise ImportError(f"there is no libmoonfuse in {FOLDER}: install the package with pip, and not in editable mode")


_library = _open_library()


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    return c.CFUNCTYPE(result, *parameters)((f"moonfuse_{name}", _library))


_text, _pointer, _options = c.c_char_p, c.c_void_p, c.POINTER(c.c_char_p)
_callbacks, _tensors, _failure = c.POINTER(Callbacks), c.POINTER(Tensor), c.POINTER(Failure)

count_tensors = _declare("count_tensors", c.c_int, _pointer)
list_tensors = _declare("list_tensors", _tensors, _pointer)
free_tensors = _declare("free_tensors", None, _pointer)

compile = _declare("compile", _pointer, _text, _options, _callbacks, _failure)
close_graph = _declare("close_graph", None, _pointer)
step = _declare("step", c.c_bool, _pointer, _tensors, c.c_int, c.POINTER(c.c_double), _failure)
run = _declare("run", _pointer, _pointer, _tensors, c.c_int, _failure)
get_weights = _declare("get_weights", _pointer, _pointer, _failure)
set_weights = _declare("set_weights", c.c_bool, _pointer, _tensors, c.c_int, _failure)

train = _declare("train", c.c_bool, _text, _text, _text, _options, _callbacks, c.POINTER(_pointer), _failure)

open = _declare("open", _pointer, _text, _options, _callbacks, _failure)
close_model = _declare("close_model", None, _pointer)
predict = _declare("predict", _pointer, _pointer, _text, _options, _failure)
score = _declare("score", _pointer, _pointer, _text, _options, _pointer, _failure)

free = _declare("free", None, _pointer)

VERSION: str = _declare("version", _text)().decode()
HOME = Path(os.fsdecode(_declare("home", _text)()))
