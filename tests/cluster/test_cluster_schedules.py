"""A schedule goes on under a new leader."""
import contextlib

from clusters import QUICK, Cluster, needs_libraft
from harness import wait_until

pytestmark = needs_libraft

# The timer is set back, so that many minutes are due without a wait for real ones.
BEHIND = """
Lobby seen := list; Lobby note := method(seen append(scheduledTime asNumber); wait(0.01))
schedule("s", "* * * * *", "Europe/Paris", note, missed := "all")
Scheduler scheduleTable at("s") do(nextRunAt = nextRunAt - 60 * 100000); nil"""


def test_each_due_time_has_one_run_across_a_failover(tmp_path):
    with contextlib.closing(Cluster(tmp_path, *QUICK)) as cluster:
        cluster.start().write(BEHIND)
        wait_until(lambda: cluster.call("eval", "seen size") > 3)
        old_leader = cluster.leader()
        old_leader.kill()
        cluster.leader(other_than=old_leader)
        count = cluster.call("eval", "seen size")
        wait_until(lambda: cluster.call("eval", "seen size") > count + 3)
        seen = cluster.call("eval", "seen")
        assert seen == list(range(seen[0], seen[0] + 60 * len(seen), 60))
