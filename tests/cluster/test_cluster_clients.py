"""Each client goes on through the death of the leader, and no write of its happens twice."""
import contextlib
import subprocess

import pytest
import slotdb
from clusters import QUICK, Cluster, needs_libraft, until
from harness import ROOT, SLOTDB, environment

pytestmark = needs_libraft

TYPESCRIPT_CLIENT = """
import { connect } from "./dist/index.js";
const db = await connect(process.argv[1]);
let count = 0;
while (!(await db.eval("stop"))) if ((await db.root.bump("node")) !== ++count) process.exit(1);
await db.close();
"""


@pytest.mark.lengthy
def test_clients_follow_the_leader(tmp_path):
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(contextlib.closing(Cluster(tmp_path, *QUICK))).start()
        cluster.call("exec", """
            stop := false
            counts := Map clone
            bump := method(name, counts atPut(name, counts at(name, 0) + 1) at(name))
        """)
        # Followers come first, so each client must be referred.
        addresses = ",".join(sorted(cluster.addresses, key=lambda address: address == cluster.leader().address))

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, env=environment(), text=True, **options))
            stack.callback(process.kill)
            return process

        node = start("node", "--input-type=module", "-e", TYPESCRIPT_CLIENT, addresses, cwd=ROOT / "clients/typescript")
        # The shell is libslotdb's user, and keeps one handle for all its lines.
        shell = start(SLOTDB, "--connect", addresses, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        db = stack.enter_context(slotdb.connect(addresses))
        bumps = 0
        for _ in range(2):
            before = cluster.call("get", None, "counts")
            shell.stdin.write('bump("c")\n' * 300)
            shell.stdin.flush()
            until(lambda: all(cluster.call("get", None, "counts").get(name, 0) > before.get(name, 0)
                              for name in ("node", "c")), "the clients to write")
            assert db.root.bump("python") == (bumps := bumps + 1)
            leader = cluster.leader()
            leader.kill()
            assert db.root.bump("python") == (bumps := bumps + 1)
            cluster.stale_reader(leader.start())
        shell.stdin.close()
        assert shell.wait() == 0
        db.root.stop = True
        assert node.wait() == 0
        assert db.eval('counts at("c")') == 600
