"""`slotdb gateway` over HTTP: POST /rpc, origins, static files, TLS, and what keeps it from starting."""
import http.client
import json
import os
import signal
import ssl
import subprocess

import pytest

from clients.client_helpers import make_certificate
from gateways import PASSWORD, Gateway, Refused, furnish
from harness import slotdb, wait_until
from tokens import secret_options, token

ADA = token("ada")


def code_of(answer):
    return answer[0], answer[1]["error"]["code"]


def test_a_call_and_its_values(gateway, admin):
    assert gateway.rpc(ADA, "send", "counter", "add", [5]) == (200, {"result": 5})
    assert admin.call("get", "counter", "value") == 5
    value = [2**63 - 1, 0.5, "</script>\0é", {"@bytes": "AP8="}, {"@date": "2024-01-31T12:00:00Z"}, {"a": None}]
    assert gateway.rpc(ADA, "send", "counter", "echo", [value]) == (200, {"result": value})
    for body in b'{"method": "ping"}', b'\xef\xbb\xbf{"method": "ping"}\r\n':
        assert json.loads(gateway.fetch("/rpc", body).body) == {"result": "pong"}


def test_each_error_has_a_fitting_status(gateway):
    assert code_of(gateway.rpc(ADA, "send", "counter", "fail")) == (422, "exception")
    assert code_of(gateway.rpc(ADA, "eval", "1")) == (403, "denied")
    assert code_of(gateway.rpc(ADA, "nonsense")) == (400, "bad_request")
    for bearer in None, "nonsense", token(exp=1), token(secret=b"another secret"):
        assert code_of(gateway.rpc(bearer, "send", "counter", "read")) == (401, "denied")
    basic = gateway.fetch("/rpc", '{"method": "ping"}', {"Authorization": "Basic YTpi"})
    assert (basic.status, basic.headers["WWW-Authenticate"]) == (401, "Bearer")
    paths = {"/rpc": 405, "/ws": 426, "/": 404, "/metrics": 404, "/app.js": 404}
    assert {path: gateway.fetch(path).status for path in paths} == paths


@pytest.mark.parametrize("body", [
    b"", b"[", b"{}", b'["ping", []]', b'{"method": 1}', b'{"method": "ping", "params": {}}', b"[" * 9999, b'"\xff"',
    b'{"method": "ping", "param": []}', b'{"method": "ping", "method": "ping"}', b'{"method": "ping\\u0000x"}',
    b'{"method": "auth", "params": ["admin", "x"]}', b'{"method": "watch", "params": [["get", null, "a"]]}',
    b'{"method": "ping", "params": [{"@date": "soon"}]}',
])
def test_a_bad_body(gateway, body):
    response = gateway.fetch("/rpc", body, {"Authorization": f"Bearer {ADA}"})
    assert (response.status, json.loads(response.body)["error"]["code"]) == (400, "bad_request")


def test_a_body_that_is_too_large_is_refused_however_it_is_sent(gateway):
    def body(size):
        return b'{"method": "ping"}'.ljust(size)

    assert [gateway.fetch("/rpc", body((256 << 10) + extra)).status for extra in (0, 1)] == [200, 413]
    assert [gateway.fetch("/rpc", iter([body((256 << 10) + extra)])).status for extra in (0, 1)] == [200, 413]


def test_a_login_never_serves_the_next_request_of_a_connection(gateway):
    connection = gateway.http()
    for bearer, expected in [(ADA, "ada"), (None, None), (token("bob"), "bob"), (ADA + "x", None), (ADA, "ada")] * 2:
        status, answer = gateway.rpc(bearer, "send", "counter", "who", connection=connection)
        assert (status, answer.get("result")) == (200 if expected else 401, expected)


def test_the_environments_login_is_not_used(guarded):
    logins = {"SLOTDB_USER": "admin", "SLOTDB_PASSWORD": PASSWORD, "SLOTDB_TOKEN": ADA}
    with Gateway(guarded.address, env=logins) as own:
        assert code_of(own.rpc(None, "send", "counter", "who")) == (401, "denied")


