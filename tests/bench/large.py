"""More data than the server's cache holds, with its file in the kernel's cache and out of it."""
import concurrent.futures
import functools
import os
import statistics

from ours import SlotDB
from peers import Redis
from report import against, figure, median_ratio, table
from session import Session, say
from systems import Figures, Work, require

MIB = 1 << 20
HOT_KEYS = 100


def read_file(ours: SlotDB) -> None:
    """Some machines drop idle pages from the kernel's cache, however much memory is free."""
    with (ours.directory / "data/data.mdb").open("rb", buffering=0) as file:
        while file.read(16 * MIB):
            pass


def with_file_cached(ours: SlotDB, work: Work, seconds: float) -> Figures:
    read_file(ours)
    return ours.measure(work, seconds)


def restart_uncached(ours: SlotDB) -> None:
    """The kernel drops no page that is mapped, so the server is down meanwhile."""
    with ours.awake():
        ours.call("sweep")
    ours.kill()
    with (ours.directory / "data/data.mdb").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    ours.start()


def warm_beside_cold(ours: SlotDB, seconds: float) -> tuple[Figures, Figures, Figures, float]:
    """Reads from memory alone, the same beside reads of all keys, those, and their waits for the disk a read."""
    warm = Work("read", 1, 1, HOT_KEYS)
    restart_uncached(ours)
    with ours.awake(), concurrent.futures.ThreadPoolExecutor() as pool:
        ours.drive(warm, seconds)
        alone = ours.drive(warm, seconds)
        waits = ours.call("stats")["disk_waits"]
        cold = pool.submit(ours.drive, Work("read", 10, 1), seconds)
        beside = ours.drive(warm, seconds)
        reads = cold.result().requests
        return alone, beside, cold.result(), (ours.call("stats")["disk_waits"] - waits) / reads


def from_disk(session: Session, ours: SlotDB) -> str:
    say("  Reads from the disk")
    [rounds] = session.interleave([functools.partial(warm_beside_cold, ours, session.seconds)])
    alone, beside, cold, waits = zip(*rounds)
    require(min(waits) > 0, "no read came from the disk; the directory must not be on tmpfs")

    def row(name: str, runs: tuple[Figures, ...], last: str) -> list[str]:
        return [name, figure(statistics.median(run.per_second for run in runs)),
                figure(statistics.median(run.p99_ms for run in runs)), last]

    return table(["With the file out of the kernel's cache", "A second", "p99, ms", "Waits for the disk, a read"], [
        row("Read of any account, 10 × 1", cold, figure(statistics.median(waits))),
        row("Read from memory, 1 × 1, meanwhile", beside, ""),
        row("The same alone", alone, "")])


def large(session: Session) -> str:
    """ten million accounts with a cache for a tenth, beside Redis with all in memory; and reads from the disk"""
    ours = session.start(SlotDB)
    with ours.awake():
        cache_bytes = ours.call("stats")["heap_bytes"]
    ours.kill()
    ours.options = ["--cache", cache_bytes]
    ours.start()
    session.fill(ours, 10 * session.accounts)
    redis = session.make(Redis)
    redis.start()
    session.fill(redis, ours.size)
    with_file_cached(ours, Work("read", 50, 16), 15 * session.seconds)
    rows = []
    for work in (Work(kind, 50, 16) for kind in ("read", "write", "transfer")):
        say(f"  {work}, {work.shape}")
        mine, theirs = ([run.per_second for run in runs] for runs in session.interleave(
            [functools.partial(with_file_cached, ours, work, session.seconds),
             functools.partial(redis.measure, work, session.seconds)]))
        rows.append([f"{work}, {work.shape}, a second", figure(statistics.median(mine)),
                     figure(statistics.median(theirs)), against(median_ratio(mine, theirs), least=0.6)])
    memory = ours.anonymous_bytes() / MIB, redis.anonymous_bytes() / MIB
    rows.append(["Anonymous memory, MiB", *map(figure, memory), against(memory[0] / memory[1])])
    read_file(ours)
    ours.check_accounts("write", "transfer")
    heads = [f"{ours.size:,} accounts", f"SlotDB, `--cache` {cache_bytes // MIB} MiB", "Redis", "Ratio (goal)"]
    return "\n".join([table(heads, rows), from_disk(session, ours)])
