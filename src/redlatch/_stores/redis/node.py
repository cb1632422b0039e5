"""The store on one deployment: a single server, a Sentinel service or a Cluster."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...records import Status
from ..admission import clash, countdown_differs, countdown_gone
from .eras import Eras
from .execution import Execution
from .inspection import Inspection
from .keys import Keys
from .keyspaces import Runner
from .leases import NAMES_PER_CALL, Leases
from .scripts import COUNTDOWN, FORCE
from .store import Backend, Context, CountdownAction, Released, Request
from .transport.call import Failure, checked
from .transport.discovery import discover, presume
from .transport.targets import Target
from .transport.topology import Topology


class NodeStore(Backend):
    def __init__(self, target: Target, context: Context, token_step: int = 1) -> None:
        self.label = target.label
        self.identity = b""
        self._target = target
        self._context = context
        self._token_step = token_step
        self._adopt(presume(context.reactor, target, context.patience, context.grace))

    def _adopt(self, topology: Topology) -> None:
        context = self._context
        self.topology = topology
        keys = Keys(context.prefix, self._target.endpoint.db, topology.clustered)
        self._runner = Runner(topology, keys, context.ids.client, self._token_step)
        self._eras = Eras(self._runner, context)
        self._leases = Leases(self._runner, context)
        self._execution = Execution(self._runner, self._eras.sharding)
        self._inspection = Inspection(self._runner, context.ids.id_prefix)

    async def open(self) -> None:
        topology = await discover(self.topology, self._target, self._context.grace)
        if topology is not self.topology:
            self._adopt(topology)

    async def prepare(self, name: str) -> None:
        checked(await self.greet(name))

    async def greet(self, name: str) -> Failure | None:
        look = await self._eras.greet(self._runner.locate(name)[0])
        if isinstance(look, Failure):
            return look
        self.identity = look.identity or look.era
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
        self._leases.retries.tick()

    @property
    def busy(self) -> bool:
        return self.topology.busy or bool(self._leases.retries.pending)

    def close(self) -> None:
        self.topology.close()
        self._leases.retries.pending.clear()

    def forget(self) -> None:
        for link in self.topology.links:
            link.dispose()

    async def status(self, name: str) -> Status:
        pause = await self._eras.pause(self._runner.locate(name)[0])
        return replace(await self._inspection.status(name), pause=pause)

    async def statuses(self, start: str) -> list[Status]:
        return await self._inspection.statuses(start)

    async def load(self, name: str) -> tuple[bool, int]:
        return await self._inspection.load(name)

    async def force_release(self, name: str, token: int | str | None) -> bool:
        """A holder's id may stand for its token."""
        keyspace, key = self._runner.locate(name)
        which = "*" if token is None else token
        id_prefix = self._context.ids.id_prefix
        found = checked(await self._runner.run(FORCE, keyspace, [key], id_prefix, "find", which))
        for at in range(0, len(found), NAMES_PER_CALL):
            checked(
                await self._runner.run(FORCE, keyspace, [key], id_prefix, "remove", *found[at : at + NAMES_PER_CALL])
            )
        return bool(found)

    async def execute(self, requests: Sequence[Request], commands: Sequence[Sequence[Any]]) -> list[Any] | None:
        return await self._execution.execute(requests, commands)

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
        keyspace, key = self._runner.locate(name)
        times = round(ttl * 1000), round(keep * 1000)
        match await self._runner.run(COUNTDOWN, keyspace, [key], call_id, action, count, run, *times):
            case [b"ok", left, run]:
                return left, run
            case [b"clash", kind]:
                return clash(name, kind.decode())
            case [b"differs", total]:
                return countdown_differs(name, total, count)
            case Failure() as failure:
                return failure
        return countdown_gone(name)

    def _result_key(self, name: str) -> tuple[int, bytes]:
        keyspace, key = self._runner.locate(name)
        return keyspace.slot, self._runner.keys.own(
            keyspace.slot, b"once:" + key.removeprefix(self._runner.keys.prefix)
        )

    async def fetch(self, name: str) -> bytes | None:
        slot, key = self._result_key(name)
        result: bytes | None = checked(await self.topology.request("GET", key, slot=slot))
        return result

    async def publish(self, request: Request, result: bytes, keep: float) -> object | None:
        _, key = self._result_key(request.name)
        return await self._execution.run([request], [("SET", key, result, "PX", round(keep * 1000))], [key], batch=0)
