"""Runs the applications under clients/examples as their users would."""
import contextlib
import subprocess
import sys

from client_helpers import EXAMPLES, example_environment, run
from harness import PATIENCE_SECONDS

TRACKER = ["node", EXAMPLES / "tracker/dist/tracker.js"]


@contextlib.contextmanager
def running(command, address):
    with subprocess.Popen(command, env=example_environment(address), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, bufsize=1) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, wanted):
    lines = []
    while not lines or wanted not in lines[-1]:
        lines.append(process.stdout.readline())
        assert lines[-1], f"it ended without {wanted!r}: {lines}"
    return [line.rstrip() for line in lines]


def test_orders():
    assert run([sys.executable, EXAMPLES / "orders/orders.py"]) == [
        "refused: only 4 lamps in stock",
        "  1 lamps for 2500 cents: waiting for approval",
        "  2 lamps for 5000 cents: waiting for approval",
        "  3 lamps for 7500 cents: waiting for approval",
        "  4 lamps for 10000 cents: timed out",
        "  4 lamps in stock",
        "the server crashes, and a new schema is deployed while three orders wait",
        "charged 5000 EUR",
        "could not charge 7500 EUR",
        "  1 lamps for 25 EUR: rejected",
        "  2 lamps for 50 EUR: paid",
        "  3 lamps for 75 EUR: declined",
        "  4 lamps for 100 EUR: timed out",
        "  8 lamps in stock",
    ]


def test_subscriptions():
    assert run([sys.executable, EXAMPLES / "subscriptions/year.py"]) == [
        "ada: active, 12 of 12 invoices paid",
        "bob: active, 12 of 12 invoices paid",
        "eve: suspended, 4 of 5 invoices paid",
        "kim: cancelled, 8 of 8 invoices paid",
        "America/New_York has its next bill at 01 February, 14:00 UTC",
        "Australia/Lord_Howe has its next bill at 31 January, 22:00 UTC",
        "gave up on a charge: ValueError: the card has expired",
    ]


def test_invoicing(server):
    program = [sys.executable, EXAMPLES / "invoicing/invoicing.py"]

    def invoicing(*arguments, status=0):
        return run([*program, *arguments], server.address, status)

    def numbers(*options):
        *lines, count = invoicing("list", *options)
        return [line.split()[0] for line in lines if not line.startswith(" ")], count

    run([EXAMPLES / "invoicing/load.sh"], server.address)
    loaded = server.connect().call("stats")["commit"]
    run([EXAMPLES / "invoicing/load.sh"], server.address)
    assert server.connect().call("stats")["commit"] == loaded

    assert numbers() == (["1001", "1003", "1002"], "3 of 4")
    assert numbers("--page", "2") == (["1004"], "1 of 4")
    assert numbers("--search", "repairs") == (["1003", "1001"], "2 of 2")
    assert numbers("--customer", "SE", "--tag", "late") == (["1003"], "1 of 1")
    watching = [*program, "list", "--tag", "late", "--customer", "ADA@example.com", "--watch"]
    with running(watching, server.address) as late:
        assert read_until(late, "1 of 1") == [
            "1001 Ada: Repair of two lamps, 90.30 (90.30 due)", "    3 x Wire at 0.10", "    2 x Labour at 45.00",
            "1 of 1"]
        assert invoicing("pay", "1001", "T1", "90") == ["0.30 due"]
        read_until(late, "(0.30 due)")
        invoicing("pay", "1001", "T2", "0.30")
        read_until(late, "0 of 0")

    assert "Payment" in invoicing("delete", "1001", status=1)[0]
    invoicing("delete", "1003")
    assert server.connect().eval("Line instances count") == 4
    assert invoicing("customer", "BO@example.org", "Bo Ek") == ["Bo Ek, invoices: 1"]


def test_world(make_server, tmp_path):
    server = make_server(listen=f"unix:{tmp_path}/s")

    def player(name):
        return running([sys.executable, EXAMPLES / "world/world.py", name], server.address)

    def act(process, line, answer):
        print(line, file=process.stdin)
        return read_until(process, answer)[-1]

    with player("Ada") as ada:
        assert read_until(ada, "The hall") == ["The hall. A draught comes from below. Here: candle. Exits: down."]
        with player("Bob") as bob:
            read_until(bob, "Here: candle, Ada.")
            assert act(bob, "say hello", "says") == "Bob says: hello"
            assert read_until(ada, "says") == ["Bob arrives.", "Bob says: hello"]

            assert act(bob, "kick candle", "kick") == "You cannot kick that."
            act(ada, '; Thing onKick := method(player, room hear(player name .. " kicks the " .. name))', "Done.")
            assert act(bob, "kick candle", "kick") == "Bob kicks the candle"
            act(ada, "; 1 +(", "That went wrong")

            act(ada, "take candle", "Ada takes the candle.")
            assert act(bob, "take candle", "There is no") == "There is no candle here."
            act(ada, "; Candle seconds = 0.3", "Done.")
            act(ada, "light candle", "Ada lights the candle.")
            server.restart(kill=True)
            read_until(bob, "The candle burns out.")
            act(bob, "go down", "The cellar.")
        read_until(ada, "Bob goes down.")
        ada.stdin.close()
        assert ada.wait(PATIENCE_SECONDS) == 0


def test_tracker(server):
    def tracker(*arguments, status=0):
        return run([*TRACKER, *arguments], server.address, status)

    tracker("user", "ada")
    assert "login" in tracker("user", "ada", status=1)[0]
    server.connect().exec('for(n, 1, 7, Issue make(title := "old " .. n, priority := 2 + n % 3))')
    with running([*TRACKER, "board"], server.address) as board:
        read_until(board, "#3 P2 old 3 (nobody)")
        assert tracker("open", "fire", "1") == ["#8"]
        read_until(board, "#8 P1 fire (nobody)")
        tracker("assign", "8", "ada")
        read_until(board, "#8 P1 fire (ada)")

    *first, more = tracker("list", "3")
    rest = tracker(*more.split()[1:])
    assert [line.split()[0] for line in first + rest] == ["#8", "#3", "#6", "#1", "#4", "#7"]
    tracker("close", "8")
    assert tracker("assign", "8", "ada", status=1) == ["#8 is closed"]
