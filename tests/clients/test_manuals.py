"""Runs the code in the clients' manuals, each page as one program."""
import re
import sys

from client_helpers import run
from harness import ROOT


def program_in(page, language):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / "docs/guides" / page).read_text())
    return "\n".join(blocks)


def test_the_python_manual(server):
    run([sys.executable, "-W", "error", "-c", program_in("python.md", "python")], server.address)
    assert server.connect().eval("ada balance") == 72


def test_the_typescript_manual(server, tmp_path):
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/slotdb").symlink_to(ROOT / "clients/typescript")
    (tmp_path / "manual.mjs").write_text(program_in("typescript.md", "js"))
    assert run(["node", tmp_path / "manual.mjs"], server.address) == ["welcome"]
