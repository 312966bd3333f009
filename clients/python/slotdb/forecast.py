"""Guesses the results of ops in a long transaction, where a dry run of all earlier ops for each would be quadratic.

An op is tried without the ops before it, so its result is a guess. When a guess proves wrong, one dry run finds the
true results of all the ops. The next attempt uses those results for as long as it sends the same ops.
"""
from collections.abc import Callable, Iterable
from typing import Any

from .exchange import Exchange, Op, Use
from .wire import ResultOf, pack

_MOST_MISSES = 3


def _map_results(raw: Any, convert: Callable[[int], Any]) -> Any:
    if isinstance(raw, list):
        return [_map_results(item, convert) for item in raw]
    if isinstance(raw, dict):
        return {key: _map_results(item, convert) for key, item in raw.items()}
    return convert(raw.index) if isinstance(raw, ResultOf) else raw


def _with_sources(ops: list[Op], op: Op, write: int | None) -> dict[int, Op]:
    """By index: `op`, which follows `ops`; the op at `write`; and every op whose result these two need."""
    found = {len(ops): op}
    waiting = [] if write is None else [write]
    _map_results(op, waiting.append)
    while waiting:
        if (index := waiting.pop()) not in found:
            found[index] = ops[index]
            _map_results(ops[index], waiting.append)
    return found


class Forecast:
    def __init__(self, exchange: Exchange) -> None:
        self._horizon = 0  # the number of ops in the attempt that `_known` came from
        self._misses = 0
        self._exchange = exchange
        self._known: dict[int, tuple[bytes, Any]] = {}
        self._asked: dict[int, tuple[Op, Use]] = {}

    async def guess(self, ops: list[Op], op: Op, use: Use, write: int | None) -> Any:
        """Guesses the result of `op` after `ops`. `write` is the index of the last write to what `op` reads."""
        index = len(ops)
        question, result = self._known.get(index, (None, None))
        if question != pack([op, use.options]):
            [result] = await self._dry_run(_with_sources(ops, op, write), [index], use)
        self._asked[index] = op, use
        return result

    def gives_up(self, wrong_guess: int) -> bool:
        """Whether guesses have too often failed where results were known, because the function sent different ops."""
        self._misses += wrong_guess < self._horizon
        return self._misses > _MOST_MISSES

    async def learn(self, ops: list[Op], guesses: set[int]) -> None:
        """Runs `ops` without the checks of guesses, and keeps the results."""
        chosen = {index: op for index, op in enumerate(ops) if index not in guesses}
        asked, self._asked, self._known = self._asked, {}, {}
        chosen.update((index, op) for index, (op, _) in asked.items())
        for use in {use for _, use in asked.values()}:
            wanted = [index for index in asked if asked[index][1] is use]
            for index, result in zip(wanted, await self._dry_run(chosen, wanted, use)):
                self._known[index] = pack([asked[index][0], use.options]), result
        self._horizon = len(ops)

    async def _dry_run(self, chosen: dict[int, Op], wanted: Iterable[int], use: Use) -> list[Any]:
        places = {index: place for place, index in enumerate(sorted(chosen))}
        ops = _map_results([chosen[index] for index in places], lambda index: ResultOf(places[index]))
        shown = [places[index] for index in wanted]
        options = {**use.options, "readonly": False, "dryRun": True, "results": shown}
        results = await self._exchange.result(self._exchange.txn(ops, options))
        return [results[place] for place in shown]
