"""Who may use `slotdb web`, and what it answers."""
import http.client
import json
import re
import socket
from urllib.parse import urlsplit

import pytest

from gateways import PASSWORD, WebSocket
from harness import PATIENCE_SECONDS, slotdb, wait_until
from inspector import inspector
from tokens import token

TOKEN = "a-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def url(shared_server):
    with inspector("--connect", shared_server.address, SLOTDB_WEB_TOKEN=TOKEN) as printed:
        yield printed


def start(url, path, body=None, headers=BEARER):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_SECONDS)
    connection.request("GET" if body is None else "POST", path, body, headers)
    return connection


def fetch(url, path, body=None, headers=BEARER):
    connection = start(url, path, body, headers)
    with connection.getresponse() as response:
        text = response.read().decode()
    connection.close()
    return response.status, text


def api(url, method, *params):
    return json.loads(fetch(url, "/rpc", json.dumps({"method": method, "params": params}))[1])


def test_each_start_has_a_new_token_and_a_directory_needs_no_server(tmp_path):
    printed = []
    for _ in range(2):
        with inspector("--data", tmp_path / "data") as url:
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{32}", url)
            assert fetch(url, "/?" + urlsplit(url).query, headers={})[0] == 200
            printed.append(urlsplit(url).query)
    assert printed[0] != printed[1]


@pytest.mark.parametrize("headers, query", [
    ({}, ""), ({}, "?token="), ({}, f"?token={TOKEN[:-1]}"), ({"Authorization": f"Bearer {TOKEN}x"}, ""),
    (BEARER | {"Host": "other.example"}, ""), (BEARER | {"Host": "localhost.other.example"}, ""),
    (BEARER | {"Origin": "http://other.example"}, ""), (BEARER | {"Origin": "http://127.0.0.1:1"}, ""),
    (BEARER | {"Origin": "null"}, ""),
])
def test_strangers_get_nothing(url, shared_db, headers, query):
    for path in "/", "/index.html", "/metrics", "/moment":
        assert fetch(url, path + query, headers=headers)[0] == 403
    assert fetch(url, "/rpc" + query, '{"method": "exec", "params": ["intruded := true"]}', headers)[0] == 403
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "A" * 22 + "=="}
    assert fetch(url, "/ws" + query, headers=headers | upgrade)[0] == 403
    assert shared_db.fails("get", None, "intruded").code == "not_found"


def test_a_tunnel_may_use_another_port(url):
    assert fetch(url, "/", headers=BEARER | {"Host": "localhost:9", "Origin": "http://localhost:9"})[0] == 200


def test_results_output_and_errors(url):
    assert api(url, "eval", 'write("a\\n"); n + 1', {"n": 2**53}) == {"result": 2**53 + 1, "output": "a\n"}
    assert api(url, "eval", "1 +(")["error"]["code"] == "syntax"


def test_its_websocket_has_the_commands_login_and_moment(guarded, admin):
    moment = admin.call("stats")["commit"]
    admin.call("set", "counter", "value", 7)
    for options, expected in ([], 7), (["--as-of", str(moment)], 0):
        with inspector("--connect", guarded.address, "--user", "admin", *options, SLOTDB_PASSWORD=PASSWORD,
                       SLOTDB_WEB_TOKEN=TOKEN) as url, WebSocket(urlsplit(url).netloc, f"/ws?token={TOKEN}") as client:
            assert client.call("get", "counter", "value") == api(url, "get", "counter", "value")["result"] == expected
            assert ("error" in api(url, "set", "counter", "value", 7)) == bool(options)


def test_other_mistakes(url):
    assert fetch(url, "/rpc", "", BEARER | {"Content-Length": str(5 << 20)})[0] == 413
    assert [fetch(url, path)[0] for path in ("/rpc", "/../meson.build")] == [405, 404]


def test_metrics(url, shared_db):
    shared_db.exec("counted := 1")
    status, text = fetch(url, f"/metrics?token={TOKEN}", headers={})
    samples = dict(line.split(" ") for line in text.splitlines() if not line.startswith("#"))
    assert status == 200 and all(re.fullmatch(r"slotdb_\w+", name) and float(value) >= 0
                                 for name, value in samples.items())
    assert float(samples["slotdb_commit"]) == shared_db.call("stats")["commit"]
    assert "# TYPE slotdb_requests_total counter\n" in text
    assert {"slotdb_tasks_failed", "slotdb_timer_overdue_seconds"} <= set(samples)


def test_metrics_of_queues(url, shared_db):
    number = shared_db.eval("Lobby q := Queue clone; q name := name; q put(1, 600); q uniqueId", name='a"\\\nb')
    text = fetch(url, f"/metrics?token={TOKEN}", headers={})[1]
    for metric, value in ("depth", 1), ("age_seconds", 0):
        sample = rf'slotdb_queue_{metric}{{queue="a\"\\\nb",id="{number}"}} {value}'
        assert re.search(re.escape(sample) + r"(\.0)?\n", text)
    shared_db.eval('Lobby removeSlot("q"); nil')
    shared_db.call("gc", {"grace": 0})


def test_hanging_up_stops_a_script_and_a_restart_is_survived(make_server, tmp_path):
    server = make_server("--budget-ms", 600_000, listen=f"unix:{tmp_path}/s")
    with inspector("--connect", server.address, SLOTDB_WEB_TOKEN=TOKEN) as url:
        start(url, "/rpc", '{"method": "eval", "params": ["loop(nil)"]}').close()
        assert api(url, "eval", "1")["result"] == 1
        server.stop()
        assert fetch(url, "/metrics")[0] == 503
        server.start()
        wait_until(lambda: fetch(url, "/metrics")[0] == 200)


def test_what_keeps_it_from_starting(shared_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in shared_server.slotdb("web", "--port", taken.getsockname()[1], check=False).stderr
    weak = slotdb("--connect", shared_server.address, "web", env={"SLOTDB_WEB_TOKEN": "short"}, check=False)
    assert "at least 16" in weak.stderr


def test_a_login_that_could_see_nothing_is_told_so(guarded):
    refused = slotdb("--connect", guarded.address, "web", check=False, env={"SLOTDB_TOKEN": token("ada")})
    assert refused.returncode != 0 and "needs the role read" in refused.stderr and refused.stdout == ""
