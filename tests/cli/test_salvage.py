"""Whatever is damaged, `dump --salvage` saves what can be read, as a sound database, and says what it lost."""
import json
import os
import shutil

import pytest
import table_file
from harness import Server, slotdb
from table_file import PAGE

ORDERS = 600
SCHEMA = """Class define("Order",
    slot("no") required; slot("note"); slot("status") initValue("new"); slot("lines") initThunk(block(list))
    index("status"); uniqueIndex("no"); index("note")
    fulfil := method(status = "waiting"; wait(86400); status = "shipped")
); nil"""
FILL = f"""
    byName := Map clone; squares := SortedMap clone; texts := List clone; mail := Queue clone
    {ORDERS} repeat(i,
        order := Order make(no := i, note := "note" .. i); order lines append(i)
        byName atPut("k" .. i, order); squares atPut(i, i * i)
        if(i % 100 == 0, order spawn(fulfil); mail put(i); texts append("text" repeated(100) .. i)))
    Lobby removeSlot("order"); nil"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A stopped database with a user, no log and no free pages. The class has a leaf apart from Lobby's."""
    server = Server(tmp_path_factory.mktemp("original") / "data").start()
    with server.connect() as db:
        db.exec('padding := List clone; 200 repeat(padding append(list("padding" repeated(9)))); nil')
        db.exec(SCHEMA)
        db.exec(FILL)
        db.call("sweep")
    server.slotdb("user", "add", "ada", "--role", "admin", input="a password\n")
    server.stop()
    slotdb("--data", server.data, "compact")
    return server.data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "damaged")


def overwrite(data, start, size):
    with open(data / "data.mdb", "r+b") as table:
        table.seek(start)
        table.write(bytes(size))


def lose_leaf(data, key, tree="entities"):
    node = table_file.swap_node(data, table_file.rows(data, tree)[key].leaf)
    overwrite(data, (data / "data.mdb").read_bytes().index(node), len(node))


def lose_record(data, object_id):
    row = table_file.rows(data)[object_id.to_bytes(8, "big")]
    node = table_file.swap_node(data, row.leaf)
    assert node.count(row.body) == 1
    table_file.swap_node(data, row.leaf, node.replace(row.body, bytes(len(row.body))))


def id_of(data, source):
    return int(slotdb("--data", data, "eval", f"{source} uniqueId").stdout)


def salvage(data, *options):
    """Gives the dump's lines, and the directory that it was loaded into."""
    before = {path.name: path.read_bytes() for path in data.iterdir() if path.name != "lock.mdb"}
    done = slotdb("--data", data, "dump", "--salvage", *options)
    assert all((data / name).read_bytes() == content for name, content in before.items())
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert done.stderr.splitlines() == lines[-1]["losses"]
    saved = data.with_name("saved")
    shutil.rmtree(saved, ignore_errors=True)
    slotdb("--data", saved, "load", "-", input=done.stdout)
    slotdb("--data", saved, "check")
    return lines, saved


def order_numbers(lines):
    return sorted(line["slots"]["no"] for line in lines if "no" in line.get("slots", ()))


def test_a_sound_database_is_dumped_as_it_is(data):
    lines, _ = salvage(data, "--users")
    plain = list(map(json.loads, slotdb("--data", data, "dump", "--users").stdout.splitlines()))
    assert [line for line in lines if "id" in line] == [line for line in plain if "id" in line]
    assert lines[-1] == {"end": True, "losses": []}
    assert any(line.get("system") == "user/ada" for line in lines)


