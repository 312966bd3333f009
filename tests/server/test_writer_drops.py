"""A writer cannot lose code by dropping what leads to it."""
import contextlib

import pytest
from harness import Client, Server, wait_until

SERVICE = "Object clone do(run := method(1))"


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("drops") / "data")) as server:
        admin, writer = server.start().connect(), server.connect()
        admin.exec("""
            box := method(value, made := Object clone; made held := getSlot("value"); made)
            chain := method(length, last, length repeat(last = box(last)); last)
            Class define("Shelf", slot("name"); slot("held"); slot("common") allocation("class"); uniqueIndex("name"))
            Class define("Bin", slot("shelf") references("Shelf") onDelete("cascade"); slot("held"))
            nil""")
        admin.call("user", "add", "root", {"password": "secret", "role": "admin"})
        admin.call("auth", "root", "secret")
        admin.call("user", "add", "wes", {"password": "secret", "role": "write"})
        writer.call("auth", "wes", "secret")
        yield admin, writer


DROPS = [
    ("x := box(box(%s))", ["remove", None, "x"]),
    ("x := box(box(%s))", ["set", "x", "held", 1]),
    ("x := list(box(list(box(%s))))", ["send", "x", "empty"]),
    ("x := list(1, box(%s))", ["send", "x", "setSize", [1]]),
    ("x := list(box(%s))", ["send", "x", "copy", [[]]]),
    ('x := Map with("k", box(%s))', ["send", "x", "mergeInPlace", [{"k": 1}]]),
    ("x := Queue clone; x put(%s)", ["remove", None, "x"]),
    ("x := Promise clone; x resolve(%s)", ["remove", None, "x"]),
    ("x := Date clone; x held := %s", ["remove", None, "x"]),
    ("x := spawn(box(%s)); x await", ["remove", None, "x"]),
    ("x := chain(1000, %s)", ["remove", None, "x"]),
    ("x := Shelf make(held := %s)", ["set", "x", "held", 1]),
    ("x := Shelf make(held := box(%s))", ["remove", "x", "held"]),
    ("x := Shelf make; x common = %s", ["set", "x", "common", 1]),
    ("x := Shelf make(held := list(%s))", ["send", "x", "delete"]),
    ("x := Shelf make; Bin make(shelf := x, held := %s)", ["send", "x", "delete"]),
    ("x := Shelf make(held := %s); x delete", ["remove", None, "x"]),
    ('Shelf upsert(name := "a", held := %s)', ["upsert", "Shelf", {"name": "a", "held": 1}]),
    ('Shelf upsert(name := "a", held := %s)', ["send", "Shelf", "upsert", [{"name": "a", "held": 1}]]),
]


@pytest.mark.parametrize("setup, op", DROPS, ids=str)
def test_only_what_leads_to_no_loose_code_can_be_dropped(clients, setup, op):
    admin, writer = clients
    admin.exec(setup % SERVICE + "; nil")
    for message in op, ["txn", [op], {"dryRun": True}]:
        assert "only an admin may replace or remove" in writer.fails(*message).message
    admin.exec(f"app := box(box({SERVICE})); nil")
    for value in "Object clone", "app held held":
        admin.exec(setup % value + "; nil")
        writer.call(*op)


def test_a_rule_does_not_let_the_role_call_drop_code(clients):
    admin, _ = clients
    admin.exec(f"""Class define("Tray", slot("held"); allow("read", true); allow("write", true))
                   tray := Tray make(held := box({SERVICE})); nil""")
    admin.call("user", "add", "ann", {"password": "secret", "role": "call"})
    with Client("%s:%d" % admin.socket.getpeername()) as caller:
        caller.call("auth", "ann", "secret")
        for op in ["set", "tray", "held", 1], ["remove", "tray", "held"], ["send", "tray", "delete"]:
            assert "only an admin may replace or remove" in caller.fails(*op).message


def test_the_last_of_two_holders_stays(clients):
    admin, writer = clients
    admin.exec(f"one := box({SERVICE}); other := box(one held); nil")
    writer.call("remove", None, "one")
    assert writer.fails("remove", None, "other").code == "denied"


def test_what_is_too_large_to_search_at_once_keeps_its_code_and_frees_the_rest(clients):
    admin, writer = clients
    admin.call("gc", {"grace": 0})
    admin.exec(f"""wide := Map clone; for(i, 1, 5000, wide atPut(i asString, i)); wide atPut("z", {SERVICE})
                   x := chain(3000, wide); removeSlot("wide"); nil""")
    writer.call("remove", None, "x")
    wait_until(lambda: admin.eval('Collector hasLocalSlot("retained") and Scheduler hasLocalSlot("searching") not'))
    assert admin.call("gc", {"grace": 0})["freed"] > 3000
    assert admin.eval("Collector retained values map(run)") == [1]
