"""Redis, Tarantool and PostgreSQL, each set to sync every commit and given the same accounts as SlotDB."""
import functools
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from systems import (FIRST_NUMBER, ID_BINARY, KEY, OPENING_BALANCE, OTHER, ROOT, VALUE, VALUE_BINARY, System,
                     messages_from, output_of, packed, require, spans)

BATCH = 50_000


def need(*packages: str) -> None:
    subprocess.run([str(ROOT / "dev"), "packages", *packages], check=True)


def install_node_programs(programs: Path, target: Path) -> None:
    """Copies them, installs what their package.json names, and builds SlotDB's own package."""
    def npm(directory: Path, *arguments: str) -> None:
        subprocess.run(["npm", *arguments, "--no-audit", "--no-fund"], cwd=directory, stdout=sys.stderr, check=True)

    if not shutil.which("npm"):
        need("nodejs", "npm")
    shutil.copytree(programs, target, dirs_exist_ok=True)
    npm(target, "install", "--ignore-scripts")
    client = ROOT / "clients/typescript"
    if not (client / "node_modules").exists():
        npm(client, "ci")
    npm(client, "run", "-s", "build")


def from_conda_forge(program: str, package: str) -> Path:
    """Where the program is, unless it could not be installed."""
    prefix = ROOT / "build/peers" / program.removesuffix("-server")
    if not (prefix / "bin" / program).exists() and shutil.which("micromamba"):
        print(f"installing {package} from conda-forge", file=sys.stderr)
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", str(prefix), "--override-channels",
                        "-c", "conda-forge", package], stdout=sys.stderr, check=False)
    return prefix / "bin" / program


@functools.cache
def redis_programs() -> tuple[Path, str]:
    """Their directory, and whose build they are."""
    if (server := from_conda_forge("redis-server", "redis-server>=8,<9")).exists():
        return server.parent, "conda-forge"
    need("redis-server")
    return Path("/usr/bin"), "Debian"


class Redis(System):
    """An account is a hash."""

    name = "Redis"
    protocol = "redis"

    TRANSFER = """
        if tonumber(redis.call('HGET', KEYS[1], 'balance')) < tonumber(ARGV[1]) then
            return redis.error_reply('not enough money')
        end
        redis.call('HINCRBY', KEYS[1], 'balance', '-' .. ARGV[1])
        return redis.call('HINCRBY', KEYS[2], 'balance', ARGV[1])"""
    ADD_ACCOUNTS = f"""
        for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
            redis.call('HSET', 'a:' .. number, 'name', 'Owner ' .. number, 'email', number .. '@example.org',
                       'tier', number % 3, 'visits', 0, 'balance', {OPENING_BALANCE})
        end"""
    AUDIT = f"""
        local money, moved, visited = 0, 0, 0
        for number = tonumber(ARGV[1]), tonumber(ARGV[2]) do
            local fields = redis.call('HMGET', 'a:' .. number, 'balance', 'visits')
            money = money + fields[1]
            if fields[1] ~= '{OPENING_BALANCE}' then moved = moved + 1 end
            if fields[2] ~= '0' then visited = visited + 1 end
        end
        return {{money, moved, visited}}"""

    def version(self) -> str:
        number = re.findall(r"v=(\S+)", output_of(self.command()[0], "--version"))[0]
        return f"Redis {number} ({redis_programs()[1]}'s build)"

    def command(self) -> Sequence[object]:
        return [redis_programs()[0] / "redis-server", "--bind", "127.0.0.1", "--port", self.port,
                "--appendonly", "yes", "--appendfsync", "always", "--save", ""]

    def call(self, *words: object) -> str:
        return output_of(redis_programs()[0] / "redis-cli", "-e", "-h", "127.0.0.1", "-p", self.port, *words)

    def ping(self) -> None:
        self.call("DBSIZE")

    def add_accounts(self, count: int) -> None:
        self.call("SCRIPT", "LOAD", self.TRANSFER)
        self.call("CONFIG", "SET", "auto-aof-rewrite-percentage", 0)
        for span in spans(self.size, count, BATCH):
            self.call("EVAL", self.ADD_ACCOUNTS, 0, *span)
        self.call("BGREWRITEAOF")
        while re.search(r"aof_rewrite_(in_progress|scheduled):1", self.call("INFO", "persistence")):
            time.sleep(0.05)
        self.call("CONFIG", "SET", "auto-aof-rewrite-percentage", 100)

    def audit(self) -> Sequence[int]:
        batches = [self.call("EVAL", self.AUDIT, 0, *span).split() for span in spans(0, self.size, BATCH)]
        return [sum(map(int, column)) for column in zip(*batches)]

    def template(self, kind: str) -> bytes:
        words = {
            "read": f"HGET a:{KEY} balance",
            "write": f"HSET a:{KEY} visits {VALUE}",
            "transfer": f"EVALSHA {hashlib.sha1(self.TRANSFER.encode()).hexdigest()} 2 a:{KEY} a:{OTHER} 1",
        }[kind].split()
        return (f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)).encode()


