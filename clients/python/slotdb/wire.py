"""Python values to MessagePack and back."""
import enum
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, NoReturn

import msgpack

from .dates import to_datetime, to_timestamp
from .errors import BadRequest, TransactionError

Home = frozenset[object]  # a database, known by the addresses of its servers

_EXT_RESULT = 2
_EXT_DECIMAL = 6
_DECIMAL_DIGITS = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EXT_SIGNED = 7
_KEPT_PACKER_BYTES = 1 << 20
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, bytes})


class Kind(enum.IntEnum):
    """What a reference leads to, by its extension type."""

    OBJECT = 1
    LIST = 3
    MAP = 4
    METHOD = 5
    QUERY = 8


@dataclass(frozen=True, slots=True)
class Ref:
    """A stored object's id, which is never reused. `db.proxy(Ref(id))` gives the object."""

    id: int
    kind: Kind = field(default=Kind.OBJECT, compare=False, repr=False)
    home: Home | None = field(default=None, compare=False, repr=False)  # the database, if a proxy holds this Ref
    mac: bytes | None = field(default=None, compare=False, repr=False)  # the role `call` needs it beside the id

    @property
    def portable(self) -> int | str:
        """The form that JSON has in "@ref", and that `db.proxy` takes."""
        return self.id if self.mac is None else f"{self.id}-{self.mac.hex()}"

    @staticmethod
    def from_text(text: str) -> "Ref":
        match = re.fullmatch(r"([0-9]{1,18})-([0-9a-f]{32})", text)
        if match is None:
            raise ValueError(f"{text!r} is not the text of a reference")
        return Ref(int(match[1]), mac=bytes.fromhex(match[2]))


@dataclass(frozen=True, slots=True)
class ResultOf:
    """The result of an earlier op of the same `txn`."""

    index: int
    owner: object = field(default=None, compare=False, repr=False)  # the transaction or pipeline whose ops are counted


@dataclass(frozen=True, slots=True, eq=False)
class _ClashingKey:
    """Wraps a key of a SortedMap that a dict would confuse with another key, as it does True with 1."""

    key: Any


class Remote:
    """Stands for something on the server. The underscores keep clear of the names of stored slots."""

    __slots__ = ()

    def _as_target(self) -> Any:
        raise NotImplementedError

    def _as_value(self) -> Any:
        return self._as_target()


def _refuse_change(self: object, *_args: object, **_options: object) -> NoReturn:
    raise TypeError("this is a copy, so changing it would change nothing stored; "
                    "reach the collection through its slot, or make your own with list() or dict()")


class FrozenList(list[Any]):
    """A copy of a List that was in a result."""

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class FrozenDict(dict[Any, Any]):
    """A copy of a Map that was in a result."""

    pop = popitem = clear = update = setdefault = _refuse_change
    __setitem__ = __delitem__ = __ior__ = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _decimal_digits(value: Decimal) -> bytes:
    """Plain digits. A number far beyond the server's limits keeps its exponent, so that it stays short."""
    return format(value, "f" if abs(value.adjusted()) <= 100 else "e").encode()


def _to_msgpack(value: object, home: Home | None, owner: object) -> Any:
    if isinstance(value, Remote):
        value = value._as_value()
        if not isinstance(value, Ref | ResultOf | datetime | Decimal):
            return value  # of a pipeline that has been sent
    if isinstance(value, Ref):
        if home is not None and value.home is not None and home.isdisjoint(value.home):
            raise TypeError(f"object {value.id} was read from another address, and its id means nothing here; "
                            "if the database is the same, pass db.proxy(other.id(proxy))")
        if value.mac is not None:
            return msgpack.ExtType(_EXT_SIGNED, value.id.to_bytes(8, "big") + value.mac)
        return msgpack.ExtType(Kind.OBJECT.value, value.id.to_bytes(8, "big"))
    if isinstance(value, ResultOf):
        if value.owner not in (None, owner):
            raise TransactionError("this stands for a result of another transaction or pipeline, "
                                   "which has not committed")
        return msgpack.ExtType(_EXT_RESULT, value.index.to_bytes(4, "big"))
    if isinstance(value, datetime):
        return to_timestamp(value)
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise BadRequest(f"a stored Decimal is a finite number, not {value}; use None")
        return msgpack.ExtType(_EXT_DECIMAL, _decimal_digits(value))
    if isinstance(value, _ClashingKey):
        return value.key
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, int):
        raise BadRequest(f"{value} does not fit in 64 bits; store it as a Decimal, as text or as a float")
    raise TypeError(f"a {type(value).__name__} cannot be stored; use None, bool, int, float, Decimal, str, bytes, "
                    "datetime, list, dict, or an object from db.new()")


