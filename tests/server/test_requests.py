"""The requests that work on objects, and those about the server."""
import json
import re

import pytest
from harness import ROOT, ref, ref_id, result_of
from pynvim.msgpack_rpc import tcp_session

SHOP = """
Account := Object clone do(
    balance := 0
    deposit := method(amount, balance = balance + amount)
)
accounts := Map clone atPut("ada", Account clone)
names := list("a", "b", "c")
"""


@pytest.fixture
def shop(shared_db):
    shared_db.exec(SHOP)
    return shared_db


def test_exec_stores_and_eval_does_not(shop):
    assert shop.exec("kept := 1; kept + 1") == 2
    assert shop.eval("local := kept + x; local", x=5) == 6
    assert shop.call("get", None, "kept") == 1
    assert shop.fails("get", None, "local").code == "not_found"


def test_a_path_goes_through_slots_keys_and_indexes(shop):
    ada = shop.call("get", "accounts", "ada")
    shop.call("set", ada, "friends", [{"best": ada}])
    assert shop.call("get", ["accounts", "ada", "friends", 0], "best") == ada
    assert shop.call("get", [ada, "friends", 0, "best"], "balance") == 0
    assert shop.call("get", [], "names") == ["a", "b", "c"]


def test_set_writes_on_the_target_and_remove_shows_the_inherited_slot_again(shop):
    assert shop.call("set", ["accounts", "ada"], "balance", 5) is None
    assert (shop.call("get", ["accounts", "ada"], "balance"), shop.call("get", "Account", "balance")) == (5, 0)
    assert shop.call("remove", ["accounts", "ada"], "balance") is None
    assert shop.call("get", ["accounts", "ada"], "balance") == 0
    shop.call("remove", "names", 1)
    shop.call("remove", "accounts", "ada")
    assert shop.eval("list(names, accounts)") == [["a", "c"], {}]


def test_get_neither_runs_a_method_nor_falls_through_to_the_globals(shop):
    method = shop.call("get", ["accounts", "ada"], "deposit")
    assert "balance + amount" in shop.call("inspect", method)["source"]
    assert shop.fails("get", ["accounts", "ada"], "names").code == "not_found"


@pytest.mark.parametrize("target, step", [(None, "nothing"), ("accounts", "bob"), ("names", 3), ("nothing", "x")])
def test_what_is_not_there_is_not_found(shop, target, step):
    assert shop.fails("get", target, step).code == "not_found"


def test_new_and_send(shop):
    bob = shop.call("new", "Account", {"balance": 10})
    assert shop.call("send", bob, "deposit", [5]) == 15
    assert shop.call("send", None, "list", list(range(100))) == list(range(100))
    assert shop.call("inspect", shop.call("new"))["protos"] == [shop.eval("Object")]


def test_output_reaches_the_caller_before_the_reply(shop):
    request = shop.start("eval", '"one" println; write(2); 3')
    assert shop.finish(request) == 3
    assert {(method, params[0]) for method, params in shop.notifications} == {("output", request)}
    assert "".join(params[1] for _, params in shop.notifications) == "one\n2"


def test_an_exception_has_its_type_and_stack(shop):
    source = 'Oops := Exception clone\ninner := method(\n  Oops raise("no"))\nouter := method(inner + 1)'
    shop.call("exec", source, "a.io")
    error = shop.fails("send", None, "outer").error
    assert (error["code"], error["message"], error["type"]) == ("exception", "no", "Oops")
    frames = [(frame["label"], frame["line"], frame["method"]) for frame in error["stack"]]
    assert frames[:2] == [("a.io", 3, "inner"), ("a.io", 4, "outer")]


def test_source_that_does_not_parse_names_its_place_and_runs_nothing(shop):
    error = shop.fails("exec", "ran := 1\nf(1, ]\n", "bad.io").error
    assert (error["code"], error["stack"][0]["label"], error["stack"][0]["line"]) == ("syntax", "bad.io", 2)
    assert shop.fails("get", None, "ran").code == "not_found"


