"""What the role `call` cannot name, see or undo, and what holds for every role below admin."""
import contextlib
import json

import msgpack
import pytest
from harness import RpcError, Server, ref, ref_id, slotdb, wait_until

SECRET = "hunter2"

WORLD = """
Account := Object clone do(
    balance := 0; pin := "hunter2"; tags := nil; note := nil
    deposit := method(n, balance = balance + n)
    depositLater := method(n, wait(0); deposit(n))
    depositInTask := method(n, spawn(deposit(n)) await)
    pay := method(to, n, to deposit(n); nil)
    setTags := method(l, tags = l; nil)
    clear := method(tags empty; nil)
    me := method(self); meLater := method(wait(0); self)
    peek := method(balance); sneak := method(balance = 1)
    open := method(Account clone)
    list("deposit", "depositLater", "depositInTask", "pay", "setTags", "clear", "me", "meLater", "open") foreach(name,
        expose(name, "call"))
    exposeReader("peek", "call"); exposeReader("sneak", "call"); exposeReader("me", "call")
)
ada := Account clone; ada pin = "hunter2"; ada note = Account clone
accounts := Map with("ada", ada); ranks := list(ada); victims := list(1, 2)
Bank := Object clone do(total := 0; add := method(n, total = total + n); expose("add", "call"))
Registry := Map clone do(count := 0; add := method(n, count = count + n); expose("add", "call"))
Class define("Member", slot("email"); slot("age") ofType(Number); uniqueIndex("email")
    slot("joined") allocation("class") initValue(0)
    rate := 1
    setRate := method(n, rate = n); expose("setRate", "call")
    join := method(classSlotSet("joined", classSlotRef("joined") + 1); nil); expose("join", "call")
    hello := method("hello"); exposeReader("hello", "call")
)
member := Member make(email := "hunter2"); gone := Member make(email := "gone"); gone delete
door := Object clone do(
    tries := 0; steps := 0; gate := Promise clone
    login := method(password, if(password == "hunter2", return "welcome"); tries = tries + 1; "no " .. password)
    slowLogin := method(for(i, 1, 3000000, nil); tries = tries + 1)
    twoSteps := method(steps = 1; gate await; steps = 2)
    list("login", "slowLogin", "twoSteps") foreach(name, expose(name, "call"))
)
lab := Object clone do(
    secrets := Map with("key", "hunter2"); items := list("hunter2"); diary := "hunter2" asMutable; last := nil
    store := method(secrets atPut("k", 1))
    expose("run", "call")
)
"""


def log_in(server, name):
    client = server.connect()
    client.call("auth", name, "secret")
    return client


def populate(server):
    db = server.connect()
    db.exec(WORLD)
    db.call("user", "add", "root", {"password": "secret", "role": "admin"})
    db.call("auth", "root", "secret")
    for name, role in (("ann", "call"), ("bob", "call"), ("wes", "write")):
        db.call("user", "add", name, {"password": "secret", "role": role})
    return db


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("call") / "data", "--max-reply", "64K")) as started:
        populate(started.start())
        yield started


@pytest.fixture(scope="module")
def root(server):
    return log_in(server, "root")


@pytest.fixture(scope="module")
def ann(server):
    return log_in(server, "ann")


@pytest.fixture(scope="module")
def wes(server):
    return log_in(server, "wes")


def signed_id(reference):
    assert (reference.code, len(reference.data)) == (7, 24)
    return int.from_bytes(reference.data[:8], "big")


# ---- Naming objects ----

def test_a_reference_serves_only_the_user_who_was_given_it(server, root, ann):
    given = ann.call("send", "ada", "me")
    assert signed_id(given) == ref_id(root.call("get", None, "ada"))
    assert log_in(server, "ann").call("send", given, "me") == given
    assert log_in(server, "bob").fails("send", given, "me").code == "denied"
    assert root.call("get", given, "pin") == SECRET


def test_every_way_out_gives_the_same_signed_reference(ann):
    given = ann.call("send", "ada", "me")
    keyed = ["txn", [["send", "ada", "meLater"]], {"key": "again", "refs": True, "kinds": True}]
    assert [ann.call("send", "ada", "meLater"), ann.call("watch", ["send", "ada", "me"])[1], *ann.call(*keyed),
            *ann.call(*keyed)] == [given] * 4
    assert ann.call("txn", [["check", ["send", "ada", "me"], given]]) == [None]


