"""A disk that a test can fill."""
import errno
import subprocess
from pathlib import Path

import pytest


class SmallDisk:
    """A tmpfs in a mount namespace of its own. `data` leads to a directory on it."""

    def __init__(self, place, size):
        mount = place / "mount"
        mount.mkdir()
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo mounted && ' \
            'while read size; do mount -o remount,size=$size "$0" && echo resized; done'
        self.keeper = subprocess.Popen(["unshare", "-rm", "sh", "-c", script, mount],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        if not self.keeper.stdout.readline():
            self.close()
            pytest.skip("this machine allows no mount namespace")
        root = Path(f"/proc/{self.keeper.pid}/root{mount}")
        (root / "data").mkdir()
        self.filler = root / "filler"
        self.data = place / "data"
        self.data.symlink_to(root / "data")

    def fill(self):
        """Takes every free block, as another program might."""
        with pytest.raises(OSError) as raised, self.filler.open("ab", buffering=0) as file:
            for _ in range(1 << 16):
                file.write(bytes(1 << 16))
        assert raised.value.errno == errno.ENOSPC

    def resize(self, size):
        self.keeper.stdin.write(f"{size}\n".encode())
        self.keeper.stdin.flush()
        assert self.keeper.stdout.readline()

    def close(self):
        self.keeper.communicate()
