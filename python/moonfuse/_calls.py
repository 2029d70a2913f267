"""What surrounds a call of the library: its errors, its callbacks, Ctrl-C, and the life of a handle."""

import ctypes as c
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self, TypeVar

from . import _library as library
from ._errors import ArgumentError, Error

Result = TypeVar("Result")

log = logging.getLogger("moonfuse")


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """For a function whose last parameter is its error."""
    failure = library.Failure()
    result = function(*arguments, failure)
    if not result:
        kind = ArgumentError if failure.status == library.BAD_ARGUMENT else Error
        raise kind(failure.message.decode(errors="replace"))
    return result


def take_text(pointer: int) -> str:
    try:
        return c.string_at(pointer).decode(errors="replace")
    finally:
        library.free(pointer)


class Listener:
    """The callbacks of a call or a handle, which it must outlive."""

    def __init__(self, on_progress: Callable[[library.Progress], None] = lambda _: None) -> None:
        self.stop = stop = threading.Event()
        self.callbacks = library.Callbacks(
            note=library.OnNote(lambda _, text: log.warning("%s", text.decode(errors="replace"))),
            progress=library.OnProgress(lambda _, progress: on_progress(progress.contents)),
            should_stop=library.ShouldStop(lambda _: stop.is_set()),
        )

    def run_interruptibly(self, work: Callable[[], Result]) -> Result:
        """Python raises KeyboardInterrupt on the main thread alone, and loses it if that is in a callback. So the
        main thread only waits, and then asks the work to stop."""
        if threading.current_thread() is not threading.main_thread():
            return work()
        outcome: Future[Result] = Future()
        worker = threading.Thread(target=_fulfil, args=(outcome, work), name="moonfuse", daemon=True)
        worker.start()
        try:
            outcome.exception()  # waits
        except BaseException:
            self.stop.set()
            outcome.add_done_callback(lambda _: self.stop.clear())
            worker.join()  # a second interruption leaves it to stop by itself
            raise
        return outcome.result()


def _fulfil(outcome: Future[Result], work: Callable[[], Result]) -> None:
    try:
        outcome.set_result(work())
    except BaseException as raised:
        outcome.set_exception(raised)


class Handle:
    """A graph or a model of the library's. Each call holds a reference, so it is never closed while in use."""

    def __init__(self, pointer: int, close: Callable[[int], None], listener: Listener) -> None:
        self._as_parameter_, self._close, self.listener = c.c_void_p(pointer), close, listener

    def __del__(self) -> None:
        self._close(self._as_parameter_.value or 0)


def open_handle(open_: Callable[..., Any], close: Callable[[int], None], name: bytes, options: object) -> Handle:
    listener = Listener()
    return listener.run_interruptibly(lambda: Handle(call(open_, name, options, listener.callbacks), close, listener))


class Resource:
    """The owner of a handle, which is freed when the owner is closed or dropped."""

    def __init__(self, handle: Handle) -> None:
        self._owned: Handle | None = handle

    @property
    def _handle(self) -> Handle:
        handle = self._owned
        if handle is None:
            raise ArgumentError(f"the {type(self).__name__.lower()} is closed")
        return handle

    def close(self) -> None:
        """Frees the weights, once any call in progress has ended."""
        self._owned = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled: open another, or inherit it by fork")