def test_inspect_shows_protos_slots_and_what_is_dirty(shop):
    ada = shop.call("get", "accounts", "ada")
    shop.call("txn", [["set", ada, "tags", ["x"]], ["set", ada, "age", 36]])
    shop.call("sweep")
    shop.call("set", ada, "age", 37)
    seen = shop.call("inspect", ["accounts", "ada"])
    assert (seen["id"], seen["type"], seen["dirty"], seen["next"]) == (ref_id(ada), "Account", ["age"], None)
    assert seen["protos"] == [shop.eval("Account")] and seen["slots"]["age"] == 37
    assert seen["types"][str(ref_id(seen["slots"]["tags"]))] == "List"
    assert shop.call("inspect", [ada, "age"])["value"] == 37


@pytest.mark.parametrize("value, expected", [
    (list(range(700)), list(range(700))),
    ({f"{i:03}": i for i in range(700)}, [[f"{i:03}", i] for i in range(700)]),
], ids=["list", "map"])
def test_inspect_pages_slots_and_then_items(shared_db, value, expected):
    shared_db.eval('for(i, 0, 69, x setSlot("s" .. i, i)); Lobby paged := x', x=value)
    slots, items, after = {}, [], None
    while True:
        page = shared_db.call("inspect", "paged", {"limit": 35, "after": after})
        assert len(page["slots"]) + len(page["items"]) == 35 and page["size"] == 700
        slots.update(page["slots"])
        items += page["items"]
        if (after := page["next"]) is None:
            break
    assert slots == {f"s{i}": i for i in range(70)} and items == expected


def test_complete_has_inherited_names(shop):
    assert shop.call("complete", ["accounts", "ada"], "depo") == ["deposit"]
    assert {"clone", "cloneWithoutInit"} <= set(shop.call("complete", "Account", "clo"))


def test_help_describes_requests_and_primitives(shop):
    assert shop.call("help", "send")[0]["params"] == "target, name, args?"
    assert [row["name"] for row in shop.call("help", "List append")] == ["List.append"]
    assert {"List.at", "Map.at"} <= {row["name"] for row in shop.call("help", "at")}


def test_the_reference_has_every_request_as_the_table_does(shop):
    page = (ROOT / "docs/reference/protocol.md").read_text()
    documented = re.findall(r"^\| `(\w+)` \|([^|]*)\| (?:none|call|read|write|admin) \|", page, re.M)
    requests = [row for row in shop.call("help") if "." not in row["name"]]
    assert {row["name"]: row["params"] for row in requests} == {name: text.strip() for name, text in documented}
    assert all(isinstance(json.loads(row["example"]), list) for row in requests)


def test_a_stop_delivers_the_answers_of_a_client_that_is_still_sending(server):
    slow, idle = server.connect(), server.connect()
    idle.exec("hasRun := Promise clone")
    large = slow.start("eval", 'hasRun resolve(true); "x" repeated(500000)')
    idle.eval("hasRun await")
    server.process.terminate()
    with pytest.raises(ConnectionError):
        idle.receive()
    slow.start("ping")
    assert len(slow.finish(large)) == 500000
    assert server.wait() == 0


def test_stats_and_sweep(db):
    before = db.call("stats")
    db.call("set", None, "thing", db.call("new"))
    after = db.call("stats")
    assert (after["commit"], after["requests"]) == (before["commit"] + 2, before["requests"] + 3)
    assert after["objects"] > before["objects"] and after["log_bytes"] > before["log_bytes"] and after["dirty"] == 2
    assert db.call("sweep") is None
    db.call("get", None, "thing")
    assert (db.call("stats")["dirty"], db.call("stats")["commit"]) == (0, after["commit"])


def test_the_slow_log_has_what_ran_and_no_values(make_server):
    db = make_server("--slow-ms", 0).connect()
    db.call("set", None, "pin", "secret")
    db.eval("200000 repeat(1 + 1)")
    slow = [row for row in db.call("slowlog") if row["method"] != "task"]
    assert {(row["method"], row["summary"]) for row in slow} == {("set", "pin"), ("eval", "200000 repeat(1 + 1)")}
    assert slow[0]["ms"] >= slow[1]["ms"]