@pytest.mark.lengthy
def test_any_page_can_be_lost(original, data, make_server):
    whole = (original / "data.mdb").read_bytes()
    for page in range(0, len(whole) // PAGE, int(os.environ.get("SLOTDB_SALVAGE_STRIDE", "7"))):
        (data / "data.mdb").write_bytes(whole)
        overwrite(data, page * PAGE, PAGE)
        lines, saved = salvage(data)
        numbers = order_numbers(lines)
        assert len(set(numbers)) == len(numbers) > ORDERS - 150, page
        assert lines[-1]["losses"] or len(numbers) == ORDERS, page
        server = make_server(data=saved)
        db = server.connect()
        db.call("gc", {"grace": 0})
        db.exec(SCHEMA)
        db.exec("""if(Lobby hasLocalSlot("lostAndFound"),
            lostAndFound select(hasLocalSlot("formerClass")) foreach(o, Order make(no := o no))); nil""")
        assert db.eval('Order where(no >= 0) map(no)') == numbers, page
        assert db.eval('Order where(status == "new" or status == "waiting") count') == len(numbers), page
        assert "held up" not in server.log(), page
        server.stop()


def test_what_a_lost_lobby_held_is_found(data, make_server):
    lose_leaf(data, (1).to_bytes(8, "big"))
    assert "--salvage" in make_server(data=data, start=False).start_fails()
    lines, saved = salvage(data)
    assert "Lobby's slots are lost" in lines[-1]["losses"]
    db = make_server(data=saved).connect()
    db.call("gc", {"grace": 0})
    assert db.eval('Order find(no := 7) note') == "note7"
    assert db.eval('lostAndFound detect(type == "Map") at("k9") no') == 9


def test_the_entries_of_a_lost_map_are_found(data, make_server):
    lose_record(data, id_of(data, "squares"))
    db = make_server(data=salvage(data)[1]).connect()
    assert db.eval("squares type") == "Damaged"
    assert db.eval("lostAndFound map(values) flatten sort") == [n * n for n in range(ORDERS)]
    assert db.eval("lostAndFound detect(hasKey(9)) at(9)") == 81


def test_a_collection_that_lacks_a_part_is_named(data, make_server):
    names = id_of(data, "byName")
    [part] = [key for key, row in table_file.rows(data).items() if b"\xc4\x04k303" in row.body]
    lose_record(data, int.from_bytes(part, "big"))
    lines, saved = salvage(data)
    assert f"the collection @{names} has lost entries" in lines[-1]["losses"]
    db = make_server(data=saved).connect()
    assert db.eval('list(byName hasKey("k303"), byName at("k0") no, Lobby hasSlot("lostAndFound"))') == [
        False, 0, False]


def test_a_lost_instance_leaves_its_class(data, make_server):
    lose_record(data, id_of(data, "Order find(no := 77)"))
    db = make_server(data=salvage(data)[1]).connect()
    assert db.eval('list(Order where(no >= 0) count, byName at("k77") type, lostAndFound)') == [
        ORDERS - 1, "Damaged", [[77]]]
    assert db.eval("Order make(no := 77) status") == "new"


def test_a_method_that_lacks_a_message_is_lost_whole(data, make_server):
    lose_record(data, id_of(data, 'Order getSlot("fulfil") message'))
    db = make_server(data=salvage(data)[1]).connect()
    assert db.eval('Order getSlot("fulfil") type') == "Damaged"
    db.exec(SCHEMA)
    assert db.eval('list(Order getSlot("fulfil") type, Order where(no >= 0) count)') == ["Block", ORDERS]


def test_lost_users_are_reported(data, make_server):
    lose_leaf(data, b"user/ada", "system")
    assert "--salvage" in make_server(data=data, start=False).start_fails()
    lines, _ = salvage(data, "--users")
    assert order_numbers(lines) == list(range(ORDERS))
    assert "some users" in str(lines[-1])


def test_a_file_that_is_cut_short_keeps_the_leaves_before_the_cut(data):
    table = data / "data.mdb"
    whole = table.read_bytes()
    table.write_bytes(whole[:(whole.rindex(b"note599") // PAGE + 1) * PAGE])
    lines, _ = salvage(data)
    assert order_numbers(lines) == list(range(ORDERS))
    assert "cannot be proven current" in str(lines[-1])


@pytest.mark.parametrize("harm, last_kept", [("byte", 4), ("missing", None)])
def test_a_damaged_log_is_read_up_to_the_damage(server, db, make_server, harm, last_kept):
    db.exec("swept := 1; last := nil")
    db.call("sweep")
    for n in range(10):
        db.exec(f'last = {n}; mark := "mark{n}"')
    server.kill()
    for log in server.data.glob("log-*"):
        if harm == "missing":
            log.unlink()
        else:
            log.write_bytes(log.read_bytes().replace(b"mark5", b"Mark5"))
    assert "--salvage" in server.start_fails()
    lines, saved = salvage(server.data)
    assert f"any commits after {lines[0]['commit']} are lost" in lines[-1]["losses"][0]
    assert make_server(data=saved).connect().eval("list(swept, last)") == [1, last_kept]


def test_lost_meta_pages_lose_nothing(server, db, make_server):
    for n in range(5):
        db.exec(f'Lobby setSlot("v{n}", list({n}))')
        db.call("sweep")
    db.exec("v0 append(7)")
    server.kill()
    overwrite(server.data, 0, 2 * PAGE)
    assert make_server(data=salvage(server.data)[1]).connect().eval("list(v0, v4)") == [[0, 7], [4]]
