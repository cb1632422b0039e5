"""Renews leases, keeps waiters' places, and declares losses: in batches, on one timer wheel."""

import heapq
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._runtime.clock import NEVER, now
from .._stores.redis.transport.call import MIGRATING
from .claim import ASKING, HELD, LOST, Claim
from .hold import FIXED_LEASE_ENDED

if TYPE_CHECKING:
    from .engine import Engine

BUCKETS_PER_SECOND = 100
GRAIN = 1 / BUCKETS_PER_SECOND
# A holder is told this long before its lease ends, so that a late timer is still in time.
LONGEST_NOTICE = 0.1

Bucket = set[Claim]


class Watchdog:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._buckets: dict[int, Bucket] = {}
        self._due: list[int] = []

    def schedule(self, claim: Claim, when: float) -> None:
        """Visit the claim at `when` or just before."""
        key = int(when * BUCKETS_PER_SECOND)
        bucket = self._buckets.get(key)
        if bucket is None:
            self._engine.reactor.call_at(key * GRAIN, self._on_due)
            heapq.heappush(self._due, key)
            bucket = self._buckets[key] = set()
        old = claim.bucket
        if old is not bucket:
            bucket.add(claim)
            claim.bucket = bucket
            if old:
                old.discard(claim)

    def schedule_after(self, claim: Claim, delay: float) -> None:
        self.schedule(claim, now() + (delay and delay + GRAIN))

    def claims(self) -> list[Claim]:
        return [claim for bucket in self._buckets.values() for claim in bucket]

    @property
    def active(self) -> bool:
        return any(self._buckets.values())

    def rest(self) -> None:
        self._engine.reactor.cancel(self._on_due)
        self._buckets.clear()
        self._due.clear()

    def _on_due(self) -> None:
        moment, due = now(), self._due
        claims: list[Claim] = []
        while due and due[0] * GRAIN <= moment:
            claims += self._buckets.pop(heapq.heappop(due), ())
        if claims:
            self.visit(claims)

    def visit(self, claims: Iterable[Claim]) -> None:
        engine, moment = self._engine, now()
        # Every call is answered or failed by then, unless a signal handler's exception ate the answer.
        forgotten = max(moment - 4 * engine.patience, 0.0)
        renewals, asks, over = [], [], []
        for claim in claims:
            for hold in claim.holds:
                if hold.released or (hold.exit is not None and hold.exit() is None):
                    engine.drop(hold)
            state = claim.state
            if state is HELD:
                if self._needs_renewal(claim, moment) and claim.called <= forgotten:
                    claim.called, claim.renew_at = moment, 0.0
                    if claim.ends != NEVER:
                        claim.shorten_term(moment)
                    renewals.append(claim)
            elif state is ASKING:
                self.schedule(claim, moment + claim.window / 3 + GRAIN)
                if claim.called <= forgotten and (claim.signals or claim.beat):
                    claim.called, claim.renew_at = moment, 0.0
                    asks.append(claim)
            if state is LOST or not claim.holds:
                over.append(claim)
        if renewals:
            engine.store.renew(renewals)
        if asks:
            engine.store.ask(asks)
        if over:
            engine.end(over)

    def _needs_renewal(self, claim: Claim, moment: float) -> bool:
        """Also schedules the next visit, or declares the loss."""
        window, engine = claim.window, self._engine
        notice = window / 20 if window < 20 * LONGEST_NOTICE else LONGEST_NOTICE
        engine.store.listen(claim)
        if moment + GRAIN < claim.renew_at and moment + GRAIN < claim.expires - notice:
            self.schedule(claim, min(claim.renew_at, claim.expires - notice))
            return False

        # A lapse is a loss only if Redis was asked and did not confirm; not if we were paused,
        # and not while Redis itself says that the slot is being moved.
        failure = claim.failure
        if not claim.trying_since or (failure is None and moment - claim.visited > window / 3):
            claim.trying_since = moment
        claim.visited = moment
        moving = failure is not None and failure.code == MIGRATING
        allowed = window + engine.patience if moving else min(window / 2, engine.patience)
        limit = min(max(claim.valid_until, claim.trying_since + allowed), claim.expires) - notice
        if moment + GRAIN >= limit:
            claim.lose(_reason(claim, moment))
            return False
        self.schedule(claim, min(limit, moment + window / 6 + GRAIN))
        return True


def _reason(claim: Claim, moment: float) -> str:
    if claim.ends - moment < claim.window / 10 + 2 * GRAIN:
        return "it reached max_hold" if claim.spec.renew else FIXED_LEASE_ENDED
    if claim.failure is not None:
        return f"it could not be renewed: {claim.failure.message}"
    if claim.called:
        return "Redis did not confirm it in time"
    return "it expired while this process was paused or its event loop was not running"