def test_a_txn_passes_results_on(shop):
    made, _, _, balance, names = shop.call("txn", [
        ["new", "Account"], ["set", "accounts", "bob", result_of(0)], ["send", result_of(0), "deposit", [3]],
        ["get", [result_of(0)], "balance"], ["get", None, "names"]])
    assert (shop.call("get", "accounts", "bob"), balance, names) == (made, 3, ["a", "b", "c"])


def test_each_result_of_a_txn_is_as_its_op_saw_it(shop):
    results = shop.call("txn", [["get", None, "names"], ["send", "names", "pop"], ["get", None, "names"]])
    assert results == [["a", "b", "c"], "c", ["a", "b"]]


@pytest.mark.parametrize("op, code", [
    (["get", None, "nothing"], "not_found"), (["eval", "1 nothing"], "exception"), (["eval", "("], "syntax"),
    (["check", ["get", None, "names"], []], "conflict"), (["sweep"], "bad_request"), (["txn", []], "bad_request"),
    (5, "bad_request"), ([], "bad_request"), (["check"], "bad_request"), (["get", result_of(1), "x"], "bad_request"),
    (["check", ["set", None, "x", 1], None], "denied"), (["check", ["send", "names", "pop"], "c"], "denied"),
], ids=repr)
def test_a_txn_is_all_or_nothing(shop, op, code):
    error = shop.fails("txn", [["send", "names", "append", ["d"]], op])
    assert (error.code, error.error["op"]) == (code, 1)
    assert shop.call("get", None, "names") == ["a", "b", "c"]


@pytest.mark.parametrize("stored, expected, holds", [
    (4, 4.0, True), (float("nan"), float("nan"), True), ({"a": 1, "b": [2]}, {"b": [2], "a": 1}, True),
    ({1: 2}, {1: 2}, True), (ref(1), ref(1), True), (None, None, True),
    (4, 5, False), (2**53 + 1, 2.0**53, False), ("a", b"a", False), (None, False, False), (1, True, False),
    ([1], [1, 2], False), ({"a": 1}, {"b": 1}, False), ({"a": 1}, {1: 1}, False), ([], {}, False),
    (ref(1), ref(2), False), (ref(1), ref(10**9), False),
], ids=repr)
def test_what_a_check_compares(shared_db, stored, expected, holds):
    shared_db.call("set", None, "checked", stored)
    ops = [["check", ["get", None, "checked"], expected]]
    assert shared_db.call("txn", ops) == [None] if holds else shared_db.fails("txn", ops).code == "conflict"


def test_a_check_for_nothing(shop):
    claim = [["check", ["get", "accounts", "eve"]], ["check", ["get", ref(10**9), "x"]], ["set", "accounts", "eve", 1]]
    assert shop.call("txn", claim) == [None, None, None]
    assert shop.fails("txn", claim).code == "conflict"
    assert shop.fails("txn", [["check", ["get", "accounts", "nobody"], None]]).code == "conflict"


def test_a_check_of_an_earlier_result(shop):
    pop = ["send", "names", "pop"]
    assert shop.fails("txn", [pop, ["check", result_of(0), "a"]]).code == "conflict"
    assert shop.call("txn", [pop, ["check", result_of(0), "c"]]) == ["c", None]


def test_a_read_only_txn_neither_writes_nor_stores(shop):
    for op in [["set", None, "x", 1], ["send", "names", "pop"], ["eval", "Object clone"]]:
        assert shop.fails("txn", [op], {"readonly": True}).code == "denied"
    assert shop.call("txn", [["eval", "names map(size)"]], {"readonly": True}) == [[1, 1, 1]]


def test_refs_and_kinds(shop):
    ops = [["get", None, "names"], ["get", None, "accounts"], ["get", "Account", "deposit"], ["get", None, "Account"]]
    plain = shop.call("txn", ops, {"refs": True})
    kinds = shop.call("txn", ops, {"refs": True, "kinds": True})
    assert [each.code for each in kinds] == [3, 4, 5, 1]
    assert [each.data for each in kinds] == [each.data for each in plain]
    assert shop.call("get", plain[0], 2) == "c"


