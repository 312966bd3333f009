"""What one part of the benchmark runs in: its sizes, a scratch directory, and servers that end with it."""
import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from systems import Figures, Process, System, Work

Kind = TypeVar("Kind", bound=System)
AnyProcess = TypeVar("AnyProcess", bound=Process)
Result = TypeVar("Result")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass
class Session:
    directory: Path
    cleanup: contextlib.ExitStack
    accounts: int
    rounds: int
    seconds: float  # of one system in one round
    commits: int = 0  # for the part `history`; 0 for its default
    rows: int = 0  # for the parts `scans`, `screens` and `search`
    clients: int = 0  # for the part `gateway`, as is the next
    write_rate: int = 0
    in_flight: int = 0  # for the part `workflows`
    versions: list[str] = field(default_factory=list)
    chart: str | None = None

    def make(self, kind: type[AnyProcess]) -> AnyProcess:
        system = kind(self.directory)
        self.cleanup.callback(system.kill)
        self.versions.append(system.version())
        return system

    def start(self, kind: type[Kind]) -> Kind:
        """With the accounts in it."""
        system = self.make(kind)
        system.start()
        self.fill(system, self.accounts)
        return system

    def fill(self, system: System, count: int) -> None:
        say(f"  {system.name}: making {count:,} accounts")
        with system.awake():
            system.add_accounts(count)
        system.size = count

    def interleave(self, trials: Sequence[Callable[[], Result]], rounds: int | None = None) -> list[list[Result]]:
        """Each trial's results, round by round. Every other round goes backwards."""
        results: list[list[Result]] = [[] for _ in trials]
        for number in range(rounds or self.rounds):
            for trial, found in list(zip(trials, results))[::-1 if number % 2 else 1]:
                found.append(trial())
        return results

    def compare(self, systems: Sequence[System], work: Work) -> list[list[Figures]]:
        say(f"  {work}, {work.shape}")

        def trial(system: System) -> Callable[[], Figures]:
            return lambda: system.measure(work, self.seconds)

        return self.interleave(list(map(trial, systems)))