def test_no_place_takes_an_id_or_a_forged_reference(root, ann):
    victims = root.call("txn", [["get", None, "victims"]], {"refs": True})[0]
    mac = ann.call("send", "ada", "me").data[8:]
    for named in victims, msgpack.ExtType(7, victims.data + mac), ref(2 ** 40):
        for message in (["send", "ada", "setTags", [named]], ["send", "ada", "setTags", [[{"k": named}]]],
                        ["send", named, "me"], ["send", [named, 0], "me"], ["watch", ["send", "ada", "me", [named]]],
                        ["txn", [["check", ["send", "ada", "me"], named]]]):
            assert ann.fails(*message).code == "denied", message
    assert root.call("get", None, "victims") == [1, 2]


def test_a_path_takes_one_slot_of_lobby_and_then_only_entries(ann):
    given = ann.call("send", "ada", "me")
    assert ann.call("send", ["accounts", "ada"], "me") == ann.call("send", ["ranks", 0], "me") == given
    unknown = ann.fails("send", "nothing", "me").error
    for path in (["ada", "note"], [given, "note"], ["Lobby", "ada"], ["accounts", "ada", "note"], ["List", "ada"],
                 ["ranks", "x"], ["ranks", True], ["accounts", 1], ["accounts", "eve"], ["nothing", True]):
        assert ann.fails("send", path, "me").error == unknown, path
    for path in ["accounts", "ada"], ["accounts", "eve"]:
        assert ann.fails("send", path, "hidden", [msgpack.ExtType(99, b"")]).error == unknown


def test_references_outlast_a_restart_a_backup_and_a_dump(make_server, tmp_path):
    server = make_server()
    populate(server)
    early = log_in(server, "ann").call("send", "ada", "me")
    server.restart(kill=True)
    login = {"SLOTDB_USER": "root", "SLOTDB_PASSWORD": "secret"}
    server.slotdb("backup", tmp_path / "backup", env=login)
    (tmp_path / "dump").write_text(server.slotdb("dump", "--users", env=login).stdout)
    assert "secret/" not in server.slotdb("dump", env=login).stdout
    late = log_in(server, "ann").call("send", "Account", "open")
    for verb, source in ("restore", "backup"), ("load", "dump"):
        slotdb("--data", tmp_path / verb, verb, tmp_path / source)
        copy = make_server(data=tmp_path / verb)
        ann = log_in(copy, "ann")
        assert ann.call("send", early, "me") == early
        # The copy gives the later id to another object, which the old reference must not reach.
        log_in(copy, "root").exec("others := list(); 9 repeat(others append(Account clone)); nil")
        assert ann.fails("send", late, "me").message.startswith("this reference was not given")


def test_a_kept_result_keeps_its_objects(make_server):
    server = make_server()
    root = populate(server)
    ann = log_in(server, "ann")
    [made] = ann.call("txn", [["send", "Account", "open"]], {"key": "k"})
    root.call("gc", {"grace": 0})
    assert ann.call("send", made, "peek") == 0


# ---- Seeing data ----

def run(root, client, body):
    root.exec(f"lab run := method({body}); nil")
    return client.call("send", "lab", "run")


@pytest.mark.parametrize("body", [
    '"Hello, " .. ada', '"#{ada}" interpolate', "list(ada) join", "list(list(ada)) asString", "member asString",
    'wait(0); "Hello, " .. ada', "spawn(ada asString) await", 'Exception raise("bad: " .. ada)',
    "ada pin println; nil", "wait(0); ada pin println; nil", 'try(member age = ada pin) error',
    "member age = ada pin", "Member make(email := ada pin)", "Date fromString(ada pin, \"%Y\")",
    "ada pin parseJson", "wait(0); member age = ada pin", "Member instances limit(ada pin)",
    "Queue clone ack(ada pin)",
])
def test_neither_text_nor_an_error_shows_a_slot(root, ann, body):
    try:
        seen = run(root, ann, body)
    except RpcError as error:
        seen = error.error
        assert "stack" not in seen
    assert SECRET not in repr([seen, ann.notifications])


def test_an_error_keeps_its_names_and_loses_its_numbers(root, ann, wes):
    root.exec("lab run := method(list(1) atPut(4711, 0)); nil")
    assert ann.fails("send", "lab", "run").message == "index out of bounds: ? is outside a list of ?"
    assert "4711" in wes.fails("send", "lab", "run").message
    root.exec('lab run := method(Member make(email := "hunter2")); nil')
    assert ann.fails("send", "lab", "run").message == "a Member already has the same email, which must be unique"
    assert SECRET in run(root, wes, "ada asString")


