"""Graphs that are stepped and run on arrays."""

import ctypes as c
from collections.abc import Mapping, Sequence
from typing import Literal

from . import _library as library
from ._calls import Resource, call, open_handle
from ._options import AnyPath, Flag, Value, encode, encode_flags
from ._tensors import AnyArray, Arrays, Loan, take_arrays


class Graph(Resource):
    """A compiled graph with its weights. A ragged axis is padded, and its lengths are an input named after it."""

    def step(self, /, **inputs: AnyArray) -> float:
        """Makes one update on a batch, and gives its loss. A step that fails changes nothing."""
        loan, loss = Loan(inputs), c.c_double()
        call(library.step, self._handle, loan.tensors, loan.count, loss)
        return loss.value

    def run(self, /, **inputs: AnyArray) -> Arrays:
        """The outputs for a batch, without dropout, and padded with zeros."""
        loan = Loan(inputs)
        return take_arrays(call(library.run, self._handle, loan.tensors, loan.count))

    def get_weights(self) -> Arrays:
        """Copies of the parameters, and of the states that inference reads."""
        return take_arrays(call(library.get_weights, self._handle))

    def set_weights(self, weights: Mapping[str, AnyArray]) -> None:
        """Replaces all that are given, or none."""
        loan = Loan(weights)
        call(library.set_weights, self._handle, loan.tensors, loan.count)


def compile(
    graph: AnyPath,
    /,
    *,
    seed: int | None = None,
    threads: int | None = None,
    target: Literal["cpu", "cuda"] | None = None,
    precision: str | None = None,
    program: Literal["infer", "train"] | None = None,
    freeze: str | Sequence[str] | None = None,
    total_steps: int | None = None,
    define: Mapping[str, Value] | None = None,
    **options: Value,
) -> Graph:
    """Compiles a script, a shipped graph or a model folder.

    `options` are the graph's own, and `define` takes those whose names are parameters here. `total_steps` is the
    length of the run, which a graph needs if its learning rate has a schedule.
    """
    flags: dict[str, Flag] = {
        "seed": seed,
        "threads": threads,
        "target": target,
        "precision": precision,
        "program": program,
        "freeze": freeze,
        "steps": total_steps,
        "define": dict(define or {}, **options),
    }
    return Graph(open_handle(library.compile, library.close_graph, encode(graph), encode_flags(flags)))
