"""The reactor of the asyncio face. It uses callbacks and no tasks, so it can move to the next loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

from ..errors import LockError
from .clock import NEVER, now
from .eagerness import Eagerness
from .logs import log
from .reactor import Reactor, Stream, shielded
from .signal import Steps
from .socket_thread import SocketThread

T = TypeVar("T")

OTHER_LOOPS_PATIENCE = 1.0
STOPPED = "this lease belongs to an event loop that is stopped but not closed"


class LoopReactor(Reactor):
    def __init__(self) -> None:
        super().__init__()
        self.loop = asyncio.get_running_loop()
        self._sockets: asyncio.AbstractEventLoop | SocketThread = self.loop
        self._moving = threading.Lock()
        self._streams: set[Stream] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._callbacks: set[asyncio.Task[None]] = set()
        self._woken: set[asyncio.Future[None]] = set()
        self._eagerness = Eagerness()
        self._arrivals: list[Callable[[], object]] = []

    def move_to(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Carry on in a running loop, if the last one has been closed."""
        with self._moving:
            if not self.loop.is_closed():
                return False
            self.loop = loop
        if isinstance(self._sockets, SocketThread):
            self._sockets.stop()
        self._sockets = loop
        self._woken.clear()
        for stream in list(self._streams):
            self.watch(stream)
            self._write(stream)
        self._arm(self._next_timer())
        self._take_arrivals()
        return True

    async def run(self, steps: Steps[T]) -> T:
        """Drive a coroutine to its end in the caller's task. Cancelling closes it where it waits."""
        try:
            while True:
                signal = steps.send(None)
                future = self.loop.create_future()
                signal.waker = wake = partial(self._wake, future)
                timer = None if signal.deadline == NEVER else self.loop.call_later(signal.deadline - now(), wake)
                try:
                    await future
                finally:
                    self._woken.discard(future)
                    if timer is not None:
                        timer.cancel()
        except StopIteration as stop:
            result: T = stop.value
            return result
        except BaseException:
            steps.close()
            raise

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
        answer, limit = asyncio.wrap_future(outcome), now() + OTHER_LOOPS_PATIENCE
        while not answer.done():
            await asyncio.wait([answer], timeout=0.01)
            self.move_to(asyncio.get_running_loop())
            if now() > limit and not answer.done():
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
        if self._timer is not None:
            self._timer.cancel()
        if when != NEVER and not self.loop.is_closed():
            self._timer = self.loop.call_later(when - now(), self._on_timer, context=contextvars.Context())

    def _on_timer(self) -> None:
        self._run_timers()
        self._arm(self._next_timer())

    def _deliver(self, done: Callable[[Any], object], result: object) -> None:
        self.post(partial(done, result))

    def post(self, callback: Callable[[], object]) -> None:
        """Call back soon, from any thread."""
        self._arrivals.append(callback)
        with suppress(RuntimeError):  # the loop is closed, and the next one takes the arrival
            self.loop.call_soon_threadsafe(self._take_arrivals, context=contextvars.Context())

    def _take_arrivals(self) -> None:
        while self._arrivals:
            self._arrivals.pop(0)()

    def watch(self, stream: Stream) -> None:
        self._streams.add(stream)
        try:
            self._sockets.add_reader(stream.sock.fileno(), self._read, stream)
        except NotImplementedError:
            self._sockets = SocketThread(self.loop)
            self.watch(stream)
        except OSError as error:
            stream.close(str(error))

    def unwatch(self, stream: Stream) -> None:
        self._streams.discard(stream)
        if not self.loop.is_closed():
            self._sockets.remove_reader(stream.sock.fileno())
            self._sockets.remove_writer(stream.sock.fileno())
        stream.dispose()

    def flush(self, stream: Stream, at_once: bool = False) -> None:
        # A lone request goes at once. While other callers are about to run, it waits for theirs.
        if at_once or not (self._woken or stream.expecting):
            self._write(stream)
            if not at_once and self._eagerness.asked() and not self.loop.is_closed():
                self.loop.call_soon(self._keep_awake, stream)
        elif not self.loop.is_closed():
            self.loop.call_soon(self._write, stream)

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
        self.loop.call_soon(self.report, callback, argument)

    def resolve(self, coroutine: Coroutine[Any, Any, Any], timeout: float) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(timeout)


async def _finish(callback: object, result: Awaitable[object]) -> None:
    try:
        await result
    except Exception:
        log.exception("%r raised", callback)
