"""The ops of the protocol, for a database and for a pipeline alike."""
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from .exchange import Op, Use
from .session import target_of

R = TypeVar("R")  # how a result is given: as it is, as an awaitable, or as a Reply


def _joined(slots: Mapping[str, Any] | None, more_slots: dict[str, Any]) -> dict[str, Any]:
    slots = {} if slots is None else slots
    if not isinstance(slots, Mapping):
        raise TypeError(f"`slots` must be a dict, not {slots!r}; a slot of that name goes inside the dict")
    if twice := more_slots.keys() & slots.keys():
        raise TypeError(f"the slot {min(twice)!r} was given twice")
    return {**slots, **more_slots}


class Operations(Generic[R]):
    """A target is a proxy, None for the root, the name of a slot of the root, or a list of steps."""

    def _perform(self, op: Op, use: Use, key: str | None = None) -> R:
        raise NotImplementedError

    def get(self, target: Any, step: Any) -> R:
        """A slot, a map's key or a list's index. A List or a Map comes as a proxy."""
        return self._perform(["get", target_of(target), step], Use.LIVE)

    def copy(self, target: Any, step: Any) -> R:
        """Like `get`, but a List or a Map comes whole, as a read-only copy."""
        return self._perform(["get", target_of(target), step], Use.COPY)

    def set(self, target: Any, step: Any, value: Any) -> R:
        return self._perform(["set", target_of(target), step, value], Use.EFFECT)

    def remove(self, target: Any, step: Any) -> R:
        return self._perform(["remove", target_of(target), step], Use.EFFECT)

    def new(self, /, proto: Any = None, slots: Mapping[str, Any] | None = None, **more_slots: Any) -> R:
        """A clone of `proto`, or an instance if that is a class."""
        return self._perform(["new", target_of(proto), _joined(slots, more_slots)], Use.LIVE)

    def upsert(self, cls: Any, /, slots: Mapping[str, Any] | None = None, **more_slots: Any) -> R:
        """Writes the instance of the class that has these values in a unique index, or makes one, and gives it."""
        return self._perform(["upsert", target_of(cls), _joined(slots, more_slots)], Use.LIVE)

    def send(self, target: Any, name: str, *args: Any, key: str | None = None, readonly: bool = False) -> R:
        """Calls a stored method. With a `key` of your own it runs once even if this process sends it again.

        A `readonly` call may not write, so it needs no key, costs no sync of the disk, and can go to a follower.
        """
        return self._perform(["send", target_of(target), name, args], Use.READ if readonly else Use.COPY, key)

    def eval(self, source: str, /, **variables: Any) -> R:
        """Runs Io source with these variables as its locals."""
        return self._perform(["eval", source, variables], Use.COPY)

    def exec(self, source: str, label: str | None = None) -> R:
        """Runs Io source as a file in the root, so that what it defines is stored."""
        return self._perform(["exec", source, label], Use.COPY)

    def deploy(self, path: str | os.PathLike[str], *, force: bool = False) -> R:
        """Runs an Io file as `slotdb exec` does. Unless it is forced, a file that would lose data is refused."""
        source = Path(path).read_bytes().decode("utf-8-sig")
        return self._perform(["exec", source, os.fspath(path), {"deploy": True, "force": force}], Use.COPY)

    def inspect(self, target: Any, *, after: Any = None, limit: int | None = None) -> R:
        """An object's id, type, protos and slots."""
        options = {name: value for name, value in (("after", after), ("limit", limit)) if value is not None}
        return self._perform(["inspect", target_of(target), options], Use.LIVE)
