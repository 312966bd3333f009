"""Row rules, case by case. test_two_tenants.py looks for the cases that nobody thought of."""
import contextlib
import itertools
import json
import re

import pytest
import slotdb as library
from harness import RpcError, Server, result_of, slotdb, wait_until
from tokens import log_in, secret_options, token

ORG = 'System caller claims at("org")'
MINE = f'allow("read", org == {ORG}); allow("write", org == {ORG})'
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rules")
    with contextlib.closing(Server(directory / "data", *secret_options(directory))) as server:
        yield server.start()


class World:
    """Each test has classes of its own in the one server: `T` and `U` in source stand for their names."""

    def __init__(self, server):
        self.server, self.admin = server, server.connect()
        number = next(NUMBERS)
        self.T, self.U, self.app = f"T{number}", f"U{number}", f"app{number}"
        self.a, self.b = log_in(server, "ann", org="a"), log_in(server, "bob", org="b")
        self.run("app := Object clone")

    def named(self, source):
        return source.replace("$T", self.T).replace("$U", self.U).replace("app ", self.app + " ")

    def run(self, source, **options):
        return self.admin.call("exec", self.named(source), "test", options)

    def define(self, body, *orgs, name="$T"):
        self.run(f'Class define("{name}", slot("org"); slot("n"); {body}); nil')
        for n, org in enumerate(orgs):
            self.run(f"{name} make(org := {json.dumps(org) if org else 'nil'}, n := {n}); nil")

    def method(self, body, *args, client=None):
        """What a tenant gets from an exposed method with this body, or the code of the error."""
        self.run(f'app do(it := method(x, {body}); expose("it", "call")); nil')
        return outcome(client or self.a, "send", self.app, "it", args)

    def numbers(self, client=None, cls=None, **options):
        rows = (client or self.a).call("query", cls or self.T, {"select": ["n"], **options})["rows"]
        return [row["n"] for row in rows]

    def row(self, n, client=None, cls=None):
        return (client or self.a).call("query", cls or self.T, {"where": [["n", "==", n]]})["rows"][0]


def outcome(client, *request):
    try:
        return client.call(*request)
    except RpcError as error:
        return error.code


@pytest.fixture
def w(shared):
    world = World(shared)
    yield world
    for client in world.admin, world.a, world.b:
        client.close()


@pytest.mark.parametrize("index", ["", 'index("org"); index("n");'])
@pytest.mark.parametrize("rules, visible", [
    ([f"org == {ORG}"], [0, 3]),
    ([f"{ORG} == org"], [0, 3]),
    ([f"org == {ORG} and n > 0"], [3]),
    ([f"org == {ORG} or n == 1"], [0, 1, 3]),
    ([f"org == {ORG}", "n == 1"], [0, 1, 3]),
    ([f"(org != {ORG}) not"], [0, 3]),
    ([f"org asUppercase == {ORG} asUppercase"], [0, 3]),
    (["isMine"], [0, 3]),
    (["doubled == 6"], [3]),
    (["org == System caller name exSlice(0, 1)"], [0, 3]),
    (["$T where(org == thisOrg(2)) count == 2 and n == 1"], [1]),
    (["true"], [0, 1, 2, 3]),
    (["false"], []),
    (['org == System caller claims at("team")'], []),
    (['org != System caller claims at("team")'], []),
    (['(org == System caller claims at("team")) not'], []),
    (['list(org) == list(System caller claims at("team"))'], []),
    (['org == System caller claims at("app") at("team")'], []),
    (['org == System caller claims at("team", "b")'], [1]),
    (['n == 1 or org == System caller claims at("team")'], [1]),
    (['org == System caller claims at("team")', "n == 3"], [3]),
    (['if(n == 1, Exception raise("no"), true)'], [0, 2, 3]),
    (['n == 0 or Exception raise("no")'], [0]),
    (["noSuchName == 1"], []),
    (["writes"], []),
    (["waits"], []),
    (['"always"'], []),
    (["n"], []),
    (["n not"], []),
    (["org == $T find(n := 9) ?org"], []),
    (["org == nil"], [2]),
    (["$T find(n := 9) ?org == org"], []),
    (["org isNil"], [2]),
    ([f"list(org) intersect(list({ORG}))"], []),
    ([f"org == {ORG} or n * 0"], [0, 3]),
    (["$T where(n == 9) count"], []),
    (["if(n, true, false)"], []),
    ([f'if(n > 1, org == {ORG}, org == "b")'], [1, 3]),
    (['if(n > 1, n == 2) not'], [0, 1, 3]),
    ([f'Map with("org", {ORG})'], [0, 3]),
    ([f'org == {ORG} or System caller claims at("app")'], [0, 3]),
    ([f'org == {ORG} or System caller claims at("filter")'], [0, 3]),
    (['(System caller claims at("admin", false) or false) == true'], []),
    (['org == System caller claims at("none", Map clone) at("org")'], []),
    (['org in(System caller claims at("orgs"))'], [0, 1, 3]),
    (['org in(System caller claims at("one"))'], [1]),
    (['org in(System caller claims at("nulls"))'], [1]),
    ([f'org in({ORG})'], []),
])
def test_queries_and_reads_agree_on_which_rows_a_rule_shows(w, rules, visible, index):
    w.run('thisOrg := method(System caller claims at("org"))')
    w.define(index + "; ".join(f'allow("read", {rule})' for rule in rules) + f"""
        isMine := method(org == {ORG}); slot("doubled") virtual(method(2 * n))
        writes := method(n = 9; true); waits := method(wait(0.01); true)""", "a", "b", None, "a")
    client = log_in(w.server, "ann", org="a", app={}, filter={"org": "b"}, admin="false", orgs=["a", "b", 7],
                    one=["b"], nulls=[None, "b"])
    w.run("app rows := $T instances asList; Lobby rows := app rows; nil")
    assert w.numbers(client) == w.numbers(client, order="n") == visible
    assert client.call("query", w.T, {"summarize": {"all": "count"}})["rows"] == [{"all": len(visible)}]
    assert [outcome(client, "get", ["rows", n], "n") for n in range(4)] == [
        n if n in visible else "denied" for n in range(4)]
    assert w.method("rows map(row, row isDeleted not)", client=client) == [n in visible for n in range(4)]
    assert w.run("$T instances map(n)") == [0, 1, 2, 3]
    client.close()


