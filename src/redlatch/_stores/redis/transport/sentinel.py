"""The primary that a majority of Sentinels name."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...._runtime.reactor import Reactor
from ...._runtime.signal import gather
from .call import Failure, PinnedCommand
from .endpoint import Address
from .targets import Target
from .topology import Node
from .witnessed import Poll, Witnessed


@dataclass(frozen=True)
class Opinion:
    sentinel: bytes
    primary: Address
    epoch: bytes
    peers: dict[bytes, Address]


class Sentinel(Witnessed):
    def __init__(self, reactor: Reactor, target: Target, patience: float, grace: float) -> None:
        super().__init__(reactor, target.endpoint, patience, grace)
        self._service = target.service
        self._listed = [endpoint.address for endpoint in target.sentinels]
        self._login = target.sentinels[0]
        self._sentinels = {endpoint.address: Node(self, endpoint) for endpoint in target.sentinels}
        self._primary: Node | None = None

    def primary(self, slot: int) -> Node | None:
        return self._primary

    def _witnesses(self) -> list[Address]:
        return self._listed

    def _question(self, address: Address, done: Callable[[Any], None]) -> None:
        if address not in self._sentinels:
            self._sentinels[address] = Node(self, self._login.at(address))
        collect = gather(4, lambda replies: done(self._opinion(replies)))
        about_service = [(question, self._service) for question in ("GET-MASTER-ADDR-BY-NAME", "MASTER", "SENTINELS")]
        for words in [("MYID",), *about_service]:
            self._sentinels[address].send(PinnedCommand(("SENTINEL", *words), collect))

    def _opinion(self, replies: list[Any]) -> Opinion | Failure:
        if failure := next((reply for reply in replies if isinstance(reply, Failure)), None):
            return failure
        sentinel, (host, port), master, listing = replies
        master, *peers = (dict(zip(fields[::2], fields[1::2], strict=True)) for fields in (master, *listing))
        addresses = {peer[b"runid"]: (peer[b"ip"].decode(), int(peer[b"port"])) for peer in peers}
        return Opinion(sentinel, (host.decode(), int(port)), master[b"config-epoch"], addresses)

    def _tally(self, poll: Poll) -> None:
        named = self._named(poll)
        if named is None:
            # The majority is of all Sentinels, also those that the user did not list.
            heard = {opinion.sentinel for opinion in poll.answers.values()}
            for opinion in list(poll.answers.values()):
                if poll.finished or len(opinion.peers) >= len(self._listed):
                    self._ask(poll, [at for peer, at in opinion.peers.items() if peer not in heard])
            return
        node, deposed = self.node(named[0]), self._primary
        if deposed is not None and deposed.vouched > poll.started:
            return
        node.vouched = poll.started
        self._primary, self.epoch = node, named[1]
        if deposed is not None and deposed is not node:
            deposed.disconnect("it is no longer the primary")

    def _named(self, poll: Poll) -> tuple[Address, bytes] | None:
        opinions = {opinion.sentinel: opinion for opinion in poll.answers.values()}.values()
        size = max((len(opinion.peers) + 1 for opinion in opinions), default=0)
        votes = Counter((opinion.primary, opinion.epoch) for opinion in opinions)
        return next((candidate for candidate, count in votes.items() if 2 * count > size), None)

    def _excludes_others(self, poll: Poll, node: Node) -> bool:
        named = self._named(poll)
        return named is not None and named[0] == node.endpoint.address

    def _no_majority(self) -> str:
        return f"no majority of Sentinels names one primary for {self._service!r}"
