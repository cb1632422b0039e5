"""Tying each `with` statement to its own hold, whichever thread or task leaves the block.

A `with` statement looks up the exit method before it calls the enter method, and keeps what it got until
the block ends. So that lookup makes the hold, and the enter method that follows at once fills it.
Any other lookup, such as a debugger's or an ExitStack's, gets an ordinary method.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from functools import partial
from opcode import opmap
from typing import Any

from .._core.hold import Hold

# How the versions of Python start a `with` statement.
WITH = {opmap[name] for name in ("SETUP_WITH", "BEFORE_WITH", "BEFORE_ASYNC_WITH", "LOAD_SPECIAL") if name in opmap}


class _Entering(threading.local):
    hold: Hold | None = None


entering = _Entering()


class ExitMethod:
    """Calls `leave(lock, hold, *exc_info)`. The hold is None if no `with` statement made the call."""

    def __init__(self, leave: Callable[..., Any]) -> None:
        self._leave = leave

    def __get__(self, lock: Any, owner: type | None = None) -> Callable[..., Any]:
        if lock is None:
            return lambda lock, *exc_info: self._leave(lock, None, *exc_info)
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] not in WITH:
            return partial(self._leave, lock, None)
        hold = entering.hold = Hold(lock._names, lock._spec)
        # A partial has no frame, so no traceback can keep it alive after the block.
        leave = partial(self._leave, lock, hold)
        hold.exit = weakref.ref(leave)
        return leave


def always() -> object:
    """Stands for the exit method where an ExitStack or the like entered the block."""
    return always
