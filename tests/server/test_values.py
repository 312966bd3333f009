"""Every kind of value comes back exactly, from memory, from the log and from LMDB."""
import math
import struct

import msgpack
import pytest
from harness import ref, ref_id
from msgpack import ExtType, Timestamp


def nested(depth, inner=1):
    for _ in range(depth):
        inner = [inner]
    return inner


VALUES = [
    None, True, False,
    0, 1, -1, 127, 128, -33, 2**31, 2**53 + 1, 2**62 - 1, 2**62, -2**62, -2**62 - 1, 2**63 - 1, -2**63,
    0.0, -0.0, 4.0, 0.1, 1e300, -1e-300, 5e-324, 2.0**63, math.inf, -math.inf, math.nan,
    "", "plain", "naïve 日本語 🎉", "nul\0inside", "\ufeffmarked\r\n", "x" * 256, "é" * 257, "long" * 100_000,
    b"", b"plain", b"\xff\x00\xfe", bytes(range(256)) * 300,
    Timestamp(0), Timestamp(1_700_000_000, 123_456_789), Timestamp(-1, 999_999_999), Timestamp(2**40, 1),
    [], [1, "two", b"3", None, [4.0]], list(range(5000)), nested(24),
    {}, {"a": 1, "": None, "type": "t", "k" * 2000: [{}]}, {f"key {i}": i for i in range(3000)},
    {1: "one", -2.5: "less", "text": 1, b"text": 2, Timestamp(5, 6): 3},
    ref(1),
]


def exact(value):
    """A form in which 4 and 4.0, 0.0 and -0.0, and two NaNs compare as their bits do."""
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return {repr(key): exact(item) for key, item in value.items()}
    return struct.pack(">d", value) if isinstance(value, float) else (type(value), value)


def test_every_kind_of_value_comes_back_exactly(server, db):
    holder = db.call("new", None, {f"made{i}": value for i, value in enumerate(VALUES)})
    db.call("set", None, "holder", holder)
    db.exec("byKey := Map clone; byIndex := List clone")
    for i, value in enumerate(VALUES):
        db.call("set", holder, f"set{i}", value)
        db.call("set", "byKey", str(i), value)
        db.call("send", "byIndex", "append", [value])
        assert exact(db.eval("value", value=value)) == exact(value)

    def check(client):
        for i, value in enumerate(VALUES):
            for target, step in [(holder, f"made{i}"), (holder, f"set{i}"), ("byKey", str(i)), ("byIndex", i)]:
                assert exact(client.call("get", target, step)) == exact(value), (target, step)

    check(db)
    check(server.restart(kill=True))
    check(server.restart())


def test_a_float32_is_taken_as_its_double(shared_db):
    shared_db.socket.sendall(msgpack.packb([0, 1, "eval", ["x", {"x": 1.5}]], use_single_float=True))
    assert shared_db.receive() == [1, 1, None, 1.5]


def test_a_list_as_a_key_comes_back(shared_db):
    shared_db.call("set", None, "pairs", {(1, "a"): "first"})
    assert shared_db.call("get", "pairs", [1, "a"]) == "first"
    assert shared_db.call("inspect", "pairs")["items"] == [[[1, "a"], "first"]]


def test_objects_keep_their_identity(server, db):
    db.exec("a := Object clone; b := Object clone; a other := b; b other := a; both := list(a, b, a)")
    a, b, again = db.call("get", None, "both")
    assert a == again != b
    db = server.restart(kill=True)
    assert db.call("get", [a, "other"], "other") == a
    assert db.eval("x isIdenticalTo(b)", x=b) is True


def test_a_collection_inside_itself_is_a_reference(shared_db):
    shared_db.exec("ring := list(1); ring append(ring); shared := list(2)")
    one, itself = shared_db.call("get", None, "ring")
    assert one == 1 and shared_db.eval("x isIdenticalTo(ring)", x=itself) is True
    assert shared_db.eval("list(shared, shared)") == [[2], [2]]


def test_a_collection_below_24_levels_is_a_reference(shared_db):
    value = shared_db.eval("x := 7; 26 repeat(x = list(x)); x")
    for _ in range(24):
        [value] = value
    assert shared_db.eval("x", x=value) == [[7]]


def test_text_from_the_wire_is_immutable(shared_db):
    assert shared_db.fails("eval", 'x appendSeq("b")', {"x": "a"}).code == "exception"
    assert shared_db.eval('x asMutable appendSeq("b")', x="a") == "ab"


def test_the_protos_of_values_are_references(shared_db):
    protos = shared_db.eval("list(List, Map, Date, Sequence)")
    assert [shared_db.call("inspect", proto)["type"] for proto in protos] == ["List", "Map", "Date", "Sequence"]


def test_giving_out_a_reference_stores_the_object(server, db):
    made = db.eval("Object clone do(n := 5)")
    db = server.restart(kill=True)
    assert db.call("get", made, "n") == 5
    assert ref_id(db.call("new")) > ref_id(made)


@pytest.mark.parametrize("value", [
    2**63, 2**64 - 1, ExtType(9, b"x"), ExtType(1, b"short"), ExtType(2, bytes(4)), {None: 1}, {True: 1},
    [[2**63]], {"a": ExtType(3, bytes(8))}, {ref(1): 1},
], ids=repr)
def test_a_value_that_cannot_be_taken_changes_nothing(shared_db, value):
    assert shared_db.fails("set", None, "refused", value).code == "bad_request"
    assert shared_db.fails("get", None, "refused").code == "not_found"


@pytest.mark.parametrize("packed", [b"\xa2\xc3\x28", b"\xa3\xed\xa0\x80", b"\xd7\xff" + b"\xff" * 8], ids=repr)
def test_malformed_text_and_time_are_refused(shared_db, packed):
    shared_db.socket.sendall(msgpack.packb([0, 1, "set", [None, "refused", None]])[:-1] + packed)
    assert shared_db.receive()[2]["code"] == "bad_request"


@pytest.mark.parametrize("object_id", [0, 999, 10**9, 2**64 - 1])
def test_a_reference_to_nothing_is_not_found(shared_db, object_id):
    assert shared_db.fails("get", ref(object_id), "x").code == "not_found"
    assert shared_db.fails("set", None, "refused", [ref(object_id)]).code == "not_found"


def test_text_from_a_client_is_never_interpolated(server, db):
    db.exec("""hit := false; run := method(text, text interpolate)
        maker := method(n, template := "#{n} and #{m}"; block(m, template interpolate)); made := maker(1); nil""")
    code = "#{Lobby hit = true}"
    db.call("set", None, "stored", code)
    db = server.restart(kill=True)
    for request in [("eval", "x interpolate", {"x": code}), ("eval", "list(x) map(interpolate)", {"x": code}),
                    ("eval", "call argAt(0) doInContext(Lobby) interpolate", {"x": code}),
                    ("exec", "stored interpolate"),
                    ("send", None, "run", [code]), ("send", "stored", "interpolate")]:
        assert "interpolateCode" in db.fails(*request).error["message"], request
    assert db.eval('template := "<#{x}>"; template interpolate', x=code) == f"<{code}>"
    assert db.eval("made call(x)", x=code) == f"1 and {code}"
    assert db.eval("hit") is False
