"""Clients of one memory table in a simulated world, and their callers. Only the faces are left out."""

from contextlib import asynccontextmanager, suppress

import redlatch
from redlatch._api.base import BaseLease, forcing
from redlatch._core import acquiring, holding
from redlatch._core.engine import Engine
from redlatch._core.hold import TAKEN, Hold
from redlatch._runtime.clock import NEVER
from redlatch._runtime.owner import leave_mark
from redlatch._stores.memory.store import MemoryStore
from redlatch._stores.memory.table import Table
from redlatch._stores.parties.store import PartyStore

from .promises import TTL, Attempt, Referee
from .wire import Wire
from .world import Cancelled, Interrupt, Process, Task, World

# Never used to lock. It only checks options and describes locks.
locks = redlatch.connect("memory://virtual", ttl=TTL)


class WatchedTable(Table):
    """It remembers which tokens were released by force, and can reserve fewer of them than a party asks for."""

    def __init__(self, most_tokens):
        super().__init__()
        self._token = 0
        self._most_tokens = most_tokens
        self.forced = set()
        self.last_forced = {}

    def force_release(self, name, token):
        self.load(name)  # brings it up to date
        holders = list(self.rows[name].holders) if name in self.rows else []
        found = super().force_release(name, token)
        for entry in holders:
            if entry.forced:
                self.forced.update(range(entry.token, entry.token + entry.tokens))
                self.last_forced[name] = self._now
        return found

    def amend(self, entry, **fields):
        if "tokens" in fields:
            fields["tokens"] = min(fields["tokens"], self._most_tokens)
        super().amend(entry, **fields)


class Scene:
    """`delay` is the longest trip on a wire, and `lag` the longest that a woken caller waits to run."""

    def __init__(self, world=None, delay=0.001, lag=0.0, patience=0.1, order_within=0.01, most_tokens=NEVER):
        self.world = world or World(0)
        self.delay, self.lag, self.patience, self.order_within = delay, lag, patience, order_within
        self.table = WatchedTable(most_tokens)
        self.clients, self.callers = [], []
        self.troubled = False
        self.referee = Referee(self)

    def client(self, threads=True, wired=True, grace=10.0):
        self.clients.append(Client(self, "ABCDEFGH"[len(self.clients)], threads, wired, grace))
        return self.clients[-1]

    def play(self):
        """Run every caller to its end, see that nothing is left behind, and close the clients."""
        with self.world.installed():
            try:
                self._director = Task(Process(self.world, threads=True))
                self._director.start(0, self._wind_up())
                self.world.run(self.referee.check)
                assert self._director.finished.done, f"never stuck: {self._unfinished()} wait for nothing"
            finally:
                for caller in self.callers:
                    caller.discard()

    def _unfinished(self):
        return [caller for caller in self.callers if caller.process.alive and not caller.finished.done]

    async def _wind_up(self):
        while self._unfinished() or self.world.now < self.referee.quiet_from():
            await self._director.sleep(0.1)
            self.referee.check_progress()
        self.referee.check_tidiness()
        for client in self.clients:
            client.spawn(Caller.close)


class Client:
    def __init__(self, scene, name, threads, wired, grace):
        self.scene, self.world, self.name = scene, scene.world, name
        self.process = Process(self.world, threads)
        store = MemoryStore(scene.table, self.process, grace)
        self.wire = Wire(store, self.process, scene.delay, scene.patience) if wired else None
        self.engine = Engine(PartyStore(self.wire or store, scene.order_within), self.process, [], lambda: self)
        self.interrupted = False
        self.troubled_until = -NEVER  # by the last pause, cut, interrupt or close
        self.world.note(name, "threads" if threads else "asyncio", f"up to {scene.delay} s away" if wired else "direct")

    def spawn(self, script, *arguments, at=0.0):
        caller = Caller(self, f"{self.name}{len(self.scene.callers)}")
        self.scene.callers.append(caller)
        caller.start(max(at, self.world.now), script(caller, *arguments))
        return caller

    def trouble(self, seconds, *what):
        self.world.note(self.name, *what)
        self.troubled_until = max(self.troubled_until, self.world.now + seconds)

    def pause(self, seconds):
        self.trouble(seconds, "is paused for", seconds)
        self.process.paused_until = max(self.process.paused_until, self.world.now + seconds)

    def kill(self):
        self.trouble(0, "is killed")
        self.process.paused_until = NEVER

    def cut(self, seconds, requests_pass=True):
        what = "loses its replies for" if requests_pass else "is cut off for"
        self.trouble(seconds + self.scene.patience, what, seconds)
        self.wire.cut(seconds, requests_pass)


