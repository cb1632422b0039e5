"""A child process and its directory, neither of which outlives this process."""

import os
import shutil
import signal
import subprocess
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

# The guard's input ends when we die, however we die. Its last line is the running child's pid, or empty.
# PR_SET_PDEATHSIG would not do: it is Linux only, and fires when the starting thread ends.
_GUARD = 'while read -r line; do pid=$line; done; [ -z "$pid" ] || kill -s KILL -- "-$pid"; rm -rf "$1"'
# The child names itself to the guard, so there is no moment at which it runs unguarded.
_LAUNCH = 'echo $$; exec "$@" >server.log 2>&1'

_processes: "weakref.WeakSet[Process]" = weakref.WeakSet()


class Process:
    """Child and guard each get their own session, so that Ctrl-C in the terminal reaches neither."""

    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="redlatch-"))
        self.pid = 0
        self._child: subprocess.Popen[bytes] | None = None
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "redlatch-guard", self.directory],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._guard.stdin
        self._lifeline = self._guard.stdin
        _processes.add(self)

    @property
    def owned(self) -> bool:
        """False once closed, and in a forked child."""
        return not self._lifeline.closed

    @property
    def running(self) -> bool:
        return self._child is not None and (not self.owned or self._child.poll() is None)

    def log(self) -> str:
        return (self.directory / "server.log").read_text(errors="replace")

    def spawn(self, *command: str | Path) -> None:
        # A copy, because gevent's Popen runs the fork hook that closes the original.
        with open(os.dup(self._lifeline.fileno()), "wb") as lifeline:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _LAUNCH, "redlatch-server", *command],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=lifeline,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def kill(self) -> None:
        if self._child is None:
            return
        if self._child.poll() is None:
            # The whole group, since Redis forks to save and to sync replicas.
            os.killpg(self.pid, signal.SIGKILL)
            self._child.wait()
        self._child = None
        with suppress(BrokenPipeError):
            self._lifeline.write(b"\n")

    def close(self) -> None:
        if not self.owned:
            return
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._guard.kill()
        self._guard.wait()
        self._lifeline.close()


def _disown() -> None:
    for process in _processes:
        process._lifeline.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
