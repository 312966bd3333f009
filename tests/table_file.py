"""Reads the data.mdb of a stopped database as docs/internals/format.md describes it, and damages it."""
import collections
import contextlib
import io
import itertools

import lmdb
import msgpack

PAGE = 4096
WHOLE, TEMPLATED, CHANGED, LOST = range(4)
ROOTS_AT = {"entities": 13, "system": 17}

Row = collections.namedtuple("Row", "key stamp form shared body leaf")


@contextlib.contextmanager
def transaction(data, name, write=False):
    with lmdb.open(str(data), max_dbs=5, readonly=not write, lock=write) as files:
        with files.begin(files.open_db(name, create=False), write=write) as opened:
            yield opened


def _numbers(column, count):
    width = len(column) // count if count else 0
    return [int.from_bytes(column[at * width:(at + 1) * width], "big") for at in range(count)]


def _pieces(whole, ends):
    return [whole[start:end] for start, end in itertools.pairwise([0, *ends])]


def _rows_below(nodes, number, height):
    key = number.to_bytes(8, "big")
    count, least, prefix, suffixes, suffix_ends, stamps, forms, _, body_ends, shared_ends, shared, bodies = (
        msgpack.unpackb(nodes.get(key)))
    even_ends = [len(suffixes) // count * (at + 1) for at in range(count)]
    keys = _pieces(suffixes, _numbers(suffix_ends, count) if suffix_ends else even_ends)
    shared = _pieces(shared, _numbers(shared_ends, len(shared_ends) // 2))
    for suffix, stamp, form, body in zip(keys, _numbers(stamps, count), _numbers(forms, count),
                                         _pieces(bodies, _numbers(body_ends, count))):
        if height:
            yield from _rows_below(nodes, least + stamp, height - 1)
        else:
            yield Row(prefix + suffix, least + stamp, form % 4, shared[form // 4] if form % 2 else None, body, key)


def rows(data, tree="entities"):
    """The rows of a tree, by key."""
    with transaction(data, b"meta") as meta:
        height, root = msgpack.unpackb(meta.get(b"state"))[ROOTS_AT[tree]:][:2]
    with transaction(data, b"nodes") as nodes:
        return {row.key: row for row in _rows_below(nodes, root, height)} if root else {}


def record(row):
    """The bytes of a row's record; None if it has changes beside it, or is lost."""
    if row.form != TEMPLATED:
        return row.body if row.form == WHOLE else None
    shared, body = msgpack.Unpacker(io.BytesIO(row.shared)), msgpack.Unpacker(io.BytesIO(row.body))
    shared.read_array_header()
    shared.skip()
    slots = shared.read_map_header()
    joined = row.shared[:shared.tell()]
    for _ in range(slots):
        for unpacker, whole in (shared, row.shared), (body, row.body):
            start = unpacker.tell()
            unpacker.skip()
            joined += whole[start:unpacker.tell()]
    return joined + row.shared[shared.tell():] + row.body[body.tell():]


def swap_node(data, key, value=None):
    """Gives a node's bytes, after replacing them if there are new ones. Empty ones remove the node."""
    with transaction(data, b"nodes", write=True) as nodes:
        return nodes.get(key) if value is None else nodes.replace(key, value) if value else nodes.pop(key)
