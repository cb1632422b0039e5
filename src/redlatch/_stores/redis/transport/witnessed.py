"""Topologies in which a deposed primary may go on taking writes.

A node is *vouched for* at the moment when we put a question that a majority of witnesses answered by
naming it. Calls go only to a node vouched for lately, and carry that moment, from which a lease lasts
at most `grace`. A successor starts its grace period only after `witness`, so the two never overlap.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...._runtime.clock import NEVER, now
from ...._runtime.reactor import Reactor
from ...._runtime.signal import Signal
from .call import NEW_ERA, Call, Failure
from .endpoint import Address, Endpoint
from .link import Link
from .topology import Node, Topology

SHORTEST_GAP = 0.05
LONGEST_GAP = 2.0


@dataclass
class Poll:
    """One question to all the witnesses."""

    started: float
    asked: set[Address] = field(default_factory=set)
    answers: dict[Address, Any] = field(default_factory=dict)
    failures: dict[Address, Failure] = field(default_factory=dict)
    on_answer: Callable[[], None] | None = None

    @property
    def finished(self) -> bool:
        return len(self.answers) + len(self.failures) == len(self.asked)


class Witnessed(Topology, ABC):
    def __init__(self, reactor: Reactor, endpoint: Endpoint, patience: float, grace: float) -> None:
        super().__init__(reactor, endpoint, patience)
        self._gap = min(grace / 6, LONGEST_GAP) or LONGEST_GAP
        self._polled = -NEVER
        self._parked: list[tuple[float, Call]] = []

    @abstractmethod
    def _witnesses(self) -> list[Address]: ...

    @abstractmethod
    def _question(self, address: Address, done: Callable[[Any], None]) -> None: ...

    @abstractmethod
    def _tally(self, poll: Poll) -> None:
        """Vouch for the nodes that the answers so far agree on."""

    @abstractmethod
    def _excludes_others(self, poll: Poll, node: Node) -> bool:
        """Whether the answers leave no majority that could name a predecessor of the node."""

    @abstractmethod
    def _no_majority(self) -> str: ...

    def poll_for(self, grace: float) -> None:
        if 0 < grace / 6 < self._gap:
            self._gap = grace / 6

    def unconfirmed_for(self, call: Call) -> float:
        node = self.primary(call.slot)
        same = node is not None and call.link is not None and call.link.endpoint is node.endpoint
        return now() - (max(node.vouched, call.vouched) if node and same else call.vouched)

    def send(self, call: Call) -> None:
        if not self._try_to_send(call):
            self._parked.append((now(), call))
            self._poll_soon()

    def _try_to_send(self, call: Call) -> bool:
        node = self.primary(call.slot)
        if node is None or node.vouched < now() - 2 * self._gap:
            return False
        if self.epoch != self.settled_epoch and call.needs_era:
            call.fail(Failure("Redis is failing over", NEW_ERA, reached=False))
        else:
            call.vouched = node.vouched
            node.send(call)
        return True

    def _poll_soon(self) -> None:
        if now() - self._polled >= SHORTEST_GAP:
            self._poll()

    def _poll(self, poll: Poll | None = None) -> None:
        poll = poll or Poll(now())
        self._polled = poll.started
        self._ask(poll, self._witnesses())

    def _ask(self, poll: Poll, addresses: list[Address]) -> None:
        fresh = set(addresses) - poll.asked
        poll.asked |= fresh
        for address in fresh:
            self._question(address, self._recorder(poll, address))

    def _recorder(self, poll: Poll, address: Address) -> Callable[[Any], None]:
        def record(answer: Any) -> None:
            if isinstance(answer, Failure):
                poll.failures[address] = answer
            else:
                poll.answers[address] = answer
            if not self._closing:
                self._tally(poll)
            self._unpark(poll)
            if poll.on_answer:
                poll.on_answer()

        return record

    def _unpark(self, poll: Poll) -> None:
        parked, self._parked = self._parked, []
        for since, call in parked:
            if self._try_to_send(call):
                continue
            node = self.primary(call.slot)
            merely_slow = node is not None and node.vouched >= poll.started and now() - since < 2 * self.patience
            if poll.finished and since <= poll.started and not merely_slow:
                call.fail(self._failure(poll))
            else:
                self._parked.append((since, call))

    def _failure(self, poll: Poll) -> Failure:
        failures = list(poll.failures.values())
        causes = "".join(f"; {failure.message}" for failure in failures)
        lasting = not poll.answers and all(failure.lasting for failure in failures)
        return Failure(self._no_majority() + causes, lasting=lasting, reached=False)

    async def witness(self, slot: int) -> Failure | None:
        node, poll, verdict = self.primary(slot), Poll(now()), Signal()

        def judge() -> None:
            if node is not None and self._excludes_others(poll, node):
                verdict.set()
            elif poll.finished:
                verdict.set(self._failure(poll))

        poll.on_answer = judge
        self._poll(poll)
        failure: Failure | None = await verdict
        return failure

    def on_failure(self, link: Link, call: Call, failure: Failure) -> None:
        if not call.pinned and (link.closed or failure.code == "READONLY"):
            self.node(link.endpoint.address).vouched = -NEVER
        super().on_failure(link, call, failure)

    @property
    def busy(self) -> bool:
        return bool(self._parked) or super().busy

    def tick(self, active: bool) -> None:
        super().tick(active)
        if self._parked or (active and now() - self._polled >= self._gap):
            self._poll_soon()

    def close(self) -> None:
        parked, self._parked = self._parked, []
        for _, call in parked:
            call.fail(Failure("the client was closed", reached=False))
        super().close()