def test_the_planner_sees_the_rule(w):
    w.define(f'index("org", "n"); {MINE}', "a", "b", "b")
    assert w.method('$T where(n >= 0) explain at("index")') == "org,n"
    w.define(f'index("org"); allow("read", org in(list({ORG}, "c")))', name="$U")
    assert w.method('$U instances explain at("index")') == "org"


def test_a_write_must_meet_the_rule_before_and_after(w):
    w.define(f'allow("read", true); allow("write", org == {ORG}); slot("id") readOnly', "a", "b")
    mine, theirs = w.row(0), w.row(1)
    for request in [("set", theirs, "n", 5), ("set", theirs, "org", "a"), ("remove", theirs, "n"),
                    ("send", theirs, "delete"), ("set", mine, "org", "b"), ("remove", mine, "org"),
                    ("new", w.T, {"org": "b"}), ("new", w.T), ("set", mine, "id", 1),
                    ("txn", [["set", mine, "org", "b"], ["set", mine, "org", "a"]]),
                    ("txn", [["new", w.T, {"org": "b"}]], {"dryRun": True})]:
        assert outcome(w.a, *request) == "denied", request
    for body in "x n = 5", 'x slotSet("n", 5)', 'x removeSlot("n")', "x delete", '$T make(org := "b")':
        assert w.method(body, theirs) == "denied", body
    assert w.method('try(x org = "b"); 1', mine) == "denied"
    assert w.run("$T instances map(row, list(row org, row n))") == [["a", 0], ["b", 1]]

    w.a.call("txn", [["new", w.T, {"org": "a", "n": 2}], ["set", result_of(0), "n", 3], ["send", mine, "delete"]])
    assert w.method("System unrestricted(x n = 7)", theirs) == 7
    assert w.numbers() == [7, 3]


def test_with_no_rule_for_writing_only_methods_write(w):
    w.define(f'allow("read", org == {ORG})', "a", "b")
    for request in ("set", w.row(0), "n", 5), ("new", w.T, {"org": "a"}), ("send", w.row(0), "delete"):
        assert outcome(w.a, *request) == "denied"
    assert w.method("x n = 5", w.row(0)) == 5
    assert w.method('System unrestricted($T find(org := "b")) n = 5') == "not_found"


def test_with_no_rule_for_writing_a_method_writes_only_what_its_caller_may_read(w):
    w.define(f'uniqueIndex("org", "n"); allow("read", org == {ORG})', "a", "b")
    for body in ('$T make(org := "b", n := 7)', '$T make(org := "b", n := 1)', 'x org = "b"',
                 '$T upsert(org := "b", n := 7)'):
        assert w.method(f"{body}; 1", w.row(0)) == "denied"
    assert w.method('row := $T make(n := 2); row org = "a"; System unrestricted($T make(org := "b", n := 3)); 1') == 1
    assert (w.numbers(), w.numbers(w.b)) == ([0, 2], [1, 3])


def test_with_no_rule_for_reading_rows_can_only_be_made(w):
    w.define(f'allow("write", org == {ORG})', "a")
    w.a.call("new", w.T, {"org": "a"})
    assert outcome(w.a, "query", w.T) == "denied"
    assert w.method("$T instances count") == 0 and w.run("$T instances count") == 2


def test_a_class_with_no_rules_stays_closed_to_requests_and_open_to_methods(w):
    w.define("nil", "a", "b", name="$U")
    w.define(f'slot("other") references("$U"); {MINE}')
    w.run('$T make(org := "a", other := $U find(org := "b")); nil')
    other = w.a.call("query", w.T, {"select": ["other"]})["rows"][0]["other"]
    for request in [("query", w.U), ("new", w.U), ("get", other, "n"), ("set", other, "n", 1), ("get", None, w.T),
                    ("set", None, "x", 1), ("new", None), ("set", w.T, "x", 1), ("query", "Nothing"),
                    ("query", w.T, {"select": [{"other": ["n"]}]}),
                    ("query", w.T, {"where": [[["other", "n"], "==", 1]]})]:
        assert outcome(w.a, *request) == "denied", request
    assert w.method("$U instances count") == 2


def test_a_hidden_slot_is_for_methods_alone(w):
    w.define(f'slot("pin") hidden initValue(7); index("pin"); slot("next") references("$T"); {MINE}', "a")
    w.run('Class define("$U", $T, slot("pin") initValue(8)); $U make(org := "a", n := 1); nil')
    for row in w.row(0), w.row(1):
        for request in ("get", row, "pin"), ("set", row, "pin", 1), ("remove", row, "pin"), ("get", [row, "pin"], 0):
            assert outcome(w.a, *request) == "denied"
    for cls in w.T, w.U:
        for request in [("new", cls, {"org": "a", "pin": 1}), ("upsert", cls, {"org": "a", "n": 1, "pin": 1}),
                        ("upsert", cls, {"org": "a", "n": 1}, {"reset": ["pin"]}), ("upsert", w.row(1), {"pin": 1})]:
            assert outcome(w.a, *request) == "denied", request
        for options in [{"select": ["pin"]}, {"order": "pin"}, {"order": ["n", "pin"]}, {"where": [["pin", ">", 1]]},
                        {"where": [{"any": [{"not": ["pin", "==", 7]}]}]}, {"where": [[["next", "pin"], "==", 7]]},
                        {"select": [{"next": ["pin"]}]}, {"summarize": {"by": ["pin"]}},
                        {"summarize": {"most": ["max", "pin"]}}]:
            assert outcome(w.a, "query", cls, options) == "denied", options
    assert w.method("$T where(pin > 7) map(pin)") == [8]


