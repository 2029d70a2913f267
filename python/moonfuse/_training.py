"""Training on a corpus."""

import ctypes as c
from collections.abc import Callable
from dataclasses import dataclass

from . import _library as library
from ._calls import Listener, call, log, take_text
from ._options import AnyPath, Flag, encode, encode_flags


@dataclass(frozen=True)
class Epoch:
    """The scores are on the development data. A figure that could not be measured is NaN."""

    number: int  # the first is 1
    total: int
    loss: float
    dev_loss: float
    score: float
    is_best: bool
    seconds: float
    metrics: dict[str, float]  # the graph's own


def _epoch_of(done: library.Progress) -> Epoch:
    metrics = {done.metric_names[at].decode(): done.metric_values[at] for at in range(done.metric_count)}
    return Epoch(done.epoch, done.epochs, done.loss, done.dev_loss, done.score, done.is_best, done.seconds, metrics)


def train(
    graph: AnyPath,
    corpus: AnyPath,
    out: AnyPath,
    /,
    *,
    on_epoch: Callable[[Epoch], object] | None = None,
    **flags: Flag,
) -> list[Epoch]:
    """Trains a graph, writes a model folder at `out`, and gives the epochs that it ran.

    `flags` are those of `moonfuse train`, such as epochs=5 or dev_ids=PATH. The graph's own options go in
    define={...}. Ctrl-C, or an exception from `on_epoch`, saves a checkpoint from which resume=True goes on.
    """
    epochs: list[Epoch] = []
    raised: list[BaseException] = []

    def on_progress(progress: library.Progress) -> None:
        if progress.event != library.EPOCH_DONE or raised:
            return
        try:
            epochs.append(_epoch_of(progress))
            log.info("%s", epochs[-1])
            if on_epoch:
                on_epoch(epochs[-1])
        except BaseException as exception:  # which cannot pass through C
            raised.append(exception)
            listener.stop.set()

    listener, summary = Listener(on_progress), c.c_void_p()
    arguments = (encode(graph), encode(corpus), encode(out), encode_flags(flags), listener.callbacks, summary)
    try:
        listener.run_interruptibly(lambda: call(library.train, *arguments))
        log.info("%s", take_text(summary.value or 0))
    finally:
        if raised:
            raise raised[0]
    return epochs
