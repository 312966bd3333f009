"""Runs `slotdb gateway`, and speaks HTTP and WebSocket to it with none of the code under test."""
import http.client
import json
import select
import socket
import subprocess
import tempfile

import msgpack
import wsproto
from wsproto import events

from harness import PATIENCE_SECONDS, SLOTDB, Client, assert_no_sanitizer_report, environment
from tokens import token

PASSWORD = "a password for tests"
COUNTER = """counter := Object clone do(
    value := 0
    add := method(n, value = value + n)
    read := method(value)
    who := method(System caller name)
    echo := method(x, x)
    text := method(size, value asString .. "x" repeated(size))
    fail := method(Exception raise("no luck"))
    nap := method(value = value + 1; wait(3600))
    list("add", "echo", "fail", "nap") foreach(name, expose(name, "call"))
    list("read", "who", "text") foreach(name, exposeReader(name, "call"))
)"""


def admin_of(server):
    client = server.connect()
    client.call("auth", "admin", PASSWORD)
    return client


def furnish(server, source=COUNTER):
    """Gives a new server a counter and an admin, and gives that admin's client."""
    with server.connect() as first:
        first.exec(source)
        first.call("user", "add", "admin", {"password": PASSWORD, "role": "admin"})
    return admin_of(server)


class Closed(ConnectionError):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code, self.reason = code, reason


class Refused(Exception):
    """A handshake's HTTP status."""


class WebSocket(Client):
    """A Client whose messages travel in WebSocket frames. The gateway's close raises Closed."""

    def __init__(self, address, path="/ws", headers=None, tls=None):
        super().__init__(address)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.pongs = []
        self._frames = wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
        self.send_event(events.Request(address, path, extra_headers=list((headers or {}).items())))
        if not isinstance(answer := self.event(), events.AcceptConnection):
            self.close()
            raise Refused(answer.status_code)

    def frame(self, event):
        return self._frames.send(event)

    def send_event(self, event):
        self.socket.sendall(self.frame(event))

    def event(self):
        while (event := next(self._frames.events(), None)) is None:
            self._frames.receive_data(self.socket.recv(1 << 18) or None)
        if isinstance(event, events.CloseConnection):
            raise Closed(event.code, event.reason)
        return event

    def start(self, method, *params):
        self._last_id += 1
        self.send_event(events.BytesMessage(msgpack.packb([0, self._last_id, method, params])))
        return self._last_id

    def receive(self):
        parts = []
        while True:
            event = self.event()
            if isinstance(event, events.Ping):
                self.send_event(event.response())
            elif isinstance(event, events.Pong):
                self.pongs.append(bytes(event.payload))
            else:
                parts.append(event.data)
                if event.message_finished:
                    return msgpack.unpackb(b"".join(parts), strict_map_key=False)

    def closed(self):
        """Reads on until the gateway closes, and gives how."""
        try:
            while True:
                self._take_message()
        except Closed as closed:
            return closed


class Gateway:
    """A gateway on a free port, for a `with`. It must stop cleanly. `tls` is the SSLContext of its clients."""

    def __init__(self, servers, *options, tls=None, listen="127.0.0.1:0", env=None):
        self.tls = tls
        self._errors = tempfile.TemporaryFile("a+")
        self._clients = []
        command = [SLOTDB, "--connect", servers, "gateway", "--listen", listen, *options]
        self.process = subprocess.Popen(list(map(str, command)), env=environment(**(env or {})), text=True,
                                        stdout=subprocess.PIPE, stderr=self._errors)
        readable, _, _ = select.select([self.process.stdout], [], [], PATIENCE_SECONDS)
        line = self.process.stdout.readline() if readable else ""
        if not line.startswith("ready "):
            self.process.kill()
            raise AssertionError(f"the gateway did not start: {self.log()}")
        self.address = line.split()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            self.process.stdout.close()
        assert_no_sanitizer_report(self.log())
        assert status == 0, self.log()

    def log(self):
        self._errors.seek(0)
        return self._errors.read()

    def _keep(self, client):
        self._clients.append(client)
        return client

    def socket(self):
        host, port = self.address.rsplit(":", 1)
        return self._keep(socket.create_connection((host, int(port)), PATIENCE_SECONDS))

    def websocket(self, sub=None, headers=None, **claims):
        """Logged in, if there is a `sub`."""
        client = self._keep(WebSocket(self.address, headers=headers, tls=self.tls))
        if sub:
            assert client.call("login", token(sub, **claims)) == "call"
        return client

    def http(self):
        if not self.tls:
            return self._keep(http.client.HTTPConnection(self.address, timeout=PATIENCE_SECONDS))
        host = self.address.replace("127.0.0.1", "localhost")
        return self._keep(http.client.HTTPSConnection(host, timeout=PATIENCE_SECONDS, context=self.tls))

    def fetch(self, path, body=None, headers=None, method=None, connection=None):
        """Gives the response, with its bytes as `body`."""
        own = connection or self.http()
        own.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = own.getresponse()
        response.body = response.read()
        if not connection:
            own.close()
        return response

    def rpc(self, bearer, method, *params, headers=None, connection=None):
        """Gives the status and the JSON."""
        headers = {**({"Authorization": f"Bearer {bearer}"} if bearer else {}), **(headers or {})}
        response = self.fetch("/rpc", json.dumps({"method": method, "params": params}), headers, connection=connection)
        assert response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(response.body)
