"""Cancelling an `async with` body on a loss, without swallowing anyone else's cancellation."""

import asyncio
from typing import Any


class Cancellation:
    __slots__ = ("_earlier", "_task", "requested")

    def __init__(self, task: Any) -> None:
        self._task: asyncio.Task[Any] = task
        self._earlier = task.cancelling()
        self.requested = False

    def __call__(self) -> None:
        # The task itself may find the loss, in `check` for one, and is then told by an exception.
        if self._task is not asyncio.current_task():
            self.requested = self._task.cancel()

    def withdraw(self, error_type: type[BaseException] | None) -> bool:
        """Whether the body ended by our cancellation and no other."""
        return self._task.uncancel() <= self._earlier and error_type is asyncio.CancelledError
