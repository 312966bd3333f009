"""Dates, which are stored to the nanosecond, as datetimes, which hold microseconds."""
import operator
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any, SupportsIndex

import msgpack

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_FRACTION_END = len("1970-01-01T00:00:00.000000")


def _fields(moment: datetime) -> tuple[Any, ...]:
    return (moment.year, moment.month, moment.day, moment.hour, moment.minute, moment.second, moment.microsecond,
            moment.tzinfo)


def _plain(moment: datetime) -> datetime:
    return datetime(*_fields(moment), fold=moment.fold)


def _exact(moment: datetime, nanosecond: int) -> "NanoDatetime":
    exact = NanoDatetime(*_fields(moment), fold=moment.fold)
    exact.nanosecond = nanosecond
    return exact


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], Any]:
    def method(self: "NanoDatetime", other: Any) -> Any:
        if not isinstance(other, datetime):
            return compare(_plain(self), other)
        return compare((_plain(self), self.nanosecond), (_plain(other), getattr(other, "nanosecond", 0)))

    return method


class NanoDatetime(datetime):
    """A datetime that also holds the nanoseconds beyond its microseconds, so that it is stored back exactly.

    They count in comparisons, and are kept through copies, changes of zone and the adding of a timedelta.
    """

    nanosecond = 0

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = datetime.__hash__

    def _keeping_nanoseconds(self, result: Any) -> Any:
        return _exact(result, self.nanosecond) if isinstance(result, datetime) else result

    def __add__(self, other: timedelta) -> Any:
        return self._keeping_nanoseconds(_plain(self).__add__(other))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._keeping_nanoseconds(_plain(self).__sub__(other))

    def astimezone(self, tz: Any = None) -> Any:
        return self._keeping_nanoseconds(_plain(self).astimezone(tz))

    def replace(self, *args: Any, **fields: Any) -> Any:
        """A new `microsecond` replaces the whole fraction, so that `microsecond=0` gives a whole second."""
        moment = _plain(self).replace(*args, **fields)
        return moment if "microsecond" in fields or len(args) > 6 else _exact(moment, self.nanosecond)

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        if timespec != "auto" or not self.nanosecond:
            return super().isoformat(sep, timespec)
        text = super().isoformat(sep, "microseconds")
        return f"{text[:_FRACTION_END]}{self.nanosecond:03}{text[_FRACTION_END:]}"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _exact, (_plain(self), self.nanosecond)

    def __repr__(self) -> str:
        return f"<NanoDatetime {self}>"


def to_timestamp(moment: datetime) -> Any:
    if moment.utcoffset() is None:
        raise TypeError(f"{moment!r} has no time zone, so it names no instant; give it a tzinfo")
    since = _plain(moment) - _EPOCH
    nanoseconds = since.microseconds * 1000 + getattr(moment, "nanosecond", 0)
    return msgpack.Timestamp(since.days * 86400 + since.seconds, nanoseconds)


def to_datetime(stamp: Any) -> Any:
    microseconds, nanoseconds = divmod(stamp.nanoseconds, 1000)
    try:
        moment = _EPOCH + timedelta(seconds=stamp.seconds, microseconds=microseconds)
    except OverflowError:
        return stamp  # outside the years 1 to 9999
    return _exact(moment, nanoseconds) if nanoseconds else moment
