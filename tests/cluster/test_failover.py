"""Three processes under load, whose leader is killed, paused or cut off."""
import contextlib
import signal
import subprocess

import pytest
from clusters import Authority, Cluster, Load, ask, needs_libraft, until
from harness import RpcError

pytestmark = needs_libraft


def test_the_leader_is_killed(tmp_path):
    # Little retention and early sweeps put snapshots, copies and sweeps among the crashes.
    with contextlib.closing(Cluster(tmp_path, "--retention", "128K", "--sweep-after", "64K")) as cluster:
        with Load(cluster.start()) as load:
            for _ in range(2):
                leader = cluster.leader()
                leader.kill()
                load.await_writes()
                cluster.stale_reader(leader.start())
        load.check()


def test_every_node_is_killed_at_once(tmp_path):
    with contextlib.closing(Cluster(tmp_path, "--retention", "128K")) as cluster:
        with Load(cluster.start()) as load:
            load.await_writes(100)
            for node in cluster.nodes.values():
                node.process.kill()
            for node in cluster.nodes.values():
                node.wait()
                node.start()
            load.await_writes()
        load.check()


def assert_refused(client, request):
    with pytest.raises(RpcError) as refusal:
        client.finish(request)
    assert refusal.value.code in ("not_leader", "unknown_outcome")


def test_the_leader_is_paused(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        with Load(cluster.start()) as load:
            leader = cluster.leader()
            client = leader.connect()
            client.call("ping")
            leader.process.send_signal(signal.SIGSTOP)
            try:
                load.await_writes()
                # These are waiting when it wakes, and still takes itself for the leader.
                requests = [client.start("get", None, "total"), client.start("set", None, "ghost", 1)]
            finally:
                leader.process.send_signal(signal.SIGCONT)
            for request in requests:
                assert_refused(client, request)
            load.await_writes()
            assert cluster.stale_reader(leader).eval('Lobby hasSlot("ghost")') is False
        load.check()


class Hosts:
    """Three network namespaces on a bridge in a fourth. Each lives as long as a process that holds it."""

    def __init__(self, stack):
        self._stack = stack
        self.hub = self._hold("unshare", "--user", "--map-root-user", "--net")
        self.ip(self.hub, "link add hub type bridge", "link set hub up")
        self.hosts = {number: self._hold(*self.enter(self.hub), "unshare", "--net") for number in (1, 2, 3)}
        for number, host in self.hosts.items():
            self.ip(self.hub, f"link add port{number} type veth peer name wire netns {host}",
                    f"link set port{number} master hub up")
            self.ip(host, f"addr add 192.0.2.{number}/24 dev wire", "link set wire up")

    def _hold(self, *command):
        holder = self._stack.enter_context(subprocess.Popen(
            [*command, "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        if not holder.stdout.readline():
            raise PermissionError("unshare failed")
        return holder.pid

    @staticmethod
    def enter(pid):
        return ["nsenter", f"--target={pid}", "--user", "--net", "--preserve-credentials"]

    def ip(self, pid, *commands):
        subprocess.run([*self.enter(pid), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@pytest.fixture
def hosts():
    with contextlib.ExitStack() as stack:
        try:
            made = Hosts(stack)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"this machine does not permit network namespaces: {error}")
        yield made


def test_the_leader_is_cut_off(hosts, tmp_path):
    authority = Authority(tmp_path)
    with contextlib.closing(Cluster(tmp_path, peers={n: f"192.0.2.{n}:7569" for n in hosts.hosts})) as cluster:
        for number, node in cluster.nodes.items():
            node.wrapper = hosts.enter(hosts.hosts[number])
            node.options += authority.options(cluster.peers[number])
            node.listen = f"unix:{tmp_path}/{number}"  # so clients reach it whatever is cut
        with Load(cluster.start()) as load:
            leader = cluster.leader()
            client = leader.connect()
            hosts.ip(hosts.hub, f"link set port{leader.number} nomaster")
            for request in [client.start("set", None, "ghost", 1), client.start("get", None, "ghost")]:
                assert_refused(client, request)
            load.await_writes(1)
            until(lambda: cluster.role(leader) == "follower", "the leader to step down")
            assert ask(leader.address, "get", None, "total") is None
            hosts.ip(hosts.hub, f"link set port{leader.number} master hub")
            assert cluster.stale_reader(leader).eval('Lobby hasSlot("ghost")') is False
            load.await_writes()
        load.check()


def test_peers_beyond_loopback_need_tls(hosts, tmp_path):
    node = Cluster(tmp_path, peers={1: "192.0.2.1:7569", 2: "192.0.2.2:7569"}).nodes[1]
    node.wrapper, node.listen = hosts.enter(hosts.hosts[1]), f"unix:{tmp_path}/1"
    assert "--peer-cert" in node.start_fails()
