"""A visible row may refer to one that its user cannot see. Nothing is lost by that, and nothing is held up."""
import pytest
import test_rules
from harness import RpcError, wait_until
from test_rules import MINE, ORG, outcome
from tokens import log_in

shared, w = test_rules.shared, test_rules.w  # its fixtures


def refer(w, value, options=""):
    """Gives a row of a's whose slot `v` has the value, in which `own` is a's, and `far` and `farther` are b's."""
    w.define(MINE, "a", "b", "b", name="$U")
    w.define(f'slot("v") {options}; uniqueIndex("org", "n"); {MINE}')
    w.run(f'method(own, far, farther, $T make(org := "a", n := 0, v := {value})) call('
          "$U find(n := 0), $U find(n := 1), $U find(n := 2)); nil")
    return w.row(0)


def stored(w):
    """The slot as an admin sees it, with "#n" for a row."""
    def shown(value):
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        if isinstance(value, list):
            return [shown(item) for item in value]
        return value if isinstance(value, (int, str, type(None))) else f"#{w.admin.call('get', value, 'n')}"
    return shown(w.run("$T find(n := 0) ?v"))


SAVES = {"set": lambda w, row, value: outcome(w.a, "set", row, "v", value),
         "upsert": lambda w, row, value: outcome(w.a, "upsert", w.T, {"org": "a", "n": 0, "v": value}),
         "method": lambda w, row, value: w.method("$T find(n := 0) v = x; 1", value)}
LINES = 'list(Map with("doc", far, "qty", 1), Map with("doc", farther, "qty", 2))'


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("value, options", [
    ("far", 'references("$U") required'), ("far", ""), ("list(own, far, nil, farther, far)", ""),
    ('Map with("a", far, "b", list(1, Map with("c", farther)))', ""), (LINES, "")])
def test_saving_back_what_was_read_changes_nothing(w, save, value, options):
    row = refer(w, value, options)
    before = stored(w)
    assert SAVES[save](w, row, w.a.call("get", row, "v")) not in ("denied", "constraint", "not_found")
    assert stored(w) == before


def line(doc, qty):
    return {"doc": doc, "qty": qty}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("value, given, result", [
    ("list(1, far, nil, farther)", [None, 5, None, None, 6], ["#1", 5, None, "#2", 6]),
    ('Map with("a", far, "b", 1)', {"a": None, "c": 2}, {"a": "#1", "c": 2}),
    (LINES, [line(None, 1), line(None, 7)], [line("#1", 1), line("#2", 7)]),
    (LINES, [0, line(None, 1), line(None, 2)], [0, line("#1", 1), line("#2", 2)]),
    ("far", 5, 5),
    ("own", None, None),
    ("list(1, far)", [1], "denied"),
    ("list(far, farther)", [None], "denied"),
    ('Map with("a", far)', {}, "denied"),
    (LINES, [line(None, 2), line(None, 1)], "denied"),
])
def test_an_edit_keeps_unseen_rows_in_their_places_or_is_refused(w, save, value, given, result):
    row = refer(w, value)
    before = stored(w)
    assert (SAVES[save](w, row, given) == "denied") == (result == "denied")
    assert stored(w) == (before if result == "denied" else result)


def test_a_reference_to_an_unseen_row_is_cleared_only_on_purpose(w):
    row = refer(w, "far", 'references("$U")')
    assert w.method("x v = nil; 1", row) == "denied"
    assert w.method("x v = x v; 1", row) == 1 and stored(w) == "#1"
    for clear in (lambda: w.a.call("remove", row, "v"), lambda: w.method('x removeSlot("v"); 1', row),
                  lambda: w.method("System unrestricted(x v = nil)", row)):
        w.run("$T find(n := 0) v = $U find(n := 1); nil")
        clear()
        assert stored(w) is None


def test_a_method_may_reorder_unseen_rows_and_drop_deleted_ones(w):
    row = refer(w, "list(own, far, farther)")
    w.run("$U find(n := 0) delete; nil")
    assert w.method("x v = x v rest reverse; 1", row) == 1 and stored(w) == ["#2", "#1"]


