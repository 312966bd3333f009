"""Measures SlotDB beside its peers, which it installs, starts on loopback and stops.

See docs/reference/performance.md.
"""
import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parts import LONG, USUAL
from report import with_section
from session import Session, say
from systems import ROOT, BenchError, output_of

PARTS = {**USUAL, **LONG}
PAGE = ROOT / "docs/reference/performance.md"
CHART = ROOT / "docs/reference/performance.svg"


def parse_arguments() -> argparse.Namespace:
    parts = "".join(f"  {name:10} {part.__doc__}\n" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=f"parts:\n{parts}",
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all but {' and '.join(LONG)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--quick", action="store_true", help="20,000 accounts and one short round, to try it")
    choice.add_argument("--write-docs", action="store_true", help="put these parts' results into the performance page")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--commits", type=int, default=0, help="how far back `history` reads; default: ten an account")
    parser.add_argument("--rows", type=int, help="of the parts scans (5000000), screens and search (1000000)")
    parser.add_argument("--clients", type=int, help="of the part gateway; default: 5000")
    parser.add_argument("--write-rate", type=int, help="its writes a second; default: 1000")
    parser.add_argument("--in-flight", type=int, help="workflows at once, in the part workflows; default: 64")
    parser.add_argument("--dir", type=Path, default="/var/tmp", help="on the disk to measure; default: /var/tmp")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part '{name}'; the parts are {', '.join(PARTS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.rows is not None and arguments.rows < 1000:
        parser.error("--rows must be at least 1000")
    if any(given is not None and given < 2 for given in (arguments.clients, arguments.write_rate)):
        parser.error("--clients and --write-rate must be at least 2")
    if arguments.in_flight is not None and arguments.in_flight < 2:
        parser.error("--in-flight must be at least 2")
    return arguments


def hardware(directory: Path) -> str:
    models = re.findall(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gib = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    file_system = output_of("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", directory)
    return (f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else os.uname().machine}, "
            f"{memory_gib:.0f} GiB, {file_system}")


def run_part(name: str, arguments: argparse.Namespace) -> None:
    say(f"{name}: {PARTS[name].__doc__}")
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="slotdb-bench-", dir=arguments.dir.resolve()) as directory, \
            contextlib.ExitStack() as cleanup:
        os.chmod(directory, 0o711)  # PostgreSQL may run as another user
        sizes = (20_000, 1, 0.2) if arguments.quick else (1_000_000, arguments.rounds, 1.0)
        rows = arguments.rows or (5 if name == "scans" else 1) * sizes[0]
        session = Session(Path(directory), cleanup, *sizes, arguments.commits, rows)
        session.clients = arguments.clients or (200 if arguments.quick else 5000)
        session.write_rate = arguments.write_rate or (200 if arguments.quick else 1000)
        session.in_flight = arguments.in_flight or (4 if arguments.quick else 64)
        text = PARTS[name](session)
    text += f"\n{time.strftime('%Y-%m-%d')}; {hardware(arguments.dir)}; {', '.join(session.versions)}.\n"
    say(f"  done in {time.monotonic() - started:.0f} s")
    print(f"\n## {name}\n\n{text}", flush=True)
    if arguments.write_docs:
        if session.chart:
            CHART.write_text(session.chart, "utf-8")
            text = f"![The rates of the first table, as bars]({CHART.name})\n\n{text}"
        PAGE.write_text(with_section(PAGE.read_text("utf-8"), name, text), "utf-8")


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 0
    for name in arguments.parts or USUAL:
        try:
            run_part(name, arguments)
        except (BenchError, OSError, subprocess.CalledProcessError) as error:
            say(f"{name} failed: {error}")
            status = 1
        except KeyboardInterrupt:
            return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
