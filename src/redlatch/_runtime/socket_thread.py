"""`add_reader` and `add_writer` for an event loop that has neither, as Windows' Proactor loop has not.

A thread only waits for the sockets. Reading and writing stay on the loop, so TLS sockets work too.
"""

import asyncio
import socket
import weakref
from collections.abc import Callable
from contextlib import suppress

from .polling import Poll, Ready, bell_pair, drain, new_poll, ring
from .reactor import Stream
from .spawning import spawn

LONGEST_POLL_MS = 60_000
Watch = tuple[Callable[[Stream], None], Stream]


class SocketThread:
    """The thread runs while there is a socket to read. A callback may be called when its socket is not ready."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.proxy(loop)
        self._readers: dict[int, Watch] = {}
        self._writers: dict[int, Watch] = {}
        self._bell: socket.socket | None = None
        self._loops_turn = False

    def add_reader(self, descriptor: int, callback: Callable[[Stream], None], stream: Stream, /) -> None:
        if self._bell is None:
            self._start()
        self._readers[descriptor] = callback, stream
        self._ring()

    def add_writer(self, descriptor: int, callback: Callable[[Stream], None], stream: Stream, /) -> None:
        self._writers[descriptor] = callback, stream
        self._ring()

    def remove_reader(self, descriptor: int, /) -> None:
        self._readers.pop(descriptor, None)
        if self._readers:
            self._ring()
        else:
            self.stop()

    def remove_writer(self, descriptor: int, /) -> None:
        self._writers.pop(descriptor, None)
        self._ring()

    def stop(self) -> None:
        bell, self._bell = self._bell, None
        if bell is not None:
            bell.close()

    def _start(self) -> None:
        heard, rung = bell_pair()
        # Weakly, so that a client which is dropped takes the bell, and with it the thread, along.
        owner = weakref.ref(self)
        if not spawn("redlatch-sockets", lambda: _serve(owner, heard)):
            heard.close()
            rung.close()
            raise OSError("no thread can be started to wait for its socket")
        self._bell = rung

    def _ring(self) -> None:
        if self._bell is not None:
            ring(self._bell)

    def _next_poll(self, bell: int) -> Poll:
        if self._loops_turn:
            return new_poll([bell])
        return new_poll([bell, *self._readers.copy()], self._writers.copy())

    def _hand_to_loop(self, ready: Ready) -> None:
        self._loops_turn = True
        with suppress(RuntimeError, ReferenceError):  # the loop is closed or gone
            self._loop.call_soon_threadsafe(self._call_back, ready)

    def _call_back(self, ready: Ready) -> None:
        try:
            for descriptor, _ in ready:
                for watches in (self._readers, self._writers):
                    if descriptor in watches:
                        callback, stream = watches[descriptor]
                        callback(stream)
        finally:
            self._loops_turn = False
            self._ring()


def _serve(owner: "weakref.ref[SocketThread]", bell: socket.socket) -> None:
    with bell, suppress(ConnectionError):
        while drain(bell) and (sockets := owner()) is not None:
            poll = sockets._next_poll(bell.fileno())
            del sockets
            # It fails if the loop has just closed one of the sockets.
            with suppress(OSError):
                ready = [event for event in poll(LONGEST_POLL_MS) if event[0] != bell.fileno()]
                if ready and (sockets := owner()) is not None:
                    sockets._hand_to_loop(ready)
                    del sockets