def test_a_row_that_is_out_of_view_is_nil_in_replies_and_absent_for_methods(w):
    w.define(f'slot("link"); slot("links"); {MINE}', "a", "b")
    w.run('$T find(n := 0) do(link = $T find(n := 1); links = list(link, $T find(n := 0))); nil')
    mine = w.row(0)
    assert w.a.call("get", mine, "link") is None and w.a.call("get", mine, "links") == [None, mine]
    assert w.a.call("get", [mine, "links", 1], "n") == 0 and outcome(w.a, "get", [mine, "link"], "n") == "denied"
    assert w.a.call("txn", [["check", ["get", mine, "links"], [None, mine]]]) == [None]
    page = w.a.call("query", w.T, {"select": [{"link": ["n"]}, {"links": ["n"]}]})["rows"][0]
    assert page["link"] is None and [row["n"] for row in page["links"]] == [0]
    assert w.numbers(where=[[["link", "n"], "==", 1]]) == []
    w.run("100 repeat($T find(n := 1) n)")
    for body in ("x link n", 'x link getSlot("n")', 'x link slotRef("n")', "x link slotValues", "x links map(n)",
                 '$T slotRefUsingClass(x link, "n")', "x link serialized", "x links summarize(all := sum(n))"):
        assert w.method(body, mine) == "not_found", body
    for name in "getLocalSlot", "hasLocalSlot":
        body = f'Object getSlot("{name}") performOn(x link, thisContext, message(f("n")))'
        assert w.method(body, mine) == "not_found"
    assert w.method("System unrestricted(x link n) + x link n", mine) == "not_found"
    assert w.method("System unrestricted(x link n)", mine) == 1


@pytest.mark.parametrize("lifted", ["1", "wait(0.001)", "n", "Exception raise"])
def test_unrestricted_ends_with_its_brackets(w, lifted):
    """A method's frame takes the place that the frame of `unrestricted` had."""
    w.define(MINE, "a", "b")
    w.run("app n := method($T instances count); nil")
    for _ in range(2):
        assert w.method(f"n; try(System unrestricted({lifted})); System unrestricted(1); list(n, n)") == [1, 1]
        assert w.method("n; loop(System unrestricted(break)); n") == 1


def test_one_row_cannot_share_the_list_of_another(w):
    w.define(f'slot("tags") initValue(list); allow("read", true); allow("write", org == {ORG})', "a", "b")
    assert outcome(w.a, "txn", [["get", w.row(1), "tags"], ["set", w.row(0), "tags", result_of(0)]]) == "denied"
    assert outcome(w.a, "set", [w.row(1), "tags"], 0, 1) == "denied"
    assert w.method('x slotPush("tags", 1)', w.row(1)) == "denied"


@pytest.mark.parametrize("change", [
    "x tags append(1)", "x tags empty", "x tags sortInPlace", 'x more atPut("k", 1)', 'x more at("deep") append(1)',
    "x tags append(System caller name)", "$T where(n == x n) map(tags) foreach(append(1))", "x text appendSeq(1)",
])
def test_a_change_in_place_is_a_write_of_the_row(w, change):
    w.define('slot("tags"); slot("more"); text := method(more at("text")); allow("read", true);'
             'allow("write", tags contains(System caller name) or n == 0)', "a", "b")
    w.run("""$T instances foreach(row, row tags = list("z", "y")
        row more = Map with("deep", list, "text", "t" asMutable)); app log := list; nil""")
    before = w.run("$T find(n := 1) slotValues asJson")
    assert w.method(f"{change}; 1", w.row(1)) == "denied"
    assert w.method("x tags size; log append(1); 1", w.row(1)) == 1
    assert w.run("$T find(n := 1) slotValues asJson") == before
    assert w.method(f"{change}; 1", w.row(0)) == w.method(f"System unrestricted({change}); 1", w.row(1)) == 1


@pytest.mark.parametrize("taken", ["max(tags)", "min(tags)", "max(list(tags)) first",
                                   'summarize(most := max(tags)) first at("most")',
                                   'summarize(by(tags), all := count) first at("tags")'])
def test_a_list_from_a_summary_is_still_its_rows(w, taken):
    w.define(f'slot("tags") initValue(list(0)); allow("read", true); allow("write", org == {ORG})', "b")
    change = f"$T instances {taken} append(1); 1"
    assert w.method(change) == "denied"
    assert w.method(change, client=w.b) == 1
    assert w.run("$T instances first tags asJson") == "[0,1]"


def test_a_handler_has_the_rights_of_the_place_where_it_stands(w):
    w.define(MINE, "a", "b")
    counting = "withHandler(Exception, block(e, $T instances count), {})".format
    lifted = "System unrestricted({})".format
    signal = 'Exception signal("how many?")'
    assert w.method(counting(lifted(signal))) == 1
    assert w.method(counting(lifted(f"withHandler(Exception, block(e, {signal}), {signal})"))) == 1
    assert w.method(counting(lifted(f"withHandler(NotFound, block(e, 0), {signal})"))) == 1
    assert w.method(counting(lifted(f"{signal}; $T instances count"))) == 2
    assert w.method(lifted(counting(signal))) == 2
    assert w.method(f"withHandler(Exception, block(e, {lifted('$T instances count')}), {signal})") == 2


