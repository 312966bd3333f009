"""The part of the benchmark that measures history."""
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

from ours import SlotDB
from report import against, figure, median_ratio, table
from session import Session, say
from systems import FIRST_NUMBER, OPENING_BALANCE, Work, require

WRITES = Work("write", 50, 16)
COMMITS_PER_ACCOUNT = 10
PAGE_ROWS = 100
MARKED = ["accounts", f"a:{FIRST_NUMBER}"]


def start(session: Session, name: str, accounts: int, *options: object) -> SlotDB:
    (session.directory / name).mkdir()
    system = SlotDB(session.directory / name)
    session.cleanup.callback(system.kill)
    system.options = list(options)
    system.start()
    session.fill(system, accounts)
    return system


def swept_stats(system: SlotDB) -> Any:
    with system.awake():
        system.call("sweep")
        return system.call("stats")


def write_past(session: Session, system: SlotDB, commits: int) -> int:
    """Gives a commit that many small writes then follow, with a few to the marked account spread among them."""
    say(f"  {system.size:,} accounts: {commits:,} writes")
    with system.awake():
        system.drive(WRITES, session.seconds)  # so that the commit lies among others
        first: int = system.call("stats")["commit"]
        marks = 0
        while (done := system.call("stats")["commit"] - first) < commits or marks < PAGE_ROWS:
            while marks < PAGE_ROWS and marks * commits <= done * PAGE_ROWS:
                marks += 1
                system.call("set", MARKED, "balance", OPENING_BALANCE + marks)
            system.drive(WRITES, session.seconds / 4)
    return first


def first_ms(session: Session, system: SlotDB, read: Callable[[SlotDB], bool]) -> float:
    """Each round has a new server, so only the kernel has cached anything."""
    times = []
    for _ in range(session.rounds):
        system.kill()
        system.start()
        started = time.perf_counter()
        is_right = read(system)
        times.append(1000 * (time.perf_counter() - started))
        require(is_right, "a read of the past gave a wrong answer")
    system.kill()
    return statistics.median(times)


def read_old_balance(commit: int, system: SlotDB) -> bool:
    return bool(system.call("txn", [["get", MARKED, "balance"]], {"asOf": commit}) == [OPENING_BALANCE])


def read_page(system: SlotDB) -> bool:
    rows = system.call("history", MARKED, {"slot": "balance", "limit": PAGE_ROWS})["rows"]
    return [row["changes"][0]["old"] - OPENING_BALANCE for row in rows] == list(range(PAGE_ROWS))[::-1]


def within(value: float, most: float) -> str:
    return f"{figure(value)} (≤ {most:,}{'' if value <= most else ', **missed**'})"


def history(session: Session) -> str:
    """writes with history and without, its size, and reads ten million commits back"""
    commits = session.commits or COMMITS_PER_ACCOUNT * session.accounts
    kept = start(session, "kept", session.accounts)
    plain = start(session, "plain", session.accounts, "--history-days", 0)
    session.versions.append(kept.version())
    before = swept_stats(kept)
    # A round is long enough for several sweeps, which is when history works.
    ours, theirs = session.interleave([functools.partial(system.measure, WRITES, 5 * session.seconds)
                                       for system in (kept, plain)])
    plain.kill()
    first = write_past(session, kept, commits)
    after = swept_stats(kept)
    require(after["history_oldest_commit"] == 0, "history has passed its limit, so its size cannot be measured")
    size = (after["history_bytes"] - before["history_bytes"]) / (after["commit"] - before["commit"])
    with kept.awake():
        kept.drive(WRITES, session.seconds / 2)  # a running server has commits that are not yet swept
    large_ms = first_ms(session, kept, functools.partial(read_old_balance, first))
    page_ms = first_ms(session, kept, read_page)
    small = start(session, "small", session.accounts // 10)
    small_ms = first_ms(session, small, functools.partial(read_old_balance, write_past(session, small, commits)))

    def ratio(name: str) -> float:
        return median_ratio(*([getattr(figures, name) for figures in rounds] for rounds in (ours, theirs)))

    return table(["", "Result (goal)"], [
        [f"{WRITES}s, {WRITES.shape}, with history against without", against(ratio("per_second"), least=0.9)],
        ["The server's CPU for such a write, with against without", against(ratio("cpu_us"))],
        ["Bytes of history for such a write", within(size, 50)],
        [f"First `asOf` read, {commits:,} commits back, {kept.size:,} accounts, ms", within(large_ms, 1000)],
        [f"The same with {small.size:,} accounts, ms", within(small_ms, 1000)],
        [f"{PAGE_ROWS} rows of one object's `history` among those commits, ms", within(page_ms, 100)]])
