"""One pipelined connection, shared by all of a client's callers. Once closed it is never reopened."""

import socket
import ssl
from collections import deque
from typing import Protocol

import hiredis

from ...._runtime.clock import now
from ...._runtime.reactor import Reactor, reraise_if_from_handler
from .call import BROKEN, MIGRATING, SILENT, Call, Failure
from .endpoint import Endpoint

CHUNK = 65536
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
PUSHES = (b"message", b"smessage", b"sunsubscribe")
ReplyError = hiredis.ReplyError


class LinkOwner(Protocol):
    def on_failure(self, link: "Link", call: Call, failure: Failure) -> None: ...
    def on_push(self, link: "Link", push: list[bytes]) -> None: ...
    def on_close(self, link: "Link") -> None: ...


class Link:
    sock: socket.socket

    def __init__(self, reactor: Reactor, endpoint: Endpoint, owner: LinkOwner, pushed: bool) -> None:
        self.endpoint = endpoint
        self.pushed = pushed
        self.closed = False
        self.unsent = b""
        self.expecting: deque[Call] = deque()
        self._reactor = reactor
        self._owner = owner
        self._queued: list[Call] = []
        self._connected = False
        self._reader = hiredis.Reader()
        self._heard = True
        self._quiet_since = now()
        self._checked = now()

    def open(self, timeout: float) -> None:
        self._reactor.offload(lambda: self.endpoint.connect(timeout, self._reactor.resolve), self._opened)

    def _opened(self, result: socket.socket | Failure) -> None:
        if isinstance(result, Failure):
            self.abort(result)
        elif self.closed:
            result.close()
        else:
            self.sock, self._connected = result, True
            self._heard = True
            self._reactor.watch(self)
            self._reactor.flush(self)

    def send(self, call: Call) -> None:
        call.link = self
        self._queued.append(call)
        if len(self._queued) == 1 and self._connected:
            self._reactor.flush(self)

    def hurry(self) -> None:
        """Enough is queued to keep Redis busy while more is made ready."""
        if self._connected:
            self._reactor.flush(self, at_once=True)

    @property
    def busy(self) -> bool:
        return bool(self.expecting or self._queued)

    def stage(self) -> None:
        calls, self._queued = self._queued, []
        self.expecting += calls
        self.unsent += calls[0].packed() if len(calls) == 1 else b"".join([call.packed() for call in calls])

    def write(self) -> None:
        if not self.unsent:
            return
        try:
            sent = self.sock.send(self.unsent)
        except WOULD_BLOCK:
            return
        except OSError as error:
            reraise_if_from_handler(error)
            sent = len(self.unsent)  # the next read reports the break
        self.unsent = self.unsent[sent:]

    def read(self) -> bytes | None:
        """What has arrived: None for nothing yet, empty for the end."""
        try:
            return self.sock.recv(CHUNK)
        except WOULD_BLOCK:
            return None
        except OSError as error:
            reraise_if_from_handler(error)
            return b""

    def received(self, data: bytes) -> None:
        if not data:
            self.close("the connection was closed")
        self._heard = True
        reader, expecting = self._reader, self.expecting
        reader.feed(data)
        while not self.closed:
            try:
                reply = reader.gets()
            except hiredis.ProtocolError:
                self.close("it does not speak the Redis protocol")
                return
            if reply is False:
                return
            if self.pushed and type(reply) is list and reply[0] in PUSHES:
                self._owner.on_push(self, reply)
            elif not expecting:
                self.close(f"it sent {reply!r} unasked")
            elif type(reply) is ReplyError:
                self._owner.on_failure(self, expecting.popleft(), _refusal(self.endpoint, str(reply)))
            else:
                # Left in place until answered: if a signal handler raises meanwhile, it is sent again.
                expecting[0].answer(reply)
                if expecting:
                    expecting.popleft()

    def check_pulse(self, patience: float) -> None:
        """Close the link if Redis has owed a reply for `patience`, not counting our own pauses."""
        moment = now()
        paused = moment - self._checked > patience / 2
        self._checked = moment
        if self._heard or paused or not self.busy:
            self._heard = False
            self._quiet_since = moment
        elif moment - self._quiet_since > patience:
            message = f"Redis at {self.endpoint.label} did not answer within {patience:g} s"
            self.abort(Failure(message, SILENT))
        if self._queued and self._connected:
            self._reactor.flush(self)

    def close(self, reason: str) -> None:
        self.abort(Failure(f"Redis at {self.endpoint.label} did not answer: {reason}", BROKEN))

    def abort(self, failure: Failure) -> None:
        if not self.closed:
            self.closed = True
            self.unsent = b""
            if self._connected:
                self._reactor.unwatch(self)
            self._owner.on_close(self)
        self.expecting += self._queued
        self._queued = []
        while self.expecting:
            self._owner.on_failure(self, self.expecting.popleft(), failure)

    def dispose(self) -> None:
        """Close the socket. In a forked child this leaves the parent's end open."""
        if self._connected:
            self.sock.close()


def _refusal(endpoint: Endpoint, text: str) -> Failure:
    # Redis 6.2 wraps an error from inside a script in words of its own.
    code = next((word for word in ("READONLY", "OOM", "NOREPLICAS", "MISCONF") if f"-{word} " in text), None)
    if "non local key" in text:  # a script deleted a key in a slot that is being moved, and used it again
        code = MIGRATING
    code = code or text.partition(" ")[0]
    lasting = code in ("ERR", "NOPERM", "NOAUTH", "OOM", "WRONGTYPE", "CROSSSLOT", "REFUSED")
    return Failure(f"Redis at {endpoint.label} refused: {text.removeprefix('REFUSED ')}", code, lasting)
