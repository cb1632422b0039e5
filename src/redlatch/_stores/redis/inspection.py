"""Reading who holds and awaits names."""

from typing import Any

from redis.crc import REDIS_CLUSTER_HASH_SLOTS as SLOTS

from ..._runtime.signal import Signal
from ...records import Holder, Kind, Mode, Status, Waiter
from ..parties.showing import as_holder, as_waiters
from .keys import origin
from .keyspaces import Keyspace, Runner
from .scripts import INSPECT
from .transport.call import checked

MODES: dict[bytes, Mode] = {b"x": "exclusive", b"s": "read", b"p": "permit", b"g": "countdown"}
SLOTS_AT_ONCE = 2048
ERA_FIELDS = 9  # what a slot's state record holds when no name is in use


class Inspection:
    def __init__(self, runner: Runner, id_prefix: bytes) -> None:
        self._runner = runner
        self._id_prefix = id_prefix

    async def status(self, name: str) -> Status:
        return self._status(await self._about(name, "name"))

    async def load(self, name: str) -> tuple[bool, int]:
        exclusive, used = await self._about(name, "load")
        return bool(exclusive), used

    async def _about(self, name: str, question: str) -> Any:
        keyspace, key = self._runner.locate(name)
        return checked(await self._runner.run(INSPECT, keyspace, [key], self._id_prefix, question))

    async def statuses(self, start: str) -> list[Status]:
        keys = self._runner.keys
        pattern = keys.starting_with(start)
        slots = range(SLOTS) if keys.only_slot is None else [keys.only_slot]
        found: dict[str, Status] = {}

        def scan(keyspace: Keyspace, cursor: bytes) -> tuple[Keyspace, Signal]:
            return keyspace, self._runner.run(INSPECT, keyspace, (), self._id_prefix, "scan", cursor, pattern)

        for first in range(0, len(slots), SLOTS_AT_ONCE):
            pages = [scan(keyspace, b"0") for keyspace in await self._in_use(slots[first : first + SLOTS_AT_ONCE])]
            while pages:
                keyspace, page = pages.pop()
                cursor, *descriptions = checked(await page)
                if cursor != b"0":
                    pages.append(scan(keyspace, cursor))
                found.update((status.name, status) for status in map(self._status, descriptions))
        return [status for status in found.values() if status.kind != "free"]

    async def _in_use(self, slots: "range | list[int]") -> list[Keyspace]:
        keyspaces = [self._runner.passing_keyspace(slot) for slot in slots]
        if len(keyspaces) == 1:
            return keyspaces
        sizes = [self._runner.topology.request("HLEN", keyspace.state, slot=keyspace.slot) for keyspace in keyspaces]
        return [keyspace for keyspace, size in zip(keyspaces, sizes, strict=True) if checked(await size) > ERA_FIELDS]

    def _status(self, description: list[Any]) -> Status:
        key, stored_kind, count, left = description[:4]
        holders: list[Holder] = []
        waiters: list[Waiter] = []
        limit, reads = count, False
        for at in range(4, len(description), 9):
            raw_id, mode, weight, own_limit, token, age, remaining, grace_ms, party = description[at : at + 9]
            tokens, callers, turn = map(int, party.split(b"/"))
            grace = None if grace_ms < 0 else grace_ms / 1e3
            request_id = raw_id.decode()
            host, pid = origin(request_id)
            common = request_id, host, pid, MODES[mode], weight, age / 1e6
            if token:
                holders.append(as_holder(Holder(*common, token, remaining / 1e3, grace), tokens, turn))
            else:
                waiters += as_waiters(Waiter(*common, grace), callers)
            reads |= mode == b"s"
            if mode == b"p":
                limit = max(limit, own_limit)
        kind: Kind = "rwlock" if reads and stored_kind == b"lock" else stored_kind.decode()
        if not (holders or waiters or left >= 0 or kind == "foreign"):
            kind = "free"
        name = self._runner.keys.name(key)
        return Status(
            name,
            kind,
            tuple(holders),
            tuple(waiters),
            limit if limit >= 0 else None,
            left if left >= 0 else None,
        )