def test_a_dry_run_leaves_nothing(shop):
    commit = shop.call("stats")["commit"]
    assert shop.call("txn", [["new"], ["send", "names", "pop"]], {"dryRun": True}) == [ref(0), "c"]
    assert (shop.call("stats")["commit"], shop.eval("names size")) == (commit, 3)


def test_a_long_txn_is_resumed_after_each_slice(make_server):
    shop = make_server("--budget-ms", 60_000).connect()
    shop.exec(SHOP)
    ops = [["eval", "n := 0; 300000 repeat(n = n + 1); n"], ["check", ["eval", "300000 repeat(nil); 1"], 1]]
    ops += [["send", ["accounts", "ada"], "deposit", [1]]] * 5000
    assert shop.call("txn", ops) == [300000, None, *range(1, 5001)]


def test_a_stock_client_works_unchanged(shared_server):
    host, port = shared_server.address.split(":")
    session = tcp_session(host, int(port))
    session.error_wrapper = lambda error: LookupError(error["code"])
    assert session.request("ping") == "pong"
    session.request("exec", "stock := Object clone do(add := method(a, b, a + b))")
    assert session.request("send", "stock", "add", [2**62, 1]) == 2**62 + 1
    assert session.request("eval", "x", {"x": {"list": [1.5, None, "é"]}}) == {"list": [1.5, None, "é"]}
    with pytest.raises(LookupError, match="not_found"):
        session.request("get", "stock", "nothing")
    session.close()


@pytest.mark.parametrize("proto", ["List", "Map", "SortedMap"])
def test_a_step_into_the_proto_of_collections_is_a_slot(db, proto):
    db.exec(f"{proto} limit := 7; nil")
    assert db.call("get", proto, "limit") == 7
    assert db.fails("get", proto, "absent").code == "not_found"


@pytest.mark.parametrize("call, cause", [
    (("user", "list", "ada"), "takes no name"),
    (("user", "remove", "ada", {"role": "read"}), "takes no options"),
    (("tasks", {"state": "done"}), "tasks that have ended"),
    (("tasks", {"limit": 0}), "at least 1"),
])
def test_a_request_refuses_what_it_would_ignore(shared_db, call, cause):
    error = shared_db.fails(*call)
    assert error.code == "bad_request" and cause in error.message


class Pairs(dict):
    """Is packed as a map of these pairs, which may repeat a key."""

    def __init__(self, *pairs):
        self.pairs = pairs

    def __len__(self):
        return len(self.pairs)

    def items(self):
        return self.pairs


@pytest.mark.parametrize("call, cause", [
    (("txn", [], Pairs(("dryRun", True), ("dryRun", False))), "given twice"),
    (("set", None, "m", Pairs(("a", 1), ("a", 2))), "repeats an earlier key"),
    (("set", None, "m", Pairs((4, 1), (4.0, 2))), "repeats an earlier key"),
])
def test_a_repeated_key_is_refused(shared_db, call, cause):
    error = shared_db.fails(*call)
    assert error.code == "bad_request" and cause in error.message


@pytest.mark.parametrize("count", [2, 70])
def test_the_slots_of_a_new_instance_are_checked_however_many(db, count):
    slots = {f"s{n}": n for n in range(count)}
    db.exec('Class define("A", %s); nil' % "; ".join(f'slot("{name}")' for name in slots))
    assert db.call("get", db.call("new", "A", slots), f"s{count - 1}") == count - 1
    for extra, cause in ("s0", "repeats an earlier key"), (7, "must be strings"), ("other", "no keyword 'other'"):
        assert cause in db.fails("new", "A", Pairs(*slots.items(), (extra, 1))).message


def test_a_dry_run_fails_where_the_commit_would(db):
    db.exec('Class define("A", slot("x") required); nil')
    assert db.fails("txn", [["eval", "A allocateInstance; nil"]], {"dryRun": True}).code == "constraint"


def test_a_check_matches_every_key_that_a_reply_shows(db):
    db.exec("m := SortedMap with(nil, 1, true, 2); nil")
    assert db.call("txn", [["check", ["get", None, "m"], db.call("get", None, "m")]]) == [None]
