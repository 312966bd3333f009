"""The part `scans`: questions that no index serves, beside SQLite, and writes while a report runs."""
import concurrent.futures
import contextlib
import functools
import signal
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ours import SlotDB
from report import against, figure, median_ratio, table
from session import Session, say
from systems import Figures, Work, require

MIB = 1 << 20
BATCH = 20_000
ACCOUNTS = 1000

SALE = 'Class define("Sale", slot("cents"); slot("qty"); slot("org"); slot("item")); nil'

ADD_SALES = """
orgs := List clone
50 repeat(i, orgs append("org" .. i))
for(i, first, last,
    Sale make(cents := i * 7919 % 1000003, qty := i % 97, org := orgs at(i % 50), item := "item" .. (i * 31 % 100003))
)
nil"""

ADD_SQL = """
WITH RECURSIVE numbers(i) AS (SELECT ? UNION ALL SELECT i + 1 FROM numbers WHERE i < ?)
INSERT INTO sale SELECT i * 7919 % 1000003, i % 97, 'org' || (i % 50), 'item' || (i * 31 % 100003) FROM numbers"""

REPORT = """
totals := Map clone
Sale instances foreach(sale, totals atPut(sale org, totals at(sale org, 0) + sale cents * sale qty))
totals values sum"""
REPORT_SQL = "SELECT sum(cents * qty) FROM sale"


@dataclass(frozen=True)
class Question:
    name: str
    io: str  # gives a List of rows, as the SQL does
    sql: str


QUESTIONS = [
    Question("Sum", "list(list(Sale instances sum(cents)))", "SELECT sum(cents) FROM sale"),
    Question("Filtered count", "list(list(Sale where(cents > 500000 and qty < 10) count))",
             "SELECT count(*) FROM sale WHERE cents > 500000 AND qty < 10"),
    Question("Maximum under a text prefix", 'list(list(Sale where(item beginsWithSeq("item12")) max(cents)))',
             "SELECT max(cents) FROM sale WHERE item >= 'item12' AND item < 'item13'"),
    Question("Top 3", "Sale orderBy(cents) descending limit(3) map(sale, list(sale cents))",
             "SELECT cents FROM sale ORDER BY cents DESC LIMIT 3"),
    Question("Summary by 50 groups",
             'Sale instances summarize(by(org), n := count, billed := sum(cents)) '
             'map(row, list(row at("org"), row at("n"), row at("billed")))',
             "SELECT org, count(*), sum(cents) FROM sale GROUP BY org ORDER BY org"),
]


