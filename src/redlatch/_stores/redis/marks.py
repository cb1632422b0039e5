"""Traces that records have existed, so that their absence is never taken for a first use.

Each server gets a script that does nothing, since the script cache outlives DEL, eviction and flushes. In a Cluster,
each node's record also lists its slots that have had records. Either can be lost, so clients at work put them back.
"""

from functools import partial

from ..._runtime.clock import NEVER, now
from ..._runtime.signal import Signal, ignore
from .keyspaces import Keyspace, Runner
from .scripts import MARK, Script
from .transport.call import Command, Failure


class Marks:
    def __init__(self, runner: Runner, grace: float) -> None:
        self._runner = runner
        self._topology = runner.topology
        self._marker = Script(b"-- redlatch %b" % runner.keys.family)
        # A node whose record is new pauses for `grace`. By then every slot that is in use must be listed again.
        self._check_every = grace / 3 or NEVER
        self._checks: dict[int, float] = {}  # by home slot: when the next is due
        self._dates: dict[int, bytes] = {}  # by home slot: what mark.lua last gave
        self._listed: dict[Keyspace, int] = {}  # under which home slot
        runner.on_use = self.renew

    def home(self, slot: int) -> int:
        """The slot that has the record of this slot's node."""
        only_slot = self._runner.keys.only_slot
        return self._topology.home_slot(slot) if only_slot is None else only_slot

    def node_record(self, home: int) -> bytes:
        return self._runner.keys.own(home, b"node")

    def find_marker(self, keyspace: Keyspace) -> Signal:
        """Await it for a Failure with the code NOSCRIPT if there is none."""
        return self._topology.request(*self._marker.by_digest, 1, keyspace.state, slot=keyspace.slot)

    def leave(self, keyspace: Keyspace) -> None:
        self._topology.send(Command((*self._marker.in_full, 1, keyspace.state), ignore, keyspace.slot))
        keyspace.marked = not self._topology.clustered
        if self._topology.clustered:
            self._list(keyspace)

    def renew(self, keyspace: Keyspace) -> None:
        """A script has just found the slot's records whole."""
        home = self.home(keyspace.slot)
        if not self._topology.clustered or now() >= self._checks.get(home, 0.0):
            self.leave(keyspace)
        elif self._listed.get(keyspace) != home:
            self._list(keyspace)

    def _list(self, keyspace: Keyspace) -> None:
        self._listed[keyspace] = home = self.home(keyspace.slot)
        if now() >= self._checks.get(home, 0.0):
            self._checks[home] = now() + self._check_every
        words = *MARK.in_full, 1, self.node_record(home), keyspace.slot
        self._topology.send(Command(words, partial(self._on_listed, keyspace, home), home))

    def _on_listed(self, keyspace: Keyspace, home: int, dates: bytes | Failure) -> None:
        if isinstance(dates, Failure):
            self._listed.pop(keyspace, None)
            return
        known, self._dates[home] = self._dates.get(home, dates), dates
        if dates != known:
            for other in [other for other, under in self._listed.items() if under == home and other is not keyspace]:
                del self._listed[other]
                if other.requests:
                    self._list(other)