class Caller(Task):
    """Does what a face would, and tells the referee. It is also the `Face` of the recipes."""

    closings = 0

    def __init__(self, client, name):
        super().__init__(client.process, client.scene.lag)
        self.client, self.engine, self.name = client, client.engine, name
        self.referee = client.scene.referee

    def __repr__(self):
        return self.name

    def note(self, *what):
        self.world.note(self.name, *what)

    def stall(self, seconds):
        """Stop the whole world in the middle of this caller's own code."""
        self.client.trouble(seconds, "stalls for", seconds)
        self.world.now += seconds

    async def run(self, steps):
        try:
            return await self.drive(steps(self.engine))
        except Interrupt as interrupt:
            self.client.trouble(0, self, "is interrupted", interrupt)
            self.client.interrupted = True
            for caller in self.client.scene.callers:
                caller.look_again()
            raise
        except (Cancelled, redlatch.LockError) as error:
            self.note("gets", repr(error))
            raise

    async def call(self, function, *arguments):
        return await function(*arguments)

    async def acquire(self, lock):
        """A lease, or None. It waits for as long as the lock's own `wait`."""
        return await self._take(Hold(lock._names, lock._spec))

    async def _take(self, hold):
        hold.engine, hold.owner, hold.mark, hold.lease = self.engine, self, leave_mark(), BaseLease(hold)
        lease, attempt = hold.lease, Attempt(self, hold)
        self.referee.asks(attempt)
        try:
            got = await self.run(lambda _: acquiring.acquire(hold, hold.spec.wait))
        except GeneratorExit:
            raise
        except BaseException as error:
            hold.drop()
            self.referee.goes_without(attempt, error)
            raise
        if not got:
            self.referee.goes_without(attempt, None)
            return None
        self.referee.enters(attempt)
        return lease

    async def release(self, lease):
        self.note("releases", lease.token)
        attempt = self.referee.attempts[lease._hold]
        try:
            await self.run(lambda _: holding.release(lease._hold))
            self.referee.leaves_unbroken(attempt)
        finally:
            self.referee.leaves(attempt)

    async def check(self, lease):
        await self.run(lambda _: holding.confirm(lease._hold))
        assert lease.valid, "check() passed for a lease that is not valid"

    async def extend(self, lease, ttl):
        self.note("extends", lease.token, "to", ttl)
        self.referee.extends(lease._hold, ttl)
        await self.run(lambda _: holding.extend(lease._hold, ttl))

    def block(self, lock):
        return self._block(Hold(lock._names, lock._spec))

    @asynccontextmanager
    async def _block(self, hold):
        running = [self]
        hold.exit = lambda: running[0]
        try:
            if (lease := await self._take(hold)) is None:
                raise redlatch.LockBusy(hold.label)
            try:
                yield lease
            except GeneratorExit:
                raise
            except BaseException:
                with suppress(redlatch.LockError):
                    await self.release(lease)
                raise
            if hold.phase is TAKEN or hold.lost:
                await self.release(lease)
        finally:
            running[0] = None

    async def hold(self, lock, seconds=0.0):
        """Gives the lease, once it has been released."""
        async with self.block(lock) as lease:
            await self.sleep(seconds)
        return lease

    async def holding(self, name, spec, body):
        async with self._block(Hold((name,), spec)) as lease:
            return await body(lease)

    async def status(self, name):
        before = self.referee.holding(name)
        status = await self.run(lambda engine: engine.inspect(lambda store: store.status(name)))
        self.note("sees", name, "held by", [holder.token for holder in status.holders])
        self.referee.shown(name, status, before)
        return status

    async def force_release(self, name, token=None):
        self.note("forces", name, "token", token)
        before = self.referee.forces(name, token)
        found = await self.run(lambda engine: engine.inspect(forcing(name, token)))
        self.note("has forced", name, found)
        self.referee.has_forced(name, token, before)
        return found

    async def close(self):
        self.client.trouble(0, "is closed")
        await self.run(lambda engine: engine.close())