def test_a_handler_does_not_hear_the_step_of_another_tenants_row(w):
    w.define(MINE, "a", "b")
    w.run(f"""app deploy := method(Class define("$T", slot("org"); slot("n"); slot("seen"); index("seen"); {MINE}
        migrate(1, method(seen = if(org == "b", Exception signal("secret"), 1))))); nil""")
    w.method("""System unrestricted(deploy)
        withHandler(Exception, block(e, e error), $T orderBy(seen) asList)
        stored := "nothing"; try(stored = System unrestricted($T find(n := 1) seen))
        Exception raise("the step stored " .. stored)""")
    assert "the step stored nothing" in w.a.fails("send", w.app, "it").message


def test_an_admins_handler_does_not_choose_what_a_step_stores(w):
    w.define("nil", "a")
    answered = """Class define("$T", slot("org"); slot("n"); migrate(1, method(n = {})))
        stored := "nothing"; withHandler(Exception, block(e, 5), try(stored = $T instances first n))
        Exception raise("the step stored " .. stored)""".format
    for step, stored in [("Exception signal", "nothing"),
                         ("withHandler(Exception, block(e, 1), Exception signal)", "1")]:
        assert f"the step stored {stored}" in w.admin.fails("exec", w.named(answered(step))).message


@pytest.mark.parametrize("question", ["type", "proto", "protos", "classVersion", "uniqueId", "uniqueHexId",
                                      "memorySize", 'hasDirtySlot("n")'])
def test_a_row_that_is_out_of_view_tells_nothing_of_itself(w, question):
    w.define(f'slot("link"); {MINE}', "a", "b")
    w.run("$T find(n := 0) link = $T find(n := 1); nil")
    assert w.method(f"x {question}; System unrestricted(x link {question}); 1", w.row(0)) == 1
    assert w.method(f"x link {question}; 1", w.row(0)) == "not_found"


def test_a_built_in_method_asks_the_rule_however_it_is_called(w):
    w.define(f'slot("link"); {MINE}', "a", "b")
    w.run("$T find(n := 0) link = $T find(n := 1); Object otherName := Object getSlot(\"uniqueId\"); nil")
    names = ["proto", "protos", "uniqueId", "uniqueHexId", "slotNames", "slotValues", "asString", "ancestors"]
    calls = [f'Object getSlot("{name}") performOn(x link)' for name in names] + ["x link otherName"] * 2
    assert w.method("x otherName > 0", w.row(0))
    assert {call: w.method(f"{call}; 1", w.row(0)) for call in calls} == dict.fromkeys(calls, "not_found")


def test_the_collector_does_not_lead_past_the_rules(w):
    w.define(f'slot("tags") initValue(list(7)); {MINE}', "a", "b")
    mine, other, tags = (w.run(f"$T find(n := {n}) {path} uniqueId") for n, path in [(0, ""), (1, ""), (1, "tags")])
    assert w.method("Collector objectWithUniqueId(x) first", tags) == "denied"
    assert w.method("Collector objectWithUniqueId(x) isNil", other) is True
    assert w.method("Collector objectWithUniqueId(x) n", mine) == 0
    assert w.method("System unrestricted(Collector objectWithUniqueId(x) first)", tags) == 7


@pytest.mark.parametrize("listing", ["allObjects", "dirtyObjects"])
def test_only_unrestricted_code_lists_the_heap(w, listing):
    assert w.method(f"Collector {listing} size > 0") == "denied"
    assert w.method(f"System unrestricted(Collector {listing} size >= 0)") is True


@pytest.mark.parametrize("taken", ["method($T where(return tags) count) call",
                                   'try($T where(Exception raise("out", tags)) count) nestedException',
                                   "method($T instances sum(return tags)) call"])
def test_a_list_that_leaves_a_query_early_is_still_its_rows(w, taken):
    w.define(f'slot("tags") initValue(list(0)); allow("read", true); allow("write", org == {ORG})', "b")
    assert w.method(f"{taken} append(1); 1") == "denied"
    assert w.method(f"{taken} append(1); 1", client=w.b) == 1
    assert w.run("$T instances first tags asJson") == "[0,1]"


def test_the_scheduler_lists_only_the_users_own_tasks(w):
    w.method("coroDo(wait(600)); yield; 1", client=w.b)
    bobs = 'Scheduler timers select(callerName containsSeq("bob")) size > 0'
    assert w.method(bobs) is False
    assert w.method(bobs, client=w.b) is w.method(f"System unrestricted({bobs})") is True


def test_a_row_is_judged_although_a_failed_make_came_before_it(w):
    w.define(f'slot("size") validate(block(v, v > 0)); {MINE}')
    assert w.method('try($T make(org := "a", size := 0)); $T make(org := "b", size := 1); 1') == "denied"


def test_a_change_in_place_must_leave_the_row_writable(w):
    w.define('slot("tags") initValue(list("ann")); allow("read", true);'
             'allow("write", tags contains(System caller name))', "a")
    assert w.method("x tags empty; 1", w.row(0)) == "denied"


def test_a_rule_that_fails_is_logged_and_a_misplaced_bracket_is_refused(w):
    w.define(f'allow("read", org = {ORG})', "a")
    w.define('allow("read", org == System caller claims at("orgg"))', "a", name="$U")
    assert w.numbers() == w.numbers() == w.numbers(cls=w.U) == []
    assert re.search(f"a rule of {w.T} denies any row that .* failed: .*compare with ==", w.server.log())
    assert re.search(f"a rule of {w.U} denies any row .* failed: the token lacks the claim 'orgg'", w.server.log())
    with pytest.raises(RpcError, match="no part of the rule"):
        w.define(f'allow("read", org == {ORG}) and(n > 3)')


def test_a_reader_needs_no_room_for_its_key(make_server, tmp_path):
    w = World(make_server("--max-user-keys", 2, *secret_options(tmp_path)))
    w.run("""app do(n := 0; get := method(n); exposeReader("get", "call")
        add := method(n = n + 1); expose("add", "call"))""")
    names = "get", "add", "get", "add", "add", "get"
    assert [outcome(w.a, "txn", [["send", w.app, name]], {"key": f"k{at}"}) for at, name in enumerate(names)] == [
        [0], [1], [1], [2], "limit", [2]]


