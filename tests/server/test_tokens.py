"""Logins by token: what is accepted, the files of keys, expiry, and the client libraries."""
import asyncio
import contextlib
import hmac
import json
import re
import signal
import subprocess
import time

import pytest
import slotdb as library
from harness import RpcError, Server, slotdb, wait_until
from tokens import SECRET, encoded, log_in, secret_options, signed, token

WORLD = """
gate := Promise clone
app := Object clone do(
    count := 0
    whoami := method(list(System caller name, System caller role, System caller claims))
    later := method(gate await; whoami)
    bump := method(count = count + 1)
    peek := method(list(System caller name, count))
    list("whoami", "later", "bump") foreach(name, expose(name, "call"))
    if(hasSlot("exposeReader"), exposeReader("peek", "call"), expose("peek", "call"))
)
"""
PEEK = ["send", "app", "peek"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tokens")
    with contextlib.closing(Server(directory / "data", *secret_options(directory))) as server:
        server.start().connect().exec(WORLD)
        yield server


@pytest.fixture
def own(make_server, tmp_path):
    server = make_server(*secret_options(tmp_path))
    server.connect().exec(WORLD)
    return server


def openssl(*arguments, input=b""):
    return subprocess.run(["openssl", *map(str, arguments)], input=input, capture_output=True, check=True).stdout


class Key:
    def __init__(self, path, algorithm):
        self.path, self.algorithm = path, algorithm
        kind = ("RSA", "-pkeyopt", "rsa_keygen_bits:2048") if algorithm == "RS256" else (
            "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
        openssl("genpkey", "-algorithm", *kind, "-out", path)
        self.pem = openssl("pkey", "-in", path, "-pubout")

    def sign(self, body):
        signature = openssl("dgst", "-sha256", "-sign", self.path, input=body)
        if self.algorithm == "RS256":
            return signature
        numbers = re.findall(rb"INTEGER +:(\w+)", openssl("asn1parse", "-inform", "DER", input=signature))
        return b"".join(int(number, 16).to_bytes(32, "big") for number in numbers)

    def token(self, header=None, **claims):
        return signed({"sub": "ada", **claims}, self.sign, **{"alg": self.algorithm, **(header or {})})

    def web_key(self, kid):
        der = openssl("pkey", "-pubin", "-outform", "DER", input=self.pem)
        if self.algorithm == "RS256":
            return {"kty": "RSA", "kid": kid, "n": encoded(der[-261:-5]), "e": "AQAB"}
        return {"kty": "EC", "kid": kid, "crv": "P-256", "x": encoded(der[-64:-32]), "y": encoded(der[-32:])}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    return [Key(directory / f"{n}.pem", algorithm) for n, algorithm in enumerate(["RS256", "ES256", "ES256"])]


def test_a_token_gives_the_role_call_with_its_name_and_claims(shared):
    claims = {"exp": 4e9, "org": "é", "teams": [1, -2.5, None], "app": {"admin": True}}
    client = log_in(shared, "ada", gone=None, role="admin", **claims)
    assert client.call("send", "app", "whoami") == ["ada", "call", {"sub": "ada", "role": "admin", **claims}]
    assert client.fails("eval", "1").code == "denied"
    assert shared.connect().eval("app whoami") == [None, "admin", {}]


@pytest.mark.parametrize("make, cause", [
    (lambda: token(exp=time.time() - 1), "has expired"),
    (lambda: token(exp=...), "no `exp`"),
    (lambda: token(exp="4000000000"), "no `exp`"),
    (lambda: token(nbf=time.time() + 600), "not valid yet"),
    (lambda: token(nbf="1"), "`nbf`"),
    (lambda: token(...), "no `sub`"),
    (lambda: token(""), "no `sub`"),
    (lambda: token(7), "no `sub`"),
    (lambda: token("x" * 256), "no `sub`"),
    (lambda: token("ada\0min"), "damaged"),
    (lambda: token(deep=json.loads("[" * 20 + "]" * 20)), "nest"),
    (lambda: token(secret=SECRET.strip()), "not signed"),
    (lambda: token()[:-3], "not signed"),
    (lambda: token().rpartition(".")[0] + ".", "not signed"),
    (lambda: signed({"sub": "ada"}, lambda _: b"", alg="none"), "not signed|damaged"),
    (lambda: signed({"sub": "ada"}, lambda body: hmac.digest(SECRET, body, "sha512"), alg="HS512"), "not signed"),
    (lambda: signed({"sub": "ada"}, lambda _: b"x" * 256, alg="RS256"), "not signed"),
    (lambda: signed({"sub": "ada"}, lambda _: b"x", alg="EdDSA"), "algorithm"),
    (lambda: signed({"sub": "ada"}, lambda _: b"x"), "damaged|not signed"),
    (lambda: signed({"sub": "ada"}, lambda body: hmac.digest(SECRET, body, "sha256"), alg="HS256", crit=["x"]), "crit"),
    (lambda: "Bearer " + token(), "no JSON Web Token"),
    (lambda: token() + "\0", "no JSON Web Token"),
    (lambda: "", "no JSON Web Token"),
    (lambda: "..", "damaged"),
])
def test_a_bad_token_is_refused_with_its_cause(shared, make, cause):
    client = log_in(shared, "bob")
    error = client.fails("login", make())
    assert error.code == "denied" and re.search(cause, error.message)
    assert client.call("send", "app", "whoami")[0] == "bob"


def test_tokens_are_off_without_a_key(db):
    assert "--token-secret" in db.fails("login", token()).message


def test_public_keys_the_issuer_and_the_audience(make_server, tmp_path, keys):
    rsa, curve, stranger = keys
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbf" + (rsa.pem + curve.pem).replace(b"\n", b"\r\n"))
    client = make_server("--token-keys", tmp_path / "keys", "--token-issuer", "me", "--token-audience", "app").connect()
    good = {"iss": "me", "aud": ["other", "app"]}
    assert client.call("login", rsa.token(**good)) == client.call("login", curve.token(iss="me", aud="app")) == "call"
    for bad in (stranger.token(**good), token(secret=rsa.pem, **good), rsa.token({"alg": "ES256"}, **good),
                curve.token({"alg": "RS256"}, **good)):
        assert "not signed" in client.fails("login", bad).message
    for claim, value in ("iss", "you"), ("iss", ...), ("aud", ["other"]), ("aud", ...):
        assert f"`{claim}`" in client.fails("login", curve.token(**{**good, claim: value})).message


def test_keys_rotate_without_a_restart(make_server, tmp_path, keys):
    rsa, curve, _ = keys
    path = tmp_path / "keys"
    path.write_text(json.dumps({"keys": [{"kty": "OKP"}, rsa.web_key("1")]}))
    server = make_server("--token-keys", path)
    client = server.connect()
    assert client.call("login", rsa.token({"kid": "1"})) == "call"
    assert "--token-audience" in client.fails("login", rsa.token(aud="another application")).message
    assert client.fails("login", curve.token({"kid": "2"})).code == "denied"

    path.write_text(json.dumps({"keys": [curve.web_key("2")]}))
    assert client.call("login", curve.token({"kid": "2"})) == "call"
    assert client.fails("login", rsa.token({"kid": "1"})).code == "denied"

    path.write_text("{half a fi")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "the keys from before stay in use" in server.log())
    assert client.call("login", curve.token()) == "call"


def test_a_wrong_file_of_keys_stops_the_start(make_server, tmp_path, keys):
    for flag, contents, cause in [("--token-secret", b"", "empty"), ("--token-secret", keys[0].pem, "--token-keys"),
                                  ("--token-keys", keys[0].path.read_bytes(), "only public keys"),
                                  ("--token-keys", keys[0].pem + keys[1].pem[:60], "damaged"),
                                  ("--token-keys", SECRET, "no RSA or EC public key")]:
        (tmp_path / "key").write_bytes(contents)
        assert cause in make_server(flag, tmp_path / "key", start=False).start_fails()


def test_expiry_takes_the_rights_of_a_connection_and_its_watches_until_it_logs_in_again(own):
    admin, client = own.connect(), log_in(own)
    watch, _ = client.call("watch", PEEK)
    waiting = client.start("send", "app", "later")
    client.call("login", token(exp=time.time() + 1), {"remind": False})
    method, (ended, error) = client.notification()
    assert (method, ended, error["code"], error["expired"]) == ("watch_error", watch, "denied", True)
    with pytest.raises(Exception, match="the token has expired"):
        client.finish(waiting)
    admin.eval("app bump")
    admin.call("user", "add", "root", {"password": "secret", "role": "admin"})
    assert client.fails("send", "app", "whoami").error["expired"] is True
    assert not client.notifications
    client.call("login", token())
    method, (resumed, _, value) = client.notification()
    assert (method, resumed, value) == ("update", watch, ["ada", 1])


def test_a_login_as_another_ends_the_watches_and_waits_of_the_former(own):
    admin, client = own.connect(), log_in(own)
    watch, _ = client.call("watch", PEEK)
    waiting = client.start("send", "app", "later")
    client.call("login", token("bob"))
    assert [(method, params[0]) for method, params in client.notifications] == [("watch_error", watch)]
    admin.eval("gate resolve(1); app bump")
    with pytest.raises(Exception, match="another user"):
        client.finish(waiting)
    assert client.fails("unwatch", watch).code == "not_found"


def test_watches_share_a_run_only_for_the_same_claims(own):
    for org in "aab":
        log_in(own, org=org, exp=4e9).call("watch", PEEK)
    assert own.connect().call("stats")["distinct_watches"] == 2


def test_each_subject_is_a_user_of_its_own(own):
    root = own.connect()
    root.call("user", "add", "root", {"password": "secret", "role": "admin"})
    root.call("auth", "root", "secret")
    root.call("user", "add", "ada", {"password": "secret", "role": "call"})
    stored = own.connect()
    stored.call("auth", "ada", "secret")
    subjects = ["bob", "Ada", "a/b", "a", "x" * 200, "x" * 201, "é"]
    clients = [stored] + [log_in(own, subject) for subject in subjects]
    for _ in range(2):
        assert [client.call("txn", [["send", "app", "bump"]], {"key": "k"}) for client in clients] == [
            [n + 1] for n in range(len(clients))]
    users = [row["user"] for row in root.call("log", {"limit": len(clients)})["rows"]]
    assert len(set(users)) == len(clients) and users[-2:] == ["token bob", "ada"]
    root.call("user", "remove", "ada")
    assert [client.call("send", "app", "whoami")[:2] for client in clients[1:]] == [[name, "call"] for name in subjects]


@pytest.mark.parametrize("name", ["svc", "s" * 64])
def test_a_token_cannot_have_the_name_of_a_stored_user(own, name):
    root, early, other = own.connect(), log_in(own, name), log_in(own, "bob")
    root.call("user", "add", "root", {"password": "secret", "role": "admin"})
    root.call("auth", "root", "secret")
    root.call("user", "add", name, {"password": "secret", "role": "call"})
    with pytest.raises((RpcError, OSError)):
        early.call("send", "app", "whoami")
    for subject in name, "root":
        with pytest.raises(RpcError, match="name of a stored user"):
            other.call("login", token(subject))
    assert other.call("send", "app", "whoami")[0] == "bob"
    root.call("user", "remove", name)
    assert log_in(own, name).call("send", "app", "whoami")[0] == name


def test_a_task_keeps_its_claims_across_a_crash(own):
    client = log_in(own, org="a", exp=4e9)
    request = "txn", [["send", "app", "later"]], {"key": "k"}
    client.start(*request)
    client.call("send", "app", "bump")
    own.restart(kill=True).eval("gate resolve(1)")
    assert log_in(own, org="a").call(*request) == [["ada", "call", {"sub": "ada", "org": "a", "exp": 4e9}]]


def test_the_command_makes_a_token_and_logs_in_with_one(shared, tmp_path):
    options = "--secret", shared.options[1], "--sub", "ada", "--claim", "org=1", "--claim", "n:=[1]"
    made = slotdb("token", *options).stdout
    client = shared.connect()
    client.call("login", made.strip())
    claims = client.call("send", "app", "whoami")[2]
    assert 3000 < claims.pop("exp") - time.time() <= 3600 and claims == {"sub": "ada", "org": "1", "n": [1]}
    (tmp_path / "token").write_text(made)
    for done in (shared.slotdb("eval", "1", check=False, env={"SLOTDB_TOKEN": made.strip()}),
                 shared.slotdb("--token-file", tmp_path / "token", "eval", "1", check=False)):
        assert "this user has call" in done.stderr
    assert "NAME=TEXT" in slotdb("token", "--secret", "x", "--sub", "a", "--claim", "org", check=False).stderr


class Issuer:
    """Gives a token that soon expires, then fails as often as asked, and then gives lasting ones."""

    def __init__(self, failures=0):
        self.calls, self.failures = 0, failures

    def __call__(self):
        self.calls += 1
        if 1 < self.calls <= 1 + self.failures:
            raise OSError("the issuer is down")
        return token(n=self.calls, exp=time.time() + (1.5 if self.calls == 1 else 3600))


def test_python_renews_its_token_before_it_expires_and_after(shared):
    early, late = Issuer(), Issuer(failures=1)
    with library.connect(shared.address, token=early) as first, library.connect(shared.address, token=late) as second:
        wait_until(lambda: first.root.app.whoami()[2]["n"] == 2)
        wait_until(lambda: second.root.app.whoami()[2]["n"] == 3)
    with pytest.raises(library.Denied, match="has expired"):
        library.connect(shared.address, token=token(exp=1))


def test_python_awaits_an_async_function_for_its_token(shared):
    async def fetch():
        return token("eve")

    async def main():
        async with await library.connect_async(shared.address, token=fetch) as db:
            return await db.root.app.whoami()

    assert asyncio.run(main())[0] == "eve"
