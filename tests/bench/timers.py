"""Many timers that come due together, and how long a client's writes wait meanwhile."""
import statistics
import time

from ours import SlotDB
from report import against, figure, table
from session import Session
from systems import messages_from, packed, require, spans

# Each task sleeps until its own moment of one second. The gate lets the benchmark choose that second late.
SLEEPER = """
gate := Promise clone; asleep := 0; woken := 0
Sleeper := Object clone do(
    rings := 0
    sleep := method(offset,
        due := gate await + offset
        Lobby asleep = asleep + 1
        wait(due - Date now asNumber)
        self rings = rings + 1
        Lobby woken = woken + 1
    )
)
nil"""

ADD_SLEEPERS = "for(number, first, last, Sleeper clone spawn(sleep(number % count / count))); nil"


def set_timers(ours: SlotDB, count: int) -> float:
    """Gives the time at which the first one is due."""
    ours.call("exec", SLEEPER)
    started = time.time()
    for first, last in spans(0, count, 5000):
        ours.call("eval", ADD_SLEEPERS, {"first": first, "last": last, "count": count})
    ours.call("eval", "Scheduler waitForCorosToComplete")
    due = time.time() + 2 * (time.time() - started) + 1
    ours.call("send", "gate", "resolve", [due])
    ours.call("eval", "Scheduler waitForCorosToComplete")
    require(ours.call("eval", "list(asleep, woken)") == [count, 0], "the timers were not all set in time")
    return due


def write_until_woken(ours: SlotDB, count: int, due: float) -> tuple[float, list[float]]:
    """Gives how long after `due` the last task was durable, and the latency of each write until then."""
    latencies: list[float] = []
    with ours.connect() as stream:
        replies = messages_from(stream)
        time.sleep(max(0, due - time.time()))
        while True:
            sent = time.perf_counter()
            stream.sendall(packed([0, 1, "eval", [f"Lobby probe := {len(latencies)}; woken"]]))
            _, _, error, woken = next(replies)
            latencies.append(time.perf_counter() - sent)
            require(error is None and time.time() < due + 300, f"only {woken} of {count} timers ran: {error}")
            if woken == count:
                return time.time() - due, latencies


def timers(session: Session) -> str:
    """100,000 timers that come due in one second, beside a client that writes"""
    ours = session.start(SlotDB)
    count = min(100_000, session.accounts)
    with ours.awake():
        seconds, latencies = write_until_woken(ours, count, set_timers(ours, count))
        require(ours.call("stats")["tasks_unfinished"] == 0, "a task has not ended")
    worst_ms = 1000 * max(latencies)
    return table([f"{count:,} timers in one second", "Measured", "Goal", "Share of the goal"], [
        ["From the first being due until all have run, s", figure(seconds), "5", against(seconds / 5, most=1)],
        ["Longest wait of a durable write meanwhile, ms", figure(worst_ms), "100", against(worst_ms / 100, most=1)],
        ["Median wait, ms", figure(1000 * statistics.median(latencies)), "", ""]])