def test_a_token_stops_working_with_its_key(make_server, tmp_path):
    server = make_server(*secret_options(tmp_path))
    furnish(server)
    with Gateway(server.address) as own:
        assert own.rpc(ADA, "send", "counter", "who")[0] == 200
        (tmp_path / "token.key").write_bytes(b"another secret, of a good length too")
        wait_until(lambda: own.rpc(ADA, "send", "counter", "who")[0] == 401)


def test_only_listed_origins_and_the_gateways_own_are_let_in(gateway, admin):
    for origin in "https://app.example", f"http://{gateway.address}":
        asked = gateway.fetch("/rpc", method="OPTIONS", headers={"Origin": origin})
        assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (204, origin)
        assert "Authorization" in asked.headers["Access-Control-Allow-Headers"]
        refused = gateway.fetch("/rpc", "{}", {"Origin": origin})
        assert (refused.headers["Access-Control-Allow-Origin"], refused.headers["Vary"]) == (origin, "Origin")
        assert gateway.websocket(headers={"Origin": origin}).call("ping") == "pong"
    for origin in ("null", "http://app.example", "https://app.example.org", "https://app.example:444",
                   "http://127.0.0.1:1"):
        asked = gateway.fetch("/rpc", method="OPTIONS", headers={"Origin": origin})
        assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (403, None)
        assert gateway.rpc(ADA, "send", "counter", "add", [1], headers={"Origin": origin})[0] == 403
        with pytest.raises(Refused, match="403"):
            gateway.websocket(headers={"Origin": origin})
    rebound = {"Host": "other.example", "Origin": "http://other.example"}
    assert gateway.rpc(ADA, "send", "counter", "add", [1], headers=rebound)[0] == 403
    assert admin.call("get", "counter", "value") == 0


def test_static_files(guarded, tmp_path):
    folder = tmp_path / "public"
    (folder / "dé p/.git").mkdir(parents=True)
    large = os.urandom(3 << 20)
    for name, content in {"index.html": b"home", "dé p/index.html": b"deep", "a.JS": b"js", "large.png": large,
                          "plain": b"", ".env": b"secret", "dé p/.git/config": b"secret",
                          "../out.txt": b"secret"}.items():
        (folder / name).write_bytes(content)
    (folder / "link.txt").symlink_to(tmp_path / "out.txt")
    (folder / "env.txt").symlink_to(".env")
    (folder / "up").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    with Gateway(guarded.address, "--static", folder) as own:
        connection = own.http()
        for path, kind, content in [
                ("/", "text/html; charset=utf-8", b"home"), ("/d%C3%A9%20p/?a=1", "text/html; charset=utf-8", b"deep"),
                ("/a.JS", "text/javascript; charset=utf-8", b"js"), ("/large.png", "image/png", large),
                ("/plain", "application/octet-stream", b"")]:
            response = own.fetch(path, connection=connection)
            assert (response.status, response.headers["Content-Type"], response.body) == (200, kind, content)
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            known = {"If-None-Match": response.headers["ETag"]}
            assert own.fetch(path, headers=known, connection=connection).status == 304
        known = {"If-None-Match": own.fetch("/").headers["ETag"]}
        (folder / "index.html").write_text("newer")
        assert own.fetch("/", headers=known).body == b"newer"
        assert own.fetch("/large.png", method="HEAD").headers["Content-Length"] == str(len(large))
        assert own.fetch("/d%C3%A9%20p").headers["Location"] == "/d%C3%A9%20p/"
        assert b"export {" in own.fetch("/slotdb.js").body
        for path in ["/.env", "/%2eenv", "/d%C3%A9%20p/.git/config", "/../out.txt", "/%2e%2e/out.txt", "/..%2fout.txt",
                     f"/{tmp_path}/out.txt", "/link.txt", "/env.txt", "/up/out.txt", "/pipe", "/a.JS%00.html", "/a.JS/",
                     "//d%C3%A9%20p", "/" + "a" * 5000, "out.txt"]:
            assert own.fetch(path).status == 404, path
        assert own.fetch("/", "body").status == 405