@pytest.mark.parametrize("failing", ["app job := spawn(app clash)",
                                     "app job := Promise clone; app job reject(try(app clash))"])
def test_the_error_of_an_admins_work_quotes_no_row_to_a_user_who_awaits_it(w, failing):
    w.define(f'uniqueIndex("n"); {MINE}')
    w.run(f'$T make(org := "b", n := 4711); app clash := method($T make(n := 4711)); {failing}; nil')
    for waiting in "app job await", "Promise all(list(app job)) await":
        assert w.method(waiting) == "constraint"
        assert "4711" not in w.method(f"try({waiting}) error")
    assert "4711" in w.run("try(app job await) error")
    w.run('app job := spawn(Exception raise("closed until 9")); nil')
    assert w.method("try(app job await) error") == "closed until 9"


def test_a_key_is_not_replayed_under_other_claims(w):
    w.define(MINE, "a", "b")
    request = "txn", [["new", w.T, {"org": "a"}]], {"key": w.T}
    made = w.a.call(*request)
    with log_in(w.server, "ann", org="a", jti="fresh") as renewed, log_in(w.server, "ann", org="b") as other:
        assert renewed.call(*request) == made
        assert "under other claims" in other.fails(*request).message


@pytest.mark.parametrize("rules", ['allow("read", true)', ""])
def test_a_request_does_not_cascade_into_rows_that_only_methods_write(w, rules):
    w.define(MINE, "a")
    w.define(f'slot("of") references("$T") onDelete("cascade"); {rules}', name="$U")
    w.run("$U make(of := $T instances first); nil")
    assert outcome(w.a, "send", w.row(0), "delete") == "denied"
    assert w.method("x delete; $U instances count", w.row(0)) == 0


def test_an_inverse_gives_the_visible_rows(w):
    w.define(f'slot("lines") inverse("$U", "of"); {MINE}', "a")
    w.define(f'slot("of") references("$T"); {MINE}', "a", "b", "a", name="$U")
    w.run("$U instances foreach(line, line of = $T instances first)")
    assert w.a.call("send", [w.row(0), "lines"], "count") == 2
    assert outcome(w.a, "send", [w.row(0), "lines"], "foreach", [1]) == "denied"
    with library.connect(w.server.address, token=token(org="a")) as db:
        row, = db.query(w.T)
        assert (row.lines.count(), len(row.lines), [line.n for line in row.lines]) == (2, 2, [0, 2])
        assert row.lines.first().n == 0

        def total(root):
            row.n = row.lines.count() + sum(line.n for line in row.lines)

        db.transact(total)
        assert row.n == 4
        row.n = 0
    w.run('app do(count := method(1); exposeReader("count", "call"); size := method(1); expose("size", "call")); nil')
    for name in "count", "size":
        assert outcome(w.a, "txn", [["send", w.app, name], ["query", w.T]]) == "denied"
    w.define('slot("of") references("$T")', name="$U")
    assert outcome(w.a, "send", [w.row(0), "lines"], "count") == "denied"
    assert outcome(w.a, "get", w.row(0), "lines") == "denied"


def test_an_error_names_the_kind_of_a_value_once_and_no_keyword_of_a_hidden_slot(w):
    w.define(f'slot("size") ofType(Number); slot("cost") hidden initKeyword("price"); {MINE}', "a")
    w.run('app do(it := method(x, x size = "1.5" asDecimal); expose("it", "call")); nil')
    assert "takes a Number, not a Decimal; convert" in w.a.fails("send", w.app, "it", [w.row(0)]).message
    assert "price" not in w.a.fails("new", w.T, {"org": "a", "cost": 1}).message


def test_a_subclass_inherits_the_rules_or_replaces_them(w):
    w.define(f'index("org"); {MINE}', "a", "b")
    w.run("""Class define("$U", $T, slot("open"); allow("read", open))
        $U make(org := "b", n := 2, open := true); $U make(org := "a", n := 3)
        $U make(org := "a", n := 4, open := false)
        Class define("$Tx", $T, nil) make(org := "b", n := 5); nil""")
    assert w.numbers() == [0, 2] and w.numbers(cls=w.U) == [2] and w.numbers(w.b) == [1, 2, 5]
    assert outcome(w.a, "set", w.row(2), "n", 9) == "denied"
    w.run(f'Class define("$Ux", slot("org"); slot("n"); allow("write", org == {ORG} and n > 0)); nil')
    assert w.method("x changeClass($Ux); 1", w.row(0)) == "denied"


def test_a_superclass_with_no_rules_shows_no_more_of_a_subclass(w):
    w.define("nil", "b")
    w.run(f'Class define("$U", $T, {MINE}); $U make(org := "a", n := 1); $U make(org := "b", n := 2); nil')
    assert w.method("list($T instances map(n), $T instances count, $T find(n := 2))") == [[0, 1], 2, None]


def test_a_unique_index_tells_nothing_of_other_tenants(w):
    w.define(f'slot("tag"); uniqueIndex("org", "n"); uniqueIndex("tag"); slot("ok") validate(block(v, v)); {MINE}',
             "a", "b")
    w.run('$T find(org := "b") tag = "taken"')
    for extra in {}, {"ok": True}, {"ok": False}:
        for request in "new", "upsert":
            taken, free = (w.a.fails(request, w.T, {"org": "b", "n": n, **extra}).error for n in (1, 2))
            assert taken == free
    for n in 1, 2:
        assert outcome(w.a, "txn", [["set", w.row(0), "n", n], ["set", w.row(0), "org", "b"]]) == "denied"
    for request in "new", "upsert":
        error = w.a.fails(request, w.T, {"org": "a", "n": 5, "tag": "taken"})
        assert error.code == "constraint" and "#" not in error.message
    assert w.method('row := $T make(tag := "taken"); row org = "a"') == "constraint"
    assert w.method('try($T make(org := "a", tag := "taken")) isKindOf(Constraint)') is True
    w.a.call("upsert", w.T, {"org": "a", "n": 0, "tag": "mine"})
    assert w.run("$T instances map(tag)") == ["mine", "taken"]


