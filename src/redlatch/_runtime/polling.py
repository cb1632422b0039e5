"""Waiting for sockets on any platform, and interrupting that wait from another thread.

The `selectors` module would do, but it swallows an InterruptedError that a signal handler raises.
"""

import select
import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from .reactor import reraise_if_from_handler

# Descriptors, each with a number that means nothing to us.
Ready = list[tuple[int, int]]
# Waits for at most this many milliseconds.
Poll = Callable[[float], Ready]


def new_poll(readers: Collection[int], writers: Collection[int] = ()) -> Poll:
    # Looked up each time, because gevent replaces `poll` and eventlet removes it. Windows has none.
    if not hasattr(select, "poll"):
        return partial(_select, readers, writers)
    poller = select.poll()
    for descriptor in {*readers, *writers}:
        poller.register(descriptor, select.POLLIN * (descriptor in readers) | select.POLLOUT * (descriptor in writers))
    return poller.poll


def _select(readers: Collection[int], writers: Collection[int], milliseconds: float) -> Ready:
    if not readers and not writers:  # an error on Windows
        time.sleep(milliseconds / 1000)
        return []
    readable, writable, _ = select.select(readers, writers, [], milliseconds / 1000)
    return [(descriptor, 0) for descriptor in {*readable, *writable}]


def bell_pair() -> tuple[socket.socket, socket.socket]:
    """One end to poll, and one to `ring`."""
    ends = socket.socketpair()
    for end in ends:
        end.setblocking(False)
    return ends


def ring(end: socket.socket) -> None:
    try:
        end.send(b"!")
    except OSError as error:
        reraise_if_from_handler(error)


def drain(end: socket.socket) -> bool:
    """Take the rings so far. False once the other end is closed."""
    with suppress(BlockingIOError):
        return bool(end.recv(4096))
    return True
