"""Runs `slotdb backup --follow` for tests, and reads the archive that it keeps."""
import json
import signal
import subprocess

from harness import PATIENCE_SECONDS, SLOTDB, assert_no_sanitizer_report, environment, slotdb, wait_until


class Follower:
    """A running `slotdb backup --follow`. As a context, it must stop cleanly at the end unless it has ended."""

    def __init__(self, address, archive, *options, env=None, wrapper=()):
        self.archive = archive
        self._out, self._err = (archive.with_name(f"{archive.name}.{name}") for name in ("out", "err"))
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*wrapper, SLOTDB, "--connect", address, "--json", "backup", "--follow", archive, *options],
                stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment(**(env or {})))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.kill()
            print(self.events(), self.log())
        elif self.process.returncode is None:
            self.stop()

    def log(self):
        return self._err.read_text()

    def events(self, kind=None):
        events = [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]
        return [event for event in events if kind in (None, event["event"])]

    def await_event(self, kind, is_wanted=lambda commit: True):
        def has_come():
            assert self.process.poll() is None, self.log()
            return any(is_wanted(event["commit"]) for event in self.events(kind))

        wait_until(has_come)

    def catch_up(self, db):
        """Waits until all that the server has now is saved, and gives that commit."""
        last = db.call("stats")["commit"]
        self.await_event("saved", lambda commit: commit >= last)
        return last

    def wait(self):
        status = self.process.wait(PATIENCE_SECONDS)
        assert_no_sanitizer_report(self.log())
        return status

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        assert self.wait() == 0, self.log()

    def kill(self):
        self.process.kill()
        self.wait()


def listing(archive):
    """The archive's series, once every piece has been verified."""
    return json.loads(slotdb("--json", "backup", "--verify", archive).stdout)


def restore(archive, data, *options):
    return json.loads(slotdb("--json", "--data", data, "restore", archive, *options).stdout)


def refusal(archive, data, *options):
    """The message of a restore that must fail, and leave nothing behind."""
    done = slotdb("--data", data, "restore", archive, *options, check=False)
    assert done.returncode == 1 and not data.exists(), done.stderr
    return done.stderr
