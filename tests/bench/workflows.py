"""The part of the benchmark that runs whole workflows, beside Temporal's development server."""
import functools
import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from ours import SlotDB
from peers import from_conda_forge, install_node_programs
from report import against, figure, median_ratio, table
from session import Session, say
from systems import ROOT, Process, output_of, require

PROGRAMS = Path(__file__).parent / "workflow_programs"
SDK = ROOT / "build/peers/temporal-sdk"
GOAL = 10


@functools.cache
def temporal_program() -> Path:
    program = from_conda_forge("temporal", "temporalio-cli")
    require(program.exists(), "Temporal comes from conda-forge, so this part needs micromamba")
    return program


class Temporal(Process):
    name = "Temporal"
    protocol = "temporal"

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        self.environment = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "OTEL_SDK_DISABLED": "true"}

    def run(self, *arguments: object) -> list[object]:
        return [temporal_program(), *arguments, "--disable-config-env", "--disable-config-file"]

    def version(self) -> str:
        server = output_of(temporal_program(), "--version").partition("Server ")[2].partition(",")[0]
        sdk = json.loads((PROGRAMS / "package.json").read_text())["dependencies"]["@temporalio/worker"]
        return f"Temporal {server} (conda-forge's development server) with its TypeScript SDK {sdk}"

    def command(self) -> Sequence[object]:
        return self.run("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", self.port,
                        "--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL",
                        "--sqlite-pragma", "synchronous=FULL",
                        "--dynamic-config-value", "frontend.enableServerVersionCheck=false")

    def ping(self) -> None:
        self.connect().close()
        output_of(*self.run("workflow", "count", "--address", f"127.0.0.1:{self.port}"))


class Worker(Process):
    """A Node program that does a server's jobs. With more arguments, the same program is the load."""

    def __init__(self, parent: Path, server: Process, program: Path, in_flight: int) -> None:
        self.name, self.protocol = f"{server.name}'s worker", f"{server.protocol}-worker"
        super().__init__(parent)
        self.server, self.program, self.in_flight = server, program, in_flight
        self.started = 0

    def version(self) -> str:
        return "Node " + output_of("node", "--version").lstrip("v")

    def command(self) -> Sequence[object]:
        return ["node", self.program, f"127.0.0.1:{self.server.port}", self.in_flight]

    def ping(self) -> None:
        require("ready\n" in self.log.read_text(errors="replace"), "the worker is not ready")

    def measure(self, seconds: float, *arguments: str) -> dict[str, float]:
        """Nothing is suspended between the rounds, since Temporal's polls and task timeouts would run out."""
        before = self.server.cpu_seconds()
        found: dict[str, float] = json.loads(output_of(*self.command(), seconds, *arguments))
        found["cpu_ms"] = (self.server.cpu_seconds() - before) * 1000 / found["started"]
        say(f"  {self.server.name}: {figure(found['per_second'])} a second")
        self.started += int(found["started"])
        return found


def start_worker(session: Session, server: Process, program: Path) -> Worker:
    worker = Worker(session.directory, server, program, session.in_flight)
    session.cleanup.callback(worker.kill)
    worker.start()
    return worker


def workflows(session: Session) -> str:
    """whole workflows of three durable steps, a signal and an outside worker's job, beside Temporal"""
    install_node_programs(PROGRAMS, SDK)
    ours, temporal = session.make(SlotDB), session.make(Temporal)
    ours.start()
    ours.call("exec", (PROGRAMS / "order.io").read_text())
    temporal.start()
    mine = start_worker(session, ours, PROGRAMS / "slotdb.mjs")
    theirs = start_worker(session, temporal, SDK / "temporal.mjs")
    session.versions.append(mine.version())

    seconds = 10 * session.seconds
    say(f"  {session.in_flight} workflows in flight, for {seconds:g} s at a time")
    results = session.interleave([lambda: mine.measure(seconds), lambda: theirs.measure(seconds, "remote"),
                                  lambda: theirs.measure(seconds, "local")])
    require(ours.call("get", None, "finished") == mine.started, "SlotDB lost or repeated a workflow")

    rates = [[found["per_second"] for found in rounds] for rounds in results]
    ratios = ["", against(median_ratio(rates[0], rates[1]), least=GOAL), against(median_ratio(rates[0], rates[2]))]
    names = ["SlotDB", "Temporal, with activities as steps", "Temporal, with local activities as steps"]
    rows = [[name, *(figure(statistics.median(found[key] for found in rounds))
                     for key in ("per_second", "median_ms", "cpu_ms")), ratio]
            for name, rounds, ratio in zip(names, results, ratios)]
    return table([f"{session.in_flight} in flight", "Workflows a second", "Median time, ms",
                  "The server's CPU for each, ms", "SlotDB's ratio (goal)"], rows)
