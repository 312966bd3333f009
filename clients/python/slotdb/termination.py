"""Has the running workers finish their jobs on SIGTERM, unless the program handles that signal itself."""
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

_stops: set[Callable[[], None]] = set()
_on_main_thread: set[Callable[[], None]] = set()  # only that thread may set a signal's handler
_was_signalled = False


def _on_sigterm(*_: object) -> None:
    global _was_signalled
    _was_signalled = True
    _restore_default()  # so a second SIGTERM ends the process at once
    for stop in list(_stops):
        stop()


def _restore_default() -> None:
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _forget_parents_workers() -> None:
    _stops.clear()
    _on_main_thread.clear()
    _restore_default()


os.register_at_fork(after_in_child=_forget_parents_workers)


@contextlib.contextmanager
def on_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    if _was_signalled:
        raise SystemExit(0)  # or a program that calls work() in a loop would never end
    is_main = threading.current_thread() is threading.main_thread()
    _stops.add(stop)
    if is_main:
        _on_main_thread.add(stop)
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _on_sigterm)
    try:
        yield
    finally:
        _stops.discard(stop)
        _on_main_thread.discard(stop)
        if is_main and not _on_main_thread:
            _restore_default()