def timed(ask: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    answer = ask()
    return time.perf_counter() - started, answer


class Sales:
    """The same rows in both systems."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.count = 0
        self.ours = session.make(SlotDB)
        self.ours.start()
        session.fill(self.ours, ACCOUNTS)
        self.ours.send_signal(signal.SIGCONT)
        self.ours.call("exec", SALE)
        self.file = session.directory / "sales.sqlite"
        self.sqlite = sqlite3.connect(self.file)
        session.cleanup.callback(lambda: self.sqlite.close())
        session.versions.append(f"SQLite {sqlite3.sqlite_version}")
        self.sqlite.execute("CREATE TABLE sale(cents INTEGER, qty INTEGER, org TEXT, item TEXT)")

    def grow(self, count: int) -> None:
        say(f"  making {count:,} sales")
        for first in range(self.count, count, BATCH):
            self.ours.call("eval", ADD_SALES, {"first": first, "last": min(first + BATCH, count) - 1})
        self.ours.call("sweep")
        with self.sqlite:
            self.sqlite.execute(ADD_SQL, (self.count, count - 1))
        self.count = count

    def restart(self) -> None:
        self.ours.kill()
        self.ours.start()

    def ask_ours(self, question: Question, is_cold: bool) -> tuple[float, Any]:
        if is_cold:
            self.restart()
        return timed(lambda: self.ours.call("eval", question.io))

    def ask_sqlite(self, question: Question, is_cold: bool) -> tuple[float, Any]:
        if is_cold:
            self.sqlite.close()
            self.sqlite = sqlite3.connect(self.file)
        return timed(lambda: list(map(list, self.sqlite.execute(question.sql))))

    def compare(self, question: Question, is_cold: bool) -> list[list[float]]:
        """SlotDB's times and SQLite's, round by round."""
        runs = self.session.interleave([functools.partial(ask, question, is_cold)
                                        for ask in (self.ask_ours, self.ask_sqlite)], min(self.session.rounds, 3))
        answers = [answer for rounds in runs for _, answer in rounds]
        require(all(answer == answers[0] for answer in answers), f"the answers to '{question.name}' differ: {answers}")
        return [[seconds for seconds, _ in rounds] for rounds in runs]

    def scale(self) -> tuple[float, float]:
        """After a start: the nanoseconds for a row of all the questions together, and then the memory in MiB."""
        self.restart()
        seconds = [sum(self.ask_ours(question, False)[0] for question in QUESTIONS) for _ in range(3)]
        return 1e9 * statistics.median(seconds) / self.count, self.ours.anonymous_bytes() / MIB

    def write(self) -> Figures:
        return self.ours.drive(Work("write", 1, 1), 2 * self.session.seconds)

    def write_beside_reports(self, seconds_of_reports: list[float]) -> Figures:
        expected = self.sqlite.execute(REPORT_SQL).fetchone()[0]
        has_ended = threading.Event()

        def report() -> None:
            while not has_ended.is_set():
                seconds, total = timed(lambda: self.ours.call("eval", REPORT))
                require(total == expected, f"the report gives {total} in place of {expected}")
                seconds_of_reports.append(seconds)

        with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as ending:
            reports = pool.submit(report)
            ending.callback(has_ended.set)
            writes = self.write()
        reports.result()
        return writes


def scans(session: Session) -> str:
    """sums, filters, top 3 and a summary of five million rows, beside SQLite; writes beside a report"""
    sales = Sales(session)
    sales.grow(session.rows // 10)
    small_ns, small_mib = sales.scale()
    sales.grow(session.rows)
    sizes = (sales.ours.directory / "data/data.mdb").stat().st_size, sales.file.stat().st_size

    say("  Questions")
    # The rows that were just made are still in the cache, so the warm rounds must come before any restart.
    warm, cold = ([sales.compare(question, is_cold) for question in QUESTIONS] for is_cold in (False, True))
    large_ns, large_mib = sales.scale()

    say("  Writes beside a report")
    reports: list[float] = []
    beside, alone = session.interleave([lambda: sales.write_beside_reports(reports), sales.write],
                                       min(session.rounds, 3))
    rates, rates_alone = ([figures.per_second for figures in rounds] for rounds in (beside, alone))
    worst_ms = max(figures.worst_ms for figures in beside)

    def cells(ours: list[float], theirs: list[float]) -> list[str]:
        return [figure(1000 * statistics.median(ours)), figure(1000 * statistics.median(theirs)),
                against(median_ratio(ours, theirs), most=1.5)]

    return "\n".join([
        table([f"{sales.count:,} rows", "Warm, ms", "SQLite", "Ratio (goal)",
               "After a start, ms", "SQLite", "Ratio (goal)"],
              [[question.name, *cells(*times), *cells(*first_times)]
               for question, times, first_times in zip(QUESTIONS, warm, cold)]),
        table(["", "Measured", "Beside", "", "Ratio (goal)"], [
            ["`data.mdb`, bytes a row", figure(sizes[0] / sales.count), "SQLite's file", figure(sizes[1] / sales.count),
             against(sizes[0] / sizes[1], most=2)],
            ["All five questions, ns a row", figure(large_ns), "with a tenth of the rows", figure(small_ns),
             against(large_ns / small_ns, most=1.25)],
            ["Anonymous memory after them, MiB", figure(large_mib), "with a tenth of the rows", figure(small_mib),
             f"{large_mib - small_mib:+.0f} MiB"
             + (" (≤ 64)" if large_mib - small_mib <= 64 else " (≤ 64, **missed**)")],
            ["One client's durable writes a second, during a report", figure(statistics.median(rates)), "alone",
             figure(statistics.median(rates_alone)), against(median_ratio(rates, rates_alone), least=0.7)],
            ["Their longest wait, ms", figure(worst_ms), "the goal", "100", against(worst_ms / 100, most=1)],
            ["The report in plain Io, s", figure(statistics.median(reports)), "", "", ""]]),
    ])