class Tarantool(System):
    """An account is a tuple of a memtx space with a hash index: key, name, email, tier, visits, balance."""

    name = "Tarantool"
    protocol = "tarantool"

    SPACE = 512
    SELECT, UPDATE, EVAL, CALL = 1, 4, 8, 10
    TYPE, SYNC, SPACE_ID, INDEX_ID, LIMIT, INDEX_BASE = 0x00, 0x01, 0x10, 0x11, 0x12, 0x15
    KEY_PARTS, TUPLE, FUNCTION, SOURCE, DATA = 0x20, 0x21, 0x22, 0x27, 0x30
    GREETING_BYTES = 128

    PROGRAM = f"""
        -- Its defaults would hold back some of 800 open requests.
        box.cfg{{wal_mode = 'fsync', memtx_memory = 4 * 2^30, net_msg_max = 4096}}
        box.once('schema', function()
            box.schema.space.create('accounts', {{id = {SPACE}}})
            box.space.accounts:create_index('key', {{type = 'hash', parts = {{1, 'string'}}}})
            box.schema.user.grant('guest', 'super')
        end)
        local accounts = box.space.accounts
        function transfer(payer, payee, amount)
            if accounts:get(payer)[6] < amount then error('not enough money') end
            box.begin()
            accounts:update(payer, {{{{'-', 6, amount}}}})
            local balance = accounts:update(payee, {{{{'+', 6, amount}}}})[6]
            box.commit()
            return balance
        end
        box.cfg{{listen = '127.0.0.1:' .. arg[1]}}"""
    ADD_ACCOUNTS = f"""
        local first, last = ...
        box.begin()
        for number = first, last do
            box.space.accounts:insert{{'a:' .. number, 'Owner ' .. number, number .. '@example.org', number % 3, 0,
                                       {OPENING_BALANCE}}}
        end
        box.commit()"""
    AUDIT = f"""
        local money, moved, visited = 0, 0, 0
        for _, account in box.space.accounts:pairs() do
            money = money + account[6]
            if account[6] ~= {OPENING_BALANCE} then moved = moved + 1 end
            if account[5] > 0 then visited = visited + 1 end
        end
        return money, moved, visited"""

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        need("tarantool")
        (self.directory / "bank.lua").write_text(self.PROGRAM)

    def version(self) -> str:
        return output_of("tarantool", "--version").split("-")[0]

    def command(self) -> Sequence[object]:
        return ["tarantool", "bank.lua", self.port]

    def request(self, request_type: int, body: dict[int, object]) -> bytes:
        message = packed({self.TYPE: request_type, self.SYNC: ID_BINARY}, body)
        return packed(len(message)) + message

    def call(self, source: str, *arguments: int) -> Any:
        with self.connect() as stream:
            stream.recv(self.GREETING_BYTES)
            stream.sendall(self.request(self.EVAL, {self.SOURCE: source, self.TUPLE: arguments}))
            _, (_, header, body) = zip(*zip(range(3), messages_from(stream)))
        require(header[self.TYPE] == 0, f"Tarantool failed: {body}")
        return body[self.DATA]

    def ping(self) -> None:
        self.call("return")

    def add_accounts(self, count: int) -> None:
        for span in spans(self.size, count, BATCH):
            self.call(self.ADD_ACCOUNTS, *span)
        self.call("box.snapshot()")

    def audit(self) -> Sequence[int]:
        return list(map(int, self.call(self.AUDIT)))

    def template(self, kind: str) -> bytes:
        row: dict[int, object] = {self.SPACE_ID: self.SPACE, self.INDEX_ID: 0, self.KEY_PARTS: [f"a:{KEY}"]}
        return {
            "read": self.request(self.SELECT, {**row, self.LIMIT: 1}),
            "write": self.request(self.UPDATE, {**row, self.INDEX_BASE: 1, self.TUPLE: [["=", 5, VALUE_BINARY]]}),
            "transfer": self.request(self.CALL, {self.FUNCTION: "transfer", self.TUPLE: [f"a:{KEY}", f"a:{OTHER}", 1]}),
        }[kind]


def postgresql_message(letter: bytes, body: bytes = b"") -> bytes:
    return letter + struct.pack(">I", 4 + len(body)) + body


