"""What the tests of history share."""


def commit_of(db, source):
    """Runs a file, and gives the number of its commit."""
    db.call("exec", source + "\nnil", "change.io")
    return db.call("log", {"label": "exec change.io", "limit": 1})["rows"][0]["commit"]


def collect(db):
    """Frees all garbage, and sweeps it out of LMDB."""
    db.call("gc", {"grace": 0})
    db.call("sweep")


def assert_sound(server):
    assert "No problems" in server.slotdb("check").stdout
