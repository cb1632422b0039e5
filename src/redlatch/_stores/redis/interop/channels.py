"""Redisson's channels: one per name, on which every release is announced to all who wait."""

from collections.abc import Callable
from typing import Any

from ...._runtime.clock import NEVER, now
from ...._runtime.signal import ignore
from ..pushes import RETRY_AFTER, RETRY_AFTER_REFUSAL, PushCommand
from ..store import Request
from ..transport.link import Link
from ..transport.topology import Topology


def companion(start: bytes, key: bytes) -> bytes:
    """What Redisson calls a lock's channel or counter."""
    return b"%b:%b" % (start, key) if b"{" in key else b"%b:{%b}" % (start, key)


def channel_of(key: bytes) -> bytes:
    return companion(b"redisson_lock__channel", key)


class Channel:
    def __init__(self) -> None:
        self.requests: dict[Request, None] = {}  # in order of arrival
        self.link: Link | None = None
        self.subscribe_at = 0.0


class Channels:
    def __init__(self, topology: Topology, ask: Callable[[Request], None]) -> None:
        self._topology = topology
        self._ask = ask
        self._channels: dict[bytes, Channel] = {}
        self._deserted: set[bytes] = set()  # subscribed until the next tick, in case the name is wanted again
        topology.on_push = self._on_push
        topology.on_unsubscribed = self._on_unsubscribed

    def join(self, request: Request) -> Channel:
        channel = self._channels.setdefault(channel_of(request.key), Channel())
        channel.requests[request] = None
        return channel

    def hears(self, request: Request) -> bool:
        """Whether a release would be heard. If not, set about it."""
        channel = self.join(request)

        def subscribed(link: Link | None, reply: Any) -> None:
            channel.link = link
            if link is None:
                channel.subscribe_at = now() + (RETRY_AFTER_REFUSAL if reply.lasting else RETRY_AFTER)
            else:
                channel.subscribe_at = 0.0
                self._wake(channel)

        if channel.link is None and now() >= channel.subscribe_at:
            channel.subscribe_at = NEVER
            self._topology.send(PushCommand(("SUBSCRIBE", channel_of(request.key)), 0, subscribed))
        return channel.link is not None

    def leave(self, request: Request) -> None:
        name = channel_of(request.key)
        channel = self._channels.get(name)
        if channel is None or request not in channel.requests:
            return
        del channel.requests[request]
        if not channel.requests:
            self._deserted.add(name)
        elif not request.token:
            # It may have been woken on behalf of the others.
            self._wake(channel)

    def tidy(self) -> None:
        deserted, self._deserted = self._deserted, set()
        for name in deserted:
            channel = self._channels[name]
            if channel.requests:
                continue
            if channel.subscribe_at == NEVER:
                self._deserted.add(name)
                continue
            del self._channels[name]
            if channel.link is not None:
                channel.link.send(PushCommand(("UNSUBSCRIBE", name), 0, ignore))

    def _wake(self, channel: Channel) -> None:
        """Only one can win, so only the first waiter asks. A holder checks that it was not released by force."""
        requests = list(channel.requests)
        first = next((request for request in requests if not request.token), None)
        if first is not None and first.call is None:
            self._ask(first)
        elif first is not None:
            first.recheck()
        for request in requests:
            if request.token:
                request.recheck()

    def _on_push(self, link: Link, push: list[bytes]) -> None:
        if channel := self._channels.get(push[1]):
            self._wake(channel)

    def _on_unsubscribed(self, link: Link) -> None:
        for channel in self._channels.values():
            if channel.link is link:
                channel.link = None
                for request in channel.requests:
                    request.recheck()