def test_a_delete_cascades_only_through_the_callers_rows(w):
    w.define(f'slot("parts") inverse("$U", "whole"); {MINE}', "a", "a")
    rule = f"whole org == {ORG} and n < 9"
    w.define(f'slot("whole") references("$T") onDelete("cascade"); allow("read", {rule}); allow("write", {rule})',
             name="$U")
    w.run("list(0, 1, 9) foreach(i, $U make(n := i, whole := $T find(n := i min(1)))); nil")
    rows = w.a.call("query", w.T, {"select": [{"parts": ["n"]}]})["rows"]
    assert [[part["n"] for part in row["parts"]] for row in rows] == [[0], [1]]
    assert w.method('x explainDelete at("deletes") first at("count")', w.row(1)) == 1
    assert [w.method('x explainDelete at("allowed")', w.row(n)) for n in (0, 1)] == [True, False]
    assert outcome(w.a, "send", w.row(1), "delete") == "denied"
    w.a.call("send", w.row(0), "delete")
    assert w.run("$U instances map(n)") == [1, 9]


def test_a_reference_neither_takes_nor_names_an_unseen_row(w):
    w.define(MINE, "a", "b")
    w.define(f'slot("whole") references("$T"); {MINE}', name="$U")
    assert w.method('$U make(org := "a", whole := System unrestricted($T find(org := "b")))') == "not_found"
    w.run('$U make(org := "b", whole := $T find(org := "a")); nil')
    error = w.a.fails("send", w.row(0), "delete")
    assert error.code == "constraint" and w.U not in error.message
    assert w.method('x explainDelete at("restricts")', w.row(0)) == []


def test_a_shared_slot_is_written_by_methods_alone(w):
    w.define(f'slot("all") allocation("class") initValue(0); uniqueIndex("org"); {MINE}', "a")
    for request in ("set", w.row(0), "all", 1), ("new", w.T, {"org": "a", "all": 1}), ("upsert", w.row(0), {"all": 1}):
        assert outcome(w.a, *request) == "denied", request


def test_a_class_does_not_count_other_tenants_for_a_method(w):
    w.define(MINE, "a", "b")
    assert w.method('list($T classInfo at("count"), System unrestricted($T classInfo at("count")))') == [None, 2]


def test_a_plan_does_not_show_in_errors(w):
    """Reading by n stops before the row that raises. Whether that is the cheaper depends on the other tenant."""
    w.define(f'slot("tags") initValue(list); index("org"); index("n"); {MINE}', *"a" * 40)
    w.run('$T instances foreach(row, row tags = if(row n == 39, 7, list("x")))')
    page = "query", w.T, {"where": [["tags", "contains", "x"]], "order": "n", "limit": 1}
    before = outcome(w.a, *page)
    w.run('2000 repeat($T make(org := "b", n := 100))')
    assert outcome(w.a, *page) == before


@pytest.mark.parametrize("query", ["where(tags size > 0) orderBy(n)", "instances orderBy(n, tags size)"])
def test_a_plan_does_not_show_in_the_errors_of_a_method(w, query):
    w.define(f'slot("tags") initValue(list); index("org"); index("n"); {MINE}', *"a" * 40)
    w.run('$T instances foreach(row, row tags = if(row n == 39, 7, list("x")))')
    before = w.method(f"$T {query} first n")
    w.run('2000 repeat($T make(org := "b", n := 100))')
    assert w.method(f"$T {query} first n") == before


def test_the_other_tenant_does_not_decide_which_index_helps_a_search(w):
    w.define(f'slot("text"); index("n"); textIndex("text"); {MINE}')
    w.run('300 repeat(i, $T make(org := "a", n := i % 2, text := "red")); nil')
    body = '$T search("red") where(n == 0) explain'
    before = w.method(body)
    w.run('8000 repeat($T make(org := "b", n := 0)); nil')
    assert w.method(body) == before


def test_search_ranks_by_the_visible_rows_alone(w):
    w.define(f'slot("text"); textIndex("text"); {MINE}')
    w.run("""$T make(org := "a", n := 0, text := "apple apple pear")
        $T make(org := "a", n := 1, text := "apple pear pear"); $T make(org := "a", n := 2, text := "pear"); nil""")
    before = w.a.call("query", w.T, {"search": "apple pear", "limit": 1, "total": True})
    w.run('30 repeat($T make(org := "b", text := "apple")); nil')
    assert w.a.call("query", w.T, {"search": "apple pear", "limit": 1, "total": True}) == before
    assert w.numbers(search="apple") == [0, 1]
    w.define(f'slot("text") hidden; textIndex("text"); {MINE}', name="$U")
    assert outcome(w.a, "query", w.U, {"search": "apple"}) == "denied"


def test_a_watch_follows_a_row_into_and_out_of_view(w):
    w.define(f'index("org"); {MINE}', "a", "b")
    page, _ = w.a.call("watch", ["query", w.T, {"select": ["n"]}])
    slot, _ = w.a.call("watch", ["get", w.row(0), "n"])

    def after(source, count):
        w.run(source + "; nil")
        news = dict((params[0], params[-1]) for _, params in (w.a.notification() for _ in range(count)))
        return [row["n"] for row in news[page]["rows"]], news.get(slot)

    assert after('$T find(n := 1) org = "a"', 1) == ([0, 1], None)
    rows, error = after('$T find(n := 0) org = "b"', 2)
    assert (rows, error["code"]) == ([1], "not_found")
    assert after('Class define("$T", slot("org"); slot("n"); index("org"); allow("read", n == 0))', 2) == ([0], 0)


