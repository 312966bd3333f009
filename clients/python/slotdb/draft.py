"""Tries an op after the earlier ops of its transaction.

A short list of ops is sent whole each time. That would take quadratic time, so of a long one the server keeps a draft,
and is sent only what is new. The draft reads the moment at which it began, and may be gone at any time.
"""
import contextlib
import itertools
from typing import Any

from .errors import ConnectionFailed, Error, NotFound, Timeout
from .exchange import Exchange, Op, Use, reads
from .wire import Kind, Ref, pack

_LONG = 256
_names = itertools.count(1)


class Draft:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._name: int | None = None  # once the server may have it
        self._packed: list[bytes] = []  # the start of the transaction's ops
        self._held = 0  # how many of those the server has

    async def ask(self, ops: list[Op], op: Op, use: Use) -> Any:
        """Unless it only reads, `op` or its check must become the next of `ops`."""
        self._packed += map(pack, ops[len(self._packed):])
        if len(ops) >= _LONG:
            held, self._held = self._held, 0
            self._name = self._name or next(_names)
            call = self._exchange.dry_run([*self._packed[held:], pack(op)], use, draft=self._name, after=held)
            try:
                result = (await self._exchange.result(call))[-1]
            except (ConnectionFailed, Timeout):
                raise
            except Error as error:
                if isinstance(error, NotFound) and reads(op) and error.details.get("op") == len(ops) - held:
                    self._held = error.details["op"] = len(ops)
                    raise
                # The error may be the draft's own, or come of its age. The whole list settles that.
            else:
                gets_no_check = use is Use.READ and isinstance(result, Ref) and result.kind is Kind.METHOD
                self._held = len(ops) if reads(op) else 0 if gets_no_check else len(ops) + 1
                return result
        return (await self._exchange.result(self._exchange.dry_run([*self._packed, pack(op)], use)))[-1]

    def replace(self, index: int, op: Op) -> None:
        """Another check has taken the place of the one at `index`."""
        if index < len(self._packed):
            self._packed[index] = pack(op)

    async def close(self) -> None:
        name, self._name, self._held = self._name, None, 0
        if name is not None:
            with contextlib.suppress(Error):  # the server soon drops it by itself
                await self._exchange.result(self._exchange.txn([], {"dryRun": True, "draft": name}))
