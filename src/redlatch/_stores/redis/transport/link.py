"""One pipelined connection, shared by all of a client's callers. Once closed it is never reopened."""

import re
import socket
import ssl
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import hiredis

from ...._runtime.clock import NEVER, now
from ...._runtime.reactor import Reactor, reraise_if_from_handler
from .call import BROKEN, HUNG_UP, LARGE, MIGRATING, PUSHES, SILENT, Call, Failure, Link
from .connecting import LONGEST_CALLBACKS, connect
from .endpoint import Endpoint

__all__ = ["Link", "SocketLink"]

CHUNK = 65536
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
PUSH_WORDS = (b"message", b"smessage", b"sunsubscribe")
ReplyError = hiredis.ReplyError
# Buffers on the way hide the end of a large request's progress. It gets this long, at this many bytes a second.
SLOWEST_UPLOAD = 32_768
LONGEST_HIDDEN_UPLOAD = 120.0
# twemproxy's words for a server that it cannot reach.
UPSTREAM_DOWN = re.compile(r"ERR (Connection (refused|reset|timed out)|Broken pipe|Host is down|No route to host)")


class LinkOwner(Protocol):
    on_push: Callable[[Link, list[bytes]], None]

    def on_new_link(self, link: "SocketLink") -> None: ...
    def on_failure(self, link: Link, call: Call, failure: Failure) -> None: ...
    def on_close(self, link: "SocketLink") -> None: ...