def test_a_rule_may_ask_another_class_and_a_watch_follows_that(w):
    w.define("nil", name="$U")
    w.define('allow("read", org in($U where(n == System caller name) map(org)))', "a", "b")
    assert w.a.call("watch", ["query", w.T, {"select": ["n"]}])[1]["rows"] == []
    w.run('$U make(n := "ann", org := "b"); nil')
    assert [row["n"] for row in w.a.notification()[1][2]["rows"]] == [1]


def test_a_step_runs_the_same_whoever_touches_the_row_and_its_failure_stays_private(w):
    w.define(MINE, "a", "b", "b")
    w.run(f"""app deploy := method(Class define("$T", slot("org"); slot("n"); slot("seen"); index("seen"); {MINE}
        migrate(1, method(if(n == 2, Exception raise("secret")); seen = list(System caller name, $U instances count)))))
        Class define("$U", allow("read", false)) make; nil""")
    assert w.method("System unrestricted(deploy); Exception raise($T instances map(seen) asJson)") == "exception"
    assert "[[null,1]]" in w.a.fails("send", w.app, "it").message
    w.run("app deploy; nil", force=True)
    assert w.numbers() == w.numbers(order="seen") == [0]
    for options in {}, {"order": "seen"}:
        error = w.b.fails("query", w.T, {"select": ["n"], **options})
        assert "cannot be updated" in error.message and "secret" not in str(vars(error))


BREAKS = 'slot("seen"); index("seen"); migrate(1, method(if(n == 2, Exception raise("secret")); seen = 1));'


@pytest.mark.parametrize("index", ["", 'index("org");'])
@pytest.mark.parametrize("rule", [f"org == {ORG}", "isMine"])
def test_only_its_own_tenant_meets_a_row_that_cannot_be_updated(w, rule, index):
    body = f'{index} isMine := method(org == {ORG}); allow("read", {rule});'
    w.define(body + "nil", "a", "b", "b")
    held = w.row(2, w.b)
    w.run(f'Class define("$T", slot("org"); slot("n"); {body} {BREAKS}); nil', force=True)
    for options in {}, {"order": "seen"}, {"where": [["seen", "==", 1]]}:
        assert w.numbers(**options) == [0]
        assert outcome(w.b, "query", w.T, {"select": ["n"], **options}) == "exception"
    assert outcome(w.b, "get", held, "n") == w.method("$T instances sum(n)", client=w.b) == "exception"


@pytest.mark.parametrize("rule", [f"project org == {ORG}", f"project org == {ORG} or n == 9",
                                  f"project org asLowercase == {ORG}"])
def test_a_rule_follows_a_reference_to_a_row_that_cannot_be_updated(w, rule):
    w.define('index("org")', "a", "b", "b", name="$U")
    w.define(f'slot("project") references("$U"); allow("read", {rule})')
    w.run("$U instances foreach(row, $T make(project := row, n := row n)); nil")
    w.run('Class define("$U", slot("org"); slot("n"); index("org"); '
          'migrate(1, method(if(n == 2, Exception raise("secret")); org = org .. ""))); nil', force=True)
    assert (w.numbers(), w.numbers(w.b)) == ([0], [1, 2])
    assert w.b.call("get", w.row(2, w.b), "n") == 2


def test_a_rule_that_asks_a_row_that_cannot_be_updated_gives_an_error(w):
    w.define("nil", "a", "b", "b", name="$U")
    w.define("allow(\"read\", org in($U instances map(org)))", "a")
    w.run(f'Class define("$U", slot("org"); slot("n"); {BREAKS}); nil', force=True)
    assert "needs an instance that cannot be updated" in w.a.fails("query", w.T).message


def test_a_tenant_meets_no_error_from_the_values_of_another(w):
    w.define(MINE, "a")
    w.run('$T find(n := 0) n = nil; $T make(org := "b", n := "text"); nil')
    assert w.numbers(where=[["n", ">", 5]]) == []
    assert w.method("list($T where(n isEven) count, $T instances sum(n))") == [0, 0]


def test_spawn_each_keeps_to_the_spawners_rows(w):
    w.define(MINE, *"abab")
    assert w.method("""task := $T instances spawnEach(row, row n = row n + 10)
        task await; task progress at("total")""") == 2
    assert w.run("$T instances map(n)") == [10, 1, 12, 3]


def test_rules_and_a_tasks_claims_outlast_a_crash_and_a_dump(make_server, tmp_path):
    w = World(make_server(*secret_options(tmp_path)))
    w.define(f'slot("pin") hidden; {MINE}', "a", "b")
    w.run("gate := Promise clone; seen := list; app later := method(gate await; seen append($T instances map(n))); nil")
    w.run("app lifted := method(System unrestricted(later); later); nil")
    w.method("spawn(later); spawn(lifted); nil")
    wait_until(lambda: sum(task["state"] == "waiting" for task in w.admin.call("tasks")["rows"]) == 2)
    w.server.restart(kill=True)
    (tmp_path / "dump").write_text(w.server.slotdb("dump").stdout)
    slotdb("--data", tmp_path / "copy", "load", tmp_path / "dump")
    for server in w.server, make_server(*secret_options(tmp_path), data=tmp_path / "copy"):
        admin, client = server.connect(), log_in(server, org="a")
        admin.eval("gate resolve(1)")
        wait_until(lambda: len(admin.eval("seen")) == 3)
        assert sorted(admin.eval("seen")) == [[0], [0], [0, 1]]
        assert w.numbers(client) == [0] and outcome(client, "query", w.T, {"order": "pin"}) == "denied"


