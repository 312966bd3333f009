"""Row rules in what outlasts one transaction: tasks, spawnEach and schedules."""
from concurrent.futures import ThreadPoolExecutor

import pytest
import test_rules
from harness import wait_until
from test_rules import MINE, ORG, World, outcome
from tokens import secret_options

shared, w = test_rules.shared, test_rules.w  # its fixtures

WHO = "app who := method(app seen := list(System caller name, $T instances map(org))); nil"


def end_of(w, task="app job"):
    return w.run(f"try({task} await); list({task} state, {task} error)")


@pytest.mark.parametrize("spawner", ["admin", "bob"])
@pytest.mark.parametrize("steering", ["app job restart(app who)", "app job onFailure(app who); app gate resolve(1)"])
def test_a_call_has_the_rights_of_the_user_who_gave_it_to_a_task(w, spawner, steering):
    w.define(MINE, "a", "b")
    w.run(f'{WHO}; app gate := Promise clone; app fail := method(gate await; Exception raise("no")); nil')
    (w.run if spawner == "admin" else lambda body: w.method(body, client=w.b))("app job := spawn(app fail); nil")
    assert w.method(f"{steering}; nil") is None
    wait_until(lambda: w.run("app ?seen"))
    assert w.run("app seen") == ["ann", ["a"]]


@pytest.mark.parametrize("steering", ["app job restart(app who)", "app job onFailure(app who); app job retry"])
def test_an_admin_steers_a_task_for_its_own_user(w, steering):
    w.define(MINE, "a", "b")
    w.run(WHO)
    w.method('app job := spawn(Exception raise("no")); nil', client=w.b)
    assert end_of(w) == ["failed", "no"]
    w.run(f"{steering}; nil")
    wait_until(lambda: w.run("app ?seen"))
    assert w.run("app seen") == ["bob", ["b"]]


def test_a_handler_keeps_its_user_when_another_restarts_the_task(w):
    w.define(MINE, "a", "b")
    w.run(WHO)
    w.method("app job := spawn(wait(1000)) onFailure(app who); nil", client=w.b)
    w.method('app job restart(Exception raise("no")); nil')
    wait_until(lambda: w.run("app ?seen"))
    assert w.run("app seen") == ["bob", ["b"]]


def test_a_user_cannot_restart_the_request_of_another(w):
    w.run('app gate := Promise clone; nil')
    w.run('app do(slow := method(self job := currentCoro; gate await); expose("slow", "call")); nil')
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(outcome, w.b, "send", w.app, "slow", [])
        wait_until(lambda: w.run("app ?job != nil"))
        refusal = w.method("app job restart(list); nil")
        w.run("app gate resolve(7); nil")
        assert (refusal, reply.result()) == ("denied", 7)


def hold_over_a_wait(w, body, change, rules=MINE):
    """Ann's task runs `body` on her row `x`. While it waits in `nap`, an admin makes the change."""
    w.define(f'slot("tags") initValue(list("old")); slot("meta") initValue(Map with("deep", list)); {rules}', "a")
    w.run(f"""app gate := Promise clone; app nap := method(app naps := true; gate await)
        app work := method(x, {body}); app use := method(l, nap; l append("new")); nil""")
    w.method("app job := spawn(work(x)); nil", w.method("$T instances first"))
    wait_until(lambda: w.run("app ?naps"))
    w.run(f'x := $T instances first; {change}; app gate resolve("new"); nil')
    return end_of(w)


USES = [
    "x tags append(nap)",
    'x meta atPut("k", nap)',
    'x meta at("deep") append(nap)',
    "x tags foreach(tag, nap)",
    "l := x tags; nap; l",
    "l := x tags; nap; l size",
    "l := x tags; nap; list appendSeq(l)",
    'l := x tags; yield; yield; nap; yield; l append("new")',
    "l := x tags; nap; try(l size); 1",
    'both := list(list(x tags)); nap; both first first append("new")',
    "later := block(l, block(l size)) call(x tags); nap; later call",
    "spawn(use(x tags)) await",
    "x tags append(2); x tags spawnEach(tag, nap) await",
    'l := list; x meta atPut("mine", l); nap; l append("new")',
]


@pytest.mark.parametrize("body", USES)
def test_a_collection_held_over_a_wait_leaves_with_its_row(w, body):
    state, error = hold_over_a_wait(w, body, 'x org = "b"')
    assert state == "failed" and "no longer exists for this user" in error
    assert "new" not in w.run("x := $T instances first; list(x tags, x meta) asJson")


