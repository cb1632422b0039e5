"""The store on one deployment: a single server, a Sentinel service or a Cluster."""

import itertools
from collections.abc import Sequence
from typing import Any

import redis

from ..._runtime.signal import Signal
from ...errors import LockUnavailable
from ...records import Status
from .eras import Eras
from .inspection import Inspection
from .keys import Keys
from .leases import Leases, clash, countdown_gone
from .scripts import COUNTDOWN, EXECUTE, FORCE
from .shelves import Runner, ScriptCall
from .store import Context, CountdownAction, Released, Request, Store
from .transport.call import Failure, checked, misuse
from .transport.discovery import discover, presume
from .transport.targets import Target
from .transport.topology import Topology


class NodeStore(Store):
    def __init__(self, target: Target, context: Context) -> None:
        self.label = target.label
        self.identity = b""
        self._target = target
        self._context = context
        self._batches = itertools.count(1)
        self._adopt(presume(context.reactor, target, context.patience, context.grace))

    def _adopt(self, topology: Topology) -> None:
        context = self._context
        self.topology = topology
        keys = Keys(context.prefix, self._target.endpoint.db, topology.clustered)
        self._runner = Runner(topology, keys, context.ids.client)
        self._eras = Eras(self._runner, context.grace)
        self._leases = Leases(self._runner, context)
        self._inspection = Inspection(self._runner, context.ids.brand)

    async def open(self) -> None:
        topology = await discover(self.topology, self._target, self._context.grace)
        if topology is not self.topology:
            self._adopt(topology)

    async def prepare(self, name: str) -> None:
        checked(await self.greet(name))

    async def greet(self, name: str) -> Failure | None:
        sighting = await self._eras.greet(self._runner.locate(name)[0])
        if isinstance(sighting, Failure):
            return sighting
        self.identity = sighting.identity
        return None

    def ask(self, requests: Sequence[Request], together: bool = False) -> None:
        self._leases.ask(requests, together)

    def renew(self, requests: Sequence[Request]) -> None:
        self._leases.renew(requests)

    def release(self, requests: Sequence[Request], done: Released) -> None:
        self._leases.release(requests, done)

    def listen(self, request: Request) -> None:
        self._leases.listen(request)

    def tick(self, active: bool) -> None:
        self.topology.tick(active)
        self._leases.retry_releases()

    @property
    def busy(self) -> bool:
        return self.topology.busy or self._leases.busy

    def close(self) -> None:
        self.topology.close()
        self._leases.close()

    def forget(self) -> None:
        for link in self.topology.links:
            link.dispose()

    async def status(self, name: str) -> Status:
        return await self._inspection.status(name)

    async def statuses(self, start: str) -> list[Status]:
        return await self._inspection.statuses(start)

    async def load(self, name: str) -> tuple[bool, int]:
        return await self._inspection.load(name)

    async def force_release(self, name: str, token: int | str | None) -> bool:
        """A holder's id may stand for its token."""
        shelf, key = self._runner.locate(name)
        which = "*" if token is None else token
        return bool(checked(await self._runner.run(FORCE, shelf, [key], which, self._context.ids.brand)))

    async def execute(self, requests: Sequence[Request], commands: Sequence[Sequence[Any]]) -> list[Any] | None:
        if any(request.place is not requests[0].place for request in requests):
            raise ValueError("in a Cluster, execute() needs all of a multi-lock's names to have one hash tag")
        keys = await self._keys_of(commands, requests[0]) if self.topology.clustered else []
        return await self._execute(requests, commands, keys, next(self._batches))

    async def _keys_of(self, commands: Sequence[Sequence[Any]], request: Request) -> list[bytes]:
        slot = request.place.slot
        questions = [self.topology.request("COMMAND", "GETKEYS", *command, slot=slot) for command in commands]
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

    async def _execute(
        self, requests: Sequence[Request], commands: Sequence[Sequence[Any]], keys: list[bytes], batch: int
    ) -> list[Any] | None:
        words = [word for command in commands for word in (len(command), *command)]
        keys = [request.key for request in requests] + keys
        ids = b" ".join(request.id for request in requests)
        answered = Signal()
        arguments = batch, ids, *words
        call = ScriptCall(
            self._runner, EXECUTE, requests[0].place, keys, arguments, lambda _, reply: answered.set(reply)
        )
        self.topology.send(call)
        reply = await answered
        if reply is None and batch and call.repeated:
            reply = Failure("the reply was lost, and so was the record of the lease's last commands")
        if isinstance(reply, Failure) and (call.repeated or (reply.reached and not reply.lasting)):
            raise LockUnavailable(f"{reply.message}; the commands may or may not have run")
        if checked(reply) is None:
            return None
        failed, results = reply[0], list(reply[1])
        if failed:
            cause = results[-1].decode(errors="replace")
            raise redis.ResponseError(f"command {failed} failed, and any before it were applied: {cause}")
        return results

    async def countdown(
        self,
        name: str,
        action: CountdownAction,
        call_id: bytes,
        count: int,
        run: bytes,
        ttl: float,
        keep: float,
    ) -> tuple[int, bytes] | Failure:
        shelf, key = self._runner.locate(name)
        times = round(ttl * 1000), round(keep * 1000)
        match await self._runner.run(COUNTDOWN, shelf, [key], action, call_id, count, run, *times):
            case [b"ok", left, run]:
                return left, run
            case [b"clash", kind]:
                return clash(name, kind)
            case [b"differs", total]:
                return misuse(f"the countdown {name!r} was started with a count of {total}, not {count}")
            case Failure() as failure:
                return failure
        return countdown_gone(name)

    def _result_key(self, name: str) -> tuple[int, bytes]:
        shelf, key = self._runner.locate(name)
        return shelf.slot, self._runner.keys.own(shelf.slot, b"once:" + key.removeprefix(self._runner.keys.prefix))

    async def fetch(self, name: str) -> bytes | None:
        slot, key = self._result_key(name)
        result: bytes | None = checked(await self.topology.request("GET", key, slot=slot))
        return result

    async def publish(self, request: Request, result: bytes, keep: float) -> object | None:
        _, key = self._result_key(request.name)
        return await self._execute([request], [("SET", key, result, "PX", round(keep * 1000))], [key], 0)
