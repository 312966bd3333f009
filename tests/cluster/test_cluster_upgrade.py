"""A cluster of format 1 goes on under this server, though it was killed with one node behind."""
import contextlib
import tarfile

from clusters import QUICK, Cluster, needs_libraft
from harness import ROOT

pytestmark = needs_libraft

PEERS = {number: f"127.83.76.{number}:17568" for number in (1, 2, 3)}
SCHEMA = """Class define("Row", slot("n") validate(block(n, not(n < 0) or true)); index("n")
    isOdd := method(not(n % 2 == 0))); nil"""


def test_a_killed_cluster_of_format_1_is_upgraded(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format-1-cluster/nodes.tar.xz") as archive:
        archive.extractall(tmp_path)
    with contextlib.closing(Cluster(tmp_path, *QUICK, peers=PEERS)) as cluster:
        cluster.start()
        assert all("upgraded to format 2" in node.log() for node in cluster.nodes.values())
        assert cluster.call("eval", "Row where(n >= 0) map(n)") == list(range(40))
        assert cluster.call("txn", [["send", None, "add", [39]]], {"key": "add39"}) == [780]
        cluster.write("add(20); gate resolve(1)")
        assert cluster.call("eval", "task await") == 801
        assert cluster.call("lint")["total"] == 2
        cluster.call("exec", SCHEMA)
        assert cluster.call("lint")["rows"] == []
        assert cluster.call("eval", "Row classVersion") == 1
        for node in cluster.nodes.values():
            node.slotdb("check")
        cluster.assert_equal_contents("list(total, Row where(n >= 0) map(n), task state)")
