"""The process group of `redlatch run`'s command, with its guard and its share of the terminal."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from . import guard

PR_SET_CHILD_SUBREAPER = 36


class Terminal:
    """The controlling terminal, if there is one."""

    def __init__(self) -> None:
        self._fd = -1
        with suppress(OSError):
            self._fd = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)
        self.present = self._fd >= 0

    def belongs_to(self, group: int) -> bool:
        with suppress(OSError):
            return self.present and os.tcgetpgrp(self._fd) == group
        return False

    def hand(self, giver: int, taker: int) -> bool:
        """Put `taker` in the foreground, if `giver` is there."""
        if not self.belongs_to(giver):
            return False
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        with suppress(OSError):
            os.tcsetpgrp(self._fd, taker)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return True


class Job:
    def __init__(self) -> None:
        self.terminal = Terminal()
        self.group = 0
        self.status: int | None = None  # the command's; minus the signal that ended it
        self._home = os.getpgrp()
        # In a script or a pipeline others need the terminal too, so there the job gets it only by using it.
        self._wants_terminal = self._home == os.getpid() and os.isatty(0) and os.isatty(1)
        if sys.platform == "linux":
            # Orphans come to us. Under an init that never reaps, they would stay in the group for ever.
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        orders, self._orders = os.pipe()
        os.set_blocking(self._orders, False)
        # Its own session and a bare file name keep it clear of whatever is aimed at the wrapper.
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.basename(guard.__file__)],
            cwd=os.path.dirname(guard.__file__),
            stdin=orders,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(orders)

    def start(self, command: Sequence[str], variables: Mapping[str, str], deadline: float) -> None:
        def prepare() -> None:
            # The child names itself to the guard, so there is no moment at which it runs unguarded.
            self.group = os.getpid()
            self.order(signal.SIGKILL, deadline)
            self.lend_terminal()

        had_terminal = self.terminal.belongs_to(self._home)
        try:
            self._command = subprocess.Popen(
                command, env={**os.environ, **variables}, close_fds=False, process_group=0, preexec_fn=prepare
            )
        except OSError:
            if had_terminal and self._wants_terminal:
                self.terminal.hand(os.tcgetpgrp(0), self._home)
            raise
        self.group = self._command.pid

    def order(self, number: int, deadline: float) -> None:
        """Have the guard send this signal at `deadline`, instead of any that was ordered before."""
        # The supervisor keeps the same deadlines, so the job is safe while either of the two lives.
        with suppress(BrokenPipeError, BlockingIOError):
            os.write(self._orders, b"%d %d %f\n" % (self.group, number, deadline))

    def signal(self, number: int) -> bool:
        """False if the whole group is gone."""
        return guard.signal_group(self.group, number)

    def reap(self) -> int | None:
        """Collect all dead children, as PID 1 must. Gives the signal that has stopped the command, if one has."""
        stop = None
        with suppress(ChildProcessError):
            while (news := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = news
                if os.WIFSTOPPED(status):
                    stop = os.WSTOPSIG(status) if pid == self.group else stop
                elif pid == self.group:
                    self.status = self._command.returncode = os.waitstatus_to_exitcode(status)
                elif pid == self._guard.pid:
                    self._guard.returncode = status
        return stop

    def lend_terminal(self, asked: bool = False) -> bool:
        self._wants_terminal |= asked
        return self._wants_terminal and self.terminal.hand(self._home, self.group)

    def reclaim_terminal(self) -> bool:
        return bool(self.group) and self.terminal.hand(self.group, self._home)

    def close(self) -> None:
        """Leave nothing running. The guard goes too, before the group's id can be used again."""
        if self.group:
            self.signal(signal.SIGKILL)
        self.reclaim_terminal()
        self.group = 0
        self._guard.kill()
        self._guard.wait()
