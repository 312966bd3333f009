"""The parts of the benchmark. Each gives its results as Markdown."""
import concurrent.futures
import contextlib
import functools
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway import gateway
from history import history
from large import large
from libraries import clients, imports
from ours import SlotDB
from peers import PostgreSQL, Redis, Tarantool, need
from replicated import Etcd, SlotDBCluster
from report import against, chart, figure, median_ratio, table
from rules import rules
from scans import scans
from screens import screens
from search import search
from session import Session, say
from systems import (BUILD, FIRST_NUMBER, BenchError, Figures, System, Work, messages_from, output_of, packed, require)
from timers import timers
from workflows import workflows

PROGRAMS = Path(__file__).parent / "programs"
MIB = 1 << 20

# The least ratio to Redis that SlotDB aims for.
GOALS = {
    Work("write", 1, 1): 1.3,
    Work("write", 50, 1): 1.5,
    Work("write", 50, 16): 1.5,
    Work("read", 50, 1): 1.0,
    Work("read", 50, 16): 1.3,
    Work("transfer", 50, 1): 2.0,
    Work("transfer", 50, 16): 3.2,
    Work("write", 50, 16, keys=1): None,
}


def column(rounds: Sequence[Figures], name: str) -> list[float]:
    return [getattr(figures, name) for figures in rounds]


def typical(rounds: Sequence[Figures], name: str = "per_second") -> float:
    return statistics.median(column(rounds, name))


def ratio(ours: Sequence[Figures], theirs: Sequence[Figures], name: str = "per_second") -> float:
    return median_ratio(column(ours, name), column(theirs, name))


def seconds_to_recover(system: System, load_seconds: float) -> float:
    def write_until_killed() -> None:
        with contextlib.suppress(BenchError):
            system.drive(Work("write", 50, 16), load_seconds + 5)

    with system.awake(), concurrent.futures.ThreadPoolExecutor() as pool:
        load = pool.submit(write_until_killed)
        time.sleep(load_seconds)
        require(not load.done(), f"{system.name}'s load ended before the kill")
        system.kill()
        started = time.monotonic()
        system.start(system.read_once)
        return time.monotonic() - started


def requests(session: Session) -> str:
    """reads, durable writes, transfers, memory and recovery, beside Redis, Tarantool and PostgreSQL"""
    systems: list[System] = [session.start(SlotDB), session.start(Redis), session.start(Tarantool),
                             session.start(PostgreSQL)]
    names = [system.name for system in systems]
    results = {work: session.compare(systems, work) for work in GOALS}
    for system in systems:
        system.check_accounts("write", "transfer")
    memory = [system.anonymous_bytes() / MIB for system in systems[:3]]
    say("  Recovery")
    recovery = session.interleave([functools.partial(seconds_to_recover, system, session.seconds)
                                   for system in systems], min(session.rounds, 3))
    systems[0].check_accounts("write", "transfer")

    session.chart = chart(names, [(f"{work}, {work.shape}", list(map(typical, rounds)))
                                  for work, rounds in results.items()])
    return "\n".join([
        table(["Work", "Clients × depth", "SlotDB, a second", "To Redis (goal)", "To Tarantool", "To PostgreSQL"],
              [[str(work), work.shape, figure(typical(ours)), against(ratio(ours, redis), least=GOALS[work]),
                *(against(ratio(ours, other)) for other in others)]
               for work, (ours, redis, *others) in results.items()]),
        table(["Work", "Clients × depth", "SlotDB's p99, ms", "To Redis (goal)", "To Tarantool", "To PostgreSQL",
               "SlotDB's CPU, µs", "Redis's CPU, µs"],
              [[str(work), work.shape, figure(typical(ours, "p99_ms")), against(ratio(ours, redis, "p99_ms"), most=1),
                *(against(ratio(ours, other, "p99_ms")) for other in others),
                figure(typical(ours, "cpu_us")), figure(typical(redis, "cpu_us"))]
               for work, (ours, redis, *others) in results.items()]),
        table(["", *names, "To Redis (goal)"],
              [["Anonymous memory, MiB", *map(figure, memory), "", against(memory[0] / memory[1], most=1)],
               ["SIGKILL under load to first read, s", *(figure(statistics.median(times)) for times in recovery),
                against(median_ratio(recovery[0], recovery[1]), most=0.1)]]),
    ])


def reads_beside_writes(system: System, seconds: float) -> tuple[Figures, Figures]:
    with system.awake(), concurrent.futures.ThreadPoolExecutor() as pool:
        writes = pool.submit(system.drive, Work("write", 10, 1), seconds)
        return system.drive(Work("read", 10, 1), seconds), writes.result()


