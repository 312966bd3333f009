"""Fetches the libraries of the inspector's page: page_libraries.py NPM"""
import fcntl
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent / "page"


def install_libraries(npm: str) -> None:
    """Fetches what the lock file names, unless that is there. Several builds may run at once."""
    installed = PAGE / "node_modules" / ".installed-lock.json"
    with open(PAGE / "package-lock.json", "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        wanted = lock.read()
        if not installed.exists() or installed.read_bytes() != wanted:
            subprocess.run([npm, "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=PAGE,
                           check=True)
            installed.write_bytes(wanted)


if __name__ == "__main__":
    install_libraries(sys.argv[1])