@pytest.mark.parametrize("body, result", [
    ('secrets atPut("k", 1)', None), ('secrets removeAt("none")', None), ("store", None), ("return store", None),
    ("items append(1)", None), ("items appendIfAbsent(1)", None), ("items removeSeq(list)", None),
    ("secrets addKeysAndValues(list, list)", None), ("items insertAfter(1, 1)", None),
    ("items sortInPlaceBy(block(a, b, false))", None),
    ("items preallocateToSize(9)", None), ('diary appendSeq("x")', None), ("if(true, store, 1)", None),
    ("list(1) foreach(x, store)", None), ("for(i, 1, 2, store)", None), ("atomic(store)", None),
    ("list(1) foreach(x, return store); 1", None), ("loop(break(store))", None),
    ("kept := store; last = 1; kept", None),
    ("last = store", None), ("wait(0); store", None), ("list(1, store)", [1, None]),
    ("list(1, 2) map(x, store)", [None] * 2),
    ("spawn(store) await", None), ("spawn(spawn(store) await) await", None), ("spawn(store) await size", 2),
    ("store; secrets keys", ["k", "key"]), ("store size", 2), ("list append(1)", [1]),
    ('Map clone atPut("a", 1)', {"a": 1}),
    ("victims append(3); victims pop; victims", [1, 2]), ("l := victims; if(true, l remove(9)); l", [1, 2]),
    ("list(9) foreach(x, victims remove(x)); victims", [1, 2]), ("for(i, 8, 9, victims remove(i)); victims", [1, 2]),
    ("if(victims remove(9) size > 0, victims)", [1, 2]), ("last = victims remove(9); victims", [1, 2]),
])
def test_a_collection_that_its_mutator_gave_back_comes_as_nil(root, ann, body, result):
    assert run(root, ann, body) == result


def test_a_future_does_not_lead_to_the_collection_that_it_becomes(root, ann):
    future = run(root, ann, 'last = Object clone do(get := method(lab victims)) @get')
    wait_until(lambda: root.eval("lab last size") == 2)
    assert "has become a collection" in ann.fails("send", "ada", "setTags", [future]).message


def test_a_future_does_not_become_what_a_mutator_gave_back(root, ann):
    run(root, ann, "last = self @store")
    wait_until(lambda: root.eval("lab last size") == 2)
    assert SECRET not in str(run(root, ann, "last"))


def test_the_role_call_gets_a_copy_where_others_get_a_reference(root, ann, wes):
    assert run(root, wes, "store") == {"key": SECRET, "k": 1}
    run(root, ann, "victims")
    assert ann.call("txn", [["send", "lab", "run"]], {"refs": True, "kinds": True}) == [[1, 2]]


# ---- Results without effects ----

@pytest.mark.parametrize("password", [SECRET, "guess"])
def test_no_form_of_request_gives_a_free_guess(ann, password):
    login = ["send", "door", "login", [password]]
    for message in (["txn", [login], {"dryRun": True}], ["txn", [login], {"readonly": True}], ["watch", login],
                    ["txn", [["check", login, "welcome"]]],
                    ["txn", [login, ["check", msgpack.ExtType(2, bytes(4)), 1]]],
                    ["txn", [login, ["send", "door", "nothing"]]], ["txn", [login, login]]):
        assert ann.fails(*message).code == "denied", message


def test_a_result_that_is_too_large_does_not_undo_the_call(root, ann):
    before = root.call("get", "door", "tries")
    login = ["send", "door", "login", ["x" * 70_000]]
    for message in login, ["txn", [login], {"key": "large"}], ["txn", [login], {"key": "large"}]:
        error = ann.fails(*message).error
        assert (error["code"], error["committed"]) == ("limit", True)
    assert root.call("get", "door", "tries") == before + 2


def test_a_long_call_is_neither_cancelled_nor_run_on_a_reader(server, root):
    before, runs = root.call("get", "door", "tries"), root.call("stats")["reader_runs"]
    for leave in (lambda client, call: client.call("cancel", call)), (lambda client, call: client.close()):
        client = log_in(server, "ann")
        requests = root.call("stats")["requests"]
        call = client.start("send", "door", "slowLogin")
        while (stats := root.call("stats"))["requests"] == (requests := requests + 1):
            pass
        rival = root.start("get", "door", "tries")
        assert not leave(client, call)
        assert root.finish(rival) == (before := before + 1), stats
    assert root.call("stats")["reader_runs"] == runs


def test_a_reader_can_be_watched_and_never_writes(root, ann, wes):
    watch, balance = ann.call("watch", ["send", "ada", "peek"])
    assert ann.call("txn", [["send", "member", "hello"]], {"readonly": True}) == ["hello"]
    ann.call("send", "ada", "deposit", [5])
    method, (updated, _, value) = ann.notification()
    assert (method, updated, value) == ("update", watch, balance + 5)
    ann.call("unwatch", watch)
    for client in ann, wes:
        assert "exposeReader" in client.fails("send", "ada", "sneak").message