def slow_disk(session: Session) -> str:
    """reads beside writes when a sync takes 5 ms, beside Redis"""
    systems: list[System] = [session.make(SlotDB), session.make(Redis)]
    for system in systems:
        system.environment = {"LD_PRELOAD": str(BUILD / "tests/server/faulty_disk.so"),
                              "FAULTY_DISK": str(session.directory)}
        system.start()
        session.fill(system, session.accounts)
    (session.directory / "slow").touch()
    both = session.interleave([functools.partial(reads_beside_writes, system, session.seconds) for system in systems])
    rows = []
    for index, name in enumerate(["Read, 10 × 1", "Durable write, 10 × 1, meanwhile"]):
        ours, redis = ([pair[index] for pair in rounds] for rounds in both)
        rows.append([name, figure(typical(ours)), figure(typical(redis)), against(ratio(ours, redis), least=1),
                     figure(typical(ours, "p99_ms")), figure(typical(redis, "p99_ms"))])
    require(all(writes.per_second <= 10 / 0.005 for rounds in both for _, writes in rounds), "a sync was not slowed")
    return table(["Work", "SlotDB, a second", "Redis", "Ratio", "SlotDB's p99, ms", "Redis's"], rows)


def io(session: Session) -> str:
    """programs in Io, beside Lua 5.4"""
    need("lua5.4", "lua-cjson")
    session.versions.append(" ".join(output_of("lua5.4", "-v").split()[:2]))
    ours = session.make(SlotDB)
    ours.options = ["--budget-ms", 600_000]
    ours.start()

    def timed(program: Path) -> tuple[float, float]:
        source, started = program.read_text(), time.perf_counter()
        value = ours.call("exec", source) if program.suffix == ".io" else output_of("lua5.4", program)
        return time.perf_counter() - started, float(value)

    rows, ratios = [], []
    for program in sorted(PROGRAMS.glob("*.io")):
        say(f"  {program.stem}")
        runs = session.interleave([functools.partial(timed, path) for path in (program, program.with_suffix(".lua"))])
        values = {value for rounds in runs for _, value in rounds}
        require(len(values) == 1, f"{program.stem} gives different values: {values}")
        io_ms, lua_ms = ([1000 * seconds for seconds, _ in rounds] for rounds in runs)
        ratios.append(median_ratio(io_ms, lua_ms))
        rows.append([program.stem, figure(statistics.median(io_ms)), figure(statistics.median(lua_ms)),
                     against(ratios[-1], most=1.3)])
    rows.append(["Geometric mean", "", "", against(statistics.geometric_mean(ratios), most=0.7)])
    return table(["Program", "Io, ms", "Lua, ms", "Ratio (goal)"], rows)


