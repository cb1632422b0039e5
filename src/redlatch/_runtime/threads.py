"""The reactor of the blocking face: one mutex, two lanes of sockets, and one thread for timers."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, cast

from ..errors import LockError
from . import clock
from .clock import NEVER
from .lane import Lane
from .reactor import Reactor, Stream, shielded
from .signal import Steps
from .spawning import spawn

T = TypeVar("T")
Callback = tuple[Callable[..., object], object]

MAX_NOTIFIERS = 8
FIRST_LOOK = 0.001
LAST_LOOK = 0.05


class ThreadReactor(Reactor):
    def __init__(self) -> None:
        super().__init__()
        # Made here and not on import, so that gevent may patch in between.
        self._mutex: Any = threading.RLock()
        # Released to wake the timer thread. An Event can be left locked by a signal handler's exception.
        self._alarm = threading.Lock()
        # Apart, so that a thread which waits long for a push is not in the way of requests.
        self._replies = Lane(self._mutex)
        self._pushes = Lane(self._mutex)
        self._has_thread = False
        self._reports: list[Callback] = []
        self._notices: deque[Callback] = deque()
        self._notifiers = 0
        self._posted: deque[Callable[[], object]] = deque()

    def run(self, steps: Steps[T], deferrable: bool = False) -> T:
        """Drive a coroutine to its end on the caller's thread.

        A call that interrupted this thread's own step or read cannot wait for it. If it is
        `deferrable` it goes on in the background, and gives None.
        """
        if self._mutex._is_owned() or self._replies.led_by_caller():
            if not deferrable:
                steps.close()
                raise LockError(
                    "a signal handler or finalizer interrupted this client, and can only release, close or stop: "
                    "do the rest on a thread, or with a client of its own"
                )
            spawn("redlatch-release", lambda: self._run_quietly(steps))
            return cast(T, None)
        reports: list[Callback] = []
        try:
            while True:
                with self._mutex:
                    self._reports = reports
                    signal = steps.send(None)
                lane, other = (self._pushes, self._replies) if signal.pushed else (self._replies, self._pushes)
                if other.dirty:
                    other.attend()
                if self._has_thread:
                    lane.wait(signal, signal.deadline)
                else:
                    while not signal.done and clock.now() < signal.deadline:
                        lane.wait(signal, min(signal.deadline, clock.now() + LAST_LOOK))
                        self._keep_time()
        except StopIteration as stop:
            result: T = stop.value
            return result
        except BaseException:
            # From Python 3.14, a signal handler can raise between taking a mutex and entering its `with` block.
            while self._mutex._is_owned():
                self._mutex.release()
            with self._mutex:
                steps.close()
            raise
        finally:
            if self._replies.dirty:
                self._replies.attend()
            if not self._has_thread:  # starting it may have been interrupted
                with self._mutex:
                    self._arm(clock.now())
            for callback, argument in reports:
                shielded(callback, argument)

    def _run_quietly(self, steps: Steps[T]) -> None:
        with suppress(LockError):
            self.run(steps)

    def _wake_thread(self) -> None:
        with suppress(RuntimeError):
            self._alarm.release()

    def _keep_time(self) -> None:
        # Reading first means that no reply which came during a pause is taken for silence.
        self._attend()
        with self._mutex:
            while self._posted:
                shielded(self._posted.popleft())
            self._run_timers()
        self._attend()

    def _attend(self) -> None:
        for lane in (self._pushes, self._replies):
            if lane.streams:
                lane.attend()

    def _serve(self) -> None:
        look = FIRST_LOOK
        while True:
            shielded(self._keep_time)
            with self._mutex:
                sleep = self._next_timer() - clock.now()
                if sleep == NEVER:
                    self._has_thread = False
                    return
                # This thread never blocks on a lane, where every caller would have to go through it.
                if self._replies.neglected or self._pushes.neglected:
                    sleep, look = min(sleep, look), min(look * 1.5, LAST_LOOK)
                else:
                    look = FIRST_LOOK
            self._alarm.acquire(timeout=max(sleep, 0))

    def _arm(self, when: float) -> None:
        if self._has_thread:
            self._wake_thread()
        elif self._timers:
            self._has_thread = spawn("redlatch-watchdog", self._serve)

    def _deliver(self, done: Callable[[Any], object], result: object) -> None:
        with self._mutex:
            done(result)
        self._wake_thread()

    def post(self, callback: Callable[[], object]) -> None:
        # There is a timer thread for as long as a client holds or awaits anything.
        self._posted.append(callback)
        self._wake_thread()

    def soon(self, callback: Callable[[], object]) -> None:
        callback()

    def _lane(self, stream: Stream) -> Lane:
        return self._pushes if stream.pushed else self._replies

    def watch(self, stream: Stream) -> None:
        self._lane(stream).add(stream)

    def unwatch(self, stream: Stream) -> None:
        self._lane(stream).remove(stream)

    def flush(self, stream: Stream, at_once: bool = False) -> None:
        (self._pushes if stream.pushed else self._replies).dirty.append(stream)

    def report(self, callback: Callable[..., object], argument: object) -> None:
        self._reports.append((callback, argument))

    def notify(self, callback: Callable[..., object], argument: object) -> None:
        self._notices.append((callback, argument))
        if self._notifiers < MAX_NOTIFIERS and spawn("redlatch-notify", self._give_notices):
            self._notifiers += 1

    def _give_notices(self) -> None:
        while True:
            with self._mutex:
                if not self._notices:
                    self._notifiers -= 1
                    return
                callback, argument = self._notices.popleft()
            shielded(callback, argument)

    def resolve(self, coroutine: Coroutine[Any, Any, Any], timeout: float) -> Any:
        return asyncio.run(asyncio.wait_for(coroutine, timeout))
