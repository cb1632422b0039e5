"""Cancelling an `async with` body on a loss, without swallowing anyone else's cancellation."""

import asyncio
from types import FrameType
from typing import Any

from .frames import task_inside

STREAM_POLL = 0.02


class Cancellation:
    """A body in an async generator, its `stream`, is cancelled only while some task awaits inside that generator.

    At a `yield`, the task is doing the consumer's own work, which the lock does not cover.
    """

    __slots__ = ("_earlier", "_stream", "_task", "requested")

    def __init__(self, task: asyncio.Task[Any], stream: FrameType | None) -> None:
        self._task = task
        self._stream = stream
        self._earlier = task.cancelling()
        self.requested = False

    def __call__(self) -> None:
        if self._stream is not None:
            asyncio.get_running_loop().call_soon(self._watch_stream)
            self._poll_stream()
        # The task itself may find the loss, in `check` for one, and is then told by an exception.
        elif self._task is not asyncio.current_task():
            self.requested = self._task.cancel()

    def _cancel_in_stream(self) -> bool:
        """Whether there is no more to do."""
        if self._stream is not None and (task := task_inside(self._stream, self._task)):
            self._earlier = self._earlier if task is self._task else 0
            self._task, self._stream, self.requested = task, None, task.cancel()
        return self._stream is None

    def _watch_stream(self, _: object = None) -> None:
        """Look after each step of the task that entered the block, since the generator's awaits may be brief."""
        if not (self._cancel_in_stream() or self._task.done()):
            # asyncio has no public way to this. Without it, polling does the job.
            awaited: Any = getattr(self._task, "_fut_waiter", False)
            if awaited is None:
                self._task.get_loop().call_soon(self._watch_stream)
            elif awaited:
                awaited.add_done_callback(self._watch_stream)

    def _poll_stream(self) -> None:
        """Another task may be the consumer by now."""
        if not self._cancel_in_stream():
            asyncio.get_running_loop().call_later(STREAM_POLL, self._poll_stream)

    def withdraw(self, error_type: type[BaseException] | None) -> bool:
        """Call on leaving the block. Whether the body ended by our cancellation and no other."""
        self._stream = None
        return self.requested and self._task.uncancel() <= self._earlier and error_type is asyncio.CancelledError
