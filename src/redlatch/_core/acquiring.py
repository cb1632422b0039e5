"""From a call of `acquire` to a hold, for every kind of lock."""

from collections.abc import Sequence

from .._runtime.clock import NEVER, now
from .._runtime.logs import log
from .._runtime.owner import in_sight, is_task
from .._runtime.signal import Signal
from .._stores.redis.store import EXCLUSIVE, PERMIT, READ, Request
from .._stores.redis.transport.call import Failure
from ..errors import LockError, LockRecovering, LockUnavailable
from .claim import ASKING, HELD, RETRY, Claim
from .engine import Engine
from .hold import Hold
from .holding import confirm


async def acquire(engine: Engine, hold: Hold, wait: float) -> bool:
    """False means that someone else has the lock. Unless it is True, nothing is left held or queued."""
    started = now()
    names, spec = hold.names, hold.spec
    engine.wake()
    try:
        if not engine.prepared:
            await engine.open(names[0])
        if len(names) > 1:
            got = await _take_all(hold, started + wait)
        elif (mine := engine.owned.get((hold.owner, names[0]))) is None:
            got = await take(hold, names[0], started + wait)
        else:
            got = await _take_again(hold, mine, started + wait)
    except BaseException as error:
        engine.drop(hold)
        if engine.listeners and isinstance(error, LockError):
            engine.emit("failed", hold, now() - started)
        raise

    if got:
        newest, owned = hold.claims[-1], engine.owned
        # Sharing these two objects with the claim adds up over many leases.
        hold.since, alone = (newest.granted_at, newest.holds) if len(newest.holds) == 1 else (now(), (hold,))
        hold.listed = True
        for name in names:
            key = hold.owner, name
            owned[key] = (*owned[key], hold) if key in owned else alone
        if spec.min_hold:
            for claim in hold.claims:
                claim.keep_until = max(claim.keep_until, claim.granted_at + spec.min_hold)
    if engine.listeners:
        engine.emit("acquired" if got else "busy", hold, now() - started)
    return got


async def take(hold: Hold, name: str, deadline: float, under: Request | bytes | None = None) -> bool:
    """Add one name to the hold: one request, and if it is taken, a wait for the push."""
    engine, earlier = hold.engine, hold.claims
    waits = deadline > now()
    while True:
        claim = Claim(engine, name, hold.spec, waits)
        claim.under = under
        claim.holds = (hold,)
        hold.claims = (*earlier, claim)
        answered = claim.changed()
        engine.store.ask((claim,))
        await answered
        if claim.state is ASKING and not await _wait(claim, deadline):
            await _give_up(hold, claim)
            return False
        if claim.state is HELD and now() < claim.valid_until:
            return True
        if claim.failure is not None and claim.failure.lasting:
            raise claim.failure.error()
        # It lapsed or was taken away before the caller could run again.
        claim.holds = ()
        engine.end([claim])
        if not earlier:
            hold.lost = None


async def _wait(claim: Claim, deadline: float) -> bool:
    """The watchdog does the asking from here on. False if the time ran out."""
    warned = False
    while claim.state is ASKING:
        failure, limit = claim.failure, deadline
        if failure is not None:
            if not claim.spec.outlasts_outages:
                limit = min(limit, claim.trying_since + claim.ttl)
            if failure.lasting or now() >= limit:
                raise failure.error()
        elif now() >= limit:
            return False
        elif claim.opens and deadline == NEVER and not warned:
            warned = True
            log.warning("%s", _recovering(claim))
        claim.signals = ()
        await claim.changed(limit, pushed=True)
    return True


async def _give_up(hold: Hold, claim: Claim) -> None:
    recovering = _recovering(claim) if claim.opens > now() else None
    left = Signal()
    if hold.engine.drop(hold, left.set) and isinstance(failure := await left, Failure):
        # We do not know for how long Redis has been away, so "busy" would be a guess.
        raise LockUnavailable(failure.message)
    if recovering:
        raise recovering


