"""Signals for `redlatch run`: they end a wait for the lock, and after that are queued for the supervisor."""

import os
import select
import signal
from contextlib import suppress
from signal import SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH

FATAL = (SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM)
FORWARDED = (*FATAL, SIGTSTP, SIGCONT, SIGWINCH)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


class Signals:
    def __init__(self) -> None:
        self._raising = True
        self._queue, self._inlet = os.pipe()
        os.set_blocking(self._inlet, False)
        # Even where the default would do: PID 1 gets no signal that it does not handle.
        self._catch(*FATAL)

    def start_queueing(self) -> None:
        signal.set_wakeup_fd(self._inlet, warn_on_full_buffer=False)
        self._raising = False
        # The last two would stop the renewals when another part of a pipeline uses the terminal.
        self._catch(*FORWARDED, signal.SIGTTIN, signal.SIGTTOU)
        signal.signal(SIGCHLD, self._handle)

    def wait(self, timeout: float) -> list[int]:
        """The signals to pass on. It also returns early for a child's news, and for `wake`."""
        if not select.select([self._queue], [], [], max(timeout, 0))[0]:
            return []
        return [number for number in os.read(self._queue, 4096) if number in FORWARDED]

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._inlet, b"\0")

    def suspend(self, whole_group: bool) -> None:
        """Stop as Ctrl-Z would, and return when continued. With no shell to continue us, the kernel declines."""
        handler = signal.signal(SIGTSTP, signal.SIG_DFL)
        os.kill(0 if whole_group else os.getpid(), SIGTSTP)
        signal.signal(SIGTSTP, handler)

    def _catch(self, *numbers: int) -> None:
        for number in numbers:
            # What nohup has had ignored stays so, for the job too.
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._handle)

    def _handle(self, number: int, frame: object) -> None:
        if self._raising:
            self._raising = False
            raise Interrupted(number)
