"""What threads and tasks wait for."""
from collections.abc import Callable

Listener = Callable[["Event"], object]


class Event:
    """A flag that tells its listeners when it is set. It does no waiting itself: see Driver.wait."""

    is_set = False
    _listeners: tuple[Listener, ...] = ()

    def set(self) -> None:
        self.is_set = True
        for listener in self._listeners:
            listener(self)

    def listen(self, listener: Listener) -> None:
        self._listeners += (listener,)

    def unlisten(self, listener: Listener) -> None:
        self._listeners = tuple(other for other in self._listeners if other != listener)
