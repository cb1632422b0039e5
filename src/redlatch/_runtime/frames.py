"""What frames tell of a block in an async generator, which may be suspended while its task goes on."""

import asyncio
import gc
from inspect import CO_ASYNC_GENERATOR
from opcode import opmap
from types import FrameType
from typing import Any

# These enter a block on behalf of their caller.
ENTERING = ("__aenter__", "enter_async_context")
# What an await of an async generator goes through. They have no attribute for what they wrap.
WRAPPERS = ("async_generator_asend", "async_generator_athrow", "anext_awaitable", "coroutine_wrapper")
RESUME, AFTER_AWAIT = opmap.get("RESUME"), 3


def enclosing_stream(frame: FrameType | None) -> FrameType | None:
    """Given the caller of `__aenter__`, the async generator whose body the block is part of, if there is one.

    A generator that is itself a context manager does not count: its block goes on in whatever entered it.
    """
    while frame is not None:
        code = frame.f_code
        if code.co_flags & CO_ASYNC_GENERATOR:
            if frame.f_back is None or frame.f_back.f_code.co_name != "__aenter__":
                return frame
        elif code.co_name not in ENTERING:
            break
        frame = frame.f_back
    return None


def task_inside(stream: FrameType, likeliest: asyncio.Task[Any]) -> asyncio.Task[Any] | None:
    """The task that is awaiting something in the generator's body. None while the generator rests at a `yield`."""
    code, at = stream.f_code.co_code, stream.f_lasti
    if code[at] != RESUME:
        at += 2
    # This only spares the search below.
    if at < len(code) and code[at] == RESUME and code[at + 1] & AFTER_AWAIT != AFTER_AWAIT:
        return None
    if _awaits_in(likeliest, stream):
        return likeliest
    return next((task for task in asyncio.all_tasks() if _awaits_in(task, stream)), None)


def _awaits_in(task: asyncio.Task[Any], stream: FrameType) -> bool:
    link: Any = None if task.done() else task.get_coro()
    while link is not None and getattr(link, "ag_frame", None) is not stream:
        if type(link).__name__ in WRAPPERS:
            link = gc.get_referents(link)[0]
        else:
            link = (
                getattr(link, "cr_await", None)
                or getattr(link, "ag_await", None)
                or getattr(link, "gi_yieldfrom", None)
            )
    return link is not None
