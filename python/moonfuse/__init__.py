"""Compiles Moonfuse's graphs, trains them, and answers with trained models. docs/python.md is the guide."""

from ._errors import ArgumentError, EntryError, Error
from ._graphs import Graph, compile
from ._library import HOME as home
from ._library import VERSION as __version__
from ._models import Model, load
from ._training import Epoch, train

__all__ = [
    "ArgumentError",
    "EntryError",
    "Epoch",
    "Error",
    "Graph",
    "Model",
    "__version__",
    "compile",
    "home",
    "load",
    "train",
]
