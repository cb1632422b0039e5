"""Timers for many items, most of which are moved or cancelled before they are due."""

import heapq
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from . import clock
from .reactor import Reactor

BUCKETS_PER_SECOND = 100
GRAIN = 1 / BUCKETS_PER_SECOND

# A dict, for items to be visited in the order in which they were scheduled.
Bucket = dict[Any, None]


class Scheduled(Protocol):
    bucket: Bucket | None


ItemT = TypeVar("ItemT", bound=Scheduled)


class Wheel(Generic[ItemT]):
    """An item has at most one visit ahead. Those that are due within one grain are visited together."""

    def __init__(self, reactor: Reactor, visit: Callable[[list[ItemT]], object]) -> None:
        self._reactor = reactor
        self._visit = visit
        self._buckets: dict[int, Bucket] = {}
        self._due: list[int] = []

    def schedule(self, item: ItemT, when: float) -> None:
        """Visit the item at `when`, or up to one grain before."""
        key = int(when * BUCKETS_PER_SECOND)
        bucket = self._buckets.get(key)
        if bucket is None:
            self._reactor.call_at(key * GRAIN, self._on_due)
            heapq.heappush(self._due, key)
            bucket = self._buckets[key] = {}
        old = item.bucket
        if old is not bucket:
            bucket[item] = None
            item.bucket = bucket
            if old:
                old.pop(item, None)

    def schedule_after(self, item: ItemT, delay: float) -> None:
        """Visit the item no sooner than after `delay`."""
        self.schedule(item, clock.now() + (delay and delay + GRAIN))

    def cancel(self, item: ItemT) -> None:
        if item.bucket:
            item.bucket.pop(item, None)
        item.bucket = None

    def rest(self) -> None:
        """If nothing is scheduled, leave no timer in the reactor."""
        if not any(self._buckets.values()):
            self._reactor.cancel(self._on_due)
            self._buckets.clear()
            self._due.clear()

    def _on_due(self) -> None:
        moment, due = clock.now(), self._due
        items: list[ItemT] = []
        while due and due[0] * GRAIN <= moment:
            items += self._buckets.pop(heapq.heappop(due), ())
        if items:
            self._visit(items)