class _Destination:
    home: Home | None = None
    owner: object = None

    def convert(self, value: object) -> Any:
        return _to_msgpack(value, self.home, self.owner)


_idle_packers: list[tuple[Any, _Destination]] = []  # making one costs more than packing a request


def pack(value: object, home: Home | None = None, owner: object = None) -> bytes:
    """Refuses the objects of any database but `home`, and the results of any transaction but `owner`."""
    try:
        packer, destination = _idle_packers.pop()
    except IndexError:
        destination = _Destination()
        packer = msgpack.Packer(default=destination.convert)
    destination.home, destination.owner = home, owner
    packed: bytes = packer.pack(value)
    destination.owner = None
    if len(packed) <= _KEPT_PACKER_BYTES:
        _idle_packers.append((packer, destination))
    return packed


def pack_list(packed_items: Sequence[bytes]) -> bytes:
    header: bytes = msgpack.Packer().pack_array_header(len(packed_items))
    return header + b"".join(packed_items)


def _from_extension(code: int, data: bytes) -> Ref | ResultOf | Decimal:
    if code == _EXT_DECIMAL:
        if not _DECIMAL_DIGITS.fullmatch(data):
            raise ValueError(f"{data!r} is not a decimal number")
        return Decimal(data.decode())
    if code == _EXT_SIGNED and len(data) == 24:
        return Ref(int.from_bytes(data[:8], "big"), mac=data[8:])
    if len(data) != (4 if code == _EXT_RESULT else 8):
        raise ValueError(f"extension type {code} cannot be {len(data)} bytes long")
    number = int.from_bytes(data, "big")
    return ResultOf(number) if code == _EXT_RESULT else Ref(number, Kind(code))


def as_key(key: Any) -> Any:
    """A SortedMap's key may be a list, which a dict needs as a tuple."""
    return tuple(map(as_key, key)) if isinstance(key, list | tuple) else key


def _from_pairs(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    entries = {key if type(key) is str else as_key(key): value for key, value in pairs}
    return entries if len(entries) == len(pairs) else {_ClashingKey(key): value for key, value in pairs}


def refuse_clashing_keys() -> NoReturn:
    raise ValueError("the request succeeded, but its result has a SortedMap with keys that a dict cannot tell apart, "
                     "such as true and 1; read that from its slot, and iterate over its items")


_DECODING = {"ext_hook": _from_extension, "object_pairs_hook": _from_pairs, "strict_map_key": False}


def new_unpacker() -> Any:
    """Gives raw values: a reference is a Ref and a date a msgpack.Timestamp, so they can be sent back as they came."""
    return msgpack.Unpacker(max_buffer_size=0, **_DECODING)


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, **_DECODING)


def snapshot(value: object, home: Home | None = None, owner: object = None) -> Any:
    """A copy of `value` in wire form, which later changes to `value` do not affect."""
    return unpack(pack(value, home, owner))


def adopt(raw: Any, resolve: Callable[[Any], Any], frozen: bool = True) -> Any:
    """Turns a raw value into what users see."""
    kind = type(raw)
    if kind in _PLAIN_TYPES:
        return raw
    if kind is Ref or isinstance(raw, Remote):
        return resolve(raw)
    if kind is list:
        items = [adopt(item, resolve, frozen) for item in raw]
        return FrozenList(items) if frozen else items
    if kind is dict:
        pairs = {adopt(key, resolve): adopt(value, resolve, frozen) for key, value in raw.items()}
        return FrozenDict(pairs) if frozen else pairs
    if kind is tuple:
        return tuple(adopt(item, resolve) for item in raw)
    if kind is _ClashingKey:
        refuse_clashing_keys()
    return to_datetime(raw) if kind is msgpack.Timestamp else raw
