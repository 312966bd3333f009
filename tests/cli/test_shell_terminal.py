"""The shell in a real terminal, tmux, judged by what is on the screen."""
import contextlib
import re
import shlex
import subprocess
import time
from pathlib import Path

import pytest

from harness import PATIENCE_SECONDS, SLOTDB, environment, wait_until


class Terminal:
    def __init__(self, directory, *arguments):
        self.socket = directory / "tmux"
        # libedit never frees its copy of the name of an added function.
        (directory / "leaks").write_text("leak:wcsdup\n")
        leaks = f"suppressions={directory}/leaks:print_suppressions=0"
        self.env = environment(SLOTDB_HISTORY=directory / "history", LSAN_OPTIONS=leaks)
        command = shlex.join(map(str, [SLOTDB, *arguments]))
        # The shell around it has a trap so that it outlives a Ctrl-C.
        self.tmux(
            "new-session", "-d", "-x", "80", "-y", "60", "sh", "-c", f"trap : INT; {command}; echo exit $?; read _"
        )
        self.shows(r"slotdb>\n")

    def tmux(self, *arguments):
        return subprocess.check_output(
            ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments], env=self.env, text=True
        )

    def type(self, text, *keys):
        self.tmux("send-keys", "-l", "--", text)
        self.press(*keys)

    def press(self, *keys):
        if keys:
            self.tmux("send-keys", *keys)

    def shows(self, pattern):
        """Waits until the screen ends with `pattern`, and gives the screen."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern + r"\Z", screen := self.tmux("capture-pane", "-p").rstrip() + "\n"):
            assert time.monotonic() < deadline, screen
            time.sleep(0.01)
        return screen

    def wait_for_busy_server(self):
        """Nothing on the screen tells that a script has begun, but the private server's CPU time does."""
        pid = self.tmux("display-message", "-p", "#{pane_pid}").strip()
        while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            pid = children[0]

        def user_ticks():
            return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])
        idle = user_ticks()
        wait_until(lambda: user_ticks() > idle + 10)

    def answers(self, text, pattern):
        self.type(text, "Enter")
        return self.shows(rf"{pattern}\nslotdb>\n")

    def leave(self):
        self.press("C-d")
        self.shows(r"exit 0\n")


@pytest.fixture
def open_terminal(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(*arguments, name="first"):
            (tmp_path / name).mkdir()
            (tmp_path / name / "history").symlink_to(tmp_path / "history")
            stack.callback(subprocess.run, ["tmux", "-S", tmp_path / name / "tmux", "kill-server"])
            return Terminal(tmp_path / name, *arguments)

        yield make


@pytest.fixture
def terminal(open_terminal, server):
    return open_terminal("--connect", server.address)


def test_lines_go_on_until_the_brackets_close_and_come_back_from_the_history(open_terminal, tmp_path):
    terminal = open_terminal("--data", tmp_path / "db")
    terminal.type('words := list("é(",', "Enter")
    terminal.shows(r"\.\.\.>\n")
    terminal.answers('"b")', r'\nlist\("é\(", "b"\)')
    terminal.answers("words size * 21", r"\n42")
    terminal.leave()
    later = open_terminal("--data", tmp_path / "db", name="second")
    later.press("Up", "Enter")
    later.shows(r"words size \* 21\n42\nslotdb>\n")
    later.leave()


def test_tab_completes_live_slot_names(terminal, db):
    db.exec(
        'shop := Object clone do(stockLevel := 1; stockValue := 2\n'
        'byKey := Map clone atPut("k", Object clone do(zebra := 3)))'
    )
    terminal.type("1 + sho", "Tab")
    terminal.shows(r"1 \+ shop\n")
    terminal.type(" stoc", "Tab", "Tab")
    terminal.shows(r"stockLevel +stockValue\nslotdb> 1 \+ shop stock\n")
    terminal.type("V", "Tab", "Enter")
    terminal.shows(r"stockValue\n3\nslotdb>\n")
    for start, whole in [
        ('shop byKey at("k") ze', "zebra"),
        ("SortedM", "SortedMap"),
        ('"a" asUpp', "asUppercase"),
        (".insp", "inspect"),
    ]:
        terminal.type(start, "Tab")
        terminal.shows(whole + r"\n")
        terminal.press("C-u")
    terminal.leave()


def test_ctrl_c_cancels_the_script_or_the_line_and_keeps_the_shell(open_terminal, tmp_path):
    terminal = open_terminal("--data", tmp_path / "db", "--budget-ms", 600000)
    terminal.answers("n := 1", r"\n1")
    terminal.type("n = 2; loop(1)", "Enter")
    terminal.shows(r"loop\(1\)\n")
    terminal.wait_for_busy_server()
    terminal.press("C-c")
    terminal.shows(r"budget: .*cancel(.|\n)*slotdb>\n")
    terminal.type("n = list(3,", "Enter")
    terminal.shows(r"\.\.\.>\n")
    terminal.press("C-c")
    terminal.shows(r"slotdb>\n")
    terminal.answers("n", r"slotdb> n\n1")
    terminal.leave()


def test_an_error_shows_the_line_of_an_earlier_input(terminal):
    terminal.answers("half := method(n, n / tow); nil", r"\nnil")
    screen = terminal.answers("half(4)", r"at input-\w+:1:1")
    assert "    1 | half := method(n, n / tow); nil\n      |                       ^\n" in screen
    terminal.leave()


def test_objects_are_trees_and_lists_of_them_are_tables_cut_to_size(terminal, db):
    db.exec(
        'Pet := Object clone; ada := Object clone do(tags := list("a"); pet := Pet clone do(legs := 4)\n'
        'hi := method(1))\n'
        "ada me := ada; pets := list; many := list; for(i, 1, 5000, many append(i))\n"
        'for(i, 1, 100, p := Pet clone; p n := i; p note := "long " repeated(50); pets append(p))'
    )
    terminal.answers(
        "ada",
        r'Object (@\d+)\n├─ tags: list\("a"\)\n├─ pet: Pet @\d+\n│  └─ legs: 4\n├─ hi: method\(1\)\n└─ me: Object \1',
    )
    screen = terminal.answers("pets", r"Pet @\d+ +40  long long .*…\n\(40 of 100 rows\)")
    assert re.search(r"\nobject +n  note\n", screen)
    terminal.answers("many", r"├─ 39: 40\n└─ … 4,960 more")
    terminal.leave()


def test_a_query_is_a_table(terminal, db):
    db.exec('Class define("Item", slot("n")); for(i, 1, 100, Item make(n := i)); least := 99')
    terminal.answers("Item where(n >= least)", r"object +n\nItem @\d+ +99\nItem @\d+ +100\n\(2 rows\)")
    terminal.answers("Item instances", r"Item @\d+ +40\n\(the first 40 rows\)")
    terminal.answers(".classes", r"Item +100  n")
    terminal.leave()


def test_stored_text_cannot_clear_the_screen(terminal, db):
    db.call("set", None, "bad", "\x1b[2J\x1b[H")
    screen = terminal.answers("bad print; bad", re.escape('\\u001b[2J\\u001b[H\n"\\u001b[2J\\u001b[H"'))
    assert screen.startswith("SlotDB")
    terminal.leave()


def test_help_comes_from_the_server(terminal, db):
    row = db.call("help", "txn")[0]
    assert row["help"] in terminal.answers(".help txn", r"Example: (.|\n)*")
    terminal.answers("help", r"\.quit .*")
    terminal.leave()
