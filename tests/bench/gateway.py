"""The part of the benchmark that measures `slotdb gateway`."""
import base64
import hmac
import json
import resource
import secrets
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from ours import SlotDB
from report import figure, table
from session import Session, say
from systems import BUILD, require

CLIENTS_PER_TENANT = 10
CARDS = 20  # of each tenant, as in browsers.c
GOAL_MS = 50
MIB = 1 << 20

CARD = """Class define("Card",
    slot("org"); slot("position"); slot("title"); slot("version") initValue(0)
    index("org", "position")
    allow("read", org == System caller claims at("org"))
    allow("write", org == System caller claims at("org"))
); nil"""
ADD_CARDS = 'for(n, 1, count, Card make(org := org, position := n, title := "Card " .. n .. " of " .. org)); nil'


class Gateway(SlotDB):
    """Started, measured and stopped as a server is."""

    name = "slotdb gateway"
    protocol = "gateway"

    def __init__(self, parent: Path, server: SlotDB) -> None:
        super().__init__(parent)
        self.server = server

    def command(self) -> Sequence[object]:
        return [BUILD / "clients/cli/slotdb", "--connect", f"127.0.0.1:{self.server.port}", "gateway",
                "--listen", f"127.0.0.1:{self.port}"]

    def ping(self) -> None:
        with self.connect() as stream:
            stream.sendall(b"GET / HTTP/1.0\r\n\r\n")
            require(stream.recv(4) == b"HTTP", "the gateway does not answer")


def token(secret: bytes, name: str, org: str) -> str:
    def encoded(data: bytes) -> str:
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    parts = {"alg": "HS256", "typ": "JWT"}, {"sub": name, "org": org, "exp": int(time.time()) + 3600}
    body = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    return f"{body}.{encoded(hmac.digest(secret, body.encode(), 'sha256'))}"


def start_server(session: Session, tenants: int, secret: bytes) -> SlotDB:
    (session.directory / "token.key").write_bytes(secret)
    server = session.make(SlotDB)
    server.options = ["--token-secret", session.directory / "token.key"]
    server.start()
    server.call("exec", CARD)
    for number in range(tenants):
        server.call("eval", ADD_CARDS, {"org": f"org{number}", "count": CARDS})
    server.call("sweep")
    server.call("user", "add", "admin", {"password": secrets.token_hex(), "role": "admin"})
    return server


def gateway(session: Session) -> str:
    """the delay from a write to its updates, for WebSocket clients that each watch their tenant's rows"""
    clients, per_second, seconds = session.clients, session.write_rate, 4 * session.rounds * session.seconds
    tenants, secret = max(1, clients // CLIENTS_PER_TENANT), secrets.token_bytes(32)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    tokens = session.directory / "tokens"
    tokens.write_text("".join(token(secret, f"user{n}", f"org{n % tenants}") + "\n" for n in range(clients)))
    server = start_server(session, tenants, secret)
    front = Gateway(session.directory, server)
    session.cleanup.callback(front.kill)
    front.start()
    both = front, server
    empty = [each.anonymous_bytes() for each in both]

    say(f"  connecting {clients:,} clients")
    command = [BUILD / "tests/bench/browsers", front.port, tokens, tenants, per_second, seconds]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          start_new_session=True) as driver:
        assert driver.stdin and driver.stdout
        require(driver.stdout.readline() == "ready\n", "the clients could not connect")
        say(f"  writing for {seconds:g} s")
        before = [each.cpu_seconds() for each in both]
        print(file=driver.stdin, flush=True)
        line = driver.stdout.readline()
        require(bool(line), "the clients failed")
        cores = [(each.cpu_seconds() - start) / seconds for each, start in zip(both, before)]
        memory = [each.anonymous_bytes() for each in both]
    found = json.loads(line)

    missed = "" if found["p99_ms"] < GOAL_MS else ", **missed**"
    rows = [["Updates a second", figure(found["updates"] / seconds)],
            ["From a write to its update, median, ms", figure(found["p50_ms"])],
            ["p99, ms", f"{figure(found['p99_ms'])} (< {GOAL_MS}{missed})"],
            ["Worst, ms", figure(found["worst_ms"])]]
    for name, used, full, idle in zip(("gateway", "server"), cores, memory, empty):
        rows += [[f"The {name}'s memory, MiB", figure(full / MIB)],
                 ["Of that, for each client, KiB", figure((full - idle) / clients / 1024)],
                 [f"The {name}'s CPU, cores", figure(used)]]
    return table([f"{clients:,} clients of {tenants:,} tenants, {per_second:,} writes a second", "Result (goal)"], rows)
