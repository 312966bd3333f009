"""Whom a node talks to: certificates, versions, and other clusters."""
import contextlib
import os
import shutil
import signal
import socket
import struct

from clusters import QUICK, Authority, Cluster, ask, needs_libraft, status_of, until, wipe
from harness import PATIENCE_SECONDS

pytestmark = needs_libraft


def test_peers_need_a_certificate_of_the_authority_which_a_hangup_renews(make_cluster, tmp_path):
    cluster = make_cluster()
    authority, other = Authority(tmp_path), Authority(tmp_path, "other")
    first, second, third = cluster.nodes.values()
    plain = list(third.options)
    for node in first, second, third:
        node.options += authority.options(cluster.peers[node.number])
    cluster.start().write("Lobby secret := 1")
    wipe(third)
    for options, complaint in [(other.options(cluster.peers[3], trusted=authority), "TLS: unable to get local issuer"),
                               ([], "TLS: wrong version number"),
                               (authority.options("127.0.0.1:1"), "TLS: its certificate does not name")]:
        third.options = plain + options
        third.start()
        until(lambda: complaint in first.log(), "a complaint")
        assert status_of(first, 3)["role"] == "unreachable"
        assert ask(third.address, "stats")["commit"] == 0 and cluster.role(third) == "joining"
        third.stop()
    third.options = plain + authority.options(cluster.peers[3])
    assert cluster.stale_reader(third.start()).call("get", None, "secret") == 1

    def hang_up(node, expected):
        count = node.log().count(expected)
        node.process.send_signal(signal.SIGHUP)
        until(lambda: node.log().count(expected) > count, "the node to read its files")

    new = Authority(tmp_path, "new")
    renewed = {node: new.options(cluster.peers[node.number]) for node in cluster.nodes.values()}
    authority.path.write_text("no certificate")
    hang_up(first, "the old peer certificates stay in use")
    assert cluster.write("secret") == 1
    shutil.copy(new.path, authority.path)
    hang_up(first, "no authority in --peer-ca has signed it")
    for flag in "--peer-cert", "--peer-key":
        shutil.copy(*(options[options.index(flag) + 1] for options in (renewed[second], first.options)))
    hang_up(first, "does not name this node's host")
    for node in first, second, third:
        for flag in "--peer-cert", "--peer-key":
            shutil.copy(*(options[options.index(flag) + 1] for options in (renewed[node], node.options)))
        hang_up(node, "read the peer certificates")
        if node is second:
            assert cluster.write("secret = 2") == 2
            until(lambda: status_of(first, 3)["role"] == "unreachable", "the old certificate to be dropped")
    assert cluster.stale_reader(third).call("get", None, "secret") == 2


def frame(body):
    return struct.pack("<I", len(body)) + body


def greeting(oldest, newest, number, address, more=b""):
    fields = struct.pack("<8sIIIQ32s256s", b"SlotDBp2", oldest, newest, 0, number, b"9.9.9", address.encode())
    return frame(fields + more)


def test_nodes_agree_on_a_protocol_or_say_why_not(make_cluster):
    cluster = make_cluster(size=2)
    node, own = cluster.nodes[1].start(), cluster.peers[2]
    host, port = cluster.peers[1].rsplit(":", 1)

    def call(first_bytes):
        peer = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        peer.sendall(first_bytes)
        return peer

    for first_bytes, complaint in [
        (b"SlotDBp1".ljust(584, b"\0"), "runs a release of format 1"),
        (greeting(7, 9, 2, own), "runs SlotDB 9.9.9, with the protocols 7 to 9"),
        (greeting(2, 2, 1, own), "has the id of this node"),
        (greeting(2, 2, 2, "127.0.0.1:1"), f"this cluster has that node at {own}"),
        (greeting(2, 2, 2, own) + struct.pack("<I", 1 << 30), "a frame of over"),
        (b"\x94\x00\x01\xa4ping\x90", "does not speak as a node"),
    ]:
        with call(first_bytes) as peer, contextlib.suppress(ConnectionResetError):
            while peer.recv(1 << 16):
                pass
        until(lambda: complaint in node.log(), complaint)

    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(call(b""))
        later_release = stack.enter_context(call(greeting(2, 9, 2, own, more=b"a new field"))).makefile("rb")
        answer = later_release.read(struct.unpack("<I", later_release.read(4))[0])
        assert struct.unpack("<8sIIIQ", answer[:28]) == (b"SlotDBp2", 2, 2, 0, 1)
        assert len(later_release.read(4)) == 4  # the node has begun to talk to it
        later_release.close()

    with call(greeting(2, 2, 2, own) + b"".join(frame(os.urandom(size)) for size in range(300))):
        pass
    cluster.nodes[2].start()
    assert cluster.write("1 + 1") == 2
    assert {(row["version"], row["protocol"]) for row in cluster.call("cluster")} == {(status_of(node)["version"], 2)}


def test_a_node_of_another_cluster_is_refused(make_cluster, tmp_path):
    cluster = make_cluster(size=1).start()
    cluster.write("Lobby name := 1")
    (tmp_path / "other").mkdir()
    with contextlib.closing(Cluster(tmp_path / "other", *QUICK, size=0)) as other:
        stranger = other.define(2)
        other.start().write("Lobby name := 2")
        assert "another cluster" in cluster.slotdb("cluster", "add", 2, other.peers[2], check=False).stderr
        assert "another cluster" in cluster.nodes[1].log() + stranger.log()
        assert (cluster.write("name"), other.write("name")) == (1, 2)
