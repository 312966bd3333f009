"""The Python client's encoding, against the vectors that all clients share."""
import copy
import json
import pickle
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import msgpack
import pytest

import slotdb
from slotdb import wire
from slotdb.settings import Address

VECTORS = json.loads(Path(__file__).with_name("wire-vectors.json").read_text())


def build(description):
    (kind, value), = description.items()
    return {
        "int": int, "float": float, "decimal": Decimal, "bytes": bytes.fromhex, "result": wire.ResultOf,
        "ref": lambda number: slotdb.Ref(int(number)),
        "list": lambda items: [build(item) for item in items],
        "map": lambda pairs: {wire.as_key(build(key)): build(item) for key, item in pairs},
        "date": lambda parts: msgpack.Timestamp(int(parts[0]), parts[1]),
    }.get(kind, lambda same: same)(value)


@pytest.mark.parametrize("vector", VECTORS["values"], ids=lambda vector: vector["name"])
def test_vector(vector):
    value, packed = build(vector["value"]), bytes.fromhex(vector["hex"])
    assert wire.pack(value) == packed
    assert repr(wire.unpack(packed)) == repr(value)
    assert wire.pack(wire.adopt(wire.unpack(packed), lambda ref: ref)) == packed


@pytest.mark.parametrize("vector", VECTORS["malformed"], ids=lambda vector: vector["name"])
def test_malformed_vector(vector):
    with pytest.raises(ValueError):
        wire.unpack(bytes.fromhex(vector["hex"]))


def test_a_datetime_is_its_instant_in_any_zone():
    noon = datetime(2024, 5, 1, 12, 0, 0, 7, timezone(timedelta(hours=2)))
    back = wire.adopt(wire.snapshot(noon), None)
    assert (back, back.tzinfo, type(back)) == (noon, timezone.utc, datetime)


def test_a_date_beyond_datetime_stays_a_timestamp():
    far = msgpack.Timestamp(2**40, 0)
    assert wire.adopt(far, None) == far


@pytest.mark.parametrize("value, kind, text", [
    (datetime(2024, 1, 1), TypeError, "no time zone"),
    ({1, 2}, TypeError, "a set cannot be stored"),
    (2**64, slotdb.BadRequest, "64 bits"),
])
def test_what_cannot_be_stored_is_named(value, kind, text):
    with pytest.raises(kind, match=text):
        wire.pack([value])


def test_copies_of_a_frozen_result_can_be_changed():
    frozen = wire.adopt({"a": [1]}, None)
    with pytest.raises(TypeError, match="this is a copy"):
        frozen["a"].append(2)
    for thawed in copy.deepcopy(frozen), pickle.loads(pickle.dumps(frozen)), json.loads(json.dumps(frozen)):
        thawed["a"].append(2)
        assert thawed == {"a": [1, 2]}


@pytest.mark.parametrize("text", ["db:1", "tls:db.example:7568", "[::1]:7568", "unix:/run/a:b"])
def test_address(text):
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize("text", ["db", ":1", "db:0", "db:65536", "http://db:80", "tls:db"])
def test_bad_address(text):
    with pytest.raises(ValueError, match="HOST:PORT"):
        slotdb.connect(text)