def queries(session: Session) -> str:
    """an indexed lookup and a top-10 range, beside PostgreSQL"""
    systems: list[SlotDB | PostgreSQL] = [session.make(SlotDB), session.make(PostgreSQL)]
    answers = []
    for system in systems:
        say(f"  {system.name}: making {session.accounts:,} people")
        system.start()
        with system.awake():
            system.add_people(session.accounts)
            answers.append([system.rows(kind, FIRST_NUMBER + session.accounts // 2) for kind in ("lookup", "top10")])
        system.size = session.accounts
    require(answers[0] == answers[1] and list(map(len, answers[0])) == [1, 10], f"the answers differ: {answers}")
    rows = []
    for work in (Work(kind, 50, depth) for kind in ("lookup", "top10") for depth in (1, 16)):
        ours, theirs = session.compare(systems, work)
        rows.append([str(work), work.shape, figure(typical(ours)), figure(typical(theirs)),
                     against(ratio(ours, theirs), least=2)])
    return table(["Work", "Clients × depth", "SlotDB, a second", "PostgreSQL", "Ratio (goal)"], rows)


TASKS = """
Walker := Object clone do(
    steps := 0
    walk := method(count, count repeat(self steps = steps + 1; yield))
)
walkers := List clone
500 repeat(walkers append(Walker clone))
walkers map(walker, walker spawn(walk(count))) foreach(await)
walkers map(steps) sum"""


def steps_per_second(ours: SlotDB, seconds: float) -> float:
    count = round(400 * seconds)
    with ours.awake():
        started = time.perf_counter()
        steps: int = ours.call("exec", f"count := {count}{TASKS}")
        elapsed = time.perf_counter() - started
    require(steps == 500 * count, f"500 tasks of {count} steps took {steps}")
    return steps / elapsed


def tasks(session: Session) -> str:
    """task steps beside transfers"""
    ours = session.start(SlotDB)
    steps, transfers = session.interleave([lambda: steps_per_second(ours, session.seconds),
                                           lambda: ours.measure(Work("transfer", 50, 16), session.seconds).per_second])
    ours.check_accounts("transfer")
    return table(["Work", "A second", "Beside", "A second", "Ratio (goal)"], [
        ["Steps of 500 tasks", figure(statistics.median(steps)), "transfers, 50 × 16",
         figure(statistics.median(transfers)), against(median_ratio(steps, transfers), least=0.5)]])


@contextlib.contextmanager
def idle_watches(ours: SlotDB, ops: Sequence[object]) -> Iterator[None]:
    """Keeps these ops watched, and requires that none of them is run again."""
    with ours.connect() as stream:
        replies = messages_from(stream)
        for start in range(0, len(ops), 100):
            batch = ops[start:start + 100]
            stream.sendall(packed(*([0, 1, "watch", [op]] for op in batch)))
            require(all(next(replies)[2] is None for _ in batch), "a watch failed")
        runs = ours.call("stats")["watch_runs"]
        yield
        require(ours.call("stats")["watch_runs"] == runs, "a watch was not idle")


def watched_writes_per_second(ours: SlotDB, work: Work, ops: Sequence[object], seconds: float) -> float:
    with ours.awake(), idle_watches(ours, ops):
        return ours.drive(work, seconds).per_second


def bytes_of_a_watch(ours: SlotDB, ops: Sequence[object]) -> float:
    """By a new process, which has no freed memory to use again. The objects that the ops read are left out."""
    ours.kill()
    ours.start()
    with ours.awake():
        before, heap_before = ours.anonymous_bytes(), ours.call("stats")["heap_bytes"]
        with idle_watches(ours, ops):
            heap_growth: int = ours.call("stats")["heap_bytes"] - heap_before
            return (ours.anonymous_bytes() - before - heap_growth) / len(ops)


def watches(session: Session) -> str:
    """durable writes beside 10,000 watches that they do not touch, and beside none"""
    ours = session.start(SlotDB)
    count = min(10_000, session.accounts // 2)
    with ours.awake():
        ours.add_tenants(count)
    unwatched = session.accounts - count
    slots: list[object] = [["get", ["accounts", f"a:{FIRST_NUMBER + unwatched + key}"], "visits"]
                           for key in range(count)]
    pages: list[object] = [["query", "Order", {"where": [["org", "==", 2 * (FIRST_NUMBER + key)]], "order": "n",
                                               "limit": 20, "select": ["n"]}] for key in range(count)]
    rows = []
    for name, work, ops in [("Slots; the writes are to other accounts", Work("write", 50, 16, keys=unwatched), slots),
                            ("Queries; the writes move other tenants' rows in the same index",
                             Work("reorder", 50, 16, keys=count), pages)]:
        say(f"  {name}")
        beside, alone = session.interleave([functools.partial(watched_writes_per_second, ours, work, watched,
                                                              session.seconds) for watched in (ops, [])],
                                           2 * session.rounds + 1)
        rows.append([name, figure(statistics.median(beside)), figure(statistics.median(alone)),
                     against(median_ratio(beside, alone), least=0.9), figure(bytes_of_a_watch(ours, ops) / 1024)])
    ours.check_accounts("write")
    return table([f"{count:,} watches of", "Durable writes a second, 50 × 16", "With no watches", "Ratio (goal)",
                  "KiB a watch"], rows)


def cluster(session: Session) -> str:
    """durable writes and reads on three nodes, beside one node and three members of etcd"""
    session.accounts = 20_000
    systems: list[System] = [session.start(SlotDBCluster), session.start(SlotDB), session.start(Etcd)]
    rows = []
    for work, share, goal in [(Work("write", 1, 1), None, None), (Work("write", 50, 1), 0.6, 7),
                              (Work("write", 50, 16), 0.6, None), (Work("read", 50, 1), 0.6, None)]:
        three, one, *etcd = session.compare(systems if (work.kind, work.depth) == ("write", 1) else systems[:2], work)
        rows.append([str(work), work.shape, figure(typical(three)), figure(typical(three, "p99_ms")),
                     against(ratio(three, one), least=share),
                     *([figure(typical(etcd[0])), against(ratio(three, etcd[0]), least=goal)] if etcd else ["", ""])])
    for system in systems:
        system.check_accounts("write")
    return table(["Work", "Clients × depth", "Three nodes, a second", "p99, ms", "To one node (goal)",
                  "etcd, a second", "To etcd (goal)"], rows)


def sustained(session: Session) -> str:
    """a minute of durable writes each, beside Redis"""
    systems: list[System] = [session.start(SlotDB), session.start(Redis)]
    rows = []
    for system in systems:
        say(f"  {system.name}: writing")
        run = system.measure(Work("write", 50, 16), 60 * session.seconds)
        system.check_accounts("write")
        rows.append([system.name, *map(figure, [run.per_second, run.p99_ms, run.worst_ms,
                                                system.anonymous_bytes() / MIB])])
    return table(["", "Writes a second", "p99, ms", "Worst, ms", "Anonymous memory after, MiB"], rows)


USUAL = {"requests": requests, "slow-disk": slow_disk, "io": io, "queries": queries, "scans": scans,
         "screens": screens, "search": search, "rules": rules, "tasks": tasks, "timers": timers, "watches": watches,
         "gateway": gateway, "cluster": cluster, "clients": clients, "import": imports}
LONG = {"sustained": sustained, "large": large, "history": history, "workflows": workflows}
