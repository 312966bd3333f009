"""No built-in method of a class or a Query tells the role `call` of rows that it cannot see."""
import re

import pytest
from harness import RpcError
from test_rules import ORG, shared, w  # noqa: F401

BODY = f"""slot("name"); slot("tags"); index("n"); uniqueIndex("org", "n"); index("name"); indexEach("tags")
    textIndex("name"); allow("read", org == {ORG}); allow("write", org == {ORG})"""
ARGUMENTS = ["", "(1)", "(n)", '("n")', '("red")', "(n := 1)", "(n := 7)", '(name := "red")', '(org := "b", n := 7)',
             "(n == 7)", '(n > "text")', '(tags contains("b"))', "(row, row n)", "(by(org), all := count)"]
RECEIVERS = ["$T", "$T instances", "$T where(n >= 1)", "$T orderBy(n) descending"]
TELL_BY_DESIGN = {"explain"}  # as the guide says

SHOW = """app do(
    show := method(v, if(v isKindOf(Query), v = v asList)
        if(v isKindOf(List), v map(item, show(item)), if(v isKindOf(Map), v asJson, v asString)))
    attempt := method(code, failure := try(shown := show(doString(code)))
        Exception raise(if(failure, failure error, shown asString)))
    expose("attempt", "call")); nil"""


def answers(world, calls):
    """Each call ends by raising what it gave, so that it changes nothing."""
    requests = [world.a.start("send", world.app, "attempt", [world.named(call)]) for call in calls]
    for request in requests:
        with pytest.raises(RpcError) as raised:
            world.a.finish(request)
        yield re.sub(r"@\d+|0x\w+", "#", str(raised.value))


def test_no_method_answers_otherwise_once_another_tenant_has_rows(w):  # noqa: F811
    w.define(BODY)
    w.run('list(1, 2) foreach(k, $T make(org := "a", n := k, name := "red " .. k, tags := list("a"))); nil')
    w.run(SHOW)
    names = sorted(set(w.admin.eval("Class slotNames appendSeq(Query slotNames)")) - TELL_BY_DESIGN)
    assert {"find", "count", "search", "summarize"} <= set(names)
    calls = [f"{receiver} {name}{arguments}" for receiver in RECEIVERS for name in names for arguments in ARGUMENTS]
    alone = list(answers(w, calls))
    assert alone[calls.index("$T instances count")] == "exception: 2"

    w.run('list(0, 1, 7, "text") foreach(i, k, '
          '$T make(org := "b", n := k, name := "red" .. " red" repeated(i), tags := list("b"))); nil')
    assert [row for row in zip(calls, alone, answers(w, calls)) if row[1] != row[2]] == []
