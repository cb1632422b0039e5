"""The reactor of the asyncio face. It uses callbacks and no tasks, so it can move to the next loop."""

import asyncio
import contextvars
import inspect
import threading
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from ..errors import LockError
from . import clock
from .clock import NEVER
from .eagerness import Eagerness
from .logs import log
from .reactor import Reactor, Stream, shielded
from .signal import Steps
from .socket_thread import SocketThread

T = TypeVar("T")

OTHER_LOOPS_PATIENCE = 1.0
STOPPED = "this lease belongs to an event loop that is stopped but not closed"


# Most waits end sooner than this, and so need no timer of their own.
TIMER_DELAY = 0.1

# Stands for a loop that the program dropped.
_COLLECTED = asyncio.BaseEventLoop()
_COLLECTED.close()


class LoopReactor(Reactor):
    """It holds its loop weakly, since a program may drop one without closing it."""

    def __init__(self) -> None:
        super().__init__()
        self.on_loop_collected: Callable[[], object] | None = None  # closes the connections
        self.loop_ref = weakref.ref(asyncio.get_running_loop(), self._loop_collected)
        self._socket_thread: SocketThread | None = None
        self._moving = threading.Lock()
        self._streams: set[Stream] = set()
        self._armed_for = NEVER
        self._untimed: dict[asyncio.Future[None], float] = {}
        self._sets_timers = False
        self._callbacks: set[asyncio.Task[None]] = set()
        self._woken: set[asyncio.Future[None]] = set()
        self._eagerness = Eagerness()
        self._arrivals: deque[Callable[[], object]] = deque()
        self._results: deque[Callable[[], object]] = deque()  # of offloaded work

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self.loop_ref() or _COLLECTED

    @property
    def _sockets(self) -> asyncio.AbstractEventLoop | SocketThread:
        return self._socket_thread or self.loop

    def _loop_collected(self, reference: object) -> None:
        if self._moving.acquire(blocking=False):
            try:
                if reference is self.loop_ref and self.on_loop_collected is not None:
                    self.on_loop_collected()
                    # A connection that was opened too late for the loop is closed as it is handed over.
                    self._take_results()
            finally:
                self._moving.release()

    def move_to(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Carry on in a running loop, if the last one has been closed or dropped."""
        if not self.loop.is_closed():
            return False
        with self._moving:
            if not self.loop.is_closed():
                return False
            self.loop_ref = weakref.ref(loop, self._loop_collected)
        if self._socket_thread is not None:
            self._socket_thread.stop()
        self._socket_thread, self._armed_for = None, NEVER
        self._woken.clear()
        for stream in list(self._streams):
            self.watch(stream)
            self._write(stream)
        self._arm(self._next_timer())
        self._take_arrivals()
        return True

    async def run(self, steps: Steps[T]) -> T:
        """Drive a coroutine to its end in the caller's task. Cancelling closes it where it waits."""
        loop = self.loop_ref() or _COLLECTED
        try:
            while True:
                signal = steps.send(None)
                future = loop.create_future()
                signal.waker = partial(self._wake, future)
                if signal.deadline != NEVER:
                    self._wake_by(future, signal.deadline)
                try:
                    await future
                finally:
                    self._woken.discard(future)
                    if self._untimed:
                        self._untimed.pop(future, None)
        except StopIteration as stop:
            result: T = stop.value
            return result
        except BaseException:
            steps.close()
            raise

    def _wake_by(self, future: asyncio.Future[None], deadline: float) -> None:
        moment = clock.now()
        if deadline < moment + TIMER_DELAY:
            self._set_timer(future, deadline)
            return
        self._untimed[future] = deadline
        if not self._sets_timers:
            self.call_at(moment + TIMER_DELAY, self._set_timers)
            self._sets_timers = True

    def _set_timers(self) -> None:
        untimed, self._untimed, self._sets_timers = self._untimed, {}, False
        for future, deadline in untimed.items():
            if future.get_loop() is self.loop:
                self._set_timer(future, deadline)

    def _set_timer(self, future: asyncio.Future[None], deadline: float) -> None:
        timer = self.loop.call_later(deadline - clock.now(), self._wake, future)
        future.add_done_callback(lambda _: timer.cancel())

    async def run_from_another_loop(self, steps: Steps[T], deferrable: bool) -> T:
        """Have this reactor's loop drive a coroutine. If that loop closes meanwhile, the caller's takes over.

        That loop may be stopped, or blocked on the caller's thread. A `deferrable` call is then left for later.
        """
        if not (deferrable or self.loop.is_running()):
            steps.close()
            raise LockError(STOPPED)
        outcome: Future[T] = Future()
        self.post(partial(self._drive, steps, outcome))
        if not self.loop.is_running() and deferrable:
            return cast(T, None)
        answer, limit = asyncio.wrap_future(outcome), clock.now() + OTHER_LOOPS_PATIENCE
        while not answer.done():
            await asyncio.wait([answer], timeout=0.01)
            self.move_to(asyncio.get_running_loop())
            if clock.now() > limit and not answer.done():
                if deferrable:
                    return cast(T, None)
                if not self.loop.is_running():
                    raise LockError(STOPPED)
        return answer.result()

    def _drive(self, steps: Steps[T], outcome: Future[T]) -> None:
        # With callbacks, since a task would be cancelled as its loop ends.
        try:
            signal = steps.send(None)
        except StopIteration as stop:
            outcome.set_result(stop.value)
        except Exception as error:
            outcome.set_exception(error)
        else:
            signal.waker = partial(self.post, partial(self._drive, steps, outcome))
            if signal.deadline != NEVER:
                self.call_at(signal.deadline, signal.set)

    def _wake(self, future: asyncio.Future[None]) -> None:
        if not future.done():
            self._woken.add(future)
            future.set_result(None)

    def _arm(self, when: float) -> None:
        # An earlier timer is never cancelled, for keeping its handle would keep the loop.
        if when < self._armed_for and not self.loop.is_closed():
            self.loop.call_later(when - clock.now(), self._on_timer, when, context=contextvars.Context())
            self._armed_for = when

    def _on_timer(self, armed_for: float) -> None:
        if armed_for == self._armed_for:
            try:
                self._run_timers()
            finally:
                self._armed_for = NEVER
                self._arm(self._next_timer())

    def _deliver(self, done: Callable[[Any], object], result: object) -> None:
        self._results.append(partial(done, result))
        self.post(self._take_results)

    def _take_results(self) -> None:
        while self._results:
            self._results.popleft()()

    def post(self, callback: Callable[[], object]) -> None:
        self._arrivals.append(callback)
        with suppress(RuntimeError):  # the loop is closed, and the next one takes the arrival
            self.loop.call_soon_threadsafe(self._take_arrivals, context=contextvars.Context())

    def soon(self, callback: Callable[[], object]) -> None:
        self._arrivals.append(callback)
        self.loop.call_soon(self._take_arrivals)

    def _take_arrivals(self) -> None:
        while self._arrivals:
            self._arrivals.popleft()()

    def watch(self, stream: Stream) -> None:
        self._streams.add(stream)
        try:
            self._sockets.add_reader(stream.sock.fileno(), self._read, stream)
        except NotImplementedError:
            self._socket_thread = SocketThread(self.loop)
            self.watch(stream)
        except OSError as error:
            stream.close(str(error))

    def unwatch(self, stream: Stream) -> None:
        self._streams.discard(stream)
        if not self.loop.is_closed():
            self._sockets.remove_reader(stream.sock.fileno())
            self._sockets.remove_writer(stream.sock.fileno())
        elif self._socket_thread is not None:
            self._socket_thread.stop()
        stream.dispose()

    def flush(self, stream: Stream, at_once: bool = False) -> None:
        loop = self.loop_ref() or _COLLECTED
        # A lone request goes at once. While other callers are about to run, it waits for theirs.
        if at_once or not (self._woken or stream.expecting):
            self._write(stream)
            if not at_once and self._eagerness.asked() and not loop.is_closed():
                loop.call_soon(self._keep_awake, stream)
        elif not loop.is_closed():
            loop.call_soon(self._write, stream)

    def _keep_awake(self, stream: Stream) -> None:
        # A loop with a callback ready polls its sockets without sleeping, and other tasks run as ever.
        if stream.expecting and self._eagerness.poll_again():
            self.loop.call_soon(self._keep_awake, stream)

    def _read(self, stream: Stream) -> None:
        if not stream.pushed:
            self._eagerness.answered()
        try:
            if (data := stream.read()) is not None:
                stream.received(data)
        except BaseException:
            stream.close("interrupted")
            raise

    def _write(self, stream: Stream) -> None:
        try:
            stream.stage()
            stream.write()
        except BaseException:
            stream.close("interrupted")
            raise
        if stream.unsent:
            self._sockets.add_writer(stream.sock.fileno(), self._write_more, stream)

    def _write_more(self, stream: Stream) -> None:
        self._sockets.remove_writer(stream.sock.fileno())
        self._write(stream)

    def report(self, callback: Callable[..., object], argument: object) -> None:
        result = shielded(callback, argument)
        if inspect.isawaitable(result):
            task = self.loop.create_task(_finish(callback, result))
            self._callbacks.add(task)
            task.add_done_callback(self._callbacks.discard)

    def notify(self, callback: Callable[..., object], argument: object) -> None:
        self.post(partial(self.report, callback, argument))

    def resolve(self, coroutine: Coroutine[Any, Any, Any], timeout: float) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(timeout)


async def _finish(callback: object, result: Awaitable[object]) -> None:
    try:
        await result
    except Exception:
        log.exception("%r raised", callback)
