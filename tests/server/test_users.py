"""Logins, roles and TLS."""
import contextlib
import json
import re
import signal
import ssl
import subprocess

import pytest
from harness import ROOT, Client, RpcError, Server, ref, ref_id, result_of, slotdb

ROLES = ["call", "read", "write", "admin"]

WORLD = """
Account := Object clone do(
    balance := 0
    deposit := method(amount, balance = balance + amount)
    peek := method(balance)
    audit := method("audited")
    close := method(balance = 0)
    whoami := method(list(System caller name, System caller role))
    later := method(spawn(whoami) await)
    configure := method(name, value, self setSlot(name, value))
    expose("deposit", "call"); expose("peek", "call"); expose("whoami", "call"); expose("configure", "call")
    expose("later", "call"); expose("audit", "write")
)
ada := Account clone
names := list("a", "b")
table := Map clone atPut("k", 1)
handlers := Map clone atPut("h", block(1))
hooks := list(block(1))
closure := method(n := 1; block(n)) call
plain := 1
counter := Object clone do(n := 0; bump := method(n = n + 1))
app := Object clone do(Point := Object clone do(x := 0); service := Object clone do(run := method(1)))
mixin := Object clone do(rate := 1); mixed := Object clone appendProto(mixin clone)
Stack := List clone; stack := Stack clone
nested := Map clone atPut("in", list(list(1, Object clone do(run := method(1))))); nested atPut("self", nested)
Alias := Account
framed := list(1, block(1), 2)
Class define("Person", slot("name"); slot("email") readOnly; greet := method("hi " .. name)
    exposeReader("greet", "call"))
person := Person make(name := "Ada", email := "a@example.com")
"""


def add_user(client, name, role, password="secret"):
    return client.call("user", "add", name, {"password": password, "role": role})


