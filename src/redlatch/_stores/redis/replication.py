"""`replicas=N`: a reply counts only once enough replicas have what the script wrote."""

from collections.abc import Callable
from typing import Any

from .batch import Batch
from .transport.call import Failure, PinnedCommand
from .transport.link import Link

Done = Callable[[Batch, Any], object]


class Replication:
    """WAIT covers only its own connection's writes, and blocks it. So one WAIT serves many calls."""

    def __init__(self, replicas: int, patience: float) -> None:
        self._replicas = replicas
        self._timeout = round(patience * 500)
        self._next: dict[Link, list[tuple[Batch, Any, Done]]] = {}

    def then(self, done: Done) -> Done:
        def replied(call: Batch, reply: Any) -> None:
            link = call.link
            if link is None or isinstance(reply, Failure) or _only_refusals(reply):
                done(call, reply)
            elif link in self._next:
                self._next[link].append((call, reply, done))
            else:
                self._next[link] = [(call, reply, done)]
                self._wait(link)

        return replied

    def _wait(self, link: Link) -> None:
        batch, self._next[link] = self._next[link], []

        def counted(count: Any) -> None:
            failure = count if isinstance(count, Failure) else None
            if failure is None and count < self._replicas:
                shortfall = f"only {count} of the {self._replicas} replicas asked for confirmed in time"
                failure = Failure(f"Redis at {link.endpoint.label}: {shortfall}", "SHORTFALL")
            if self._next[link]:
                self._wait(link)
            else:
                del self._next[link]
            for call, reply, done in batch:
                done(call, failure or reply)

        if link.closed:
            counted(Failure(f"the connection to {link.endpoint.label} broke before its replicas confirmed"))
        else:
            link.send(PinnedCommand(("WAIT", self._replicas, self._timeout), counted))


def _only_refusals(reply: list[Any]) -> bool:
    return len(reply) > 1 and all(isinstance(answer, list) for answer in reply[1:])