@pytest.mark.parametrize("query", [
    "where(v org size > 0) map(n)", "where((v org size > 0) not) map(n)", "orderBy(v org) map(n)",
    "orderBy(descending(v n)) map(n)", "summarize(by(v org), k := count)", "max(v n)", "sum(v n + 1)",
    "orderBy(v ?org) map(n)", "where(v label == \"a\") count", "max(v label)", "groupBy(v n + 1) size", "min(far)",
])
def test_a_query_takes_an_unseen_row_on_a_path_for_nil(w, query):
    w.define(f"label := method(org); {MINE}", "a", "b", name="$U")
    w.define(f'slot("v") references("$U"); far := method(v org); {MINE}', "a", "a")
    w.run("$T find(n := 0) v = $U find(n := 0); $T find(n := 1) v = nil; nil")
    with_nil = w.method(f"$T instances {query}")
    w.run("$T find(n := 1) v = $U find(n := 1); nil")
    assert w.method(f"$T instances {query}") == with_nil != "exception"


def test_schedules_and_tasks_belong_to_a_sub_under_its_claims(w):
    w.run("app tick := method(1); nil")
    w.method('schedule("$T", "0 3 1 1 *", "UTC", tick); app t := spawn(wait(9999)); yield; 1',
             client=log_in(w.server, w.T, org="a", team=1, jti="1"))
    listing = "list(Scheduler schedules size, Scheduler timers size)"
    for claims in {"org": "b", "team": 1}, {"org": "a"}, {"org": "a", "team": 1, "more": 1}:
        other = log_in(w.server, w.T, **claims)
        assert w.method(listing, client=other) == [0, 0]
        assert w.method('unschedule("$T")', client=other) == "denied"
        assert w.method('schedule("$T", "0 4 1 1 *", "UTC", tick)', client=other) == "denied"
    renewed = log_in(w.server, w.T, team=1, org="a", jti="2", exp=4e9)
    assert w.method(listing, client=renewed) == [1, 2]
    assert w.method('app t cancel; unschedule("$T")', client=renewed) is True


ITEMS = ["x", "x tags", 'Map with("deep", list(x tags))']


def make_queue(w):
    w.define(f'slot("tags") initValue(list("t")); {MINE}', "a")
    w.run('q$U := Queue clone do(expose("take", "call")); nil')
    return f"q{w.U}"


@pytest.mark.parametrize("item", ITEMS)
def test_a_worker_passes_over_an_item_that_it_may_not_read(w, item):
    queue = make_queue(w)
    w.method(f'{queue} put({item}); {queue} put("plain")', w.row(0))
    assert w.method(f'{queue} peek(9) map(at("value"))', client=w.b) == ["plain"]
    assert w.b.call("send", queue, "take", [99])["value"] == "plain"
    assert w.b.call("send", queue, "take", [99]) is None
    taken = w.a.call("send", queue, "take", [99])
    assert (taken["id"], taken["attempts"]) == (1, 1)
    assert f"a rule of {w.T} keeps an item of a queue from a worker" in w.server.log()


@pytest.mark.parametrize("delay", [0, 0.05])
def test_an_item_wakes_the_worker_who_may_read_it(w, delay):
    queue = make_queue(w)
    row, takes = w.row(0), []
    for client in w.b, w.a:
        takes.append(client.start("send", queue, "take", [99, 999]))
        wait_until(lambda: w.run(f"{queue} ?waiters ?size") == len(takes))
    w.method(f"{queue} put(x, {delay})", row, client=log_in(w.server, "ann", org="a"))
    assert w.a.finish(takes[1])["id"] == 1
    w.run(f'{queue} put("plain")')
    assert w.b.finish(takes[0])["value"] == "plain"


def test_the_exception_of_an_admins_task_is_not_for_a_user(w):
    w.define(MINE, "secret")
    w.run("app fail := method(1 + $T instances first org); app t := spawn(app fail); try(app t await); nil")
    for reading in "app t exception error", 'app t getSlot("exception") error', "app t slotValues map(?error)":
        assert w.method(reading) == w.method(f"yield; {reading}") == "denied"
    assert "not for this user" in w.method("app t error")
    assert "not for this user" in w.method("try(Promise all(list(app t)) await) error")
    assert w.method("System unrestricted(app t exception error)") == w.run("app t exception error")


