"""Scenes made from a seed: who asks for what and when, and what goes wrong."""

from contextlib import suppress
from functools import partial

from redlatch import LockBusy, LockLost, LockUnavailable
from redlatch._core.once import once
from redlatch._runtime.clock import NEVER

from .scene import Caller, Scene, locks
from .world import World

FAULTS = ("pause", "kill", "cut", "cancel", "interrupt", "force", "look", "close")
EXPECTED = LockBusy, LockLost, LockUnavailable


def play(cast, seed):
    world = World(seed)
    pick = world.random.choice
    scene = Scene(
        world,
        delay=pick([0.0002, 0.002, 0.01]),
        lag=pick([0, 0.0001, 0.003]),
        patience=pick([0.1, 0.1, 0.8]),
        order_within=pick([0.01, 0.01, 0.01, 0.05, 0]),
        most_tokens=pick([NEVER, NEVER, 1, 2]),
    )
    world.note("", f"order_within={scene.order_within} lag={scene.lag}")
    for _ in range(pick([1, 2, 2, 3])):
        scene.client(threads=pick([True, False]), wired=pick([True, True, False]))
    span = pick([0.01, 0.05, 0.3])
    cast(scene, lambda script, *given: pick(scene.clients).spawn(script, *given, at=world.random.uniform(0, span)))
    # A few kinds of fault at a time, or most runs would be too troubled for the finer checks to apply.
    kinds = world.random.sample(FAULTS, 2)
    for _ in range(pick([0, 1, 2, 4])):
        world.at(world.random.uniform(0, span + 0.08), partial(inflict, scene, pick(kinds)))
    scene.play()
    return scene


def inflict(scene, fault):
    random = scene.world.random
    client, seconds = random.choice(scene.clients), random.choice([0.02, 0.15, 0.45, 1.0])
    callers = [caller for caller in scene.callers if not caller.finished.done]
    if not callers:
        return
    scene.troubled = True
    if fault == "pause":
        client.pause(seconds)
    elif fault == "kill":
        client.kill()
    elif fault == "cut" and client.wire:
        client.cut(seconds, requests_pass=random.random() < 0.5)
    elif fault == "close":
        closer = client.spawn(Caller.close)
        if client.process.threads and random.random() < 0.3:
            closer.interrupt_after = random.randrange(100)
    elif fault in ("force", "look"):
        client.spawn(operator, fault == "force")
    for caller in random.sample(callers, min(len(callers), 3)):
        if fault == "cancel":
            caller.cancel()
        elif fault == "interrupt" and caller.process.threads:
            caller.interrupt_after = random.randrange(random.choice([20, 60, 150]))


async def operator(caller, forces):
    random = caller.world.random
    name = random.choice("aab")
    with suppress(LockUnavailable):
        if not forces:
            await caller.status(name)
            return
        tokens = [each.tokens[name] for each in caller.referee.holding(name)]
        if random.random() < 0.3:
            tokens = [holder.token for holder in (await caller.status(name)).holders]
        await caller.force_release(name, random.choice([None, *tokens, *tokens]))


def some_options(random):
    """Those that a party's members must have in common."""
    return random.choice(
        [{"ttl": 0.6}] * 4
        + [{"ttl": 0.3}, {"ttl": 0.9, "grace": 0.3}, {"ttl": 0.6, "max_hold": 0.6}, {"ttl": 0.4, "renew": False}]
    )


def own_options(random):
    options = {"wait": random.choice([None, None, None, -1, 0, 0.005, 0.05, 0.5])}
    if random.random() < 0.05:
        options["min_hold"] = random.choice([0.02, 0.2])
    if random.random() < 0.2:
        options["await_release"] = False
    return options


async def worker(caller, make_lock, options, rounds):
    random = caller.world.random
    for _ in range(rounds):
        told = []
        lock = make_lock(**options, **own_options(random), on_lost=told.append)
        with suppress(*EXPECTED):
            async with caller.block(lock) as lease:
                await work(caller, lock, lease)
                if lease._hold.lost and caller.client.troubled_until < 0:
                    await caller.sleep(0.001)
                    assert told == [lease], f"on_lost was called {len(told)} times"
        if random.random() < 0.5:
            await caller.sleep(random.uniform(0, 0.02))


async def work(caller, lock, lease):
    random, kind = caller.world.random, lock._spec.kind
    choice = random.random()
    if choice < 0.05:
        await caller.extend(lease, random.choice([0.3, 0.8]))
    elif choice < 0.25 and kind in ("rlock", "write", "read"):
        pair = locks.rwlock(lock.name, ttl=0.6, wait=0.5)
        async with caller.block(pair.read if kind != "rlock" and choice < 0.18 else lock):
            await caller.sleep(0.001)
    if choice < 0.7:
        await caller.sleep(0.7 if random.random() < 0.04 else random.choice([0, 0.001, 0.001, 0.01, 0.03, 0.08]))
    if random.random() < 0.2:
        await caller.check(lease)


def writer(name, **options):
    return locks.rwlock(name, **options).write


def reader(name, **options):
    return locks.rwlock(name, **options).read


def hot_name(scene, spawn):
    """Many exclusive callers on one name, so that parties form."""
    random = scene.world.random
    options = some_options(random)
    for _ in range(random.randint(4, 12)):
        make = partial(random.choice([locks.lock, locks.rlock, writer]), "a")
        spawn(worker, make, some_options(random) if random.random() < 0.1 else options, random.randint(1, 2))


def every_kind(scene, spawn):
    random = scene.world.random
    usual = some_options(random)
    for _ in range(random.randint(3, 9)):
        kind = random.choice([locks.lock, locks.rlock, writer, reader, reader, locks.multi])
        names = random.sample("abc", random.randint(2, 3)) if kind == locks.multi else random.choice("aaab")
        spawn(worker, partial(kind, names), random.choice([usual, usual, some_options(random)]), random.randint(1, 2))


def semaphores(scene, spawn):
    random = scene.world.random
    for _ in range(random.randint(3, 9)):
        make = partial(locks.semaphore, "a", random.choice([3, 3, 3, 4]), permits=random.randint(1, 3))
        spawn(worker, make, some_options(random), random.randint(1, 2))


def recipes(scene, spawn):
    """`once`, leaders and a countdown."""
    random, results, begun = scene.world.random, set(), []

    async def fetcher(caller):
        async def compute():
            await caller.sleep(random.choice([0.001, 0.1]))
            return caller.name

        with suppress(*EXPECTED):
            results.add(await once(caller, "a", compute, 60, locks.lock("a", ttl=0.6)._spec))
            assert len(results) == 1, f"once gave {results}"

    async def candidate(caller):
        async def lead(lease):
            await caller.sleep(random.choice([0.001, 0.1]))

        with suppress(LockUnavailable):
            await locks.leader("b", ttl=0.6)._candidacy.run(caller, lead)

    async def counter(caller):
        gate = locks.countdown("gate", 2)._gate
        with suppress(*EXPECTED):
            begun.append(caller)
            await caller.run(lambda engine: gate.act(engine, "count"))
            opened = await caller.run(lambda engine: gate.wait(engine, 0.5))
            assert len(begun) >= 2 if opened else scene.troubled, f"opened={opened} after counts by {begun}"

    for script in [fetcher] * random.randint(2, 5) + [candidate] * random.randint(0, 3) + [counter] * 2:
        spawn(script)


CASTS = hot_name, every_kind, semaphores, recipes
