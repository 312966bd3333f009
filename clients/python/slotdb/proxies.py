"""Stored objects and methods as the blocking client shows them. A proxy holds no data, only an id."""
import contextlib
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, TypeVar

from .driver import run_now
from .errors import Denied, MissingKey, MissingSlot, NotFound
from .exchange import Use
from .session import Handle
from .transaction import Unborn
from .wire import Kind, Ref

T = TypeVar("T")

ABSENT: Any = object()


def iterate(source: AsyncGenerator[T, None]) -> Iterator[T]:
    async def step() -> Any:
        return await anext(source, ABSENT)

    async def close() -> None:
        await source.aclose()

    try:
        while (item := run_now(step())) is not ABSENT:
            yield item
    finally:
        run_now(close())


@contextlib.contextmanager
def _missing_as(missing: type[NotFound]) -> Iterator[None]:
    """Turns NotFound into the error that Python expects of a missing step, unless the object itself is gone."""
    try:
        yield
    except NotFound as error:
        if not error.details or error.message.startswith("there is no object "):
            raise
        raise missing(error.message, error.details) from None


class BlockingHandle(Handle):
    __slots__ = ()

    def _perform(self, use: Use, method: str, *params: Any) -> Any:
        return run_now(self._session.perform([method, self._as_target(), *params], use))

    def _get(self, step: Any, missing: type[NotFound]) -> Any:
        with _missing_as(missing):
            return self._perform(Use.LIVE, "get", step)

    def _remove(self, step: Any, missing: type[NotFound]) -> None:
        if self._session.transaction is not None:
            self._get(step, missing)  # raises if the step is missing; the removal itself runs only at the commit
        with _missing_as(missing):
            self._perform(Use.EFFECT, "remove", step)

    def _first_of(self, unborn: Unborn) -> Unborn:
        return run_now(unborn.owner.first_of(unborn))


class Method(Handle):
    """A stored method with its receiver. Keyword arguments reach it as one Map, after the others."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return run_now(self._session.perform(self._call_op(args, keywords), Use.COPY))

    def __getattr__(self, name: str) -> "Method":
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, step: Any) -> "Method":
        return Method(self._session, self._path_to(step))

    __iter__ = None

    def _require_known(self) -> None:
        if self._session.exchange.driver.link.role == "call":
            raise TypeError(f"{self!r} is only the path to a method, since the role `call` may not read")

    def __bool__(self) -> bool:
        self._require_known()
        return True

    def __eq__(self, other: object) -> bool:
        self._require_known()
        return self._is_same(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __str__(self) -> str:
        self._require_known()
        return repr(self)

    def _as_value(self) -> Any:
        raise TypeError(f"{self!r} is a method, not a value; call it")


class Proxy(BlockingHandle):
    """A stored object, whose slots are its attributes. `proxy["name"]` reaches a slot of any name."""

    __slots__ = ()

    def _read(self, name: Any, missing: type[NotFound]) -> Any:
        session = self._session
        if session.exchange.driver.link.role == "call":
            # This role reads only the slots of instances whose class has a rule. Any other name is taken for a method.
            with contextlib.suppress(Denied), _missing_as(missing):
                if not isinstance(self._as_target(), list | str | None):
                    return run_now(session.perform(["get", self._as_target(), name], Use.LIVE))
            return Method(session, self._path_to(name))
        op = ["get", self._as_target(), name]
        try:
            with _missing_as(missing):
                raw = run_now(session.raw(op, Use.LIVE))
        except Denied as error:
            return run_now(session.derive(op, error))
        if isinstance(raw, Ref) and raw.kind is Kind.METHOD:
            return Method(session, self._path_to(name))
        return session.adopt(raw)

    def __getattr__(self, name: str) -> Any:
        # Libraries probe objects for private names, and under the role `call` every name would seem to exist.
        if name.startswith("__") or (name.startswith("_") and self._session.exchange.driver.link.role == "call"):
            raise AttributeError(name)
        return self._read(name, MissingSlot)

    def __getitem__(self, name: Any) -> Any:
        return self._read(name, MissingKey)

    def __setitem__(self, name: Any, value: Any) -> None:
        self._perform(Use.EFFECT, "set", name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __delattr__(self, name: str) -> None:
        self._remove(name, MissingSlot)

    def __delitem__(self, name: Any) -> None:
        self._remove(name, MissingKey)

    def __contains__(self, name: str) -> bool:
        if not isinstance(name, str):
            raise TypeError(f"`in` tests for a slot of this object, whose name must be a str, not {name!r}")
        try:
            with _missing_as(MissingKey):
                run_now(self._session.raw(["get", self._as_target(), name], Use.LIVE))
        except MissingKey:
            return False
        return True

    __iter__ = None

    def __dir__(self) -> Iterable[str]:
        return list(self._perform(Use.COPY, "complete", ""))

    def __eq__(self, other: object) -> bool:
        return self._is_same(other)

    def __hash__(self) -> int:
        return self._hash()


class QueryProxy(Proxy):
    """A Query of the server, such as `where` or an inverse slot gives. Each of these runs it."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return not self._perform(Use.READ, "send", "isEmpty", [])

    def __len__(self) -> int:
        return int(self._perform(Use.READ, "send", "count", []))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return iter(self._perform(Use.READ, "send", "asList", []))

    def __contains__(self, row: Any) -> bool:
        return any(row == each for each in self)
