"""What the clients' tests share: peers that misbehave on purpose, certificates, and the examples' environment."""
import contextlib
import os
import socket
import subprocess
import threading

import msgpack

from harness import PATIENCE_SECONDS, ROOT, SERVER, SLOTDB, environment

EXAMPLES = ROOT / "clients/examples"

COUNTER = """
counter := Object clone do(
    value := 0
    add := method(n, value = value + n)
    twice := method(value * 2)
    fail := method(value = -1; Exception raise("no luck"))
)
"""


def example_environment(address=""):
    return environment(PYTHONPATH=ROOT / "clients/python", SLOTDB_SERVER=SERVER, SLOTDB_ADDRESS=address,
                       PATH=f"{SLOTDB.parent}:{os.environ['PATH']}")


def run(command, address="", status=0):
    done = subprocess.run(command, env=example_environment(address), capture_output=True, text=True,
                          timeout=PATIENCE_SECONDS)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).splitlines()


def make_certificate(directory):
    """A self-signed certificate for localhost, and its key."""
    certificate, key = directory / "cert.pem", directory / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-days", "1",
                    "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def messages(connection):
    unpacker = msgpack.Unpacker(strict_map_key=False)
    with contextlib.suppress(OSError):
        while data := connection.recv(1 << 16):
            unpacker.feed(data)
            yield from unpacker


class Peer:
    """Listens on loopback, and runs `serve(connection)` on a thread for each client."""

    def __init__(self, serve):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(serve,), daemon=True).start()

    def _accept(self, serve):
        def run(connection):
            with connection, contextlib.suppress(OSError):
                serve(connection)

        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=run, args=(self._listener.accept()[0],), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def scripted(answer):
    """A server that answers pings, and other requests with the error `answer`, or if that is None not at all."""
    def serve(connection):
        for _, request_id, method, _ in messages(connection):
            if method == "ping" or answer is not None:
                reply = [None, "pong"] if method == "ping" else [answer, None]
                connection.sendall(msgpack.packb([1, request_id, *reply]))

    return Peer(serve)


class Relay(Peer):
    """Passes requests on to a server one at a time, and counts them. It can lose replies to keyed ones."""

    def __init__(self, server):
        self.lose_replies = 0
        self.requests = []
        self._server = server
        super().__init__(self._relay)

    def _relay(self, connection):
        with self._server.connect() as upstream:
            for request in messages(connection):
                self.requests.append(request)
                upstream.socket.sendall(msgpack.packb(request))
                reply = upstream.receive()
                if request[2] == "txn" and "key" in request[3][1] and self.lose_replies > 0:
                    self.lose_replies -= 1
                    return
                connection.sendall(msgpack.packb(reply))
