"""Taking a lock: what the caller's transaction already keeps is lent to it, and only the rest is asked of Redis."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from redlatch import LockBusy, LockError

from ._leases import Grant, Lease, Request, leases_of_caller
from ._transactions import current_transactions, open_transactions

# Transactions can wait for each other through locks and rows, in a cycle that neither Redis nor the database sees.
LONGEST_WAIT = 60.0


@dataclass
class Plan:
    lent: dict[Grant, int] = field(default_factory=dict)  # with the permits that each lends
    names: tuple[str, ...] = ()  # what Redis must grant
    permits: int = 1
    own_min_hold: float = math.inf  # when the next `min_hold` of this transaction that is in the way ends


def take(lease: Lease, stated: float | None) -> bool:
    """False if someone else has the lock. After an exception, the caller must leave the lease."""
    request, transactions = lease.request, open_transactions()
    wait = math.inf if stated is None else stated
    limited = bool(transactions) and wait == math.inf
    deadline = time.monotonic() + (LONGEST_WAIT if limited else wait)
    while True:
        plan = _plan_permits(request) if request.mode == "permit" else _plan_names(request)
        limit = min(deadline, plan.own_min_hold)
        left = max(limit - time.monotonic(), 0)
        if request.mode != "permit" and plan.own_min_hold < math.inf:
            time.sleep(left)
        elif _carry_out(lease, plan, None if stated is None and left == math.inf else left):
            for grant in lease.parts:
                # Now and not only on leaving, since another thread may release it.
                grant.keep_for(transactions)
            return True
        if limit == deadline:
            break
    if limited:
        raise LockBusy(
            f"{request.names[0]!r} was held by someone else for {LONGEST_WAIT:g} s, the longest that a transaction "
            "waits unless it is given a wait=. Do two transactions take their locks or rows in different orders?"
        )
    return False


def _lenders(request: Request, name: str) -> Iterator[Grant]:
    """The grants on a name that have been left, and that no other thread's transaction keeps."""
    transactions = current_transactions()
    for grant in {each: None for own in transactions for each in own.kept.get((request.client, name), ())}:
        if grant.first.left and grant.transactions and grant.transactions.issubset(transactions):
            now = time.monotonic()
            grant.users = {user: n for user, n in grant.users.items() if not user.left or user.taken_until > now}
            yield grant


def _reenters(request: Request, outer: Lease) -> bool:
    return request.reentrant and outer.request.reentrant and outer in leases_of_caller(request)


def _plan_names(request: Request) -> Plan:
    plan, missing = Plan(), []
    for name in request.names:
        for grant in _lenders(request, name):
            mode = grant.first.request.mode
            users = [user for user in grant.users if name in user.request.names]
            inside = [user for user in users if not user.left]
            if mode == "permit" or (inside and not _reenters(request, inside[0])):
                continue
            if mode == "read" and request.mode != "read":
                # Two readers that both kept their place and waited to write would deadlock.
                if not inside:
                    grant.give_up()
                continue
            if request.stores_result and len(grant.names) > 1:
                raise LockError(f"once() cannot use {name!r}, which this transaction keeps as part of a multi-lock")
            if not inside:
                rivals = [user for user in users if {user.request.mode, request.mode} != {"read"}]
                plan.own_min_hold = min([plan.own_min_hold, *(user.taken_until for user in rivals)])
            plan.lent[grant] = 1
            break
        else:
            missing.append(name)
    plan.names = tuple(missing)
    return plan


def _plan_permits(request: Request) -> Plan:
    plan = Plan(permits=request.permits)
    for grant in _lenders(request, request.names[0]):
        # Permits that were admitted under a higher limit might not fit under this one.
        if grant.first.request.mode == "permit" and grant.first.request.limit <= request.limit:
            plan.own_min_hold = min([plan.own_min_hold, *(user.taken_until for user in grant.users if user.left)])
            if spare := min(grant.permits - sum(grant.users.values()), plan.permits):
                plan.lent[grant] = spare
                plan.permits -= spare
    plan.names = request.names if plan.permits else ()
    return plan


def _carry_out(lease: Lease, plan: Plan, wait: float | None) -> bool:
    request, lease.parts = lease.request, list(plan.lent)
    for grant in plan.lent:
        grant.lease.check()
    if plan.names:
        fresh = Grant(lease, plan.names, plan.permits)
        lease.parts.append(fresh)
        lock = request.make(plan.names, plan.permits, {**request.options, "on_lost": fresh.lose})
        if (granted := lock.acquire(timeout=wait)) is None:
            return False
        fresh.lease = granted
    lease.begin()
    for grant, permits in plan.lent.items():
        grant.users[lease] = permits
        grant.listeners.append(lease)
        grant.lease.check()  # it may have been lost while we waited for the rest
    return True
