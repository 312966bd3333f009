"""Prints the calls a second of one Python client: load.py slotdb|redis PORT read|write AT_ONCE ACCOUNTS SECONDS"""
import importlib
import random
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

FIRST_NUMBER = 10_000_000
Batch = Callable[[Sequence[str]], Sequence[object]]


def slotdb_batch(port: int, work: str) -> Batch:
    db = importlib.import_module("slotdb").connect(f"127.0.0.1:{port}")

    def call(target: Any, key: str) -> Any:
        if work == "read":
            return target.get(["accounts", key], "balance")
        return target.set(["accounts", key], "visits", random.getrandbits(30))

    def batch(keys: Sequence[str]) -> Sequence[object]:
        if len(keys) == 1:
            return [call(db, keys[0])]
        with db.pipeline() as pipeline:
            replies = [call(pipeline, key) for key in keys]
        return [reply.value for reply in replies]

    return batch


def redis_batch(port: int, work: str) -> Batch:
    db = importlib.import_module("redis").Redis("127.0.0.1", port)

    def call(target: Any, key: str) -> Any:
        return target.hget(key, "balance") if work == "read" else target.hset(key, "visits", random.getrandbits(30))

    def batch(keys: Sequence[str]) -> Sequence[object]:
        if len(keys) == 1:
            return [call(db, keys[0])]
        pipeline = db.pipeline(transaction=False)
        for key in keys:
            call(pipeline, key)
        return list(pipeline.execute())

    return batch


def main(system: str, port: str, work: str, at_once: str, accounts: str, seconds: str) -> None:
    batch = {"slotdb": slotdb_batch, "redis": redis_batch}[system](int(port), work)
    count, size, started = 0, int(accounts), time.perf_counter()
    while (elapsed := time.perf_counter() - started) < float(seconds):
        replies = batch([f"a:{FIRST_NUMBER + random.randrange(size)}" for _ in range(int(at_once))])
        if work == "read" and None in replies:
            sys.exit("a read found nothing")
        count += len(replies)
    print(count / elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
