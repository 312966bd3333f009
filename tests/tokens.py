"""Signs JSON Web Tokens for tests, with none of the code under test."""
import base64
import hmac
import json
import time

SECRET = b"thirty-two bytes, with a newline\n"


def encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def signed(claims, sign, **header):
    """`sign` gives the signature of some bytes. A claim whose value is `...` is left out."""
    claims = {name: value for name, value in {"exp": int(time.time()) + 3600, **claims}.items() if value is not ...}
    body = ".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", **header}, claims))
    return f"{body}.{encoded(sign(body.encode()))}"


def token(sub="ada", secret=SECRET, **claims):
    return signed({"sub": sub, **claims}, lambda body: hmac.digest(secret, body, "sha256"), alg="HS256")


def secret_options(directory):
    """The flags of a server that takes what `token` signs."""
    (directory / "token.key").write_bytes(SECRET)
    return "--token-secret", directory / "token.key"


def log_in(server, sub="ada", **claims):
    client = server.connect()
    assert client.call("login", token(sub, **claims)) == "call"
    return client
