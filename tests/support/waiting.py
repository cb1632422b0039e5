"""Waiting for a condition instead of sleeping."""

import asyncio
import time

from redlatch._runtime.logs import log


def until(condition, timeout=10.0):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(0.005)
    return result


async def async_until(condition, timeout=10.0):
    """The condition may be a plain or an async function."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.005)


def logged(caplog):
    """The log so far, which a thread of its own writes."""
    log.flush(10)
    return caplog.text
