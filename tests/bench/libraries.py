"""The parts of the benchmark that measure what users run: the client libraries, and `slotdb import`."""
import functools
import json
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ours import SlotDB
from peers import Redis, install_node_programs, need
from report import against, figure, median_ratio, table
from session import Session, say
from systems import BUILD, ROOT, System, output_of, require

PROGRAMS = Path(__file__).parent / "client_programs"
INSTALLED = ROOT / "build/peers/client-programs"


def calls_a_second(session: Session, system: System, program: Sequence[object], work: str, at_once: int) -> float:
    with system.awake():
        return float(output_of(*program, system.port, work, at_once, system.size, session.seconds))


def clients(session: Session) -> str:
    """the Python and TypeScript clients, beside redis-py and node-redis"""
    need("python3-redis", "python3-hiredis")
    install_node_programs(PROGRAMS, INSTALLED)
    systems: list[System] = [session.start(SlotDB), session.start(Redis)]
    python = ["env", f"PYTHONPATH={ROOT / 'clients/python'}", sys.executable, INSTALLED / "load.py"]
    node = ["node", INSTALLED / "load.mjs"]
    languages = {"Python": [[*python, "slotdb"], [*python, "redis"]],
                 "TypeScript": [[*node, ROOT / "clients/typescript/dist/index.js"], [*node, "redis"]]}
    session.versions += [
        "redis-py " + output_of(sys.executable, "-c", "import redis; print(redis.__version__)") + " with hiredis",
        "node-redis " + json.loads((PROGRAMS / "package.json").read_text())["dependencies"]["redis"]]
    rows = []
    for language, programs in languages.items():
        for work, at_once in [("read", 1), ("read", 100), ("write", 1), ("write", 100)]:
            say(f"  {language}: {work}, {at_once} at once")
            ours, theirs = session.interleave([functools.partial(calls_a_second, session, *pair, work, at_once)
                                               for pair in zip(systems, programs)])
            rows.append([f"{language}, {work}", str(at_once), figure(statistics.median(ours)),
                         figure(statistics.median(theirs)), against(median_ratio(ours, theirs), least=1)])
    for system in systems:
        system.check_accounts("write")
    return table(["Client", "Calls at once", "SlotDB, a second", "Redis", "Ratio (goal)"], rows)


def imports(session: Session) -> str:
    """`slotdb import` of a CSV file, beside SQLite's `.import`"""
    need("sqlite3")
    session.versions.append("SQLite " + output_of("sqlite3", "--version").split()[0])
    source, target = session.directory / "people.csv", session.directory / "imported"
    with source.open("w") as file:
        file.write("number,name,email,score,joined\n")
        file.writelines(f"{n},Owner {n},{n}@example.org,{n * 7919 % 100000 / 100},20{10 + n % 15}-03-{10 + n % 19}\n"
                        for n in range(session.rows))
    schema = "CREATE TABLE people(number INTEGER, name TEXT, email TEXT, score REAL, joined TEXT)"

    def timed(load: Sequence[object], count: Sequence[object]) -> float:
        target.mkdir()
        started = time.perf_counter()
        output_of(*load)
        seconds = time.perf_counter() - started
        require(int(output_of(*count)) == session.rows, f"{load[0]} did not import every row")
        shutil.rmtree(target)
        return seconds

    slotdb, sqlite = [BUILD / "clients/cli/slotdb", "--data", target], ["sqlite3", target / "people.db"]
    ours, theirs = session.interleave([
        lambda: timed([*slotdb, "import", source, "--class", "Person"], [*slotdb, "eval", "Person instances count"]),
        lambda: timed([*sqlite, schema, f'.import --csv --skip 1 "{source}" people'],
                      [*sqlite, "SELECT count(*) FROM people"])])
    return table(["Rows", "SlotDB, s", "SQLite, s", "Ratio"],
                 [[f"{session.rows:,}", figure(statistics.median(ours)), figure(statistics.median(theirs)),
                   against(median_ratio(ours, theirs))]])
