import time
from collections.abc import Callable
from typing import TypeVar

from redis import RedisError

from ._errors import ServerError

T = TypeVar("T")


def until(condition: Callable[[], T | None], what: str, timeout: float = 30.0) -> T:
    """Poll for a true result. An error from Redis means "not yet"."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        error = None
        try:
            if result := condition():
                return result
        except RedisError as caught:
            error = caught
        if time.monotonic() > deadline:
            raise ServerError(f"gave up after {timeout:g} s waiting for {what}") from error
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