def test_rows_that_are_only_on_disk_keep_to_the_rules(make_server, tmp_path):
    server = make_server(*secret_options(tmp_path), "--budget-ms", 60_000)
    rules = [f"org == {ORG}", f"org in(list({ORG})) or n < 0", f"org asLowercase == {ORG}"]
    for at, rule in enumerate(rules):
        server.connect().exec(f"""Class define("T{at}", slot("org"); slot("n"); allow("read", {rule}))
            1500 repeat(i, T{at} make(org := if(i % 3 == 0, "a", "b"), n := i)); nil""")
    server.restart()
    client = log_in(server, org="a")
    for at in range(len(rules)):
        totals = client.call("query", f"T{at}", {"summarize": {"all": "count", "sum": ["sum", "n"]}})["rows"]
        assert totals == [{"all": 500, "sum": sum(range(0, 1500, 3))}]


def test_a_rule_that_never_ends_is_stopped_by_the_budget(make_server, tmp_path):
    w = World(make_server(*secret_options(tmp_path)))
    w.define('allow("read", if(n == 0, loop(nil))); allow("write", loop(nil))', "a")
    w.server.options += ["--budget-ms", "100"]
    w.server.restart()
    client = log_in(w.server)
    for request in ("query", w.T), ("watch", ["query", w.T]), ("new", w.T):
        assert outcome(client, *request) == "budget", request


def test_a_long_read_on_a_reader_keeps_to_the_rules(w):
    w.define(f'allow("read", list(org) == list({ORG}))', "a", "b")
    w.run("""app do(slow := method(started := Date now; while(Date now secondsSince(started) < 0.3, nil)
        $T instances map(n)); exposeReader("slow", "call")); nil""")
    before = w.admin.call("stats")["reader_runs"]
    request = w.a.start("send", w.app, "slow")
    wait_until(lambda: w.admin.eval("1") and w.admin.call("stats")["reader_runs"] > before)
    assert w.a.finish(request) == [0]


def test_rules_show_in_inspect_the_dry_run_and_lint_and_can_be_reverted(w, tmp_path):
    w.define(f'slot("pin") hidden; allow("read", org == {ORG})', "a", "b")
    info = w.run("$T classInfo")
    assert info["rules"] == [{"action": "read", "condition": f"org == {ORG}", "class": w.T}]
    assert [slot["name"] for slot in info["slots"] if slot["hidden"]] == ["pin"] and not info["members"]
    assert f"org == {ORG}" in w.server.slotdb("inspect", w.T).stdout
    for language in "--python", "--typescript":
        assert re.search(r"Hidden from the role `call`.*\n +pin:", w.server.slotdb("types", language).stdout)
    file = tmp_path / "next.io"
    file.write_text(w.named(f'Class define("$T", slot("org"); slot("n"); slot("pin") hidden\n'
                            f'allow("read", n == 1); allow("write", orgg == {ORG}))'))
    report = w.server.slotdb("exec", "--dry-run", file).stdout
    assert "allow read: changed" in report and "allow write: added" in report
    findings = slotdb("lint", file, check=False).stdout.splitlines()
    assert len([line for line in findings if ".io:" in line]) == 1 and "'orgg'" in findings[0]
    w.server.slotdb("exec", file)
    assert w.numbers() == [1]
    w.admin.call("revert", w.admin.call("stats")["commit"])
    assert w.numbers() == [0]


def test_a_dry_run_tells_what_stops_being_hidden(w, tmp_path):
    w.define(f'slot("pin") hidden; {MINE}')
    (tmp_path / "open.io").write_text(w.named('Class define("$T", slot("org"); slot("n"); slot("pin"))'))
    done = w.server.slotdb("exec", "--dry-run", tmp_path / "open.io")
    assert "slots no longer hidden: pin" in done.stdout
    assert f"{w.T} has lost its last rule" in done.stdout + done.stderr


def test_the_advice_for_a_rule_that_compares_a_slot_with_itself_works(w):
    w.define("nil", "a", name="$U")
    w.define('allow("read", $U where(org == org) count > 0)', "a", "b")
    assert w.numbers() == [] and "find(org := org) != nil" in w.server.log()
    w.define('allow("read", $U find(org := org) != nil)')
    assert w.numbers() == [0]
    w.define('isListed := method($U where(org == self org) count > 0); allow("read", isListed)')
    assert w.numbers() == [0]


def test_a_missing_class_is_refused_as_a_closed_one_is(w):
    w.define("nil")
    message = w.a.fails("query", "Nothing").message
    assert message == w.a.fails("query", w.T).message and "no such target" in message


def test_the_command_works_on_rows_and_history_names_the_user(w, tmp_path):
    w.define(f'uniqueIndex("org", "n"); {MINE}', "a", "b")
    (tmp_path / "token").write_text(token("ann", org="a"))
    as_ann = "--token-file", tmp_path / "token", "--json"
    w.server.slotdb(*as_ann, "upsert", w.T, '{"org": "a", "n": 5}')
    page = json.loads(w.server.slotdb(*as_ann, "query", w.T, "--select", "n").stdout)
    assert [row["n"] for row in page["rows"]] == [0, 5]
    assert w.admin.call("history", w.row(5, w.admin))["rows"][0]["user"] == "token ann"
    assert outcome(w.a, "history", w.row(5)) == outcome(w.a, "txn", [["query", w.T]], {"asOf": 1}) == "denied"


def test_the_python_client_works_on_rows(w):
    w.define(f'slot("tags"); twice := method(2 * n); expose("twice", "call"); {MINE}', "b")
    w.run('1100 repeat(i, $T make(org := "a", n := i)); nil')
    with library.connect(w.server.address, token=token(org="a")) as db:
        assert [row["n"] for row in db.query(w.T, select=["n"])] == list(range(1100))
        row = db.new(w.T, {"org": "a", "n": 21})
        assert (row.n, row.twice()) == (21, 42)

        def bump(root):
            row.n += 1

        db.transact(bump)
        assert row.n == 22
        with pytest.raises(library.Denied):
            row.org = "b"
        row.delete()
