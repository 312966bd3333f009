"""A request that needs the disk waits alone. faulty_disk.c says what the kernel has cached, and holds reads up."""
import pytest
from harness import BUILD, wait_until

ROWS = 3000


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def server(make_server, disk):
    """Just started, with the row k0 and the counter in memory, and no other row in the kernel's cache."""
    server = make_server(env={"LD_PRELOAD": BUILD / "tests/server/faulty_disk.so", "FAULTY_DISK": disk,
                              "ASAN_OPTIONS": "verify_asan_link_order=0"})
    server.connect().exec(f"""counter := 0; rows := Map clone
        for(i, 0, {ROWS - 1}, row := Object clone; row n := i; row pad := "x" repeated(200); rows atPut("k" .. i, row))
        nil""")
    server.stop()
    server.start()
    assert server.connect().call("get", ["rows", "k0"], "n") == 0
    (disk / "uncached").touch()
    yield server
    (disk / "hold_reads").unlink(missing_ok=True)


def start_held(db, disk, method, *params):
    (disk / "hold_reads").touch()
    request = db.start(method, *params)
    wait_until((disk / "held").exists)
    return request


def test_others_read_and_write_while_one_read_waits_for_the_disk(server, disk):
    cold, warm = server.connect(), server.connect()
    request = start_held(cold, disk, "get", ["rows", "k2000"], "n")
    assert warm.call("get", ["rows", "k0"], "n") == 0
    warm.call("set", ["rows", "k0"], "n", -1)
    assert warm.call("stats")["disk_waits"] == 1
    (disk / "hold_reads").unlink()
    assert cold.finish(request) == 2000


def test_a_write_that_waits_is_hidden_meanwhile_and_then_happens_once(server, disk):
    cold, warm = server.connect(), server.connect()
    request = start_held(cold, disk, "exec", 'counter = counter + 1; rows at("k2000") n + counter')
    later = cold.start("get", None, "counter")
    assert warm.call("get", None, "counter") == 0
    warm.call("set", None, "counter", 10)
    (disk / "hold_reads").unlink()
    assert (cold.finish(request), cold.finish(later)) == (2011, 11)


def test_a_client_may_leave_while_its_read_waits(server, disk):
    cold, warm = server.connect(), server.connect()
    start_held(cold, disk, "get", ["rows", "k2000"], "n")
    cold.close()
    (disk / "hold_reads").unlink()
    assert warm.call("get", ["rows", "k2000"], "n") == 2000


def test_a_request_that_needs_many_pages_starts_again_only_so_often(server):
    db = server.connect()
    assert db.exec("rows values map(n) sum") == sum(range(ROWS))
    assert 0 < db.call("stats")["disk_waits"] <= 32