@pytest.mark.parametrize("body, change", [
    *((body, "x n = 1") for body in USES[:4]),
    ("l := x tags; nap; 1", 'x org = "b"'),
    ("l := x tags clone; nap; l append(1)", 'x org = "b"'),
    ("l := x tags; nap; System unrestricted(l append(1)); 1", 'x org = "b"'),
    ("l := x tags; nap; l size", "x delete"),
])
def test_other_uses_of_a_held_collection_go_on(w, body, change):
    assert hold_over_a_wait(w, body, change) == ["done", None]


def test_a_collection_held_over_a_wait_follows_the_rule_for_writing(w):
    rules = f'allow("read", org == {ORG}); allow("write", n == 0)'
    assert "do not let this user write" in hold_over_a_wait(w, USES[0], "x n = 1", rules)[1]


@pytest.mark.parametrize("giving", ["app job := spawn(fail) onFailure(use(tags))",
                                    'schedule("s", "@hourly", "UTC", use(tags))'])
def test_a_later_call_cannot_use_the_collection_of_a_row_that_has_left(make_server, tmp_path, giving):
    w = World(make_server("--test-clock", *secret_options(tmp_path)))
    w.define(f'slot("tags") initValue(list); {MINE}', "a")
    w.run('app fail := method(wait(60); Exception raise("no")); app use := method(l, l append(1)); nil')
    w.method(f"tags := $T instances first tags; {giving}; nil")
    w.run('$T instances first org = "b"; nil')
    w.admin.call("advance", 3600)
    wait_until(lambda: "no longer exists for this user" in str(w.admin.call("tasks")["rows"]))
    assert w.run("$T instances first tags") == []


def test_a_task_that_has_lost_a_collection_still_cleans_up(w):
    body = "ensure(x tags append(nap), app cleaned := true)"
    assert hold_over_a_wait(w, body, 'x org = "b"')[0] == "failed"
    assert w.run("app cleaned")


def test_a_task_remembers_the_rows_of_its_collections_through_a_crash(make_server, tmp_path):
    w = World(make_server(*secret_options(tmp_path)))
    w.define(f'slot("tags") initValue(list); {MINE}', "a")
    w.run("app gate := Promise clone; app work := method($T instances first tags append(gate await)); nil")
    w.method("app job := spawn(work); nil")
    wait_until(lambda: w.run("app job state") == "waiting")
    w.server.restart(kill=True)
    w.admin = w.server.connect()
    w.run('$T instances first org = "b"; app gate resolve(1); nil')
    assert end_of(w)[0] == "failed"
    w.run('$T instances first org = "a"; app job retry; nil')
    assert end_of(w) == ["done", None]
    assert w.run("$T instances first tags") == [1]


@pytest.mark.parametrize("rows", ["$T instances", "$T instances asList"])
def test_spawn_each_skips_a_row_that_has_left_the_view(w, rows):
    w.define(MINE, *"aaa")
    w.run("app gate := Promise clone; nil")
    w.method(f"app job := {rows} spawnEach(row, row n = row n + 10; app gate await); nil")
    w.run('$T find(n := 1) org = "b"; app gate resolve(1); nil')
    assert w.run("list(app job await, $T instances map(n))") == [3, [10, 1, 12]]


def test_spawn_each_inside_unrestricted_runs_its_body_so(w):
    w.define(MINE, *"abab")
    assert w.method("System unrestricted($T instances spawnEach(row, yield; row n = row n + 10)) await") == 4
    assert w.run("$T instances map(n)") == [10, 11, 12, 13]
    w.method("System unrestricted($T instances asList) spawnEach(row, row n = 0) await")
    assert w.run("$T instances map(n)") == [0, 11, 0, 13]


@pytest.mark.lengthy
def test_stats_do_not_count_as_reads_of_a_condition(w):
    w.define(MINE)
    w.run('1100 repeat(i, $T make(org := "a", n := i)); nil')
    w.run('app slow := method(n, if(n == 0 or n == 100, 1000000 repeat(n)); true); nil')
    w.method("app job := $T where(app slow(n)) spawnEach(row, row n); nil")
    w.define(f'slot("more") initValue(1); index("org", "n"); {MINE}')
    while w.run("app job state") == "ready":
        for _ in range(20):
            w.admin.call("stats")
    assert w.run("app job await") == 1100


def test_a_user_has_only_its_own_schedules(w):
    mine = f'Scheduler schedules map(at("name")) select(== "{w.app}x") size'
    make, end = f'schedule("{w.app}x", "0 3 1 1 *", "UTC", list)', f'unschedule("{w.app}x")'
    w.method(make)
    assert [w.method(body, client=w.b) for body in (mine, make, end)] == [0, "denied", "denied"]
    assert [w.method(body) for body in (mine, make, end, make)] == [1, None, True, None]
    assert w.method(f"System unrestricted(list({mine}, {end}))", client=w.b) == [1, True]
