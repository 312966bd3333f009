"""The server's command line and its listening sockets."""
import re
import stat
import subprocess

import pytest
from harness import ROOT, SERVER, Client


@pytest.mark.parametrize("options, says", [
    (["--cash", "1G"], "unknown option --cash"), (["--cache"], "needs a value"), (["--cache", "lots"], "such as"),
    (["--cache", "-1"], "such as"), (["--cache", "99999999999T"], "must be from"), (["--budget-ms", "0"], "be from"),
    (["--budget-ms", "5s"], "whole number"), (["stray"], "unexpected argument"), (["--tls-key", "k"], "go together"),
    (["--listen", "7568"], "not an address"), (["--listen", "127.0.0.1:70000"], "not an address"),
    (["--listen", "unix:" + "x" * 200], "107 bytes"), (["--listen", "unix:/no/such/place"], "no such file"),
    (["--listen", "tls:127.0.0.1:0"], "needs --tls-cert"), (["--listen", "0.0.0.0:0"], "user add"),
    (["--tls-cert", "none.pem", "--tls-key", "none.pem"], "none.pem"), (["--budget-memory", "64T"], "must be from"),
], ids=lambda value: str(value)[:40])
def test_a_wrong_option_is_named(make_server, options, says):
    assert says in make_server(*options, start=False).start_fails()


@pytest.mark.parametrize("size", ["33554432", "32M", "32768kb", "32MiB"])
def test_sizes_take_units(make_server, size):
    assert make_server("--cache", size).connect().call("stats")["cache_bytes"] == 32 << 20


def test_the_largest_budget_of_memory_works(make_server):
    assert make_server("--budget-memory", "1T").connect().eval("1 + 1") == 2


def test_the_reference_has_every_flag_with_its_default():
    page = (ROOT / "docs/reference/server.md").read_text()
    usage = subprocess.run([SERVER, "--help"], capture_output=True, text=True, check=True).stdout
    flags = re.findall(r"^  (--[\w-]+).*?(?: \((\S+)\))?$", usage, re.M)
    assert len(flags) > 20
    for flag, default in flags:
        row = rf"^\| `{flag}\b[^|]*\| `{re.escape(default)}`" if default else f"`{flag}\\b"
        assert re.search(row, page, re.M), flag


def test_a_unix_socket_is_private_and_is_taken_over_only_when_dead(make_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "db.sock"
    server = make_server(listen=f"unix:{path}")
    assert server.address == f"unix:{path}" and stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert "in use" in make_server(listen=f"unix:{path}", start=False).start_fails()
    server.connect().exec("n := 1")
    assert server.restart(kill=True).eval("n") == 1
    server.stop()
    assert not path.exists()
    path.write_text("precious")
    assert "in use" in server.start_fails() and path.read_text() == "precious"


def test_a_unix_socket_can_be_shared(make_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "db.sock"
    make_server("--socket-mode", "660", listen=f"unix:{path}")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660


def test_several_addresses(make_server):
    first, second = make_server(listen="127.0.0.1:0,localhost:0").address.split(",")
    with Client(first) as one, Client(second) as other:
        one.exec("n := 1")
        assert other.eval("n") == 1


def test_a_busy_port_and_a_busy_directory_are_refused(make_server, server, db):
    assert "in use" in make_server(listen=server.address, start=False).start_fails()
    assert str(server.data) in make_server(data=server.data, start=False).start_fails()
    assert db.call("ping") == "pong"


def test_the_data_is_private_to_its_owner(server, db):
    db.exec("n := 1")
    db.call("sweep")
    paths = [server.data, *server.data.rglob("*")]
    assert len(paths) > 2 and [path for path in paths if path.stat().st_mode & 0o077] == []
