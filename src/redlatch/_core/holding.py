"""What can be done with a hold: confirm, extend, use and release it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._runtime.clock import now
from .._runtime.logs import log
from .._runtime.signal import Signal, Steps
from .._stores.redis.transport.call import Failure
from ..errors import LockNotOwned, LockUnavailable
from .claim import HELD
from .hold import Hold

T = TypeVar("T")

MAX_WORDS = 7000  # Lua's limit on a call's arguments is near 8,000


def require_this_process(hold: Hold) -> None:
    if hold.inherited:
        raise LockNotOwned(f"the lease on {hold.label} belongs to the parent of this forked process")


def require_own(hold: Hold) -> None:
    if hold.lost is not None:
        raise hold.loss()
    if hold.released:
        raise LockNotOwned(f"the lease on {hold.label} has already been released")


async def confirm(hold: Hold) -> None:
    """Return once the hold is valid. The watchdog decides when it is too late for that."""
    while True:
        require_own(hold)
        moment = now()
        lapsed = [claim for claim in hold.claims if claim.valid_until <= moment]
        if not lapsed:
            return
        news = lapsed[0].changed()
        if due := [claim for claim in lapsed if claim.failure is None]:
            hold.engine.watchdog.visit(due)
        if lapsed[0].state is HELD:
            await news


async def extend(hold: Hold, ttl: float) -> None:
    await confirm(hold)
    for claim in hold.claims:
        claim.retime(ttl)
    await _renew_now(hold)


async def _renew_now(hold: Hold) -> None:
    answers = [claim.changed() for claim in hold.claims]
    for claim in hold.claims:
        claim.called = claim.renew_at = 0.0
    hold.engine.watchdog.visit(hold.claims)
    for claim, answered in zip(hold.claims, answers, strict=True):
        await answered
        require_own(hold)
        if claim.failure is not None:
            raise claim.failure.error()


async def release(hold: Hold) -> None:
    """Raises LockLost unless the hold was unbroken. An outage does not fail finished work."""
    engine, moment = hold.engine, now()
    if hold.released:
        require_own(hold)
    released = Signal()
    try:
        for claim in hold.claims:
            if claim.valid_until <= moment:
                await confirm(hold)
                break
    except BaseException:
        engine.drop(hold)
        raise
    outcome = await released if engine.drop(hold, released.set) else True
    if outcome is False:
        hold.lost = "Redis no longer had it when it was released"
    elif type(outcome) is Failure:
        log.warning("Releasing %s failed, and will be retried until it expires: %s", hold.label, outcome.message)
    if engine.listeners:
        engine.emit("released" if hold.lost is None else "lost", hold, moment - hold.since)
    if hold.lost is not None:
        raise hold.loss()


async def abandon(hold: Hold) -> None:
    hold.engine.drop(hold)


def checked_commands(commands: Sequence[Any]) -> list[tuple[Any, ...]]:
    if not commands:
        raise ValueError("execute() needs at least one command")
    for command in commands:
        if not isinstance(command, list | tuple) or not command:
            raise TypeError(f"a command is a tuple or list of words, such as ('SET', 'key', 1), not {command!r}")
        if len(command) > MAX_WORDS:
            raise ValueError(f"a command can have at most {MAX_WORDS:,} words, not {len(command):,}")
    encoded = [tuple(map(_word, command)) for command in commands]
    if any(command[0].upper() == b"SELECT" for command in encoded):
        raise ValueError("execute() cannot SELECT: the data must be in the lock's own database")
    return encoded


def _word(word: object) -> bytes:
    if isinstance(word, bytes | bytearray | memoryview):
        return bytes(word)
    if isinstance(word, str):
        return word.encode()
    if isinstance(word, int | float) and not isinstance(word, bool):
        return (b"%d" if isinstance(word, int) else b"%r") % word
    raise TypeError(f"a command's words must be str, bytes, int or float, not {type(word).__name__}")


async def execute(hold: Hold, commands: Sequence[Sequence[Any]]) -> list[Any]:
    engine, claim = hold.engine, hold.claims[0]
    engine.require("execute")
    # Redis remembers only a lease's last batch, to answer a repeat of it, so they go one at a time.
    while (turns := engine.executing.get(claim)) is not None:
        turns.append(turn := Signal())
        await turn
    try:
        engine.executing[claim] = []
        return await while_held(hold, lambda: engine.store.execute(hold.claims, commands))
    finally:
        for turn in engine.executing.pop(claim, ()):
            turn.set()


async def while_held(hold: Hold, write: Callable[[], Steps[T | None]]) -> T:
    """Run a write that Redis refuses, with None, unless it knows of the hold."""
    for _ in range(2):
        await confirm(hold)
        if (result := await write()) is not None:
            return result
        # Either it is lost, or a new era has no record of it until a renewal puts it back.
        require_own(hold)
        await _renew_now(hold)
    raise LockUnavailable(f"Redis keeps losing the lease on {hold.label}; nothing was written")
