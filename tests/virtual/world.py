"""A simulated clock, and processes and tasks that run on it. The same seed gives the same run."""

import heapq
import inspect
import itertools
import os
import random
import sys
import types
from contextlib import contextmanager
from functools import partial

import pytest

import redlatch
from redlatch._runtime import clock
from redlatch._runtime.clock import NEVER
from redlatch._runtime.logs import log
from redlatch._runtime.reactor import Reactor
from redlatch._runtime.signal import Signal

SOURCE = os.path.dirname(redlatch.__file__)
STEP = 1e-6  # how long a step takes
MOST_STEPS = 200_000
TRACE_LINES = 150


class Cancelled(BaseException):
    """What a task gets where it waits, as under asyncio."""


class Interrupt(BaseException):
    """What a signal handler raises, in the middle of a step."""


class World:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        self.now = 0.0
        self.steps = []  # when each began
        self._agenda = []
        self._order = itertools.count()
        self._trace = []

    def at(self, when, action, process=None):
        """An action of a process waits while that is paused, and dies with it."""
        heapq.heappush(self._agenda, (when, next(self._order), action, process))

    def note(self, who, *what):
        self._trace.append((self.now, who, what))

    def run(self, check):
        """Until nothing is left to do, with `check` after each step."""
        for _ in range(MOST_STEPS):
            if not self._agenda:
                return
            when, _, action, process = heapq.heappop(self._agenda)
            if process is not None and process.paused_until > max(when, self.now):
                if process.alive:
                    # Nothing says which of its threads and timers runs first afterwards.
                    self.at(process.paused_until + self.random.random() / 1000, action, process)
                continue
            self.now = max(when, self.now + STEP)
            self.steps.append(self.now)
            action()
            check()
        raise AssertionError("never stuck: the run does not come to rest")

    @contextmanager
    def installed(self):
        """Take over redlatch's clock and log, and add the seed and the trace to any failure."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(clock, "now", lambda: self.now)
            patch.setitem(vars(log), "warning", self._warn)
            patch.setitem(vars(log), "exception", _reraise)
            try:
                yield
            except Exception as error:
                lines = [f"{when:9.4f}  {who:<6} {' '.join(map(str, what))}" for when, who, what in self._trace]
                error.add_note("\n".join([f"Seed {self.seed}, at {self.now:.4f} s, after:", *lines[-TRACE_LINES:]]))
                raise

    def _warn(self, message, *arguments):
        self.note("log", message % arguments)


def _reraise(*_):
    raise sys.exception()


class Process(Reactor):
    """With `threads` it orders callbacks as the blocking face does, and otherwise as asyncio does."""

    def __init__(self, world, threads):
        super().__init__()
        self.world = world
        self.threads = threads
        self.paused_until = 0.0
        self._armed_for = NEVER

    @property
    def alive(self):
        return self.paused_until != NEVER

    def _arm(self, when):
        if when < self._armed_for:
            self._armed_for = when
            self.world.at(when, partial(self._on_timer, when), self)

    def _on_timer(self, armed_for):
        if armed_for == self._armed_for:
            self._run_timers()
            self._armed_for = NEVER
            self._arm(self._next_timer())

    def post(self, callback):
        self.world.at(self.world.now, callback, self)

    def soon(self, callback):
        if self.threads:
            callback()
        else:
            self.post(callback)

    def notify(self, callback, argument):
        self.post(partial(callback, argument))

    report = notify

    def _no_sockets(self, *_):
        raise AssertionError("a simulated process has no sockets or threads")

    _deliver = watch = unwatch = flush = resolve = offload = _no_sockets


class Task:
    """A thread or an asyncio task. Once woken, it runs within `lag` seconds."""

    def __init__(self, process, lag=0.0):
        self.process = process
        self.world = process.world
        self.finished = Signal()
        self.ended = 0.0
        self.interrupt_after = None  # this many more points in redlatch at which a signal handler could run
        self._lag = lag
        self._waits = 0
        self._awaited = Signal()
        self._cancelled = False

    def start(self, when, coroutine):
        self._coroutine = coroutine
        self.world.at(when, partial(self._resume, 0), self.process)

    def cancel(self):
        if self._waits:
            self._cancelled = True
            self._wake(self._waits)

    def look_again(self):
        """A real thread also looks at its signal now and then, in case an interrupt swallowed its wake-up."""
        if self._awaited.done:
            self._wake(self._waits)

    def discard(self):
        self._coroutine.close()

    def _wake(self, wait):
        self.world.at(
            self.world.now + self._lag * self.world.random.random(), partial(self._resume, wait), self.process
        )

    def _resume(self, wait):
        if wait != self._waits or self.finished.done:
            return
        self._waits += 1
        cancelled, self._cancelled = self._cancelled, False
        try:
            signal = self._coroutine.throw(Cancelled()) if cancelled else self._coroutine.send(None)
        except (StopIteration, Cancelled, Interrupt):
            self.ended = self.world.now
            self.finished.set()
            return
        self._awaited, signal.waker = signal, partial(self._wake, self._waits)
        if signal.deadline != NEVER:
            self.world.at(signal.deadline, partial(self._resume, self._waits), self.process)

    def sleep(self, seconds):
        return Signal(self.world.now + seconds)

    @types.coroutine
    def drive(self, steps):
        """Await a coroutine of the core. Like the real reactors, close it where it waits if the caller gives up."""
        try:
            while True:
                if self.interrupt_after is not None:
                    sys.setprofile(self._count_down)
                try:
                    signal = steps.send(None)
                finally:
                    if self.interrupt_after is not None:
                        sys.setprofile(None)
                yield signal
        except StopIteration as stop:
            return stop.value
        finally:
            steps.close()

    def _count_down(self, frame, event, _):
        """Python runs signal handlers as a function starts, and after a call of a built-in."""
        code = frame.f_code
        starts = event == "call" and not code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE)
        if (starts or event == "c_return") and code.co_filename.startswith(SOURCE):
            self.interrupt_after -= 1
            if self.interrupt_after < 0:
                self.interrupt_after = None
                raise Interrupt(f"in {code.co_qualname}, {os.path.basename(code.co_filename)}:{frame.f_lineno}")
