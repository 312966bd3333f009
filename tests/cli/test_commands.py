"""`slotdb` and its everyday commands, with their output in a pipe."""
import json
import re
import signal
import subprocess

import pytest

from harness import BUILD, ROOT, SERVER, SLOTDB, environment, ref_id, slotdb
from stand_ins import refusing_address

STEERING = "\x1b]0;title\x07\x1b[2J\r\x9b31m\u202e"


def started(*arguments, **options):
    return subprocess.Popen(
        [SLOTDB, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=environment(),
        **options,
    )


def manual(name):
    return subprocess.run(
        ["man", "-l", BUILD / "clients" / name],
        env=environment(MANWIDTH=200),
        text=True,
        capture_output=True,
        check=True,
    ).stdout


def command_names():
    return re.findall(r"^  ([a-z]+) ", slotdb("--help").stdout.split("Commands:")[1].split("Options:")[0], re.M)


def test_each_command_has_help_with_an_example_and_a_place_in_the_manual():
    commands = command_names()
    assert {"eval", "exec", "inspect", "import", "export", "stats", "watch"} <= set(commands)
    page = manual("slotdb.1")
    for command in commands:
        text = slotdb(command, "--help").stdout
        assert re.search(r"Examples:\n  .*slotdb", text)
        assert f"slotdb {command}" in page
        assert [option for option in re.findall(r"^  (--\S+)", text, re.M) if option not in page] == []


def test_the_reference_is_current(tmp_path):
    tool, page, copy = BUILD / "clients/cli/manual", (ROOT / "docs/reference/cli.md").read_text(), tmp_path / "cli.md"
    copy.write_text(page + "a stale line\n")
    subprocess.run([tool, "--reference", copy], check=True)
    assert copy.read_text() == page, f"run: {tool} --reference docs/reference/cli.md"


def test_the_reference_has_every_option():
    shared, *sections = (ROOT / "docs/reference/cli.md").read_text().split("\n### slotdb ")
    texts = {(): shared} | {(section.split()[0],): section for section in sections}
    for command in [(), *((name,) for name in command_names())]:
        options = re.findall(r"^  (--\S+)", slotdb(*command, "--help").stdout, re.M)
        assert [option for option in options if not re.search(f"`{option}[` ]", texts[command])] == []


def test_each_option_of_the_server_is_in_its_manual():
    options = re.findall(r"^  (--\S+)", subprocess.check_output([SERVER, "--help"], text=True), re.M)
    page = manual("slotdb-server.1")
    assert "--cache" in options and [option for option in options if option not in page] == []


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["evil"], "no command 'evil'"),
        (["eval"], "slotdb eval SOURCE"),
        (["eval", "1", "+", "2"], "did not expect '+'"),
        (["eval", "1", "--jsn"], "no option --jsn"),
        (["eval", "1", "--data"], "--data needs a value"),
        (["--data", "a", "--connect", "unix:b", "stats"], "not both"),
        (["inspect", "--limit", "ten"], "--limit takes a whole number"),
        (["inspect", "--limit", " 1"], "--limit takes a whole number"),
        (["inspect", "--limit", "1", "--limit", "2"], "--limit is given twice"),
        (["eval", "a", "--var", "a=1", "--var-json", "a=2"], "a is given twice"),
        (["--data", "a", "--stale", "stats"], "--stale is for a running server"),
        (["--data", "a", "--budget-ms", "1x", "stats"], "--budget-ms takes a whole number"),
        (["--data", "a", "--user", "ada", "check"], "--user does nothing"),
        (["--connect", "unix:b", "--tls-ca", "c", "stats"], "begins with tls:"),
        (["tasks", "show", "-1"], "name a task by its id"),
        (["tasks", "show", "5", "--state", "failed"], "--state is for the list"),
        (["cluster", "remove", "99999999999999999999"], "a node's id"),
        (["export", "--class", "A", "--json", "--format", "csv"], "not both"),
        (["export", "--class", "A", "--json", "--raw"], "--raw is for CSV"),
        (["backup", "-", "--json"], "not JSON"),
    ],
)
def test_a_wrong_command_line_is_explained(arguments, message):
    done = slotdb(*arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


@pytest.mark.parametrize(
    "source, text, as_json",
    [
        ("-7 * 6", "-42", "-42"),
        ("0.1 + 0.2", "0.30000000000000004", "0.30000000000000004"),
        ("0.5 * 4", "2", "2.0"),
        ("9007199254740993", "9007199254740993", "9007199254740993"),
        ("1 / 0", "inf", '{"@float": "inf"}'),
        ('"é\\"\\n"', 'é"\n', '"é\\"\\n"'),
        (
            'list(nil, true, "a", Map clone atPut("k", list))',
            'list(nil, true, "a", {"k": list()})',
            '[null, true, "a", {"k": []}]',
        ),
        ("SortedMap clone atPut(1, 2)", "{1: 2}", '{"@map": [[1, 2]]}'),
        ('Map with("@ref", 1)', '{"@ref": 1}', '{"@map": [["@ref", 1]]}'),
    ],
)
def test_eval_prints_values(shared_server, source, text, as_json):
    assert shared_server.slotdb("eval", source).stdout == text + "\n"
    assert shared_server.slotdb("--json", "eval", source).stdout == as_json + "\n"


def test_variables_are_never_code(shared_server):
    value = [{"@date": "1969-12-31T23:59:59.5Z"}, {"@bytes": "AP8="}, {"@map": [[1.5, None]]}]
    done = shared_server.slotdb(
        "eval", "list(a, b)", "--json", "--var", 'a=") x=1', "--var-json", f"b={json.dumps(value)}"
    )
    assert json.loads(done.stdout) == ['") x=1', value]


def test_with_json_the_value_stands_alone(shared_server):
    assert shared_server.slotdb("eval", 'write("said"); 5').stdout == "said\n5\n"
    done = shared_server.slotdb("--json", "eval", 'write("said"); 5')
    assert (done.stdout, done.stderr) == ("5\n", "said\n")
    failed = shared_server.slotdb("--json", "eval", "nothing", check=False)
    assert (failed.stdout, json.loads(failed.stderr)["error"]["code"]) == ("", "exception")


def test_exec_points_at_the_failure_and_stores_nothing(server, db, tmp_path):
    (tmp_path / "a.io").write_bytes('\ufeffx := 1\r\nf := method(\r\n\t"日本" oops\r\n)\r\nf\r\n'.encode())
    done = server.slotdb("exec", "a.io", cwd=tmp_path, check=False)
    assert done.returncode == 1 and "oops" in done.stderr.splitlines()[0]
    assert 'at a.io:3:7 in f\n    3 |  "日本" oops\n      |         ^\n' in done.stderr
    assert db.fails("get", None, "x").code == "not_found"


def test_exec_stores_unless_it_is_a_dry_run(server, db):
    assert "nothing was stored" in server.slotdb("exec", "-", "--dry-run", input="x := 1").stderr
    assert db.fails("get", None, "x").code == "not_found"
    assert server.slotdb("exec", "-", input="x := 1").stdout == "1\n"
    assert db.call("get", None, "x") == 1


def test_a_script_that_cannot_be_read_is_named(shared_server, tmp_path):
    assert "No such file" in shared_server.slotdb("exec", tmp_path / "none.io", check=False).stderr
    assert "line 2: this is not UTF-8" in shared_server.slotdb("exec", "-", input=b'1\n"\xe9"', check=False).stderr


def test_data_needs_no_server_and_leaves_none(tmp_path):
    data, scratch = tmp_path / "db", tmp_path / "t"
    scratch.mkdir()
    slotdb("--data", data, "eval", "Lobby n := 41", env={"TMPDIR": scratch})
    assert slotdb("eval", "n + 1", "--data", data).stdout == "42\n"
    assert list(scratch.iterdir()) == []
    assert "budget" in slotdb("--data", data, "--budget-ms", 10, "eval", "loop(1)", check=False).stderr


def test_a_command_that_only_reads_makes_no_database(tmp_path):
    makers = {"shell", "eval", "bench", "web", "restore", "load", "help", "test"}
    operands = {"exec": ["-", "--dry-run"], "import": ["-", "--class", "A", "--dry-run"], "export": ["--class", "A"],
                "why": ["a"], "backup": [tmp_path / "b"], "user": ["list"], "forget": ["--before", 1],
                "history": ["a"], "revert": [1], "types": ["--python"], "upsert": ["A", "{}"], "query": ["A"],
                "send": ["a", "b"], "advance": [1]}
    others = makers | {"gateway", "token"}  # these two never open a directory
    lines = [[command, *operands.get(command, [])] for command in command_names() if command not in others]
    for line in [*lines, ["user", "remove", "ada"], ["eval", "Order instances count"]]:
        done = slotdb("--data", tmp_path / "typo", *line, check=False)
        assert done.returncode == 1 and "no database in" in done.stderr, line
        assert list(tmp_path.iterdir()) == [], line
    assert "is empty" in slotdb("--data", tmp_path / "typo", "import", "-", "--class", "A", check=False).stderr
    refused = slotdb("--data", tmp_path / "typo", "gateway", "--listen", "127.0.0.1:0", check=False)
    assert "needs a running server" in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_new_database_is_kept_once_it_holds_anything(tmp_path):
    assert slotdb("--data", tmp_path / "a", input="n := 1\noops\n", check=False).returncode == 1
    assert slotdb("--data", tmp_path / "a", "eval", "n").stdout == "1\n"
    assert "new, empty" in slotdb("--data", tmp_path / "b", "eval", "1").stderr
    assert slotdb("--data", tmp_path / "b", "eval", "oops", check=False).returncode == 1
    slotdb("--data", tmp_path / "b", "stats")


def test_a_wide_object_and_a_collection_are_shown_whole(server, db):
    slots = {f"s{number}": number for number in range(150)}
    db.call("set", None, "wide", db.call("new", None, slots))
    assert json.loads(server.slotdb("watch", "wide", "--count", 1, "--json").stdout)["value"] == slots
    listed = server.slotdb("eval", "list(wide, wide)").stdout
    assert "s149" in listed or "s0" not in listed
    identity = db.exec("items := list(1, 2); items uniqueId")
    assert server.slotdb("watch", f"@{identity}", "--count", 1).stdout == "list(1, 2)\n"


def test_data_is_refused_while_a_server_has_it(server):
    done = slotdb("--data", server.data, "eval", "1", check=False)
    assert done.returncode == 1 and "use --connect" in done.stderr


def test_the_private_server_ends_with_a_killed_command(tmp_path):
    with started("--data", tmp_path / "db", stdin=subprocess.PIPE) as shell:
        shell.stdin.write("n := 7\n")
        shell.stdin.flush()
        assert shell.stdout.readline() == "7\n"
        shell.kill()
    attempts = (slotdb("--data", tmp_path / "db", "eval", "n", check=False) for _ in range(500))
    assert next(done for done in attempts if done.returncode == 0).stdout == "7\n"


def test_the_address_comes_from_the_environment(shared_server):
    assert slotdb("eval", "1", env={"SLOTDB_ADDRESS": shared_server.address}).stdout == "1\n"
    with refusing_address() as address:
        assert f"cannot connect to {address}" in slotdb("stats", env={"SLOTDB_ADDRESS": address}, check=False).stderr


def test_login_and_the_owner_of_the_files(server, db):
    db.call("user", "add", "ada", {"password": "a long password", "role": "admin"})
    assert "--user" in server.slotdb("eval", "1", check=False).stderr
    assert server.slotdb("--user", "ada", "eval", "1", env={"SLOTDB_PASSWORD": "a long password"}).stdout == "1\n"
    server.stop()
    assert slotdb("--data", server.data, "eval", "1").stdout == "1\n"


def test_no_login_is_suggested_where_none_would_help(shared_server):
    refusal = shared_server.slotdb("watch", "--eval", "Lobby n := 1", check=False).stderr
    assert "may not write" in refusal and "--user" not in refusal


def test_inspect(server, db):
    ada = db.exec(
        'Account := Object clone; ada := Account clone do(name := "Ada"; add := method(n, n + 1))\n'
        'all := Map clone atPut("a.b", list(ada)) atPut("7", 8); ada'
    )
    db.call("sweep")
    db.call("set", ada, "tags", ["x"])
    text = server.slotdb("inspect", "ada").stdout
    assert re.fullmatch(
        rf'Account @{ref_id(ada)}\nprotos: Account @\d+\nslots:\n  name: "Ada"\n'
        r"  add: Block @\d+\n      method\(n,\s+n \+ 1\s*\)\n  tags: List @\d+  \(dirty\)\n",
        text,
    )
    for path in [f"@{ref_id(ada)}", "all/a.b/0", 'Lobby.all."a.b".0', '["all", "a.b", 0]']:
        assert server.slotdb("inspect", path).stdout == text
    assert "value: 8" in server.slotdb("inspect", "all/7").stdout
    assert json.loads(server.slotdb("inspect", "ada", "--json").stdout)["dirty"] == ["tags"]
    assert "not_found" in server.slotdb("inspect", "ada/nothing", check=False).stderr


@pytest.mark.parametrize("value", [list(range(5)), {f"k'{i}": i for i in range(5)}])
def test_inspect_pages(server, db, value):
    db.call("set", None, "big", value)
    whole = server.slotdb("inspect", "big", "--limit", 2, "--all").stdout.split("items:\n")[1]
    first, cursor = re.search(
        r"items:\n(.*)….* --after '(.*)'\n", server.slotdb("inspect", "big", "--limit", 2).stdout, re.S
    ).groups()
    rest = server.slotdb("inspect", "big", "--after", cursor).stdout.split("items:\n")[1]
    assert whole == first + rest and len(whole.splitlines()) == 5


def test_stored_text_cannot_steer_the_terminal(server, db):
    db.call("set", None, "bad", db.call("new", None, {STEERING: STEERING, "type": STEERING, "text": STEERING}))
    for arguments in [
        ["eval", "bad text"],
        ["eval", "bad"],
        ["eval", "list(bad)"],
        ["eval", "bad text print"],
        ["inspect", "bad"],
        ["eval", "Exception raise(bad text)"],
        ["--json", "eval", "bad text"],
        ["watch", "bad", "--count", 1],
    ]:
        done = server.slotdb(*arguments, check=False)
        assert "\\u001b[2J" in done.stdout + done.stderr
        assert not set("\x1b\x07\r\x9b\u202e") & set(done.stdout + done.stderr)


def test_stats_show_the_slowest_requests(make_server):
    server = make_server("--slow-ms", 0)
    server.slotdb("eval", "Lobby unusual := 1")
    text = server.slotdb("stats").stdout
    assert re.search(r"^commit +[1-9]", text, re.M) and re.search(r"eval +0 +Lobby unusual := 1", text)
    assert json.loads(server.slotdb("stats", "--json").stdout)["commit"] >= 1
    assert "eval" in [row["method"] for row in json.loads(server.slotdb("stats", "--slow", "--json").stdout)]


@pytest.mark.parametrize(
    "what, first, second",
    [(["box/n"], "1", "2"), (["box"], '{"n": 1}', '{"n": 2}'), (["--eval", "box n * 10"], "10", "20")],
)
def test_watch(server, db, what, first, second):
    db.exec("box := Object clone do(n := 1)")
    with started("--connect", server.address, "watch", *what) as watch:
        assert watch.stdout.readline() == first + "\n"
        db.call("sweep")
        db.call("set", "box", "n", 2)
        assert watch.stdout.readline() == second + "\n"
        watch.send_signal(signal.SIGINT)
        assert (watch.wait(), watch.stderr.read()) == (0, "")


def test_watch_follows_the_changes(server, db):
    db.exec("n := 1")
    commit = db.call("stats")["commit"]
    db.exec("n := 12345")
    assert "12345" in server.slotdb("watch", "--after", commit, "--count", 1, "--json").stdout


def test_a_piped_shell_is_plain_and_stops_at_a_failure(server, db):
    script = '\ufeffx := list(1,\r\n  2) // )\r\n\r\n"""a\n(""" size\n/* (\n */ "b"\noops\ny := 1\n'
    done = server.slotdb(input=script, check=False)
    assert (done.returncode, done.stdout) == (1, 'list(1, 2)\n3\n"b"\n')
    assert "1 | oops\n      | ^" in done.stderr
    assert db.fails("get", None, "y").code == "not_found"
    assert server.slotdb(input="list(1,", check=False).stderr.startswith("syntax: ")


def test_a_full_disk_for_the_results_is_a_failure(shared_server):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [SLOTDB, "--connect", shared_server.address, "eval", "1"],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            env=environment(),
        )
    assert done.returncode == 1 and "No space left" in done.stderr