class PostgreSQL(System):
    """An account is a row. Statements are prepared, and each is a transaction of its own."""

    name = "PostgreSQL"
    protocol = "postgresql"

    BANK = """
        create table accounts (key text collate "C" primary key, name text, email text, tier int, visits int,
                               balance bigint) with (fillfactor = 90);
        create function transfer(payer text, payee text, amount int) returns void language plpgsql as $$
        declare remaining bigint;
        begin
            -- Rows are locked in the order of their keys, so that no two transfers deadlock.
            if payee < payer then update accounts set balance = balance + amount where key = payee; end if;
            update accounts set balance = balance - amount where key = payer returning balance into strict remaining;
            if remaining < 0 then raise 'not enough money'; end if;
            if payee > payer then update accounts set balance = balance + amount where key = payee; end if;
        end $$"""
    STATEMENTS = {
        "read": ("select balance from accounts where key = $1", [f"a:{KEY}"]),
        "write": ("update accounts set visits = $2 where key = $1", [f"a:{KEY}", VALUE]),
        "transfer": ("select transfer($1, $2, $3)", [f"a:{KEY}", f"a:{OTHER}", "1"]),
        "lookup": ("select name, score from people where email = $1", [f"{KEY}@example.org"]),
        "top10": ("select name, score from people where score >= $1 order by score limit 10", [KEY]),
    }

    def __init__(self, parent: Path) -> None:
        super().__init__(parent)
        need("postgresql")
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
        as_user = []
        if os.geteuid() == 0:  # which it refuses to run as
            self.user = "postgres"
            shutil.chown(self.directory, self.user)
            as_user = ["runuser", "-u", self.user, "--"]
        output_of(*as_user, self.programs / "initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=bench",
                  self.directory)

    def version(self) -> str:
        return "PostgreSQL " + output_of(self.programs / "postgres", "--version").split()[2]

    def command(self) -> Sequence[object]:
        return [self.programs / "postgres", "-D", self.directory, "-h", "127.0.0.1", "-p", self.port, "-k", "",
                "--shared_buffers=1GB", "--max_wal_size=4GB", "--dynamic_shared_memory_type=mmap",
                "--plan_cache_mode=force_generic_plan"]

    def kill(self) -> None:
        super().kill()
        # It leaves a small segment of shared memory behind, which its lock file names.
        lock = self.directory / "postmaster.pid"
        for segment in re.findall(r"(?m)^ *\d+ +(\d+)$", lock.read_text() if lock.exists() else ""):
            subprocess.run(["ipcrm", "--shmem-id", segment], capture_output=True, check=False)
        lock.unlink(missing_ok=True)

    def call(self, *statements: str) -> str:
        return output_of(self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1",
                         f"host=127.0.0.1 hostaddr=127.0.0.1 port={self.port} user=bench dbname=postgres",
                         *(f"--command={statement}" for statement in statements))

    def ping(self) -> None:
        self.call("select 1")

    def add_accounts(self, count: int) -> None:
        self.call(self.BANK, f"""
            insert into accounts select 'a:' || n, 'Owner ' || n, n || '@example.org', n % 3, 0, {OPENING_BALANCE}
            from generate_series({FIRST_NUMBER}, {FIRST_NUMBER + count - 1}) n""", "vacuum analyze", "checkpoint")

    def add_people(self, count: int) -> None:
        self.call(f"""
            create table people as select 'Owner ' || n as name, (n || '@example.org') collate "C" as email,
                                          ({FIRST_NUMBER} + n::bigint * 7919 % {count})::int as score
            from generate_series({FIRST_NUMBER}, {FIRST_NUMBER + count - 1}) n;
            create unique index on people (email);
            create index on people (score)""", "vacuum analyze", "checkpoint")

    def rows(self, kind: str, number: int) -> list[str]:
        statement, (parameter,) = self.STATEMENTS[kind]
        return self.call(statement.replace("$1", f"'{parameter.replace(KEY, str(number))}'")).splitlines()

    def audit(self) -> Sequence[int]:
        return list(map(int, self.call(f"""
            select sum(balance), count(*) filter (where balance <> {OPENING_BALANCE}),
                   count(*) filter (where visits > 0) from accounts""").split("|")))

    def greeting(self, kind: str) -> bytes:
        """Start-up in protocol 3.0, Parse and Sync."""
        return (postgresql_message(b"", b"\0\3\0\0user\0bench\0database\0postgres\0\0")
                + postgresql_message(b"P", b"s\0" + self.STATEMENTS[kind][0].encode() + b"\0\0\0")
                + postgresql_message(b"S"))

    def template(self, kind: str) -> bytes:
        """Bind, Execute and Sync."""
        parameters = self.STATEMENTS[kind][1]
        values = b"".join(struct.pack(">I", len(text)) + text.encode() for text in parameters)
        return (postgresql_message(b"B", b"\0s\0" + struct.pack(">HH", 0, len(parameters)) + values + b"\0\0")
                + postgresql_message(b"E", bytes(5)) + postgresql_message(b"S"))
