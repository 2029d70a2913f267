"""What a call from Python costs. The graph is so small that its own time is nothing. Install the package first."""

import timeit
from collections.abc import Callable

import numpy as np

import moonfuse

CALLS, ROUNDS = 2000, 7


def report(name: str, call: Callable[[], object]) -> None:
    seconds = float(np.median(timeit.repeat(call, number=CALLS, repeat=ROUNDS))) / CALLS
    print(f"| {name} | {seconds * 1e3:.3f} |")


graph = moonfuse.compile("mlp", inputs=2, hidden=2, classes=2, threads=1)
wide_x, wide_label = np.ones((4, 2)), np.zeros(4, np.int64)
x, label = wide_x.astype(np.float32), wide_label.astype(np.int32)

print("| Call | ms |\n| --- | --- |")
report("`step`", lambda: graph.step(x=x, label=label))
report("`step`, with 64-bit arrays", lambda: graph.step(x=wide_x, label=wide_label))
report("`run`", lambda: graph.run(x=x))