class SocketLink(Link):
    sock: socket.socket

    def __init__(self, reactor: Reactor, endpoint: Endpoint, owner: LinkOwner, kind: int) -> None:
        self.endpoint = endpoint
        self.kind = kind
        self.pushed = kind == PUSHES
        self.closed = False
        self.unsent = b""
        self.expecting: deque[Call] = deque()
        self.spare: SocketLink | None = None  # opened while this one is silent, to take its place
        self._written = 0  # how much of `unsent` has gone already
        self._reactor = reactor
        self._owner = owner
        self._queued: list[Call] = []
        self._started = self._connected = False
        self._connected_at = NEVER
        self._answered = False
        self._end = "the connection was closed"
        self._reader = hiredis.Reader()
        self._heard = True
        self._quiet_since = self._checked = now()
        owner.on_new_link(self)

    def open(self, patience: float) -> None:
        def wait_for(coroutine: Coroutine[Any, Any, Any]) -> object:
            return self._reactor.resolve(coroutine, LONGEST_CALLBACKS)

        self._reactor.offload(lambda: connect(self.endpoint, patience, wait_for), self._opened)
        self._started = True

    def _opened(self, result: socket.socket | Failure) -> None:
        if isinstance(result, Failure):
            self.abort(result)
        elif self.closed:
            result.close()
        else:
            self.sock, self._connected = result, True
            self._connected_at = now()
            self._heard = True
            self._reactor.watch(self)
            self._reactor.flush(self)

    def send(self, call: Call) -> None:
        call.link = self
        self._queued.append(call)
        if len(self._queued) == 1 and self._connected:
            self._reactor.flush(self)

    def hurry(self) -> None:
        if self._connected:
            self._reactor.flush(self, at_once=True)

    @property
    def busy(self) -> bool:
        return bool(self.expecting or self._queued)

    def stage(self) -> None:
        calls, self._queued = self._queued, []
        self.expecting += calls
        if self._written and calls:
            self.unsent, self._written = self.unsent[self._written :], 0
        self.unsent += calls[0].packed() if len(calls) == 1 else b"".join([call.packed() for call in calls])

    def write(self) -> None:
        unsent, written = self.unsent, self._written
        if not unsent:
            return
        try:
            sent = self.sock.send(memoryview(unsent)[written:] if written else unsent)
        except WOULD_BLOCK:
            return
        except OSError as error:
            reraise_if_from_handler(error)
            sent = len(unsent)  # the next read reports the break
        if written + sent >= len(unsent):
            self.unsent, self._written = b"", 0
        else:
            self._written = written + sent
            self._heard = True  # the buffers are small, so the other end is taking what we send

    def read(self) -> bytes | None:
        """What has arrived: None for nothing yet, empty for the end."""
        try:
            return self.sock.recv(CHUNK)
        except WOULD_BLOCK:
            return None
        except OSError as error:
            reraise_if_from_handler(error)
            self._end = str(error)
            return b""

    def received(self, data: bytes) -> None:
        if not data:
            self.close(self._end, BROKEN if self._answered else HUNG_UP)
        self._heard = self._answered = True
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
            if self.pushed and type(reply) is list and reply[0] in PUSH_WORDS:
                self._owner.on_push(self, reply)
            elif not expecting:
                self.close(f"it sent {reply!r} unasked")
            elif type(reply) is ReplyError:
                self._refuse(expecting[0], _refusal(self.endpoint, str(reply)))
            else:
                # Left in place until answered: if a signal handler raises meanwhile, it is sent again.
                expecting[0].answer(reply)
                if expecting:
                    expecting.popleft()

    def _refuse(self, call: Call, failure: Failure) -> None:
        # It cannot be left in place, since a refusal may close this link, and so fail what is there.
        try:
            del self.expecting[0]
            self._owner.on_failure(self, call, failure)
        except BaseException:
            if call not in self.expecting:
                self.expecting.appendleft(call)
            raise

    def check_silence(self, patience: float) -> None:
        """Act on how long Redis has owed a reply, not counting our own pauses."""
        if not self._started:  # a signal handler's exception came between
            self.close("interrupted")
        if self.closed:
            return
        moment = now()
        paused = moment - self._checked > patience / 2
        self._checked = moment
        if self._heard or paused or not self.busy:
            self._heard = False
            self._quiet_since = moment
            self._drop_spare()
        else:
            self._on_silence(moment - self._quiet_since, patience)
        if self._queued and self._connected:
            self._reactor.flush(self)

    def _on_silence(self, silence: float, patience: float) -> None:
        """A connection can die without a reset. If a new one is answered while this one is not, that is the case."""
        spare, limit = self.spare, self._longest_silence(patience)
        # Not at once, for a server that was only stalled answers on both, and this one may have yet to be read.
        if spare and not spare.closed and (spare._connected_at < self._checked - patience / 20 or silence > limit):
            self._give_way_to(spare)
        elif silence > limit:
            what = "answer" if self._connected else "connect, with its name lookup and login,"
            self.abort(Failure(f"Redis at {self.endpoint.label} did not {what} within {limit:.3g} s", SILENT))
        elif spare is None and silence > patience / 4 and self._owes_a_quick_reply():
            self.spare = SocketLink(self._reactor, self.endpoint, self._owner, self.kind)
            self.spare.open(patience)

    def _longest_silence(self, patience: float) -> float:
        if not self._connected:
            return LONGEST_CALLBACKS + (self.endpoint.connect_timeout or 0)
        size = len(self.expecting[0].payload) if self.expecting else 0
        return patience + (min(size / SLOWEST_UPLOAD, LONGEST_HIDDEN_UPLOAD) if size > LARGE else 0)

    def _owes_a_quick_reply(self) -> bool:
        if not self.expecting or self._reader.has_data():
            return False
        call = self.expecting[0]
        return len(call.payload) <= LARGE and not call.repeated and (not call.pinned or call.for_node)

    def _give_way_to(self, spare: "SocketLink") -> None:
        for call in [call for call in self.expecting if call.for_node and not call.repeated]:
            call.repeated = True
            spare.send(call)
            self.expecting.remove(call)
        self._shut(Failure(f"Redis at {self.endpoint.label} did not answer: the connection was dead", BROKEN))

    def _drop_spare(self) -> None:
        spare, self.spare = self.spare, None
        if spare is not None:
            spare.close("it was not needed")

    def close(self, reason: str, code: str = BROKEN) -> None:
        self.abort(Failure(f"Redis at {self.endpoint.label} did not answer: {reason}", code))

    def abort(self, failure: Failure) -> None:
        if not self.closed:
            self._drop_spare()
        self._shut(failure)

    def _shut(self, failure: Failure) -> None:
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
    elif text.startswith("unsupported command"):  # Envoy
        code = "ERR"
    elif UPSTREAM_DOWN.match(text):
        code = SILENT
    code = code or text.partition(" ")[0]
    lasting = code in ("ERR", "NOPERM", "NOAUTH", "OOM", "WRONGTYPE", "CROSSSLOT", "REFUSED")
    return Failure(f"Redis at {endpoint.label} refused: {text.removeprefix('REFUSED ')}", code, lasting)