def _recovering(claim: Claim) -> LockRecovering:
    remaining = claim.opens - now()
    return LockRecovering(
        f"{claim.name!r} cannot be granted for {remaining:.1f} s more: Redis has just started, failed over or "
        "been flushed, and is giving any earlier holders time to come back. "
        "On a throwaway server, skip this wait with grace=0 or REDLATCH_GRACE=0",
        remaining,
    )


async def _take_again(hold: Hold, mine: Sequence[Hold], deadline: float) -> bool:
    """The caller already has this name in some way."""
    name, mode = hold.names[0], hold.spec.share.mode
    mine = [other for other in mine if in_sight(other.mark)]
    reentrant = {other.spec.share.mode: other for other in mine if other.spec.reentrant and not other.released}
    if hold.spec.reentrant and (outer := reentrant.get(mode)):
        await confirm(outer)
        claim = outer.claims[0]
        hold.claims = (claim,)
        claim.holds += (hold,)
        return True
    if mode == READ and (writer := reentrant.get(EXCLUSIVE)):
        await confirm(writer)
        return await take(hold, name, deadline, under=writer.claims[0])
    _check_nesting(hold, name, mine, deadline)
    return await take(hold, name, deadline)


def _check_nesting(hold: Hold, name: str, mine: Sequence[Hold], deadline: float) -> None:
    live = [other for other in mine if not other.released and other.lost is None]
    modes = {other.spec.share.mode for other in live}
    if not live or PERMIT in modes or hold.spec.share.mode == PERMIT:
        return
    if modes == {READ}:
        raise LockError(f"a reader of {name!r} cannot also write, for two that tried would deadlock: release first")
    if deadline <= now():
        return
    problem = f"{name!r} is already held by the caller, which would wait for itself; rlock() is reentrant"
    if is_task(hold.owner) and any(other.exit is not None for other in live):
        raise LockError(problem)
    # The lease may be in other hands by now.
    log.warning("%s", problem)


async def _take_all(hold: Hold, deadline: float) -> bool:
    """Names are waited for only in sorted order. Free ones are taken in runs that double in length."""
    engine, names = hold.engine, hold.names
    engine.require("multi")
    for name in names:
        if mine := engine.owned.get((hold.owner, name)):
            _check_nesting(hold, name, [other for other in mine if in_sight(other.mark)], deadline)
    run = len(names)
    while True:
        while (taken := len(hold.claims)) < len(names):
            if run == 1:
                if not await take(hold, names[taken], deadline):
                    return False
                run = 2
            elif (refused := await _take_together(hold, names[taken : taken + run])) is None:
                run *= 2
            elif now() < deadline:
                run = 1 if refused.failure else max(min(run, len(names) - taken) // 2, 1)
            elif refused.failure is not None:
                raise refused.failure.error()
            else:
                await _give_up(hold, refused)
                return False
        if hold.remaining:
            last = hold.claims[-1].granted_at
            for claim in hold.claims:
                if last - claim.granted_at > RETRY and claim.ends != NEVER:
                    claim.recheck()
                claim.start_at(last)
            return True
        # A member lapsed while we waited for the rest.
        claims, hold.claims = hold.claims, ()
        engine.end(claims)
        hold.lost = None
        if now() > deadline + engine.patience:
            raise LockUnavailable(f"{len(names)} names cannot be taken within one lease's window: raise the ttl")


async def _take_together(hold: Hold, names: Sequence[str]) -> Claim | None:
    """Add all of the names to the hold without queueing, or give a claim that was refused."""
    engine, earlier = hold.engine, hold.claims
    claims = [Claim(engine, name, hold.spec, waits=False) for name in names]
    hold.claims = (*earlier, *claims)
    answers, holds = [claim.changed() for claim in claims], (hold,)
    for claim in claims:
        claim.holds = holds
    engine.store.ask(claims, together=True)
    for answered in answers:
        await answered
    refused = next((claim for claim in claims if claim.state is not HELD), None)
    if refused is not None:
        hold.claims, undone = earlier, Signal()
        if engine.end(claims, undone.set) and refused.failure is None:
            await undone
        if refused.failure is not None and refused.failure.lasting:
            raise refused.failure.error()
    return refused
