"""The C client, through the programs of scenarios.c."""
import subprocess
import time

import pytest

from harness import BUILD, PATIENCE_SECONDS, ROOT, environment
from tokens import secret_options, token
from stand_ins import HANG_UP, SILENCE, refusing_address, relay, stand_in

SCENARIOS = BUILD / "tests/cli/scenarios"


def scenario(*arguments, input="", **env):
    done = subprocess.run(
        [SCENARIOS, *map(str, arguments)],
        input=input,
        text=True,
        capture_output=True,
        env=environment(**env),
        timeout=PATIENCE_SECONDS,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    "name", ["requests", "conversions", "inspections", "classes_and_tasks", "connection", "pipeline", "waiting"]
)
def test_scenario(make_server, name):
    scenario(name, make_server("--budget-ms", 60000).address)


@pytest.mark.parametrize("name", ["requests", "inspections", "classes_and_tasks"])
def test_requests_give_the_same_results_when_they_go_under_keys(server, name):
    scenario(name, f"{server.address},{server.address}")


def test_a_deploy_keeps_data_unless_it_is_forced(server, db, tmp_path):
    (tmp_path / "app.io").write_text("names := list", encoding="utf-8-sig")
    scenario("deploys", server.address, tmp_path / "app.io")
    assert db.eval("names") == []


def test_notifications_reach_an_event_loop(make_server, tmp_path):
    server = make_server(listen=f"unix:{tmp_path}/s")
    assert scenario("notifications", server.address) == 'output "hello"\nupdate 2\n'


def test_every_request_has_a_function():
    header = (ROOT / "clients/c/slotdb.h").read_text()
    names = [row.split('"')[1] for row in (ROOT / "protocol/request_rows.c").read_text().split(".name = ")[1:]]
    assert "get" in names
    assert [name for name in names if f"slotdb_{name}(" not in header and f"`{name}`" not in header] == []


def test_a_handle_outlives_a_restart(make_server, tmp_path):
    server = make_server(listen=f"unix:{tmp_path}/s")
    with subprocess.Popen(
        [SCENARIOS, "lines", server.address],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
        env=environment(),
    ) as program:
        program.stdin.write("Lobby n := 1\n")
        assert program.stdout.readline() == "1\n"
        server.restart(kill=True)
        assert program.communicate("Lobby n = n + 1\n")[0] == "2\n"


def test_a_write_whose_reply_is_lost_is_resent_and_applied_once(server, db):
    db.exec("n := 0")
    sent = []

    def lose_two_replies(method, params):
        sent.append(params)
        reply = relay(server, method, params)
        return (
            HANG_UP
            if len(sent) == 1
            else ({"code": "unknown_outcome", "message": "?"}, None)
            if len(sent) == 2
            else reply
        )

    with stand_in(lose_two_replies) as address:
        assert scenario("lines", address, 10000, input="Lobby n = n + 1") == "1\n"
    assert sent == [sent[0]] * 3
    assert db.eval("n") == 1


def test_without_retrying_a_lost_reply_is_an_unknown_outcome():
    with stand_in(lambda *_: HANG_UP) as address:
        assert scenario("lines", address, input="1").startswith(f"unknown_outcome: lost the connection to {address}")


def test_the_leader_is_followed(server):
    with stand_in(lambda *_: ({"code": "not_leader", "message": "no", "leader": server.address}, None)) as follower:
        assert scenario("lines", follower, input="6 * 7") == "42\n"


def test_a_cluster_without_a_leader_is_given_up_on():
    with stand_in(lambda *_: ({"code": "not_leader", "message": "an election is on"}, None)) as follower:
        assert scenario("lines", follower, 100, input="1") == "not_leader: an election is on\n"


def test_dead_and_hanging_nodes_are_passed_over(server):
    with refusing_address() as dead, stand_in(lambda *_: SILENCE) as hanging:
        assert scenario("lines", f"{dead}, {hanging}, {server.address}", input="6 * 7") == "42\n"


def test_what_is_no_server_is_named():
    with refusing_address() as dead:
        assert scenario("lines", dead, input="1") == f"connection: cannot connect to {dead}: Connection refused\n"
    with stand_in(lambda *_: b"HTTP/1.1 400 Bad Request\r\n") as web:
        assert "not SlotDB's protocol" in scenario("lines", web, input="1")
    for address in ["localhost", "127.0.0.1:70000", "127.0.0.1:x", "unix:" + "x" * 200]:
        assert scenario("lines", address, input="1").startswith("bad_request: ")


def test_login(server, db):
    db.call("user", "add", "ada", {"password": "a long password", "role": "admin"})
    assert scenario("lines", server.address, input="1", PASSWORD="a long password") == "1\n"
    assert scenario("lines", server.address, input="1", PASSWORD="another").startswith("denied: ")


@pytest.mark.parametrize("failed_renewals", [0, 1])
def test_a_source_gives_fresh_tokens(make_server, tmp_path, failed_renewals):
    server = make_server(*secret_options(tmp_path))
    server.connect().exec("""app := Object clone do(renewed := method(System caller name == "ada" and
        System caller claims hasKey("fresh")); expose("renewed", "call"))""")
    tokens = [token(exp=time.time() + 2), *[""] * failed_renewals, token(fresh=True)]
    assert scenario("tokens", server.address, ",".join(tokens)) == f"{len(tokens)}\n"


def test_tls_verifies_the_certificate_and_the_host_name(make_server, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-subj",
            "/CN=test",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-out",
            certificate,
            "-keyout",
            key,
        ],
        check=True,
        capture_output=True,
    )
    server = make_server("--tls-cert", certificate, "--tls-key", key, listen="tls:127.0.0.1:0")
    port = server.address.rsplit(":", 1)[1]
    scenario("pipeline", f"tls:127.0.0.1:{port}", TLS_CA=certificate)
    assert "not trusted: self-signed" in scenario("lines", f"tls:127.0.0.1:{port}", input="1")
    assert "not trusted: hostname mismatch" in scenario("lines", f"tls:localhost:{port}", input="1", TLS_CA=certificate)
    assert "No such file" in scenario("lines", f"tls:127.0.0.1:{port}", input="1", TLS_CA=tmp_path / "none.pem")