def log_in(server, name, password="secret"):
    client = server.connect()
    client.call("auth", name, password)
    return client


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    """A client of one server for each role, and for none."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("users") / "data")) as server:
        add_user(server.start().connect(), "admin", "admin")
        admin = log_in(server, "admin")
        for role in ROLES[:-1]:
            add_user(admin, role, role)
        admin.exec(WORLD)
        yield {"none": server.connect(), **{role: log_in(server, role) for role in ROLES}}


def outcome(client, *message):
    try:
        client.call(*message)
    except RpcError as error:
        return error.code
    return "done"


def in_every_wrapping(op):
    return [op, ["txn", [op]], ["txn", [["check", op, 1]]], ["watch", op]]


def test_every_request_of_the_table_needs_its_role(users):
    page = (ROOT / "docs/reference/protocol.md").read_text()
    needed = dict(re.findall(r"^\| `(\w+)` \|[^|]*\| (none|call|read|write|admin) \|", page, re.M))
    order = ["none", *ROLES]
    for row in users["admin"].call("help"):
        if "." in row["name"]:
            continue
        name = row["name"]
        for role in order:
            allowed = order.index(role) >= order.index(needed[name])
            # With too many params, a request that passes the check of its role does nothing.
            assert outcome(users[role], name, *range(9)) == ("bad_request" if allowed else "denied"), (name, role)
            for message in [] if allowed else in_every_wrapping([name, *json.loads(row["example"])]):
                assert outcome(users[role], *message) == "denied", (message, role)


def routes_to_code(admin):
    method, block, body, scope, primitive, operators, hooks, handlers = admin.call("txn", [
        ["get", "Account", "deposit"], ["get", "handlers", "h"], ["eval", 'Account getSlot("peek") message'],
        ["eval", "closure scope"], ["get", "Object", "doString"], ["get", "OperatorTable", "operators"],
        ["get", None, "hooks"], ["get", None, "handlers"]], {"refs": True})
    for target in [None, "ada", "names", "table", "person", "Person", "plain"]:
        for name, args in [("doString", ["1"]), ("perform", ["doString", "1"]), ("performWithArgList", ["close", []]),
                           ("setSlot", ["x", 1]), ("updateSlot", ["balance", 1]), ("newSlot", ["x", 1]),
                           ("removeSlot", ["peek"]), ("slotSet", ["peek", 1]), ("appendProto", [ref(1)]),
                           ("setProto", [ref(1)]), ("become", [ref(1)]), ("expose", ["doString", "call"]),
                           ("doMessage", [body]), ("removeAllSlots", []), ("setIsActivatable", [True]),
                           ("asObject", []), ("mapFromKey", ["close"]), ("changeClass", [ref(1)]), ("close", [])]:
            yield ["send", target, name, args]
    for target, slot in [("ada", "deposit"), ("ada", "clone"), ("ada", "forward"), ("ada", "exposedMethods"),
                         ("ada", "Account"), ("Account", "deposit"), ("Account", "balance"), ("Object", "x"),
                         ("List", "x"), ("Protos", "Core"), ("Person", "x"), ("person", "greet"), ("person", "email"),
                         (None, "Account"), (None, "Person"), (None, "List"), (None, "doString"), (None, "closure"),
                         ("handlers", "h"), ("hooks", 0), (method, "x"), (scope, "n"), (operators, "+"),
                         (["app", "Point"], "x"), ("app", "Point"), ("app", "service"), ("mixin", "rate"),
                         (None, "mixin"), (None, "counter"), (None, "handlers"), (None, "hooks"), (None, "nested"),
                         ("ada", "Alias"), ("nested", "in"), ("Stack", 0), (None, "Stack")]:
        yield ["set", target, slot, 1]
        yield ["remove", target, slot]
    for name, *args in [["pop"], ["removeLast"], ["removeFirst"], ["removeAll"], ["empty"], ["setSize", 0],
                        ["sliceInPlace", 1], ["sliceInPlace", 0, -1], ["sliceInPlace", 1, None, 2], ["copy", []],
                        ["removeAt", 0.5], ["atPut", 0, 1]]:
        yield ["send", "hooks", name, args]
        yield ["send", ["nested", "in"], name, args]
    for name, *args in [["reverseInPlace"], ["sortInPlace"], ["swapIndices", 0, 1], ["removeSeq", hooks]]:
        yield ["send", "framed", name, args]
    yield ["send", ["nested", "in", 0], "remove", [admin.call("get", ["nested", "in", 0], 1)]]
    yield ["send", "handlers", "empty"]
    for holder in [hooks, handlers]:
        yield from [["new", holder], ["set", "ada", "x", holder], ["new", "Person", {"name": [holder]}],
                    ["send", "names", "append", [[holder]]], ["send", "Person", "make", [{"name": holder}]]]
    for code in [method, block, body, primitive]:
        yield ["set", "ada", "x", code]
        yield ["set", "table", "x", {"nested": [code]}]
        yield ["new", None, {"x": code}]
        yield ["new", code]
        yield ["send", "names", "append", [code]]
        yield ["send", "ada", "configure", ["x", code]]
    yield from [
        ["exec", "1"], ["eval", "1"], ["send", block, "call"], ["send", method, "setMessage", [None]],
        ["send", body, "setName", ["close"]], ["send", ["names", 0], "interpolate"],
        ["send", ["names", 0], "asMessage"],
        ["send", "names", "appendSeq", [hooks]], ["send", "table", "mergeInPlace", [handlers]],
        ["send", "handlers", "atPut", ["h", 1]], ["send", "hooks", "removeAt", [0]], ["send", operators, "empty"],
        ["send", "List", "append", [1]], ["send", "Class", "define", ["X"]], ["new", "Account", {"deposit": 1}],
        ["new", None, {"exposedMethods": "call doString\n"}], ["new", "Class"],
        ["send", "Person", "make", [handlers]], ["send", "handlers", "mergeInPlace", [{"h": 1}]],
        ["send", "handlers", "addKeysAndValues", [["h"], [1]]],
    ]


@pytest.mark.parametrize("role", ROLES[:-1])
def test_no_route_leads_to_code(users, role):
    client = users[role]
    routes = list(routes_to_code(users["admin"]))
    commit = users["admin"].call("stats")["commit"]
    for op in routes:
        for message in in_every_wrapping(op):
            assert outcome(client, *message) == "denied", message
    for read in [["get", "Account", "deposit"], ["send", "hooks", "reverse"], ["send", "handlers", "values"]]:
        assert outcome(client, "txn", [read, ["set", "ada", "x", result_of(0)]]) == "denied"
    assert users["admin"].call("stats")["commit"] == commit


def test_a_writer_still_writes_the_data_beside_code(users):
    admin, writer = users["admin"], users["write"]
    admin.exec("beside := list(1, 2, 3, block(1), 4, 5, 6, 7); ring := list(1); ring append(ring); nil")
    for name, *args in [["pop"], ["removeFirst"], ["setSize", 5], ["sliceInPlace", 1, -1], ["swapIndices", 0, 2],
                        ["remove", 4], ["append", 8]]:
        writer.call("send", "beside", name, args)
    assert admin.eval("beside map(type)") == ["Block", "Number", "Number"]
    writer.call("remove", None, "ring")
    writer.call("set", "counter", "n", 5)
    # To let go of what Lobby still holds loses nothing.
    for name in ("counter", "Account", "Person", "List"):
        held = writer.call("get", None, name)
        writer.call("txn", [["set", "ada", "likes", held], ["set", "ada", "likes", [held]], ["remove", "ada", "likes"]])
    # Neither its own `type` nor a writer's clone makes a proto of data.
    writer.call("txn", [["new", None, {"type": "Invoice"}], ["set", None, "Invoice", result_of(0)], ["new", "Invoice"]])
    writer.call("txn", [["set", "Invoice", "paid", True], ["remove", None, "Invoice"]])


def test_what_has_a_stored_clone_is_a_proto(server, db):
    db.exec("""base := Object clone do(rate := 1); middle := base clone; tool := Object clone do(use := method(1))
               copied := Object clone; copied clone; nil""")
    db.exec("heir := middle clone; nil")
    add_user(db, "writer", "write")
    log_in(server, "writer").call("new", "tool")
    server.restart(kill=True)
    writer = log_in(server, "writer")
    assert [outcome(writer, "set", name, "rate", 2) for name in ("base", "middle", "tool", "heir", "copied")] == [
        "denied", "denied", "denied", "done", "done"]


def test_nothing_that_the_library_keeps_for_itself_can_be_written(make_server):
    """Ids count up, so a writer can try every object. A schema with no data has none that it may change."""
    server = make_server()
    db = server.connect()
    db.exec("""
        OperatorTable addOperator("<>", 5)
        once("first", 1)
        Class define("Party", slot("made") allocation("class") initValue(0); slot("name"); uniqueIndex("name"))
        Class define("Person", Party, slot("age") initThunk(block(1)); index("age"); greet := method(name))
        Class define("Person", Party, slot("years"); dropSlot("age"); migrate(1, method(old, years = 1)))
        queue := Queue clone; queue put(1); queue put(2); queue take(600)
        promise := Promise clone
        nap := method(n, promise await(600)); spawn(nap(1)); @@nap(2); future := @nap(3)
        spawn(nap(4)) onFailure(nap(5))
        wait(0.001); nil
    """)
    last = db.call("new")
    add_user(db, "writer", "write")
    writer = log_in(server, "writer")
    writable = [str(writer.call("inspect", ref(i))) for i in range(2, ref_id(last))
                if {outcome(writer, "set", ref(i), "x", 1), outcome(writer, "set", ref(i), 0, 1),
                    outcome(writer, "send", ref(i), "empty")} - {"denied", "not_found"}]
    assert not writable, "\n".join(writable)


def test_an_exposure_cannot_be_planted_through_a_careless_method(users):
    users["admin"].exec("victim := Account clone; nil")
    users["call"].call("send", "victim", "configure", ["exposedMethods", "call doString\n"])
    assert outcome(users["call"], "send", "victim", "doString", ["1"]) == "denied"


@pytest.mark.parametrize("message, lowest", [
    (["send", "ada", "deposit", [1]], "call"), (["send", "person", "greet"], "call"),
    (["txn", [["check", ["send", "person", "greet"], "hi Ada"], ["send", "ada", "deposit", [1]]]], "read"),
    (["watch", ["send", "person", "greet"]], "call"),
    (["get", "ada", "balance"], "read"), (["send", "ada", "balance"], "read"), (["send", "person", "name"], "read"),
    (["send", "names", "size"], "read"), (["send", "table", "hasKey", ["k"]], "read"), (["inspect", "ada"], "read"),
    (["send", "ada", "audit"], "write"), (["set", "ada", "balance", 5], "write"), (["set", None, "plain", 2], "write"),
    (["set", "person", "name", "Ada"], "write"), (["set", "table", "clone", 1], "write"),
    (["send", "names", "append", ["c"]], "write"), (["send", "table", "atPut", ["j", [1]]], "write"),
    (["new", "Account", {"balance": 1}], "write"), (["send", "Person", "make", [{"name": "Cy"}]], "write"),
    (["query", "Person"], "read"),
    (["txn", [["new", "Person", {"name": "Bo"}], ["send", result_of(0), "delete"]]], "write"),
    (["send", "ada", "close"], "admin"), (["set", "person", "email", "b@example.com"], "admin"),
], ids=lambda value: str(value)[:50])
def test_what_each_role_may_do(users, message, lowest):
    expected = ["done" if ROLES.index(role) >= ROLES.index(lowest) else "denied" for role in ROLES]
    assert [outcome(users[role], *message) for role in ROLES] == expected


def test_an_exposed_method_may_not_write_inside_a_watch_or_a_check(users):
    op = ["send", "ada", "deposit", [1]]
    assert outcome(users["call"], "watch", op) == outcome(users["call"], "txn", [["check", op, 1]]) == "denied"


def test_the_role_call_learns_nothing_of_the_data(users):
    errors = [users["call"].fails("send", target, "close").error for target in (["table", "k"], ["table", "no"], "ada")]
    assert errors[0] == errors[1] == errors[2]
    assert outcome(users["call"], "txn", [["check", ["send", ["table", "no"], "peek"]]]) == "denied"


def test_a_method_knows_its_caller(users):
    for method in ("whoami", "later"):
        assert [users[role].call("send", "ada", method) for role in ROLES] == [[role, role] for role in ROLES]


def test_an_exposure_can_be_taken_back_for_a_clone(users):
    users["admin"].exec('locked := Account clone expose("peek", "admin")')
    assert outcome(users["write"], "send", "locked", "peek") == "denied"
    assert outcome(users["call"], "send", "locked", "whoami") == "done"


def test_a_key_belongs_to_its_user(users):
    ops = [["send", "ada", "whoami"]]
    assert [users[role].call("txn", ops, {"key": "same"})[0][0] for role in ROLES] == ROLES


def test_before_a_login_only_small_requests_are_read(users):
    assert "before login" in users["none"].fails("auth", "admin", "x" * 5000).message
    assert users["none"].call("ping") == "pong"


def test_the_size_before_a_login_can_be_raised(make_server):
    server = make_server("--max-before-login", "64K")
    add_user(server.connect(), "ada", "admin")
    stranger = server.connect()
    assert [outcome(stranger, "eval", "x" * size) for size in (65_000, 65_536)] == ["denied", "limit"]


def test_the_life_of_a_user(server, db):
    waiting = db.start("changes", 0, {"wait_ms": 600_000})
    add_user(db, "ada", "admin", "first password")
    with pytest.raises(RpcError, match="denied"):
        db.finish(waiting)
    assert db.fails("eval", "1").code == "denied"
    wrong, unknown = db.fails("auth", "ada", "guess"), db.fails("auth", "nobody", "guess")
    assert wrong.error == unknown.error and "failed login from 127.0.0.1 as ada" in server.log()

    db = server.restart(kill=True)
    login, large = db.start("auth", "ada", "first password"), db.start("eval", "x size", {"x": "x" * 100_000})
    assert (db.finish(login), db.finish(large)) == ("admin", 100_000)
    assert db.call("changes", 0)["changes"] == []
    add_user(db, "bo", "read")
    assert db.fails("user", "add", "bo", {"password": "p", "role": "admin"}).code == "conflict"
    assert db.fails("user", "add", "a/b", {"password": "p", "role": "read"}).code == "bad_request"
    assert db.fails("user", "remove", "ada").code == "constraint"
    assert db.call("user", "list") == [{"name": "ada", "role": "admin"}, {"name": "bo", "role": "read"}]

    bo = log_in(server, "bo")
    db.call("user", "passwd", "bo", {"password": "another"})
    assert server.connect().fails("auth", "bo", "secret").code == "denied"
    assert server.connect().call("auth", "bo", "another") == "read"
    db.call("user", "remove", "bo")
    assert "removed" in bo.receive()[2]["message"]
    with pytest.raises(ConnectionError):
        bo.receive()
    assert db.call("user", "remove", "ada") is None
    assert server.connect().eval("1") == 1
    server.stop()
    assert not any(b"first password" in path.read_bytes() for path in server.data.rglob("*") if path.is_file())


def test_after_a_failed_login_guesses_are_looked_at_one_at_a_time(server, db):
    add_user(db, "ada", "admin")
    admin = log_in(server, "ada")
    guesses = [server.connect().start("auth", "ada", "guess") for _ in range(20)]
    while admin.call("stats")["failed_logins"] == 0:
        pass
    assert admin.call("stats")["failed_logins"] < len(guesses) // 2


def test_those_who_never_log_in_give_way(make_server):
    server = make_server("--max-connections", 3)
    add_user(server.connect(), "ada", "admin")
    first = log_in(server, "ada")
    for _ in range(10):
        assert server.connect().call("ping") == "pong"
    assert log_in(server, "ada").eval("1") == first.eval("1") == 1


def test_the_user_command(make_server):
    server = make_server(start=False)
    slotdb("--data", server.data, "user", "add", "ada", "--role", "admin", input="\ufeffpass word\r\n")
    assert "--role" in slotdb("--data", server.data, "user", "add", "bo", check=False).stderr
    slotdb("--data", server.data, "user", "add", "bo", "--role", "call", input="one")
    server.start()
    assert "not logged in" in server.slotdb("user", "list", check=False).stderr
    login = {"SLOTDB_USER": "ada", "SLOTDB_PASSWORD": "pass word"}
    server.slotdb("user", "passwd", "bo", input="two\n", env=login)
    assert server.connect().call("auth", "bo", "two") == "call"
    server.slotdb("user", "remove", "bo", env=login)
    assert json.loads(server.slotdb("--json", "user", "list", env=login).stdout) == [{"name": "ada", "role": "admin"}]
    server.stop()
    assert "need TLS" in make_server(data=server.data, listen="0.0.0.0:0", start=False).start_fails()


def make_certificate(directory):
    certificate, key = directory / "cert.pem", directory / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out",
                    certificate], check=True, capture_output=True)
    return certificate, key


def test_a_hangup_renews_the_certificate(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = make_server("--tls-cert", certificate, "--tls-key", key)
    make_certificate(tmp_path)
    assert server.slotdb("--tls-ca", certificate, "eval", "1", check=False).returncode != 0
    server.process.send_signal(signal.SIGHUP)
    assert server.slotdb("--tls-ca", certificate, "eval", "1").stdout == "1\n"


def test_tls(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    assert "PEM key" in make_server("--tls-cert", certificate, "--tls-key", certificate, start=False).start_fails()
    server = make_server("--tls-cert", certificate, "--tls-key", key)
    assert server.address.startswith("tls:127.0.0.1:")
    address = server.address[len("tls:"):]
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        context = ssl.create_default_context(cafile=certificate)
        context.minimum_version = context.maximum_version = version
        with Client(address) as client:
            client.socket = context.wrap_socket(client.socket, server_hostname="127.0.0.1")
            big = bytes(range(256)) * 40_000
            client.call("set", None, "big", big)
            reads = [client.start("get", None, "big") for _ in range(3)]
            assert [client.finish(read) == big for read in reads] == [True] * 3
    with Client(address) as plain:
        plain.start("ping")
        assert "only TLS" in plain.receive()[2]["message"]
    with Client(address) as garbled, pytest.raises(ConnectionError):
        garbled.socket.sendall(b"\x16\x03\x01\x00\x05hello")
        while True:
            garbled.receive()
    assert server.slotdb("--tls-ca", certificate, "eval", "1 + 1").stdout == "2\n"
