"""Sockets shared by blocking threads, with no thread of their own.

Whichever thread is waiting leads: it writes for everyone, polls, and hands out what it reads. The
others sleep until they are answered or it is their turn to lead. A lone caller never switches threads.
"""

import socket
import threading
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from .clock import now
from .eagerness import Eagerness
from .polling import Poll, Ready, bell_pair, drain, new_poll, ring
from .reactor import Stream, reraise_if_from_handler
from .signal import Signal

# Bounds the harm of a wake-up that an exception from a signal handler swallowed.
LONGEST_SLEEP = 1.0
# With no descriptors left for a bell, nothing can interrupt a poll, so it is kept this short.
POLL_WITHOUT_BELL_MS = 5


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
        # The leader has bytes in hand, which an exception would drop.
        self._carrying = False
        self._poll: Poll | None = None
        self._bell: tuple[socket.socket, socket.socket] | None = None

    def add(self, stream: Stream) -> None:
        self.streams[stream.sock.fileno()] = stream
        self._poll = None
        self.ring()

    def remove(self, stream: Stream) -> None:
        self.streams.pop(stream.sock.fileno(), None)
        self._poll = None
        # The leader may be in a system call on this descriptor, which must not be reused under it.
        self._retired.append(stream)
        if self._leader is None:
            self._tidy()
        self.ring()

    def ring(self) -> None:
        """Interrupt the leader's poll."""
        if self._polling and (bell := self._bell):
            self._polling = False
            ring(bell[1])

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
        """Lead for one round of writing, polling and reading, or else sleep until woken."""
        try:
            with self._mutex:
                if signal.done:
                    return
                self._woken.discard(signal)
                if self._leader is None and not self._woken:
                    self._leader_thread = threading.get_ident()
                    self._leader = signal
                if leading := self._leader is signal:
                    writing, poll = self._stage(signal)
                else:
                    gate = self._follow(signal)
            if not leading:
                self._sleep(gate, timeout)
            elif writing:
                self._read(self._write_and_poll(writing, poll, timeout))
            else:
                self._carrying = False
                self._read(poll(timeout * 1000))
        except BaseException:
            if self._carrying and self._leader is signal:
                self._reset()
            raise

    def _stage(self, signal: Signal) -> tuple[list[Stream], Poll]:
        """Take what everyone has queued. From here on, anything new rings the bell."""
        self._carrying = True
        writing, self.dirty = self.dirty, []
        for stream in writing:
            stream.stage()
        if self._retired:
            self._tidy()
        poll = self._poll or self._new_poll()
        signal.waker = self.ring
        self._polling = True
        return writing, poll

    def _write_and_poll(self, writing: list[Stream], poll: Poll, timeout: float) -> Ready:
        for stream in writing:
            stream.write()
            if stream.unsent:
                poll = self._poll_for_room(stream)
        self._carrying = False
        ready = None
        if timeout and self._eagerness.asked() and not self._followers:
            while not (ready := poll(0)) and self._eagerness.poll_again():
                pass
        ready = ready or poll(timeout * 1000)
        self._eagerness.answered()
        return ready

    def _read(self, ready: Ready) -> None:
        self._polling = False
        self._carrying = True
        for descriptor, _ in ready:
            if stream := self.streams.get(descriptor):
                if (data := stream.read()) is not None:
                    with self._mutex:
                        stream.received(data)
            elif self._bell and descriptor == self._bell[0].fileno():
                drain(self._bell[0])
        self._carrying = False

    def _sleep(self, gate: threading.Lock, timeout: float) -> None:
        if self.dirty:
            self.ring()
        if not gate.acquire(timeout=timeout):
            self._woken.clear()

    def _follow(self, signal: Signal) -> threading.Lock:
        gate = self._followers[signal] = threading.Lock()
        gate.acquire()
        signal.waker = partial(self._wake, signal)
        return gate

    def _wake(self, signal: Signal) -> None:
        if gate := self._followers.pop(signal, None):
            self._woken.add(signal)
            gate.release()

    def _poll_for_room(self, stream: Stream) -> Poll:
        """The socket took only part of what was staged. The next round writes more."""
        with self._mutex:
            if stream.sock.fileno() in self.streams:
                self.dirty.append(stream)
            return self._new_poll()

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
            self._carrying = False
            for stream in list(self.streams.values()):
                stream.close("interrupted")

    def _new_poll(self) -> Poll:
        writers = [descriptor for descriptor, stream in self.streams.items() if stream.unsent and stream in self.dirty]
        try:
            self._bell = self._bell or bell_pair()
        except OSError as error:
            reraise_if_from_handler(error)
            poll = new_poll(list(self.streams), writers)
            return lambda milliseconds: poll(min(milliseconds, POLL_WITHOUT_BELL_MS))
        poll = new_poll([self._bell[0].fileno(), *self.streams], writers)
        self._poll = None if writers else poll
        return poll

    def _tidy(self) -> None:
        while self._retired:
            self._retired.pop().dispose()
        if not self.streams and self._leader is None:
            self._close_bell()

    def _close_bell(self) -> None:
        bell, self._bell, self._poll = self._bell, None, None
        for end in bell or ():
            end.close()
