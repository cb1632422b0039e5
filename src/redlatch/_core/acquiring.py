"""From a call of `acquire` to a hold, for every kind of lock."""

import math
from collections.abc import Sequence
from functools import partial

from .._port import Failure, Handle
from .._runtime import clock
from .._runtime.clock import NEVER
from .._runtime.logs import log
from .._runtime.owner import in_sight, task_of
from .._runtime.signal import Signal, Steps, within
from ..errors import LockError, LockRecovering, LockUnavailable
from .claim import HELD, WAITING, Claim
from .hold import TAKEN, Hold, holds_of
from .holding import confirm
from .waiting import OVERRUN, Wait

# How long past its wait a multi-lock goes on taking names that lapse before it has the rest.
MULTI_PATIENCE = 2.5


async def acquire(hold: Hold, seconds: float | None) -> bool:
    """False means that someone else has the lock. Unless it is True, nothing is left held or queued."""
    engine, names, spec = hold.engine, hold.names, hold.spec
    wait, connected = Wait(names[0], seconds), engine.prepared
    engine.wake()
    try:
        if not connected:
            await wait.persist(engine, spec, partial(engine.open, names[0]), unless_stated=0)
        steps: Steps[bool]
        if len(names) > 1:
            steps = _take_all(hold, wait)
        elif (hold.owner, names[0]) in engine.registry.by_key:
            steps = _take_again(hold, wait)
        else:
            steps = take(hold, names[0], wait)
        bounded = connected and seconds and seconds != NEVER
        got = await (within(wait.deadline, OVERRUN, wait.name, steps) if bounded else steps)
    except BaseException as error:
        hold.drop()
        if isinstance(error, LockError):
            hold.emit("failed", clock.now() - wait.started)
        raise

    if got:
        newest = hold.claims[-1]
        hold.since = newest.granted_at if len(newest.holds) == 1 else clock.now()
        hold.phase = TAKEN
        for claim in hold.claims if spec.min_hold else ():
            engine.store.keep(claim.handle, claim.granted_at + spec.min_hold)
    if engine.listeners:
        hold.emit("acquired" if got else "busy", clock.now() - wait.started)
    return got


def _new_claim(hold: Hold, name: str, wait: Wait, queues: bool, under: Handle | bytes | None = None) -> Claim:
    engine, spec, key = hold.engine, hold.spec, (hold.owner, name)
    if engine.closed or spec.stopped:
        wait.require_wanted(engine, spec)
    claim, by_key = Claim(engine.store, key, spec, (hold,)), engine.registry.by_key
    claim.handle = engine.store.new_handle(name, spec.ask, claim, queues, under)
    by_key[key] = (*by_key[key], claim) if key in by_key else (claim,)
    return claim


async def take(hold: Hold, name: str, wait: Wait, under: Handle | bytes | None = None) -> bool:
    """Add one name to the hold: one request, and if it is taken, a wait for the store's word."""
    earlier, queues = hold.claims, wait.deadline > clock.now()
    while True:
        claim = _new_claim(hold, name, wait, queues, under)
        hold.claims = (*earlier, claim)
        claim.signals = (answered := Signal(),)
        claim.store.ask((claim.handle,))
        await answered
        if claim.state in WAITING and not await _wait_in_queue(claim, wait):
            await _give_up(hold, claim)
            return False
        if claim.state is HELD and clock.now() < claim.valid_until:
            return True
        if claim.failure is not None and claim.failure.lasting:
            raise claim.failure.error()
        # It lapsed or was taken away before the caller could run again.
        _undo(hold, [claim])


def _undo(hold: Hold, claims: Sequence[Claim]) -> Signal:
    for claim in claims:
        claim.holds = ()
    hold.engine.registry.end(claims, (undone := Signal()).set)
    return undone


async def _wait_in_queue(claim: Claim, wait: Wait) -> bool:
    """False if the time ran out."""
    wait.failing_since = None
    while claim.state in WAITING:
        if claim.failure is not None:
            limit = wait.sit_out(claim.failure, unless_stated=claim.spec.ask.ttl)
        elif clock.now() >= (limit := wait.last_moment(claim.paused_until)):
            return False
        else:
            wait.failing_since = None
            if claim.paused_until is not None:
                wait.say_once("pause", str(_recovering(claim.name, claim.paused_until)))
        claim.signals = ()
        await claim.changed(limit, pushed=True)
    return True


