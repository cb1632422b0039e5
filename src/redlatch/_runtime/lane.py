"""Sockets shared by blocking threads, with no thread of their own.

Whichever thread is waiting leads: it writes for everyone, polls, and hands out what it reads. The
others sleep until they are answered or it is their turn to lead. A lone caller never switches threads.
"""

import select
import socket
import threading
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from .clock import now
from .eagerness import Eagerness
from .reactor import Stream, reraise_if_from_handler
from .signal import Signal

# Bounds the harm of a wake-up that an exception from a signal handler swallowed.
LONGEST_SLEEP = 1.0


class Lane:
    def __init__(self, mutex: AbstractContextManager[Any]) -> None:
        self._mutex = mutex
        self.streams: dict[int, Stream] = {}
        self.dirty: list[Stream] = []
        self._retired: list[Stream] = []
        self._leader: Signal | None = None
        self._leader_thread = 0
        self._followers: dict[Signal, threading.Lock] = {}
        # Answered followers that have yet to run. The last of them leads, and so writes for them all.
        self._woken: set[Signal] = set()
        self._eagerness = Eagerness()
        self._polling = False
        self._poller: select.poll | None = None
        self._bell: tuple[socket.socket, socket.socket] | None = None

    def add(self, stream: Stream) -> None:
        self.streams[stream.sock.fileno()] = stream
        self._poller = None
        self.ring()

    def remove(self, stream: Stream) -> None:
        self.streams.pop(stream.sock.fileno(), None)
        self._poller = None
        # The leader may be in a system call on this descriptor, which must not be reused under it.
        self._retired.append(stream)
        if self._leader is None:
            self._tidy()
        self.ring()

    def ring(self) -> None:
        """Interrupt the leader's poll."""
        if self._polling and (bell := self._bell):
            self._polling = False
            try:
                bell[1].send(b"!")
            except OSError as error:
                reraise_if_from_handler(error)

    @property
    def neglected(self) -> bool:
        """Whether replies are due that no caller is here to read."""
        return self._leader is None and any(stream.expecting for stream in self.streams.values())

    def led_by_caller(self) -> bool:
        return self._leader is not None and self._leader_thread == threading.get_ident()

    def wait(self, signal: Signal, deadline: float) -> None:
        """Block until the signal is set or the deadline passes."""
        try:
            self._take_turns(signal, deadline)
        except BaseException:
            self._leave(signal)
            raise

    def _take_turns(self, signal: Signal, deadline: float) -> None:
        # A frame of its own: Python 3.13 leaves a loop's jump back outside the `try` around it.
        while not signal.done:
            timeout = deadline - now()
            self._step(signal, LONGEST_SLEEP if timeout > LONGEST_SLEEP else max(timeout, 0))
            if timeout <= 0:
                break
        self._leave(signal)

    def attend(self) -> None:
        """Write and read what is ready, without blocking."""
        if self._leader is None:
            self.wait(Signal(), 0)
        elif self.dirty:
            with self._mutex:
                self.ring()

    def _step(self, signal: Signal, timeout: float) -> None:
        intact = True
        try:
            with self._mutex:
                if signal.done:
                    return
                self._woken.discard(signal)
                if self._leader is None and not self._woken:
                    self._leader_thread = threading.get_ident()
                    self._leader = signal
                gate = None if self._leader is signal else self._follow(signal)
                if gate is None:
                    intact = False
                    writing, self.dirty = self.dirty, []
                    for stream in writing:
                        stream.stage()
                    if self._retired:
                        self._tidy()
                    poller = self._poller or self._new_poller()
                    signal.waker = self.ring
                    self._polling = True
            if gate is not None:
                if self.dirty:
                    self.ring()
                if not gate.acquire(timeout=timeout):
                    self._woken.clear()
                return
            for stream in writing:
                stream.write()
                if stream.unsent:
                    self._await_room(stream, poller)
            intact = True
            ready = None
            if writing and timeout and self._eagerness.asked() and not self._followers:
                while not (ready := poller.poll(0)) and self._eagerness.poll_again():
                    pass
            ready = ready or poller.poll(timeout * 1000)
            if writing:
                self._eagerness.answered()
            intact = self._polling = False
            for descriptor, _ in ready:
                if source := self.streams.get(descriptor):
                    if (data := source.read()) is not None:
                        with self._mutex:
                            source.received(data)
                elif self._bell and descriptor == self._bell[0].fileno():
                    with suppress(BlockingIOError):
                        self._bell[0].recv(4096)
        except BaseException:
            if not intact:
                self._reset()
            raise

    def _follow(self, signal: Signal) -> threading.Lock:
        gate = self._followers[signal] = threading.Lock()
        gate.acquire()
        signal.waker = partial(self._wake, signal)
        return gate

    def _wake(self, signal: Signal) -> None:
        if gate := self._followers.pop(signal, None):
            self._woken.add(signal)
            gate.release()

    def _await_room(self, stream: Stream, poller: "select.poll") -> None:
        with self._mutex:
            if stream.sock.fileno() in self.streams:
                poller.modify(stream.sock, select.POLLIN | select.POLLOUT)
                self._poller = None
                self.dirty.append(stream)

    def _leave(self, signal: Signal) -> None:
        with self._mutex:
            signal.waker = None
            if self._leader is signal:
                self._polling = False
                self._leader = None
            self._woken.discard(signal)
            if self._followers:
                self._followers.pop(signal, None)
                if self._leader is None and self._followers and not self._woken:
                    # The latest to come will be the last to be answered, and so leads the longest.
                    self._wake(next(reversed(self._followers)))
            elif self._leader is None and (self._retired or not self.streams):
                self._tidy()

    def _reset(self) -> None:
        """Bytes may have been dropped, so replies no longer line up. The calls are sent again."""
        with self._mutex:
            for stream in list(self.streams.values()):
                stream.close("interrupted")

    def _new_poller(self) -> "select.poll":
        if self._bell is None:
            bell = socket.socketpair()
            for end in bell:
                end.setblocking(False)
            self._bell = bell
        poller = select.poll()
        for descriptor in (self._bell[0].fileno(), *self.streams):
            poller.register(descriptor, select.POLLIN)
        self._poller = poller
        return poller

    def _tidy(self) -> None:
        while self._retired:
            self._retired.pop().dispose()
        if not self.streams and self._leader is None:
            self._close_bell()

    def _close_bell(self) -> None:
        bell, self._bell, self._poller = self._bell, None, None
        for end in bell or ():
            end.close()