def test_tls_and_a_renewed_certificate(guarded, tmp_path):
    certificate, key = make_certificate(tmp_path)
    with Gateway(guarded.address, "--tls-cert", certificate, "--tls-key", key,
                 tls=ssl.create_default_context(cafile=certificate)) as own:
        client, text = own.websocket("ada"), "é" * 300_000
        assert client.call("send", "counter", "echo", [text]) == text
        assert own.rpc(ADA, "send", "counter", "echo", [text[:100_000]]) == (200, {"result": text[:100_000]})
        with pytest.raises((OSError, http.client.HTTPException)):
            own.fetch("/", connection=http.client.HTTPConnection(own.address))

        key.write_text("half written")
        own.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "cannot use" in own.log())
        assert own.rpc(None, "ping")[0] == 200

        make_certificate(tmp_path)
        own.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "Loaded" in own.log())
        with pytest.raises(ssl.SSLCertVerificationError):
            own.rpc(None, "ping")
        own.tls = ssl.create_default_context(cafile=certificate)
        assert own.websocket("bob").call("send", "counter", "who") == "bob"
        assert client.call("send", "counter", "who") == "ada"


def test_a_server_behind_tls(make_server, tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = make_server(*secret_options(tmp_path))
    furnish(server)
    server.stop()
    server.options += ["--tls-cert", str(certificate), "--tls-key", str(key)]
    address = "tls:localhost:" + server.start().address.rsplit(":", 1)[1]
    assert "not trusted" in slotdb("--connect", address, "gateway", "--listen", "127.0.0.1:0", check=False).stderr
    with Gateway(address, "--tls-ca", certificate) as own:
        assert own.websocket("ada").call("send", "counter", "echo", ["x" * 900_000]) == "x" * 900_000


def test_a_server_without_users_is_refused_also_later(make_server, tmp_path):
    address = f"unix:{tmp_path}/s"
    open_server = make_server(*secret_options(tmp_path), listen=address)
    done = open_server.slotdb("gateway", "--listen", "127.0.0.1:0", check=False)
    assert (done.returncode, done.stdout) == (1, "") and "has no users" in done.stderr
    admin = furnish(open_server)
    with Gateway(address, "--failover-ms", 0) as own:
        waiting = own.websocket()
        assert waiting.call("ping") == "pong"
        admin.start("user", "remove", "admin")
        wait_until(lambda: open_server.slotdb("eval", "1", check=False).returncode == 0)
        assert waiting.fails("eval", "1").code == "denied"
        assert code_of(own.rpc(None, "eval", "1")) == (401, "denied")
        assert code_of(own.rpc(ADA, "send", "counter", "who")) == (503, "not_leader")
        wait_until(lambda: "has no users" in own.log())


@pytest.mark.parametrize("options, complaint", [
    ([], "give --listen"), (["--listen", "8080"], "write HOST:PORT"), (["--listen", "0.0.0.0:0"], "tokens need TLS"),
    (["--user", "admin"], "no login of its own"), (["--origin", "*"], "one origin"),
    (["--origin", "https://a.example/app"], "no path"), (["--origin", "a.example"], "one origin"),
    (["--tls-cert", "a.pem"], "go together"), (["--tls-cert", "a.pem", "--tls-key", "a.key"], "cannot use a.pem"),
    (["--static", "nowhere"], "cannot serve nowhere"), (["--static", "data"], "a database's directory"),
    (["--static", "."], "./data is a database's directory"), (["--max-rate", "0"], "from 1"),
    (["--static", ".", "--tls-cert", "a.pem", "--tls-key", "data/../token.key"], "would give the key"),
])
def test_what_keeps_it_from_starting(guarded, options, complaint):
    listen = ["--listen", "127.0.0.1:0"] if options and options[0] != "--listen" else []
    done = guarded.slotdb("gateway", *listen, *options, check=False, cwd=guarded.data.parent)
    assert done.returncode != 0 and complaint in done.stderr


def test_the_package_needs_no_page_if_it_is_given_an_address(gateway, tmp_path):
    (tmp_path / "slotdb.mjs").write_bytes(gateway.fetch("/slotdb.js").body)
    program = """globalThis.WebSocket = class { constructor(url) { console.log(`${url}`); process.exit(); } };
        await (await import("./slotdb.mjs")).connect("ws://127.0.0.1:1/ws");"""
    done = subprocess.run(["node", "--input-type=module", "-e", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "ws://127.0.0.1:1/ws\n", done.stderr