async def _give_up(hold: Hold, claim: Claim) -> None:
    hold.drop((left := Signal()).set)
    if isinstance(failure := await left, Failure):
        # We do not know for how long the store has been away, so "busy" would be a guess.
        raise LockUnavailable(failure.message)
    if claim.paused_until is not None:
        raise _recovering(claim.name, claim.paused_until)


def _recovering(name: str, paused_until: float) -> LockRecovering:
    remaining = max(paused_until - clock.now(), 0.01)
    return LockRecovering(
        f"{name!r} cannot be granted for {math.ceil(remaining * 10) / 10:.1f} s more: its server has just started, "
        "failed over or been flushed, and is giving any earlier holders time to come back. Wait at least that long",
        remaining,
    )


def _own_holds(hold: Hold, name: str) -> list[Hold]:
    return [other for other in holds_of(hold.engine, hold.owner, name) if in_sight(other.mark)]


async def _take_again(hold: Hold, wait: Wait) -> bool:
    """The caller's thread or task may already have this name in some way."""
    name, mode = hold.names[0], hold.spec.ask.share.mode
    mine = [] if mode == "permit" else _own_holds(hold, name)
    reentrant = {other.spec.ask.share.mode: other for other in mine if other.spec.reentrant}
    if hold.spec.reentrant and (outer := reentrant.get(mode)):
        await confirm(outer)
        hold.claims = outer.claims
        outer.claims[0].holds += (hold,)
        return True
    if mode == "read" and (writer := reentrant.get("exclusive")):
        await confirm(writer)
        return await take(hold, name, wait, under=writer.claims[0].handle)
    _check_nesting(hold, name, mine, wait)
    return await take(hold, name, wait)


def _check_nesting(hold: Hold, name: str, mine: Sequence[Hold], wait: Wait) -> None:
    live = [other for other in mine if other.lost is None]
    modes = {other.spec.ask.share.mode for other in live}
    if not live or "permit" in modes:
        return
    if modes == {"read"}:
        raise LockError(f"a reader of {name!r} cannot also write, for two that tried would deadlock: release first")
    if wait.deadline <= clock.now():
        return
    problem = f"{name!r} is already held by the caller, which would wait for itself; rlock() is reentrant"
    if task_of(hold.owner) and any(other.in_block for other in live):
        raise LockError(problem)
    # The lease may be in other hands by now.
    log.warning("%s", problem)


async def _take_all(hold: Hold, wait: Wait) -> bool:
    """Names are waited for only in sorted order. Free ones are taken in runs that double in length."""
    engine, names = hold.engine, hold.names
    engine.require("multi")
    for name in names:
        if (hold.owner, name) in engine.registry.by_key:
            _check_nesting(hold, name, _own_holds(hold, name), wait)
    run = len(names)
    while True:
        while (taken := len(hold.claims)) < len(names):
            if run == 1:
                if not await take(hold, names[taken], wait):
                    return False
                run = 2
            elif (refused := await _take_together(hold, names[taken : taken + run], wait)) is None:
                run *= 2
            elif clock.now() < wait.deadline:
                run = 1 if refused.failure else max(min(run, len(names) - taken) // 2, 1)
            elif refused.failure is not None:
                raise refused.failure.error()
            else:
                await _give_up(hold, refused)
                return False
        if min(claim.valid_until for claim in hold.claims) > clock.now():
            # min_hold, max_hold and a fixed ttl count from the last grant.
            for claim in hold.claims:
                claim.granted_at = hold.claims[-1].granted_at
                engine.store.limit(claim.handle, claim.granted_at + hold.spec.longest_hold)
            return True
        # A member lapsed while we waited for the rest.
        _undo(hold, hold.claims)
        hold.claims = ()
        if clock.now() > wait.deadline + MULTI_PATIENCE:
            raise LockUnavailable(f"{len(names)} names cannot be taken within one lease's window: raise the ttl")


async def _take_together(hold: Hold, names: Sequence[str], wait: Wait) -> Claim | None:
    """Add all of the names to the hold without queueing, or give a claim that was refused."""
    earlier, claims = hold.claims, [_new_claim(hold, name, wait, queues=False) for name in names]
    hold.claims = (*earlier, *claims)
    answers = [claim.changed() for claim in claims]
    hold.engine.store.ask([claim.handle for claim in claims], together=True)
    for answered in answers:
        await answered
    refused = next((claim for claim in claims if claim.state is not HELD), None)
    if refused is not None:
        undone, hold.claims = _undo(hold, claims), earlier
        if refused.failure is None:
            await undone
        elif refused.failure.lasting:
            raise refused.failure.error()
    return refused
