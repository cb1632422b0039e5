"""Running a holder's own Redis commands, once and only while its lease is held."""

import itertools
from collections.abc import Sequence
from typing import Any

import redis

from ..._runtime.signal import Signal, ignore
from ...errors import LockError, LockUnavailable
from .keyspaces import Runner, ScriptCall
from .scripts import EXECUTE
from .sharding import Sharding
from .store import Request
from .transport.call import Command, Failure, checked

Commands = Sequence[Sequence[Any]]

EXACT_BELOW = 2**53  # Lua's numbers are floats


class Execution:
    def __init__(self, runner: Runner, sharding: Sharding) -> None:
        self._runner = runner
        self._sharding = sharding
        self._batches = itertools.count(1)

    async def execute(self, requests: Sequence[Request], commands: Commands) -> list[Any] | None:
        if any(request.place is not requests[0].place for request in requests):
            raise ValueError("in a Cluster, execute() needs all of a multi-lock's names to have one hash tag")
        keys = await self._keys_of(commands, requests[0]) if self._runner.topology.clustered else []
        if self._sharding.found:
            keys = await self._sharding.keys_of(commands, requests[0].key)
        return await self.run(requests, commands, keys, next(self._batches))

    async def _keys_of(self, commands: Commands, request: Request) -> list[bytes]:
        slot = request.place.slot
        questions = [self._runner.topology.request("COMMAND", "GETKEYS", *command, slot=slot) for command in commands]
        keys: list[bytes] = []
        for question in questions:
            reply = await question
            # ERR means that it has no keys, or is malformed, which running it will show.
            keys += [] if isinstance(reply, Failure) and reply.code == "ERR" else checked(reply)
        for key in keys:
            if self._runner.keys.slot(key) != slot:
                raise ValueError(
                    f"in a Cluster, execute() can use only keys in the lock's slot, and {key!r} is not: "
                    "give the lock's name and the keys one hash tag, as in 'stock:{42}'"
                )
        return keys

    async def run(
        self, requests: Sequence[Request], commands: Commands, keys: list[bytes], batch: int
    ) -> list[Any] | None:
        """None unless every request holds its name. Batch 0 is for commands that may safely run twice."""
        first, runner, answered = requests[0], self._runner, Signal()
        keyspace = first.place
        large_results = runner.keys.own(keyspace.slot, b"results:%b:%d" % (first.id, batch))
        keys = [large_results, *(request.key for request in requests), *keys]
        words = [word for command in commands for word in (len(command), *command)]
        arguments = b" ".join(request.id for request in requests), first.era, *words
        call = ScriptCall(runner, EXECUTE, keyspace, keys, arguments, lambda _, reply: answered.set(reply), batch)
        runner.topology.send(call)
        reply = await answered
        if reply is None and batch and call.repeated:
            reply = Failure("the reply was lost, and so was the record of the lease's last commands")
        if isinstance(reply, Failure) and (call.repeated or (reply.reached and not reply.lasting)):
            raise LockUnavailable(f"{reply.message}; the commands may or may not have run")
        if checked(reply) is None:
            return None
        if not reply:
            raise LockUnavailable("the commands ran, but their reply was lost and Redis no longer has it")
        failed, results, large = reply
        if large:
            runner.topology.send(Command(("UNLINK", large_results), ignore, keyspace.slot))
        return _checked_results(failed, results)


def _checked_results(failed: int, results: list[Any]) -> list[Any]:
    if failed:
        cause = results[-1].decode(errors="replace")
        raise redis.ResponseError(f"command {failed} failed, and any before it were applied: {cause}")
    for position, result in enumerate(results, 1):
        if _rounded(result):
            raise LockError(
                f"all {len(results)} commands ran, but the reply of command {position} has an integer of 2**53 or "
                "more, which a Redis script rounds. Read such a number as text, with GET or HGET"
            )
    return results


def _rounded(result: object) -> bool:
    return (
        abs(result) >= EXACT_BELOW
        if isinstance(result, int)
        else isinstance(result, list) and any(map(_rounded, result))
    )
