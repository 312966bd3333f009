"""`slotdb bench` at a tiny size. Its figures are not judged."""
import json
import signal
import subprocess

from harness import SLOTDB, environment

TINY = ["--accounts", 50, "--clients", 3]


def test_bench_does_the_work_it_reports_and_leaves_other_data_alone(server, db):
    db.exec('accounts := Map with("a:10000001", 5); bank := "mine"')
    names, before = db.eval("Lobby slotNames sort"), db.call("stats")["commit"]
    done = server.slotdb("--json", "bench", *TINY, "--depth", 200, "--duration-ms", 30)
    read, write, transfer = json.loads(done.stdout)
    assert [row["work"] for row in (read, write, transfer)] == ["read", "write", "transfer"]
    for row in read, write, transfer:
        assert row["requests"] >= 3 * 200
        assert 0 < row["p50_ms"] <= row["p99_ms"] <= row["p999_ms"] <= row["worst_ms"]

    changes = db.call("changes", before, {"limit": 10**6})["changes"]
    visits = [change["value"] for change in changes if change.get("slot") == "visits" and change["value"]]
    assert len(set(visits)) == write["requests"]
    assert sum(change.get("slot") == "balance" for change in changes) == 50 + 2 * transfer["requests"]
    assert db.eval("Lobby slotNames sort") == names
    assert db.eval("list(accounts, bank)") == [{"a:10000001": 5}, "mine"]


def start_bench(server, db, work, milliseconds):
    """Gives the process and the name of its accounts, once it has written to one."""
    command = [SLOTDB, "--connect", server.address, "bench", work, *TINY, "--duration-ms", milliseconds]
    process = subprocess.Popen(list(map(str, command)), env=environment(), text=True, stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE)
    while db.call("stats")["commit"] < 3:
        assert process.poll() is None, process.communicate()
    return process, db.eval('Lobby slotNames detect(beginsWithSeq("bench_"))')


def test_bench_fails_at_an_error_reply(server, db):
    process, name = start_bench(server, db, "write", 60000)
    db.call("remove", name, "a:10000007")
    _, errors = process.communicate()
    assert process.returncode == 1 and "not_found" in errors
    assert db.fails("get", None, name).code == "not_found"


def test_bench_fails_if_money_appears(server, db):
    process, name = start_bench(server, db, "transfer", 1500)
    db.eval('account := Lobby getSlot(name) at("a:10000007"); account balance = account balance + 1', name=name)
    _, errors = process.communicate()
    assert process.returncode == 1 and "hold 50000001 in place of 50000000" in errors


def test_an_interrupted_bench_removes_its_accounts(server, db):
    process, name = start_bench(server, db, "write", 60000)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0] == "" and process.returncode != 0
    assert db.fails("get", None, name).code == "not_found"


def test_bench_names_an_unknown_kind_of_work(server):
    done = server.slotdb("bench", "wirte", check=False)
    assert done.returncode == 2 and "'wirte' is not read, write or transfer" in done.stderr
