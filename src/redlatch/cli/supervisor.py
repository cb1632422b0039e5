"""Keeping a job within its lease: it runs only while there is time left to end it."""

import math
import time
from collections.abc import Sequence
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU

from .. import Lease, LockLost
from .guard import now
from .job import Job
from .reporting import SIGNALLED, complain
from .signals import Signals

# Shares of the lease's window. A healthy lease always has about two thirds of it left.
TERM_AT = 0.3
KILL_AT = 0.1
TICK = 0.025
LONGEST_TICK = 0.25
# Seconds. After a forced release a rival may already be running.
KILL_AFTER_LOSS = 1.0
# What the command leaves in its group may be only finishing, like the `tee` of `> >(tee log)`.
LEFTOVERS_TERM_AFTER = 1.0
LEFTOVERS_KILL_AFTER = 3.0
# A killed process runs no more code, but can be slow to disappear.
LONGEST_DEATH = 1.0
SETTLE = 0.05


class Supervisor:
    def __init__(self, job: Job, signals: Signals, window: float, max_hold: float | None) -> None:
        self._job = job
        self._signals = signals
        self._window = window
        self._tick = min(window * TICK, LONGEST_TICK)
        self._max_hold = max_hold or math.inf
        self._kill_at = 0.0
        self._stop_forwarded = False
        self._loss: str | None = None

    def start(self, lease: Lease, command: Sequence[str]) -> None:
        self._lease = lease
        self._ends = now() + self._max_hold
        self._await_renewal()
        self._job.start(command, {"REDLATCH_NAME": lease.name, "REDLATCH_TOKEN": str(lease.token)}, self._kill_at)

    def wait(self) -> int:
        """The exit status, once the whole group is gone. Raises LockLost if the job had to be ended."""
        job = self._job
        try:
            self._watch()
        finally:
            job.close()
        if self._loss is not None or job.status is None:
            self._lease.check()  # if the lease is gone, it knows best why
            raise LockLost(f"the job was ended: the lease on {self._lease.name!r} {self._loss}")
        return job.status if job.status >= 0 else SIGNALLED - job.status

    def _watch(self) -> None:
        job, leftovers_until = self._job, math.inf
        while True:
            stop = job.reap()
            if job.status is not None and not job.signal(0):
                if job.status == -SIGKILL and now() >= self._kill_at:
                    self._loss = self._danger()
                return
            if (danger := self._danger()) is not None:
                self._loss = danger
                self._end(math.inf if self._lease.valid else now() + KILL_AFTER_LOSS)
                return
            if job.status is not None:
                leftovers_until = min(leftovers_until, now() + LEFTOVERS_TERM_AFTER)
                if now() >= leftovers_until:
                    self._end(now() + LEFTOVERS_KILL_AFTER)
                    complain("ended the processes that the command left running")
                    return
            elif stop is not None:
                self._on_stop(stop)
            self._forward_signals(self._tick)

    def _danger(self) -> str | None:
        """Why the job must end. If it need not, the guard's deadline is moved on."""
        moment, remaining = now(), self._lease.remaining
        if moment >= self._kill_at:
            return "ran out while redlatch was stopped"
        if remaining <= self._window * TERM_AT:
            at_end = self._ends - moment <= self._window * (TERM_AT + KILL_AT)
            return "reached --max-hold" if at_end else "could not be renewed in time"
        self._kill_at = moment + remaining - self._window * KILL_AT
        self._job.order(SIGKILL, self._kill_at)
        return None

    def _await_renewal(self) -> None:
        """Return once the lease has time enough to run the job, or raise LockLost."""
        while True:
            moment, remaining = now(), self._lease.remaining
            if remaining > self._window * TERM_AT:
                self._kill_at = moment + remaining - self._window * KILL_AT
                return
            self._lease.check()
            time.sleep(self._tick)

    def _end(self, latest: float) -> None:
        job, kill_at = self._job, min(self._kill_at, latest)
        if now() < kill_at:
            job.signal(SIGTERM)
            job.signal(SIGCONT)
            self._await_death(kill_at)
        if job.signal(SIGKILL):
            self._await_death(now() + LONGEST_DEATH)

    def _await_death(self, deadline: float) -> None:
        while True:
            self._job.reap()
            if not self._job.signal(0) or now() >= deadline:
                return
            self._forward_signals(min(self._tick, deadline - now()))

    def _forward_signals(self, timeout: float) -> None:
        for number in self._signals.wait(timeout):
            self._stop_forwarded |= number == SIGTSTP
            if number == SIGCONT:
                self._job.lend_terminal()
            self._job.signal(number)

    def _on_stop(self, number: int) -> None:
        job = self._job
        wants_terminal = number in (SIGTTIN, SIGTTOU) and job.terminal.present
        if wants_terminal and job.lend_terminal(asked=True):
            job.signal(SIGCONT)
        elif job.reclaim_terminal() or wants_terminal:
            self._suspend(whole_group=True)
        elif self._stop_forwarded:
            self._suspend(whole_group=False)

    def _suspend(self, whole_group: bool) -> None:
        """Give the shell its prompt. Nothing is renewed meanwhile, so the job is kept frozen until Redis confirms."""
        job, self._stop_forwarded = self._job, False
        job.signal(SIGSTOP)
        job.order(SIGSTOP, self._kill_at)
        self._signals.suspend(whole_group)
        self._await_renewal()
        job.order(SIGKILL, self._kill_at)
        # The guard may have a last STOP under way. And where our stop is declined, this keeps us from spinning.
        time.sleep(SETTLE)
        job.lend_terminal()
        job.signal(SIGCONT)
