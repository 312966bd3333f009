"""How the shell cuts piped lines into inputs."""
import subprocess

import pytest

from harness import PATIENCE_SECONDS, SLOTDB, environment


@pytest.mark.parametrize(
    "script, printed",
    [
        ("1 +\n2\n4\n", "3\n4\n"),
        ("true and // why\n\n false\n", "false\n"),
        ("10\n  - 3\n\n# note\n/* a\nb */\n  - 2\n7", "5\n7\n"),
        ("10\r\n+ 1\r\n", "11\n"),
        ("10\n-3\n", "10\n-3\n"),
        ("1\nand := 2; removeSlot(\"and\"); 3\n", "1\n3\n"),
        ("list(1, 2) reduce(+)\n4\n", "3\n4\n"),
        ("1 + \\\n2\n+ 3\n", "6\n"),
        ("OperatorTable addOperator(\"upTo\", 3); Number upTo := method(n, n); 0\n1 upTo\n5\nupTo 9\n", "0\n9\n"),
    ],
)
def test_an_operator_joins_piped_lines(server, script, printed):
    assert server.slotdb(input=script.encode()).stdout == printed.encode()


def test_a_line_that_comes_too_late_to_be_joined_is_refused(server):
    pipe = subprocess.PIPE
    env = environment(SLOTDB_ADDRESS=server.address)
    with subprocess.Popen([SLOTDB], stdin=pipe, stdout=pipe, stderr=pipe, env=env, text=True) as shell:
        shell.stdin.write("10\n")
        shell.stdin.flush()
        assert shell.stdout.readline() == "10\n"
        printed, complaint = shell.communicate("- 3\n", timeout=PATIENCE_SECONDS)
    assert (shell.returncode, printed) == (1, "")
    assert "has run already" in complaint