@pytest.mark.parametrize("change", ["x v city = 2", "x v inner k := 2", "x v tags append(2)", "x l first k = 2",
                                    'x v removeSlot("city")', "x v city = 2; System unrestricted(yield)",
                                    "System unrestricted(x v city = 3); x v city = 2",
                                    "x v inner k = 2; x v inner = nil"])
def test_a_plain_object_in_a_row_follows_the_rule_for_writing(w, change):
    w.define(f'slot("v"); slot("l"); slot("home"); allow("read", true); allow("write", org == {ORG})')
    w.run('Lobby home$T := Object clone do(calls := 0); $T make(org := "a", n := 0, home := home$T, '
          "l := list(Object clone do(k := 1)), "
          "v := Object clone do(city := 1; tags := list; inner := Object clone do(k := 1))); nil")
    assert w.method(f"{change}; 1", w.row(0, w.b), client=w.b) == "denied"
    assert w.run("x := $T instances first; list(x v city, x v inner k, x v tags, x l first k)") == [1, 1, [], 1]
    assert w.method("x home calls = 1; System unrestricted(x v city = 1)", w.row(0, w.b), client=w.b) == 1
    assert w.method(f"{change}; 1", w.row(0)) == 1


@pytest.mark.parametrize("width", [0, 300])
def test_a_rule_judges_a_plain_object_before_and_after_its_change(w, width):
    w.define(f'slot("v"); allow("read", true); allow("write", isMine); isMine := method(v team == {ORG})')
    w.run(f'x := $T make(n := 0, v := Object clone); {width} repeat(i, x v setSlot("s" .. i, i)); x v team := "a"; nil')
    assert w.method('x v team = "b"; 1', w.row(0, w.b), client=w.b) == "denied"
    assert w.method('x v team = "b"; 1', w.row(0)) == "denied"
    assert w.method('x v note := "kept"; x v s7 := "new"; 1', w.row(0)) == 1
    w.server.restart(kill=True)
    w.admin = w.server.connect()
    assert w.run("x := $T instances first v; list(x team, x note, x s7)") == ["a", "kept", "new"]


def test_a_request_may_ask_what_a_delete_would_do(w):
    w.define(MINE, "a")
    w.define(f'slot("t") references("$T") onDelete("cascade"); {MINE}', "a", name="$U")
    w.run("$U instances first t = $T instances first; nil")
    plan = w.a.call("send", w.row(0), "explainDelete")
    assert plan["allowed"] and [entry["class"] for entry in plan["deletes"]] == [w.U]
    w.run('Class define("Log$T", slot("t") references("$T") onDelete("cascade")) make(t := $T instances first); nil')
    assert w.a.call("send", w.row(0), "explainDelete") == {**plan, "allowed": False}


@pytest.mark.parametrize("name", ["nmae", "notes"])
def test_a_mistyped_slot_is_refused_as_a_hidden_one_is(w, name):
    w.define(f'slot("notes") hidden; {MINE}', "a")
    for request in (("query", w.T, {"select": [name]}), ("query", w.T, {"where": [[name, "==", 1]]}),
                    ("query", w.T, {"order": name}), ("set", w.row(0), name, 1), ("new", w.T, {name: 1}),
                    ("upsert", w.T, {name: 1})):
        with pytest.raises(RpcError, match=f"'{name}' is no slot of {w.T}, or is hidden") as refusal:
            w.a.call(*request)
        assert refusal.value.code == "denied"


def test_errors_say_what_to_do(w):
    w.define(f'uniqueIndex("org", "n"); {MINE}', "a")
    with pytest.raises(RpcError, match="give org$"):
        w.a.call("upsert", w.T, {"n": 1})
    with pytest.raises(RpcError, match="it is a Query.*asList"):
        w.a.call("send", w.method("$T where(n >= 0)"), "count")
