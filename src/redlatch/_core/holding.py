"""What can be done with a hold: confirm, extend, use and release it."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from .._port import Failure
from .._runtime import clock
from .._runtime.logs import log
from .._runtime.signal import Signal, Steps
from ..errors import LockNotOwned, LockUnavailable
from .claim import HELD, NEWS_MISSED
from .hold import TAKEN, Hold

T = TypeVar("T")


def require_this_process(hold: Hold) -> None:
    if hold.engine.pid != os.getpid():
        raise LockNotOwned(f"the lease on {hold.label} belongs to the parent of this forked process")


def require_own(hold: Hold) -> None:
    if hold.lost is not None:
        raise hold.loss()
    if hold.phase is not TAKEN:
        raise LockNotOwned(f"the lease on {hold.label} has already been released")


async def confirm(hold: Hold) -> None:
    """Return once the hold is valid. The store decides when it is too late for that."""
    while True:
        require_own(hold)
        moment = clock.now()
        lapsed = [claim for claim in hold.claims if claim.valid_until <= moment]
        if not lapsed:
            return
        if lapsed[0].state is not HELD:
            hold.lose(NEWS_MISSED, tell=True)
            continue
        news = lapsed[0].changed()
        hold.engine.store.confirm([claim.handle for claim in lapsed])
        await news


async def extend(hold: Hold, ttl: float) -> None:
    await confirm(hold)
    for claim in hold.claims:
        claim.valid_until = claim.store.set_ttl(claim.handle, ttl)
        if claim.spec.ask.fixed:
            claim.store.limit(claim.handle, min(clock.now() + ttl, claim.granted_at + claim.spec.max_hold))
    await _renew_now(hold)


async def _renew_now(hold: Hold) -> None:
    answers = [claim.changed() for claim in hold.claims]
    hold.engine.store.renew([claim.handle for claim in hold.claims])
    for claim, answered in zip(hold.claims, answers, strict=True):
        await answered
        require_own(hold)
        if claim.failure is not None:
            raise claim.failure.error()


async def release(hold: Hold) -> None:
    """Raises LockLost unless the hold was unbroken. An outage does not fail finished work."""
    moment = clock.now()
    if hold.phase is not TAKEN:
        require_own(hold)
    try:
        for claim in hold.claims:
            if claim.valid_until <= moment:
                await confirm(hold)
                break
    except BaseException:
        hold.drop()
        raise
    if not hold.spec.await_release:
        hold.engine.releasing += 1
        hold.drop(partial(_released_later, hold, moment))
        return
    hold.drop((released := Signal()).set)
    _note_release(hold, moment, await released)
    if hold.lost is not None:
        raise hold.loss()


def _note_release(hold: Hold, moment: float, outcome: bool | Failure) -> None:
    if outcome is False:
        hold.lost = "its store no longer had it when it was released"
    elif type(outcome) is Failure:
        log.warning("Releasing %s failed, and will be retried until it expires: %s", hold.label, outcome.message)
    if hold.engine.listeners:
        hold.emit("released" if hold.lost is None else "lost", moment - hold.since)


def _released_later(hold: Hold, moment: float, outcome: bool | Failure) -> None:
    hold.engine.releasing -= 1
    _note_release(hold, moment, outcome)
    if hold.lost is not None:
        log.warning("%s", hold.loss())


async def drop(hold: Hold) -> None:
    hold.drop()


def encode_commands(hold: Hold, commands: Sequence[Any]) -> Sequence[Sequence[bytes]]:
    hold.engine.require("execute")
    return hold.engine.store.encode_commands(commands)


async def execute(hold: Hold, commands: Sequence[Sequence[bytes]]) -> list[Any]:
    return await while_held(hold, lambda: hold.engine.store.execute([claim.handle for claim in hold.claims], commands))


async def while_held(hold: Hold, write: Callable[[], Steps[T | None]]) -> T:
    """Run a write that the store refuses, with None, unless it knows of the hold."""
    for _ in range(2):
        await confirm(hold)
        if (result := await write()) is not None:
            return result
        # Either it is lost, or the store has no record of it until a renewal puts it back.
        require_own(hold)
        await _renew_now(hold)
    raise LockUnavailable(f"the store keeps losing the lease on {hold.label}; nothing was written")