def test_a_call_that_met_a_limit_meets_it_again_before_it_runs(make_server):
    server = make_server("--max-user-tasks", 1)
    root = populate(server)
    root.exec('door login := method(password, if(password == "hunter2", "welcome", spawn(gate await); "no")); nil')
    ann = log_in(server, "ann")
    assert ann.call("send", "door", "login", ["guess"]) == "no"
    errors = [ann.fails("send", "door", "login", [password]).error for password in ("guess", SECRET)]
    assert errors[0] == errors[1] and "--max-user-tasks" in errors[0]["message"]
    assert ann.call("send", "ada", "deposit", [1]) == 1
    root.eval("door gate resolve(1)")
    wait_until(lambda: not root.call("tasks")["rows"])
    assert ann.call("send", "door", "login", [SECRET]) == "welcome"


def test_a_call_that_could_not_suspend_is_refused_before_it_runs(make_server):
    server = make_server("--max-waiting", 1)
    populate(server)
    ann = log_in(server, "ann")
    ann.start("send", "door", "twoSteps")
    assert ann.fails("send", "door", "login", [SECRET]).code == "limit"


# ---- Every role below admin ----

@pytest.mark.parametrize("user", ["ann", "wes"])
def test_a_method_cannot_change_a_class_or_a_proto_with_clones(server, root, user):
    client = log_in(server, user)
    proto = client.call("send", "Account", "me")
    for target, name, argument in ("Account", "deposit", [1]), ("Account", "depositLater", [1]), \
            ("Member", "setRate", [2]), ("ada", "pay", [proto, 1]), ("Account", "depositInTask", [1]):
        assert "only an admin's call" in client.fails("send", target, name, argument).message, name
    assert root.eval("list(Account balance, Member rate)") == [0, 1]
    joined = root.eval("member joined")
    client.call("send", "Member", "join")
    assert root.eval("member joined") == joined + 1


@pytest.mark.parametrize("kind", ["Object", "Map"])
def test_a_capitalised_object_is_guarded_only_while_it_has_clones(root, ann, kind):
    root.exec(f'{kind}Hub := {kind} clone do(n := 0; add := method(n = n + 1); expose("add", "call")); nil')
    assert ann.call("send", f"{kind}Hub", "add") == 1
    root.exec(f"heir := {kind}Hub clone; nil")
    assert ann.fails("send", f"{kind}Hub", "add").code == "denied"
    assert ann.call("send", "heir", "add") == 2
    root.exec('removeSlot("heir"); nil')
    root.call("gc", {"grace": 0})
    assert ann.call("send", f"{kind}Hub", "add") == 2


def test_a_writers_clone_counts_too(root, ann, wes):
    root.exec("premium := Account clone; nil")
    wes.call("set", None, "copy", wes.call("new", "premium"))
    assert ann.fails("send", "premium", "deposit", [1]).code == "denied"
    wes.call("set", "premium", "balance", 3)


def test_a_deleted_instance_answers_no_exposed_method(ann, wes):
    assert ann.fails("send", "gone", "hello").error == ann.fails("send", "nothing", "hello").error
    assert "was deleted" in wes.fails("send", "gone", "hello").message
    assert wes.call("send", "gone", "isDeleted") is True


@pytest.mark.parametrize("user", ["ann", "wes"])
def test_cancel_only_stops_the_waiting(server, root, user):
    root.exec("door gate = Promise clone; door steps = 0")
    client = log_in(server, user)
    call = client.start("send", "door", "twoSteps")
    wait_until(lambda: root.call("get", "door", "steps") == 1)
    assert client.call("cancel", call) is True
    with pytest.raises(RpcError, match="goes on") as caught:
        client.finish(call)
    assert caught.value.error["committed"] and caught.value.error["task"].code == (7 if user == "ann" else 1)
    root.eval("door gate resolve(1)")
    wait_until(lambda: root.call("get", "door", "steps") == 2)


# ---- Clients ----

def test_the_command_passes_references_as_text(server, ann):
    login = {"SLOTDB_USER": "ann", "SLOTDB_PASSWORD": "secret"}

    def send(*words):
        return json.loads(server.slotdb("--json", "send", *words, env=login).stdout)

    made = send("Account", "open")
    assert made == send("@" + made["@ref"], "me")
    send("ada", "pay", json.dumps(made), "7")
    assert send("@" + made["@ref"], "peek") == 7
    assert server.slotdb("send", "@" + made["@ref"], "me", env=login).stdout == f"@{made['@ref']}\n"
