"""redlatch's log. Handlers are users' code and may be slow, so a thread of its own calls them, in order."""

import contextvars
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from .spawning import spawn

# Beyond this the oldest lines are dropped: a handler may hang for good.
LONGEST_BACKLOG = 100_000

_logger = logging.getLogger("redlatch")


class Log:
    """Safe to call under a client's mutex, on an event loop, and from a signal handler."""

    def __init__(self) -> None:
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lines: deque[Callable[[], None]] = deque(maxlen=LONGEST_BACKLOG)
        self._writing = threading.Lock()

    def info(self, message: str, *arguments: object) -> None:
        self._add(partial(_logger.info, message, *arguments))

    def warning(self, message: str, *arguments: object) -> None:
        self._add(partial(_logger.warning, message, *arguments))

    def exception(self, message: str, *arguments: object) -> None:
        self._add(partial(_logger.error, message, *arguments, exc_info=sys.exception()))

    def flush(self, patience: float) -> None:
        """Wait until the handlers have had every line."""
        deadline = time.monotonic() + patience
        while self._writing.locked() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _add(self, line: Callable[[], None]) -> None:
        # In the caller's context, where filters look for request and trace ids.
        self._lines.append(partial(contextvars.copy_context().run, line))
        if self._writing.acquire(blocking=False) and not spawn("redlatch-log", self._write):
            self._write()

    def _write(self) -> None:
        while True:
            try:
                if self._lines:
                    self._lines.popleft()()
            except Exception:  # a filter's or a handler's own
                sys.excepthook(*sys.exc_info())
            if not self._lines:
                self._writing.release()
                if not (self._lines and self._writing.acquire(blocking=False)):
                    return


log = Log()
